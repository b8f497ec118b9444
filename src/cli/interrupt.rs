//! Turns Ctrl-C into a flag, so that a long run can end with what it has.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Signals that come within this time are one request: `timeout` sends its own to the process and then to its group.
const SAME_REQUEST: Duration = Duration::from_millis(500);

/// How often the flag is looked at.
const POLL: Duration = Duration::from_millis(50);

/// A flag that the first Ctrl-C or request to terminate sets. A later one ends the process as usual.
pub(super) fn catch() -> Arc<AtomicBool> {
    let [caught, is_armed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        // Where a handler cannot be installed, the signal keeps its usual effect.
        let _ = flag::register_conditional_default(signal, is_armed.clone())
            .and_then(|_| flag::register(signal, caught.clone()));
    }
    let watched = caught.clone();
    thread::spawn(move || {
        while !watched.load(Ordering::Relaxed) {
            thread::sleep(POLL);
        }
        thread::sleep(SAME_REQUEST);
        is_armed.store(true, Ordering::Relaxed);
    });
    caught
}
