//! The derivative of a drift.

use nalgebra::{Matrix3, Vector3};

use super::algebra::{apply, plus};
use super::{Covector, FastStep};
use crate::math::Linear;
use crate::math::rotation::Quat;
use crate::sim::World;

/// How the turn `q exp(t ω)` follows a change of `q` and of `ω`: by the transposes of these two matrices.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turn {
    pub rotation: Matrix3<f64>,
    pub by_spin: Matrix3<f64>,
}

impl Turn {
    pub fn new(spin: Vector3<f64>, time: f64) -> Self {
        /// The squared angle (rad²) below which the series is the more accurate.
        const SMALL: f64 = 1e-4;

        let (phi, squared) = (spin * time, (spin * time).norm_squared());
        let (first, second) = if squared < SMALL {
            (0.5 - squared * (1.0 / 24.0 - squared / 720.0), 1.0 / 6.0 - squared * (1.0 / 120.0 - squared / 5040.0))
        } else {
            let angle = squared.sqrt();
            ((1.0 - angle.cos()) / squared, (angle - angle.sin()) / (squared * angle))
        };
        let twice = phi * phi.transpose() - Matrix3::from_diagonal_element(squared);
        Self {
            rotation: Quat::exp(&phi).matrix(),
            by_spin: (Matrix3::identity() + phi.cross_matrix() * first + twice * second) * time,
        }
    }
}

impl FastStep {
    /// Pulls a covector back through the first drift (0) or the second (1).
    #[inline(always)]
    pub fn pull_drift<L: Linear>(&self, world: World<f64>, trees: &[usize], half: usize, covector: &mut Covector<L>) {
        let (model, Covector { position, velocity, .. }) = (world.model, covector);
        for index in trees.iter().flat_map(|&tree| model.trees[tree].joints.clone()) {
            let joint = &model.joints[index];
            for dof in joint.dofs.start..joint.turning_dofs().unwrap_or(joint.dofs.end) {
                velocity[dof] += position[dof] * (0.5 * world.params.timestep);
            }
            if let Some(first) = joint.turning_dofs() {
                let (turn, three) =
                    (&self.turns[index][half], |all: &[L]| [all[first], all[first + 1], all[first + 2]]);
                let (on_turn, on_spin) = (three(position), three(velocity));
                velocity[first..first + 3].copy_from_slice(&plus(&on_spin, &apply(&turn.by_spin, &on_turn)));
                position[first..first + 3].copy_from_slice(&apply(&turn.rotation, &on_turn));
            }
        }
    }
}
