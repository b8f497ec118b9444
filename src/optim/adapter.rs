//! What hands a fit or a task to argmin's own solvers, which know no bounds.

use argmin::core::Error;
use argmin_math::{ArgminDot, ArgminInv, ArgminTranspose};
use nalgebra::{DMatrix, DVector};

use crate::error::{Result, input_error};

/// A Jacobian, with the algebra that argmin's Gauss-Newton solvers ask for.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseMatrix(
    /// A row for each residual, and a column for each variable.
    pub DMatrix<f64>,
);

impl ArgminTranspose<Self> for DenseMatrix {
    fn t(self) -> Self {
        Self(self.0.transpose())
    }
}

impl ArgminInv<Self> for DenseMatrix {
    fn inv(&self) -> Result<Self, Error> {
        let inverse = self.0.is_square().then(|| self.0.clone().try_inverse()).flatten();
        inverse.map(Self).ok_or_else(|| Error::msg("the matrix has no inverse; some variable has no influence"))
    }
}

impl ArgminDot<Self, Self> for DenseMatrix {
    fn dot(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0)
    }
}

impl ArgminDot<Vec<f64>, Vec<f64>> for DenseMatrix {
    fn dot(&self, other: &Vec<f64>) -> Vec<f64> {
        (&self.0 * DVector::from_column_slice(other)).data.into()
    }
}

/// A function within bounds. Beyond them it is taken at the nearest point within, with one more residual for each
/// variable that leads a solver back.
pub(crate) trait Bounded {
    /// For each variable: its lowest and highest value, and the size of a bold move.
    fn ranges(&self) -> Vec<(f64, f64, f64)>;

    fn residuals(&self, x: &[f64]) -> Result<Vec<f64>>;

    fn slopes(&self, x: &[f64]) -> Result<DMatrix<f64>>;

    fn value(&self, x: &[f64]) -> Result<f64>;

    fn value_slopes(&self, x: &[f64]) -> Result<Vec<f64>>;

    /// The nearest point within the bounds, and each variable's residual with its slope.
    fn confine(&self, x: &[f64]) -> Result<(Vec<f64>, Vec<[f64; 2]>)> {
        let ranges = self.ranges();
        if x.len() != ranges.len() || !x.iter().all(|x| x.is_finite()) {
            return Err(input_error!("a point needs {} finite numbers, as the guess has; this is {x:?}", ranges.len()));
        }
        let each = x.iter().zip(ranges).map(|(&x, (min, max, scale))| {
            let within = x.clamp(min, max);
            (within, [(x - within) / scale, f64::from(x != within) / scale])
        });
        Ok(each.unzip())
    }
}

pub(crate) fn cost(problem: &impl Bounded, x: &[f64]) -> Result<f64> {
    let (within, beyond) = problem.confine(x)?;
    Ok(problem.value(&within)? + beyond.iter().map(|[excess, _]| 0.5 * excess * excess).sum::<f64>())
}

pub(crate) fn gradient(problem: &impl Bounded, x: &[f64]) -> Result<Vec<f64>> {
    let (within, beyond) = problem.confine(x)?;
    let each = problem.value_slopes(&within)?.into_iter().zip(beyond);
    Ok(each.map(|(inside, [excess, slope])| if slope == 0.0 { inside } else { excess * slope }).collect())
}

pub(crate) fn residuals(problem: &impl Bounded, x: &[f64]) -> Result<Vec<f64>> {
    let (within, beyond) = problem.confine(x)?;
    Ok(problem.residuals(&within)?.into_iter().chain(beyond.iter().map(|[excess, _]| *excess)).collect())
}

pub(crate) fn jacobian(problem: &impl Bounded, x: &[f64]) -> Result<DenseMatrix> {
    let (within, beyond) = problem.confine(x)?;
    let slopes = problem.slopes(&within)?;
    let (rows, mut slopes) = (slopes.nrows(), slopes.clone().resize_vertically(slopes.nrows() + x.len(), 0.0));
    for (index, [_, slope]) in beyond.into_iter().enumerate().filter(|(_, [_, slope])| *slope != 0.0) {
        slopes.column_mut(index).fill(0.0);
        slopes[(rows + index, index)] = slope;
    }
    Ok(DenseMatrix(slopes))
}

/// Implements argmin's four traits for a [`Bounded`] problem, and for a reference to one.
macro_rules! for_argmin {
    ($name:ident) => {
        $crate::optim::adapter::for_argmin!($name, $name<'_>);
        $crate::optim::adapter::for_argmin!($name, &$name<'_>);
    };
    ($name:ident, $problem:ty) => {
        $crate::optim::adapter::for_argmin!($name, $problem, CostFunction, cost, Output = f64, cost);
        $crate::optim::adapter::for_argmin!($name, $problem, Gradient, gradient, Gradient = Vec<f64>, gradient);
        $crate::optim::adapter::for_argmin!($name, $problem, Operator, apply, Output = Vec<f64>, residuals);
        $crate::optim::adapter::for_argmin!($name, $problem, Jacobian, jacobian, Jacobian = $crate::optim::DenseMatrix, jacobian);
    };
    ($name:ident, $problem:ty, $kind:ident, $method:ident, $result:ident = $output:ty, $function:ident) => {
        impl argmin::core::$kind for $problem {
            type Param = Vec<f64>;
            type $result = $output;

            fn $method(&self, x: &Vec<f64>) -> std::result::Result<$output, argmin::core::Error> {
                let problem: &$name<'_> = self;
                Ok($crate::optim::adapter::$function(problem, x)?)
            }
        }
    };
}
pub(crate) use for_argmin;
