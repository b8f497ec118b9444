//! What a reverse sweep differentiates.

use crate::error::{Result, input_error};
use crate::{Model, Params, Quantity, Real, State, Workspace, read};

/// A sum of functions of the state at some instants of a run. Instant `k` comes after `k` steps.
pub(crate) trait Cost {
    /// Whether anything is added at this instant. It is asked at every one, so it must be quick.
    fn acts_at(&self, step: usize) -> bool;

    /// What is added at this instant.
    fn evaluate<T: Real>(
        &self,
        step: usize,
        model: &Model,
        params: &Params<T>,
        state: &State<T>,
        work: &mut Workspace<T>,
    ) -> Result<T>;
}

/// One part of a cost: a weight times a quantity, read at one instant of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Term {
    /// The number of steps after which it is read; 0 is the start, as given. Each instant but the last has the
    /// inputs of the step that follows it, and a contact force is that of the step before.
    pub step: usize,
    /// What is read.
    pub of: Quantity,
    /// What it is multiplied by.
    pub weight: f64,
}

impl Term {
    /// `weight` times the value of `of` after `step` steps.
    pub fn new(step: usize, of: Quantity, weight: f64) -> Self {
        Self { step, of, weight }
    }
}

/// Terms, in the order of their steps.
pub(crate) struct Terms<'a>(Vec<&'a Term>);

impl<'a> Terms<'a> {
    /// Refuses terms that do not belong to a run of this model and length.
    pub fn new(model: &Model, steps: usize, terms: &'a [Term]) -> Result<Self> {
        for Term { step, of, weight } in terms {
            of.check_model(model)?;
            if *step > steps {
                return Err(input_error!(
                    "the cost reads `{of}` after {step} steps, and the run has {steps}; lengthen the run"
                ));
            }
            if !weight.is_finite() {
                return Err(input_error!("the weight of `{of}` at step {step} is {weight}; give a finite number"));
            }
        }
        let mut sorted = Vec::from_iter(terms);
        sorted.sort_by_key(|term| term.step);
        Ok(Self(sorted))
    }

    fn at(&self, step: usize) -> impl Iterator<Item = &Term> {
        let first = self.0.partition_point(|term| term.step < step);
        self.0[first..].iter().copied().take_while(move |term| term.step == step)
    }
}

impl Cost for Terms<'_> {
    fn acts_at(&self, step: usize) -> bool {
        self.at(step).next().is_some()
    }

    fn evaluate<T: Real>(
        &self,
        step: usize,
        model: &Model,
        params: &Params<T>,
        state: &State<T>,
        work: &mut Workspace<T>,
    ) -> Result<T> {
        let values = read(model, params, state, work, &Vec::from_iter(self.at(step).map(|term| term.of.clone())))?;
        Ok(self.at(step).zip(values).fold(T::zero(), |sum, (term, value)| sum + value * term.weight))
    }
}
