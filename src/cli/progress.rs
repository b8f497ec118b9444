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
    ticking(styled(ProgressBar::new_spinner(), "{spinner} {msg}, {elapsed}").with_message(doing))
}

/// A bar from 0 to 100 with a message, for work whose length can only be guessed.
pub(super) fn percent() -> ProgressBar {
    ticking(styled(ProgressBar::new(100), "{spinner} {bar:20} {elapsed} {wide_msg}"))
}

fn ticking(bar: ProgressBar) -> ProgressBar {
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    match ProgressStyle::with_template(template) {
        Ok(style) if stderr().is_terminal() => bar.with_style(style).with_finish(ProgressFinish::AndClear),
        _ => ProgressBar::hidden(),
    }
}
