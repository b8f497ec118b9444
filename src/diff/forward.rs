//! Forward mode: one function of dual numbers, evaluated along any number of directions.

use std::ops::Range;

use ndarray::{Array2, s};
use num_dual::Dual64;
use rayon::prelude::*;

use crate::error::Result;
use crate::math::{Lanes, Real};
use crate::{Params, Quantity, Scene, State, perturb};

/// The widths of a pass, besides one. Each compiles the whole step again, so there are few.
pub(crate) const NARROW: usize = 4;
pub(crate) const WIDE: usize = 16;

/// A function whose Jacobian is wanted.
pub(super) trait Differentiable: Sync {
    /// The outputs when each input is moved by its amount. The amounts are zeros that carry tangents.
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>>;
}

/// A dual number whose directions are counted.
trait Directions: Real {
    /// Zero, with a unit tangent in `lane`.
    fn seed(lane: usize) -> Self;
    fn tangent(self, lane: usize) -> f64;
}

impl Directions for Dual64 {
    fn seed(_lane: usize) -> Self {
        Self::new(0.0, 1.0)
    }
    fn tangent(self, _lane: usize) -> f64 {
        self.eps
    }
}

impl<const N: usize> Directions for Lanes<N> {
    fn seed(lane: usize) -> Self {
        Self::variable(0.0, lane)
    }
    fn tangent(self, lane: usize) -> f64 {
        self.tangent[lane]
    }
}

/// The Jacobian, a row for each output. Passes run in parallel, and are cut the same way for any thread count.
pub(super) fn jacobian(function: &impl Differentiable, outputs: usize, inputs: usize) -> Result<Array2<f64>> {
    let passes: Vec<Range<usize>> = (0..inputs).step_by(WIDE).map(|first| first..inputs.min(first + WIDE)).collect();
    let evaluate = |columns: &Range<usize>| match columns.len() {
        1 => pass::<Dual64>(function, inputs, columns),
        2..=NARROW => pass::<Lanes<NARROW>>(function, inputs, columns),
        _ => pass::<Lanes<WIDE>>(function, inputs, columns),
    };
    let blocks: Vec<Result<Array2<f64>>> = passes.par_iter().map(evaluate).collect();
    let mut matrix = Array2::zeros((outputs, inputs));
    for (columns, block) in passes.into_iter().zip(blocks) {
        matrix.slice_mut(s![.., columns]).assign(&block?);
    }
    Ok(matrix)
}

fn pass<T: Directions>(function: &impl Differentiable, inputs: usize, columns: &Range<usize>) -> Result<Array2<f64>> {
    let amount = |input| if columns.contains(&input) { T::seed(input - columns.start) } else { T::constant(0.0) };
    let outputs = function.evaluate(&Vec::from_iter((0..inputs).map(amount)))?;
    Ok(Array2::from_shape_fn((outputs.len(), columns.len()), |(row, lane)| outputs[row].tangent(lane)))
}

/// The scene's parameters and state, with each quantity moved by its amount.
pub(super) fn moved<T: Real>(scene: &Scene, quantities: &[Quantity], amounts: &[T]) -> Result<(Params<T>, State<T>)> {
    let (mut params, mut state) = (scene.params.cast(), scene.state.cast());
    let amounts: Vec<(Quantity, T)> = quantities.iter().cloned().zip(amounts.iter().copied()).collect();
    perturb(&scene.model, &mut params, &mut state, &amounts)?;
    // A nudge is not a fresh start: the steps that follow must take the branches of the plain run.
    state.memory.clone_from(&scene.state.memory);
    Ok((params, state))
}
