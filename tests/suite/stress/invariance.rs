//! The motion does not depend on how the scene is written.

use super::laws::{STEPS, Watch};
use super::scenes::{Case, Start, Writing};
use super::{Findings, Outcome, load, require};

/// How far apart the geoms of two writings may come, in sizes. Solves end at a tolerance, and impacts magnify that.
const APART: f64 = 1e-5;

/// Compares a run that is too short for chaos with that of another writing.
///
/// Only where the laws have one answer: friction that can wedge has several, and so has the way out of an overlap.
pub fn check(case: &Case, writing: Writing, findings: &mut Findings) -> Outcome {
    let mut both = [Writing::Plain, writing].map(|own| Watch::new(case, &load(case, own)));
    if !matches!(case.start, Start::Thrown | Start::Space) || case.friction > 1.0 || both[0].remove_overlap()? > 0.0 {
        return Ok(());
    }
    for index in 0..STEPS / 4 {
        if !(both[0].step()?.converged && both[1].step()?.converged) {
            break;
        }
        let pairs = both[0].places()?.into_iter().zip(both[1].places()?);
        let apart = pairs.map(|(a, b)| (a.pos - b.pos).norm() / case.size).fold(0.0, f64::max);
        require(apart <= APART, "invariance", || format!("step {index}: {writing:?} is {apart:.1e} sizes apart"))?;
        findings.compared_steps += 1;
    }
    Ok(())
}
