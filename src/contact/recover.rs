//! What a solve does when full Newton steps fail: it tries the slower methods in turn, and keeps their best iterate.

use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver, TOLERANCE};

/// Damped steps for a small island, and at most for a large one, whose steps times nodes are bounded too.
const DAMPED_STEPS: [usize; 2] = [80, 500];
const DAMPED_WORK: usize = 300_000;

/// The factors on the regulariser of stuck rows in the last tries.
const FINENESSES: [f64; 2] = [1e-2, 1e-4];

/// Rounds of the convex sequence.
const ROUNDS: usize = 100;

/// A residual (m/s) that a large island reports without trying to mend it.
const HARMLESS: f64 = 1e-4;

/// A residual (m/s) that is worth the convex sequence, even for a large island.
const LOST: f64 = 1e-2;

/// How many times the guess's residual makes an iterate wild.
const WILD: f64 = 10.0;

impl Solver {
    /// Tries the slower methods, and leaves the best iterate of any if they fail too.
    ///
    /// Damped steps are the cheapest, and the convex sequence is the surest. Its steps grow in number with the contacts
    /// that are in doubt, so a large island gets it only if nothing else has come near a solution.
    pub(super) fn recover(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, is_large: bool) -> bool {
        // An iterate that is far worse than the guess is never used.
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        self.evaluate(problem, momentum);
        self.least_residual = f64::max(WILD * self.unscaled_residual, 1.0);
        self.best.keep(&self.velocity, &self.impulses);
        let [fewest, most] = DAMPED_STEPS;
        let steps = if is_large { (DAMPED_WORK / self.velocity.len()).clamp(fewest, most) } else { fewest };
        if self.damp(problem, momentum, steps) {
            return true;
        }
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        if !is_large && self.relax(problem, momentum, ROUNDS) {
            return true;
        }
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        if (!is_large || self.least_residual > HARMLESS) && self.follow_path(problem, momentum) {
            return true;
        }
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        if is_large && self.least_residual > LOST && self.relax(problem, momentum, ROUNDS / 5) {
            return true;
        }
        let is_affordable = (1 + FINENESSES.len()) * most * self.velocity.len() <= DAMPED_WORK;
        if (!is_large || is_affordable) && self.refine(problem, momentum) {
            return true;
        }
        self.best.recall(&mut self.velocity, &mut self.impulses);
        each_family!(let family = (&problem); {
            family.constraints.iter().for_each(|own| own.confine(family.rows_mut(own, &mut self.impulses)));
        });
        self.evaluate(problem, momentum);
        self.residual < TOLERANCE && self.check_cones(problem)
    }

    /// Goes on from the best iterate with finer regularisers. In a wedge, stuck rows must move far for a tiny slip.
    fn refine(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> bool {
        FINENESSES.into_iter().any(|fineness| {
            self.system.fineness = fineness;
            self.best.recall(&mut self.velocity, &mut self.impulses);
            self.evaluate(problem, momentum);
            self.damp(problem, momentum, DAMPED_STEPS[1])
        })
    }

    /// The mean impulse of the first rows, for each kilogram that they move (m/s).
    pub(super) fn mean_load(&self, problem: &Problem<f64>) -> f64 {
        let (mut sum, mut count) = (0.0, 0.0);
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                sum += self.impulses[constraint.row].abs() * local.scales.mobilities[0];
                count += 1.0;
            }
        });
        sum / f64::max(count, 1.0)
    }

    /// Keeps an iterate that has been evaluated if it is the best so far, and returns whether it is.
    pub(super) fn keep_if_best(&mut self) -> bool {
        let is_best = self.unscaled_residual < self.least_residual;
        if is_best {
            self.least_residual = self.unscaled_residual;
            self.best.keep(&self.velocity, &self.impulses);
        }
        is_best
    }
}
