//! The 95% interval of each parameter, and their correlations.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::loss::UNEXPLAINED;
use super::objective::Objective;
use super::scatter::{NORMAL_REACH, student_reach};
use super::segment::{Pace, Segment};
use super::signal::quantile;
use super::stages::{MANY_RECORDINGS, Reached, uncorrected};
use super::verdict::inverse;
use crate::optim::{BlockProblem, Reduced, admit};

/// How often the recordings are resampled.
const RESAMPLES: usize = 1000;
/// The share of the predicted rise of the cost that the true cost must show at the end of an interval.
const LEAST_RISE: f64 = 0.3;
/// How often an end at which it does not is moved twice as far.
const MOST_DOUBLINGS: usize = 8;
/// A half-width, as a share of the step limit, below which the cost is all rounding and is not consulted.
const LEAST_TESTED: f64 = 1e-5;
/// The true cost is consulted only where it may flatten out within an interval: if that is wider than the step limit, over
/// which a linear model holds, or if the error is this share of the motion, so that a body may as well have stuck.
const FAINT_MOTION: f64 = 0.05;
/// The distance, as a share of the step limit, over which the trend of a rough cost is taken at first.
const TREND_SPAN: f64 = 0.25;
/// How often that is doubled while the interval reaches beyond twice it.
const TREND_DOUBLINGS: i32 = 4;

pub(super) struct Uncertainty {
    /// None for a parameter that is not determined. An end is infinite where the data sets no limit.
    pub intervals: Vec<Option<[f64; 2]>>,
    pub covariance: DMatrix<f64>,
    /// Whether whole recordings were resampled.
    pub is_resampled: bool,
}

/// The linear model of a finished fit, with the starts eliminated.
struct Linear<'a> {
    reached: &'a Reached<'a>,
    blocks: Vec<Reduced>,
    /// The priors' curvature.
    pulls: DMatrix<f64>,
    /// The pseudo-inverse of the whole curvature.
    inverse: DMatrix<f64>,
}

/// `base` has each recording's cost at the fit, and `is_determined` says for each parameter whether it gets an interval.
pub(super) fn assess(reached: &Reached, base: &[f64], is_determined: &[bool]) -> Uncertainty {
    let (objective, values, count) = (&reached.objective, &reached.point.shared, is_determined.len());
    let blocks = Vec::from_iter(reached.models.iter().map(|model| model.reduce(0.0)));
    let pulls = DMatrix::from_diagonal(&DVector::from_iterator(count, objective.pulls().iter().map(|own| own.weight)));
    let whole = blocks.iter().fold(pulls.clone(), |sum, block| sum + &block.hessian);
    let limits = objective.step_limits(values);
    let linear = Linear { reached, inverse: inverse(&whole, &limits), blocks, pulls };

    let priors = objective.setup.parameters.iter().zip(objective.pulls());
    let priors = priors.map(|(own, pull)| own.prior.map_or(0.0, |(_, deviation)| (pull.weight * deviation).powi(2)));
    let priors = DMatrix::from_diagonal(&DVector::from_iterator(count, priors));
    let within = linear.sandwich(&(&objective.scatter + &priors));
    let between = linear.sandwich(&(linear.disagreement() + &priors));
    let (recordings, is_many) = (linear.blocks.len(), linear.blocks.len() >= MANY_RECORDINGS);
    let reach = student_reach(recordings as f64 - 1.0);
    let resampled = if is_many { linear.resampled(&limits) * (reach / NORMAL_REACH) } else { DVector::zeros(count) };
    let halves = DVector::from_fn(count, |i, _| {
        // The scatter of a few recordings counts only if their own errors cannot explain it, at the 5% level.
        let chance = (1.0 + 1.0 / (recordings as f64 - 1.0).sqrt()).powi(2);
        let disagree = !is_many && recordings > 1 && between[(i, i)] > chance * within[(i, i)];
        let among = if disagree { reach * between[(i, i)].sqrt() } else { resampled[i] };
        if is_determined[i] { among.max(NORMAL_REACH * within[(i, i)].max(0.0).sqrt()) } else { 0.0 }
    });

    let tested = Vec::from_iter((0..count).filter(|&i| halves[i] > LEAST_TESTED * limits[i]));
    let mut intervals = Vec::from_iter((0..count).map(|i| [values[i] - halves[i], values[i] + halves[i]]));
    if !is_many {
        for &i in tested.iter().filter(|&&i| halves[i] > limits[i] || objective.loss.share_of_motion() > FAINT_MOTION) {
            intervals[i] = [-1.0, 1.0].map(|way| values[i] + linear.true_reach(i, way * halves[i], base));
        }
    } else if objective.counts().any(|own| own.has_impacts()) && objective.loss.excess() > UNEXPLAINED {
        for (&i, [low, high]) in tested.iter().zip(linear.trends(&tested, &limits)) {
            intervals[i] = [intervals[i][0].min(values[i] + low), intervals[i][1].max(values[i] + high)];
        }
    }
    let intervals = intervals.into_iter().zip(objective.setup.parameters).zip(is_determined);
    let intervals =
        intervals.map(|((ends, own), is)| is.then(|| ends.map(|end| end.clamp(own.bounds.0, own.bounds.1))));
    Uncertainty {
        intervals: intervals.collect(),
        covariance: if is_many { between + within } else { within },
        is_resampled: is_many,
    }
}

impl Linear<'_> {
    /// The covariance of the values, from that of the gradient.
    fn sandwich(&self, scatter: &DMatrix<f64>) -> DMatrix<f64> {
        &self.inverse * scatter * &self.inverse
    }

    /// Each recording's gradient at the minimum of the model, less their mean. It is raised by as much as the model
    /// overstates the curvature.
    fn gradients(&self) -> Vec<DVector<f64>> {
        let (objective, values) = (&self.reached.objective, &self.reached.point.shared);
        let pulled = objective.pulls().iter().zip(values).map(|(pull, &value)| pull.slope(value));
        let total =
            self.blocks.iter().fold(DVector::from_iterator(values.len(), pulled), |sum, own| sum + &own.gradient);
        let step = -&self.inverse * total;
        let all = Vec::from_iter(self.blocks.iter().map(|own| &own.gradient + &own.hessian * &step));
        let mean = all.iter().fold(step * 0.0, |sum, own| sum + own) / all.len() as f64;
        all.into_iter().map(|own| (own - &mean) / objective.firmness).collect()
    }

    /// The covariance of the gradient, from how the recordings disagree.
    fn disagreement(&self) -> DMatrix<f64> {
        let count = self.blocks.len() as f64;
        self.gradients().iter().fold(&self.pulls * 0.0, |sum, own| sum + own * own.transpose())
            * (count / (count - 1.0).max(1.0))
    }

    /// Half the width of the middle 95% of the fits to recordings that are drawn with replacement.
    fn resampled(&self, limits: &DVector<f64>) -> DVector<f64> {
        let (gradients, mut random) = (self.gradients(), ChaCha8Rng::seed_from_u64(0));
        let mut fits = DMatrix::zeros(RESAMPLES, limits.len());
        for mut fit in fits.row_iter_mut() {
            let (mut gradient, mut hessian) = (limits * 0.0, self.pulls.clone());
            for _ in 0..gradients.len() {
                let drawn = random.random_range(0..gradients.len() as u64) as usize;
                gradient += &gradients[drawn];
                hessian += &self.blocks[drawn].hessian;
            }
            fit.tr_copy_from(&(inverse(&hessian, limits) * gradient));
        }
        let half = |all: &mut [f64]| 0.5 * (quantile(all, 0.975) - quantile(all, 0.025));
        DVector::from_iterator(limits.len(), fits.as_mut_slice().chunks_mut(RESAMPLES).map(half))
    }

    /// The move in which one parameter rises by one, and the others follow as best they can.
    fn way(&self, index: usize) -> DVector<f64> {
        self.inverse.column(index) / self.inverse[(index, index)]
    }

    /// The part of a step that the bounds allow, and each recording's true cost after it, with its start following.
    fn costs(&self, step: &DVector<f64>) -> (DVector<f64>, Vec<f64>) {
        let Reached { objective, point, .. } = self.reached;
        let mut shared = &point.shared + step;
        admit(objective, &objective.setup.bounds(), &mut shared);
        let step = &shared - &point.shared;
        let own =
            Vec::from_iter(point.local.iter().zip(&self.blocks).map(|(own, block)| own + &block.following * &step));
        (step, objective.costs(&shared, &Vec::from_iter(own.iter().enumerate())))
    }

    /// How far a parameter can really move, where the model says `amount`. A cost may flatten out, as when a body sticks.
    fn true_reach(&self, index: usize, amount: f64, base: &[f64]) -> f64 {
        let (objective, values) = (&self.reached.objective, &self.reached.point.shared);
        let expected = 0.5 * amount * amount / self.inverse[(index, index)];
        let has_risen = |amount: &f64| {
            let (step, costs) = self.costs(&(self.way(index) * *amount));
            let pulled = objective.pull_cost(&(values + &step)) - objective.pull_cost(values);
            let rise = costs.iter().sum::<f64>() - base.iter().sum::<f64>() + pulled;
            rise >= LEAST_RISE * expected || step[index].abs() < 0.99 * amount.abs()
        };
        let mut amounts = std::iter::successors(Some(amount), |amount| Some(2.0 * amount)).take(MOST_DOUBLINGS + 1);
        amounts.find(has_risen).unwrap_or(amount * f64::INFINITY)
    }

    /// For runs with impacts that stray, whose cost has slopes that describe its bumps: the ends of the interval around the
    /// minimum of its trend, from the fitted value. The starts are held as first estimated, since fitted ones suit the fitted
    /// values alone.
    fn trends(&self, tested: &[usize], limits: &DVector<f64>) -> Vec<[f64; 2]> {
        let Reached { objective, point, .. } = self.reached;
        let held = Vec::from_iter(objective.segments.iter().map(Segment::alone).map(Segment::held));
        let center = uncorrected(point.shared.clone(), &held);
        let mut trend = Objective::new(objective.setup.hurried(Pace::Coarse, &held), &held);
        let middle = trend.scaled_costs(&center).unwrap_or_else(|_| vec![f64::INFINITY; held.len()]);
        let ends = |index: usize, span: f64| {
            // No other parameter moves by more than its own span.
            let way = self.way(index) * (span / self.way(index).component_div(limits).amax());
            let [(a, below), (b, above)] = [-1.0, 1.0].map(|side| {
                let mut shared = &center.shared + &way * side;
                admit(objective, &objective.setup.bounds(), &mut shared);
                if (shared[index] - center.shared[index]).abs() < 0.25 * way[index] {
                    shared = &center.shared - &way * (2.0 * side);
                    admit(objective, &objective.setup.bounds(), &mut shared);
                }
                (
                    shared[index] - center.shared[index],
                    trend.costs(&shared, &Vec::from_iter(center.local.iter().enumerate())),
                )
            });
            // The slope and curvature of each recording's parabola.
            let parabolas = Vec::from_iter((0..held.len()).map(|i| {
                let (left, right) = ((below[i] - middle[i]) / a, (above[i] - middle[i]) / b);
                ((left * b - right * a) / (b - a), 2.0 * (right - left) / (b - a))
            }));
            let (slope, curvature) = parabolas.iter().fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
            let least = -slope / curvature;
            let error = parabolas.iter().map(|own| (own.0 + own.1 * least).powi(2)).sum::<f64>().sqrt() / curvature;
            // The curvature may be that of a bump too. By Fieller's theorem there is no interval unless it is clearly positive.
            let (reach, mean) = (student_reach(held.len() as f64 - 1.0), curvature / held.len() as f64);
            let doubt = reach * parabolas.iter().map(|own| (own.1 - mean).powi(2)).sum::<f64>().sqrt() / curvature;
            let half = reach * error / (1.0 - doubt * doubt).sqrt();
            let ends = if half >= 0.0 { [least - half, least + half] } else { [f64::NEG_INFINITY, f64::INFINITY] };
            let ((min, max), value) = (objective.setup.parameters[index].bounds, center.shared[index]);
            let ends = ends.map(|end| end.clamp(min - value, max - value));
            (ends, half >= 0.0 && ends.iter().all(|end| end.abs() <= 2.0 * a.abs().max(b.abs())))
        };
        // A parabola says nothing far beyond its points, so they move out until they show the cost rising.
        let widened = |&index: &usize| {
            let within = |doublings: i32| ends(index, TREND_SPAN * 2.0_f64.powi(doublings));
            let near = (0..TREND_DOUBLINGS).map(within).find(|(_, is_near)| *is_near);
            near.unwrap_or_else(|| within(TREND_DOUBLINGS)).0
        };
        tested.iter().map(widened).collect()
    }
}
