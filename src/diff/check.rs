//! Checks derivatives against finite differences.

use std::cell::OnceCell;
use std::fmt;

use ndarray::Array2;
use num_dual::Dual64;
use rayon::prelude::*;

use super::difference::{Neighbourhood, STEPS, Side, Verdict};
use super::gradient::{Rollout, natural_scale};
use crate::diagnostic::{Code, Diagnostic, messages};
use crate::error::{Result, input_error};
use crate::model::quantity::{BodyField, Target};
use crate::{Quantity, Run, Scene};

/// The derivatives of the outputs by one input, with that input moved by an amount; none if the run fails.
pub(crate) type Slopes<'a> = &'a (dyn Fn(usize, f64) -> Vec<f64> + Sync);

/// Compares derivatives with central differences, at the best of several step sizes.
///
/// Where a bound closes one side, the difference is one-sided and of second order.
///
/// ```
/// use ndarray::array;
/// use stiction::{GradientCheck, Variable};
///
/// let (square, at) = (|x: &[f64]| vec![x[0] * x[0]], [Variable::new("x", 3.0)]);
/// assert!(GradientCheck::new().function(square, &at, &array![[6.0]])?.passed);
/// assert!(!GradientCheck::new().function(square, &at, &array![[6.1]])?.passed);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GradientCheck {
    tolerance: f64,
}

/// One input of a function whose derivative is checked.
#[derive(Clone, Debug)]
pub struct Variable {
    name: String,
    value: f64,
    scale: f64,
    bounds: (f64, f64),
}

impl Variable {
    /// An input without bounds, whose scale is its magnitude or one, whichever is larger.
    pub fn new(name: &str, value: f64) -> Self {
        Self { name: name.to_owned(), value, scale: value.abs().max(1.0), bounds: (f64::NEG_INFINITY, f64::INFINITY) }
    }

    /// Keeps the function from being called outside this range.
    #[must_use]
    pub fn bounds(self, lowest: f64, highest: f64) -> Self {
        Self { bounds: (lowest, highest), ..self }
    }

    /// Sets the size of a large change. The steps run from a thousandth of it down.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }
}

/// One derivative, beside its finite difference. It displays as a sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckEntry {
    /// The output's name.
    pub of: String,
    /// The input's name.
    pub wrt: String,
    /// The derivative that was claimed.
    pub derivative: f64,
    /// The difference that came nearest to it.
    pub difference: f64,
    /// `|derivative - difference| / max(1, |derivative|, |difference|)`, or NaN.
    pub error: f64,
    /// What that amounts to.
    pub verdict: Verdict,
}

/// The outcome of a [`GradientCheck`]. It displays as a line for each derivative.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckReport {
    /// Whether every error is below the tolerance.
    pub passed: bool,
    /// The largest error; NaN if any is.
    pub max_error: f64,
    /// Output by output, an entry for each input.
    pub entries: Vec<CheckEntry>,
    /// The gradient's own warnings, and a sentence for each entry that does not simply agree.
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
}

impl Default for GradientCheck {
    fn default() -> Self {
        Self { tolerance: Self::DEFAULT_TOLERANCE }
    }
}

impl GradientCheck {
    /// The error below which a derivative passes. A solve good to 1e-10 leaves differences good to about this.
    pub const DEFAULT_TOLERANCE: f64 = 1e-5;

    /// A check with the default tolerance.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the error below which a derivative passes.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance }
    }

    /// Checks what [`Scene::grad`] gives for the same arguments.
    pub fn scene(&self, scene: &Scene, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<CheckReport> {
        scene.params.require_true_gradients("a check")?;
        let gradient = scene.grad(run, of, wrt)?;
        let changes: Vec<Variable> = wrt.iter().zip(scene.values(wrt)?).map(|(q, x)| change_in(scene, q, x)).collect();
        let rollout = Rollout { scene, run, of, wrt };
        // A nudged run that fails gives no difference at its step size; the other sizes may still serve.
        let function = |amounts: &[f64]| rollout.evaluate(amounts).unwrap_or_else(|_| vec![f64::NAN; of.len()]);
        let slopes = |column: usize, amount: f64| {
            let mut amounts = vec![Dual64::from(0.0); wrt.len()];
            amounts[column] = Dual64::new(amount, 1.0);
            rollout.evaluate(&amounts).map_or_else(|_| Vec::new(), |outputs| outputs.iter().map(|x| x.eps).collect())
        };
        let name = |row: usize| of[row].to_string();
        let mut report = self.compare(&function, Some(&slopes), &changes, &gradient.derivatives, name)?;
        report.warnings.splice(..0, gradient.warnings);
        report.diagnostics.splice(..0, gradient.diagnostics);
        Ok(report)
    }

    /// Checks `claimed`, which has a row for each output of `function` and a column for each of its inputs `at`.
    pub fn function(
        &self,
        function: impl Fn(&[f64]) -> Vec<f64> + Sync,
        at: &[Variable],
        claimed: &Array2<f64>,
    ) -> Result<CheckReport> {
        self.compare(&function, None, at, claimed, |row| format!("output {row}"))
    }

    pub(crate) fn compare(
        &self,
        function: &(dyn Fn(&[f64]) -> Vec<f64> + Sync),
        slopes: Option<Slopes>,
        at: &[Variable],
        claimed: &Array2<f64>,
        output_name: impl Fn(usize) -> String,
    ) -> Result<CheckReport> {
        if !(self.tolerance > 0.0 && self.tolerance.is_finite()) {
            return Err(input_error!("the tolerance is {}; give a number above zero, such as 1e-5", self.tolerance));
        }
        let values = function(&Vec::from_iter(at.iter().map(|input| input.value)));
        if claimed.is_empty() || claimed.dim() != (values.len(), at.len()) {
            let ((rows, columns), outputs, inputs) = (claimed.dim(), values.len(), at.len());
            return Err(input_error!(
                "the derivative is {rows} by {columns}, for {outputs} outputs and {inputs} inputs; give a row for \
                 each output and a column for each input, and at least one of each"
            ));
        }
        let sample = |column| [-1.0, 1.0].map(|sign| sample_side(function, at, column, sign));
        let samples: Vec<_> = (0..at.len()).into_par_iter().map(sample).collect();

        // Taken only for an input with a derivative that seems wrong.
        let beside = Vec::from_iter(at.iter().map(|_| OnceCell::new()));
        let entry = |((row, column), &derivative): ((usize, usize), &f64)| {
            let [below, above] = samples[column].each_ref().map(|side| {
                Side(side.iter().map(|(step, outputs)| (*step, *outputs.get(row).unwrap_or(&f64::NAN))).collect())
            });
            let nearby = Neighbourhood { value: values[row], below, above };
            let (difference, error) = nearby.best_difference(derivative);
            let mut verdict = nearby.verdict(derivative, error, self.tolerance);
            if let (Verdict::Wrong, Some(slopes)) = (verdict, slopes) {
                let sides = beside[column]
                    .get_or_init(|| samples[column].each_ref().map(|side| slopes_on(slopes, column, side)));
                let own = |outputs: &Vec<f64>| *outputs.get(row).unwrap_or(&f64::NAN);
                let [below, above] = sides.each_ref().map(|side| Vec::from_iter(side.iter().map(own)));
                verdict = nearby.review([&below, &above], self.tolerance);
            }
            CheckEntry { of: output_name(row), wrt: at[column].name.clone(), derivative, difference, error, verdict }
        };
        let entries: Vec<CheckEntry> = claimed.indexed_iter().map(entry).collect();
        // `f64::max` would swallow a NaN.
        let worse = |worst: f64, error: f64| if error > worst || error.is_nan() { error } else { worst };
        let max_error = entries.iter().map(|entry| entry.error).fold(0.0, worse);
        let warnings = entries.iter().filter(|entry| entry.verdict != Verdict::Agrees).map(CheckEntry::to_string);
        let diagnostics = Code::CheckDiffers.each(warnings);
        Ok(CheckReport {
            passed: max_error < self.tolerance,
            max_error,
            warnings: messages(&diagnostics),
            diagnostics,
            entries,
        })
    }
}

/// For each of [`STEPS`] along one input, the step as rounded and the outputs there; none beyond a bound.
fn sample_side(
    function: &(dyn Fn(&[f64]) -> Vec<f64> + Sync),
    at: &[Variable],
    column: usize,
    sign: f64,
) -> Vec<(f64, Vec<f64>)> {
    let Variable { value, scale, bounds: (lowest, highest), .. } = at[column];
    let sample = |share: &f64| {
        let mut inputs: Vec<f64> = at.iter().map(|input| input.value).collect();
        inputs[column] += sign * share * scale;
        let is_allowed = (lowest..=highest).contains(&inputs[column]);
        (inputs[column] - value, if is_allowed { function(&inputs) } else { Vec::new() })
    };
    STEPS.par_iter().map(sample).collect()
}

/// The outputs' derivatives at each sample of a side that has values.
fn slopes_on(slopes: Slopes, column: usize, side: &[(f64, Vec<f64>)]) -> Vec<Vec<f64>> {
    side.par_iter().map(|(step, outputs)| if outputs.is_empty() { Vec::new() } else { slopes(column, *step) }).collect()
}

/// The change in a quantity from `value`, as a variable that keeps it within its domain.
pub(super) fn change_in(scene: &Scene, quantity: &Quantity, value: f64) -> Variable {
    let (mut least, mut most, mut scale) = (value, value, natural_scale(quantity, value));
    match &quantity.target {
        // The change shifts several pairs, and each must stay within the domain.
        Target::Surface(scope, property) => {
            for [a, b] in scene.model.touching_pairs().filter(|&[a, b]| scope.covers(a, b)) {
                let own = scene.params.surfaces.of_pair(&scene.model, *property, a, b);
                (least, most) = (least.min(own), most.max(own));
            }
        }
        // A product of inertia is usually zero, and must stay small beside the moments.
        Target::Body(body, BodyField::Inertia(row, column)) if row != column => {
            let inertia = &scene.params.bodies[*body].inertia;
            let moment = inertia[(*row, *row)].min(inertia[(*column, *column)]);
            scale = if moment > 0.0 { moment } else { scale };
        }
        _ => {}
    }
    let (lowest, highest) = quantity.domain().bounds();
    // A limit that is absent is infinite, and no change moves it.
    let (lowest, highest) = if value.is_finite() { (lowest - least, highest - most) } else { (-scale, scale) };
    Variable::new(quantity.name(), 0.0).scale(scale).bounds(lowest, highest)
}

impl fmt::Display for CheckEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { of, wrt, derivative, difference, .. } = self;
        write!(f, "The derivative of {of} by {wrt}, {derivative:.6e}, ")?;
        match self.verdict {
            Verdict::Agrees => write!(f, "agrees with its difference to {:.1e}.", self.error),
            Verdict::Kink { below, above } => write!(
                f,
                "is at a kink: the slope is {below:.6e} below and {above:.6e} above; move off it, or try smoothing."
            ),
            Verdict::Jump => write!(f, "is at a jump in the value itself; move off it, or try smoothing."),
            Verdict::Inconclusive => write!(
                f,
                "misses its difference, {difference:.6e}, but the differences at other step sizes are as far apart; try a \
                 shorter run, or smoothing."
            ),
            Verdict::Wrong => write!(f, "disagrees with its difference, {difference:.6e}, and no kink explains it."),
            Verdict::NotFinite => write!(f, "cannot pass: it, the value or every difference is not finite."),
        }
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        write!(f, "{}: the largest error is {:.1e}.", if self.passed { "Passed" } else { "Failed" }, self.max_error)
    }
}
