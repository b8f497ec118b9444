//! The rule on the length of a substep: each of its errors is a multiple of what is allowed, and one above 1 cuts it into
//! that many pieces.

use nalgebra::Vector3;

use super::course::Course;
use crate::dynamics::Bends;
use crate::math::wide::widely;
use crate::model::Model;
use crate::model::layout::Tree;
use crate::sim::island::LARGEST_TURN;
use crate::sim::rows::STANDARD_GRAVITY;
use crate::sim::stage::{Stage, World};

/// The shortest substep that an error can call for, as a share of the timestep.
pub(super) const FINEST: f64 = 1.0 / 32.0;

/// The angle (rad) by which a kick may change a joint's turn over its substep. A light link that carries a heavy one can
/// be whipped round at almost no cost, and may then pass its limits.
const LARGEST_WHIP: f64 = 0.1;

/// The share of a chain's energy that the error of one drift may have. An even chain comes to it at about 0.3 rad.
const LARGEST_DEFECT: f64 = 0.02;

/// The share of its energy that the drifts of a substep may give a chain, beyond the square of its turn.
pub(super) const LARGEST_GAIN: f64 = 1e-4;

/// The length of a substep that replaces one with this error, unless that is within bounds or cannot be cut.
///
/// It is a whole fraction of the time that remains, so that it has the derivative of that.
pub(super) fn shortened(duration: f64, error: f64, remaining: f64, timestep: f64) -> Option<f64> {
    if error <= 1.0 {
        return None;
    }
    let most = (remaining / (FINEST * timestep)).round().max(1.0);
    Some(remaining / (error.ceil() * remaining / duration).round().min(most)).filter(|&shorter| shorter < duration)
}

/// Of the fastest turn. Past it the contacts at the kick say little about the ends of the substep.
pub(super) fn turn_error(model: &Model, stage: &Stage<f64>, trees: &[usize]) -> f64 {
    let twists = trees.iter().flat_map(|&tree| &stage.kinematics.twists[model.trees[tree].links.clone()]);
    let squared = twists.map(|twist| twist.angular.norm_squared()).fold(0.0, |a, b| if b > a { b } else { a });
    squared.sqrt() * stage.duration / LARGEST_TURN
}

/// Of the change that the last kick made in the turn of a chain's joint.
pub(super) fn whip_error(Course { stage, start, .. }: &Course, tree: &Tree) -> f64 {
    let turning = tree.dofs.clone().filter(|&dof| stage.kinematics.axes[dof].angular != Vector3::zeros());
    let changes = turning.map(|dof| (stage.qvel[dof] - start.motion.qvel[dof]).abs());
    (changes.fold(0.0, |a, b| if b > a { b } else { a }) * stage.duration / LARGEST_WHIP).sqrt()
}

/// Of the straight drifts around the last kick of a chain, which keep its joints' velocities and not its momenta.
pub(super) fn drift_error(
    World { model, params, .. }: World<f64>,
    stage: &Stage<f64>,
    tree: &Tree,
    bends: &mut Bends,
) -> f64 {
    let (d, forces) = (stage.duration, &stage.forces);
    let [before, mean, after] = widely!(bends.of(model, forces, tree, &stage.kinematics.twists));
    let mass: f64 = forces.inertias[tree.links.clone()].iter().map(|inertia| inertia.mass).sum();
    let energy = before.energy.max(after.energy) + mass * (STANDARD_GRAVITY * params.timestep).powi(2) / 8.0;
    let defect = 0.25 * d * d * before.error.max(after.error) / LARGEST_DEFECT;
    // The kick makes up for the drifts as if both had the mean velocity.
    let gain = d * (0.5 * (before.power + after.power) - mean.power) + 0.25 * d * d * (after.error - before.error);
    let gain = gain / (LARGEST_GAIN + before.spin.max(after.spin) * d * d).min(LARGEST_DEFECT);
    (defect.max(gain) / energy).sqrt()
}
