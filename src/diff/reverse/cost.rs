//! What a reverse sweep differentiates.

use ndarray::ArrayView2;

use crate::error::{Result, input_error};
use crate::{Model, Quantity};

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

/// What a framework's own tape asks of a sweep.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seeds<'a> {
    /// For each instant, weights on its `qpos`, `qvel` and activations, which add to the cost.
    pub states: Option<ArrayView2<'a, f64>>,
    /// Whether the derivatives are by values that are assigned. A bare contact property then acts only where it counts.
    pub are_assigned: bool,
}

/// A whole cost.
pub(crate) struct Terms<'a> {
    /// In the order of their steps.
    sorted: Vec<&'a Term>,
    pub seeds: Seeds<'a>,
}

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
        Ok(Self { sorted, seeds: Seeds::default() })
    }

    /// The terms of one instant. It is asked at every one, so it must be quick.
    pub(super) fn at(&self, step: usize) -> &[&'a Term] {
        let rest = &self.sorted[self.sorted.partition_point(|term| term.step < step)..];
        &rest[..rest.iter().take_while(|term| term.step == step).count()]
    }
}
