//! Newton's method with a proximal term, for when full steps overshoot.
//!
//! Where contacts are redundant, a wrong guess at their modes asks for a huge change of impulse. So each row is given
//! a compliance on that change, in proportion to its own error and to the residual. It shrinks as they do, and leaves
//! no trace in a solution. The residual is allowed to rise, since it must at every change of mode; a run of steps that
//! does not bring it back down is undone, and taken again with more caution.
//!
//! The constants were tuned on the solves of a falling pile. Halving or doubling any one changes little.

use super::law::{Constraint, Grip, friction_groups};
use super::linear::Local;
use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver, TOLERANCE};

/// The compliance of every row, as a share of its mobility: for a residual equal to the typical load, and at most.
const OVERALL: f64 = 0.05;
const MOST_OVERALL: f64 = 0.1;

/// The factors by which that may fall and rise in one step.
const PACE: [f64; 2] = [0.03, 8.0];

/// The share of their compliance that first rows get, and the share of its own error that a slipping group counts.
const NORMAL_SHARE: f64 = 0.5;
const SLIPPING_SHARE: f64 = 0.2;

/// The typical load is at least this share of the first residual, since an impact starts with no load.
const LEAST_LOAD: f64 = 0.25;

/// The most that a step changes an impulse, as a multiple of itself plus a typical one.
const LONGEST_STRIDE: f64 = 1.5;

/// The steps in which the residual must come back to within twice what it was.
const PATIENCE: usize = 6;

/// The iteration can fall into a cycle of modes. After this many steps with no new best iterate, every compliance is
/// raised by this factor, which then decays by this one in each step.
const STALE: usize = 60;
const SHAKE: f64 = 300.0;
const COOLING: f64 = 0.8;

/// The steps for which a slope of the momentum balance is kept.
const SLOPE_STEPS: usize = 8;

/// What sets the compliances of one step.
#[derive(Clone, Copy)]
struct Damping {
    /// A typical impulse for each kilogram (m/s).
    load: f64,
    /// The factor on the part that comes from a row's own error.
    factor: f64,
    /// The part that all rows get, as a share of their mobility.
    overall: f64,
}

impl Damping {
    /// The change of impulse (N s) that a constraint with this first impulse may well need.
    #[inline(always)]
    fn room<const D: usize>(&self, local: &Local<D>, p: f64) -> f64 {
        p.abs() + self.load * local.scales.masses[0]
    }

    /// The compliance of a constraint's first row and of each friction group.
    #[inline(always)]
    fn give<const D: usize>(
        &self,
        own: &Constraint<f64>,
        local: &Local<D>,
        [p, u, mismatch]: [&[f64; D]; 3],
    ) -> [f64; 4] {
        let (mobilities, room) = (&local.scales.mobilities, self.room(local, p[0]));
        let of =
            |error: f64, room: f64, mobility: f64| self.overall * mobility + mobility.min(self.factor * error / room);
        let mut give = [NORMAL_SHARE * of(mismatch[0].abs() * mobilities[0], room, mobilities[0]), 0.0, 0.0, 0.0];
        for (group, rows) in friction_groups::<D>().filter(|&(group, _)| own.friction[group] > 0.0) {
            let mobility = mobilities[group + 1];
            let is_stuck = local.mode.grips[group] == Grip::Stuck;
            let (errors, scale) = if is_stuck { (u, 1.0) } else { (mismatch, SLIPPING_SHARE * mobility) };
            let error = scale * rows.map(|row| errors[row] * errors[row]).sum::<f64>().sqrt();
            give[group + 1] = of(error, own.friction[group] * room, mobility);
        }
        give
    }
}

impl Solver {
    /// Takes damped steps from an iterate that has been evaluated, and returns whether the solve converged.
    pub(super) fn damp(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, most_steps: usize) -> bool {
        if !self.residual.is_finite() {
            return false;
        }
        let load = self.mean_load(problem).max(LEAST_LOAD * self.residual);
        // The residual at the waypoint, the steps since that, and those since the best iterate.
        let (mut mark, mut idle, mut stale) = (f64::INFINITY, 0, 0);
        let (mut caution, mut heat, mut last) = (1.0_f64, 1.0, None::<f64>);
        for step in 0..most_steps {
            if self.residual < 2.0 * mark {
                self.waypoint.keep(&self.velocity, &self.impulses);
                (mark, idle, caution) = (self.residual, 0, caution.max(1.0) / 2.0);
            } else if idle < PATIENCE && self.residual < load {
                idle += 1;
            } else {
                self.waypoint.recall(&mut self.velocity, &mut self.impulses);
                self.evaluate(problem, momentum, false);
                (mark, idle, caution, last) = (2.0 * mark, 0, 2.0 * caution, None);
            }
            (stale, heat) = if stale == STALE { (0, SHAKE) } else { (stale, f64::max(COOLING * heat, 1.0)) };
            let wanted = (OVERALL * caution * heat * self.residual / load).min(MOST_OVERALL);
            let overall = *last.insert(last.map_or(wanted, |last| wanted.max(PACE[0] * last).min(PACE[1] * last)));
            if step % SLOPE_STEPS == 0 {
                momentum.slope(true, &mut self.system.matrix);
            }
            self.damped_step(problem, Damping { load, factor: caution * heat, overall });
            let switched = self.evaluate(problem, momentum, false);
            if self.residual < TOLERANCE && !switched && self.check_cones(problem) {
                return true;
            }
            stale = if self.keep_if_best() { 0 } else { stale + 1 };
        }
        false
    }

    fn damped_step(&mut self, problem: &Problem<f64>, damping: Damping) {
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.mode.bound.is_none()) {
                let (p, u) = (family.rows(own, &self.impulses), family.rows(own, &self.speeds));
                local.proximal = damping.give(own, local, [p, u, family.rows(own, &self.mismatch)]);
            }
        });
        self.system.linearize(problem, &self.impulses, &self.speeds);
        self.find_step(problem);
        let mut stride = 0.0_f64;
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                // The rows beyond the third are torques.
                let forces = family.rows(own, &self.mismatch).chunks(3).next().unwrap_or_default();
                let change = forces.iter().fold(0.0_f64, |most, x| most.max(x.abs()));
                (stride, local.proximal) = (stride.max(change / damping.room(local, self.impulses[own.row])), [0.0; 4]);
            }
        });
        self.take_step((LONGEST_STRIDE / stride).min(1.0));
    }
}
