//! The cross-entropy method (Rubinstein, 1999), which needs no gradient and so can find a contact that nothing yet makes.
//!
//! Each generation is drawn from a Gaussian with a spread for each coordinate, which then moves to the best of it. As in
//! CMA-ES, the spread is measured from the old mean, so that it does not shrink while the mean still travels. No sample
//! outlives its generation: through contact the best is often only lucky, and the mean would stay with it.

use argmin::core::{Error, KV, Problem, Solver, TerminationStatus};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use super::descent::{Descent, Position, Stall, unpack};

/// The samples of a generation, and how many of them shape the next.
pub(crate) const POPULATION: usize = 32;
const ELITES: usize = 5;

/// Each sample scales the whole spread by a log-normal factor of this width, so that the generations find its size.
const SIZE_SPREAD: f64 = 0.25;

/// The share of the variance that a generation renews.
const RENEWAL: f64 = 0.15;

/// It stops when the best cost that it has drawn falls by less than this share of itself in a generation, over so many.
const LEAST_FALL: f64 = 1e-3;
const WINDOW: usize = 15;

/// A problem with a few coordinates in which to look around its start.
pub(crate) trait Sampled: Descent<Point: Send> + Sync {
    fn dimensions(&self) -> usize;
    /// The point that is these amounts from `origin`.
    fn sample(&self, origin: &[f64], amounts: &[f64]) -> Option<Self::Point>;
}

pub(crate) struct CrossEntropy {
    random: ChaCha8Rng,
    origin: Vec<f64>,
    mean: Vec<f64>,
    spread: Vec<f64>,
    /// The least cost of any sample, which may be above that of the start.
    least: f64,
    stall: Stall,
}

impl CrossEntropy {
    /// It starts at `origin`. The samples depend on the seed and the stream alone, and not on the threads.
    pub fn new<O: Sampled>(problem: &O, origin: &O::Point, spread: f64, [seed, stream]: [u64; 2]) -> Self {
        let (mut random, [mean, spread]) =
            (ChaCha8Rng::seed_from_u64(seed), [0.0, spread].map(|own| vec![own; problem.dimensions()]));
        random.set_stream(stream);
        let (origin, stall) = (problem.place(origin).to_vec(), Stall::new(LEAST_FALL, WINDOW));
        Self { random, origin, mean, spread, least: f64::MAX, stall }
    }

    fn draw(&mut self) -> Vec<f64> {
        let mut normal = || -> f64 { StandardNormal.sample(&mut self.random) };
        // The mean of its square is one.
        let size = (SIZE_SPREAD * (normal() - SIZE_SPREAD)).exp();
        self.mean.iter().zip(&self.spread).map(|(mean, spread)| mean + size * spread * normal()).collect()
    }

    /// Moves to the best of a generation, each with its cost. A better rank weighs more.
    fn follow(&mut self, mut elites: Vec<(f64, Vec<f64>)>) {
        elites.sort_by(|a, b| a.0.total_cmp(&b.0));
        elites.truncate(ELITES);
        self.least = elites.first().map_or(self.least, |best| best.0.min(self.least));
        let weights = Vec::from_iter((1..=elites.len()).map(|rank| ((elites.len() as f64 + 0.5) / rank as f64).ln()));
        let total: f64 = weights.iter().sum();
        for (at, (mean, spread)) in self.mean.iter_mut().zip(&mut self.spread).enumerate() {
            let moves = elites.iter().zip(&weights).map(|(own, weight)| (own.1[at] - *mean, weight / total));
            let [shift, square] =
                [1, 2].map(|power| moves.clone().map(|(by, weight)| weight * by.powi(power)).sum::<f64>());
            (*mean, *spread) = (*mean + shift, ((1.0 - RENEWAL) * spread.powi(2) + RENEWAL * square).sqrt());
        }
    }
}

impl<O: Sampled> Solver<O, Position<O::Point>> for CrossEntropy {
    fn name(&self) -> &str {
        "cross-entropy method"
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<O>,
        state: Position<O::Point>,
    ) -> Result<(Position<O::Point>, Option<KV>), Error> {
        let (problem, mut best) = unpack(problem, &state)?;
        let (problem, draws) = (&*problem, Vec::from_iter((0..POPULATION).map(|_| self.draw())));
        let points = draws.par_iter().with_max_len(1).map(|amounts| problem.sample(&self.origin, amounts));
        let mut generation = Vec::new();
        for (point, amounts) in Vec::from_par_iter(points).into_iter().zip(draws) {
            let Some(point) = point else { continue };
            generation.push((problem.merit(&point), amounts));
            if problem.merit(&point) < problem.merit(&best) {
                best = point;
            }
        }
        self.follow(generation);
        self.stall.note(self.least);
        let merit = problem.merit(&best);
        if problem.is_stopped() {
            self.stall.give_up(problem);
        }
        Ok((state.param(best).cost(merit), None))
    }

    fn terminate(&mut self, _: &Position<O::Point>) -> TerminationStatus {
        self.stall.status()
    }
}
