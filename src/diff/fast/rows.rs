//! The rows of a step's Jacobians, by pulling back a batch of unit covectors at a time.

use super::{Covector, FastStep, Pull, Slot, activation_slopes};
use crate::math::batch::{Avx2, Avx512, Batch, Portable};
use crate::math::sparse::refill;
use crate::math::wide::{has_avx2, has_avx512};
use crate::model::Model;
use crate::model::layout::JointLayout;
use crate::sim::World;

/// A result of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Output {
    /// Only for the origin of a body that swings. Other positions follow from the velocities.
    Position(usize),
    Velocity(usize),
    /// One number of a pair's impulse: the normal one, and then the three of the total.
    Pair([usize; 2], usize),
}

impl FastStep {
    /// The positions and velocities of the linearised island that need a row each.
    pub fn outputs(&self, model: &Model, trees: &[usize]) -> impl Iterator<Item = Output> {
        trees.iter().flat_map(|&index| {
            let dofs = model.trees[index].dofs.clone();
            let swung = dofs.clone().take(if self.swings(index) { 3 } else { 0 });
            dofs.map(Output::Velocity).chain(swung.map(Output::Position))
        })
    }
}

/// The Jacobians by the state, the controls and some other slots, each by rows.
pub(crate) struct Matrices<'a> {
    pub by_state: &'a mut [f64],
    pub by_control: &'a mut [f64],
    pub by_other: &'a mut [f64],
    pub others: &'a [Slot],
}

/// An island that has been linearised, and the outputs that are wanted of it, each with its row.
#[derive(Clone, Copy)]
struct Request<'a> {
    world: World<'a, f64>,
    fast: &'a FastStep,
    trees: &'a [usize],
    outputs: &'a [(Output, usize)],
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

    /// Writes the row of each of some outputs of the island that `fast` has linearised. The columns of other islands'
    /// positions and velocities are left as they are.
    pub fn write(
        &mut self,
        world: World<f64>,
        fast: &FastStep,
        trees: &[usize],
        outputs: &[(Output, usize)],
        out: &mut Matrices,
    ) {
        let request = Request { world, fast, trees, outputs };
        match self {
            Self::Portable(scratch) => scratch.write(request, out),
            Self::Avx2(scratch) => scratch.write(request, out),
            Self::Avx512(scratch) => scratch.write(request, out),
        }
    }
}

impl<B: Batch> Scratch<B> {
    fn new(model: &Model) -> Self {
        Self { pull: Pull::new(model), covector: Covector::zeros(model, 0) }
    }

    fn write(&mut self, Request { world, fast, trees, outputs }: Request, out: &mut Matrices) {
        let (Self { pull, covector }, model) = (self, world.model);
        let (nv, nu, width, others) = (model.nv(), model.nu(), 2 * model.nv() + model.na(), out.others);
        let ranges = || trees.iter().map(|&tree| model.trees[tree].dofs.clone());
        let is_applied = others.iter().any(|slot| matches!(slot, Slot::Applied(..)));
        covector.applied.resize(if is_applied { model.bodies.len() } else { 0 }, [[B::zero(); 3]; 2]);
        for batch in outputs.chunks(B::LANES) {
            for range in ranges() {
                covector.position[range.clone()].fill(B::zero());
                covector.velocity[range].fill(B::zero());
            }
            covector.act.fill(B::zero());
            covector.ctrl.fill(B::zero());
            covector.pairs.clear();
            refill(&mut covector.parameters, fast.tangents.count, B::zero());
            others.iter().for_each(|&slot| *covector.at(slot) = B::zero());
            for (lane, (output, _)) in batch.iter().enumerate() {
                match *output {
                    Output::Position(dof) => *covector.position[dof].lane(lane) = 1.0,
                    Output::Velocity(dof) => *covector.velocity[dof].lane(lane) = 1.0,
                    Output::Pair(geoms, number) => *covector.pair_mut(geoms)[number].lane(lane) = 1.0,
                }
            }
            B::run(
                #[inline(always)]
                || {
                    if trees.iter().any(|&tree| fast.swings(tree)) {
                        fast.pull_drift(world, trees, 1, covector);
                    }
                    pull.through_kick(world, fast, trees, covector);
                    fast.pull_drift(world, trees, 0, covector);
                },
            );
            for (lane, &(_, row)) in (0..B::LANES).zip(batch) {
                let copy = |to: &mut [f64], from: &mut [B]| {
                    to.iter_mut().zip(from).for_each(|(entry, batch)| *entry = *batch.lane(lane));
                };
                let (by_position, rest) = out.by_state[row * width..][..width].split_at_mut(nv);
                for range in ranges() {
                    copy(&mut by_position[range.clone()], &mut covector.position[range.clone()]);
                    copy(&mut rest[range.clone()], &mut covector.velocity[range]);
                }
                copy(&mut rest[nv..], &mut covector.act);
                copy(&mut out.by_control[row * nu..], &mut covector.ctrl);
                for (entry, &slot) in out.by_other[row * others.len()..].iter_mut().zip(others) {
                    *entry = *covector.at(slot).lane(lane);
                }
            }
        }
    }
}

impl Matrices<'_> {
    /// For matrices with a row for each component of the state: writes those of the positions, which follow from those
    /// of the velocities through the two drifts, and those of the activations.
    pub fn complete(&mut self, world: World<f64>, fast: &FastStep) {
        let (model, nv, half) = (world.model, world.model.nv(), 0.5 * world.params.timestep);
        let size = 2 * nv + model.na();
        let straight = |joint: &JointLayout| {
            let swings = fast.swings(model.dofs[joint.dofs.start].tree);
            joint.dofs.start..if swings { joint.dofs.start } else { joint.turning_dofs().unwrap_or(joint.dofs.end) }
        };
        for matrix in [&mut *self.by_state, &mut *self.by_control, &mut *self.by_other] {
            if matrix.is_empty() {
                continue;
            }
            let width = matrix.len() / size;
            let (positions, velocities) = matrix.split_at_mut(nv * width);
            for (joint, [_, second]) in model.joints.iter().zip(&fast.turns) {
                let rows = straight(joint).start * width..straight(joint).end * width;
                positions[rows.clone()].iter_mut().zip(&velocities[rows]).for_each(|(x, v)| *x = half * v);
                let Some(first) = joint.turning_dofs() else { continue };
                let [x, y, z] = [0, 1, 2].map(|j| &velocities[(first + j) * width..][..width]);
                for (row, by) in positions[first * width..].chunks_exact_mut(width).zip(&second.by_spin.data.0) {
                    (0..width).for_each(|k| row[k] = by[0] * x[k] + by[1] * y[k] + by[2] * z[k]);
                }
            }
            velocities[nv * width..].fill(0.0);
        }
        for (joint, [first, second]) in model.joints.iter().zip(&fast.turns) {
            for dof in straight(joint) {
                self.by_state[dof * size + dof] += 1.0;
                self.by_state[dof * size + nv + dof] += half;
            }
            let Some(start) = joint.turning_dofs() else { continue };
            let (by_turn, by_spin) = (first.rotation * second.rotation, first.by_spin * second.rotation);
            for i in 0..3 {
                for j in 0..3 {
                    self.by_state[(start + i) * size + start + j] += by_turn[(j, i)];
                    self.by_state[(start + i) * size + nv + start + j] += by_spin[(j, i)];
                }
            }
        }
        for (act, actuator, [by_act, by_control]) in activation_slopes(world) {
            let row = 2 * nv + act;
            (self.by_state[row * size + row], self.by_control[row * model.nu() + actuator]) = (by_act, by_control);
            for column in (0..self.others.len()).filter(|&column| self.others[column] == Slot::Ctrl(actuator)) {
                self.by_other[row * self.others.len() + column] = by_control;
            }
        }
    }
}
