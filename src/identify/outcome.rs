//! The result of a fit, and what it warns of.

use super::segment::Setup;
use super::track::Log;
use super::verdict::Verdict;
use crate::model::quantity::Motion;
use crate::sim::masked_warning;
use crate::{Quantity, Result, Scene, assign};

/// What [`identify`](crate::identify) found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// Whether the parameters stopped moving before the iterations ran out.
    pub converged: bool,
    /// The parameters, in the order in which they were asked for.
    pub parameters: Vec<Estimate>,
    /// How many iterations were made on whole recordings.
    pub iterations: usize,
    /// The error that is left, for each unit that was measured in.
    pub misfits: Vec<Misfit>,
    /// The steps of the final prediction whose contact solve did not converge.
    pub unconverged_steps: usize,
    /// Reasons to doubt the result, as sentences.
    pub warnings: Vec<String>,
}

/// A fitted parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// Which parameter it is.
    pub quantity: Quantity,
    /// The guess that the fit began from.
    pub start: f64,
    /// The fitted value.
    pub value: f64,
    /// Whether the data determines it. If not, other values fit as well, and a warning says why.
    pub identifiable: bool,
}

/// How far the predictions lie from all the measurements of one unit, for each component.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Misfit {
    /// `m`, `rad`, `m/s`, `rad/s`, `N` or `J`.
    pub unit: &'static str,
    /// The median error.
    pub median: f64,
    /// The root of the mean squared error.
    pub rms: f64,
    /// The median error that the noise of the sensor explains.
    pub noise: f64,
}

impl Fit {
    /// Each parameter with its fitted value, as [`assign`] takes them.
    pub fn values(&self) -> Vec<(Quantity, f64)> {
        self.parameters.iter().map(|estimate| (estimate.quantity.clone(), estimate.value)).collect()
    }

    /// Gives a scene the fitted values.
    pub fn apply(&self, scene: &mut Scene) -> Result<()> {
        assign(&scene.model, &mut scene.params, &mut scene.state, &self.values())
    }

    pub(super) fn warn(&mut self, setup: Setup, logs: &[Log], verdicts: &[Verdict]) -> Result<()> {
        let mut fitted = setup.scene.clone();
        self.apply(&mut fitted)?;
        let warnings = &mut self.warnings;
        if !self.converged {
            let count = self.iterations;
            warnings.push(format!("The fit had not settled by iteration {count}; start again from these values."));
        }
        let mut confounded = Vec::new();
        for ((Estimate { quantity, value, .. }, parameter), verdict) in
            self.parameters.iter().zip(setup.parameters).zip(verdicts)
        {
            match (masked_warning(&fitted.model, &fitted.params, quantity), verdict) {
                (Some(masked), _) => warnings.push(masked),
                (None, Verdict::NoInfluence) => warnings.push(format!(
                    "`{quantity}` has no influence on what was measured, near {value}; try another start, or record a \
                     motion that depends on it."
                )),
                (None, Verdict::Absorbed) => warnings.push(format!(
                    "`{quantity}` cannot be told apart from the start states; record more rows, or a longer motion."
                )),
                (None, Verdict::Confounded) => confounded.push(format!("`{quantity}`")),
                (None, Verdict::Identifiable) => {}
            }
            if parameter.is_on_bound(*value) && *verdict != Verdict::NoInfluence {
                warnings.push(format!(
                    "`{quantity}` ended on its bound, {value}; unless that is its true value, widen the bounds or check \
                     the scene."
                ));
            }
        }
        if !confounded.is_empty() {
            warnings.push(format!(
                "The data cannot tell {} apart; fit fewer of them, or add recordings made under other conditions.",
                confounded.join(" and ")
            ));
        }
        if self.unconverged_steps > 0 {
            let count = self.unconverged_steps;
            warnings
                .push(format!("The contact solve did not converge in {count} of the steps; try a shorter timestep."));
        }
        warnings.extend(logs.iter().find_map(partial_quaternion));
        Ok(())
    }
}

fn partial_quaternion(log: &Log) -> Option<String> {
    let is_part = |motion| matches!(motion, Some((_, Motion::Quaternion(_))));
    let track = log.tracks.iter().find(|track| track.width() == 1 && is_part(track.motion))?;
    Some(format!(
        "{}: `{}` is compared as a plain number, and the start orientation is the scene's; give all four components.",
        log.recording.name, log.reads[track.reads.start]
    ))
}
