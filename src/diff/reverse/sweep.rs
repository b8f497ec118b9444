//! Pulls the covector of a cost back through a run, from its last step to its first.

use std::mem::take;
use std::ops::Range;

use ndarray::Array1;

use super::adjoint::{Adjoint, input_slots, inputs};
use super::cost::Terms;
use super::record::{Record, Recorder, each_list};
use crate::diff::fast::{Covector, FastStep, Pull};
use crate::diff::forward::moved;
use crate::diff::growth::Growth;
use crate::error::Result;
use crate::math::Real;
use crate::math::tape::{Tape, Taped};
use crate::model::quantity::{Role, Target};
use crate::sim::{Replay, Trace, World, advance_inputs, check_parts};
use crate::stop::Stop;
use crate::{Controls, Params, Quantity, Run, Scene, State, Workspace, assign, read};

/// The bytes of recorded steps beyond which the rest of a run is checkpointed, and so taken twice. The last growth of a
/// list may pass it.
const MEMORY: usize = 32 << 20;

/// What a sweep found. It may not be finite.
pub(crate) struct Swept {
    pub value: f64,
    pub by_state: Array1<f64>,
    pub by_quantity: Array1<f64>,
    pub unconverged_steps: usize,
    pub untimed_steps: usize,
    pub growth: Growth,
}

/// Is shown a step with a covector, whose input parts are to be added to the derivative by that step's inputs.
pub(in crate::diff) type Credit<'a> = &'a mut dyn FnMut(usize, &mut Covector);

/// Runs the scene, and differentiates `cost` by the start state, by `wrt`, and by the inputs of each step.
pub(in crate::diff) fn sweep(
    scene: &Scene,
    run: &Run,
    cost: &Terms,
    wrt: &[Quantity],
    credit: Credit,
) -> Result<Swept> {
    let (model, controls) = (&scene.model, &run.controls.starting_at(scene.state.time));
    check_parts(model, &scene.params, &scene.state)?;
    Run::check_length(run.steps as f64)?;
    // The variables of `wrt` lie below each step's stretch of the tape, and collect from all of them.
    let tape = Tape::new();
    let amounts = Vec::from_iter(wrt.iter().map(|_| tape.variable(0.0)));
    let (mut params, mut start) = moved(scene, if cost.seeds.are_assigned { &[] } else { wrt }, &amounts)?;
    if cost.seeds.are_assigned {
        let values = amounts.iter().zip(scene.values(wrt)?).map(|(&amount, value)| amount + value);
        assign(model, &mut params, &mut start, &Vec::from_iter(wrt.iter().cloned().zip(values)))?;
    }

    let mut recorder = Recorder { scene, controls, stop: &run.stop, work: Workspace::new(model) };
    let history = recorder.run(run.steps, run.sweep_memory.unwrap_or(MEMORY))?;
    let is_mocap =
        |quantity: &Quantity| matches!(quantity.target, Target::Frame(..)) && quantity.role(model) == Role::Input;
    let mut sweep = Sweep {
        scene,
        controls,
        stop: &run.stop,
        params,
        has_parameters: wrt.iter().any(|quantity| quantity.role(model) == Role::Parameter),
        mocap_shifts: wrt.iter().cloned().zip(amounts.iter().copied()).filter(|(own, _)| is_mocap(own)).collect(),
        state: history.end,
        adjoint: Adjoint::zeros(model),
        value: 0.0,
        held: Covector::zeros(model),
        growth: Growth::backwards(run.steps),
        fast: FastStep::new(model),
        pull: Pull::new(model),
        saved: [vec![0.0; model.nv()], vec![0.0; model.nv()]],
        work: Workspace::new(model),
    };

    // The end has the inputs of the last step.
    sweep.add_cost(run.steps, cost)?;
    if let Some(last) = run.steps.checked_sub(1) {
        credit(last, &mut sweep.adjoint.motion);
    }
    sweep.hold_inputs();
    let mut record = Record::default();
    for (stretch, state) in history.checkpoints.into_iter().rev() {
        recorder.repeat(stretch.clone(), state, &mut record)?;
        sweep.through_record(&record, stretch.start, cost, credit)?;
    }
    sweep.through_record(&history.head, 0, cost, credit)?;

    let Sweep { mut adjoint, mut held, value, growth, .. } = sweep;
    let by_state =
        adjoint.motion.position.iter().chain(&adjoint.motion.velocity).chain(&adjoint.act).copied().collect();
    adjoint.seed(model, &start);
    // A shift of an input lasts through the run, whether or not the controls drive it.
    inputs(&start).zip(input_slots(&mut held).into_iter().flatten()).for_each(|(x, weight)| x.seed(*weight));
    tape.sweep();
    Ok(Swept {
        value,
        by_state,
        by_quantity: amounts.iter().map(|amount| amount.adjoint()).collect(),
        unconverged_steps: history.unconverged_steps,
        untimed_steps: history.untimed_steps,
        growth,
    })
}

/// A sweep that is under way.
struct Sweep<'a> {
    scene: &'a Scene,
    controls: &'a Controls,
    stop: &'a Stop,
    params: Params<Taped>,
    has_parameters: bool,
    mocap_shifts: Vec<(Quantity, Taped)>,
    /// The instant that has been reached, the covector on it, and the cost from there on.
    state: State,
    adjoint: Adjoint,
    value: f64,
    /// On the inputs, summed over the steps so far.
    held: Covector,
    growth: Growth,
    fast: FastStep,
    pull: Pull<f64>,
    /// The covector on the positions and velocities, in case the fast step gives up half-way.
    saved: [Vec<f64>; 2],
    work: Workspace<Taped>,
}

impl Sweep<'_> {
    /// Goes back through recorded steps, of which the earliest is step `first` of the run.
    fn through_record(&mut self, record: &Record, first: usize, cost: &Terms, credit: Credit) -> Result<()> {
        for index in (0..record.steps()).rev() {
            self.stop.check()?;
            let (step, operations) = (first + index, record.load(index, &mut self.state));
            let (size, is_on_motion) = (self.adjoint.size(), self.adjoint.is_on_motion_alone());
            self.growth.note(step, size);
            if !(is_on_motion && (size == 0.0 || self.by_hand(&record.trace, operations.clone()))) {
                self.by_tape(&record.trace, operations);
            }
            self.add_cost(step, cost)?;
            credit(step, &mut self.adjoint.motion);
            self.hold_inputs();
            self.through_mocap_courses(step)?;
        }
        Ok(())
    }

    /// Moves the covector on the inputs to the sum over the run.
    fn hold_inputs(&mut self) {
        for (sums, own) in input_slots(&mut self.held).into_iter().zip(input_slots(&mut self.adjoint.motion)) {
            sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += take(own));
        }
    }

    /// Pulls back through an ordinary step. Returns false, with nothing changed, if that does not serve.
    fn by_hand(&mut self, trace: &Trace, operations: Range<usize>) -> bool {
        if self.has_parameters {
            return false;
        }
        let (covector, [position, velocity]) = (&mut self.adjoint.motion, &mut self.saved);
        position.copy_from_slice(&covector.position);
        velocity.copy_from_slice(&covector.velocity);
        let world = World { model: &self.scene.model, params: &self.scene.params, start: &self.state };
        let is_done = self.fast.pull_back(world, trace, operations, &mut self.pull, covector);
        if !is_done {
            covector.position.copy_from_slice(position);
            covector.velocity.copy_from_slice(velocity);
            input_slots(covector).into_iter().for_each(|list| list.fill(0.0));
        }
        is_done
    }

    /// The present state, with every number a variable of `tape`.
    fn variables(&self, tape: &Tape) -> State<Taped> {
        let mut state = self.state.cast::<Taped>();
        let mut renew = |list: &mut [Taped]| list.iter_mut().for_each(|x| *x = tape.variable(x.value()));
        each_list(&mut state, &mut renew);
        for pair in &mut state.pair_impulses {
            renew(std::slice::from_mut(&mut pair.normal));
            renew(pair.total.as_mut_slice());
        }
        state
    }

    /// Pulls back through any step, by replaying it on the tape.
    fn by_tape(&mut self, trace: &Trace, operations: Range<usize>) {
        let (Scene { model, params, .. }, tape) = (self.scene, Tape::new());
        let start = self.variables(&tape);
        let Workspace { shadow, stage, .. } = &mut self.work;
        let plain = World { model, params, start: &self.state };
        let world = World { model, params: &self.params, start: &start };
        Replay { trace, plain, shadow, world, stage }.run(operations);
        let mut end = start.clone();
        advance_inputs(model, params.timestep, &mut end);
        end.qpos.copy_from_slice(&stage.qpos);
        end.qvel.copy_from_slice(&stage.qvel);
        stage.total_pair_impulses(&mut Vec::new(), &mut end.pair_impulses);
        self.adjoint.seed(model, &end);
        tape.sweep();
        self.adjoint.gather(model, &start);
    }

    /// Adds the cost at the present instant, and its covector.
    fn add_cost(&mut self, step: usize, cost: &Terms) -> Result<()> {
        let (model, mut computed, mut weights) = (&self.scene.model, Vec::new(), Vec::new());
        if let Some(weights) = cost.seeds.states {
            self.value += self.adjoint.add_weights(model, &self.state, weights.row(step));
        }
        for term in cost.at(step) {
            // The state's own numbers need no tape.
            let (state, Adjoint { motion, act, .. }, nv) = (&mut self.state, &mut self.adjoint, model.nv());
            let (value, slot) = match term.of.component(model) {
                Some(dof) if dof < nv => {
                    let joint = &model.joints[model.dofs[dof].joint];
                    (state.qpos[joint.qpos.start + dof - joint.dofs.start], &mut motion.position[dof])
                }
                Some(at) if at < 2 * nv => (state.qvel[at - nv], &mut motion.velocity[at - nv]),
                Some(at) => (state.act[at - 2 * nv], &mut act[at - 2 * nv]),
                None if term.of.is_held_input() => {
                    (*state.input_mut(model, &term.of.target), motion.input_mut(model, &term.of.target))
                }
                None => {
                    computed.push(term.of.clone());
                    weights.push(term.weight);
                    continue;
                }
            };
            self.value += term.weight * value;
            *slot += term.weight;
        }
        if computed.is_empty() {
            return Ok(());
        }
        let tape = Tape::new();
        let state = self.variables(&tape);
        let values = read(model, &self.params, &state, &mut self.work, &computed)?;
        let value =
            values.into_iter().zip(weights).fold(Taped::constant(0.0), |sum, (value, weight)| sum + value * weight);
        self.value += value.value();
        value.seed(1.0);
        tape.sweep();
        self.adjoint.gather(model, &state);
        Ok(())
    }

    /// Pulls back through the controls' posing of mocap bodies before a step.
    ///
    /// That is linear in the state, so the state after it serves as well as the one before, which was not kept.
    fn through_mocap_courses(&mut self, step: usize) -> Result<()> {
        if self.mocap_shifts.is_empty() {
            return Ok(());
        }
        let (model, tape) = (&self.scene.model, Tape::new());
        let before = self.variables(&tape);
        let mut after = before.clone();
        self.controls.apply_shifted(model, &self.params, &mut after, step, &self.mocap_shifts)?;
        self.adjoint.seed(model, &after);
        tape.sweep();
        self.adjoint.gather(model, &before);
        Ok(())
    }
}
