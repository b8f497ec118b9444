//! The proximal method: a sequence of convex problems, for when Newton's method fails.
//!
//! A contact obeys `p = project(p - r (u + mu |u_t| n))` (De Saxcé and Feng, 1998). With the De Saxcé term `mu |u_t|` held
//! fixed, and every row anchored on its last impulse by a small regularisation, each impulse is a monotone function of its
//! own velocity. The balance of momentum is then the gradient of a convex function, which Newton's method with an exact line
//! search minimises from anywhere. Torsional and rolling friction, and that of compliant contacts, keep a fixed radius
//! instead. Each round moves the anchors, the terms and the radii, and offers its result to the fast method again.
//!
//! Every round's impulses lie in their cones and dissipate, so even an unconverged step is physically possible.

use nalgebra::Vector3;

use super::cone;
use super::law::{Constraint, Law, friction_groups};
use super::linear::Local;
use super::problem::{Problem, each_family};
use super::solver::{Iterate, Largest, Momentum, Solver};
use crate::math::block::{Part, WIDTH};
use crate::math::sparse::refill;

/// The regularisation of the first round and of the last, as multiples of the island's compliance. It falls by the
/// root of their ratio in a round. A soft problem takes few steps.
const SOFTNESS: [f64; 2] = [1e4, 1e2];

/// The share of its first gradient that a minimisation must get below, over a round and along a line.
const REDUCTION: f64 = 1e-4;

/// The most Newton steps on one convex problem, whose rounding may keep it from that.
const MOST_STEPS: usize = 40;

/// What one round holds fixed.
#[derive(Clone, Debug, Default)]
pub(super) struct Anchors {
    /// The iterate that it starts from, whose impulses are the anchors.
    start: Iterate,
    /// At each constraint's first row: the normal impulse that sets the radii of friction outside the cone, and the De Saxcé term.
    loads: Vec<f64>,
    de_saxce: Vec<f64>,
    /// How far each term was from that of the last round's speeds, and the share of that which it moved.
    shortfalls: Vec<f64>,
    stride: f64,
    /// The momentum balance, linear about the round's start.
    balance: Vec<Part>,
    /// `H` and `J` times the search direction.
    balance_rate: Vec<Part>,
    speed_rate: Vec<f64>,
}

impl Anchors {
    /// Starts from an iterate, with De Saxcé terms of zero, which jam less often than its own.
    fn begin(&mut self, problem: &Problem<f64>, start: &Iterate) {
        self.start.keep(&start.velocity, &start.impulses);
        self.loads.clear();
        self.loads.extend(start.impulses.iter().map(|p| p.max(0.0)));
        refill(&mut self.de_saxce, problem.rows, 0.0);
        refill(&mut self.shortfalls, problem.rows, 0.0);
        self.stride = 1.0;
    }

    /// Moves the De Saxcé terms towards those of these speeds. They may creep near a jam, and swing at high friction, so
    /// the stride is Aitken's (Irons and Tuck, 1969). The loads go half-way, since they can swing against their friction.
    fn update(&mut self, problem: &Problem<f64>, speeds: &[f64]) {
        let contacts = || problem.points.constraints.iter().chain(&problem.patches.constraints);
        let (mut along, mut squared) = (0.0, 0.0);
        for &Constraint { row, friction, .. } in contacts() {
            let shortfall = friction[0] * f64::hypot(speeds[row + 1], speeds[row + 2]) - self.de_saxce[row];
            let last = std::mem::replace(&mut self.shortfalls[row], shortfall);
            if self.start.impulses[row] > 0.0 {
                (along, squared) = (along + last * (last - shortfall), squared + (last - shortfall).powi(2));
            }
        }
        self.stride = if along > 0.0 { self.stride * along / squared } else { 1.0 };
        for &Constraint { row, .. } in contacts() {
            let load = self.start.impulses[row].max(0.0);
            self.de_saxce[row] =
                f64::max(self.de_saxce[row] + self.shortfalls[row] * if load > 0.0 { self.stride } else { 1.0 }, 0.0);
            self.loads[row] += 0.5 * (load - self.loads[row]);
        }
    }
}

/// A constraint's impulse in the convex problem, and minus its Jacobian by velocity.
#[inline(always)]
fn respond<const D: usize>(
    constraint: &Constraint<f64>,
    local: &Local<D>,
    anchors: &Anchors,
    regularisation: f64,
    u: &[f64; D],
) -> ([f64; D], [[f64; D]; D]) {
    let (anchor, load) = (&anchors.start.impulses[constraint.row..][..D], anchors.loads[constraint.row]);
    let (regularisation, mut p, mut stiffness) = (local.regularisation([regularisation; 2]), [0.0; D], [[0.0; D]; D]);
    let equation = constraint.law.equation(anchor[0], u[0], local.scales.compliance);
    let gain = 1.0 / (equation.by_velocity.max(0.0) * regularisation[0] + equation.by_impulse);
    // Only a rigid row needs an anchor. The others are functions of the velocity as they stand.
    let gain = if matches!(constraint.law, Law::Driven { .. } | Law::Compliant(_)) { 1.0 } else { gain };
    let wanted = anchor[0] - equation.excess * gain;
    p[0] = wanted.max(equation.bounds[0]).min(equation.bounds[1]);
    stiffness[0][0] = match p[0] == wanted {
        true => equation.by_velocity.max(0.0) * gain,
        false => -constraint.law.bound_slope(u8::from(wanted > p[0]), u[0]),
    };
    let mut groups = friction_groups::<D>();
    if D > 1 && matches!(constraint.law, Law::Rigid { .. } | Law::Smoothed { .. }) {
        let (mu, gain) = (constraint.friction[0], 1.0 / (regularisation[0] + local.scales.compliance));
        let excess = equation.excess + anchors.de_saxce[constraint.row];
        let z = Vector3::from_fn(|i, _| anchor[i] - gain * if i == 0 { excess } else { u[i] });
        let (projected, slope) = (cone::project(&z, mu), cone::projection_jacobian(&z, mu));
        for i in 0..3 {
            p[i] = projected[i];
            (0..3).for_each(|j| stiffness[i][j] = gain * slope[(i, j)]);
        }
        groups.next();
    }
    for (group, rows) in groups {
        let (radius, gain) = (constraint.friction[group] * load, 1.0 / regularisation[group + 1]);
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
    /// Takes rounds from the guess, for about this many linear solves. Returns whether the solve converged.
    pub(super) fn minimize_in_rounds(
        &mut self,
        problem: &Problem<f64>,
        momentum: &mut impl Momentum,
        solves: usize,
    ) -> bool {
        let (end, [mut softness, hardest]) = (self.iterations + solves, SOFTNESS);
        self.anchors.begin(problem, &self.guess);
        for _ in 0..solves {
            self.anchors.start.recall(&mut self.velocity, &mut self.impulses);
            momentum.jacobian(false, &mut self.system.jacobian);
            self.minimize(problem, momentum, softness * self.system.compliance);
            self.anchors.start.keep(&self.velocity, &self.impulses);
            self.evaluate(problem, momentum);
            self.keep_if_best();
            self.anchors.update(problem, &self.speeds);
            softness = f64::max(softness * (hardest / SOFTNESS[0]).sqrt(), hardest);
            let has_converged = self.newton(problem, momentum);
            if has_converged || self.iterations >= end {
                return has_converged;
            }
        }
        false
    }

    /// Solves one convex problem, and leaves its velocity and impulses as the iterate.
    fn minimize(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum, regularisation: f64) {
        refill(&mut self.anchors.balance, self.velocity.len(), [0.0; WIDTH]);
        momentum.balance(&self.velocity, &mut self.anchors.balance);
        let mut goal = None;
        for step in 0.. {
            problem.velocities(&self.velocity, &mut self.speeds);
            each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
                for (constraint, local) in family.constraints.iter().zip(locals) {
                    let (p, stiffness) = respond(constraint, local, &self.anchors, regularisation, family.rows(constraint, &self.speeds));
                    *family.rows_mut(constraint, &mut self.impulses) = p;
                    (local.stiffness, local.active) = (stiffness, stiffness.as_flattened().iter().any(|&x| x != 0.0));
                }
            });
            self.momentum_residual.clone_from(&self.anchors.balance);
            problem.subtract_impulses(&self.impulses, &mut self.momentum_residual);
            let weighted = self.momentum_residual.as_flattened().iter().zip(self.system.weights.as_flattened());
            let mut largest = Largest::default();
            weighted.for_each(|(x, weight)| largest.offer(x * weight));
            let gradient = largest.get();
            let goal =
                *goal.get_or_insert((REDUCTION * gradient.min(self.residual)).max(0.5 * self.settings.tolerance));
            if gradient <= goal || !gradient.is_finite() || step == MOST_STEPS || self.budget() == 0 {
                return;
            }
            self.system.factor(problem);
            self.system.solve_velocities(problem, &mut self.momentum_residual);
            self.momentum_residual.as_flattened_mut().iter_mut().for_each(|x| *x = -*x);
            self.iterations += 1;
            let length = self.line_search(problem, regularisation);
            let mut moved = false;
            let changes = self.momentum_residual.as_flattened().iter().zip(self.anchors.balance_rate.as_flattened());
            let totals = self.velocity.as_flattened_mut().iter_mut().zip(self.anchors.balance.as_flattened_mut());
            for ((v, balance), (dv, balance_rate)) in totals.zip(changes) {
                moved |= (length * dv).abs() > 4.0 * f64::EPSILON * v.abs();
                *v += length * dv;
                *balance += length * balance_rate;
            }
            if !moved {
                return;
            }
        }
    }

    /// The minimum along the direction in the momentum residual, by Newton's method within a bracket.
    fn line_search(&mut self, problem: &Problem<f64>, regularisation: f64) -> f64 {
        let dot =
            |a: &[Part], b: &[Part]| a.as_flattened().iter().zip(b.as_flattened()).map(|(a, b)| a * b).sum::<f64>();
        let anchors = &mut self.anchors;
        refill(&mut anchors.balance_rate, self.velocity.len(), [0.0; WIDTH]);
        self.system.jacobian.add_times::<f64, false>(&self.momentum_residual, &mut anchors.balance_rate);
        problem.changes(&self.momentum_residual, &mut anchors.speed_rate);
        let (constant, linear) =
            (dot(&self.momentum_residual, &anchors.balance), dot(&self.momentum_residual, &anchors.balance_rate));
        let at_start = constant - self.impulses.iter().zip(&anchors.speed_rate).map(|(p, du)| p * du).sum::<f64>();
        let (mut low, mut high, mut length) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..f64::MANTISSA_DIGITS {
            let (mut slope, mut curvature) = (constant + length * linear, linear);
            each_family!(let family = (&problem); let locals = (&self.system.locals); {
                for (constraint, local) in family.constraints.iter().zip(locals) {
                    let (u, du) = (family.rows(constraint, &self.speeds), family.rows(constraint, &anchors.speed_rate));
                    let (p, stiffness) = respond(constraint, local, anchors, regularisation, &std::array::from_fn(|i| u[i] + length * du[i]));
                    for i in 0..du.len() {
                        slope -= p[i] * du[i];
                        curvature += du[i] * stiffness[i].iter().zip(du).map(|(g, du)| g * du).sum::<f64>();
                    }
                }
            });
            if slope.abs() <= REDUCTION * at_start.abs() {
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
