//! A primal-dual interior-point method, for islands in which many contacts change mode at once.
//!
//! Every bound and every friction disc gets a slack, and each product of an impulse's room with its slack is held at
//! a common value that falls to zero. For a disc of radius `R`, with a slack `ψ > |u|`, that is
//!
//! ```text
//! R ψ + p · u = κ        R u + ψ p = 0
//! ```
//!
//! No mode is ever chosen, so the number of steps hardly depends on how many are in doubt. Each step is Mehrotra's
//! predictor and corrector on one factorisation.

use std::ops::Range;

use super::law::{Constraint, Scales, Slopes, friction_groups};
use super::problem::{Problem, each_family};
use super::solver::{Momentum, Solver, TOLERANCE};
use crate::math::block::Part;
use crate::math::sparse::refill;

/// Steps before the method gives up.
const MOST_STEPS: usize = 80;

/// The share of the way to the nearest boundary that a step may go.
const CLEARANCE: f64 = 0.9;

/// Steps without halving the product before the method gives up. Coulomb friction is not convex, so the path can
/// fold back, and the steps then stall at the fold.
const PATIENCE: usize = 6;

/// The residual (m/s) from which the iterate is offered to the fast method, and the steps that that gets.
const FIRST_TRIAL: f64 = 1e-8;
const TRIAL_STEPS: usize = 2;

/// For each constraint: the slacks of its lower and upper bound, and of its friction groups (m/s or rad/s).
type Slacks = [f64; 5];

/// The method's own variables. Those of a constraint stand at its first row.
#[derive(Clone, Debug, Default)]
pub(super) struct Interior {
    slacks: Vec<Slacks>,
    /// The method's own copy of `J v`. The regulariser lets a step miss its aim in `J v` by more than a stuck
    /// contact's slack, so the copy takes the step that was aimed at, and `J v` catches up with it.
    speeds: Vec<f64>,
    /// The step in the slacks and in that copy.
    slack_step: Vec<Slacks>,
    speed_step: Vec<f64>,
    /// The products of the predictor's steps, which the corrector makes up for: one for each slack and each row.
    corrections: Vec<Slacks>,
    row_corrections: Vec<f64>,
    imbalance: Vec<Part>,
}

/// One constraint at the iterate.
struct View<'a, const D: usize> {
    constraint: &'a Constraint<f64>,
    scales: &'a Scales,
    p: &'a [f64; D],
    u: &'a [f64; D],
    slacks: &'a Slacks,
}

/// A step of one constraint.
struct Step<'a, const D: usize> {
    p: &'a [f64; D],
    u: &'a [f64; D],
    slacks: &'a Slacks,
}

fn dot(rows: &Range<usize>, a: &[f64], b: &[f64]) -> f64 {
    rows.clone().map(|row| a[row] * b[row]).sum()
}

/// How far `(height, x)` can go along `(rise, dx)` before `|x| = height`.
#[inline(always)]
fn reach_in_cone(rows: &Range<usize>, (height, x): (f64, &[f64]), (rise, dx): (f64, &[f64])) -> f64 {
    let length = dot(rows, x, x).sqrt();
    let (a, b, c) =
        (rise * rise - dot(rows, dx, dx), height * rise - dot(rows, x, dx), (height - length) * (height + length));
    let divisor = (b * b - a * c).max(0.0).sqrt() - b;
    if divisor > 0.0 && (a <= 0.0 || rise < 0.0) { c / divisor } else { f64::INFINITY }
}

impl<const D: usize> View<'_, D> {
    /// For each finite bound: its side, the sign of the impulse in its room, and the room.
    #[inline(always)]
    fn rooms(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        let [lower, upper] = self.constraint.law.bounds();
        [(0, 1.0, self.p[0] - lower), (1, -1.0, upper - self.p[0])]
            .into_iter()
            .filter(|(side, ..)| self.slacks[*side] > 0.0)
    }

    /// For each friction group that can carry something: its slack's index, rows, coefficient and weight (kg).
    #[inline(always)]
    fn discs(&self) -> impl Iterator<Item = (usize, Range<usize>, f64, f64)> {
        friction_groups::<D>().filter(|(group, _)| self.slacks[group + 2] > 0.0).map(|(group, rows)| {
            (group + 2, rows, self.constraint.friction[group], disc_weight(self.constraint, self.scales, group))
        })
    }

    /// The sum of the products after `length` of a step, each over its weight, and their number.
    #[inline(always)]
    fn products(&self, step: &Step<D>, length: f64) -> (f64, f64) {
        let (mut sum, mut count) = (0.0, 0.0);
        let slack = |index: usize| self.slacks[index] + length * step.slacks[index];
        for (side, sign, room) in self.rooms() {
            sum += (room + length * sign * step.p[0]) * slack(side) / self.scales.masses[0];
            count += 1.0;
        }
        let p = |row: usize| self.p[row] + length * step.p[row];
        for (index, rows, mu, weight) in self.discs() {
            let power: f64 = rows.map(|row| p(row) * (self.u[row] + length * step.u[row])).sum();
            sum += (mu * p(0) * slack(index) + power) / weight;
            count += 1.0;
        }
        (sum, count)
    }

    /// The first row's excess as a velocity, with its slopes by impulse and by velocity.
    #[inline(always)]
    fn excess(&self) -> [f64; 3] {
        let [lower, upper] = self.constraint.law.bounds();
        if lower >= upper {
            return [self.p[0] - lower, 1.0, 0.0];
        }
        let balance = self.constraint.law.balance(self.p[0], self.u[0], self.scales.compliance);
        let scale = balance.gain(self.scales.masses[0]) / self.scales.masses[0];
        [balance.excess, balance.by_impulse, balance.by_velocity].map(|x| x * scale)
    }

    /// The slopes of the equations, with the slacks eliminated.
    #[inline(always)]
    fn slopes(&self) -> Slopes<D> {
        let (mut by_impulse, mut by_velocity) = ([[0.0; D]; D], [[0.0; D]; D]);
        (0..D).for_each(|i| by_impulse[i][i] = 1.0);
        [_, by_impulse[0][0], by_velocity[0][0]] = self.excess();
        self.rooms().for_each(|(side, _, room)| by_impulse[0][0] += self.slacks[side] / room);
        for (index, rows, mu, _) in self.discs() {
            let (slack, radius) = (self.slacks[index], mu * self.p[0]);
            for i in rows.clone() {
                let heading = self.p[i] / radius;
                by_impulse[i][0] = mu * (self.u[i] - slack * heading);
                for j in rows.clone() {
                    by_impulse[i][j] = f64::from(i == j) * slack - heading * self.u[j];
                    by_velocity[i][j] = f64::from(i == j) * radius - heading * self.p[j];
                }
            }
        }
        [by_impulse, by_velocity]
    }

    /// The equations, with the slacks eliminated, for products that aim at `goal` less their corrections.
    #[inline(always)]
    fn mismatch(&self, lag: &[f64; D], goal: f64, corrections: &Slacks, row_corrections: &[f64; D]) -> [f64; D] {
        let mut out = *self.p;
        let [excess, _, by_velocity] = self.excess();
        out[0] = excess + by_velocity * lag[0];
        self.rooms()
            .for_each(|(side, sign, room)| out[0] -= sign * (goal * self.scales.masses[0] - corrections[side]) / room);
        for (index, rows, mu, weight) in self.discs() {
            let radius = mu * self.p[0];
            let shortfall =
                (goal * weight - corrections[index] - dot(&rows, self.p, self.u) - dot(&rows, self.p, lag)) / radius;
            rows.for_each(|i| out[i] = radius * (self.u[i] + lag[i]) + row_corrections[i] + self.p[i] * shortfall);
        }
        out
    }

    /// The step in the slacks that goes with one in the impulses and velocities, and how far the whole step can go.
    #[inline(always)]
    fn complete(&self, dp: &[f64; D], du: &[f64; D], goal: f64, corrections: &Slacks) -> (Slacks, f64) {
        let (mut step, mut reach) = ([0.0; 5], f64::INFINITY);
        for (side, sign, room) in self.rooms() {
            let slack = self.slacks[side];
            step[side] = (goal * self.scales.masses[0] - corrections[side] - slack * sign * dp[0]) / room - slack;
            for (level, rate) in [(room, sign * dp[0]), (slack, step[side])] {
                reach = if rate < 0.0 { reach.min(level / -rate) } else { reach };
            }
        }
        for (index, rows, mu, weight) in self.discs() {
            let (slack, radius) = (self.slacks[index], mu * self.p[0]);
            let power = dot(&rows, self.p, self.u) + dot(&rows, self.p, du) + dot(&rows, dp, self.u);
            step[index] = (goal * weight - corrections[index] - power - slack * mu * dp[0]) / radius - slack;
            reach = reach.min(reach_in_cone(&rows, (radius, self.p), (mu * dp[0], dp)));
            reach = reach.min(reach_in_cone(&rows, (slack, self.u), (step[index], du)));
        }
        (step, reach)
    }

    /// The terms of second order in a step.
    #[inline(always)]
    fn second_order(&self, step: &Step<D>, scale: f64) -> (Slacks, [f64; D]) {
        let (mut of_slacks, mut of_rows) = ([0.0; 5], [0.0; D]);
        self.rooms().for_each(|(side, sign, _)| of_slacks[side] = scale * sign * step.p[0] * step.slacks[side]);
        for (index, rows, mu, _) in self.discs() {
            of_slacks[index] = scale * (mu * step.p[0] * step.slacks[index] + dot(&rows, step.p, step.u));
            rows.for_each(|i| of_rows[i] = scale * (mu * step.p[0] * step.u[i] + step.slacks[index] * step.p[i]));
        }
        (of_slacks, of_rows)
    }
}

/// The mass that a friction group's product is measured by. It falls with the coefficient, as the impulse does.
#[inline(always)]
fn disc_weight(constraint: &Constraint<f64>, scales: &Scales, group: usize) -> f64 {
    scales.masses[0] * constraint.friction[group].min(1.0)
}

/// Moves a guess inside its bounds and discs, to where its products are about `goal`, and returns its slacks.
fn centre<const D: usize>(
    constraint: &Constraint<f64>,
    scales: &Scales,
    p: &mut [f64; D],
    u: &[f64; D],
    goal: f64,
) -> Slacks {
    let (mut slacks, mass, [lower, upper]) = ([0.0; 5], scales.masses[0], constraint.law.bounds());
    let balance = constraint.law.balance(p[0], u[0], scales.compliance);
    let wanted = p[0] - balance.excess * balance.gain(mass);
    let soft = |x: f64| super::cone::soft_positive_part(x, goal * mass * mass).0;
    p[0] = match (lower.is_finite(), upper.is_finite()) {
        _ if lower >= upper => lower,
        (true, true) => lower + (upper - lower) * soft(wanted - lower) / (soft(wanted - lower) + soft(upper - wanted)),
        (true, false) => lower + soft(wanted - lower),
        (false, true) => upper - soft(upper - wanted),
        (false, false) => wanted,
    };
    for (side, room) in [p[0] - lower, upper - p[0]].into_iter().enumerate() {
        slacks[side] = if room > 0.0 { goal * mass / room } else { 0.0 };
    }
    for (group, rows) in friction_groups::<D>() {
        let radius = constraint.friction[group] * p[0];
        if radius > 0.0 {
            let half = 0.5 * goal * disc_weight(constraint, scales, group) / radius;
            slacks[group + 2] = half + (half * half + dot(&rows, u, u)).sqrt();
            rows.for_each(|row| p[row] = -radius * u[row] / slacks[group + 2]);
        }
    }
    slacks
}

/// Runs the body for each constraint, with a [`View`] of it and its first row.
macro_rules! each_view {
    ($solver:ident, $problem:ident, |$family:ident, $view:ident, $row:ident| $body:block) => {
        each_family!(let $family = (&$problem); let locals = (&$solver.system.locals); {
            for (constraint, local) in $family.constraints.iter().zip(locals) {
                let (p, u) = ($family.rows(constraint, &$solver.impulses), $family.rows(constraint, &$solver.interior.speeds));
                let $row = constraint.row;
                let $view = View { constraint, scales: &local.scales, p, u, slacks: &$solver.interior.slacks[$row] };
                $body
            }
        });
    };
}

impl Solver {
    /// Follows the central path from the iterate, and returns whether the solve converged.
    pub(super) fn follow_path(&mut self, problem: &Problem<f64>, momentum: &mut impl Momentum) -> bool {
        momentum.slope(false, &mut self.system.slope);
        self.evaluate(problem, momentum);
        let mut product = self.start_path(problem);
        let (mut trial, mut mark, mut idle) = (FIRST_TRIAL, product, 0);
        for _ in 0..MOST_STEPS {
            self.evaluate(problem, momentum);
            if self.residual < TOLERANCE && self.check_cones(problem) {
                return true;
            }
            if !self.residual.is_finite() || idle == PATIENCE {
                break;
            }
            if self.keep_if_best() && self.residual < trial {
                trial = 0.1 * self.residual;
                if self.newton(problem, momentum, TRIAL_STEPS) {
                    return true;
                }
                self.best.recall(&mut self.velocity, &mut self.impulses);
                self.evaluate(problem, momentum);
            }
            product = self.step_along_path(problem, product);
            (mark, idle) = if product < 0.5 * mark { (product, 0) } else { (mark, idle + 1) };
        }
        false
    }

    /// Takes one step from an iterate that has been evaluated, and returns the new mean product.
    fn step_along_path(&mut self, problem: &Problem<f64>, product: f64) -> f64 {
        self.interior.imbalance.clone_from(&self.imbalance);
        self.linearize_path(problem);
        refill(&mut self.interior.corrections, problem.rows, [0.0; 5]);
        refill(&mut self.interior.row_corrections, problem.rows, 0.0);
        let reach = self.aim(problem, 0.0).min(1.0);
        let goal = product * (self.mean_product(problem, reach) / product).clamp(0.0, 1.0).powi(3);
        self.correct_aim(problem, reach);
        let length = (CLEARANCE * self.aim(problem, goal)).min(1.0);
        let (product, interior) = (self.mean_product(problem, length), &mut self.interior);
        let advance =
            |values: &mut [f64], steps: &[f64]| values.iter_mut().zip(steps).for_each(|(x, step)| *x += length * step);
        advance(self.velocity.as_flattened_mut(), self.imbalance.as_flattened());
        advance(&mut self.impulses, &self.mismatch);
        advance(&mut interior.speeds, &interior.speed_step);
        advance(interior.slacks.as_flattened_mut(), interior.slack_step.as_flattened());
        self.iterations += 1;
        product
    }

    /// Centres the iterate at a product that suits its loads and its residual, and returns that.
    fn start_path(&mut self, problem: &Problem<f64>) -> f64 {
        let goal = self.mean_load(problem).max(self.residual).powi(2);
        refill(&mut self.interior.slacks, problem.rows, [0.0; 5]);
        refill(&mut self.interior.slack_step, problem.rows, [0.0; 5]);
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows_mut(constraint, &mut self.impulses), family.rows(constraint, &self.speeds));
                self.interior.slacks[constraint.row] = centre(constraint, &local.scales, p, u, goal);
            }
        });
        self.interior.speeds.clone_from(&self.speeds);
        goal
    }

    fn linearize_path(&mut self, problem: &Problem<f64>) {
        let give = self.system.base_give();
        each_family!(let family = (&problem); let locals = (&mut self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                let (p, u) = (family.rows(constraint, &self.impulses), family.rows(constraint, &self.interior.speeds));
                let slopes = View { constraint, scales: &local.scales, p, u, slacks: &self.interior.slacks[constraint.row] }.slopes();
                local.eliminate(slopes, give);
            }
        });
        self.system.factor(problem);
    }

    /// Finds the step that aims every product at `goal`, and returns how far it can go.
    fn aim(&mut self, problem: &Problem<f64>, goal: f64) -> f64 {
        self.imbalance.clone_from(&self.interior.imbalance);
        each_view!(self, problem, |family, view, row| {
            let row_corrections = family.rows(view.constraint, &self.interior.row_corrections);
            let lag = std::array::from_fn(|i| self.speeds[row + i] - view.u[i]);
            *family.rows_mut(view.constraint, &mut self.mismatch) =
                view.mismatch(&lag, goal, &self.interior.corrections[row], row_corrections);
        });
        self.system.correct(problem, &mut self.imbalance, &mut self.mismatch);
        problem.changes(&self.imbalance, &mut self.interior.speed_step);
        let base_give = self.system.base_give();
        each_family!(let family = (&problem); let locals = (&self.system.locals); {
            for (constraint, local) in family.constraints.iter().zip(locals) {
                for (row, give) in (constraint.row..).zip(local.give_by_row(base_give)) {
                    self.interior.speed_step[row] += give * self.mismatch[row] + self.speeds[row] - self.interior.speeds[row];
                }
            }
        });
        let mut reach = f64::INFINITY;
        each_view!(self, problem, |family, view, row| {
            let (dp, du) =
                (family.rows(view.constraint, &self.mismatch), family.rows(view.constraint, &self.interior.speed_step));
            let (step, own) = view.complete(dp, du, goal, &self.interior.corrections[row]);
            (self.interior.slack_step[row], reach) = (step, reach.min(own));
        });
        reach
    }

    /// Notes the terms of second order in the step that is in place.
    fn correct_aim(&mut self, problem: &Problem<f64>, scale: f64) {
        each_view!(self, problem, |family, view, row| {
            let (p, u) =
                (family.rows(view.constraint, &self.mismatch), family.rows(view.constraint, &self.interior.speed_step));
            let terms = view.second_order(&Step { p, u, slacks: &self.interior.slack_step[row] }, scale);
            (self.interior.corrections[row], *family.rows_mut(view.constraint, &mut self.interior.row_corrections)) =
                terms;
        });
    }

    /// The mean product after `length` of the step that is in place (m²/s²).
    fn mean_product(&self, problem: &Problem<f64>, length: f64) -> f64 {
        let (mut sum, mut count) = (0.0, 0.0);
        each_view!(self, problem, |family, view, row| {
            let (p, u) =
                (family.rows(view.constraint, &self.mismatch), family.rows(view.constraint, &self.interior.speed_step));
            let own = view.products(&Step { p, u, slacks: &self.interior.slack_step[row] }, length);
            (sum, count) = (sum + own.0, count + own.1);
        });
        sum / f64::max(count, 1.0)
    }
}
