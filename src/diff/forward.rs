//! Forward mode: one function of dual numbers, evaluated along any number of directions.

use std::ops::Range;

use ndarray::{Array2, s};
use rayon::prelude::*;

use crate::error::Result;
use crate::math::{PACK, Pack, Real};
use crate::{Params, Quantity, Scene, State, perturb};

/// A function whose Jacobian is wanted.
pub(super) trait Differentiable: Sync {
    /// The outputs when each input is moved by its amount. The amounts are zeros that carry tangents.
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>>;
}

/// The Jacobian, a row for each output. Passes run in parallel, and are cut the same way for any thread count.
pub(super) fn jacobian(function: &impl Differentiable, outputs: usize, inputs: usize) -> Result<Array2<f64>> {
    let passes: Vec<Range<usize>> = (0..inputs).step_by(PACK).map(|first| first..inputs.min(first + PACK)).collect();
    let blocks: Vec<Result<Array2<f64>>> = passes.par_iter().map(|columns| pass(function, inputs, columns)).collect();
    let mut matrix = Array2::zeros((outputs, inputs));
    for (columns, block) in passes.into_iter().zip(blocks) {
        matrix.slice_mut(s![.., columns]).assign(&block?);
    }
    Ok(matrix)
}

fn pass(function: &impl Differentiable, inputs: usize, columns: &Range<usize>) -> Result<Array2<f64>> {
    let amount = |input: usize| Pack::variable(0.0, input.wrapping_sub(columns.start));
    let outputs = function.evaluate(&Vec::from_iter((0..inputs).map(amount)))?;
    Ok(Array2::from_shape_fn((outputs.len(), columns.len()), |(row, lane)| outputs[row].tangent[lane]))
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
