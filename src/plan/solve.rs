//! Runs the attempts at a task side by side, and reports the best.

use std::ops::Range;
use std::sync::atomic::Ordering;

use rayon::prelude::*;

use super::attempt::{Finish, Path, Reporter, attempt, is_better};
use super::blur::Blur;
use super::explore::explore;
use super::goal::Demand;
use super::influence::idle_warnings;
use super::merit::{standing, standings};
use super::problem::Setting;
use super::trajectory::Trajectory;
use super::verdict::{falls_short, judge, warnings};
use super::{Ending, Method, Plan, PlanOptions, PlanProgress, PlannedControl, Scenario, Task, jumps};
use crate::Run;
use crate::diagnostic::{Code, Diagnostic, messages};
use crate::error::{Result, input_error};
use crate::sim::Tally;

/// The components of a state up to which iLQR's dense matrices pay for themselves.
const LARGEST_STATE: usize = 120;

/// The most memory that iLQR's matrices may take (bytes).
const MOST_MEMORY: f64 = (1 << 30) as f64;

/// The restarts that are tried unasked when nothing improves on the guess, which may sit on a symmetric saddle.
const RESCUES: usize = 2;

/// The share of the cost that an attempt which was cut short must save to be preferred to one that converged.
const CLEAR_GAIN: f64 = 1e-2;

/// The most samples before the gradients have their turn again.
const ROUND: usize = 1400;

/// The spread of the first samples, which look around the guess, and of later ones, which look around the best plan. One is
/// a bold move.
const SPREADS: [f64; 2] = [0.4, 0.1];

/// The share of the cost, or of the violation, that a round of sampling must save for another to follow.
const ROUND_GAIN: f64 = 0.05;

/// The smoothing after sampling, as a share of the first. The contacts have been found, and more would lose them.
const AFTER_SAMPLING: f64 = 0.3;

impl Task {
    /// Finds the best plan that it can. One that misses a goal is no error: see [`Plan::ending`] and [`Plan::goals_met`].
    ///
    /// One attempt keeps to the exact physics. Another starts smoothed, so that stuck and untouched bodies have a
    /// gradient, and so does each restart. They run on the current rayon pool, whose size changes no bit of the result.
    pub fn optimize(&self, options: &PlanOptions) -> Result<Plan> {
        self.solve_from(options, |_, guess| guess)
    }

    /// As [`optimize`](Self::optimize), with the first guess passed through `improve`.
    pub(super) fn solve_from(
        &self,
        options: &PlanOptions,
        improve: impl FnOnce(&Setting, Path) -> Path,
    ) -> Result<Plan> {
        options.check()?;
        self.check_complete()?;
        let setting =
            Setting { blur: Blur::new(self, options), ..Setting::new(self, options, self.method(options.method)?) };
        let (x, of_guess) = setting.schedule.guess()?;
        let guess = improve(&setting, setting.run(&x, 0.0).map_err(|error| error.at("the first guess"))?);
        let mut solve =
            Solve { setting: &setting, diagnostics: [self.diagnostics.clone(), of_guess].concat(), samples: 0 };
        let mut best = match options.method {
            Method::Sampling => solve.after_sampling(&guess, &[], 0)?,
            _ => solve.by_gradients(&guess)?,
        };
        let may_sample = options.method == Method::Sampling || options.method == Method::Auto && self.has_contact();
        for round in 1.. {
            let has_stalled = matches!(best.ending, Ending::Converged | Ending::Infeasible) && !options.is_stopped();
            let is_open = may_sample && has_stalled && solve.samples < options.samples;
            if !(is_open && falls_short(self, &best.best, &judge(&setting, &best.best)?)) {
                break;
            }
            // The gradients have led into a hollow, which samples would seldom climb out of. So the first start afresh.
            let (from, history) = if solve.samples == 0 { (&guess, &[][..]) } else { (&best.best, &best.history[..]) };
            let (old, new) = (best.best.clone(), solve.after_sampling(from, history, round)?);
            best = pick(vec![Ok(best), Ok(new)], options.tolerance, &mut solve.diagnostics)?;
            let worth =
                |path: &Trajectory| if old.max_violation > options.tolerance { path.max_violation } else { path.cost };
            if worth(&old) - worth(&best.best) <= ROUND_GAIN * worth(&old).abs() {
                break;
            }
        }
        solve.plan(jumps::settle(&setting, best))
    }

    /// The method that follows the gradients.
    fn method(&self, asked: Method) -> Result<Method> {
        let (own, count) = (2 * self.scene.model.nv() + self.scene.model.na(), self.scenario_count());
        let stages = self.controls.iter().map(|choice| choice.knots).max().unwrap_or(1) as f64;
        // The scenarios are one large state to iLQR. That pays while its stages take no longer than their steps may.
        let is_small = own <= LARGEST_STATE
            && stages * ((count * own) as f64).powi(3) <= (count * self.steps) as f64 * (LARGEST_STATE as f64).powi(3);
        let bytes = 16.0 * stages * ((count * own + self.controls.len() + self.variables.len()) as f64).powi(2);
        match asked {
            Method::Auto | Method::Sampling if is_small && bytes <= MOST_MEMORY => Ok(Method::Ilqr),
            Method::Auto | Method::Sampling => Ok(Method::Lbfgs),
            Method::Ilqr if bytes > 8.0 * MOST_MEMORY => {
                let size = bytes / MOST_MEMORY;
                Err(input_error!("iLQR would need {size:.0} GB for this task; use knots, or the method `lbfgs`"))
            }
            _ => Ok(asked),
        }
    }

    /// Whether smoothing would change anything.
    pub(super) fn has_contact(&self) -> bool {
        self.scene.model.touching_pairs().next().is_some()
            || self.scene.params.joints.iter().any(|joint| joint.rubs())
            || !self.scene.model.tendons.is_empty()
    }
}

/// A solve that is under way.
struct Solve<'a> {
    setting: &'a Setting<'a>,
    diagnostics: Vec<Diagnostic>,
    /// How many have been drawn.
    samples: usize,
}

impl Solve<'_> {
    /// Attempt 0 is exact, 1 is smoothed, and the rest are restarts. One whose guess cannot be run is dropped.
    fn attempts(
        &self,
        indices: Range<usize>,
        guess: &Path,
        smoothing: f64,
        history: &[PlanProgress],
    ) -> Vec<Result<Finish>> {
        let (setting, options) = (self.setting, self.setting.options);
        let run = |index: usize| {
            let shaken =
                || setting.try_run(setting.schedule.shaken(&guess.x, options.seed, index), 0.0, &mut |_, _, _| ());
            let start = if index < 2 { Some(guess.clone()) } else { shaken() };
            let start = start.filter(|_| index == 0 || !options.is_stopped() && (index > 1 || smoothing > 0.0))?;
            Some(attempt(
                setting,
                Reporter::new(setting, index, history),
                start,
                if index == 0 { 0.0 } else { smoothing },
            ))
        };
        indices.into_par_iter().with_max_len(1).filter_map(run).collect()
    }

    fn by_gradients(&mut self, guess: &Path) -> Result<Finish> {
        let (options, smoothing) = (self.setting.options, self.setting.blur.first);
        let mut finishes = self.attempts(0..2 + options.restarts, guess, smoothing, &[]);
        let is_unmoved = finishes.iter().flatten().all(|finish| finish.best.x == guess.x);
        let may_rescue = options.restarts == 0 && options.max_iterations > 0;
        if is_unmoved && may_rescue && (guess.cost != 0.0 || guess.max_violation > options.tolerance) {
            finishes.extend(self.attempts(2..2 + RESCUES, guess, smoothing, &[]));
        }
        pick(finishes, options.tolerance, &mut self.diagnostics)
    }

    /// Samples around a run that these iterations led to, and follows the gradients from the best sample. Round 0 is the
    /// first thing that a solve does, and has the restarts too.
    fn after_sampling(&mut self, from: &Path, history: &[PlanProgress], round: usize) -> Result<Finish> {
        let (setting, options) = (self.setting, self.setting.options);
        let (reporter, most) = (Reporter::new(setting, 0, history), ROUND.min(options.samples - self.samples));
        let (found, count) =
            explore(setting, reporter.clone(), from, (SPREADS[usize::from(self.samples > 0)], most), round)?;
        self.samples += count;
        let indices = 0..2 + if round == 0 { options.restarts } else { 0 };
        let finishes = self.attempts(indices, &found, AFTER_SAMPLING * setting.blur.first, &reporter.into_history());
        pick(finishes, options.tolerance, &mut self.diagnostics)
    }

    fn plan(self, Finish { best, ending, history, .. }: Finish) -> Result<Plan> {
        let (task, Self { setting, mut diagnostics, samples }) = (self.setting.task, self);
        let (rollouts, derivatives) =
            (setting.rollouts.load(Ordering::Relaxed), setting.derivatives.load(Ordering::Relaxed));
        diagnostics.extend(best.runs.iter().fold(Tally::default(), |sum, run| sum.plus(run.tally)).diagnostics());
        let ending = if setting.options.is_stopped() { Ending::Interrupted } else { ending };
        let verdicts = judge(setting, &best)?;
        if matches!(ending, Ending::Converged | Ending::Infeasible) {
            let idle = idle_warnings(setting, &best);
            let is_said = idle.iter().any(|own| own.code == Code::GoalUnmoved);
            diagnostics.extend(idle.into_iter().chain(warnings(task, &best, &verdicts, is_said)));
        }
        let [costs, constraints] = standings(task, &best.measures, &verdicts);
        let controls = task.controls.iter().enumerate().map(|(control, choice)| PlannedControl {
            quantity: choice.quantity.clone(),
            values: setting.schedule.column(&best.x, control),
            bounds: [choice.min, choice.max],
        });
        Ok(Plan {
            ending,
            goals_met: !falls_short(task, &best, &verdicts),
            cost: best.cost,
            max_violation: best.max_violation,
            costs,
            constraints,
            scenarios: (0..task.scenarios.len()).map(|index| scenario(task, &best, index)).collect(),
            variables: task.variables.iter().zip(&best.x).map(|(choice, &x)| (choice.quantity.clone(), x)).collect(),
            controls: controls.collect(),
            scene: setting.schedule.scene(&best.x, None)?,
            run: Run::steps(task.steps).controls(setting.schedule.controls(&best.x)?),
            method: setting.method,
            history,
            rollouts,
            derivatives,
            samples,
            warnings: messages(&diagnostics),
            diagnostics,
            settings: task.settings.clone(),
            gain_weights: task.gain_weights.clone(),
        })
    }
}

/// How a plan fares in one scenario alone.
fn scenario(task: &Task, path: &Trajectory, index: usize) -> Scenario {
    let mut own = Scenario { values: task.scenarios[index].clone(), cost: 0.0, max_violation: 0.0 };
    for (goal, values) in task.goals.iter().zip(&path.measures) {
        let (amount, _) = standing(task, goal, &values[index * goal.instants.len()..][..goal.instants.len()]);
        match goal.demand {
            Demand::Cost { .. } => own.cost += amount * task.scenarios.len() as f64,
            Demand::Within { .. } => own.max_violation = own.max_violation.max(amount),
        }
    }
    own
}

/// The best of the attempts. It is an error only if they all failed.
fn pick(finishes: Vec<Result<Finish>>, tolerance: f64, diagnostics: &mut Vec<Diagnostic>) -> Result<Finish> {
    let (mut best, mut failure) = (None::<Finish>, None);
    let beats = |new: &Finish, old: &Finish| {
        let is_close = (new.best.cost - old.best.cost).abs() <= CLEAR_GAIN * old.best.cost.abs();
        let are_feasible = new.best.max_violation.max(old.best.max_violation) <= tolerance;
        match [new, old].map(|finish| finish.ending == Ending::Converged) {
            [is_new, is_old] if is_new != is_old && is_close && are_feasible => is_new,
            _ => is_better(&new.best, &old.best, tolerance),
        }
    };
    for finish in finishes {
        match finish {
            Ok(finish) if best.as_ref().is_none_or(|best| beats(&finish, best)) => best = Some(finish),
            Ok(_) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    diagnostics
        .extend(failure.iter().map(|error| Code::AttemptFailed.says(format!("An attempt was given up: {error}."))));
    best.ok_or_else(|| failure.unwrap_or_else(|| crate::Error::Run("no attempt could be made".to_owned())))
}
