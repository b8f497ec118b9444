//! What an optimiser may choose.

use crate::error::{Result, input_error};
use crate::model::quantity::{ActuatorField, Domain, Role, Target};
use crate::{Quantity, Scene};

/// The lowest value of a positive quantity without a minimum, as a share of its start.
const LEAST_SHARE: f64 = 1e-6;

/// A control or a variable of a [`Task`](crate::Task), by the name of its quantity. A pattern stands for one of each match.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    name: String,
    start: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    knots: Option<usize>,
}

impl Decision {
    /// It starts at its value in the scene, and is bounded by what the quantity allows and by an actuator's range.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), start: None, min: None, max: None, knots: None }
    }

    /// The first guess.
    #[must_use]
    pub fn start(self, value: f64) -> Self {
        Self { start: Some(value), ..self }
    }

    /// The lowest value. No run is ever made below it.
    #[must_use]
    pub fn min(self, value: f64) -> Self {
        Self { min: Some(value), ..self }
    }

    /// The highest value.
    #[must_use]
    pub fn max(self, value: f64) -> Self {
        Self { max: Some(value), ..self }
    }

    /// Makes a control linear between this many evenly spaced values. Without it, it is free at every step.
    #[must_use]
    pub fn knots(self, count: usize) -> Self {
        Self { knots: Some(count), ..self }
    }

    /// The quantities that its name stands for.
    pub(super) fn quantities(&self, scene: &Scene) -> Result<Vec<Quantity>> {
        Quantity::parse_all(&scene.model, &self.name)
    }

    pub(super) fn control(&self, scene: &Scene, quantity: Quantity, steps: usize) -> Result<Choice> {
        if !quantity.is_held_input() {
            let remedy = match quantity.role(&scene.model) {
                Role::Input => "give the body joints with position actuators, and control those",
                Role::State | Role::Parameter => "make it a variable",
                _ => "choose an actuator's `.u`, a joint's `.tau` or a body's `.fx` to `.tz`",
            };
            return Err(input_error!("`{quantity}` cannot be a control; {remedy}"));
        }
        if self.knots == Some(0) {
            return Err(input_error!("`{quantity}` has 0 knots; give 1 or more, or none for a value at every step"));
        }
        let knots = self.knots.map_or(steps, |knots| knots.min(steps));
        self.resolve(scene, quantity, knots)
    }

    pub(super) fn variable(&self, scene: &Scene, quantity: Quantity) -> Result<Choice> {
        quantity.check_variable(&scene.model)?;
        if self.knots.is_some() {
            return Err(input_error!("the variable `{quantity}` has one value, so no knots; make it a control"));
        }
        self.resolve(scene, quantity, 1)
    }

    fn resolve(&self, scene: &Scene, quantity: Quantity, knots: usize) -> Result<Choice> {
        let [least, most] = match quantity.target {
            Target::Actuator(index, ActuatorField::Control) => scene.model.blueprint.actuators[index].ctrl_range,
            _ => None,
        }
        .unwrap_or(quantity.domain().bounds().into());
        let (min, max) = (self.min.unwrap_or(least), self.max.unwrap_or(most));
        if min.is_nan() || max.is_nan() || min == f64::INFINITY || max == f64::NEG_INFINITY {
            return Err(input_error!("`{quantity}` has the bounds {min} and {max}; give numbers, or leave them out"));
        }
        if self.min.is_some() && self.max.is_some() && min > max {
            return Err(input_error!("the `min` of `{quantity}`, {min}, is above its `max`, {max}; swap them"));
        }
        let (mut min, max) = (min.max(least), max.min(most));
        if min > max {
            return Err(input_error!("the bounds of `{quantity}` lie outside its own range, {least} to {most}"));
        }
        let start = match self.start {
            Some(start) => start,
            None => scene.values(std::slice::from_ref(&quantity))?[0].clamp(min, max),
        };
        quantity.check_value(&scene.model, start)?;
        if !(min..=max).contains(&start) {
            return Err(input_error!("`{quantity}` starts at {start}; give a `start` from {min} to {max}"));
        }
        if quantity.domain() == Domain::Positive && min == 0.0 {
            min = LEAST_SHARE * start;
        }
        Ok(Choice { quantity, start, min, max, knots })
    }
}

/// A decision that has been checked against its scene.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    pub quantity: Quantity,
    pub start: f64,
    pub min: f64,
    pub max: f64,
    /// One for a variable.
    pub knots: usize,
}

impl Choice {
    /// The size of a bold move.
    pub fn scale(&self) -> f64 {
        let natural = if self.quantity.domain() == Domain::Positive { self.start } else { self.start.abs().max(1.0) };
        // A bound that is only there to be safe says nothing of the scale.
        let half_range = 0.5 * (self.max - self.min);
        if half_range.is_finite() && half_range > 0.0 { half_range.min(1e3 * natural) } else { natural }
    }
}
