//! Whether the times of a recording make sense for its scene.

use super::segment::Pace;
use super::signal::quantile;
use super::track::Log;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};

/// The most steps for one recording. A fit runs each some hundred times.
const MOST_STEPS: f64 = 1e7;
/// The same where the times look like milliseconds. Such a fit would take minutes to come to its warning.
const MOST_DOUBTFUL_STEPS: f64 = 1e5;
/// Rows this many seconds and this many timesteps apart look like milliseconds.
const SPARSE: (f64, f64) = (1.0, 100.0);
/// Rows this share of a timestep apart look like days.
const DENSE: f64 = 1e-3;

/// Refuses times that cannot be meant as seconds, and doubts those that may not be.
pub(super) fn check(log: &Log) -> Result<Option<Diagnostic>> {
    let (name, timestep) = (&log.recording.name, log.scene.params.timestep);
    let mut gaps = Vec::from_iter(log.recording.times[log.rows.clone()].windows(2).map(|pair| pair[1] - pair[0]));
    let steps: f64 = gaps.iter().map(|&gap| Pace::Fine.steps(gap, timestep)).sum();
    let gap = quantile(&mut gaps, 0.5);
    let doubt = |unit: &str, symbol: &str| {
        format!(
            "{name}: its rows are {gap:.3e} s apart and the timestep is {timestep} s, so its times may be {unit}; state their \
             unit, as in --column \"time=time [{symbol}]\", or `[s]` if they are seconds"
        )
    };
    let is_sparse = log.recording.has_bare_times && gap >= SPARSE.0.max(SPARSE.1 * timestep);
    if log.recording.has_bare_times && gap < DENSE * timestep {
        Err(input_error!("{}", doubt("a spreadsheet's days", "d")))
    } else if steps > MOST_STEPS {
        let remedy = "give its times in seconds, split it, or lengthen the timestep";
        Err(input_error!("{name}: it would take {steps:.1e} steps, and the most is {MOST_STEPS:e}; {remedy}"))
    } else if is_sparse && steps > MOST_DOUBTFUL_STEPS {
        Err(input_error!("{}", doubt("milliseconds", "ms")))
    } else {
        Ok(is_sparse.then(|| Code::TimeScale.says(doubt("milliseconds", "ms") + ".")))
    }
}
