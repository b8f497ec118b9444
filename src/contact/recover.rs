//! What a solve does when full Newton steps fail: damped steps, proximal rounds, and damped steps from the best of those.

use super::damped::CYCLE;
use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver};

impl Solver {
    /// Returns whether the solve converged. If not, it leaves the best iterate, with the impulses put in their cones.
    ///
    /// Damped steps are the cheaper where many contacts are in doubt, so they get a step for each row. The proximal
    /// method is the surer, and gets half of the budget that is left.
    #[inline(never)]
    pub(super) fn recover(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> bool {
        #[cfg(feature = "corpus")]
        super::corpus::record(self, problem, momentum);
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        self.evaluate(problem, momentum);
        if !self.residual.is_finite() {
            return false;
        }
        // The guess ignores the constraints that are new, so even a worse residual is a better answer, up to 1 m/s.
        self.best.0.keep(&self.velocity, &self.impulses);
        self.best.1 = f64::max(2.0 * self.unscaled_residual, 1.0);
        if self.damp(problem, momentum, CYCLE.max(problem.rows)) {
            return true;
        }
        if self.minimize_in_rounds(problem, momentum, self.budget() / 2) {
            return true;
        }
        self.best.0.recall(&mut self.velocity, &mut self.impulses);
        self.evaluate(problem, momentum);
        // In a wedge, stuck rows must move far for a tiny slip.
        self.system.is_unregularised = true;
        if self.damp(problem, momentum, usize::MAX) {
            return true;
        }
        self.best.0.recall(&mut self.velocity, &mut self.impulses);
        problem.velocities(&self.velocity, &mut self.speeds);
        each_family!(let family = (&problem); {
            for own in &family.constraints {
                own.confine(family.rows_mut(own, &mut self.impulses), family.rows(own, &self.speeds));
            }
        });
        self.evaluate(problem, momentum);
        self.check_cones(problem)
    }

    /// Keeps an iterate that has been evaluated if it is the best so far.
    pub(super) fn keep_if_best(&mut self) {
        if self.unscaled_residual < self.best.1 {
            self.best.0.keep(&self.velocity, &self.impulses);
            self.best.1 = self.unscaled_residual;
        }
    }
}
