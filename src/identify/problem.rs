//! A fit as a problem for argmin's own solvers.

use nalgebra::{DMatrix, DVector};

use super::objective::Objective;
use super::segment::Segment;
use super::signal::MEDIAN_OF_NORMAL;
use super::stages::uncorrected;
use super::start::Start;
use super::study::Study;
use super::unknown::assignments;
use super::{FitOptions, Recording, Unknown};
use crate::optim::Point;
use crate::optim::adapter::{Bounded, for_argmin};
use crate::{Result, Scene, assign};

/// A fit by plain least squares, with argmin's `CostFunction`, `Gradient`, `Operator` and `Jacobian`.
///
/// A point has the values of the unknowns, and then the corrections to each recording's start if those are
/// [free](Self::free_starts). The residuals are those of every row, then those of the priors, and last one for each
/// variable that is zero within its bounds. Each is weighed by its noise, and all so that the cost of the guess is a half.
///
/// Whole recordings are run from one start each, with no robust loss and no intervals. [`identify`](crate::identify)
/// has those.
pub struct FitProblem<'a> {
    study: Study<'a>,
    /// Of each recording that is fitted. Finding one may take runs of its own.
    starts: Vec<(usize, Start)>,
    has_free_starts: bool,
    /// The factor on all the residuals.
    scale: f64,
}

impl<'a> FitProblem<'a> {
    /// Checks a fit, and runs its guess. The recordings that the options keep back are left out.
    pub fn new(
        scene: &'a Scene,
        recordings: &'a [Recording],
        unknowns: &[Unknown],
        options: &'a FitOptions,
    ) -> Result<Self> {
        let study = Study::new(scene, recordings, unknowns, options)?;
        let starts = study.wholes(false).into_iter().map(|whole| (whole.log.index, whole.start)).collect();
        let problem = Self { study, starts, has_free_starts: false, scale: 1.0 };
        let size = DVector::from_vec(problem.residuals(&problem.guess())?).norm();
        Ok(Self { scale: size.max(1.0).recip(), ..problem })
    }

    /// Lets the solver correct the starts too. They are otherwise as the first rows give them.
    #[must_use]
    pub fn free_starts(self) -> Self {
        Self { has_free_starts: true, ..self }
    }

    /// The point to begin from.
    pub fn guess(&self) -> Vec<f64> {
        let Point { shared, local } = uncorrected(self.study.setup().guesses(), &self.segments());
        shared.iter().chain(local.iter().flatten()).copied().collect()
    }

    /// The lowest and the highest value of each variable. A point beyond them is run at the nearest one within.
    pub fn bounds(&self) -> Vec<(f64, f64)> {
        self.ranges().into_iter().map(|(min, max, _)| (min, max)).collect()
    }

    /// Gives a scene the parameters of a point.
    pub fn assign(&self, point: &[f64], scene: &mut Scene) -> Result<()> {
        let values = assignments(&self.study.parameters, &self.confine(point)?.0);
        assign(&scene.model, &mut scene.params, &mut scene.state, &values)
    }

    fn segments(&self) -> Vec<Segment<'_>> {
        let wholes = self.starts.iter().map(|(index, start)| {
            let log = &self.study.logs[*index];
            Segment::new(log, log.rows.clone(), start.clone())
        });
        wholes.map(|whole| if self.has_free_starts { whole } else { whole.held() }).collect()
    }

    fn at(&self, x: &[f64]) -> (Objective<'_>, Point) {
        let (setup, segments) = (self.study.setup(), self.segments());
        let mut point = uncorrected(setup.guesses(), &segments);
        point.shared.iter_mut().chain(point.local.iter_mut().flatten()).zip(x).for_each(|(own, &x)| *own = x);
        (Objective::new(setup, &segments), point)
    }

    /// The factor on each residual of a segment.
    fn weights(&self, segment: &Segment) -> impl Iterator<Item = f64> {
        segment.terms.iter().flat_map(move |term| {
            let deviation = term.deviation.unwrap_or(self.study.sensors.noise[term.unit as usize] / MEDIAN_OF_NORMAL);
            term.residuals.clone().map(move |_| self.scale / deviation)
        })
    }

    /// Each parameter that has a prior, with its mean and the factor on its residual.
    fn priors(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        let each = self.study.parameters.iter().enumerate();
        each.filter_map(|(index, own)| own.prior.map(|(mean, deviation)| (index, mean, self.scale / deviation)))
    }

    /// The residuals with their Jacobian, from one run.
    fn linearize(&self, x: &[f64]) -> Result<(DVector<f64>, DMatrix<f64>)> {
        let ((objective, point), count) = (self.at(x), self.study.parameters.len());
        let runs = objective.sloped_runs(&point.shared, &Vec::from_iter(point.local.iter().enumerate()))?;
        let rows = runs.iter().map(|run| run.slopes.ncols()).sum::<usize>() + self.priors().count();
        let (mut residuals, mut jacobian, mut first) = (Vec::new(), DMatrix::zeros(rows, x.len()), count);
        for (segment, run) in objective.segments.iter().zip(&runs) {
            let columns = (0..count).chain(first..);
            for ((weight, residual), slopes) in
                self.weights(segment).zip(&run.prediction.residuals).zip(run.slopes.column_iter())
            {
                slopes
                    .iter()
                    .zip(columns.clone())
                    .for_each(|(slope, at)| jacobian[(residuals.len(), at)] = weight * slope);
                residuals.push(weight * residual);
            }
            first += segment.start.freedom_count();
        }
        for (index, mean, weight) in self.priors() {
            jacobian[(residuals.len(), index)] = weight;
            residuals.push(weight * (x[index] - mean));
        }
        Ok((DVector::from_vec(residuals), jacobian))
    }
}

impl Bounded for FitProblem<'_> {
    fn ranges(&self) -> Vec<(f64, f64, f64)> {
        let parameters =
            self.study.parameters.iter().map(|own| (own.bounds.0, own.bounds.1, own.step_limit(own.guess)));
        parameters.chain(std::iter::repeat((f64::NEG_INFINITY, f64::INFINITY, 1.0))).take(self.guess().len()).collect()
    }

    fn residuals(&self, x: &[f64]) -> Result<Vec<f64>> {
        let (objective, point) = self.at(x);
        let runs = objective.segments.iter().zip(objective.predict(&point)?);
        let rows =
            runs.flat_map(|(segment, run)| self.weights(segment).zip(run.residuals).map(|(weight, own)| weight * own));
        Ok(rows.chain(self.priors().map(|(index, mean, weight)| weight * (x[index] - mean))).collect())
    }

    fn slopes(&self, x: &[f64]) -> Result<DMatrix<f64>> {
        Ok(self.linearize(x)?.1)
    }

    fn value(&self, x: &[f64]) -> Result<f64> {
        Ok(self.residuals(x)?.iter().map(|own| 0.5 * own * own).sum())
    }

    fn value_slopes(&self, x: &[f64]) -> Result<Vec<f64>> {
        let (residuals, jacobian) = self.linearize(x)?;
        Ok(jacobian.tr_mul(&residuals).data.into())
    }
}

for_argmin!(FitProblem);
