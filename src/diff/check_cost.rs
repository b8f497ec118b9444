//! Checks the derivatives of a user's own cost over a whole run, by its controls too.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::check::change_in;
use super::forward::moved;
use crate::error::{Result, input_error};
use crate::{CheckReport, GradientCheck, Quantity, Run, Scene, Sensitivity, Term, Variable, Workspace, read, step};

/// The evenly spaced steps at which each input is checked alone. One more entry moves it at every step at once.
const CHECKED_STEPS: usize = 5;

/// A cost of a whole run. Its `rows` hold some quantities at the start and after each step, as [`Term`] reads them.
pub trait RunCost: Sync {
    /// The cost.
    fn value(&self, rows: ArrayView2<f64>) -> f64;
    /// Its derivative by each entry of `rows`.
    fn slopes(&self, rows: ArrayView2<f64>) -> Array2<f64>;
}

/// A run whose cost is a function of the amounts of some changes: one for each of `wrt`, and then each of `shapes`.
struct Varied<'a> {
    scene: &'a Scene,
    run: &'a Run,
    of: &'a [Quantity],
    cost: &'a dyn RunCost,
    wrt: &'a [Quantity],
    inputs: &'a [Quantity],
    /// An index among the inputs, and how much it moves during each step.
    shapes: Vec<(usize, Array1<f64>)>,
}

impl Varied<'_> {
    /// The scene and the run with these changes, and their rows.
    fn take(&self, amounts: &[f64]) -> Result<(Scene, Run, Array2<f64>)> {
        let (Self { scene, run, of, wrt, inputs, .. }, model) = (self, &self.scene.model);
        let (params, start) = moved(scene, wrt, amounts)?;
        let (mut state, mut work, shifts) =
            (start.clone(), Workspace::new(model), Vec::from_iter(wrt.iter().cloned().zip(amounts.iter().copied())));
        let controls = run.controls.starting_at(start.time);
        let changed = inputs.iter().chain(wrt.iter().filter(|own| own.is_held_input()));
        let mut columns = Vec::from_iter(changed.map(|own| (own.clone(), Vec::new())));
        let mut rows = Array2::zeros((run.steps + 1, of.len()));
        for (index, mut row) in rows.outer_iter_mut().enumerate() {
            run.stop.check()?;
            let mut held = Vec::new();
            if index < run.steps {
                controls.apply_shifted(model, &params, &mut state, index, &shifts)?;
                held.extend(inputs.iter().map(|input| *state.input_mut(model, &input.target)));
                for ((input, shape), amount) in self.shapes.iter().zip(&amounts[wrt.len()..]) {
                    *state.input_mut(model, &inputs[*input].target) += amount * shape[index];
                }
                columns.iter_mut().for_each(|(own, all)| all.push(*state.input_mut(model, &own.target)));
            }
            row.assign(&Array1::from(read(model, &params, &state, &mut work, of)?));
            if index < run.steps {
                step(model, &params, &mut state, &mut work)?;
            }
            // An input that nothing drives would keep its change. The end has the inputs of the last step.
            let restored = inputs.iter().zip(held).filter(|_| index + 1 < run.steps);
            restored.for_each(|(input, value)| *state.input_mut(model, &input.target) = value);
        }
        let times = Vec::from_iter((0..run.steps).map(|index| start.time + index as f64 * params.timestep));
        let controls = run.controls.overridden(&times, &columns);
        let scene = Scene { model: model.clone(), params, state: start, warnings: Vec::new() };
        Ok((scene, Run { controls, ..(*run).clone() }, rows))
    }

    /// The derivative by each amount, from one sweep.
    fn gradient(&self, amounts: &[f64]) -> Result<(Vec<f64>, Sensitivity)> {
        let (scene, run, rows) = self.take(amounts)?;
        let slopes = self.cost.slopes(rows.view());
        if slopes.dim() != rows.dim() {
            let (found, wanted) = (slopes.dim(), rows.dim());
            return Err(input_error!(
                "the cost's slopes have the shape {found:?}; give one for each of its {wanted:?} values"
            ));
        }
        let terms = slopes.indexed_iter().filter(|(_, slope)| **slope != 0.0);
        let terms =
            Vec::from_iter(terms.map(|((step, column), &slope)| Term::new(step, self.of[column].clone(), slope)));
        let found = scene.reverse_by_inputs(&run, &terms, self.wrt, self.inputs)?;
        let by_shape = self.shapes.iter().map(|(input, shape)| found.by_control.column(*input).dot(shape));
        Ok((found.by_quantity.iter().copied().chain(by_shape).collect(), found))
    }
}

impl GradientCheck {
    /// Checks the derivatives of a cost of the quantities `of` over a whole run: by `wrt`, and by each of `inputs` at
    /// single steps and along a random change of all its steps. A fault in the cost's own slopes shows too.
    ///
    /// ```
    /// use ndarray::{Array2, ArrayView2};
    /// use stiction::{Blueprint, Body, BodyId, Geom, GradientCheck, Joint, Run, RunCost};
    ///
    /// struct Squares;
    /// impl RunCost for Squares {
    ///     fn value(&self, rows: ArrayView2<f64>) -> f64 {
    ///         rows.iter().map(|x| x * x).sum()
    ///     }
    ///     fn slopes(&self, rows: ArrayView2<f64>) -> Array2<f64> {
    ///         &rows * 2.0
    ///     }
    /// }
    ///
    /// let mut blueprint = Blueprint::new();
    /// blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1)));
    /// let scene = blueprint.build()?;
    /// let [of, wrt, inputs] = ["ball.z", "ball.vz", "ball.fz"].map(|names| scene.quantities(names));
    /// assert!(GradientCheck::new().cost(&scene, &Run::steps(50), &Squares, &of?, &wrt?, &inputs?)?.passed);
    /// # Ok::<(), stiction::Error>(())
    /// ```
    pub fn cost(
        &self,
        scene: &Scene,
        run: &Run,
        cost: &dyn RunCost,
        of: &[Quantity],
        wrt: &[Quantity],
        inputs: &[Quantity],
    ) -> Result<CheckReport> {
        scene.params.require_true_gradients("a check")?;
        run.check_differentiable()?;
        if let Some(other) = inputs.iter().find(|input| !input.is_held_input()) {
            return Err(input_error!("there is no derivative by `{other}` at each step; choose a control or a force"));
        }
        let mut changes = Vec::from_iter(wrt.iter().zip(scene.values(wrt)?).map(|(own, x)| change_in(scene, own, x)));
        let (mut shapes, mut random) = (Vec::new(), ChaCha8Rng::seed_from_u64(0));
        for (index, (input, value)) in inputs.iter().zip(scene.values(inputs)?).enumerate().filter(|_| run.steps > 0) {
            let count = CHECKED_STEPS.min(run.steps);
            let alone = (0..count).map(|sample| sample * run.steps / count).map(|step| {
                (format!("{input} in step {step}"), Array1::from_shape_fn(run.steps, |at| f64::from(at == step)))
            });
            let all = Array1::from_shape_fn(run.steps, |_| random.random_range(-1.0..1.0));
            for (name, shape) in alone.chain([(format!("{input} in every step"), all)]) {
                changes.push(Variable::new(&name, 0.0).scale(value.abs().max(1.0)));
                shapes.push((index, shape));
            }
        }
        let varied = Varied { scene, run, of, cost, wrt, inputs, shapes };
        let (claimed, found) = varied.gradient(&vec![0.0; changes.len()])?;
        let function = |amounts: &[f64]| vec![varied.take(amounts).map_or(f64::NAN, |own| cost.value(own.2.view()))];
        let slopes = |column: usize, amount: f64| {
            let amounts = Vec::from_iter((0..changes.len()).map(|at| if at == column { amount } else { 0.0 }));
            varied.gradient(&amounts).map_or(Vec::new(), |(slopes, _)| vec![slopes[column]])
        };
        let claimed = Array1::from(claimed).insert_axis(Axis(0));
        let mut report = self.compare(&function, Some(&slopes), &changes, &claimed, |_| "the cost".to_owned())?;
        run.stop.check()?;
        report.warnings.splice(..0, found.warnings);
        report.diagnostics.splice(..0, found.diagnostics);
        Ok(report)
    }
}
