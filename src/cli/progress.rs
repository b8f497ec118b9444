//! Progress on standard error, shown only on a terminal and cleared when it is dropped.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often a spinner turns.
const TICK: Duration = Duration::from_millis(120);

/// A bar for a known number of steps.
pub(super) fn bar(steps: usize) -> ProgressBar {
    styled(ProgressBar::new(steps as u64), "{wide_bar} {human_pos}/{human_len} steps, {eta} left")
}

/// A spinner for work of unknown length.
pub(super) fn spinner(doing: &'static str) -> ProgressBar {
    let spinner = styled(ProgressBar::new_spinner(), "{spinner} {msg}, {elapsed}").with_message(doing);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(TICK);
    }
    spinner
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    match ProgressStyle::with_template(template) {
        Ok(style) if stderr().is_terminal() => bar.with_style(style).with_finish(ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    }
}
