//! The derivative of a drift, and of any other move of the positions.

use nalgebra::{Matrix3, Vector3};

use super::algebra::{apply, plus};
use super::{Covector, ParamTangents};
use crate::dynamics::{pivot, swing};
use crate::math::block::times;
use crate::math::rotation::Quat;
use crate::math::{Lanes, Linear, Real};
use crate::model::Model;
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

/// How the [`swing`] of a free body's origin, in its position and then its velocity, follows other things: a turn of the
/// body, the rate at which it is turned, its spin and its pivot, each along three axes.
type Swing = [[f64; 6]; 12];

/// A move of some trees at a steady rate for some time: a drift, or a projection.
#[derive(Clone, Debug)]
pub(super) struct Move {
    time: f64,
    /// For each joint that turns about several axes.
    pub turns: Vec<Turn>,
    /// For each tree that has a pivot, or that the parameters would give one.
    pub swings: Vec<Option<Swing>>,
}

impl Move {
    pub fn new(model: &Model) -> Self {
        Self { time: 0.0, turns: vec![Turn::default(); model.joints.len()], swings: vec![None; model.trees.len()] }
    }

    /// Takes the move of a tree from these positions and velocities. A drift's `rates` are its velocities.
    pub fn set(
        &mut self,
        world: World<f64>,
        tangents: &ParamTangents,
        index: usize,
        [qpos, qvel, rates]: [&[f64]; 3],
        time: f64,
    ) {
        let (tree, three) =
            (&world.model.trees[index], |all: &[f64], first: usize| Vector3::from_fn(|k, _| all[first + k]));
        self.time = time;
        for joint in tree.joints.clone() {
            let Some(first) = world.model.joints[joint].turning_dofs() else { continue };
            self.turns[joint] = Turn::new(three(rates, first), time);
        }
        let is_moved = !tangents.pivots.of(tree.bodies.start).is_empty();
        let Some(pivot) = pivot(world.model, world.params, tree).or(is_moved.then(Vector3::zeros)) else {
            return self.swings[index] = None;
        };
        let varied =
            |values: Vector3<f64>, first: usize| Vector3::from_fn(|k, _| Lanes::<9>::variable(values[k], first + k));
        let [rate, spin] = [rates, qvel].map(|all| three(all, tree.dofs.start + 3));
        let swung = swing(&varied(pivot, 6), &varied(rate, 0).map(|x| x * time), &varied(spin, 3));
        let rotation = Quat::read(&qpos[tree.qpos.start + 3..]).matrix();
        self.swings[index] = Some(std::array::from_fn(|input| {
            let [x, v] = swung.map(|own| match input {
                0..3 => rotation * Vector3::ith(input, 1.0).cross(&own.map(Real::value)),
                _ => rotation * own.map(|x| x.tangent[input - 3]),
            });
            [x.x, x.y, x.z, v.x, v.y, v.z]
        }));
    }

    /// Pulls a covector back through it, and adds that on the rates to the velocities' entries. For a projection, the
    /// entries on the velocities themselves must have been moved to `kept`.
    #[inline(always)]
    pub fn pull<L: Linear>(
        &self,
        model: &Model,
        tangents: &ParamTangents,
        trees: &[usize],
        is_drift: bool,
        covector: &mut Covector<L>,
    ) {
        let Covector { position, velocity, kept, parameters, .. } = covector;
        for (&index, tree) in trees.iter().map(|index| (index, &model.trees[*index])) {
            let first = tree.dofs.start;
            let swung = self.swings[index].as_ref().map(|swing| {
                let on_velocity = if is_drift { &*velocity } else { &*kept };
                times(
                    swing,
                    &[0, 1, 2, 3, 4, 5].map(|k| if k < 3 { position[first + k] } else { on_velocity[first + k - 3] }),
                )
            });
            for (joint, turn) in model.joints[tree.joints.clone()].iter().zip(&self.turns[tree.joints.clone()]) {
                for dof in joint.dofs.start..joint.turning_dofs().unwrap_or(joint.dofs.end) {
                    velocity[dof] += position[dof] * self.time;
                }
                if let Some(first) = joint.turning_dofs() {
                    let three = |all: &[L]| [all[first], all[first + 1], all[first + 2]];
                    let (on_turn, on_spin) = (three(position), three(velocity));
                    velocity[first..first + 3].copy_from_slice(&plus(&on_spin, &apply(&turn.by_spin, &on_turn)));
                    position[first..first + 3].copy_from_slice(&apply(&turn.rotation, &on_turn));
                }
            }
            let Some(on) = swung else { continue };
            for k in 0..3 {
                position[first + 3 + k] += on[k];
                velocity[first + 3 + k] += on[3 + k];
                (if is_drift { &mut *velocity } else { &mut *kept })[first + 3 + k] += on[6 + k];
                for (column, shift) in tangents.pivots.of(tree.bodies.start) {
                    parameters[*column] += on[9 + k] * shift[k];
                }
            }
        }
    }
}
