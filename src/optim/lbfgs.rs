//! L-BFGS within bounds: the quasi-Newton step of the free entries, searched along its projection on the box.

use std::collections::VecDeque;

use argmin::core::{Error, KV, Problem, Solver, TerminationStatus};

use super::descent::{Descent, Position, Stall, unless_stopped, unpack};

/// The pairs that are remembered.
const MEMORY: usize = 30;

/// The length of a step along the gradient, before any curvature is known.
const FIRST_LENGTH: f64 = 0.1;

/// The longest first trial of any step.
const LONGEST: f64 = 2.0;

/// The share of the promised fall that a step must deliver.
const ARMIJO: f64 = 1e-4;

/// The share of the promised fall above which a longer step is tried, and how often.
const STRAIGHT: f64 = 0.8;
const DOUBLINGS: usize = 10;

/// The iterations over which progress is judged.
const WINDOW: usize = 20;

pub(crate) struct BoundedLbfgs {
    /// Each move with the change of gradient over it, the latest last.
    pairs: VecDeque<[Vec<f64>; 2]>,
    /// The last point and its gradient.
    last: Option<[Vec<f64>; 2]>,
    stall: Stall,
}

impl BoundedLbfgs {
    /// It stops when the cost falls by less than this share of itself in an iteration.
    pub fn new(tolerance: f64) -> Self {
        Self { pairs: VecDeque::new(), last: None, stall: Stall::new(0.25 * tolerance, WINDOW) }
    }

    fn remember(&mut self, x: &[f64], gradient: &[f64]) {
        let minus = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b));
        if let Some([old_x, old_gradient]) = self.last.replace([x.to_vec(), gradient.to_vec()]) {
            self.pairs.push_back([minus(x, &old_x), minus(gradient, &old_gradient)]);
        }
        if self.pairs.len() > MEMORY {
            self.pairs.pop_front();
        }
    }

    /// The two-loop recursion, over the entries that are not pressed against a bound.
    fn direction(&self, problem: &impl Descent, x: &[f64], gradient: &[f64]) -> Vec<f64> {
        let (bounds, metric) = (&problem.space().bounds, &problem.space().metric);
        let is_held = |i: usize| x[i] <= bounds[i].0 && gradient[i] >= 0.0 || x[i] >= bounds[i].1 && gradient[i] <= 0.0;
        let free = Vec::from_iter((0..x.len()).filter(|&i| !is_held(i)));
        let sum = |term: &dyn Fn(usize) -> f64| free.iter().map(|&i| term(i)).sum::<f64>();
        let dot = |a: &[f64], b: &[f64]| free.iter().map(|&i| a[i] * b[i]).sum::<f64>();
        let (mut step, mut used, mut scale) = (vec![0.0; x.len()], Vec::new(), None);
        free.iter().for_each(|&i| step[i] = -gradient[i]);
        for [moved, change] in self.pairs.iter().rev() {
            let (curvature, squared) = (dot(moved, change), sum(&|i| change[i] * change[i] / metric[i]));
            // A pair across a kink or a concave stretch would make the matrix indefinite.
            if curvature > 1e-10 * (squared * sum(&|i| moved[i] * moved[i] * metric[i])).sqrt() {
                let share = dot(moved, &step) / curvature;
                free.iter().for_each(|&i| step[i] -= share * change[i]);
                scale.get_or_insert(curvature / squared);
                used.push((moved, change, curvature, share));
            }
        }
        let scale = scale.unwrap_or_else(|| FIRST_LENGTH / sum(&|i| step[i] * step[i] / metric[i]).sqrt().max(1e-300));
        free.iter().for_each(|&i| step[i] *= scale / metric[i]);
        for (moved, change, curvature, share) in used.into_iter().rev() {
            let share = share - dot(change, &step) / curvature;
            free.iter().for_each(|&i| step[i] += share * moved[i]);
        }
        let shortening = (LONGEST / sum(&|i| step[i] * step[i] * metric[i]).sqrt()).min(1.0);
        step.iter().map(|entry| entry * shortening).collect()
    }

    /// A better point along the projected direction, if there is one.
    fn search<O: Descent>(&self, problem: &O, x: &[f64], merit: f64, gradient: &[f64]) -> Option<(O::Point, f64)> {
        let direction = self.direction(problem, x, gradient);
        let slope = -direction.iter().zip(gradient).map(|(d, g)| d * g).sum::<f64>();
        let trial = |length: f64| {
            let mut new = Vec::from_iter(x.iter().zip(&direction).map(|(x, d)| x + length * d));
            problem.space().clamp(&mut new);
            let promised: f64 = (0..x.len()).map(|i| gradient[i] * (x[i] - new[i])).sum();
            let point = problem.evaluate(&new)?;
            let reached = problem.merit(&point);
            (reached < merit - ARMIJO * promised.max(0.0)).then_some((point, reached))
        };
        let mut length = 1.0;
        while length * slope > self.stall.least_gain(merit) && length > 1e-12 && !problem.is_stopped() {
            let Some(mut best) = trial(length) else {
                length *= 0.3;
                continue;
            };
            for _ in 0..DOUBLINGS {
                let is_straight = length >= 1.0 && merit - best.1 > STRAIGHT * length * slope;
                let Some(longer) = is_straight.then(|| trial(2.0 * length)).flatten().filter(|new| new.1 < best.1)
                else {
                    break;
                };
                (best, length) = (longer, 2.0 * length);
            }
            return Some(best);
        }
        None
    }
}

impl<O: Descent> Solver<O, Position<O::Point>> for BoundedLbfgs {
    fn name(&self) -> &str {
        "bounded L-BFGS"
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<O>,
        state: Position<O::Point>,
    ) -> Result<(Position<O::Point>, Option<KV>), Error> {
        let (problem, point) = unpack(problem, &state)?;
        let (problem, x, merit) = (&*problem, problem.place(&point), problem.merit(&point));
        let Some(gradient) = unless_stopped(problem, problem.gradient(&point))? else {
            self.stall.give_up(problem);
            return Ok((state.cost(merit), None));
        };
        self.remember(x, &gradient);
        let found = self.search(problem, x, merit, &gradient).or_else(|| {
            // Curvature from the other side of a kink may mislead, so the gradient gets the last word.
            let had_pairs = !std::mem::take(&mut self.pairs).is_empty();
            had_pairs.then(|| self.search(problem, x, merit, &gradient)).flatten()
        });
        let Some((point, merit)) = found else {
            self.stall.give_up(problem);
            return Ok((state.cost(merit), None));
        };
        self.stall.note(merit);
        Ok((state.param(point).cost(merit), None))
    }

    fn terminate(&mut self, _: &Position<O::Point>) -> TerminationStatus {
        self.stall.status()
    }
}
