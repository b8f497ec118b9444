//! The parameters to fit: their guesses, bounds and first steps.

use crate::error::{Result, input_error};
use crate::model::quantity::{BodyField, Domain, GeomField, Role, Target};
use crate::model::surface::Property;
use crate::{Model, Quantity, Scene, Workspace, read};

/// A parameter that must stay above zero is kept above this share of its guess.
const LEAST_SHARE: f64 = 1e-6;

/// A parameter to fit. By default it starts from the scene's value, and may take any value that it could be set to.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    quantity: Quantity,
    start: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
}

impl Unknown {
    /// A parameter with the default start and bounds.
    pub fn new(quantity: Quantity) -> Self {
        Self { quantity, start: None, min: None, max: None }
    }

    /// Reads `NAME`, `NAME=START` or `NAME=START:MIN:MAX`. A number that is left empty keeps its default.
    pub fn parse(model: &Model, text: &str) -> Result<Self> {
        let (name, numbers) = Quantity::split_assignment(text);
        let quantity = Quantity::parse(model, name)?;
        let form = "write NAME, NAME=START or NAME=START:MIN:MAX";
        let number = |word: &str| match word.trim() {
            "" => Ok(None),
            word => word.parse().map(Some).map_err(|_| input_error!("`{text}`: `{word}` is not a number; {form}")),
        };
        match numbers.unwrap_or("").split(':').map(number).collect::<Result<Vec<_>>>()?[..] {
            [start] => Ok(Self { start, ..Self::new(quantity) }),
            [start, min, max] => Ok(Self { quantity, start, min, max }),
            _ => Err(input_error!("`{text}` has the wrong number of colons; {form}")),
        }
    }

    /// Sets the first guess.
    #[must_use]
    pub fn start(self, start: f64) -> Self {
        Self { start: Some(start), ..self }
    }

    /// Sets the lowest and highest value.
    #[must_use]
    pub fn bounds(self, min: f64, max: f64) -> Self {
        Self { min: Some(min), max: Some(max), ..self }
    }
}

/// An [`Unknown`] that has been checked against a scene.
pub(super) struct Parameter {
    pub quantity: Quantity,
    pub guess: f64,
    pub bounds: (f64, f64),
    /// The first trial step as a share of the value, and the least that it is.
    first_step: (f64, f64),
}

impl Parameter {
    pub fn list(scene: &Scene, unknowns: &[Unknown]) -> Result<Vec<Self>> {
        if unknowns.is_empty() {
            return Err(input_error!("there is nothing to fit; name a parameter, such as `friction`"));
        }
        for (index, Unknown { quantity, .. }) in unknowns.iter().enumerate() {
            if unknowns[..index].iter().any(|earlier| earlier.quantity.target == quantity.target) {
                return Err(input_error!("`{quantity}` is to be fitted twice; name it once"));
            }
        }
        unknowns.iter().map(|unknown| Self::new(scene, unknown)).collect()
    }

    fn new(scene: &Scene, unknown: &Unknown) -> Result<Self> {
        let (model, quantity) = (&scene.model, &unknown.quantity);
        let refusal = match quantity.role(model) {
            Role::Parameter => None,
            Role::State => Some("it is part of the start state, which is estimated wherever a recording measures it"),
            Role::Input => Some("it is an input; give it as a column of the recording, or set it"),
            Role::Setting => Some("it can only be set"),
            Role::Output => Some("it follows from the state; fit a parameter, such as a friction, mass or size"),
        };
        if let Some(reason) = refusal {
            return Err(input_error!("`{quantity}` cannot be fitted: {reason}"));
        }

        let (lowest, highest) = quantity.domain().bounds();
        let (min, max) = (unknown.min.unwrap_or(lowest), unknown.max.unwrap_or(highest));
        if !(lowest <= min && min < max && max <= highest) {
            return Err(input_error!(
                "`{quantity}` has the bounds {min} and {max}; give a lower and then a higher one, from {lowest} to {highest}"
            ));
        }
        let written =
            read(model, &scene.params, &scene.state, &mut Workspace::new(model), std::slice::from_ref(quantity))?;
        let guess = unknown.start.unwrap_or(written[0].clamp(min, max));
        quantity.check_value(model, guess)?;
        if !(min..=max).contains(&guess) {
            return Err(input_error!(
                "`{quantity}` starts at {guess}; give a start within its bounds, {min} and {max}"
            ));
        }
        let min = if quantity.domain() == Domain::Positive && min == 0.0 { LEAST_SHARE * guess } else { min };
        Ok(Self { quantity: quantity.clone(), guess, bounds: (min, max), first_step: first_step(scene, quantity) })
    }

    /// How far the first trial of an iteration may move it from `value`.
    pub fn step_limit(&self, value: f64) -> f64 {
        (self.first_step.0 * value.abs()).max(self.first_step.1)
    }

    pub fn is_on_bound(&self, value: f64) -> bool {
        value <= self.bounds.0 || value >= self.bounds.1
    }
}

/// About how far a parameter can move before a linear model of its effect is worthless: a share of its value, and a
/// least amount in its own unit for those that can be zero. A step is doubled while it helps, so these need only be
/// of the right order. Lengths move little, since they decide which contact comes first.
fn first_step(scene: &Scene, quantity: &Quantity) -> (f64, f64) {
    match quantity.target {
        Target::Surface(_, Property::Restitution) => (0.0, 0.15),
        Target::Surface(_, Property::Friction) => (0.5, 0.05),
        Target::Surface(_, Property::TorsionalFriction | Property::RollingFriction) => (0.5, 1e-4),
        Target::Geoms(_, GeomField::Shift(_)) | Target::Body(_, BodyField::Center(_) | BodyField::Place(_)) => {
            (0.05, 5e-3)
        }
        Target::Geoms(..) => (0.05, 0.0),
        Target::Gravity(_) => (0.1, 1.0),
        Target::Body(body, BodyField::Inertia(row, column)) if row != column => {
            (0.5, (0.05 * scene.params.bodies[body].inertia.trace()).max(1e-12))
        }
        _ if quantity.domain() == Domain::Positive => (0.5, 0.0),
        _ => (0.5, 0.01),
    }
}
