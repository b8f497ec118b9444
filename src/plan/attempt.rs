//! One attempt at a task: a solve at each level of smoothing, down to the exact physics.

use std::sync::{Arc, Mutex, PoisonError};

use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Executor, KV, Solver, State, TerminationReason};

use super::goal::Demand;
use super::options::Listener;
use super::problem::{Problem, Setting};
use super::trajectory::Trajectory;
use super::{Ending, Method, PlanProgress};
use crate::error::Result;
use crate::optim::{
    AugmentedLagrangian, BoundedLbfgs, Constrained, Descent, Ilqr, Penalty, Policy, Position, Space, Staged,
    from_argmin,
};

pub(super) type Path = Arc<Trajectory>;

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

/// Where an attempt ended.
pub(super) struct Finish {
    /// The best run on the exact physics.
    pub best: Path,
    pub ending: Ending,
    pub history: Vec<PlanProgress>,
    pub penalties: Vec<Option<Penalty>>,
}

/// Whether one exact run is better than another: by its cost if both meet the constraints, and else by its violation.
pub(super) fn is_better(new: &Trajectory, old: &Trajectory, tolerance: f64) -> bool {
    let rank = |path: &Trajectory| (path.max_violation.max(tolerance), path.cost);
    rank(new) < rank(old)
}

/// Notes each iteration, and passes it on.
#[derive(Clone)]
pub(super) struct Reporter {
    attempt: usize,
    history: Arc<Mutex<Vec<PlanProgress>>>,
    listener: Option<Listener>,
}

impl Reporter {
    /// For an attempt that has had these iterations.
    pub fn new(setting: &Setting, attempt: usize, history: &[PlanProgress]) -> Self {
        Self { attempt, history: Arc::new(history.to_vec().into()), listener: setting.options.listener.clone() }
    }

    pub fn into_history(self) -> Vec<PlanProgress> {
        std::mem::take(&mut *self.history.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Observe<Position<Path>> for Reporter {
    fn observe_iter(&mut self, state: &Position<Path>, _: &KV) -> Result<(), argmin::core::Error> {
        let Some(path) = state.get_param() else { return Ok(()) };
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let progress = PlanProgress {
            attempt: self.attempt,
            iterations: history.len() + 1,
            smoothing: path.smoothing,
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
    space: &'a Space,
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
pub(super) fn attempt(setting: &Setting, reporter: Reporter, guess: Path, smoothing: f64) -> Result<Finish> {
    let (options, mut attempt) = (setting.options, Attempt::new(setting, reporter, guess.clone()));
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
    let ending = match () {
        () if options.is_stopped() => Ending::Interrupted,
        () if attempt.is_cut_short => Ending::IterationLimit,
        () if attempt.best.max_violation > options.tolerance => Ending::Infeasible,
        () => Ending::Converged,
    };
    Ok(Finish { best: attempt.best, ending, history: attempt.reporter.into_history(), penalties })
}

/// Goes on from a finish on the exact physics, with other decisions: first within `held`, and then with all of them
/// free. Each of those has at most so many iterations.
pub(super) fn resume(setting: &Setting, from: &Finish, x: &[f64], held: &Space, budget: usize) -> Option<Finish> {
    let mut path = setting.try_run(x.to_vec(), 0.0, &mut |_, _, _| ())?;
    let reporter = Reporter::new(setting, from.history.last().map_or(0, |last| last.attempt), &from.history);
    let (mut attempt, mut penalties) = (Attempt::new(setting, reporter, path.clone()), from.penalties.clone());
    for space in [held, &setting.schedule.space] {
        (attempt.space, attempt.budget) = (space, budget);
        path = attempt.solve_level(path, &mut penalties).ok()?;
    }
    Some(Finish { best: attempt.best, ending: from.ending, history: attempt.reporter.into_history(), penalties })
}

/// Penalties under which the guess's misses weigh well above its cost.
pub(super) fn first_penalties(setting: &Setting, guess: &Trajectory) -> Vec<Option<Penalty>> {
    let weight = 100.0 * guess.cost.abs().max(1.0) / guess.max_violation.max(1.0).powi(2);
    let penalties = setting.task.goals.iter().map(|goal| match goal.demand {
        // One that lasts is missed at many instants together.
        Demand::Within { min, max } => {
            let count = goal.instants.len() * guess.runs.len();
            Some(Penalty::new([min, max], count, weight / (count as f64).sqrt()))
        }
        Demand::Cost { .. } => None,
    });
    penalties.collect()
}

impl<'a> Attempt<'a> {
    fn new(setting: &'a Setting<'a>, reporter: Reporter, best: Path) -> Self {
        let (space, policy) = (&setting.schedule.space, Vec::new());
        Self { setting, space, reporter, smoothing: 0.0, budget: 0, is_cut_short: false, policy, best }
    }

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

    /// The run at the present level that is nearest in worth to one from the level before.
    fn transfer(&self, path: &Path, penalties: &[Option<Penalty>]) -> Option<Path> {
        if path.smoothing == self.smoothing {
            return Some(path.clone());
        }
        let problem = Problem { setting: self.setting, space: self.space, smoothing: self.smoothing, penalties };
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
        let problem = Problem { setting: self.setting, space: self.space, smoothing: self.smoothing, penalties };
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
