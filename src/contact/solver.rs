//! Finds an island's velocities and impulses by semismooth Newton, and their derivatives.

use super::interior::Interior;
use super::law::{Grip, friction_groups};
use super::linear::System;
use super::problem::{Problem, each_family};
use super::relax::Relaxation;
use crate::math::Real;
use crate::math::block::{self, Part, WIDTH};
use crate::math::sparse::{BlockMatrix, refill};

/// The residual at which a solve has converged: N s for each kilogram that the row moves.
pub(super) const TOLERANCE: f64 = 1e-10;

/// A residual that needs no step at all. Errors in the shares of redundant contacts show in the residual only
/// through the compliance, so a guess must be far closer than an iterate that Newton's method has placed.
const ROUNDING: f64 = 2e-13;

/// A factorisation is kept while each step with it shrinks the residual by this factor.
const GOOD_CONTRACTION: f64 = 0.02;

/// Full Newton steps from the warm start, before the slower methods take over.
const FIRST_STEPS: usize = 12;

/// The nodes and the rows above which an island is large.
const LARGE_ISLAND: [usize; 2] = [8, 150];

/// Rounds of the convex sequence for a small island, and for a large one.
const ROUNDS: usize = 100;
const MENDING_ROUNDS: usize = 3;

/// A residual (m/s) that a large island reports without trying to mend it.
const HARMLESS: f64 = 1e-5;

/// A residual (m/s) that is beyond mending, so that the convex sequence starts from the guess.
const LOST: f64 = 1e-2;

/// How many times the guess's residual makes an iterate wild.
const WILD: f64 = 10.0;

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
    fn slope(&mut self, exact: bool, out: &mut BlockMatrix);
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
    guess: Iterate,
    /// The best iterate of the slower methods, whose impulses all lie in their cones.
    pub(super) best: Iterate,
    least_residual: f64,
    /// The last residual before any allowance for rounding, which would favour a wild iterate.
    unscaled_residual: f64,
    pub(super) iterations: usize,
    /// The residual of the last evaluation.
    pub(super) residual: f64,
}

/// The larger, or NaN if either is.
#[inline(always)]
pub(super) fn worst(a: f64, b: f64) -> f64 {
    if b > a || b.is_nan() { b } else { a }
}

impl Solver {
    /// The compliance of the rigid rows of the last problem (1/kg).
    pub fn compliance(&self) -> f64 {
        self.system.compliance
    }

    /// Solves from the guess that is in place.
    pub fn solve(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> Outcome {
        self.prepare(problem, momentum);
        self.guess.keep(&self.velocity, &self.impulses);
        let is_large = self.velocity.len() > LARGE_ISLAND[0] && problem.rows > LARGE_ISLAND[1];
        let converged = self.newton(problem, momentum, if is_large { FIRST_STEPS / 2 } else { FIRST_STEPS })
            || self.recover(problem, momentum, is_large);
        Outcome { converged, residual: self.residual, iterations: self.iterations }
    }

    /// Tries the slower methods, and leaves the best iterate of any if they fail too.
    ///
    /// The convex sequence is the surer, but its steps grow in number with the contacts that are in doubt. A large
    /// island gets it only for a few rounds, to mend what the interior-point method left.
    fn recover(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, is_large: bool) -> bool {
        // An iterate that is far worse than the guess is never used.
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        self.evaluate(problem, momentum, false);
        self.least_residual = f64::max(WILD * self.unscaled_residual, 1.0);
        self.best.keep(&self.velocity, &self.impulses);
        if !is_large && self.relax(problem, momentum, ROUNDS) {
            return true;
        }
        self.guess.recall(&mut self.velocity, &mut self.impulses);
        if self.follow_path(problem, momentum) {
            return true;
        }
        let is_lost = self.least_residual > LOST;
        if is_lost { &self.guess } else { &self.best }.recall(&mut self.velocity, &mut self.impulses);
        let rounds = if is_lost { ROUNDS / 5 } else { MENDING_ROUNDS };
        if is_large && self.least_residual > HARMLESS && self.relax(problem, momentum, rounds) {
            return true;
        }
        self.best.recall(&mut self.velocity, &mut self.impulses);
        self.evaluate(problem, momentum, false);
        false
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

    fn prepare(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        momentum.slope(false, &mut self.system.matrix);
        self.system.measure(problem, momentum.mass());
        refill(&mut self.imbalance, self.velocity.len(), [0.0; WIDTH]);
        self.mismatch.resize(problem.rows, 0.0);
        self.iterations = 0;
    }

    /// Takes full steps: a line search on the residual stalls at the kinks. Returns whether it converged.
    pub(super) fn newton(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, most_steps: usize) -> bool {
        let (mut before, mut was_close) = (f64::INFINITY, false);
        for step in 0..=most_steps {
            let switched = self.evaluate(problem, momentum, false);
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
                    momentum.slope(true, &mut self.system.matrix);
                }
                self.system.linearize(problem, &self.impulses, &self.speeds);
            }
            (before, was_close) = (self.residual, is_close && step > 0);
            self.advance(problem);
        }
        false
    }

    /// Takes one step with the factorisation that is in place.
    pub(super) fn advance(&mut self, problem: &Problem<f64>) {
        self.system.correct(problem, &mut self.imbalance, &mut self.mismatch);
        self.velocity.iter_mut().zip(&self.imbalance).for_each(|(v, change)| block::add(v, change));
        self.impulses.iter_mut().zip(&self.mismatch).for_each(|(p, change)| *p += change);
        self.iterations += 1;
    }

    /// Finds the modes and the residual at the iterate, and returns whether a mode changed.
    pub(super) fn evaluate(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, settled: bool) -> bool {
        self.imbalance.fill([0.0; WIDTH]);
        momentum.balance(&self.velocity, &mut self.imbalance);
        problem.subtract_impulses(&self.impulses, &mut self.imbalance);
        problem.velocities(&self.velocity, &mut self.speeds);
        let weighted = self.imbalance.as_flattened().iter().zip(self.system.weights.as_flattened());
        let mut residual = weighted.fold(0.0, |most, (x, weight)| worst(most, x.abs() * weight));
        let (mut switched, mut load) = (false, 0.0_f64);
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                let mode = constraint.mode(p, u, &local.scales, settled);
                switched |= std::mem::replace(&mut local.mode, mode) != mode;
                let mismatch = constraint.mismatch(p, u, mode, &local.scales);
                residual = worst(residual, size(&mismatch, &local.scales.masses));
                load = load.max(p[0].abs() / local.scales.masses[0]);
                *family.rows_mut(constraint, &mut self.mismatch) = mismatch;
            }
        });
        self.unscaled_residual = residual;
        self.residual = if residual > ROUNDING { residual / self.rounding_scale(load) } else { residual };
        switched
    }

    /// One, unless the loads or speeds are so large that their rounding alone would exceed the tolerance.
    fn rounding_scale(&self, load: f64) -> f64 {
        let speed = self.velocity.as_flattened().iter().fold(0.0_f64, |most, v| most.max(v.abs()));
        (1e-3 * load.max(speed)).clamp(1.0, 1e4)
    }

    /// Takes the distance from the exact cone projection into the residual, and returns whether it is still met.
    pub(super) fn check_cones(&mut self, problem: &Problem<f64>) -> bool {
        let (mut residual, mut load) = (0.0, 0.0_f64);
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.mode.bound.is_none()) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                residual = worst(residual, constraint.cone_residual(p, u, &local.scales));
                load = load.max(p[0].abs() / local.scales.masses[0]);
            }
        });
        if residual > self.residual {
            self.residual = worst(self.residual, residual / self.rounding_scale(load));
        }
        self.residual < TOLERANCE
    }

    /// For each constraint of the solved problem that carries load: its first row, and what its sliding friction does.
    pub fn for_each_loaded(&self, problem: &Problem<f64>, mut visit: impl FnMut(usize, Grip)) {
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                let mode = constraint.mode(p, u, &local.scales, true);
                if mode.bound.is_none() || p[0].abs() > TOLERANCE * local.scales.masses[0] {
                    visit(constraint.row, mode.grips[0]);
                }
            }
        });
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

    /// Factorises the exact slope of the equations at the solution that is in place.
    pub fn linearize_solution(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        self.prepare(problem, momentum);
        self.evaluate(problem, momentum, true);
        momentum.slope(true, &mut self.system.matrix);
        self.system.linearize(problem, &self.impulses, &self.speeds);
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
        generic.subtract_impulses(&self.impulses, nodes);
        generic.velocities(velocity, impulses);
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

/// The largest row of a mismatch, over the mass that it moves.
#[inline(always)]
fn size<const D: usize>(mismatch: &[f64; D], masses: &[f64; 4]) -> f64 {
    friction_groups::<D>().fold(mismatch[0].abs() / masses[0], |most, (group, rows)| {
        worst(most, rows.fold(0.0, |most, row| worst(most, mismatch[row].abs())) / masses[group + 1])
    })
}
