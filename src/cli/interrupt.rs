//! Turns Ctrl-C into a flag, so that a long run can end with what it has.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A flag that the first Ctrl-C or request to terminate sets. A second one ends the process as usual.
pub(super) fn catch() -> Arc<AtomicBool> {
    let caught = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // Where a handler cannot be installed, the signal keeps its usual effect.
        let _ = flag::register_conditional_default(signal, caught.clone())
            .and_then(|_| flag::register(signal, caught.clone()));
    }
    caught
}
