//! What the solvers of bounded problems ask of a problem, and when they stop.

use argmin::core::{IterState, TerminationReason, TerminationStatus};

use crate::error::Result;

/// argmin's state for these solvers. Each iteration lowers the cost, so the last point is the best.
pub(crate) type Position<P> = IterState<P, (), (), (), (), f64>;

/// The vectors that a problem is defined on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Space {
    /// The lowest and highest value of each entry.
    pub bounds: Vec<(f64, f64)>,
    /// The weight of each entry in the squared length of a move. A length of one is bold.
    pub metric: Vec<f64>,
}

impl Space {
    pub fn clamp(&self, x: &mut [f64]) {
        x.iter_mut().zip(&self.bounds).for_each(|(x, &(min, max))| *x = x.clamp(min, max));
    }
}

/// A function to minimise within bounds.
pub(crate) trait Descent {
    /// A vector with all that was found in evaluating it.
    type Point: Clone;

    fn space(&self) -> &Space;
    fn place<'a>(&self, point: &'a Self::Point) -> &'a [f64];
    /// None where the function has no value.
    fn evaluate(&self, x: &[f64]) -> Option<Self::Point>;
    fn merit(&self, point: &Self::Point) -> f64;
    fn gradient(&self, point: &Self::Point) -> Result<Vec<f64>>;
    /// Whether the caller wants what there is now.
    fn is_stopped(&self) -> bool;
}

/// Tells when a cost has stopped falling. A cost with kinks may creep for ever with a large gradient, so only its
/// fall can be trusted.
#[derive(Clone, Debug)]
pub(super) struct Stall {
    /// The fall in an iteration, as a share of the cost, that counts as none.
    tolerance: f64,
    /// The iterations over which that fall is averaged.
    window: usize,
    merits: Vec<f64>,
    pub ending: Option<TerminationReason>,
}

impl Stall {
    pub fn new(tolerance: f64, window: usize) -> Self {
        Self { tolerance, window, merits: Vec::new(), ending: None }
    }

    /// The size of the cost, which a fall is measured by. One that passes through zero keeps some of its first size.
    pub fn size(&self, merit: f64) -> f64 {
        merit.abs().max(1e-18 * self.merits.first().map_or(0.0, |first| first.abs())).max(f64::MIN_POSITIVE.sqrt())
    }

    /// The fall that is not worth a trial.
    pub fn least_gain(&self, merit: f64) -> f64 {
        1e-3 * self.tolerance * self.size(merit)
    }

    pub fn note(&mut self, merit: f64) {
        self.merits.push(merit);
        let earlier = self.merits.iter().rev().nth(self.window);
        if earlier.is_some_and(|earlier| earlier - merit <= self.window as f64 * self.tolerance * self.size(merit)) {
            self.ending = Some(TerminationReason::SolverConverged);
        }
    }

    /// Ends the solve where no step is found.
    pub fn give_up(&mut self, problem: &impl Descent) {
        let reason =
            if problem.is_stopped() { TerminationReason::Interrupt } else { TerminationReason::SolverConverged };
        self.ending = Some(reason);
    }

    pub fn status(&self) -> TerminationStatus {
        self.ending.clone().map_or(TerminationStatus::NotTerminated, TerminationStatus::Terminated)
    }
}

/// None for work that failed because the caller wants what there is now.
pub(super) fn unless_stopped<T>(problem: &impl Descent, result: Result<T>) -> Result<Option<T>> {
    if problem.is_stopped() { Ok(None) } else { result.map(Some) }
}

/// The problem and the point that argmin's executor holds.
pub(super) fn unpack<'a, O, P: Clone>(
    problem: &'a mut argmin::core::Problem<O>,
    state: &Position<P>,
) -> Result<(&'a mut O, P), argmin::core::Error> {
    problem.problem.as_mut().zip(state.param.clone()).ok_or_else(|| argmin::core::Error::msg("no start was given"))
}
