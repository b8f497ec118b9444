//! Draws values of parameters that are as likely as a fit says.

use nalgebra::DMatrix;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};

use super::Fit;
use crate::Quantity;
use crate::model::quantity::Domain;

/// The half width of a 95% interval, in standard deviations.
const WIDTH: f64 = 1.959964;

/// A positive quantity keeps at least this share of its value.
const LEAST_SHARE: f64 = 1e-3;

/// A fitted parameter of a scene, with its place among all those of the fit and its 95% interval.
pub(crate) struct Known {
    pub index: usize,
    pub quantity: Quantity,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
}

/// The symmetric root of a matrix to a power, without its directions that are zero up to rounding.
fn root(matrix: DMatrix<f64>, power: f64) -> DMatrix<f64> {
    let eigen = matrix.symmetric_eigen();
    let roots = eigen.eigenvalues.map(|own| if own > 1e-12 { own.powf(power) } else { 0.0 });
    &eigen.eigenvectors * DMatrix::from_diagonal(&roots) * eigen.eigenvectors.transpose()
}

/// So many sets of values. `correlation` takes two places in the fit.
pub(crate) fn draw(
    known: &[Known],
    correlation: impl Fn(usize, usize) -> Option<f64>,
    count: usize,
    seed: u64,
) -> Vec<Vec<(Quantity, f64)>> {
    let (size, pairs, mut random) = (known.len(), count / 2, ChaCha8Rng::seed_from_u64(seed));
    let mut normal = DMatrix::<f64>::from_fn(size, pairs, |_, _| StandardNormal.sample(&mut random));
    if size > 0 && pairs > 0 {
        // So few draws would seldom have the right spread by chance. With too few to span every direction, each
        // parameter alone gets its own.
        let scatter = &normal * normal.transpose() * (2.0 / count as f64);
        let whitening = if pairs >= size { root(scatter, -0.5) } else { DMatrix::identity(size, size) };
        let entry =
            |i: usize, j: usize| if i == j { 1.0 } else { correlation(known[i].index, known[j].index).unwrap_or(0.0) };
        normal = root(DMatrix::from_fn(size, size, entry), 0.5) * whitening * normal;
        normal.row_iter_mut().for_each(|mut row| row /= row.norm() * (2.0 / count as f64).sqrt());
    }
    let one = |index: usize| {
        Vec::from_iter(known.iter().enumerate().map(|(row, Known { quantity, value, interval, .. })| {
            let deviation = if index / 2 < pairs { normal[(row, index / 2)] * [1.0, -1.0][index % 2] } else { 0.0 };
            let end = interval.map_or(*value, |ends| ends[usize::from(deviation > 0.0)]);
            let (least, most) = quantity.domain().bounds();
            let least = if quantity.domain() == Domain::Positive { LEAST_SHARE * value } else { least };
            (quantity.clone(), (value + deviation * (end - value).abs() / WIDTH).max(least).min(most))
        }))
    };
    (0..count).map(one).collect()
}

impl Fit {
    /// So many sets of values of the scene's parameters, which scatter as the fit's intervals and correlations say. Each
    /// can be a [scenario](crate::Task::add_scenario).
    ///
    /// They come in opposite pairs, and an odd one is the fit itself. From two for each parameter, their correlations are
    /// exactly the fit's. A parameter without an interval keeps its value.
    pub fn draw(&self, count: usize, seed: u64) -> Vec<Vec<(Quantity, f64)>> {
        let known = Vec::from_iter(self.parameters.iter().enumerate().filter_map(|(index, own)| {
            Some(Known { index, quantity: own.quantity.clone()?, value: own.value, interval: own.interval })
        }));
        draw(&known, |i, j| self.correlations[i][j], count, seed)
    }
}
