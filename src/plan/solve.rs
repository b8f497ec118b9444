//! Runs the attempts at a task side by side, and reports the best.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rayon::prelude::*;

use super::attempt::{Finish, attempt, is_better};
use super::influence::idle_warnings;
use super::merit::standings;
use super::problem::{Setting, Trajectory};
use super::{Ending, Method, Plan, PlanOptions, PlannedControl, Task};
use crate::Run;
use crate::diagnostic::{Code, Diagnostic, messages};
use crate::error::{Result, input_error};

/// The components of a state up to which iLQR's dense matrices pay for themselves.
const LARGEST_STATE: usize = 120;

/// The most memory that iLQR's matrices may take (bytes).
const MOST_MEMORY: usize = 1 << 30;

/// The restarts that are tried unasked when nothing improves on the guess, which may sit on a symmetric saddle.
const RESCUES: usize = 2;

/// The share of the cost that an attempt which was cut short must save to be preferred to one that converged.
const CLEAR_GAIN: f64 = 1e-2;

impl Task {
    /// Finds the best plan that it can. One that misses a constraint is no error: see [`Plan::ending`].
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
        improve: impl FnOnce(&Setting, Arc<Trajectory>) -> Arc<Trajectory>,
    ) -> Result<Plan> {
        options.check()?;
        self.check_complete()?;
        let setting = Setting::new(self, options, self.method(options.method)?);
        let guess = setting.run(&setting.schedule.guess()?, 0.0).map_err(|error| error.at("the first guess"))?;
        let guess = improve(&setting, guess);
        let smoothing = if self.has_contact() { options.smoothing } else { 0.0 };
        // Attempt 0 is exact, 1 is smoothed, and the rest are restarts. One whose guess cannot be run is dropped.
        let run = |index: usize| {
            let shaken = || setting.run(&setting.schedule.shaken(&guess.x, options.seed, index), 0.0).ok();
            let start = if index < 2 { Some(guess.clone()) } else { shaken() };
            let start = start.filter(|_| index == 0 || !options.is_stopped() && (index > 1 || smoothing > 0.0));
            start.map(|start| attempt(&setting, index, start, if index == 0 { 0.0 } else { smoothing }))
        };
        let all = |range: std::ops::Range<usize>| range.into_par_iter().with_max_len(1).filter_map(run).collect();
        let mut finishes: Vec<Result<Finish>> = all(0..2 + options.restarts);
        let is_unmoved = finishes.iter().flatten().all(|finish| finish.best.x == guess.x);
        if is_unmoved && options.restarts == 0 && (guess.cost != 0.0 || guess.max_violation > options.tolerance) {
            finishes.extend(all(2..2 + RESCUES));
        }
        let mut diagnostics = self.diagnostics.clone();
        let best = pick(finishes, options.tolerance, &mut diagnostics)?;
        self.plan(&setting, best, diagnostics)
    }

    fn method(&self, asked: Method) -> Result<Method> {
        let size = 2 * self.scene.model.nv() + self.scene.model.na();
        let stages = self.controls.iter().map(|choice| choice.knots).max().unwrap_or(1);
        let bytes = 16 * stages * (size + self.controls.len() + self.variables.len()).pow(2);
        match asked {
            Method::Auto if size <= LARGEST_STATE && bytes <= MOST_MEMORY => Ok(Method::Ilqr),
            Method::Auto => Ok(Method::Lbfgs),
            Method::Ilqr if bytes > 8 * MOST_MEMORY => {
                Err(input_error!("iLQR would need {} GB for this task; use knots, or the method `lbfgs`", bytes >> 30))
            }
            _ => Ok(asked),
        }
    }

    /// Whether smoothing would change anything.
    fn has_contact(&self) -> bool {
        self.scene.model.touching_pairs().next().is_some()
            || self.scene.params.joints.iter().any(|joint| joint.rubs())
            || !self.scene.model.tendons.is_empty()
    }

    fn plan(&self, setting: &Setting, finish: Finish, mut diagnostics: Vec<Diagnostic>) -> Result<Plan> {
        let Finish { best, ending, history } = finish;
        let (rollouts, derivatives) =
            (setting.rollouts.load(Ordering::Relaxed), setting.derivatives.load(Ordering::Relaxed));
        diagnostics.extend(best.tally.diagnostics());
        let ending = if setting.options.is_stopped() { Ending::Interrupted } else { ending };
        if matches!(ending, Ending::Converged | Ending::Infeasible) {
            diagnostics.extend(idle_warnings(setting, &best));
        }
        let [costs, constraints] = standings(self, &best.measures);
        let controls = self.controls.iter().enumerate().map(|(control, choice)| PlannedControl {
            quantity: choice.quantity.clone(),
            values: setting.schedule.column(&best.x, control),
            bounds: [choice.min, choice.max],
        });
        Ok(Plan {
            ending,
            cost: best.cost,
            max_violation: best.max_violation,
            costs,
            constraints,
            variables: self.variables.iter().zip(&best.x).map(|(choice, &x)| (choice.quantity.clone(), x)).collect(),
            controls: controls.collect(),
            scene: best.scene.clone(),
            run: Run::steps(self.steps).controls(setting.schedule.controls(&best.x)?),
            method: setting.method,
            history,
            rollouts,
            derivatives,
            warnings: messages(&diagnostics),
            diagnostics,
            settings: self.settings.clone(),
        })
    }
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
