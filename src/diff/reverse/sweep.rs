//! Pulls the covector of a cost back through a run, from its last step to its first.

use std::mem::take;
use std::ops::Range;

use ndarray::Array1;
use num_dual::Dual64;

use super::adjoint::{input_slots, inputs};
use super::cost::Terms;
use super::record::{History, Record, Recorder, Watch, each_list};
use crate::diff::fast::{Covector, Covectors, Coverage, FastStep, ParamTangents, pull_inputs};
use crate::diff::forward::moved;
use crate::diff::growth::Growth;
use crate::error::Result;
use crate::math::Real;
use crate::math::tape::{Tape, Taped};
use crate::model::quantity::Role;
use crate::sim::{Replay, Tally, Trace, World, check_parts};
use crate::stop::Stop;
use crate::{Controls, Model, Params, Quantity, Run, Scene, State, Workspace, assign, read};

/// The bytes of recorded steps beyond which the rest of a run is checkpointed, and so taken twice. The last growth of a
/// list may pass it.
const MEMORY: usize = 32 << 20;

/// What a sweep found. It may not be finite.
pub(crate) struct Swept {
    pub value: f64,
    pub by_state: Array1<f64>,
    pub by_quantity: Array1<f64>,
    pub tally: Tally,
    pub fast_steps: usize,
    pub growth: Growth,
}

/// Is shown a step with a covector, whose input parts are to be added to the derivative by that step's inputs.
pub(in crate::diff) type Credit<'a> = &'a mut dyn FnMut(usize, &mut Covector);

/// Records runs of one model and sweeps back through them, reusing its memory.
pub(crate) struct Sweeper {
    pub plain: Workspace,
    taped: Workspace<Taped>,
    fast: FastStep,
    pull: Covectors<f64>,
    coverage: Coverage,
}

/// Runs the scene, and differentiates `cost` by the start state, by `wrt`, and by the inputs of each step.
pub(in crate::diff) fn sweep(
    scene: &Scene,
    run: &Run,
    cost: &Terms,
    wrt: &[Quantity],
    credit: Credit,
) -> Result<Swept> {
    let mut sweeper = Sweeper::new(&scene.model);
    let history = sweeper.record(scene, run, &mut |_, _| Ok(()))?;
    sweeper.sweep((scene, run, history), cost, wrt, credit)
}

impl Sweeper {
    pub fn new(model: &Model) -> Self {
        let (plain, taped) = (Workspace::new(model), Workspace::new(model));
        Self { plain, taped, fast: FastStep::new(model), pull: Covectors::new(model), coverage: Coverage::default() }
    }

    /// Runs the scene.
    pub fn record(&mut self, scene: &Scene, run: &Run, watch: Watch) -> Result<History> {
        check_parts(&scene.model, &scene.params, &scene.state)?;
        run.check_differentiable()?;
        let controls = &run.controls.starting_at(scene.state.time);
        let mut recorder = Recorder { scene, controls, stop: &run.stop, work: &mut self.plain };
        recorder.run(run.steps, run.sweep_memory.unwrap_or(MEMORY), watch)
    }

    /// Goes back through a run that was recorded.
    pub(super) fn sweep(
        &mut self,
        (scene, run, history): (&Scene, &Run, History),
        cost: &Terms,
        wrt: &[Quantity],
        credit: Credit,
    ) -> Result<Swept> {
        let (model, controls) = (&scene.model, &run.controls.starting_at(scene.state.time));
        let Self { plain, taped, fast, pull, coverage } = self;
        // The variables of `wrt` lie below each step's stretch of the tape, and collect from all of them.
        let tape = Tape::new();
        let amounts = Vec::from_iter(wrt.iter().map(|_| tape.variable(0.0)));
        let (params, start) = varied(scene, cost, wrt, &amounts)?;
        fast.follows_mocaps = wrt.iter().any(|quantity| quantity.is_mocap_input(model));
        fast.tangents = ParamTangents::new(wrt.len());
        for column in (0..wrt.len()).filter(|&column| wrt[column].role(model) == Role::Parameter) {
            let amounts = Vec::from_iter((0..wrt.len()).map(|other| Dual64::new(0.0, f64::from(other == column))));
            fast.tangents.set(model, column, &varied(scene, cost, wrt, &amounts)?.0);
        }

        let mut recorder = Recorder { scene, controls, stop: &run.stop, work: plain };
        let mut sweep = Sweep {
            scene,
            controls,
            stop: &run.stop,
            params,
            mocap_shifts: wrt
                .iter()
                .cloned()
                .zip(amounts.iter().copied())
                .filter(|(own, _)| own.is_mocap_input(model))
                .collect(),
            state: history.end,
            adjoint: Covector::zeros(model, wrt.len()),
            value: 0.0,
            held: Covector::zeros(model, 0),
            growth: Growth::backwards(run.steps),
            fast,
            coverage,
            fast_steps: 0,
            pull,
            work: taped,
        };

        // The end has the inputs of the last step.
        sweep.add_cost(run.steps, cost)?;
        if let Some(last) = run.steps.checked_sub(1) {
            credit(last, &mut sweep.adjoint);
        }
        sweep.hold_inputs();
        let mut record = Record::default();
        for (stretch, state) in history.checkpoints.into_iter().rev() {
            recorder.repeat(stretch.clone(), state, &mut record)?;
            sweep.through_record(&record, stretch.start, cost, credit)?;
        }
        sweep.through_record(&history.head, 0, cost, credit)?;

        let Sweep { mut adjoint, mut held, value, growth, fast_steps, .. } = sweep;
        let by_state = adjoint.position.iter().chain(&adjoint.velocity).chain(&adjoint.act).copied().collect();
        adjoint.seed(model, &start);
        // A shift of an input lasts through the run, whether or not the controls drive it.
        inputs(&start).zip(input_slots(&mut held).into_iter().flatten()).for_each(|(x, weight)| x.seed(*weight));
        amounts.iter().zip(&adjoint.parameters).for_each(|(amount, &weight)| amount.seed(weight));
        tape.sweep();
        Ok(Swept {
            value,
            by_state,
            by_quantity: amounts.iter().map(|amount| amount.adjoint()).collect(),
            tally: history.tally,
            fast_steps,
            growth,
        })
    }
}

/// The scene's parameters and state, with each of `wrt` moved by its amount in the way that the cost asks for.
fn varied<T: Real>(scene: &Scene, cost: &Terms, wrt: &[Quantity], amounts: &[T]) -> Result<(Params<T>, State<T>)> {
    if !cost.seeds.are_assigned || wrt.is_empty() {
        return moved(scene, wrt, amounts);
    }
    let (mut params, mut state) = moved(scene, &[], &[])?;
    let values = amounts.iter().zip(scene.values(wrt)?).map(|(&amount, value)| amount + value);
    assign(&scene.model, &mut params, &mut state, &Vec::from_iter(wrt.iter().cloned().zip(values)))?;
    Ok((params, state))
}

/// A sweep that is under way.
struct Sweep<'a> {
    scene: &'a Scene,
    controls: &'a Controls,
    stop: &'a Stop,
    params: Params<Taped>,
    mocap_shifts: Vec<(Quantity, Taped)>,
    /// The instant that has been reached, the covector on it, and the cost from there on.
    state: State,
    adjoint: Covector,
    value: f64,
    /// On the inputs, summed over the steps so far.
    held: Covector,
    growth: Growth,
    fast: &'a mut FastStep,
    pull: &'a mut Covectors<f64>,
    coverage: &'a mut Coverage,
    fast_steps: usize,
    work: &'a mut Workspace<Taped>,
}

impl Sweep<'_> {
    /// Goes back through recorded steps, of which the earliest is step `first` of the run.
    fn through_record(&mut self, record: &Record, first: usize, cost: &Terms, credit: Credit) -> Result<()> {
        for index in (0..record.steps()).rev() {
            self.stop.check()?;
            let (step, operations) = (first + index, record.load(index, &mut self.state));
            self.growth.note(step, self.adjoint.size());
            self.through_step(&record.trace, operations);
            self.add_cost(step, cost)?;
            credit(step, &mut self.adjoint);
            self.hold_inputs();
            self.through_mocap_courses(step)?;
        }
        Ok(())
    }

    /// Moves the covector on the inputs to the sum over the run.
    fn hold_inputs(&mut self) {
        for (sums, own) in input_slots(&mut self.held).into_iter().zip(input_slots(&mut self.adjoint)) {
            sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += take(own));
        }
    }

    /// Pulls back through one step: what the fast path covers by that, and the rest on the tape.
    fn through_step(&mut self, trace: &Trace, operations: Range<usize>) {
        let model = &self.scene.model;
        self.coverage.find(model, trace, operations, usize::MAX);
        self.fast_steps += usize::from(self.coverage.is_whole());
        let recent = self.adjoint.take_recent(model);
        let world = World { model, params: &self.scene.params, start: &self.state };
        pull_inputs(world, &self.fast.tangents, &mut self.adjoint);
        if self.adjoint.is_felt() {
            self.fast.pull_back(world, trace, self.coverage, self.pull, &mut self.adjoint);
            if !self.coverage.is_whole() {
                self.by_tape(trace);
            }
        }
        self.adjoint.impulses.clear();
        recent.into_iter().for_each(|recent| self.adjoint.add_recent(model, &recent));
    }

    /// The present state, with every number a variable of `tape`.
    fn variables(&self, tape: &Tape) -> State<Taped> {
        let mut state = self.state.cast::<Taped>();
        let mut renew = |list: &mut [Taped]| list.iter_mut().for_each(|x| *x = tape.variable(x.value()));
        each_list(&mut state, &mut renew);
        state.impulses.iter_mut().for_each(|own| *own = own.map(|x| tape.variable(x.value())));
        state
    }

    /// Pulls back through the other groups, by replaying them on the tape. All else passes unchanged.
    fn by_tape(&mut self, trace: &Trace) {
        let (Scene { model, params, .. }, tape) = (self.scene, Tape::new());
        let start = self.variables(&tape);
        let Workspace { shadow, stage, .. } = &mut *self.work;
        let plain = World { model, params, start: &self.state };
        let world = World { model, params: &self.params, start: &start };
        Replay { trace, plain, shadow, world, stage }.run(&self.coverage.replayed);
        let mut end = start.clone();
        end.qpos.copy_from_slice(&stage.qpos);
        end.qvel.copy_from_slice(&stage.qvel);
        stage.total_impulses(&mut Vec::new(), &mut end.impulses);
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
            let (state, motion, nv) = (&mut self.state, &mut self.adjoint, model.nv());
            let (value, slot) = match term.of.component(model) {
                Some(dof) if dof < nv => {
                    let joint = &model.joints[model.dofs[dof].joint];
                    (state.qpos[joint.qpos.start + dof - joint.dofs.start], &mut motion.position[dof])
                }
                Some(at) if at < 2 * nv => (state.qvel[at - nv], &mut motion.velocity[at - nv]),
                Some(at) => (state.act[at - 2 * nv], &mut motion.act[at - 2 * nv]),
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
        let values = read(model, &self.params, &state, self.work, &computed)?;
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
