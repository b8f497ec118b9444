//! One attempt at a task: a solve at each level of smoothing, down to the exact physics.

use std::sync::{Arc, Mutex, PoisonError};

use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Executor, KV, Solver, State, TerminationReason};

use super::goal::Demand;
use super::options::Listener;
use super::problem::{Problem, Setting, Trajectory};
use super::{Ending, Method, PlanProgress};
use crate::error::Result;
use crate::optim::{
    AugmentedLagrangian, BoundedLbfgs, Constrained, Descent, Ilqr, Penalty, Policy, Position, Staged, from_argmin,
};

type Path = Arc<Trajectory>;

/// The factor from one level of smoothing to the next, and the least before none (m). A jump straight to zero leaves
/// bodies stuck.
const SHRINK: f64 = 10.0;
const LEAST_SMOOTHING: f64 = 0.9e-7;

/// The share of the most iterations that the first level of smoothing gets, and each later one.
const LEVEL_SHARES: [f64; 2] = [0.2, 0.06];

/// The fall of the cost in an iteration, as a share of it, at which a solve stops: when smoothed, and when exact.
const STALLS: [f64; 2] = [3e-4, 1e-5];

/// The updates of the multipliers at a level of smoothing, and on the exact physics.
const ROUNDS: [u64; 2] = [4, 60];

/// How often a converged plan is blurred and solved again.
const MOST_BLURS: usize = 6;

/// Where an attempt ended.
pub(super) struct Finish {
    /// The best run on the exact physics.
    pub best: Path,
    pub ending: Ending,
    pub history: Vec<PlanProgress>,
}

/// Whether one exact run is better than another: by its cost if both meet the constraints, and else by its violation.
pub(super) fn is_better(new: &Trajectory, old: &Trajectory, tolerance: f64) -> bool {
    let rank = |path: &Trajectory| (path.max_violation.max(tolerance), path.cost);
    rank(new) < rank(old)
}

/// Notes each iteration, and passes it on.
#[derive(Clone)]
struct Reporter {
    attempt: usize,
    history: Arc<Mutex<Vec<PlanProgress>>>,
    listener: Option<Listener>,
}

impl Observe<Position<Path>> for Reporter {
    fn observe_iter(&mut self, state: &Position<Path>, _: &KV) -> Result<(), argmin::core::Error> {
        let Some(path) = state.get_param() else { return Ok(()) };
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let progress = PlanProgress {
            attempt: self.attempt,
            iterations: history.len() + 1,
            smoothing: path.scene.params.smoothing,
            cost: path.cost,
            max_violation: path.max_violation,
        };
        history.push(progress);
        self.listener.iter().for_each(|listener| listener(&progress));
        Ok(())
    }
}

struct Attempt<'a> {
    setting: &'a Setting<'a>,
    reporter: Reporter,
    smoothing: f64,
    /// The iterations that this level has left, and whether a solve was cut short for lack of them.
    budget: usize,
    is_cut_short: bool,
    /// iLQR's last feedback, which steers a run at the next level along that of this one.
    policy: Vec<Policy>,
    best: Path,
}

/// Solves from `guess`, whose exact run is given, starting at this smoothing.
pub(super) fn attempt(setting: &Setting, index: usize, guess: Path, smoothing: f64) -> Result<Finish> {
    let options = setting.options;
    let reporter = Reporter { attempt: index, history: Arc::default(), listener: options.listener.clone() };
    let best = guess.clone();
    let mut attempt =
        Attempt { setting, reporter, smoothing, budget: 0, is_cut_short: false, policy: Vec::new(), best };
    let mut penalties = first_penalties(setting, &guess);
    let shrinking = std::iter::successors(Some(smoothing), |level| Some(level / SHRINK));
    let mut levels =
        Vec::from_iter(shrinking.take_while(|&level| level > 0.0 && level >= LEAST_SMOOTHING.min(smoothing)));
    levels.push(0.0);
    let mut path = guess;
    for (count, &level) in levels.iter().enumerate() {
        let share = if level > 0.0 { LEVEL_SHARES[count.min(1)] } else { 1.0 };
        (attempt.smoothing, attempt.budget) = (level, (share * options.max_iterations as f64).ceil() as usize);
        if options.is_stopped() {
            break;
        }
        // A level at which the run fails is passed over.
        let Some(start) = attempt.transfer(&path, &penalties) else { continue };
        path = attempt.solve_level(start, &mut penalties)?;
        if level > 0.0 {
            setting.run(&path.x, 0.0).into_iter().for_each(|exact| attempt.offer(exact));
        }
    }
    attempt.cross_ridges(&mut penalties)?;
    let ending = match () {
        () if options.is_stopped() => Ending::Interrupted,
        () if attempt.is_cut_short => Ending::IterationLimit,
        () if attempt.best.max_violation > options.tolerance => Ending::Infeasible,
        () => Ending::Converged,
    };
    let history = std::mem::take(&mut *attempt.reporter.history.lock().unwrap_or_else(PoisonError::into_inner));
    Ok(Finish { best: attempt.best, ending, history })
}

/// Penalties under which the guess's misses weigh well above its cost.
pub(super) fn first_penalties(setting: &Setting, guess: &Trajectory) -> Vec<Option<Penalty>> {
    let weight = 100.0 * guess.cost.abs().max(1.0) / guess.max_violation.max(1.0).powi(2);
    let penalties = setting.task.goals.iter().map(|goal| match goal.demand {
        // One that lasts is missed at many instants together.
        Demand::Within { min, max } => {
            Some(Penalty::new([min, max], goal.instants.len(), weight / (goal.instants.len() as f64).sqrt()))
        }
        Demand::Cost { .. } => None,
    });
    penalties.collect()
}

impl Attempt<'_> {
    fn offer(&mut self, exact: Path) {
        if is_better(&exact, &self.best, self.setting.options.tolerance) {
            self.best = exact;
        }
    }

    fn solve_level(&mut self, start: Path, penalties: &mut Vec<Option<Penalty>>) -> Result<Path> {
        // The constraints need hold no closer than the smoothing blurs them.
        let tolerance = self.setting.options.tolerance.max(self.smoothing);
        let solver = AugmentedLagrangian::new(std::mem::take(penalties), tolerance);
        let rounds = if self.setting.task.has_constraints() { ROUNDS[usize::from(self.smoothing == 0.0)] } else { 1 };
        let executor = Executor::new(self, solver).configure(|state| state.param(start.clone()).max_iters(rounds));
        let mut result = executor.ctrlc(false).run().map_err(from_argmin)?;
        *penalties = result.solver.into_penalties();
        Ok(result.state.take_param().unwrap_or(start))
    }

    /// Blurs a converged plan in time and solves again, for as long as that pays.
    ///
    /// A control that is free at every step jumps at an impact. That pins the impact to its step, with a small ridge
    /// of cost on either side.
    fn cross_ridges(&mut self, penalties: &mut Vec<Option<Penalty>>) -> Result<()> {
        let setting = self.setting;
        let is_solved = !self.is_cut_short && self.best.max_violation <= setting.options.tolerance;
        for _ in 0..if is_solved && self.best.tally.impacts > 0 { MOST_BLURS } else { 0 } {
            let (before, x) = (self.best.cost, setting.schedule.blurred(&self.best.x));
            let is_worth_it = x != self.best.x && self.budget > 0 && !setting.options.is_stopped();
            let Some(start) = is_worth_it.then(|| setting.run(&x, 0.0).ok()).flatten() else { break };
            self.solve_level(start, penalties)?;
            self.is_cut_short = false;
            if before - self.best.cost <= STALLS[1] * before.abs() {
                break;
            }
        }
        Ok(())
    }

    /// The run at the present level that is nearest in worth to one from the level before.
    fn transfer(&self, path: &Path, penalties: &[Option<Penalty>]) -> Option<Path> {
        if path.scene.params.smoothing == self.smoothing {
            return Some(path.clone());
        }
        let problem = Problem { setting: self.setting, smoothing: self.smoothing, penalties };
        let steered = if self.policy.is_empty() { None } else { problem.follow(path, &self.policy, 0.0) };
        let both = problem.evaluate(&path.x).into_iter().chain(steered);
        both.min_by(|a, b| problem.merit(a).total_cmp(&problem.merit(b)))
    }

    fn execute<'p, S>(&mut self, problem: Problem<'p>, solver: S, start: &Path, most: usize) -> Result<(Path, S)>
    where
        S: Solver<Problem<'p>, Position<Path>>,
    {
        let executor =
            Executor::new(problem, solver).configure(|state| state.param(start.clone()).max_iters(most as u64));
        let executor = executor.add_observer(self.reporter.clone(), ObserverMode::Always).ctrlc(false);
        let mut result = executor.run().map_err(from_argmin)?;
        self.budget -= result.state.get_iter() as usize;
        self.is_cut_short = result.state.get_termination_reason() == Some(&TerminationReason::MaxItersReached);
        Ok((result.state.take_param().unwrap_or_else(|| start.clone()), result.solver))
    }
}

impl Constrained for &mut Attempt<'_> {
    type Point = Path;

    fn minimize(&mut self, start: &Path, penalties: &[Option<Penalty>]) -> Result<(Path, bool)> {
        let problem = Problem { setting: self.setting, smoothing: self.smoothing, penalties };
        let stall = STALLS[usize::from(self.smoothing == 0.0)];
        // The multipliers need their turns too.
        let most =
            if self.setting.task.has_constraints() { self.budget.min(self.budget / 3 + 10) } else { self.budget };
        let path = if self.setting.method == Method::Ilqr {
            let (path, solver) = self.execute(problem, Ilqr::new(stall), start, most)?;
            self.policy = solver.into_policy();
            path
        } else {
            self.execute(problem, BoundedLbfgs::new(stall), start, most)?.0
        };
        if self.smoothing == 0.0 {
            self.offer(path.clone());
        }
        Ok((path, !self.is_cut_short))
    }

    fn values<'p>(&self, path: &'p Path) -> &'p [Vec<f64>] {
        &path.measures
    }

    fn is_stopped(&self) -> bool {
        self.budget == 0 || self.setting.options.is_stopped()
    }
}
