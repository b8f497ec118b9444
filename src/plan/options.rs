//! How a task is solved.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::error::{Result, input_error};
use crate::stop::Stop;

/// More restarts than anyone would wait for.
const MOST_RESTARTS: usize = 10_000;

/// The smoothing to start from, unless the scene is too small for it (m).
const SMOOTHING: f64 = 1e-3;

/// The method that minimises the cost. An augmented Lagrangian around it meets the constraints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// iLQR, unless the state is too large for its matrices. If that stalls short of a goal, sampling looks further.
    #[default]
    Auto,
    /// iLQR with control limits, on the step Jacobians.
    Ilqr,
    /// Bounded L-BFGS, on reverse-mode gradients.
    Lbfgs,
    /// The same L-BFGS on finite differences, which take one run for each unknown. It is there to compare with.
    LbfgsDifferences,
    /// The cross-entropy method first, and then as [`Auto`](Self::Auto).
    Sampling,
}

impl Method {
    /// Every method, with its word in a task file.
    pub(crate) const WORDS: [(&str, Self); 5] = [
        ("auto", Self::Auto),
        ("ilqr", Self::Ilqr),
        ("lbfgs", Self::Lbfgs),
        ("lbfgs-differences", Self::LbfgsDifferences),
        ("sampling", Self::Sampling),
    ];
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::WORDS.iter().find(|(_, method)| method == self).map_or("", |(word, _)| word))
    }
}

impl std::str::FromStr for Method {
    type Err = crate::Error;

    fn from_str(word: &str) -> Result<Self> {
        let hint = || crate::error::suggest(word, Self::WORDS.map(|(word, _)| word));
        let known = Self::WORDS.iter().find(|(own, _)| own.eq_ignore_ascii_case(word));
        known.map(|&(_, method)| method).ok_or_else(|| input_error!("there is no method `{word}`; {}", hint()))
    }
}

/// One iteration of a solve.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlanProgress {
    /// Which of the attempts that run side by side it belongs to.
    pub attempt: usize,
    /// How many iterations that attempt has taken.
    pub iterations: usize,
    /// The smoothing under which the next two were found (m).
    pub smoothing: f64,
    /// The cost.
    pub cost: f64,
    /// The most by which a constraint is missed.
    pub max_violation: f64,
}

pub(super) type Listener = Arc<dyn Fn(&PlanProgress) + Send + Sync>;

/// How a [`Task`](crate::Task) is solved.
#[derive(Clone)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The method.
    pub method: Method,
    /// The most iterations of an attempt on the exact physics; 1000 by default. Each level of smoothing gets a share.
    pub max_iterations: usize,
    /// By how much a constraint may be missed, in its own unit; 1e-4 by default.
    pub tolerance: f64,
    /// The smoothing to start from (m). Zero keeps to the exact physics. Unless it is set, it is 1e-3 or a fiftieth of the
    /// median radius of the moving geoms, whichever is less.
    pub smoothing: f64,
    /// Above zero, the attempts that would be smoothed keep the motion exact, and start from this smoothing of the
    /// derivatives alone (m).
    pub gradient_smoothing: f64,
    /// The most choices that sampling tries; 2000 by default. Zero turns it off.
    pub samples: usize,
    /// Further attempts, from random changes of the guess; none by default.
    pub restarts: usize,
    /// The seed of those changes, and of the samples.
    pub seed: u64,
    pub(super) listener: Option<Listener>,
    pub(super) stop: Stop,
    is_smoothing_set: bool,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            max_iterations: 1000,
            tolerance: 1e-4,
            smoothing: SMOOTHING,
            gradient_smoothing: 0.0,
            samples: 2000,
            is_smoothing_set: false,
            restarts: 0,
            seed: 0,
            listener: None,
            stop: Stop::default(),
        }
    }
}

impl fmt::Debug for PlanOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PlanOptions");
        fields.field("method", &self.method).field("max_iterations", &self.max_iterations);
        fields.field("tolerance", &self.tolerance).field("smoothing", &self.smoothing);
        fields.field("gradient_smoothing", &self.gradient_smoothing).field("samples", &self.samples);
        fields.field("restarts", &self.restarts).field("seed", &self.seed).finish_non_exhaustive()
    }
}

crate::model::setters!(PlanOptions {
    method: Method,
    max_iterations: usize,
    tolerance: f64,
    gradient_smoothing: f64,
    samples: usize,
    restarts: usize,
    seed: u64,
});

impl PlanOptions {
    /// Sets [`smoothing`](#structfield.smoothing).
    #[must_use]
    pub fn smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, is_smoothing_set: true, ..self }
    }

    /// Whether the smoothing is left to the solve.
    pub(super) fn is_smoothing_chosen(&self) -> bool {
        !self.is_smoothing_set && self.smoothing == SMOOTHING
    }

    /// Has `listener` called after each iteration, from any thread.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(&PlanProgress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Ends the solve with its best plan so far once `flag` is set.
    #[must_use]
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: Stop(Some(flag)), ..self }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.is_set()
    }

    /// Refuses a value that is out of range.
    pub(crate) fn check(&self) -> Result<()> {
        let Self { tolerance, restarts, .. } = *self;
        let wrong = [self.smoothing, self.gradient_smoothing].into_iter().find(|own| !(0.0..=1.0).contains(own));
        if let Some(smoothing) = wrong {
            return Err(input_error!("smoothing is {smoothing}; give a length from 0 to 1 m, such as 1e-3"));
        }
        match () {
            () if !(tolerance > 0.0 && tolerance.is_finite()) => {
                Err(input_error!("the tolerance is {tolerance}; give a positive number, such as 1e-4"))
            }
            () if restarts > MOST_RESTARTS => {
                Err(input_error!("{restarts} restarts are too many; the most is {MOST_RESTARTS}"))
            }
            () => Ok(()),
        }
    }
}
