//! The rows of a step's Jacobians, by pulling back a batch of unit covectors at a time.

use std::ops::Range;

use super::covectors::{Action, Carried};
use super::{Covector, Covectors, FastStep, Slot, activation_slopes};
use crate::math::batch::{Avx2, Avx512, Batch, Portable};
use crate::math::sparse::refill;
use crate::math::wide::{has_avx2, has_avx512};
use crate::model::Model;
use crate::model::layout::JointLayout;
use crate::model::outputs::Source;
use crate::sim::{Trace, World};

/// A result of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Output {
    Position(usize),
    Velocity(usize),
    /// One of the numbers of an impulse.
    Impulse(Source, usize),
}

impl Output {
    /// The positions and then the velocities of each tree.
    pub fn of_trees(model: &Model, trees: &[usize]) -> impl Iterator<Item = Self> {
        let each = trees.iter().map(|&tree| &model.trees[tree].dofs);
        each.flat_map(|dofs| dofs.clone().map(Self::Position).chain(dofs.clone().map(Self::Velocity)))
    }
}

impl FastStep {
    /// Whether an ordinary tree's drifts swing its origin.
    fn swings(&self, tree: usize) -> bool {
        self.moves[1].swings[tree].is_some()
    }

    /// What needs a row in the linearised island: its velocities, and the origins that swing. Other positions follow.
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

/// Some trees, and the outputs that are wanted of them, each with its row.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub world: World<'a, f64>,
    pub trees: &'a [usize],
    pub outputs: &'a [(Output, usize)],
    /// Their operations, if they are an eventful group, and not the ordinary island that has been linearised.
    pub course: Option<(&'a Trace, &'a Range<usize>)>,
}

/// Scratch, in the widest batches that the processor has.
#[derive(Clone, Debug)]
pub(crate) enum Rows {
    Portable(Covectors<Portable>),
    Avx2(Covectors<Avx2>),
    Avx512(Covectors<Avx512>),
}

impl Rows {
    pub fn new(model: &Model) -> Self {
        match () {
            () if has_avx512() => Self::Avx512(Covectors::new(model)),
            () if has_avx2() => Self::Avx2(Covectors::new(model)),
            () => Self::portable(model),
        }
    }

    pub fn portable(model: &Model) -> Self {
        Self::Portable(Covectors::new(model))
    }

    /// Writes the row of each output. The columns of other trees' positions and velocities are left as they are.
    pub fn write(&mut self, request: Request, fast: &mut FastStep, out: &mut Matrices) {
        match self {
            Self::Portable(covectors) => covectors.write(request, fast, out),
            Self::Avx2(covectors) => covectors.write(request, fast, out),
            Self::Avx512(covectors) => covectors.write(request, fast, out),
        }
    }
}

impl<B: Batch> Covectors<B> {
    fn write(
        &mut self,
        request @ Request { world, trees, outputs, course }: Request,
        fast: &mut FastStep,
        out: &mut Matrices,
    ) {
        // An eventful group is linearised as it is gone through, so all its rows go together.
        for outputs in outputs.chunks(if course.is_some() { outputs.len() } else { B::LANES }) {
            self.count = outputs.len().div_ceil(B::LANES);
            self.all.resize_with(self.all.len().max(self.count), || Covector::zeros(world.model, 0));
            for (covector, outputs) in self.all.iter_mut().zip(outputs.chunks(B::LANES)) {
                covector.seed_rows(Request { outputs, ..request }, fast.tangents.count, out.others);
            }
            match course {
                Some((trace, operations)) => fast.pull_course(world, trace, operations, self),
                None => self.apply(
                    world,
                    fast,
                    trees,
                    Action::Ordinary { has_trail: trees.iter().any(|&tree| fast.swings(tree)) },
                ),
            }
            for (covector, outputs) in self.all.iter_mut().zip(outputs.chunks(B::LANES)) {
                covector.copy_rows(Request { outputs, ..request }, out);
            }
        }
    }
}

impl<B: Batch> Covector<B> {
    /// Becomes a unit covector on an output in each lane.
    fn seed_rows(
        &mut self,
        Request { world: World { model, .. }, trees, outputs, .. }: Request,
        parameters: usize,
        others: &[Slot],
    ) {
        let is_applied = others.iter().any(|slot| matches!(slot, Slot::Applied(..)));
        self.applied.resize(if is_applied { model.bodies.len() } else { 0 }, [[B::zero(); 3]; 2]);
        for dofs in trees.iter().map(|&tree| &model.trees[tree].dofs) {
            self.position[dofs.clone()].fill(B::zero());
            self.velocity[dofs.clone()].fill(B::zero());
        }
        self.act.fill(B::zero());
        self.ctrl.fill(B::zero());
        self.impulses.clear();
        refill(&mut self.parameters, parameters, B::zero());
        others.iter().for_each(|&slot| *self.at(slot) = B::zero());
        for (lane, (output, _)) in outputs.iter().enumerate() {
            match *output {
                Output::Position(dof) => *self.position[dof].lane(lane) = 1.0,
                Output::Velocity(dof) => *self.velocity[dof].lane(lane) = 1.0,
                Output::Impulse(source, number) => *self.impulse_mut(source)[number].lane(lane) = 1.0,
            }
        }
    }

    fn copy_rows(&mut self, Request { world: World { model, .. }, trees, outputs, .. }: Request, out: &mut Matrices) {
        let (nv, nu, width, others) = (model.nv(), model.nu(), 2 * model.nv() + model.na(), out.others);
        for (lane, &(_, row)) in (0..B::LANES).zip(outputs) {
            let copy = |to: &mut [f64], from: &mut [B]| {
                to.iter_mut().zip(from).for_each(|(entry, batch)| *entry = *batch.lane(lane));
            };
            let (by_position, rest) = out.by_state[row * width..][..width].split_at_mut(nv);
            for dofs in trees.iter().map(|&tree| &model.trees[tree].dofs) {
                copy(&mut by_position[dofs.clone()], &mut self.position[dofs.clone()]);
                copy(&mut rest[dofs.clone()], &mut self.velocity[dofs.clone()]);
            }
            copy(&mut rest[nv..], &mut self.act);
            copy(&mut out.by_control[row * nu..], &mut self.ctrl);
            for (entry, &slot) in out.by_other[row * others.len()..].iter_mut().zip(others) {
                *entry = *self.at(slot).lane(lane);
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
            for (joint, second) in model.joints.iter().zip(&fast.moves[1].turns) {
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
        for (joint, (first, second)) in model.joints.iter().zip(fast.moves[0].turns.iter().zip(&fast.moves[1].turns)) {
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
        activation_slopes(world, &fast.tangents, |act, slot, slope| {
            let (row, others) = (2 * nv + act, self.others);
            match slot {
                Slot::Act(_) => self.by_state[row * size + row] = slope,
                Slot::Ctrl(actuator) => self.by_control[row * model.nu() + actuator] = slope,
                _ => {}
            }
            for column in (0..others.len()).filter(|&column| others[column] == slot) {
                self.by_other[row * others.len() + column] = slope;
            }
        });
    }
}
