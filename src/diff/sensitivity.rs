//! Carries derivatives forward through a run, along any number of directions at once.
//!
//! Each step is searched and solved once, in plain numbers. An ordinary group then moves the derivatives on by its
//! Jacobian, `S ← A S + B`, and any other is replayed in dual numbers.

use num_dual::Dual64;

use super::fast::{Coverage, FastStep, Matrices, Output, ParamTangents, Rows, Slot};
use super::forward::WIDE;
use super::tangent::position_tangents;
use crate::dynamics::drift;
use crate::error::Result;
use crate::math::wide::widely;
use crate::math::{Lanes, Real};
use crate::model::memory::PairImpulse;
use crate::sim::{Replay, Shadow, Stage, Stepper, World, advance_inputs, not_finite, search};
use crate::{Model, Params, Quantity, State, StepReport};

/// A Jacobian takes a pull for each eight velocities of an island, and a replay does not grow so. Up to about this many
/// velocities for each direction of the passes, the Jacobian is the cheaper.
const MOST_DOFS: usize = 6;

/// The parameters and the state, with their derivatives along `N` of the directions.
pub(crate) struct Pass<const N: usize> {
    pub params: Params<Lanes<N>>,
    pub state: State<Lanes<N>>,
}

/// A run that is under way. Between steps, give every pass the same values of the inputs.
pub(crate) struct Sensitivities<'a, const N: usize> {
    pub passes: Vec<Pass<N>>,
    /// The steps so far in which every group took the fast path.
    pub fast_steps: usize,
    model: &'a Model,
    /// In plain numbers: the parameters, and the states before and after a step.
    params: Params,
    start: State,
    end: State,
    stepper: Stepper,
    coverage: Coverage,
    transition: Transition<N>,
    /// Scratch for replays, once there has been one.
    replay: Option<(Shadow, Stage<Lanes<N>>)>,
}

/// The Jacobian of one ordinary island, and what applies it.
struct Transition<const N: usize> {
    fast: FastStep,
    rows: Rows,
    /// The columns beyond the state and the controls: the other inputs that vary, and then the directions.
    slots: Vec<Slot>,
    has_forces: bool,
    outputs: Vec<(Output, usize)>,
    matrices: [Vec<f64>; 3],
    /// The positions of the island in their tangent space, and the derivatives of the outputs.
    positions: Vec<Lanes<N>>,
    results: Vec<[f64; N]>,
}

impl<'a, const N: usize> Sensitivities<'a, N> {
    /// Starts from some passes, whose first `count` directions are in use. Besides the state and the controls, only the
    /// inputs among `varied` may have derivatives. Contact forces get theirs only if one is among `reads`.
    pub fn new(model: &'a Model, passes: Vec<Pass<N>>, count: usize, varied: &[Quantity], reads: &[Quantity]) -> Self {
        let mut fast = FastStep::new(model);
        fast.tangents = ParamTangents::new(count);
        for column in 0..count {
            let params = passes[column / N].params.map(|x| Dual64::new(x.value, x.tangent[column % N]));
            fast.tangents.set(model, column, &params);
        }
        fast.follows_mocaps = varied.iter().any(|own| own.is_mocap_input(model));
        let held = varied.iter().filter(|own| own.is_held_input());
        let held = held.map(|own| Slot::of_input(model, &own.target)).filter(|slot| !matches!(slot, Slot::Ctrl(_)));
        let mocaps = Slot::of_mocaps(model).filter(|_| fast.follows_mocaps);
        let transition = Transition {
            slots: held.chain(mocaps).chain((0..fast.tangents.used()).map(Slot::Parameter)).collect(),
            fast,
            rows: Rows::new(model),
            has_forces: reads.iter().any(Quantity::is_contact_force),
            outputs: Vec::new(),
            matrices: Default::default(),
            positions: Vec::new(),
            results: Vec::new(),
        };
        let (params, start) = (passes[0].params.cast(), passes[0].state.cast::<f64>());
        let (stepper, coverage) = (Stepper::new(model), Coverage::default());
        Self {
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
        }
    }

    /// Takes a step of this length. A derivative that is not finite is an error.
    pub fn step(&mut self, timestep: f64) -> Result<StepReport> {
        let Self { passes, model, params, start, end, stepper, coverage, transition, .. } = self;
        params.timestep = timestep;
        start.take_inputs(&passes[0].state);
        let world = World { model, params, start };
        let report = search(stepper, world, true)?;
        end.clone_from(start);
        stepper.commit(model, timestep, end);
        coverage.find(model, stepper.trace(), stepper.trace().whole(), MOST_DOFS * WIDE.max(N * passes.len()));
        self.fast_steps += usize::from(coverage.is_whole());
        for Pass { params, state } in passes.iter_mut() {
            params.timestep = timestep;
            state.pair_impulses.clear();
            state.pair_impulses.extend(end.pair_impulses.iter().map(|pair| pair.map(Lanes::constant)));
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
                widely!(transition.apply(world, trees, end, index * N, &mut pass.state));
            }
        }
        for Pass { state, .. } in passes {
            advance_inputs(model, timestep, state);
            state.take_values(end);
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
    for part in &stage.pair_impulses {
        let Some(pair) = find_pair(&mut state.pair_impulses, part.geoms) else { continue };
        pair.numbers_mut().into_iter().zip(part.numbers()).for_each(|(sum, own)| *sum += own.with_value(0.0));
    }
}

fn find_pair<T: Real>(pairs: &mut [PairImpulse<T>], geoms: [usize; 2]) -> Option<&mut PairImpulse<T>> {
    pairs.binary_search_by_key(&geoms, |pair| pair.geoms).ok().map(|at| &mut pairs[at])
}

/// Adds the derivatives of some numbers, each times its slope.
#[inline(always)]
fn accumulate<const N: usize>(sum: &mut [f64; N], slopes: &[f64], numbers: &[Lanes<N>]) {
    for (slope, number) in slopes.iter().zip(numbers) {
        for (sum, tangent) in sum.iter_mut().zip(&number.tangent) {
            *sum += slope * tangent;
        }
    }
}

impl<const N: usize> Transition<N> {
    /// Finds the Jacobian of the island that has been linearised.
    fn find(&mut self, world: World<f64>, trees: &[usize]) {
        let (model, Self { fast, rows, slots, has_forces, outputs, matrices, .. }) = (world.model, self);
        let motion = fast.outputs(model, trees);
        let pairs = fast.loaded_pairs().filter(|_| *has_forces);
        outputs.clear();
        outputs.extend(motion.chain(pairs.flat_map(|geoms| (0..4).map(move |k| Output::Pair(geoms, k)))).zip(0..));
        for (matrix, width) in matrices.iter_mut().zip([2 * model.nv() + model.na(), model.nu(), slots.len()]) {
            matrix.resize(matrix.len().max(outputs.len() * width), 0.0);
        }
        let [by_state, by_control, by_other] = matrices;
        rows.write(world, fast, trees, outputs, &mut Matrices { by_state, by_control, by_other, others: slots });
    }

    /// Moves the island through its step in a pass whose directions begin at `first`.
    #[inline(always)]
    fn apply(&mut self, world: World<f64>, trees: &[usize], end: &State, first: usize, state: &mut State<Lanes<N>>) {
        let (model, [by_state, by_control, by_other]) = (world.model, &self.matrices);
        let (nv, width, half) = (model.nv(), 2 * model.nv() + model.na(), 0.5 * world.params.timestep);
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
            let (mut sum, mut positions) = ([0.0; N], &self.positions[..]);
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
        for tree in trees() {
            drift(model, tree, &mut state.qpos, |dof| state.qvel[dof] * half);
        }
        for (&(output, _), &tangent) in self.outputs.iter().zip(&self.results) {
            match output {
                Output::Position(_) => {}
                Output::Velocity(dof) => state.qvel[dof] = Lanes { value: end.qvel[dof], tangent },
                Output::Pair(geoms, number) => {
                    let Some(pair) = find_pair(&mut state.pair_impulses, geoms) else { continue };
                    pair.numbers_mut()[number].tangent = tangent;
                }
            }
        }
        for tree in trees() {
            drift(model, tree, &mut state.qpos, |dof| state.qvel[dof] * half);
        }
        for (&(output, _), &tangent) in self.outputs.iter().zip(&self.results) {
            if let Output::Position(dof) = output {
                let joint = &model.joints[model.dofs[dof].joint];
                state.qpos[joint.qpos.start + dof - joint.dofs.start].tangent = tangent;
            }
        }
    }
}
