//! Newton's method with a proximal term, for when full steps overshoot.
//!
//! Where contacts are redundant, a wrong guess at their modes asks for a huge change of impulse. So each row is given
//! a compliance on that change, in proportion to its own error and to the residual. It shrinks as they do, and leaves
//! no trace in a solution. Friction that keeps breaking loose gets far more of it, so that the few contacts in doubt
//! move slowly while the rest converge. The residual is allowed to rise, since it must at every change of mode.
//!
//! The constants were tuned together on the solves of three falling piles.

use super::law::{Constraint, Grip, friction_groups};
use super::linear::Local;
use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver, TOLERANCE};

/// The compliance of every row, as a share of its mobility: for a residual equal to the typical load, and at most.
const OVERALL: f64 = 0.025;
const MOST_OVERALL: f64 = 0.1;

/// The factors by which that may fall and rise in one step.
const PACE: [f64; 2] = [0.03, 2.5];

/// The factor on the compliance that comes from a row's own error, and the share of that error which slip counts.
const OWN: f64 = 3.0;
const SLIPPING_ERROR: f64 = 0.08;

/// The share of the overall compliance that stuck friction gets, and the share of all that slipping friction gets.
const STUCK_SHARE: f64 = 0.045;
const SLIPPING_SHARE: f64 = 0.1;

/// What friction gets besides, in overall compliances: when stuck for its squared count of escapes, and when slipping
/// for that count. The count decays by the last factor in each step.
const STUCK_DOUBT: f64 = 40.0;
const SLIPPING_DOUBT: f64 = 4.0;
const FORGETTING: f64 = 0.75;

/// What the first row of a contact with friction gets besides, in overall compliances, for its count of releases.
const NORMAL_DOUBT: f64 = 30.0;

/// How much firmer across its slip an impulse outside its disc is taken to be. Its distance from the disc would
/// otherwise count as slip, which in a jam is far the smaller.
const FIRMING: f64 = 15.0;

/// The typical load is at least this share of the first residual, since an impact starts with no load.
const LEAST_LOAD: f64 = 0.25;

/// The iteration can fall into a cycle of modes. After this many steps in which the least residual has not fallen to
/// this share, every compliance is raised by this factor, which then decays by this one in each step.
const STALE: usize = 80;
const PROGRESS: f64 = 0.7;
const SHAKE: f64 = 300.0;
const COOLING: f64 = 0.75;

/// A waypoint has at most twice the residual of the last, a bound that grows by this factor in each step.
const LENIENCE: f64 = 1.2;

/// A residual above the typical load is wild. The iteration goes back to the waypoint, this much more damped.
const CAUTION: f64 = 6.0;

/// At a fold of the solutions, friction sticks and slips in turn, and no step leads away. So after each run of this many
/// steps without progress, that with the worst error and this many escapes is halved, and held as if it had these.
const STALLED: usize = 10;
const FLICKERING: f64 = 1.5;
const JOLTED: f64 = 12.0;

/// The steps for which a slope of the momentum balance is kept.
const SLOPE_STEPS: usize = 8;

/// How a constraint's friction has behaved in the last steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    grips: [Grip; 3],
    /// How often it has lately stopped being stuck.
    escapes: f64,
    /// How often it has lately let go altogether.
    releases: f64,
}

impl Doubt {
    pub const NONE: Self = Self { grips: [Grip::Idle; 3], escapes: 0.0, releases: 0.0 };
}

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
    /// The compliance of a constraint's first row and of each friction group.
    #[inline(always)]
    fn give<const D: usize>(
        &self,
        own: &Constraint<f64>,
        local: &Local<D>,
        [p, u, mismatch]: [&[f64; D]; 3],
    ) -> [f64; 4] {
        let (mobilities, Doubt { escapes, releases, .. }) = (&local.scales.mobilities, local.doubt);
        // The change of impulse that the constraint may well need.
        let by_error = self.factor / (p[0].abs() + self.load * local.scales.masses[0]);
        let normal = self.overall * (1.0 + NORMAL_DOUBT * releases) + f64::min(by_error * mismatch[0].abs(), 1.0);
        let mut give = [mobilities[0] * normal, 0.0, 0.0, 0.0];
        for (group, rows) in friction_groups::<D>().filter(|&(group, _)| own.friction[group] > 0.0) {
            let (mobility, is_stuck) = (mobilities[group + 1], local.mode.grips[group] == Grip::Stuck);
            let (errors, scale) = if is_stuck { (u, 1.0) } else { (mismatch, SLIPPING_ERROR * mobility) };
            let error = scale * rows.map(|row| errors[row] * errors[row]).sum::<f64>().sqrt();
            let (of_error, overall) = (mobility.min(by_error * error / own.friction[group]), self.overall * mobility);
            give[group + 1] = match is_stuck {
                true => of_error + overall * (STUCK_SHARE + STUCK_DOUBT * escapes * escapes),
                false => SLIPPING_SHARE * (of_error + overall) + overall * SLIPPING_DOUBT * escapes,
            };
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
        // The residual that makes a waypoint, the last that counted as progress, and the steps since that.
        let (mut mark, mut record, mut stale) = (f64::INFINITY, f64::INFINITY, 0);
        let (mut heat, mut last, mut next_jolt) = (1.0, None::<f64>, 0);
        for step in 0..most_steps {
            if self.residual < mark {
                self.waypoint.keep(&self.velocity, &self.impulses);
                mark = 2.0 * self.residual;
            } else if self.residual < load {
                mark *= LENIENCE;
            } else {
                self.waypoint.recall(&mut self.velocity, &mut self.impulses);
                self.evaluate(problem, momentum);
                (mark, last, heat) = (CAUTION * mark, None, CAUTION * heat);
            }
            if stale >= STALLED && step >= next_jolt && self.jolt(problem) {
                self.evaluate(problem, momentum);
                (mark, last, next_jolt) = (f64::INFINITY, None, step + STALLED);
            }
            (stale, heat) = if stale == STALE { (0, SHAKE) } else { (stale, f64::max(COOLING * heat, 1.0)) };
            let wanted = (OVERALL * heat * self.residual / load).min(MOST_OVERALL);
            let overall = *last.insert(last.map_or(wanted, |last| wanted.max(PACE[0] * last).min(PACE[1] * last)));
            if step % SLOPE_STEPS == 0 {
                momentum.slope(true, &mut self.system.slope);
            }
            self.damped_step(problem, Damping { load, factor: OWN * heat, overall });
            let switched = self.evaluate(problem, momentum);
            if self.residual < TOLERANCE && !switched && self.check_cones(problem) {
                return true;
            }
            self.keep_if_best();
            (stale, record) = if self.residual < PROGRESS * record { (0, self.residual) } else { (stale + 1, record) };
        }
        false
    }

    /// Halves the friction that is most in doubt, and returns whether there was any.
    fn jolt(&mut self, problem: &Problem<f64>) -> bool {
        let mut has_jolted = false;
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals).filter(|(_, local)| local.doubt.escapes > FLICKERING) {
                let slip = family.rows(own, &self.mismatch).get(1..3).map_or(0.0, |errors| errors[0].hypot(errors[1]));
                if slip * local.scales.mobilities[1] > 0.5 * self.residual {
                    family.rows_mut(own, &mut self.impulses).iter_mut().skip(1).for_each(|friction| *friction *= 0.5);
                    (local.doubt.escapes, has_jolted) = (JOLTED, true);
                }
            }
        });
        has_jolted
    }

    fn damped_step(&mut self, problem: &Problem<f64>, damping: Damping) {
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (own, local) in family.constraints.iter().zip(locals) {
                local.note_doubt();
                if local.mode.bound.is_none() {
                    let (p, u) = (family.rows(own, &self.impulses), family.rows(own, &self.speeds));
                    local.proximal = damping.give(own, local, [p, u, family.rows(own, &self.mismatch)]);
                }
            }
        });
        self.system.linearize(problem, &self.impulses, &self.speeds, FIRMING);
        self.find_step(problem);
        self.take_step();
    }
}

impl<const D: usize> Local<D> {
    #[inline(always)]
    fn note_doubt(&mut self) {
        let (Doubt { grips: old, escapes, releases }, grips) = (self.doubt, self.mode.grips);
        let has_escaped =
            friction_groups::<D>().any(|(group, _)| old[group] == Grip::Stuck && grips[group] != Grip::Stuck);
        let has_let_go = old[0] != Grip::Idle && grips[0] == Grip::Idle;
        let count = |before: f64, is_again: bool| if is_again { before + 1.0 } else { before * FORGETTING };
        self.doubt = Doubt { grips, escapes: count(escapes, has_escaped), releases: count(releases, has_let_go) };
    }
}
