//! Carries derivatives forward through a run, along any number of directions at once.
//!
//! Each step is searched and solved once, in plain numbers. A group on the fast path then moves the derivatives on by its
//! Jacobian, `S ← A S + B`, and any other is replayed in dual numbers.

use std::ops::Range;

use num_dual::Dual64;

use super::fast::{Coverage, FastStep, Matrices, Output, ParamTangents, Request, Rows, Slot};
use super::tangent::position_tangents;
use crate::dynamics::drift;
use crate::error::Result;
use crate::math::wide::widely;
use crate::math::{PACK, Pack, Real};
use crate::model::outputs::{Impulse, Source};
use crate::sim::{Replay, Shadow, Stage, Stepper, Trace, World, advance_inputs, not_finite, search};
use crate::{Model, Params, Quantity, State, StepReport};

/// A Jacobian takes a pull for each eight velocities of an island, and a replay does not grow so. Up to about this many
/// velocities for each direction of the passes, the Jacobian is the cheaper.
const MOST_DOFS: usize = 6;

/// The parameters and the state, with their derivatives along some of the directions.
pub(crate) struct Pass {
    pub params: Params<Pack>,
    pub state: State<Pack>,
}

/// A run that is under way. Between steps, give every pass the same values of the inputs.
pub(crate) struct Sensitivities<'a> {
    pub passes: Vec<Pass>,
    /// The steps so far in which every group took the fast path.
    pub fast_steps: usize,
    model: &'a Model,
    /// In plain numbers: the parameters, and the states before and after a step.
    params: Params,
    start: State,
    end: State,
    stepper: Stepper,
    coverage: Coverage,
    transition: Transition,
    /// Scratch for replays, once there has been one.
    replay: Option<(Shadow, Stage<Pack>)>,
}

/// The Jacobian of one ordinary island, and what applies it.
struct Transition {
    fast: FastStep,
    rows: Rows,
    /// The columns beyond the state and the controls: the other inputs that vary, and then the directions.
    slots: Vec<Slot>,
    /// How many numbers of each pair's impulse are read, and whether other sources are.
    impulses_read: (usize, bool),
    sources: Vec<Source>,
    outputs: Vec<(Output, usize)>,
    matrices: [Vec<f64>; 3],
    /// The positions of the island in their tangent space, and the derivatives of the outputs.
    positions: Vec<Pack>,
    results: Vec<[f64; PACK]>,
}

impl<'a> Sensitivities<'a> {
    /// Starts from some passes, whose first `count` directions are in use. Besides the state and the controls, only the
    /// inputs among `varied` may have derivatives. Impulses get theirs only if `reads` needs them.
    pub fn new(model: &'a Model, passes: Vec<Pass>, count: usize, varied: &[Quantity], reads: &[Quantity]) -> Self {
        let mut fast = FastStep::new(model);
        fast.tangents = ParamTangents::new(count);
        fast.follows_mocaps = varied.iter().any(|own| own.is_mocap_input(model));
        let held = varied.iter().filter(|own| own.is_held_input());
        let held = held.map(|own| Slot::of_input(model, &own.target)).filter(|slot| !matches!(slot, Slot::Ctrl(_)));
        let mocaps = Slot::of_mocaps(model).filter(|_| fast.follows_mocaps);
        let transition = Transition {
            slots: held.chain(mocaps).collect(),
            fast,
            rows: Rows::new(model),
            impulses_read: reads
                .iter()
                .map(Quantity::impulses_read)
                .fold((0, false), |all, own| (all.0.max(own.0), all.1 || own.1)),
            sources: Vec::new(),
            outputs: Vec::new(),
            matrices: Default::default(),
            positions: Vec::new(),
            results: Vec::new(),
        };
        let (params, start) = (passes[0].params.cast(), passes[0].state.cast::<f64>());
        let (stepper, coverage) = (Stepper::new(model), Coverage::default());
        let mut run = Self {
            passes,
            fast_steps: 0,
            model,
            params,
            end: start.clone(),
            start,
            stepper,
            coverage,
            transition,
            replay: None,
        };
        run.take_params();
        run
    }

    /// Takes up the parameters of the passes. Call it after changing them.
    pub fn take_params(&mut self) {
        let Transition { fast: FastStep { tangents, .. }, slots, .. } = &mut self.transition;
        (self.params, *tangents) = (self.passes[0].params.cast(), ParamTangents::new(tangents.count));
        for column in 0..tangents.count {
            let params = self.passes[column / PACK].params.map(|x| Dual64::new(x.value, x.tangent[column % PACK]));
            tangents.set(self.model, column, &params);
        }
        slots.retain(|slot| !matches!(slot, Slot::Parameter(_)));
        slots.extend((0..tangents.used()).map(Slot::Parameter));
    }

    /// Takes a step of this length. A derivative that is not finite is an error.
    pub fn step(&mut self, timestep: f64) -> Result<StepReport> {
        let Self { passes, model, params, start, end, stepper, coverage, transition, .. } = self;
        params.timestep = timestep;
        start.take_inputs(&passes[0].state);
        let world = World { model, params, start };
        let report = search(stepper, world, true)?;
        end.clone_from(start);
        stepper.commit(model, params, end);
        coverage.find(model, stepper.trace(), stepper.trace().whole(), MOST_DOFS * PACK * passes.len().max(2));
        self.fast_steps += usize::from(coverage.is_whole());
        for Pass { params, state } in passes.iter_mut() {
            params.timestep = timestep;
            state.begin_recent(model, timestep);
            state.impulses.clear();
            state.impulses.extend(end.impulses.iter().map(|pair| pair.map(Pack::constant)));
        }
        if !coverage.is_whole() {
            let (shadow, stage) = self.replay.get_or_insert_with(|| (Shadow::new(model), Stage::new(model)));
            for Pass { params, state } in passes.iter_mut() {
                let dual = World { model, params, start: state };
                Replay { trace: stepper.trace(), plain: world, shadow, world: dual, stage }.run(&coverage.replayed);
                take_replayed(model, stage, &coverage.replayed_trees, state);
            }
        }
        if !coverage.kicks.is_empty() {
            transition.fast.take_over(world, stepper);
        }
        for solved in &coverage.kicks {
            let trees = stepper.trace().island(solved).trees;
            transition.fast.linearize(world, stepper.trace(), solved);
            transition.find(world, trees);
            for (index, pass) in passes.iter_mut().enumerate() {
                widely!(transition.multiply(model, trees, index * PACK, &pass.state));
                transition.drift(world, trees, end, &mut pass.state);
            }
        }
        for operations in &coverage.eventful {
            let trees = stepper.trace().trees_of(operations);
            transition.find_eventful(world, stepper.trace(), operations, end);
            for (index, pass) in passes.iter_mut().enumerate() {
                widely!(transition.multiply(model, trees, index * PACK, &pass.state));
                transition.set(model, trees, end, &mut pass.state);
            }
        }
        for Pass { params, state } in passes {
            advance_inputs(model, params, state);
            state.take_values(end);
            state.end_recent();
            if let Some(dof) = state.qvel.iter().position(|x| !x.tangent.iter().sum::<f64>().is_finite()) {
                return Err(not_finite(model, model.dofs[dof].joint, start.time, "derivative"));
            }
        }
        std::mem::swap(start, end);
        Ok(report)
    }
}

/// Takes the motion of some trees, and the impulses between them, from their replay.
fn take_replayed<T: Real>(model: &Model, stage: &Stage<T>, trees: &[usize], state: &mut State<T>) {
    for tree in trees.iter().map(|&tree| &model.trees[tree]) {
        state.qpos[tree.qpos.clone()].copy_from_slice(&stage.qpos[tree.qpos.clone()]);
        state.qvel[tree.dofs.clone()].copy_from_slice(&stage.qvel[tree.dofs.clone()]);
    }
    for part in &stage.impulses {
        let Some(pair) = find_impulse(&mut state.impulses, part.source) else { continue };
        pair.numbers_mut().into_iter().zip(part.numbers()).for_each(|(sum, own)| *sum += own.with_value(0.0));
    }
}

fn find_impulse<T: Real>(impulses: &mut [Impulse<T>], source: Source) -> Option<&mut Impulse<T>> {
    impulses.binary_search_by_key(&source, |own| own.source).ok().map(|at| &mut impulses[at])
}

/// Adds the derivatives of some numbers, each times its slope.
#[inline(always)]
fn accumulate(sum: &mut [f64; PACK], slopes: &[f64], numbers: &[Pack]) {
    for (slope, number) in slopes.iter().zip(numbers) {
        for (sum, tangent) in sum.iter_mut().zip(&number.tangent) {
            *sum += slope * tangent;
        }
    }
}

impl Transition {
    /// Finds the Jacobian of the island that has been linearised.
    fn find(&mut self, world: World<f64>, trees: &[usize]) {
        self.outputs.clear();
        self.outputs.extend(self.fast.outputs(world.model, trees).zip(0..));
        if self.impulses_read != (0, false) {
            self.sources.extend(self.fast.sources());
            self.add_impulses();
        }
        self.write(world, trees, None);
    }

    /// The same for a group whose step, which ends at `end`, had several operations.
    fn find_eventful(&mut self, world: World<f64>, trace: &Trace, operations: &Range<usize>, end: &State) {
        let (model, trees) = (world.model, trace.trees_of(operations));
        let is_own = |geoms: [usize; 2]| {
            geoms.iter().filter_map(|&geom| model.geom_tree(geom)).any(|tree| trees.contains(&tree))
        };
        self.outputs.clear();
        self.outputs.extend(Output::of_trees(model, trees).zip(0..));
        self.sources.extend(end.impulses.iter().filter(|own| own.geoms().is_none_or(is_own)).map(|own| own.source));
        self.add_impulses();
        self.write(world, trees, Some((trace, operations)));
    }

    /// Makes outputs of what is read of the sources that were gathered.
    fn add_impulses(&mut self) {
        let (of_pairs, of_others) = self.impulses_read;
        self.sources.sort_unstable();
        self.sources.dedup();
        let numbers = self.sources.drain(..).flat_map(|source| {
            let count = if matches!(source, Source::Pair(_)) { of_pairs } else { usize::from(of_others) };
            (0..count).map(move |number| Output::Impulse(source, number))
        });
        self.outputs.extend(numbers.zip(self.outputs.len()..));
    }

    fn write(&mut self, world: World<f64>, trees: &[usize], course: Option<(&Trace, &Range<usize>)>) {
        let (model, Self { fast, rows, slots, outputs, matrices, .. }) = (world.model, self);
        for (matrix, width) in matrices.iter_mut().zip([2 * model.nv() + model.na(), model.nu(), slots.len()]) {
            matrix.resize(matrix.len().max(outputs.len() * width), 0.0);
        }
        let [by_state, by_control, by_other] = matrices;
        let out = &mut Matrices { by_state, by_control, by_other, others: slots };
        rows.write(Request { world, trees, outputs, course }, fast, out);
    }

    /// Finds the derivatives of the outputs in a pass whose directions begin at `first`.
    #[inline(always)]
    fn multiply(&mut self, model: &Model, trees: &[usize], first: usize, state: &State<Pack>) {
        let (nv, width, [by_state, by_control, by_other]) = (model.nv(), 2 * model.nv() + model.na(), &self.matrices);
        let trees = || trees.iter().map(|&tree| &model.trees[tree]);
        self.positions.clear();
        for tree in trees() {
            position_tangents(&model.joints[tree.joints.clone()], &state.qpos, &mut self.positions);
        }
        let inputs = self.slots.len() - self.fast.tangents.used();
        self.results.clear();
        for row in 0..self.outputs.len() {
            let (by_state, (by_input, by_direction)) = (
                &by_state[row * width..][..width],
                by_other[row * self.slots.len()..][..self.slots.len()].split_at(inputs),
            );
            let (mut sum, mut positions) = ([0.0; PACK], &self.positions[..]);
            sum.iter_mut().zip(by_direction.iter().skip(first)).for_each(|(sum, &slope)| *sum = slope);
            for dofs in trees().map(|tree| tree.dofs.clone()) {
                accumulate(&mut sum, &by_state[dofs.clone()], positions);
                accumulate(&mut sum, &by_state[nv..][dofs.clone()], &state.qvel[dofs.clone()]);
                positions = &positions[dofs.len()..];
            }
            accumulate(&mut sum, &by_state[2 * nv..], &state.act);
            accumulate(&mut sum, &by_control[row * model.nu()..], &state.ctrl);
            for (&slope, slot) in by_input.iter().zip(&self.slots) {
                accumulate(&mut sum, &[slope], &[slot.input_of(state)]);
            }
            self.results.push(sum);
        }
    }

    /// Gives the velocities and the impulses those derivatives.
    fn set_rates(&self, end: &State, state: &mut State<Pack>) {
        for (&(output, _), &tangent) in self.outputs.iter().zip(&self.results) {
            match output {
                Output::Position(_) => {}
                Output::Velocity(dof) => state.qvel[dof] = Pack { value: end.qvel[dof], tangent },
                Output::Impulse(source, number) => {
                    let Some(impulse) = find_impulse(&mut state.impulses, source) else { continue };
                    *impulse.numbers_mut()[number] += Pack { value: 0.0, tangent };
                }
            }
        }
    }

    /// Moves an ordinary island through its step. Its positions follow from its velocities, unless they are outputs.
    fn drift(&self, world: World<f64>, trees: &[usize], end: &State, state: &mut State<Pack>) {
        let (model, half) = (world.model, 0.5 * world.params.timestep);
        let drift = |state: &mut State<Pack>| {
            trees
                .iter()
                .for_each(|&tree| drift(model, &model.trees[tree], &mut state.qpos, |dof| state.qvel[dof] * half));
        };
        drift(state);
        self.set_rates(end, state);
        drift(state);
        for (&(output, _), &tangent) in self.outputs.iter().zip(&self.results) {
            if let Output::Position(dof) = output {
                let joint = &model.joints[model.dofs[dof].joint];
                state.qpos[joint.qpos.start + dof - joint.dofs.start].tangent = tangent;
            }
        }
    }

    /// Moves a group through its step, where the outputs begin with each tree's positions and velocities.
    fn set(&self, model: &Model, trees: &[usize], end: &State, state: &mut State<Pack>) {
        let mut results = &self.results[..];
        for tree in trees.iter().map(|&tree| &model.trees[tree]) {
            tree.qpos.clone().for_each(|at| state.qpos[at] = Pack::constant(end.qpos[at]));
            drift(model, tree, &mut state.qpos, |dof| Pack { value: 0.0, tangent: results[dof - tree.dofs.start] });
            results = &results[2 * tree.dofs.len()..];
        }
        self.set_rates(end, state);
    }
}
