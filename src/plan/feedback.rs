//! Gains that hold a run to its plan: the time-varying linear-quadratic regulator on the step Jacobians.

use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2, Array3};
use rayon::prelude::*;

use super::inputs::{effect, unlimited};
use super::{Decision, Plan};
use crate::error::{Error, Result, input_error};
use crate::model::quantity::{Frame, JointField, Motion, Target};
use crate::{Gains, JointKind, Linearizer, Model, Quantity, Run, Scene, State};

/// The weights on the squares of errors, in SI units: a free body's place on the floor, its height and its turn, any other
/// position or an activation, and any velocity.
const PLACE: f64 = 100.0;
const POSTURE: f64 = 10.0;
const JOINT: f64 = 1.0;
const SPEED: f64 = 0.01;

/// The weight on the length that a position servo is told to hold.
const SERVO: f64 = 10.0;

/// Any other control is weighed so that it alone would correct a free scene at this rate (rad/s), or turn by this much in
/// a step (rad) if that is less.
const BANDWIDTH: f64 = 15.0;
const MOST_TURN: f64 = 0.2;

/// The last state weighs as much as this time of the run (s).
const END: f64 = 0.2;

/// The most numbers of all the Jacobians.
const MOST_NUMBERS: usize = 1 << 28;

impl Plan {
    /// Feedback for this plan, whatever method found it.
    ///
    /// It minimises the weighted squares of the errors of the state and of the changes of the controls. `weights` replace
    /// the defaults, for parts of the state and for controls by name, as in `[("trunk.x", 1e3), ("*.u", 1.0)]`.
    pub fn gains(&self, weights: &[(&str, f64)]) -> Result<Gains> {
        let controls = Vec::from_iter(self.controls.iter().map(|own| (own.quantity.clone(), own.bounds)));
        let own = self.gain_weights.iter().map(|(name, weight)| (name.as_str(), *weight));
        let gains = regulate(&self.scene, &self.run, &controls, &Vec::from_iter(own.chain(weights.iter().copied())))?;
        Ok(Gains { settings: self.fixed_values(), ..gains })
    }
}

/// Where the weight of a quantity goes: among the components of the state, or after them among the controls.
fn place_of(model: &Model, controls: &[Quantity], quantity: &Quantity) -> Option<usize> {
    match quantity.target {
        Target::Frame(Frame::Body(body), Motion::Rotation(axis)) => Some(model.free_joint(body)?.dofs.start + 3 + axis),
        Target::Joint(joint, JointField::Rotation(axis)) => Some(model.joints[joint].dofs.start + axis),
        _ => quantity.component(model).or_else(|| {
            Some(2 * model.nv() + model.na() + controls.iter().position(|own| own.target == quantity.target)?)
        }),
    }
}

/// Some weights by their places. It refuses a task with nothing to feed back to.
pub(crate) fn placed_weights(
    model: &Model,
    controls: &[Quantity],
    weights: &[(&str, f64)],
) -> Result<Vec<(usize, f64)>> {
    if controls.is_empty() {
        return Err(input_error!("the task has no controls, so it has no gains; add a control"));
    }
    let mut placed = Vec::new();
    for &(name, weight) in weights {
        let all = Quantity::parse_all(model, name)?;
        let places = Vec::from_iter(all.iter().filter_map(|own| place_of(model, controls, own)));
        if places.is_empty() {
            let remedy =
                "name a joint's `.q` or `.qd`, a free body's `.x`, `.rx`, `.vx` or `.wx`, or a control of the task";
            return Err(input_error!("`{name}` has no weight in the gains; {remedy}"));
        }
        let is_control = places[0] >= 2 * model.nv() + model.na();
        if !(weight.is_finite() && (weight > 0.0 || weight == 0.0 && !is_control)) {
            return Err(input_error!("the weight of `{name}` is {weight}; give a finite number above zero"));
        }
        placed.extend(places.into_iter().map(|place| (place, weight)));
    }
    Ok(placed)
}

/// The weights on the state, and then on the controls.
fn default_weights(scene: &Scene, controls: &[Quantity]) -> Result<Vec<f64>> {
    let model = &scene.model;
    let mut weights = Vec::from_iter(model.joints.iter().flat_map(|joint| {
        (0..joint.dofs.len()).map(|axis| match joint.kind {
            JointKind::Free if axis < 2 => PLACE,
            JointKind::Free => POSTURE,
            _ => JOINT,
        })
    }));
    weights.extend([SPEED].repeat(model.nv()).into_iter().chain([JOINT].repeat(model.na())));
    let mass = DMatrix::from_iterator(model.nv(), model.nv(), scene.mass_matrix()).lu();
    let (mut free, rate) = (unlimited(scene), BANDWIDTH.min(MOST_TURN / scene.params.timestep));
    for control in controls {
        let own = effect(&mut free, &Decision::new(control.name()).control(scene, control.clone(), 1)?)?;
        let accelerations = mass.solve(&DVector::from_vec(own.forces.to_vec())).unwrap_or(DVector::zeros(0));
        let by_force = accelerations.iter().zip(&weights).map(|(own, weight)| weight * own * own).sum::<f64>();
        let weight = own.travel.map_or(by_force / rate.powi(4), |travel| SERVO * travel * travel);
        // One that does nothing here gets the weight of a joint.
        weights.push(if weight.is_normal() { weight } else { JOINT });
    }
    Ok(weights)
}

/// The regulator about a run of a scene, which acts through these controls within their bounds.
pub(crate) fn regulate(
    scene: &Scene,
    run: &Run,
    controls: &[(Quantity, [f64; 2])],
    weights: &[(&str, f64)],
) -> Result<Gains> {
    let (Scene { model, params, .. }, steps) = (scene, run.steps);
    let (controls, bounds): (Vec<Quantity>, _) = controls.iter().cloned().unzip();
    let (size, nu, given) = (2 * model.nv() + model.na(), controls.len(), placed_weights(model, &controls, weights)?);
    if steps * size * (size + nu) > MOST_NUMBERS {
        return Err(input_error!("{steps} steps of {size} components are too many for gains; take a longer timestep"));
    }
    let mut weights = default_weights(scene, &controls)?;
    given.into_iter().for_each(|(place, weight)| weights[place] = weight);
    let [on_state, on_controls] =
        [&weights[..size], &weights[size..]].map(|own| DMatrix::from_diagonal(&DVector::from_column_slice(own)));

    let mut states = Vec::<State>::with_capacity(steps + 1);
    scene.observed(run, false, &mut |sample| {
        states.push(sample.state().clone());
        Ok(())
    })?;
    states.pop();
    let linearize = |linearizer: &mut Linearizer, state: &State| {
        run.stop.check()?;
        let found = linearizer.jacobians(model, params, state, &controls)?;
        let matrix = |own: &Array2<f64>| DMatrix::from_row_iterator(size, own.ncols(), own.iter().copied());
        Ok([matrix(&found.by_state), matrix(&found.by_quantity)])
    };
    let jacobians: Vec<Result<_>> = states.par_iter().map_init(|| Linearizer::new(model), linearize).collect();

    let (mut gains, mut to_go) = (Array3::zeros((steps, nu, size)), &on_state * (END / params.timestep).max(1.0));
    for (mut row, jacobians) in gains.outer_iter_mut().zip(jacobians).rev() {
        let [a, b] = jacobians?;
        let pulled = b.tr_mul(&to_go);
        let gain = (&on_controls + &pulled * &b).lu().solve(&-(pulled * &a));
        let gain = gain.filter(|gain| gain.iter().all(|own| own.is_finite())).ok_or_else(|| {
            Error::Run(
                "the gains are not finite: no control can hold some error that grows; lower its weight".to_owned(),
            )
        })?;
        // Joseph's form keeps the cost to go positive under rounding.
        let closed = a + b * &gain;
        to_go = &on_state + gain.transpose() * &on_controls * &gain + closed.transpose() * to_go * closed;
        row.indexed_iter_mut().for_each(|(at, slot)| *slot = gain[at]);
    }
    let rows =
        |width: usize, of: fn(&State) -> &[f64]| Array2::from_shape_fn((steps, width), |(k, at)| of(&states[k])[at]);
    let (qpos, qvel, act) =
        (rows(model.nq(), State::qpos), rows(model.nv(), State::qvel), rows(model.na(), State::act));
    let time = Array1::from_shape_fn(steps, |step| scene.state.time + step as f64 * params.timestep);
    let u = Array2::from_shape_fn((steps, nu), |(step, at)| *states[step].input_mut(model, &controls[at].target));
    Ok(Gains { controls, bounds, time, qpos, qvel, act, u, gains, timestep: params.timestep, settings: Vec::new() })
}
