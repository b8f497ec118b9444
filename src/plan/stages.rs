//! A task as a chain of stages, for iLQR.
//!
//! A stage begins at each step where some decision first acts. Decisions that still act later, such as a knot or a
//! parameter, are carried as part of the state. So are the contact forces that goals read, since they belong to the
//! step before, and the values that formulas take from the start or from the step before. Scenarios stand side by side
//! in one state. With a control at every step this is the textbook form, and with variables alone it is Gauss-Newton.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ndarray::{Array1, Array2, ArrayView1, s};
use rayon::prelude::*;

use super::Task;
use super::measure::Lag;
use super::merit::{Readings, convex_part};
use super::problem::Problem;
use super::schedule::Schedule;
use super::trajectory::{Course, Trajectory};
use crate::diff::{reading_jacobian, start_jacobian};
use crate::error::Result;
use crate::model::quantity::Role;
use crate::model::state::state_change;
use crate::optim::{Policy, StageModel, Staged};
use crate::{Linearizer, Quantity, State, Workspace};

/// The steps of one stage, and the decisions that act in it.
pub(super) struct Stretch {
    pub steps: Range<usize>,
    /// Entries of the vector: those that are carried in, and then the new ones.
    entries: Vec<usize>,
    carried: usize,
}

pub(super) fn stretches(task: &Task, schedule: &Schedule) -> Vec<Stretch> {
    let is_lasting = |&entry: &usize| task.variables[entry].quantity.role(&task.scene.model) != Role::State;
    let mut all = Vec::<Stretch>::new();
    for step in 0..task.steps {
        let variables = (0..task.variables.len()).filter(|entry| step == 0 || is_lasting(entry));
        let knots = (0..task.controls.len()).flat_map(|control| schedule.shares(control, step)).map(|(entry, _)| entry);
        let known = all.last().map_or(&[][..], |last| &last.entries);
        let (mut entries, new): (Vec<usize>, Vec<usize>) = variables.chain(knots).partition(|own| known.contains(own));
        match all.last_mut() {
            Some(last) if new.is_empty() => last.steps.end += 1,
            _ => {
                let carried = entries.len();
                entries.extend(new);
                all.push(Stretch { steps: step..step + 1, entries, carried });
            }
        }
    }
    all
}

/// How each reading depends on the rest.
#[derive(Clone, Copy)]
enum Source {
    /// It is this component of the state, contact forces included.
    Component(usize),
    /// It is this one of the controls and lasting variables.
    Decision(usize),
    /// It is this one of the readings that have to be differentiated.
    Computed(usize),
}

/// The readings that are taken at another instant than the present, each once: its place and when.
fn memos(task: &Task, readings: &Readings) -> Vec<(usize, Lag)> {
    let mut memos = Vec::new();
    for (goal, places) in task.goals.iter().zip(&readings.places) {
        for memo in places.iter().zip(goal.arguments()).map(|(&place, own)| (place, own.lag)) {
            memos.extend((memo.1 != Lag::Now && !memos.contains(&memo)).then_some(memo));
        }
    }
    memos
}

/// What the linearisation of every stage of one scenario shares.
struct Frame<'a> {
    problem: &'a Problem<'a>,
    path: &'a Trajectory,
    scenario: usize,
    run: &'a Course,
    /// The controls and then the lasting variables, and the entry of each of the latter.
    decisions: Vec<Quantity>,
    lasting: Vec<usize>,
    forces: Vec<Quantity>,
    computed: Vec<Quantity>,
    sources: Vec<Source>,
    memos: Vec<(usize, Lag)>,
    /// The components of the state, without the forces and the memos.
    motion: usize,
}

impl<'a> Frame<'a> {
    fn new(problem: &'a Problem<'a>, path: &'a Trajectory, scenario: usize) -> Self {
        let (task, run, model) = (problem.setting.task, &path.runs[scenario], &problem.setting.task.scene.model);
        let is_lasting = |&entry: &usize| task.variables[entry].quantity.role(model) != Role::State;
        let lasting = Vec::from_iter((0..task.variables.len()).filter(is_lasting));
        let choices = task.controls.iter().chain(lasting.iter().map(|&entry| &task.variables[entry]));
        let decisions = Vec::from_iter(choices.map(|choice| choice.quantity.clone()));
        let (motion, mut forces, mut computed) = (2 * model.nv() + model.na(), Vec::new(), Vec::new());
        let sources = problem.setting.readings.quantities.iter().map(|quantity| {
            let append = |list: &mut Vec<Quantity>| (list.len(), list.push(quantity.clone())).0;
            let control = task.controls.iter().position(|choice| choice.quantity.target == quantity.target);
            match (control, quantity.component(model)) {
                (Some(control), _) => Source::Decision(control),
                (_, Some(component)) => Source::Component(component),
                _ if quantity.is_mean() => Source::Component(motion + append(&mut forces)),
                _ => Source::Computed(append(&mut computed)),
            }
        });
        let (sources, memos) = (sources.collect(), memos(task, &problem.setting.readings));
        Self { problem, path, scenario, run, decisions, lasting, forces, computed, sources, memos, motion }
    }

    /// The number of components of the state, with the forces and the memos.
    fn size(&self) -> usize {
        self.motion + self.forces.len() + self.memos.len()
    }

    /// For each decision during a step: its index, a column of the stage that it is made of, and that one's share.
    fn mixture(&self, stretch: &Stretch, step: usize) -> Vec<(usize, usize, f64)> {
        let (schedule, controls) = (&self.problem.setting.schedule, self.decisions.len() - self.lasting.len());
        let knots = (0..controls).flat_map(|own| schedule.shares(own, step).map(move |(at, share)| (own, at, share)));
        let variables = self.lasting.iter().enumerate().map(|(index, &entry)| (controls + index, entry, 1.0));
        let column = |entry: usize| Some(self.size() + stretch.entries.iter().position(|&own| own == entry)?);
        knots.chain(variables).filter_map(|(own, entry, share)| Some((own, column(entry)?, share))).collect()
    }

    fn stage(&self, index: usize, linearizer: &mut Linearizer) -> Result<StageModel> {
        let (setting, scene) = (self.problem.setting, &self.run.scene);
        let (task, stretch, size) = (setting.task, &setting.stretches[index], self.size());
        let width = size + stretch.entries.len();
        let next = setting.stretches.get(index + 1).map_or(&[][..], |next| &next.entries[..next.carried]);
        let mut stage = StageModel {
            dynamics: Array2::from_shape_fn((size, width), |(row, column)| f64::from(row == column)),
            kept: next
                .iter()
                .filter_map(|entry| Some(size + stretch.entries.iter().position(|own| own == entry)?))
                .collect(),
            entries: stretch.entries[stretch.carried..].to_vec(),
            gradient: Array1::zeros(width),
            hessian: Array2::zeros((width, width)),
        };
        if index == 0 && self.lasting.len() < task.variables.len() {
            let variables = Vec::from_iter(task.variables.iter().map(|choice| choice.quantity.clone()));
            let mut columns = stage.dynamics.slice_mut(s![..self.motion, size..size + variables.len()]);
            columns.assign(&start_jacobian(scene, &variables)?);
        }
        let mut state = self.run.states[index].clone();
        for step in stretch.steps.clone() {
            setting.options.stop.check()?;
            let mixture = self.mixture(stretch, step);
            setting.drive(&self.path.x, step, &mut state);
            let kept = self.add_charges(&mut stage, &mixture, step, &state)?;
            let forces = self.differentiate(&self.forces, step + 1, &state, true)?;
            let jacobians = linearizer.jacobians(&scene.model, &scene.params, &state, &self.decisions)?;
            let motion = stage.dynamics.slice(s![..self.motion, ..]);
            let mut moved = Array2::zeros((size, width));
            if step == stretch.steps.start && index > 0 {
                moved.slice_mut(s![..self.motion, ..self.motion]).assign(&jacobians.by_state);
            } else {
                moved.slice_mut(s![..self.motion, ..]).assign(&jacobians.by_state.dot(&motion));
            }
            for &(decision, column, share) in &mixture {
                moved.slice_mut(s![..self.motion, column]).scaled_add(share, &jacobians.by_quantity.column(decision));
            }
            if let Some(forces) = forces {
                let rows = self.motion..self.motion + self.forces.len();
                moved.slice_mut(s![rows, ..]).assign(&self.chained(&forces, &stage, &mixture));
            }
            moved.slice_mut(s![size - self.memos.len().., ..]).assign(&kept);
            stage.dynamics = moved;
            state.clone_from(&jacobians.next);
            if step + 1 == task.steps {
                self.add_charges(&mut stage, &mixture, task.steps, &state)?;
            }
        }
        Ok(stage)
    }

    /// The Jacobian of some readings by the state and the decisions, if one of them is charged for at `instant`.
    fn differentiate(
        &self,
        of: &[Quantity],
        instant: usize,
        state: &State,
        steps: bool,
    ) -> Result<Option<Array2<f64>>> {
        let mut goals = self.problem.setting.task.goals.iter().enumerate();
        let is_read = |own: &Quantity| of.iter().any(|other| other.target == own.target);
        let is_kept = |&(place, lag): &(usize, Lag)| {
            (lag == Lag::Before || instant == 0) && is_read(&self.problem.setting.readings.quantities[place])
        };
        let is_needed = self.memos.iter().any(is_kept)
            || !of.is_empty()
                && goals.any(|(index, goal)| {
                    let is_charged = |own: super::merit::Charge| own.slope != 0.0 || own.curvature != 0.0;
                    goal.instants.contains(&instant)
                        && goal.arguments().iter().any(|own| is_read(&own.quantity))
                        && is_charged(self.problem.charge(self.path, index, self.scenario, instant))
                });
        let (model, params) = (&self.run.scene.model, &self.run.scene.params);
        is_needed.then(|| reading_jacobian(model, params, state, of, &self.decisions, steps)).transpose()
    }

    /// Turns a Jacobian by the present state and decisions into one by the stage's own columns.
    fn chained(&self, jacobian: &Array2<f64>, stage: &StageModel, mixture: &[(usize, usize, f64)]) -> Array2<f64> {
        let mut rows = jacobian.slice(s![.., ..self.motion]).dot(&stage.dynamics.slice(s![..self.motion, ..]));
        for &(decision, column, share) in mixture {
            rows.column_mut(column).scaled_add(share, &jacobian.column(self.motion + decision));
        }
        rows
    }

    /// Adds the Gauss-Newton model of every goal at an instant, and returns the rows of the memos for the next.
    fn add_charges(
        &self,
        stage: &mut StageModel,
        mixture: &[(usize, usize, f64)],
        instant: usize,
        state: &State,
    ) -> Result<Array2<f64>> {
        let (setting, mut arguments) = (self.problem.setting, Vec::new());
        let computed = self.differentiate(&self.computed, instant, state, false)?;
        let computed = computed.map(|jacobian| self.chained(&jacobian, stage, mixture));
        let (StageModel { dynamics, gradient, hessian, .. }, first_memo) = (stage, self.size() - self.memos.len());
        let add_reading = |row: &mut Array1<f64>, place: usize, lag: Lag, weight: f64| {
            let memo = self.memos.iter().position(|memo| *memo == (place, lag)).filter(|_| instant > 0);
            match memo.map_or(self.sources[place], |memo| Source::Component(first_memo + memo)) {
                Source::Component(component) => row.scaled_add(weight, &dynamics.row(component)),
                Source::Computed(at) => computed.iter().for_each(|all| row.scaled_add(weight, &all.row(at))),
                Source::Decision(own) => {
                    mixture.iter().filter(|part| part.0 == own).for_each(|part| row[part.1] += weight * part.2)
                }
            }
        };
        for (index, goal) in setting.task.goals.iter().enumerate().filter(|(_, goal)| goal.instants.contains(&instant))
        {
            let (charge, time) =
                (self.problem.charge(self.path, index, self.scenario, instant), setting.task.time(instant));
            if charge.slope == 0.0 && charge.curvature == 0.0 {
                continue;
            }
            let row = |weights: &[f64]| {
                let mut row = Array1::zeros(dynamics.ncols());
                for ((&place, own), &weight) in setting.readings.places[index].iter().zip(goal.arguments()).zip(weights)
                {
                    add_reading(&mut row, place, own.lag, weight);
                }
                row
            };
            setting.arguments(self.run, index, instant, &mut arguments);
            let slopes = row(&goal.slopes(time, &arguments));
            gradient.scaled_add(charge.slope, &slopes);
            add_square(hessian, charge.curvature, slopes.view());
            if charge.curvature == 0.0 && goal.is_function() {
                for (curvature, direction) in convex_part(goal, time, &arguments, charge.slope) {
                    add_square(hessian, curvature, row(&direction).view());
                }
            }
        }
        let mut kept = Array2::zeros((self.memos.len(), dynamics.ncols()));
        for (mut slot, &(place, lag)) in kept.outer_iter_mut().zip(&self.memos) {
            let mut row = Array1::zeros(dynamics.ncols());
            add_reading(&mut row, place, if lag == Lag::Start { lag } else { Lag::Now }, 1.0);
            slot.assign(&row);
        }
        Ok(kept)
    }
}

/// One stage of all the scenarios, whose states stand one after another before the decisions that they share.
fn side_by_side(mut parts: Vec<StageModel>) -> StageModel {
    let (count, (size, width)) = (parts.len(), parts[0].dynamics.dim());
    if count == 1 {
        return parts.remove(0);
    }
    let (more, first) = ((count - 1) * size, &parts[0]);
    let mut stage = StageModel {
        dynamics: Array2::zeros((size + more, width + more)),
        kept: first.kept.iter().map(|column| column + more).collect(),
        entries: first.entries.clone(),
        gradient: Array1::zeros(width + more),
        hessian: Array2::zeros((width + more, width + more)),
    };
    for (scenario, part) in parts.iter().enumerate() {
        let place = |column: usize| column + if column < size { scenario * size } else { more };
        part.dynamics.indexed_iter().for_each(|((row, at), &own)| stage.dynamics[(place(row), place(at))] = own);
        part.gradient.indexed_iter().for_each(|(at, own)| stage.gradient[place(at)] += own);
        part.hessian.indexed_iter().for_each(|((row, at), own)| stage.hessian[(place(row), place(at))] += own);
    }
    stage
}

/// `matrix += weight row rowᵀ`. Most rows are sparse.
fn add_square(matrix: &mut Array2<f64>, weight: f64, row: ArrayView1<f64>) {
    for (index, &entry) in row.iter().enumerate().filter(|(_, entry)| **entry * weight != 0.0) {
        matrix.row_mut(index).scaled_add(weight * entry, &row);
    }
}

impl Staged for Problem<'_> {
    fn linearize(&self, path: &Arc<Trajectory>) -> Result<Vec<StageModel>> {
        let (count, stages) = (path.runs.len(), self.setting.stretches.len());
        self.setting.derivatives.fetch_add(count, Ordering::Relaxed);
        let frames = Vec::from_iter((0..count).map(|scenario| Frame::new(self, path, scenario)));
        let parts = (0..stages * count).into_par_iter().with_min_len((stages * count).div_ceil(16));
        let linearizer = || Linearizer::new(&self.setting.task.scene.model);
        let parts: Vec<_> = parts.map_init(linearizer, |own, at| frames[at % count].stage(at / count, own)).collect();
        let mut parts = parts.into_iter();
        (0..stages).map(|_| parts.by_ref().take(count).collect::<Result<_>>().map(side_by_side)).collect()
    }

    fn follow(&self, nominal: &Arc<Trajectory>, policy: &[Policy], length: f64) -> Option<Arc<Trajectory>> {
        let (setting, task, mut change) = (self.setting, self.setting.task, Vec::new());
        let (model, memos) = (&task.scene.model, memos(task, &setting.readings));
        let set =
            task.variables.iter().map(|own| &own.quantity).chain(task.scenarios.iter().flatten().map(|own| &own.0));
        // A start that is chosen is a decision, and one that a scenario sets is as it was. Neither is a change of state.
        let is_start_set = set.into_iter().any(|own| own.role(model) == Role::State);
        let mut steer = |index: usize, runs: &[(Course, State, Workspace)], x: &mut [f64]| {
            let (Stretch { entries, carried, steps }, policy) = (&setting.stretches[index], &policy[index]);
            let size = (policy.feedback.ncols() - carried) / nominal.runs.len();
            change.clear();
            for (scenario, old) in nominal.runs.iter().enumerate() {
                let new = runs.get(scenario);
                if index > 0 || !is_start_set {
                    state_change(model, &old.states[index], new.map_or(&task.scene.state, |new| &new.1), &mut change);
                }
                // The forces are left out of the feedback.
                change.resize((scenario + 1) * size - memos.len(), 0.0);
                let places = memos.iter().map(|&(place, lag)| (lag.from(steps.start), place));
                change.extend(places.map(|at| new.map_or(0.0, |new| new.0.readings[at] - old.readings[at])));
            }
            change.extend(entries[..*carried].iter().map(|&entry| x[entry] - nominal.x[entry]));
            let moves = policy.feedback.dot(&ArrayView1::from(&change)) + length * &policy.step;
            for (&entry, amount) in entries[*carried..].iter().zip(moves) {
                let (min, max) = self.space.bounds[entry];
                x[entry] = (nominal.x[entry] + amount).clamp(min, max);
            }
        };
        setting.try_run(nominal.x.clone(), self.smoothing, &mut steer)
    }
}
