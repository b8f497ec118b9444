//! A law of feedback that varies in time.

use ndarray::{Array1, Array2, Array3, ArrayView1, Axis};

use crate::error::{Result, input_error};
use crate::model::state::position_change;
use crate::{Model, Quantity, State};

/// The share of a step by which a clock may fall short of a row's time, having summed the rounding of every step.
const EARLY: f64 = 1e-3;

/// A plan with feedback: during each of its steps the controls are `u + gains δx`, kept within their bounds.
///
/// `δx` is the state less the plan's, in the tangent space of [`StepJacobians`](crate::StepJacobians). Each array has
/// a row for each step, which describes its start. [`Plan::gains`](crate::Plan::gains) makes one, and
/// [`Run::gains`](crate::Run::gains) follows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gains {
    /// What is controlled.
    pub controls: Vec<Quantity>,
    /// The lowest and highest value of each control, which may be infinite.
    pub bounds: Vec<[f64; 2]>,
    /// On the scene's clock (s).
    pub time: Array1<f64>,
    /// The planned positions.
    pub qpos: Array2<f64>,
    /// The planned velocities.
    pub qvel: Array2<f64>,
    /// The planned activations.
    pub act: Array2<f64>,
    /// The planned controls.
    pub u: Array2<f64>,
    /// For each step, a row for each control and a column for each component of `δx`.
    pub gains: Array3<f64>,
    /// The length of the plan's steps (s).
    pub timestep: f64,
    /// The plan's variables, and what its task file set. A run does not apply them, and the command does.
    pub settings: Vec<(Quantity, f64)>,
}

impl Gains {
    /// The controls for a state, at its own time. After the plan's end, its last step goes on.
    ///
    /// Within a step the planned state is interpolated, so a controller may run faster than the plan.
    pub fn control(&self, model: &Model, state: &State) -> Result<Vec<f64>> {
        self.check(model)?;
        match state.fits(model) {
            true => Ok(self.answer(model, state)),
            false => Err(input_error!("the state is for another model; use the parts of one scene together")),
        }
    }

    /// Gives a state its controls. The law must have been [checked](Self::check).
    pub(crate) fn steer(&self, model: &Model, state: &mut State) {
        for (control, value) in self.controls.iter().zip(self.answer(model, state)) {
            *state.input_mut(model, &control.target) = value;
        }
    }

    fn answer(&self, model: &Model, state: &State) -> Vec<f64> {
        let place = (state.time - self.time[0]) / self.timestep;
        let row = ((place + EARLY).max(0.0) as usize).min(self.time.len() - 1);
        let miss_of = |row: usize| {
            let mut miss = Vec::new();
            position_change(model, &self.qpos.row(row).to_vec(), &state.qpos, &mut miss);
            let planned = self.qvel.row(row).into_iter().chain(self.act.row(row));
            miss.extend(state.qvel.iter().chain(&state.act).zip(planned).map(|(own, planned)| own - planned));
            Array1::from(miss)
        };
        let (share, mut miss) = (place - row as f64, miss_of(row));
        if share > EARLY && row + 1 < self.time.len() {
            miss = miss * (1.0 - share) + miss_of(row + 1) * share;
        }
        let wanted = self.gains.index_axis(Axis(0), row).dot(&miss) + self.u.row(row);
        wanted.iter().zip(&self.bounds).map(|(value, &[min, max])| value.max(min).min(max)).collect()
    }

    /// Refuses a law that is not for this model, or whose parts do not fit each other.
    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        for control in &self.controls {
            control.check_model(model)?;
            if !control.is_held_input() {
                return Err(input_error!(
                    "`{control}` cannot be a control; choose an actuator's `.u` or an applied force"
                ));
            }
        }
        let (steps, nu) = (self.time.len(), self.controls.len());
        let shapes: [(&str, &[usize], &[usize]); 6] = [
            ("qpos", self.qpos.shape(), &[steps, model.nq()]),
            ("qvel", self.qvel.shape(), &[steps, model.nv()]),
            ("act", self.act.shape(), &[steps, model.na()]),
            ("u", self.u.shape(), &[steps, nu]),
            ("gains", self.gains.shape(), &[steps, nu, 2 * model.nv() + model.na()]),
            ("bounds", &[self.bounds.len()], &[nu]),
        ];
        if let Some((name, found, wanted)) = shapes.into_iter().find(|(_, found, wanted)| found != wanted) {
            return Err(input_error!(
                "`{name}` has the shape {found:?}, and this scene needs {wanted:?}; use the scene that was planned in"
            ));
        }
        let is_even = |time: ArrayView1<f64>| {
            time.indexed_iter().all(|(row, own)| ((own - time[0]) / self.timestep - row as f64).abs() < 0.5)
        };
        match steps > 0 && self.timestep > 0.0 && is_even(self.time.view()) {
            true => Ok(()),
            false => Err(input_error!("`time` needs one row or more, a timestep apart")),
        }
    }
}
