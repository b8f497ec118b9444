//! Counts what went amiss in the steps of a run, and says so.

use super::StepReport;
use crate::diagnostic::{Code, Diagnostic};

/// The reports of some steps, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub steps: usize,
    pub impacts: usize,
    /// The steps that missed the solve's tolerance, that took an impact without locating it, that had a deep overlap, and in
    /// which an equality yielded.
    pub unconverged: usize,
    pub untimed: usize,
    pub deep: usize,
    pub yielded: usize,
    /// The worst of each.
    pub residual: f64,
    pub penetration: f64,
}

impl Tally {
    pub const NUMBERS: usize = 8;

    pub fn add(&mut self, report: &StepReport) {
        let [unconverged, untimed, deep, yielded] =
            [!report.converged, report.untimed_impacts, report.deep_overlap, report.yielded].map(usize::from);
        let StepReport { impacts, residual, penetration, .. } = *report;
        *self = self.plus(Self { steps: 1, impacts, unconverged, untimed, deep, yielded, residual, penetration });
    }

    pub fn plus(self, other: Self) -> Self {
        let (own, other) = (self.to_numbers(), other.to_numbers());
        Self::from_numbers(std::array::from_fn(|k| if k < 6 { own[k] + other[k] } else { own[k].max(other[k]) }))
    }

    pub fn to_numbers(self) -> [f64; Self::NUMBERS] {
        let [a, b, c, d, e, f] = [self.steps, self.impacts, self.unconverged, self.untimed, self.deep, self.yielded]
            .map(|count| count as f64);
        [a, b, c, d, e, f, self.residual, self.penetration]
    }

    pub fn from_numbers([counts @ .., residual, penetration]: [f64; Self::NUMBERS]) -> Self {
        let [steps, impacts, unconverged, untimed, deep, yielded] = counts.map(|count| count as usize);
        Self { steps, impacts, unconverged, untimed, deep, yielded, residual, penetration }
    }

    /// A sentence for each kind of trouble that there was.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let Self { steps, unconverged, untimed, deep, yielded, residual, penetration, .. } = *self;
        let each = [
            (unconverged > 0).then(|| format!(
                "The solve did not converge in {unconverged} of {steps} steps (worst residual {residual:.1e}); try a \
                 shorter timestep, or raise `solver_iterations`."
            )),
            (untimed > 0).then(|| format!(
                "In {untimed} of {steps} steps an impact was taken without locating its time, so the motion and its \
                 derivatives are rough there; try a shorter timestep."
            )),
            (deep > 0).then(|| format!(
                "In {deep} of {steps} steps shapes overlapped deeply for their size, by up to {penetration:.2e} m; check \
                 that they have room, or try a shorter timestep."
            )),
            (yielded > 0).then(|| format!(
                "In {yielded} of {steps} steps an equality could not hold against a contact or a limit, and yielded; \
                 keep its target within reach."
            )),
        ];
        let codes = [Code::UnconvergedStep, Code::UntimedImpact, Code::DeepOverlap, Code::EqualityYielded];
        codes.into_iter().zip(each).filter_map(|(code, message)| Some(code.says(message?))).collect()
    }
}
