//! How a fit is made, and how it tells of its progress.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Unknown;
use super::farm::Farm;
use crate::Quantity;
use crate::error::{Result, input_error};
use crate::stop::Stop;

pub(super) type Listener = Arc<dyn Fn(&FitProgress) + Send + Sync>;

/// How a fit is made.
#[derive(Clone)]
#[non_exhaustive]
pub struct FitOptions {
    /// Whether a velocity is fitted even where its position or orientation is recorded. Off by default, since such
    /// velocities are usually derived from the poses, and lag.
    pub use_velocities: bool,
    /// Whether each row was measured before its own inputs were applied, as in a loop that reads and then commands. Off by
    /// default. It matters only to a column that follows an input at once, such as an actuator's force.
    pub read_before_command: bool,
    /// The most iterations on whole recordings; 100 by default.
    pub max_iterations: usize,
    /// The share of the recordings that is kept back to test the fit on; none by default.
    pub holdout: f64,
    pub(super) noise: Vec<(Quantity, f64)>,
    pub(super) candidates: Vec<Unknown>,
    pub(super) listener: Option<Listener>,
    pub(super) stop: Stop,
    /// Where its runs are made, if not here.
    pub(crate) farm: Option<Arc<dyn Farm>>,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self {
            use_velocities: false,
            read_before_command: false,
            max_iterations: 100,
            holdout: 0.0,
            noise: Vec::new(),
            candidates: Vec::new(),
            listener: None,
            stop: Stop::default(),
            farm: None,
        }
    }
}

impl fmt::Debug for FitOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FitOptions");
        fields.field("use_velocities", &self.use_velocities).field("max_iterations", &self.max_iterations);
        fields
            .field("read_before_command", &self.read_before_command)
            .field("holdout", &self.holdout)
            .field("noise", &self.noise)
            .field("candidates", &self.candidates)
            .finish_non_exhaustive()
    }
}

crate::model::setters!(FitOptions {
    use_velocities: bool,
    read_before_command: bool,
    max_iterations: usize,
    holdout: f64
});

impl FitOptions {
    /// States the standard deviation of a column's noise, which is otherwise estimated for each unit.
    ///
    /// Any column of an orientation stands for all of it, in radians about each axis.
    #[must_use]
    pub fn noise(mut self, column: Quantity, deviation: f64) -> Self {
        self.noise.retain(|(known, _)| known.target != column.target);
        self.noise.push((column, deviation));
        self
    }

    /// Adds something that is fitted only if that predicts data kept back clearly better.
    ///
    /// Each half of the recordings is fitted and tested on the other half, with it and without. So `n` candidates take up to
    /// `4 n` further fits, each of half the data.
    #[must_use]
    pub fn candidate(mut self, unknown: Unknown) -> Self {
        self.candidates.push(unknown);
        self
    }

    /// Has `listener` called at the start of each stage and after each iteration.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(&FitProgress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Ends the fit with an error once `flag` is set.
    #[must_use]
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: Stop(Some(flag)), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.max_iterations == 0 {
            return Err(input_error!("a fit needs at least one iteration; allow more"));
        }
        if !(0.0..1.0).contains(&self.holdout) {
            return Err(input_error!("the holdout is {}; give a share from 0 to under 1, such as 0.2", self.holdout));
        }
        match self.noise.iter().find(|(_, deviation)| !(deviation.is_normal() && *deviation > 0.0)) {
            Some((column, bad)) => Err(input_error!("the noise of `{column}` is {bad}; give a positive number")),
            None => Ok(()),
        }
    }
}

/// The stages of a fit. A fit that ends poorly may go through them again, from another guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FitStage {
    /// Short windows with their starts held. Its values are biased, and only bring the fit near.
    WarmUp,
    /// Whole recordings with their starts held. It is left out where they are few, or have no impacts.
    StartsHeld,
    /// Whole recordings at a longer timestep. It is left out where it would save little.
    Coarse,
    /// Whole recordings at the scene's timestep.
    Final,
    /// The starts of the recordings that were kept back.
    Holdout,
    /// Recordings in segments. It follows the warm-up where a run cannot follow some recording to its end.
    Segments,
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FitProgress<'a> {
    /// The stage that is running.
    pub stage: FitStage,
    /// How many iterations of it are done.
    pub iterations: usize,
    /// The parameters so far, in the order in which they were asked for.
    pub values: &'a [f64],
}
