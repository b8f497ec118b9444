//! A task as a problem for argmin's own solvers.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::goal::{Demand, Goal};
use super::measure::Lag;
use super::merit::{Charge, charge};
use super::problem::Setting;
use super::trajectory::Trajectory;
use super::{Method, PlanOptions, Task};
use crate::diff::{Pass, Sensitivities};
use crate::error::{Result, input_error};
use crate::math::{PACK, Pack, Real};
use crate::optim::adapter::{Bounded, for_argmin};
use crate::{Run, Scene, Workspace, assign, read};

/// The weight on the square of a constraint's violation, unless another is given.
const PENALTY: f64 = 1e4;

/// A task with argmin's `CostFunction`, `Gradient`, `Operator` and `Jacobian`.
///
/// A point has the variables, and then the knots of each control. The cost is the task's, plus a
/// [penalty](Self::penalty) on each violation of a constraint. There is a residual for each goal at each of its instants
/// in each scenario, and last one for each entry of the point that is zero within its bounds. The cost is half the sum of their squares,
/// so only a task whose costs are all squares has them.
pub struct TaskProblem<'a> {
    task: &'a Task,
    options: PlanOptions,
    guess: Vec<f64>,
    penalty: f64,
    smoothing: f64,
}

impl<'a> TaskProblem<'a> {
    /// Checks a task, for the exact physics.
    pub fn new(task: &'a Task) -> Result<Self> {
        task.check_complete()?;
        let options = PlanOptions::default();
        let guess = Setting::new(task, &options, Method::Lbfgs).schedule.guess()?.0;
        Ok(Self { task, options, guess, penalty: PENALTY, smoothing: 0.0 })
    }

    /// Sets the weight on the square of each violation of a constraint; 10,000 by default.
    pub fn penalty(self, weight: f64) -> Result<Self> {
        if !(weight >= 0.0 && weight.is_finite()) {
            return Err(input_error!("the penalty is {weight}; give a weight of zero or more"));
        }
        Ok(Self { penalty: weight, ..self })
    }

    /// Smooths contact, as [`Params::set_smoothing`](crate::Params::set_smoothing) does.
    pub fn smoothing(self, metres: f64) -> Result<Self> {
        self.task.scene.params.clone().set_smoothing(metres)?;
        Ok(Self { smoothing: metres, ..self })
    }

    /// The point to begin from.
    pub fn guess(&self) -> Vec<f64> {
        self.guess.clone()
    }

    /// The lowest and the highest value of each entry. A point beyond them is run at the nearest one within.
    pub fn bounds(&self) -> Vec<(f64, f64)> {
        self.setting().schedule.space.bounds
    }

    /// The scene and the run that a point stands for.
    pub fn run_of(&self, point: &[f64]) -> Result<(Scene, Run)> {
        let (schedule, x) = (self.setting().schedule, self.confine(point)?.0);
        let mut scene = schedule.scene(&x, None)?;
        scene.params.smoothing = self.smoothing;
        Ok((scene, Run::steps(self.task.steps).controls(schedule.controls(&x)?)))
    }

    fn setting(&self) -> Setting<'_> {
        Setting::new(self.task, &self.options, Method::Lbfgs)
    }

    fn roll_out(&self, x: &[f64]) -> Result<Arc<Trajectory>> {
        self.setting().run(x, self.smoothing)
    }

    fn charge(&self, goal: &Goal, instant: usize, value: f64) -> Charge {
        let Demand::Within { min, max } = goal.demand else { return charge(self.task, goal, None, instant, value) };
        let excess = value - value.clamp(min, max);
        let weight = if excess != 0.0 || min == max { self.penalty } else { 0.0 };
        Charge { value: weight * excess * excess, slope: 2.0 * weight * excess, curvature: 2.0 * weight }
    }

    /// A goal's residual at an instant, and its slope by the goal's measure.
    fn residual(&self, goal: &Goal, instant: usize, value: f64) -> Result<[f64; 2]> {
        if matches!(goal.demand, Demand::Cost { is_squared, weight, .. } if !is_squared || weight < 0.0) {
            let remedy = "give it a target and a positive weight, or use a solver that needs only the gradient";
            return Err(input_error!("the cost on `{}` is not a square, so it has no residual; {remedy}", goal.name()));
        }
        let Charge { slope, curvature, .. } = self.charge(goal, instant, value);
        Ok(if curvature > 0.0 { [slope / curvature.sqrt(), curvature.sqrt()] } else { [0.0; 2] })
    }

    /// Fills in the rows of one scenario in the Jacobian of the residuals.
    fn add_slopes(&self, x: &[f64], scenario: usize, slopes: &mut DMatrix<f64>) -> Result<()> {
        let (task, Setting { schedule, readings, .. }, model) = (self.task, self.setting(), &self.task.scene.model);
        let entry = |index: usize, pass: usize| Pack::variable(x[index], index.wrapping_sub(pass * PACK));
        let pass = |pass: usize| {
            let (mut params, mut state) = (task.scene.params.cast(), task.scene.state.cast());
            let set =
                task.scenarios.get(scenario).into_iter().flatten().map(|own| (own.0.clone(), Pack::constant(own.1)));
            let chosen =
                task.variables.iter().enumerate().map(|(index, own)| (own.quantity.clone(), entry(index, pass)));
            assign(model, &mut params, &mut state, &Vec::from_iter(set.chain(chosen)))?;
            params.smoothing = self.smoothing;
            Ok(Pass { params, state })
        };
        let passes: Vec<Pass> = (0..x.len().div_ceil(PACK)).map(pass).collect::<Result<_>>()?;
        // For each pass, its readings now, a step before and at the start.
        let mut known = vec![[const { Vec::<Pack>::new() }; 3]; passes.len()];
        let varied = Vec::from_iter(task.variables.iter().chain(&task.controls).map(|own| own.quantity.clone()));
        let (mut run, mut work) =
            (Sensitivities::new(model, passes, x.len(), &varied, &readings.quantities), Workspace::new(model));
        let rows = task.goals.iter().map(|goal| task.scenario_count() * goal.instants.len());
        let firsts = rows.scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        for instant in 0..=task.steps {
            for (pass, (Pass { params, state }, [now, before, start])) in
                run.passes.iter_mut().zip(&mut known).enumerate()
            {
                for (control, own) in task.controls.iter().enumerate() {
                    let shares = schedule.shares(control, instant.min(task.steps - 1));
                    *state.input_mut(model, &own.quantity.target) =
                        shares.fold(Pack::constant(0.0), |sum, (index, share)| sum + entry(index, pass) * share);
                }
                *before = std::mem::replace(now, read(model, params, state, &mut work, readings.at(instant))?);
                if instant == 0 {
                    start.clone_from(now);
                }
                let goals = task.goals.iter().zip(&readings.places).zip(firsts.clone());
                for ((goal, places), first) in goals.filter(|((goal, _), _)| goal.instants.contains(&instant)) {
                    let values = Vec::from_iter(goal.arguments().iter().zip(places).map(|(own, &at)| match own.lag {
                        Lag::Now => now[at],
                        Lag::Before => before[at],
                        Lag::Start => start[at],
                    }));
                    let (time, arguments) = (task.time(instant), Vec::from_iter(values.iter().map(|own| own.value)));
                    let [_, by_measure] = self.residual(goal, instant, goal.value(time, &arguments))?;
                    let mut row = slopes.row_mut(first + goal.slot(scenario, instant));
                    for (value, slope) in values.iter().zip(goal.slopes(time, &arguments)) {
                        let each = row.iter_mut().skip(pass * PACK).zip(value.tangent);
                        each.for_each(|(sum, tangent)| *sum += by_measure * slope * tangent);
                    }
                }
            }
            if instant < task.steps {
                run.step(task.scene.params.timestep)?;
            }
        }
        Ok(())
    }

    /// Each goal at each of its instants, with its measure there.
    fn measures<'p>(&'p self, path: &'p Trajectory) -> impl Iterator<Item = (&'p Goal, usize, f64)> {
        let each = self.task.goals.iter().zip(&path.measures);
        each.flat_map(|(goal, values)| {
            goal.each_instant().zip(values).map(move |(instant, &value)| (goal, instant, value))
        })
    }
}

impl Bounded for TaskProblem<'_> {
    fn ranges(&self) -> Vec<(f64, f64, f64)> {
        let choices = self.task.variables.iter().chain(&self.task.controls);
        choices.flat_map(|own| vec![(own.min, own.max, own.scale()); own.knots]).collect()
    }

    fn residuals(&self, x: &[f64]) -> Result<Vec<f64>> {
        let path = self.roll_out(x)?;
        self.measures(&path).map(|(goal, instant, value)| Ok(self.residual(goal, instant, value)?[0])).collect()
    }

    fn slopes(&self, x: &[f64]) -> Result<DMatrix<f64>> {
        let count = self.task.scenario_count();
        let mut slopes = DMatrix::zeros(self.task.goals.iter().map(|goal| count * goal.instants.len()).sum(), x.len());
        (0..count).try_for_each(|scenario| self.add_slopes(x, scenario, &mut slopes))?;
        Ok(slopes)
    }

    fn value(&self, x: &[f64]) -> Result<f64> {
        let path = self.roll_out(x)?;
        Ok(self.measures(&path).map(|(goal, instant, value)| self.charge(goal, instant, value).value).sum())
    }

    fn value_slopes(&self, x: &[f64]) -> Result<Vec<f64>> {
        let path = self.roll_out(x)?;
        self.setting().pull_back(&path, |index, scenario, instant| {
            let goal = &self.task.goals[index];
            self.charge(goal, instant, path.measures[index][goal.slot(scenario, instant)]).slope
        })
    }
}

for_argmin!(TaskProblem);
