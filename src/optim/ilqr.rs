//! iLQR with control limits (Tassa, Mansard and Todorov, 2014), over stages of any size.
//!
//! A backward pass minimises the quadratic model stage by stage, within the bounds, and leaves a step and a feedback
//! for each. Trial runs follow that policy, so an unstable system stays near the run that was linearised.

use argmin::core::{Error, KV, Problem, Solver, TerminationStatus};
use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2, s};

use super::box_qp::{BoxSolution, minimize_in_box};
use super::descent::{Descent, Position, Stall, unless_stopped, unpack};
use crate::error::Result;

/// The damping at the start, as a share of the cost for a move of length one, and the range that it keeps to.
const FIRST_DAMPING: f64 = 1.0;
const DAMPING_RANGE: [f64; 2] = [1e-9, 1e12];

/// The damping of a policy that is wanted for its feedback.
const HOLDING_DAMPING: f64 = 1e-2;

/// The lengths that are tried, each with the factor on the damping if it is the one to succeed.
const TRIALS: [(f64, f64); 4] = [(1.0, 0.25), (0.5, 1.0), (0.2, 2.5), (0.05, 6.0)];

/// The factor on the damping if none does.
const RETREAT: f64 = 30.0;

/// The share of the promised fall that a step must deliver.
const ARMIJO: f64 = 1e-3;

/// The iterations over which progress is judged.
const WINDOW: usize = 8;

/// The model of one stage, in its columns: the state that it starts from, what is carried in, and its own decisions.
pub(crate) struct StageModel {
    /// The next state, without what is carried.
    pub dynamics: Array2<f64>,
    /// The columns that are carried on, as they are.
    pub kept: Vec<usize>,
    /// Where its own decisions are in the problem's vector.
    pub entries: Vec<usize>,
    pub gradient: Array1<f64>,
    pub hessian: Array2<f64>,
}

/// How a stage changes its decisions: by a step, and in answer to the change of its state and of what is carried in.
pub(crate) struct Policy {
    pub step: Array1<f64>,
    pub feedback: Array2<f64>,
}

/// A problem that is a chain of stages.
pub(crate) trait Staged: Descent {
    fn linearize(&self, point: &Self::Point) -> Result<Vec<StageModel>>;
    /// The run that follows a policy around `nominal`, with its steps times `length`.
    fn follow(&self, nominal: &Self::Point, policy: &[Policy], length: f64) -> Option<Self::Point>;
}

pub(crate) struct Ilqr {
    damping: f64,
    policy: Vec<Policy>,
    stall: Stall,
}

impl Ilqr {
    /// It stops when the cost falls by less than this share of itself in an iteration.
    pub fn new(tolerance: f64) -> Self {
        Self { damping: FIRST_DAMPING, policy: Vec::new(), stall: Stall::new(tolerance, WINDOW) }
    }

    /// The last policy whose feedback is worth having; empty if there was none.
    pub fn into_policy(self) -> Vec<Policy> {
        self.policy
    }

    /// A better point, with the damping raised until one is found or none is promised.
    fn search<O: Staged>(&mut self, problem: &O, point: &O::Point, stages: &[StageModel]) -> Option<(O::Point, f64)> {
        let (merit, mut may_loosen) = (problem.merit(point), true);
        while self.damping <= DAMPING_RANGE[1] && !problem.is_stopped() {
            let damping = self.damping * self.stall.size(merit);
            let Some((policy, promised)) = backward(problem, problem.place(point), stages, damping) else {
                (self.damping, may_loosen) = (self.damping * RETREAT, false);
                continue;
            };
            if promised <= self.stall.least_gain(merit) {
                // On a plateau it may be the damping alone that promises so little.
                if !may_loosen || self.damping <= DAMPING_RANGE[0] {
                    return None;
                }
                self.damping /= RETREAT;
                continue;
            }
            for (length, factor) in TRIALS {
                let reached = problem.follow(point, &policy, length).map(|new| (problem.merit(&new), new));
                if let Some((reached, new)) = reached.filter(|(new, _)| merit - new > ARMIJO * length * promised) {
                    let is_poor = merit - reached < 0.25 * length * promised;
                    self.damping =
                        (self.damping * if is_poor { factor.max(1.0) } else { factor }).max(DAMPING_RANGE[0]);
                    self.policy = policy;
                    return Some((new, reached));
                }
            }
            (self.damping, may_loosen) = ((self.damping * RETREAT).max(1e-5), false);
        }
        None
    }
}

/// A lightly damped policy that holds a run near this point, if there is one.
pub(crate) fn policy_around<O: Staged>(problem: &O, point: &O::Point) -> Option<Vec<Policy>> {
    let damping = HOLDING_DAMPING * problem.merit(point).abs().max(f64::MIN_POSITIVE.sqrt());
    Some(backward(problem, problem.place(point), &problem.linearize(point).ok()?, damping)?.0)
}

/// The best policy for the damped model, and the fall that it promises. None if that model is not convex or finite.
fn backward(problem: &impl Descent, x: &[f64], stages: &[StageModel], damping: f64) -> Option<(Vec<Policy>, f64)> {
    let (space, mut policies, mut promised) = (problem.space(), Vec::with_capacity(stages.len()), 0.0);
    // The gradient and the Hessian of the cost to go.
    let mut rest: Option<(Array1<f64>, Array2<f64>)> = None;
    for stage in stages.iter().rev() {
        let (mut gradient, mut hessian) = (stage.gradient.clone(), stage.hessian.clone());
        if let Some((slope, curvature)) = &rest {
            let mut map = Array2::zeros((slope.len(), gradient.len()));
            map.slice_mut(s![..stage.dynamics.nrows(), ..]).assign(&stage.dynamics);
            stage.kept.iter().enumerate().for_each(|(row, &column)| map[(stage.dynamics.nrows() + row, column)] = 1.0);
            gradient += &map.t().dot(slope);
            hessian += &map.t().dot(&curvature.dot(&map));
        }
        let (own, given) = (stage.entries.len(), gradient.len() - stage.entries.len());
        let mut local = DMatrix::from_fn(own, own, |i, j| hessian[(given + i, given + j)]);
        stage.entries.iter().enumerate().for_each(|(i, &entry)| local[(i, i)] += damping * space.metric[entry]);
        let slope = DVector::from_fn(own, |i, _| gradient[given + i]);
        let room = |&entry: &usize| (space.bounds[entry].0 - x[entry], space.bounds[entry].1 - x[entry]);
        let BoxSolution { x: step, free, factor } =
            minimize_in_box(&local, &slope, &Vec::from_iter(stage.entries.iter().map(room)))?;
        promised -= step.dot(&(slope + &local * &step * 0.5));

        let gains = factor.solve(&DMatrix::from_fn(free.len(), given, |i, j| -hessian[(given + free[i], j)]));
        let mut policy = Policy { step: step.iter().copied().collect(), feedback: Array2::zeros((own, given)) };
        for (i, &row) in free.iter().enumerate() {
            policy.feedback.row_mut(row).iter_mut().zip(gains.row(i).iter()).for_each(|(slot, gain)| *slot = *gain);
        }
        let coupling = hessian.slice(s![..given, given..]);
        let curvature = &hessian.slice(s![..given, ..given]) + &coupling.dot(&policy.feedback);
        rest = Some((&gradient.slice(s![..given]) + &coupling.dot(&policy.step), (&curvature + &curvature.t()) * 0.5));
        policies.push(policy);
    }
    policies.reverse();
    promised.is_finite().then_some((policies, promised))
}

impl<O: Staged> Solver<O, Position<O::Point>> for Ilqr {
    fn name(&self) -> &str {
        "iLQR"
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<O>,
        state: Position<O::Point>,
    ) -> Result<(Position<O::Point>, Option<KV>), Error> {
        let (problem, point) = unpack(problem, &state)?;
        let stages = unless_stopped(problem, problem.linearize(&point))?;
        let Some((point, merit)) = stages.and_then(|stages| self.search(problem, &point, &stages)) else {
            self.stall.give_up(problem);
            return Ok((state.cost(problem.merit(&point)), None));
        };
        self.stall.note(merit);
        Ok((state.param(point).cost(merit), None))
    }

    fn terminate(&mut self, _: &Position<O::Point>) -> TerminationStatus {
        self.stall.status()
    }
}
