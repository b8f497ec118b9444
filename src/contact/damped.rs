//! Newton's method with Levenberg-Marquardt damping, for when full steps overshoot.
//!
//! Where contacts are redundant, a wrong guess at their modes asks for a huge change of impulse. So each row is given a
//! regularisation on that change, in proportion to its own residual and to the island's, which leaves no trace in a
//! solution. Friction that keeps breaking loose gets far more of it, so that the few contacts in doubt move slowly while
//! the rest converge. The residual is allowed to rise, since it must at every change of mode.

use super::law::{Constraint, Grip, friction_groups};
use super::linear::Local;
use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver};
use crate::math::sparse::refill;

/// The regularisation of a row as a share of its mobility, for a residual equal to the load: its own, and the island's.
const OWN: f64 = 3.0;
const SHARED: f64 = 0.025;

/// The share of that which friction gets, and what stuck friction gets besides for the square of its count of escapes.
const FRICTION_SHARE: f64 = 0.08;
const DOUBT: f64 = 40.0;

/// The typical load is at least this share of the first residual, since an impact starts with no load.
const LEAST_LOAD: f64 = 0.25;

/// The factor by which escapes, and any extra damping, fade in a step. A residual that falls by as much is progress.
const FADING: f64 = 0.75;

/// The factor by which the island's damping may rise in a step, and the residual of a waypoint over that of the last.
const RISE: f64 = 2.5;

/// The factor on the damping after going back to a waypoint, from a residual above the loads themselves.
const CAUTION: f64 = 6.0;

/// The steps without progress after which the friction that is most in doubt is halved. At a fold of the solutions it
/// sticks and slips in turn, and no step leads away.
const STALLED: usize = 10;

/// The steps without progress that mean a cycle of modes, and the factor on the damping that breaks it.
pub(super) const CYCLE: usize = 80;
const SHAKE: f64 = 300.0;

/// How a constraint's friction has behaved in the last steps.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Doubt {
    grips: [Grip; 3],
    /// How often it has lately stopped being stuck.
    escapes: f64,
}

/// What sets the regularisation of one step.
#[derive(Clone, Copy)]
struct Damping {
    /// A typical impulse for each kilogram (m/s).
    load: f64,
    /// The factor on a row's own residual, and the island's part.
    own: f64,
    shared: f64,
}

impl<const D: usize> Local<D> {
    #[inline(always)]
    fn damp(&mut self, law: &Constraint<f64>, doubt: &mut Doubt, [p, residual]: [&[f64; D]; 2], damping: Damping) {
        let (grips, mobilities) = (self.mode.grips, self.scales.mobilities);
        let has_escaped =
            friction_groups::<D>().any(|(group, _)| doubt.grips[group] == Grip::Stuck && grips[group] != Grip::Stuck);
        *doubt = Doubt { grips, escapes: if has_escaped { doubt.escapes + 1.0 } else { doubt.escapes * FADING } };
        if self.mode.bound.is_some() {
            return;
        }
        // Over the change of impulse that the constraint may well need.
        let by_error = damping.own / (p[0].abs() + damping.load * self.scales.masses[0]);
        self.proximal[0] = mobilities[0] * (f64::min(by_error * residual[0].abs(), 1.0) + damping.shared);
        for (group, rows) in friction_groups::<D>().filter(|&(group, _)| law.friction[group] > 0.0) {
            let own =
                by_error * rows.map(|row| residual[row] * residual[row]).sum::<f64>().sqrt() / law.friction[group];
            let share = match grips[group] {
                Grip::Stuck => own.min(1.0) + damping.shared * (FRICTION_SHARE + DOUBT * doubt.escapes.powi(2)),
                Grip::Slipping | Grip::Idle => FRICTION_SHARE * (f64::min(FRICTION_SHARE * own, 1.0) + damping.shared),
            };
            self.proximal[group + 1] = mobilities[group + 1] * share;
        }
    }
}

impl Solver {
    /// Takes damped steps from an iterate that has been evaluated, and returns whether the solve converged.
    pub(super) fn damp(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, most_steps: usize) -> bool {
        let load = self.mean_load(problem).max(LEAST_LOAD * self.residual);
        // The residual that makes a waypoint, the last that was progress, and the steps since that.
        let (mut mark, mut record, mut stale) = (f64::INFINITY, f64::INFINITY, 0);
        let (mut extra, mut shared) = (1.0, f64::INFINITY);
        refill(&mut self.doubts, problem.rows, Doubt::default());
        for step in 1..=most_steps.min(self.budget()) {
            if self.residual < mark {
                self.waypoint.keep(&self.velocity, &self.impulses);
                mark = RISE * self.residual;
            } else if self.residual < load {
                mark /= FADING.sqrt();
            } else {
                self.waypoint.recall(&mut self.velocity, &mut self.impulses);
                self.evaluate(problem, momentum);
                (mark, shared, extra) = (CAUTION * mark, f64::INFINITY, CAUTION * extra);
            }
            if stale > 0 && stale % STALLED == 0 && self.halve_doubtful_friction(problem) {
                self.evaluate(problem, momentum);
                (mark, shared) = (f64::INFINITY, f64::INFINITY);
            }
            (stale, extra) = if stale == CYCLE { (0, SHAKE) } else { (stale, f64::max(FADING * extra, 1.0)) };
            shared = f64::min(SHARED * extra * self.residual / load, RISE * shared);
            if step.is_power_of_two() {
                momentum.jacobian(true, &mut self.system.jacobian);
            }
            self.damped_step(problem, Damping { load, own: OWN * extra, shared });
            if self.evaluate(problem, momentum) == 0
                && self.residual < self.settings.tolerance
                && self.check_cones(problem)
            {
                return true;
            }
            self.keep_if_best();
            (stale, record) = if self.residual < FADING * record { (0, self.residual) } else { (stale + 1, record) };
        }
        false
    }

    fn damped_step(&mut self, problem: &Problem<f64>, damping: Damping) {
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                let rows = [family.rows(own, &self.impulses), family.rows(own, &self.law_residual)];
                local.damp(own, &mut self.doubts[own.row], rows, damping);
            }
        });
        self.system.linearize(problem, &self.impulses, &self.speeds, true);
        self.take_step(problem);
    }

    /// Halves the friction that keeps escaping and has the worst residual, and holds it there. Returns whether there was any.
    fn halve_doubtful_friction(&mut self, problem: &Problem<f64>) -> bool {
        let mut has_halved = false;
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                let slip = family.rows(own, &self.law_residual).get(1..3).map_or(0.0, |errors| errors[0].hypot(errors[1]));
                if self.doubts[own.row].escapes > 1.0 && slip * local.scales.mobilities[1] > 0.5 * self.residual {
                    family.rows_mut(own, &mut self.impulses).iter_mut().skip(1).for_each(|friction| *friction *= 0.5);
                    (self.doubts[own.row].escapes, has_halved) = (STALLED as f64, true);
                }
            }
        });
        has_halved
    }

    /// The mean impulse of the first rows, for each kilogram that they move (m/s).
    fn mean_load(&self, problem: &Problem<f64>) -> f64 {
        let (mut sum, mut count) = (0.0, 0.0);
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                sum += self.impulses[constraint.row].abs() * local.scales.mobilities[0];
                count += 1.0;
            }
        });
        sum / f64::max(count, 1.0)
    }
}
