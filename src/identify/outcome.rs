//! The result of a fit.

use std::collections::HashSet;

use nalgebra::{DMatrix, DVector};

use super::start::Start;
use super::unknown::{Parameter, Subject};
use super::{Recording, Unknown};
use crate::diagnostic::Diagnostic;
use crate::{Quantity, Result, Scene, assign};

/// What [`identify`](crate::identify) found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// Whether the parameters stopped moving before the iterations ran out.
    pub converged: bool,
    /// The parameters, in the order in which they were asked for, and then the candidates that the data supports.
    pub parameters: Vec<Estimate>,
    /// What became of each [candidate](crate::FitOptions::candidate), in the order in which they were given.
    pub candidates: Vec<Candidate>,
    /// The correlation of their errors, as rows. None where either has no interval.
    pub correlations: Vec<Vec<Option<f64>>>,
    /// Whether there were enough recordings to resample them for the intervals.
    pub resampled: bool,
    /// How many iterations were made on whole recordings.
    pub iterations: usize,
    /// The error that is left in the fitted recordings, for each unit that was measured in.
    pub misfits: Vec<Misfit>,
    /// Each recording, in the order in which they were given.
    pub recordings: Vec<RecordingFit>,
    /// The error on the recordings that were kept back, if any were.
    pub holdout: Option<Holdout>,
    /// The steps of the final prediction whose contact solve did not converge.
    pub unconverged_steps: usize,
    /// The share of the steps of the last run with derivatives in which every group of bodies took the fast path.
    pub fast_share: f64,
    /// Reasons to doubt the result, as sentences.
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
    pub(super) kept: Kept,
}

/// What it takes to run a fit's predictions again.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Kept {
    pub unknowns: Vec<Unknown>,
    pub values: DVector<f64>,
    /// For each of the fit's parameters, which unknown it is.
    pub owners: Vec<usize>,
    pub use_velocities: bool,
    pub read_before_command: bool,
    pub holdout: f64,
    pub noise: Vec<(Quantity, f64)>,
    /// For each recording.
    pub starts: Vec<Starts>,
}

/// Where the runs through one recording begin.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Starts {
    /// The first row and the estimated start of each segment.
    pub estimates: Vec<(usize, Start)>,
    /// The corrections to those, and how they follow a move of the parameters.
    pub corrections: DVector<f64>,
    pub following: DMatrix<f64>,
    /// The recording's rows.
    pub rows: std::ops::Range<usize>,
}

/// A fitted parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// Its name, as it was given.
    pub name: String,
    /// Which parameter of the scene it is. An offset, a gain or a delay belongs to the recordings, and is none.
    pub quantity: Option<Quantity>,
    /// Its unit; empty for a pure number.
    pub unit: &'static str,
    /// The guess that the fit began from.
    pub start: f64,
    /// The fitted value.
    pub value: f64,
    /// Whether the data and the priors determine it. If not, other values fit as well, and a warning says why.
    pub identifiable: bool,
    /// Its 95% interval, if it is identifiable.
    pub interval: Option<[f64; 2]>,
}

/// A parameter that was fitted only if the data supports it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its name, as it was given.
    pub name: String,
    /// Whether it predicts data kept back clearly better, and so was fitted.
    pub supported: bool,
    /// The share by which it lowered the error on data kept back; negative if it raised it.
    pub gain: f64,
}

impl Candidate {
    /// What became of it, as a sentence.
    pub fn verdict(&self) -> String {
        let (name, percent) = (&self.name, 100.0 * self.gain.abs());
        match (self.supported, self.gain >= 0.0) {
            (true, _) => format!("`{name}` is kept: it lowers the error on data kept back by {percent:.1}%."),
            (false, true) => format!(
                "`{name}` is not kept: it lowers the error on data kept back by {percent:.1}%, which is no clear gain."
            ),
            (false, false) if percent.is_finite() => {
                format!("`{name}` is not kept: it raises the error on data kept back by {percent:.1}%.")
            }
            (false, false) => format!("`{name}` is not kept: the fit with it failed."),
        }
    }
}

/// How far the predictions lie from the measurements of one unit, for each component.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Misfit {
    /// `m`, `rad`, `m/s`, `rad/s`, `m/s²`, `rad/s²`, `N`, `N m`, `J`, or `1` for the rest.
    pub unit: &'static str,
    /// The median error.
    pub median: f64,
    /// The root of the mean squared error.
    pub rms: f64,
    /// The median error that the noise of the sensor explains.
    pub noise: f64,
}

/// How well one recording is predicted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecordingFit {
    /// Its name.
    pub name: String,
    /// Whether it was kept back.
    pub held_out: bool,
    /// Its mean error, over the median error of all the fitted recordings. One that fits like the rest is near 1.
    pub relative_error: f64,
    /// The segments that it was predicted in, each from a start of its own. One, unless it is unstable or drifts.
    pub segments: usize,
    /// Its errors.
    pub misfits: Vec<Misfit>,
}

/// The errors on the recordings that were kept back.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Holdout {
    /// With the guess, and each start estimated as in a fit.
    pub before: Vec<Misfit>,
    /// With the fitted values, likewise.
    pub after: Vec<Misfit>,
    /// With the fitted values, and each start taken from its first five rows alone.
    pub open_loop: Vec<Misfit>,
}

impl Fit {
    /// Each parameter of the scene with its fitted value, as [`assign`] takes them.
    pub fn values(&self) -> Vec<(Quantity, f64)> {
        self.parameters.iter().filter_map(|estimate| Some((estimate.quantity.clone()?, estimate.value))).collect()
    }

    /// Gives a scene the fitted values.
    pub fn apply(&self, scene: &mut Scene) -> Result<()> {
        assign(&scene.model, &mut scene.params, &mut scene.state, &self.values())
    }

    /// The recordings from the worst fitted to the best.
    pub fn worst(&self) -> Vec<&RecordingFit> {
        self.ranking().into_iter().map(|index| &self.recordings[index]).collect()
    }

    /// Its diagnostics after those of its recordings, each once.
    pub(crate) fn diagnostics_with(&self, recordings: &[Recording]) -> Vec<Diagnostic> {
        let (all, mut seen) = (recordings.iter().flat_map(Recording::diagnostics), HashSet::new());
        all.chain(self.diagnostics.iter().cloned()).filter(|own| seen.insert(own.clone())).collect()
    }

    /// Gives each part of a tie its own estimate.
    pub(super) fn part_ties(&mut self, parameters: &[Parameter]) {
        let parts =
            parameters.iter().enumerate().flat_map(|(index, own)| own.subjects.iter().map(move |one| (index, one)));
        let estimate = |(index, subject): (usize, &Subject)| Estimate {
            name: subject.name(),
            quantity: subject.quantity().cloned(),
            ..self.parameters[index].clone()
        };
        let owners = Vec::from_iter(parts.clone().map(|(index, _)| index));
        self.parameters = parts.map(estimate).collect();
        self.correlations = owners.iter().map(|&i| owners.iter().map(|&j| self.correlations[i][j]).collect()).collect();
        self.kept.owners = owners;
    }

    /// The first parameter of each tie, and every one that is in none.
    pub(crate) fn independent(&self) -> impl Iterator<Item = usize> {
        let owners = &self.kept.owners;
        (0..owners.len()).filter(|&index| index == 0 || owners[index - 1] != owners[index])
    }

    pub(super) fn ranking(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.recordings.len());
        order.sort_by(|&a, &b| self.recordings[b].relative_error.total_cmp(&self.recordings[a].relative_error));
        order
    }
}
