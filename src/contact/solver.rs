//! Finds an island's velocities and impulses by semismooth Newton, and their derivatives.

use super::interior::Interior;
use super::law::{Grip, NO_LOAD};
use super::linear::{Local, Slope, System};
use super::problem::{Family, Problem, each_family};
use super::relax::Relaxation;
use crate::math::Real;
use crate::math::block::{Part, WIDTH};
use crate::math::sparse::refill;
use crate::math::wide::widely;

/// The residual at which a solve has converged: N s for each kilogram that the row moves.
pub(super) const TOLERANCE: f64 = 1e-10;

/// A residual that needs no step at all. Errors in the shares of redundant contacts show in the residual only
/// through the compliance, so a guess must be far closer than an iterate that Newton's method has placed.
const ROUNDING: f64 = 2e-13;

/// A factorisation is kept while each step with it shrinks the residual by this factor.
const GOOD_CONTRACTION: f64 = 0.02;

/// Full Newton steps from the warm start, before the slower methods take over.
const FIRST_STEPS: usize = 12;

/// The same for a large island, where some contact is nearly always in doubt.
const LARGE_FIRST_STEPS: usize = 2;

/// The nodes and the rows above which an island is large.
const LARGE_ISLAND: [usize; 2] = [8, 150];

/// A copy of an iterate.
#[derive(Clone, Debug, Default)]
pub(super) struct Iterate {
    velocity: Vec<Part>,
    pub impulses: Vec<f64>,
}

impl Iterate {
    pub fn keep(&mut self, velocity: &[Part], impulses: &[f64]) {
        velocity.clone_into(&mut self.velocity);
        impulses.clone_into(&mut self.impulses);
    }

    pub fn recall(&self, velocity: &mut Vec<Part>, impulses: &mut Vec<f64>) {
        velocity.clone_from(&self.velocity);
        impulses.clone_from(&self.impulses);
    }
}

/// The balance of momentum `R(v)` of an island, before constraints act.
pub(crate) trait Momentum {
    /// The island's mass (kg).
    fn mass(&self) -> f64;

    /// Writes `R(velocity)`. Padding is left alone.
    fn balance(&mut self, velocity: &[Part], out: &mut [Part]);

    /// Writes the slope of `R`: its symmetric main part, or all of it at the velocity of the last balance.
    fn slope(&mut self, exact: bool, out: &mut Slope);
}

/// How a solve ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pub converged: bool,
    /// In the units of [`TOLERANCE`].
    pub residual: f64,
    /// Linear solves.
    pub iterations: usize,
}

/// The constraint solver, with its iterate and scratch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Solver {
    /// The guess going in and the solution coming out: the velocity by nodes, and the impulse by rows.
    pub velocity: Vec<Part>,
    pub impulses: Vec<f64>,
    /// `J v` at the solution.
    pub speeds: Vec<f64>,
    /// `R - Jᵀ p` and `F` at the iterate; after a correction, the step.
    pub(super) imbalance: Vec<Part>,
    pub(super) mismatch: Vec<f64>,
    pub(super) system: System,
    pub(super) interior: Interior,
    pub(super) relaxation: Relaxation,
    pub(super) guess: Iterate,
    /// The iterate that damped steps go back to.
    pub(super) waypoint: Iterate,
    /// The best iterate of the slower methods.
    pub(super) best: Iterate,
    pub(super) least_residual: f64,
    /// The last residual before any allowance for rounding, which would favour a wild iterate.
    pub(super) unscaled_residual: f64,
    pub(super) iterations: usize,
    /// The residual of the last evaluation.
    pub(super) residual: f64,
}

impl Solver {
    /// The compliance of the rigid rows of the last problem (1/kg).
    pub fn compliance(&self) -> f64 {
        self.system.compliance
    }

    /// The diagonal of the last problem's mass matrix, at a place in its padded velocity.
    pub fn inertia(&self, place: usize) -> f64 {
        self.system.weights.as_flattened()[place].recip()
    }

    /// Solves from the guess that is in place.
    pub fn solve(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> Outcome {
        self.prepare(problem, momentum);
        self.guess.keep(&self.velocity, &self.impulses);
        let is_large = self.velocity.len() > LARGE_ISLAND[0] && problem.rows > LARGE_ISLAND[1];
        let converged = self.newton(problem, momentum, if is_large { LARGE_FIRST_STEPS } else { FIRST_STEPS })
            || self.recover(problem, momentum, is_large);
        Outcome { converged, residual: self.residual, iterations: self.iterations }
    }

    /// Scales a problem.
    fn prepare(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        momentum.slope(false, &mut self.system.slope);
        let mass = momentum.mass();
        widely!(self.system.measure(problem, mass));
        refill(&mut self.imbalance, self.velocity.len(), [0.0; WIDTH]);
        self.mismatch.resize(problem.rows, 0.0);
        self.iterations = 0;
    }

    /// Takes full steps: a line search on the residual stalls at the kinks. Returns whether it converged.
    pub(super) fn newton(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, most_steps: usize) -> bool {
        let (mut before, mut was_close) = (f64::INFINITY, false);
        for step in 0..=most_steps {
            let switched = self.evaluate(problem, momentum);
            let is_close = self.residual < TOLERANCE;
            // A contact that has only just closed has yet to take its share of the load.
            let is_placed = self.residual < ROUNDING || step > 0 && !switched || was_close || step == most_steps;
            if is_close && is_placed && self.check_cones(problem) {
                return true;
            }
            if step == most_steps || !self.residual.is_finite() {
                break;
            }
            let is_slow = self.residual > GOOD_CONTRACTION * before;
            if step == 0 || switched || is_slow {
                if is_slow && !switched {
                    momentum.slope(true, &mut self.system.slope);
                }
                self.system.linearize(problem, &self.impulses, &self.speeds, 1.0);
            }
            (before, was_close) = (self.residual, is_close && step > 0);
            self.find_step(problem);
            self.take_step();
        }
        false
    }

    /// Replaces the residuals by Newton's step, with the factorisation that is in place.
    pub(super) fn find_step(&mut self, problem: &Problem<f64>) {
        self.system.correct(problem, &mut self.imbalance, &mut self.mismatch);
        self.iterations += 1;
    }

    /// Takes that step.
    #[inline(always)]
    pub(super) fn take_step(&mut self) {
        let changes = self.imbalance.as_flattened();
        self.velocity.as_flattened_mut().iter_mut().zip(changes).for_each(|(v, change)| *v += change);
        self.impulses.iter_mut().zip(&self.mismatch).for_each(|(p, change)| *p += change);
    }

    /// Finds the modes and the residual at the iterate, and returns whether a mode changed.
    pub(super) fn evaluate(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> bool {
        self.imbalance.fill([0.0; WIDTH]);
        momentum.balance(&self.velocity, &mut self.imbalance);
        widely!(self.evaluate_laws(problem))
    }

    /// The rest of that, once the imbalance holds the momentum's.
    #[inline(always)]
    fn evaluate_laws(&mut self, problem: &Problem<f64>) -> bool {
        problem.subtract_impulses(&self.impulses, &mut self.imbalance);
        problem.velocities(&self.velocity, &mut self.speeds);
        let (mut switched, mut largest) = (false, Largest::default());
        for (part, weights) in self.imbalance.iter().zip(&self.system.weights) {
            (0..WIDTH).for_each(|k| largest.offer(part[k] * weights[k]));
        }
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                let mode = constraint.mode(p, u, &local.scales, None);
                switched |= std::mem::replace(&mut local.mode, mode) != mode;
                let mismatch = constraint.mismatch(p, u, mode, &local.scales);
                largest.offer_rows(&mismatch, &local.scales.mobilities);
                *family.rows_mut(constraint, &mut self.mismatch) = mismatch;
            }
        });
        let residual = largest.get();
        self.unscaled_residual = residual;
        self.residual = if residual > ROUNDING { residual / self.rounding_scale(problem) } else { residual };
        switched
    }

    /// One, unless the loads or speeds are so large that their rounding alone would exceed the tolerance.
    fn rounding_scale(&self, problem: &Problem<f64>) -> f64 {
        let mut largest = Largest::default();
        self.velocity.as_flattened().iter().for_each(|&v| largest.offer(v));
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                largest.offer(self.impulses[constraint.row] * local.scales.mobilities[0]);
            }
        });
        (1e-3 * largest.get()).clamp(1.0, 1e4)
    }

    /// Takes the distance from the exact cone projection into the residual, and returns whether it is still met.
    pub(super) fn check_cones(&mut self, problem: &Problem<f64>) -> bool {
        let mut largest = Largest::default();
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.mode.bound.is_none()) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                largest.offer(constraint.cone_residual(p, u, &local.scales));
            }
        });
        let residual = largest.get();
        if residual > self.residual || residual.is_nan() {
            let scale = if residual > ROUNDING { self.rounding_scale(problem) } else { 1.0 };
            let mut largest = Largest::default();
            [self.residual, residual / scale].into_iter().for_each(|each| largest.offer(each));
            self.residual = largest.get();
        }
        self.residual < TOLERANCE
    }

    /// What the sliding friction of a constraint of the solved problem does, if the constraint carries load. It is the
    /// one at `index` among those that have this many rows.
    #[inline(always)]
    pub fn grip_if_loaded(&self, problem: &Problem<f64>, rows: usize, index: usize) -> Option<Grip> {
        let locals = &self.system.locals;
        match rows {
            1 => self.grip(&problem.scalars, &locals.scalars[index], index),
            3 => self.grip(&problem.points, &locals.points[index], index),
            _ => self.grip(&problem.patches, &locals.patches[index], index),
        }
    }

    #[inline(always)]
    fn grip<const D: usize>(&self, family: &Family<f64, D>, local: &Local<D>, index: usize) -> Option<Grip> {
        let constraint = &family.constraints[index];
        let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
        let mode = constraint.mode(p, u, &local.scales, Some(NO_LOAD));
        (mode.bound.is_none() || p[0].abs() > TOLERANCE * local.scales.masses[0]).then_some(mode.grips[0])
    }

    /// Whether the impulse of a linearised constraint responds to velocity. It is the one at `index` among those
    /// that have this many rows.
    pub fn is_active(&self, rows: usize, index: usize) -> bool {
        let locals = &self.system.locals;
        match rows {
            1 => locals.scalars[index].active,
            3 => locals.points[index].active,
            _ => locals.patches[index].active,
        }
    }

    /// Takes up a solution that was found earlier, and has been put in place.
    pub fn resume(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        self.prepare(problem, momentum);
        momentum.balance(&self.velocity, &mut self.imbalance);
        problem.velocities(&self.velocity, &mut self.speeds);
    }

    /// Factorises the exact slope at the solution that has just been found or resumed.
    pub fn linearize_solution(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        momentum.slope(true, &mut self.system.slope);
        self.settle_modes(problem);
        self.system.linearize(problem, &self.impulses, &self.speeds, 1.0);
    }

    /// The solution with its derivatives, by the implicit function theorem.
    ///
    /// `generic` is `problem` in the scalar `T`, and `velocity` the solution's as constants. `nodes` holds the
    /// momentum balance there, and is replaced by the velocity. The solution must have been [linearised](Self::linearize_solution).
    pub fn differentiate<T: Real>(
        &self,
        problem: &Problem<f64>,
        generic: &Problem<T>,
        velocity: &[Part<T>],
        nodes: &mut [Part<T>],
        impulses: &mut Vec<T>,
    ) {
        widely!(for T => {
            generic.subtract_impulses(&self.impulses, nodes);
            generic.velocities(velocity, impulses);
        });
        each_family!(let family = (&generic); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let rows = family.rows_mut(constraint, impulses);
                *rows = constraint.mismatch(family.rows(constraint, &self.impulses), rows, local.mode, &local.scales);
            }
        });
        self.system.correct_exactly(problem, nodes, impulses);
        let solution = self.velocity.as_flattened().iter().chain(&self.impulses);
        for (x, &value) in nodes.as_flattened_mut().iter_mut().chain(impulses).zip(solution) {
            *x = x.with_value(value);
        }
    }
}

/// The largest magnitude of some numbers, or NaN if one is. Magnitudes are ordered as their bits are, and comparing
/// those takes no branch.
#[derive(Default)]
pub(super) struct Largest(u64);

impl Largest {
    #[inline(always)]
    pub fn offer(&mut self, x: f64) {
        self.0 = self.0.max(x.abs().to_bits());
    }

    /// Takes each row of a mismatch, over the mass that it moves.
    #[inline(always)]
    fn offer_rows<const D: usize>(&mut self, mismatch: &[f64; D], mobilities: &[f64; 4]) {
        /// The place of each row's scale.
        const SCALES: [usize; 6] = [0, 1, 1, 2, 3, 3];

        (0..D).for_each(|row| self.offer(mismatch[row] * mobilities[SCALES[row]]));
    }

    #[inline(always)]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0)
    }
}
