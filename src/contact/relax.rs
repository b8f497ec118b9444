//! The slow, sure method for when Newton's fails: a sequence of convex problems.
//!
//! A contact obeys `p = project(p - r (u + mu |u_t| n))`. With the *lift* `mu |u_t|` held fixed, and every row anchored
//! on its last impulse by a small compliance, each impulse is a monotone function of its own velocity. The balance
//! of momentum is then the gradient of a convex function, which Newton's method with an exact line search minimises
//! from anywhere. Torsional and rolling friction, and that of compliant contacts, keep a fixed radius instead. Each
//! round moves the anchors, lifts and radii, and offers its result to the fast method again.
//!
//! Every round's impulses lie in their cones and dissipate, so even an unconverged step is physically possible.

use nalgebra::Vector3;

use super::cone;
use super::law::{Constraint, Law, friction_groups};
use super::linear::Local;
use super::problem::{Problem, each_family};
use super::solver::{Iterate, Largest, Momentum, Solver, TOLERANCE};
use crate::math::block::{Part, WIDTH};
use crate::math::sparse::refill;

/// Newton steps on one convex problem.
const MOST_CONVEX_STEPS: usize = 50;

/// Steps of the fast method after each round.
const TRIAL_STEPS: usize = 8;

/// The anchors' compliance in the first round, as a multiple of the island's. A soft problem takes few steps.
const FIRST_GIVE: f64 = 1e4;

/// The same in the last rounds.
const LAST_GIVE: f64 = 1e2;

/// Below this residual (m/s) the give falls in proportion, down to the finest.
const CREEPING: f64 = 1e-7;
const FINEST_GIVE: f64 = 0.1;

/// The most by which the lifts overshoot their plain update.
const LONGEST_STRIDE: f64 = 64.0;

/// The share of its plain update that a load takes. In full, a load and its friction can swing against each other.
const LOAD_DAMPING: f64 = 0.7;

/// The residual (m/s) below which a start's own lifts are kept. From further off, lifts of zero jam less often.
const NEARLY_SOLVED: f64 = 1e-2;

/// Rounds without halving the residual before the sequence gives up.
const PATIENCE: usize = 40;

/// The state of the convex sequence.
#[derive(Clone, Debug, Default)]
pub(super) struct Relaxation {
    /// The iterate that the next round starts from; its impulses are the anchors.
    start: Iterate,
    /// At each constraint's first row, the normal impulse that sets the radii of friction outside the cone.
    loads: Vec<f64>,
    /// At each contact's first row, the value that stands for `mu |u_t|`, and how far it was from the last round's.
    lifts: Vec<[f64; 2]>,
    /// The momentum balance, linear about the round's start.
    balance: Vec<Part>,
    /// `H` and `J` times the search direction.
    balance_slope: Vec<Part>,
    speed_slope: Vec<f64>,
}

impl Relaxation {
    /// Moves the lifts towards those of the last round's `speeds`, and the loads towards its impulses.
    ///
    /// Near a jam the lifts creep in one direction for hundreds of rounds, so the stride doubles while they keep
    /// their heading, and halves when they turn back. Returns the stride that it took.
    fn update(&mut self, problem: &Problem<f64>, speeds: &[f64], stride: f64) -> f64 {
        let contacts = || problem.points.constraints.iter().chain(&problem.patches.constraints);
        let (mut along, mut old_squared, mut new_squared) = (0.0, 0.0, 0.0);
        for &Constraint { row, friction, .. } in contacts() {
            let [lift, last_change] = &mut self.lifts[row];
            let change = friction[0] * f64::hypot(speeds[row + 1], speeds[row + 2]) - *lift;
            if self.start.impulses[row] > 0.0 {
                along += change * *last_change;
                old_squared += *last_change * *last_change;
                new_squared += change * change;
            }
            *last_change = change;
        }
        let cosine = along / f64::sqrt(old_squared * new_squared);
        let stride = match () {
            () if cosine > 0.9 && new_squared > 0.25 * old_squared => f64::min(2.0 * stride, LONGEST_STRIDE),
            () if cosine < -0.5 => f64::max(0.5 * stride, 0.25).min(1.0),
            () => 1.0,
        };
        for &Constraint { row, .. } in contacts() {
            let [lift, change] = &mut self.lifts[row];
            *lift = f64::max(*lift + *change * if self.start.impulses[row] > 0.0 { stride } else { 1.0 }, 0.0);
            self.loads[row] += LOAD_DAMPING * (self.start.impulses[row].max(0.0) - self.loads[row]);
        }
        stride
    }
}

/// A constraint's impulse in the convex problem, and minus its slope by velocity.
#[inline(always)]
fn respond<const D: usize>(
    constraint: &Constraint<f64>,
    local: &Local<D>,
    relaxation: &Relaxation,
    give: f64,
    u: &[f64; D],
) -> ([f64; D], [[f64; D]; D]) {
    let (anchor, load) = (&relaxation.start.impulses[constraint.row..][..D], relaxation.loads[constraint.row]);
    let (give, mut p, mut stiffness) = (local.give([give; 2]), [0.0; D], [[0.0; D]; D]);
    let balance = constraint.law.balance(anchor[0], u[0], local.scales.compliance);
    let gain = 1.0 / (balance.by_velocity.max(0.0) * give[0] + balance.by_impulse);
    // Only a rigid row needs an anchor. The others are functions of the velocity as they stand.
    let gain = if matches!(constraint.law, Law::Driven { .. } | Law::Compliant(_)) { 1.0 } else { gain };
    let wanted = anchor[0] - balance.excess * gain;
    p[0] = wanted.max(balance.bounds[0]).min(balance.bounds[1]);
    stiffness[0][0] = if p[0] == wanted { balance.by_velocity.max(0.0) * gain } else { 0.0 };
    let mut groups = friction_groups::<D>();
    if D > 1 && matches!(constraint.law, Law::Rigid { .. } | Law::Smoothed { .. }) {
        let (mu, gain) = (constraint.friction[0], 1.0 / (give[0] + local.scales.compliance));
        let excess = balance.excess + relaxation.lifts[constraint.row][0];
        let z = Vector3::from_fn(|i, _| anchor[i] - gain * if i == 0 { excess } else { u[i] });
        let (projected, slope) = (cone::project(&z, mu), cone::projection_slope(&z, mu));
        for i in 0..3 {
            p[i] = projected[i];
            (0..3).for_each(|j| stiffness[i][j] = gain * slope[(i, j)]);
        }
        groups.next();
    }
    for (group, rows) in groups {
        let (radius, gain) = (constraint.friction[group] * load, 1.0 / give[group + 1]);
        if radius <= 0.0 {
            continue;
        }
        rows.clone().for_each(|i| p[i] = anchor[i] - gain * u[i]);
        let squared: f64 = p[rows.clone()].iter().map(|z| z * z).sum();
        let (share, along) =
            if squared > radius * radius { (radius / squared.sqrt(), 1.0 / squared) } else { (1.0, 0.0) };
        for (i, j) in rows.clone().flat_map(|i| rows.clone().map(move |j| (i, j))) {
            stiffness[i][j] = gain * share * (f64::from(i == j) - along * p[i] * p[j]);
        }
        rows.for_each(|i| p[i] *= share);
    }
    (p, stiffness)
}

impl Solver {
    /// Runs the convex sequence from the iterate, and returns whether the solve converged.
    pub(super) fn relax(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, rounds: usize) -> bool {
        self.evaluate(problem, momentum);
        let relaxation = &mut self.relaxation;
        relaxation.start.keep(&self.velocity, &self.impulses);
        relaxation.loads.clear();
        relaxation.loads.extend(self.impulses.iter().map(|p| p.max(0.0)));
        refill(&mut relaxation.lifts, problem.rows, [0.0; 2]);
        if self.residual < NEARLY_SOLVED {
            relaxation.update(problem, &self.speeds, 1.0);
        }
        let (mut give, mut stride) = (FIRST_GIVE * self.system.compliance, 1.0);
        let (mut mark, mut idle) = (f64::INFINITY, 0);
        for _ in 0..rounds {
            momentum.slope(false, &mut self.system.slope);
            self.minimize(problem, momentum, give);
            self.relaxation.start.keep(&self.velocity, &self.impulses);
            self.evaluate(problem, momentum);
            if !self.residual.is_finite() {
                break;
            }
            self.keep_if_best();
            // Only a creeping lift is worth waiting for, and it has run its course by the time the residual is small.
            let weight = if self.residual < NEARLY_SOLVED.powi(2) { 2 } else { 1 };
            (mark, idle) = if self.residual < 0.5 * mark { (self.residual, 0) } else { (mark, idle + weight) };
            if idle > PATIENCE {
                break;
            }
            stride = self.relaxation.update(problem, &self.speeds, stride);
            // A round moves an impulse by its velocity over the give, which a tiny slip needs to be tiny too.
            let least_give = (self.residual / CREEPING * LAST_GIVE).clamp(FINEST_GIVE, LAST_GIVE);
            if self.newton(problem, momentum, TRIAL_STEPS) {
                return true;
            }
            self.relaxation.start.recall(&mut self.velocity, &mut self.impulses);
            give = f64::max(0.1 * give, least_give * self.system.compliance);
        }
        false
    }

    /// Solves one convex problem, and leaves its velocity and impulses as the iterate.
    fn minimize(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, give: f64) {
        /// The share of its first gradient that a round must get below.
        const REDUCTION: f64 = 1e-4;

        refill(&mut self.relaxation.balance, self.velocity.len(), [0.0; WIDTH]);
        momentum.balance(&self.velocity, &mut self.relaxation.balance);
        let mut goal = None;
        for step in 0..=MOST_CONVEX_STEPS {
            problem.velocities(&self.velocity, &mut self.speeds);
            each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
                for (constraint, local) in family.constraints.iter().zip(locals) {
                    let (p, stiffness) = respond(constraint, local, &self.relaxation, give, family.rows(constraint, &self.speeds));
                    *family.rows_mut(constraint, &mut self.impulses) = p;
                    (local.stiffness, local.active) = (stiffness, stiffness.as_flattened().iter().any(|&x| x != 0.0));
                }
            });
            self.imbalance.clone_from(&self.relaxation.balance);
            problem.subtract_impulses(&self.impulses, &mut self.imbalance);
            let weighted = self.imbalance.as_flattened().iter().zip(self.system.weights.as_flattened());
            let mut largest = Largest::default();
            weighted.for_each(|(x, weight)| largest.offer(x * weight));
            let gradient = largest.get();
            let goal = *goal.get_or_insert((REDUCTION * gradient.min(self.residual)).clamp(0.1 * TOLERANCE, 1e-5));
            if gradient <= goal || !gradient.is_finite() || step == MOST_CONVEX_STEPS {
                return;
            }
            self.system.factor(problem);
            self.system.solve_velocities(problem, &mut self.imbalance);
            self.imbalance.as_flattened_mut().iter_mut().for_each(|x| *x = -*x);
            self.iterations += 1;
            let length = self.line_search(problem, give);
            let mut moved = false;
            let changes = self.imbalance.as_flattened().iter().zip(self.relaxation.balance_slope.as_flattened());
            let totals = self.velocity.as_flattened_mut().iter_mut().zip(self.relaxation.balance.as_flattened_mut());
            for ((v, balance), (dv, balance_slope)) in totals.zip(changes) {
                moved |= (length * dv).abs() > 1e-15 * v.abs().max(1e-3);
                *v += length * dv;
                *balance += length * balance_slope;
            }
            if !moved {
                return;
            }
        }
    }

    /// The minimum along the direction in `imbalance`, by Newton's method within a bracket.
    fn line_search(&mut self, problem: &Problem<f64>, give: f64) -> f64 {
        let dot =
            |a: &[Part], b: &[Part]| a.as_flattened().iter().zip(b.as_flattened()).map(|(a, b)| a * b).sum::<f64>();
        let relaxation = &mut self.relaxation;
        refill(&mut relaxation.balance_slope, self.velocity.len(), [0.0; WIDTH]);
        self.system.slope.add_times::<f64, false>(&self.imbalance, &mut relaxation.balance_slope);
        problem.changes(&self.imbalance, &mut relaxation.speed_slope);
        let (constant, linear) =
            (dot(&self.imbalance, &relaxation.balance), dot(&self.imbalance, &relaxation.balance_slope));
        let at_start = constant - self.impulses.iter().zip(&relaxation.speed_slope).map(|(p, du)| p * du).sum::<f64>();
        let (mut low, mut high, mut length) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..60 {
            let (mut slope, mut curvature) = (constant + length * linear, linear);
            each_family!(let family = (&problem); let locals = (&self.system.locals); {
                for (constraint, local) in family.constraints.iter().zip(locals) {
                    let (u, du) = (family.rows(constraint, &self.speeds), family.rows(constraint, &relaxation.speed_slope));
                    let (p, stiffness) = respond(constraint, local, relaxation, give, &std::array::from_fn(|i| u[i] + length * du[i]));
                    for i in 0..du.len() {
                        slope -= p[i] * du[i];
                        curvature += du[i] * stiffness[i].iter().zip(du).map(|(g, du)| g * du).sum::<f64>();
                    }
                }
            });
            if slope.abs() <= 1e-3 * at_start.abs() {
                return length;
            }
            if slope < 0.0 {
                low = length
            } else {
                high = length
            }
            let next = length - slope / curvature;
            length = if next > low && next < high {
                next
            } else if high.is_finite() {
                0.5 * (low + high)
            } else {
                2.0 * low
            };
        }
        low
    }
}
