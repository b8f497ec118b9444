//! The derivative of a drift.

use nalgebra::{Matrix3, Vector3};

use super::algebra::{apply, plus};
use super::{Covector, FastStep, ParamTangents};
use crate::dynamics::{pivot, swing};
use crate::math::block::times;
use crate::math::rotation::Quat;
use crate::math::{Lanes, Linear, Real};
use crate::model::layout::Tree;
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

/// How the [`swing`] of a free body's origin, in its position and then its velocity, follows other things.
#[derive(Clone, Debug)]
pub(super) struct Swing {
    /// A turn of the body, its spin, and its pivot, each along three axes.
    by: [[f64; 6]; 9],
}

impl Swing {
    /// Of a drift from these positions and velocities, if the tree has a pivot or the parameters would give it one.
    pub fn new(
        world: World<f64>,
        tangents: &ParamTangents,
        tree: &Tree,
        [qpos, qvel]: [&[f64]; 2],
        time: f64,
    ) -> Option<Self> {
        let is_moved = !tangents.pivots.of(tree.bodies.start).is_empty();
        let pivot = pivot(world.model, world.params, tree).or(is_moved.then(Vector3::zeros))?;
        let spin = Vector3::from_fn(|k, _| Lanes::<6>::variable(qvel[tree.dofs.start + 3 + k], k));
        let swung = swing(&Vector3::from_fn(|k, _| Lanes::variable(pivot[k], 3 + k)), &spin.map(|x| x * time), &spin);
        let rotation = Quat::read(&qpos[tree.qpos.start + 3..]).matrix();
        let by = std::array::from_fn(|input| {
            let [x, v] = swung.map(|own| match input {
                0..3 => rotation * Vector3::ith(input, 1.0).cross(&own.map(Real::value)),
                _ => rotation * own.map(|x| x.tangent[input - 3]),
            });
            [x.x, x.y, x.z, v.x, v.y, v.z]
        });
        Some(Self { by })
    }
}

impl FastStep {
    /// Whether a tree's drifts swing its origin.
    pub fn swings(&self, tree: usize) -> bool {
        self.swings[tree][0].is_some()
    }

    /// Pulls a covector back through the first drift (0) or the second (1).
    #[inline(always)]
    pub fn pull_drift<L: Linear>(&self, world: World<f64>, trees: &[usize], half: usize, covector: &mut Covector<L>) {
        let (model, Covector { position, velocity, parameters, .. }) = (world.model, covector);
        for (&index, tree) in trees.iter().map(|index| (index, &model.trees[*index])) {
            let first = tree.dofs.start;
            let swung = self.swings[index][half].as_ref().map(|swing| {
                let on = [0, 1, 2, 3, 4, 5].map(|k| if k < 3 { position[first + k] } else { velocity[first + k - 3] });
                times(&swing.by, &on)
            });
            for index in tree.joints.clone() {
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
            let Some(on) = swung else { continue };
            for k in 0..3 {
                position[first + 3 + k] += on[k];
                velocity[first + 3 + k] += on[3 + k];
                for (column, shift) in self.tangents.pivots.of(tree.bodies.start) {
                    parameters[*column] += on[6 + k] * shift[k];
                }
            }
        }
    }
}
