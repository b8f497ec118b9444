//! Finds an island's velocities and impulses by semismooth Newton, and their derivatives.

use super::damped::Doubt;
use super::law::{Grip, NO_LOAD};
use super::linear::{Local, MomentumJacobian, System};
use super::problem::{Family, Problem, each_family};
use super::proximal::Anchors;
use crate::math::Real;
use crate::math::block::{Part, WIDTH};
use crate::math::sparse::refill;
use crate::math::wide::widely;
use crate::model::params::SolverSettings;

/// A residual that needs no step at all. Errors in the shares of redundant contacts show in the residual only
/// through the compliance, so a guess must be far closer than an iterate that Newton's method has placed.
const ROUNDING: f64 = 2e-13;

/// A factorisation is kept while each step with it shrinks the residual by this factor.
const GOOD_CONTRACTION: f64 = 0.02;

/// The most full Newton steps in a row.
const NEWTON_STEPS: usize = 12;

/// The speed or load (m/s) from which the tolerance grows in proportion, since rounding alone would soon exceed it.
const LARGE: f64 = 1e3;

/// A copy of an iterate.
#[derive(Clone, Debug, Default)]
pub(super) struct Iterate {
    pub velocity: Vec<Part>,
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

    /// Writes the Jacobian of `R`: its symmetric main part, or all of it at the velocity of the last balance.
    fn jacobian(&mut self, exact: bool, out: &mut MomentumJacobian);
}

/// How a solve ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outcome {
    pub converged: bool,
    /// In N s for each kilogram that a row moves.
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
    /// `R - Jᵀ p` and `F` at the iterate. A step uses them up.
    pub(super) momentum_residual: Vec<Part>,
    pub(super) law_residual: Vec<f64>,
    /// The largest of those, for each kilogram: with the allowance for rounding, and without, which would favour a wild iterate.
    pub(super) residual: f64,
    pub(super) unscaled_residual: f64,
    pub(super) system: System,
    pub(super) settings: SolverSettings,
    pub(super) iterations: usize,
    /// The warm start, and the best iterate of the slower methods with its residual.
    pub(super) guess: Iterate,
    pub(super) best: (Iterate, f64),
    /// The damped method's iterate to go back to and its doubts, by rows, and the proximal method's round.
    pub(super) waypoint: Iterate,
    pub(super) doubts: Vec<Doubt>,
    pub(super) anchors: Anchors,
}

impl Solver {
    /// The compliance of the rigid rows of the last problem (1/kg).
    pub fn compliance(&self) -> f64 {
        self.system.compliance
    }

    /// About the mass that a constraint of the last problem moves. It is the one at `index` among those with one row.
    pub fn row_mass(&self, index: usize) -> f64 {
        self.system.locals.scalars[index].scales.masses[0]
    }

    /// Solves from the guess that is in place.
    pub fn solve(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, settings: SolverSettings) -> Outcome {
        debug_assert_eq!(self.impulses.len(), problem.rows);
        self.prepare(problem, momentum);
        self.settings = settings;
        self.guess.keep(&self.velocity, &self.impulses);
        let converged = self.newton(problem, momentum) || self.recover(problem, momentum);
        Outcome { converged, residual: self.residual, iterations: self.iterations }
    }

    /// Scales a problem.
    fn prepare(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        momentum.jacobian(false, &mut self.system.jacobian);
        let mass = momentum.mass();
        widely!(self.system.measure(problem, mass));
        refill(&mut self.momentum_residual, self.velocity.len(), [0.0; WIDTH]);
        self.law_residual.resize(problem.rows, 0.0);
        self.iterations = 0;
    }

    /// Takes full steps of the semismooth Newton method (Alart and Curnier, 1991), and returns whether it converged. A line
    /// search on the residual would stall at the kinks.
    ///
    /// A mode that is in doubt takes a step to change and one to settle, so it gives up when too few steps are left for that.
    pub(super) fn newton(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> bool {
        let (mut before, mut was_close, most) = (f64::INFINITY, false, NEWTON_STEPS.min(self.budget()));
        for step in 0..=most {
            let switches = self.evaluate(problem, momentum);
            let (is_close, is_last) =
                (self.residual < self.settings.tolerance, step == most || step > 1 && step + 2 * switches > most);
            // A contact that has only just closed has yet to take its share of the load.
            let is_placed = self.residual < ROUNDING || step > 0 && switches == 0 || was_close || step == most;
            if is_close && is_placed && self.check_cones(problem) {
                return true;
            }
            if is_last && !is_close || step == most || !self.residual.is_finite() {
                break;
            }
            let is_slow = self.residual > GOOD_CONTRACTION * before;
            if step == 0 || switches > 0 || is_slow {
                if is_slow && switches == 0 {
                    momentum.jacobian(true, &mut self.system.jacobian);
                }
                self.system.linearize(problem, &self.impulses, &self.speeds, false);
            }
            (before, was_close) = (self.residual, is_close && step > 0);
            self.take_step(problem);
        }
        false
    }

    /// The linear solves that are left.
    pub(super) fn budget(&self) -> usize {
        self.settings.iterations.saturating_sub(self.iterations)
    }

    /// Takes Newton's step from an iterate that has been evaluated, with the factorisation that is in place.
    pub(super) fn take_step(&mut self, problem: &Problem<f64>) {
        self.system.correct(problem, &mut self.momentum_residual, &mut self.law_residual);
        self.iterations += 1;
        let changes = self.momentum_residual.as_flattened();
        self.velocity.as_flattened_mut().iter_mut().zip(changes).for_each(|(v, change)| *v += change);
        self.impulses.iter_mut().zip(&self.law_residual).for_each(|(p, change)| *p += change);
    }

    /// Finds the modes and the residual at the iterate, and returns how many modes changed.
    pub(super) fn evaluate(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> usize {
        self.momentum_residual.fill([0.0; WIDTH]);
        momentum.balance(&self.velocity, &mut self.momentum_residual);
        widely!(self.evaluate_laws(problem))
    }

    /// The rest of that, once the balance of momentum is in place.
    #[inline(always)]
    fn evaluate_laws(&mut self, problem: &Problem<f64>) -> usize {
        problem.subtract_impulses(&self.impulses, &mut self.momentum_residual);
        problem.velocities(&self.velocity, &mut self.speeds);
        let (mut switches, mut largest) = (0, Largest::default());
        for (part, weights) in self.momentum_residual.iter().zip(&self.system.weights) {
            (0..WIDTH).for_each(|k| largest.offer(part[k] * weights[k]));
        }
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.speeds));
                let mode = constraint.mode(p, u, &local.scales, None);
                switches += usize::from(std::mem::replace(&mut local.mode, mode) != mode);
                let residual = constraint.residual(p, u, mode, &local.scales);
                largest.offer_rows(&residual, &local.scales.mobilities);
                *family.rows_mut(constraint, &mut self.law_residual) = residual;
            }
        });
        let residual = largest.get();
        self.unscaled_residual = residual;
        self.residual = if residual > ROUNDING { residual / self.rounding_scale(problem) } else { residual };
        switches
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
        (largest.get() / LARGE).clamp(1.0, LARGE)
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
        self.residual < self.settings.tolerance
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
        (mode.bound.is_none() || p[0].abs() > SolverSettings::DEFAULT.tolerance * local.scales.masses[0])
            .then_some(mode.grips[0])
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
        momentum.balance(&self.velocity, &mut self.momentum_residual);
        problem.velocities(&self.velocity, &mut self.speeds);
    }

    /// Factorises the exact Jacobian at the solution that has just been found or resumed.
    pub fn linearize_solution(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) {
        momentum.jacobian(true, &mut self.system.jacobian);
        self.system.is_unregularised = false;
        self.settle_modes(problem);
        self.system.linearize(problem, &self.impulses, &self.speeds, false);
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
                *rows = constraint.residual(family.rows(constraint, &self.impulses), rows, local.mode, &local.scales);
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

    /// Takes each row of a residual, over the mass that it moves.
    #[inline(always)]
    fn offer_rows<const D: usize>(&mut self, residual: &[f64; D], mobilities: &[f64; 4]) {
        /// The place of each row's scale.
        const SCALES: [usize; 6] = [0, 1, 1, 2, 3, 3];

        (0..D).for_each(|row| self.offer(residual[row] * mobilities[SCALES[row]]));
    }

    #[inline(always)]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0)
    }
}
