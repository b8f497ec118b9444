//! The rows of a step's Jacobians, by pulling back a batch of unit covectors at a time.

use super::{Covector, FastStep, Pull};
use crate::math::batch::{Avx2, Avx512, Batch, Portable};
use crate::math::wide::{has_avx2, has_avx512};
use crate::model::quantity::Target;
use crate::model::{Model, Quantity};
use crate::sim::World;

/// The Jacobians by the state, the controls and some held inputs, each by rows.
pub(crate) struct Matrices<'a> {
    pub by_state: &'a mut [f64],
    pub by_control: &'a mut [f64],
    pub by_held: &'a mut [f64],
    pub held: &'a [Quantity],
}

/// Scratch, in the widest batches that the processor has.
#[derive(Clone, Debug)]
pub(crate) enum Rows {
    Portable(Scratch<Portable>),
    Avx2(Scratch<Avx2>),
    Avx512(Scratch<Avx512>),
}

#[derive(Clone, Debug)]
pub(crate) struct Scratch<B> {
    pull: Pull<B>,
    covector: Covector<B>,
    /// The velocities of an island.
    dofs: Vec<usize>,
}

impl Rows {
    pub fn new(model: &Model) -> Self {
        match () {
            () if has_avx512() => Self::Avx512(Scratch::new(model)),
            () if has_avx2() => Self::Avx2(Scratch::new(model)),
            () => Self::portable(model),
        }
    }

    pub fn portable(model: &Model) -> Self {
        Self::Portable(Scratch::new(model))
    }

    /// Writes the rows of the velocities of the island that `fast` has linearised.
    pub fn write_velocities(&mut self, world: World<f64>, fast: &FastStep, trees: &[usize], out: &mut Matrices) {
        match self {
            Self::Portable(scratch) => scratch.write_velocities(world, fast, trees, out),
            Self::Avx2(scratch) => scratch.write_velocities(world, fast, trees, out),
            Self::Avx512(scratch) => scratch.write_velocities(world, fast, trees, out),
        }
    }
}

impl<B: Batch> Scratch<B> {
    fn new(model: &Model) -> Self {
        Self { pull: Pull::new(model), covector: Covector::zeros(model), dofs: Vec::new() }
    }

    fn write_velocities(&mut self, world: World<f64>, fast: &FastStep, trees: &[usize], out: &mut Matrices) {
        let (Self { pull, covector, dofs }, model) = (self, world.model);
        let (nv, nu, held) = (model.nv(), model.nu(), out.held);
        let ranges = || trees.iter().map(|&tree| model.trees[tree].dofs.clone());
        dofs.clear();
        dofs.extend(ranges().flatten());
        let is_applied = held.iter().any(|input| matches!(input.target, Target::Applied(..)));
        covector.applied.resize(if is_applied { model.bodies.len() } else { 0 }, [[B::zero(); 3]; 2]);
        for batch in dofs.chunks(B::LANES) {
            for range in ranges() {
                covector.position[range.clone()].fill(B::zero());
                covector.velocity[range].fill(B::zero());
            }
            covector.ctrl.fill(B::zero());
            held.iter().for_each(|input| *covector.input_mut(model, &input.target) = B::zero());
            batch.iter().enumerate().for_each(|(lane, &dof)| *covector.velocity[dof].lane(lane) = 1.0);
            B::run(
                #[inline(always)]
                || {
                    fast.pull_kick(world, trees, pull, covector);
                    fast.pull_drift(world, trees, 0, covector);
                },
            );
            for (lane, &dof) in (0..B::LANES).zip(batch) {
                let copy = |to: &mut [f64], from: &mut [B]| {
                    to.iter_mut().zip(from).for_each(|(entry, batch)| *entry = *batch.lane(lane));
                };
                let (by_position, by_velocity) = out.by_state[(nv + dof) * 2 * nv..][..2 * nv].split_at_mut(nv);
                for range in ranges() {
                    copy(&mut by_position[range.clone()], &mut covector.position[range.clone()]);
                    copy(&mut by_velocity[range.clone()], &mut covector.velocity[range]);
                }
                copy(&mut out.by_control[(nv + dof) * nu..], &mut covector.ctrl);
                for (entry, input) in out.by_held[(nv + dof) * held.len()..].iter_mut().zip(held) {
                    *entry = *covector.input_mut(model, &input.target).lane(lane);
                }
            }
        }
    }
}

impl Matrices<'_> {
    /// Writes the rows of the positions, which follow from those of the velocities through the two drifts.
    pub fn write_positions(&mut self, world: World<f64>, fast: &FastStep) {
        let (model, nv, half) = (world.model, world.model.nv(), 0.5 * world.params.timestep);
        for matrix in [&mut *self.by_state, &mut *self.by_control, &mut *self.by_held] {
            if matrix.is_empty() {
                continue;
            }
            let width = matrix.len() / (2 * nv);
            let (positions, velocities) = matrix.split_at_mut(nv * width);
            positions.iter_mut().zip(&*velocities).for_each(|(x, v)| *x = half * v);
            for (joint, [_, second]) in model.joints.iter().zip(&fast.turns) {
                let Some(first) = joint.turning_dofs() else { continue };
                let [x, y, z] = [0, 1, 2].map(|j| &velocities[(first + j) * width..][..width]);
                for (row, by) in positions[first * width..].chunks_exact_mut(width).zip(&second.by_spin.data.0) {
                    (0..width).for_each(|k| row[k] = by[0] * x[k] + by[1] * y[k] + by[2] * z[k]);
                }
            }
        }
        for (joint, [first, second]) in model.joints.iter().zip(&fast.turns) {
            for dof in joint.dofs.start..joint.turning_dofs().unwrap_or(joint.dofs.end) {
                self.by_state[dof * 2 * nv + dof] += 1.0;
                self.by_state[dof * 2 * nv + nv + dof] += half;
            }
            let Some(start) = joint.turning_dofs() else { continue };
            let (by_turn, by_spin) = (first.rotation * second.rotation, first.by_spin * second.rotation);
            for i in 0..3 {
                for j in 0..3 {
                    self.by_state[(start + i) * 2 * nv + start + j] += by_turn[(j, i)];
                    self.by_state[(start + i) * 2 * nv + nv + start + j] += by_spin[(j, i)];
                }
            }
        }
    }
}
