//! Compares the costs of two points, and stops early when a sample of the blocks shows the new one to be worse.

use super::blocks::{BlockProblem, Point};

/// The blocks are taken in this many interleaved heats, each of at least this many.
const MOST_HEATS: usize = 8;
const LEAST_HEAT: usize = 40;

/// By how many standard errors a point must be behind to be given up. It then wins about one time in fifteen, at most.
const BEHIND: f64 = 1.5;

/// A point with the cost of each block, and the whole cost.
pub(super) struct Costed {
    pub point: Point,
    costs: Vec<f64>,
    pub cost: f64,
}

impl Costed {
    pub fn new(problem: &impl BlockProblem, point: Point, costs: Vec<f64>) -> Self {
        Self { cost: costs.iter().sum::<f64>() + problem.pull_cost(&point.shared), point, costs }
    }

    /// The other point with its costs, if it is the better.
    pub fn beaten_by(&self, problem: &impl BlockProblem, point: Point) -> Option<Self> {
        let (count, mut costs) = (self.costs.len(), self.costs.clone());
        let heats = (count / LEAST_HEAT).clamp(1, MOST_HEATS);
        let pulled = problem.pull_cost(&point.shared) - problem.pull_cost(&self.point.shared);
        let (mut sum, mut squares, mut seen) = (0.0, 0.0, 0.0);
        for heat in 0..heats {
            let blocks = Vec::from_iter(point.local.iter().enumerate().skip(heat).step_by(heats));
            for (&(block, _), cost) in blocks.iter().zip(problem.costs(&point.shared, &blocks)) {
                let change = cost - std::mem::replace(&mut costs[block], cost);
                (sum, squares, seen) = (sum + change, squares + change * change, seen + 1.0);
            }
            // The doubt is only in the blocks that are still to come.
            let (mean, unseen) = (sum / seen, 1.0 - seen / count as f64);
            let error = ((squares / seen - mean * mean).max(0.0) * unseen / seen).sqrt();
            if !sum.is_finite() || heat + 1 < heats && mean + pulled / count as f64 > BEHIND * error {
                return None;
            }
        }
        Some(Self::new(problem, point, costs)).filter(|other| other.cost < self.cost)
    }
}
