//! The parameters to fit: their guesses, bounds and first steps.

use crate::error::{Result, input_error};
use crate::model::quantity::{BodyField, Domain, GeomField, Motion, Role, Target};
use crate::model::surface::Property;
use crate::{Model, Quantity, Scene};

/// A parameter that must stay above zero is kept above this share of its guess.
const LEAST_SHARE: f64 = 1e-6;

/// The names of a delay, and the ending of that of an offset.
const DELAY: &str = "delay";
const OFFSET: &str = ".offset";

/// What an unknown is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Parameter(Quantity),
    /// What a column reads above the truth.
    Offset(Quantity),
    /// How much later than recorded the controls and applied forces act (s).
    Delay,
}

impl Subject {
    fn parse(model: &Model, name: &str) -> Result<Self> {
        match (name.trim(), name.trim().strip_suffix(OFFSET)) {
            (DELAY, _) => Ok(Self::Delay),
            (_, Some(column)) => Quantity::parse(model, column).map(Self::Offset),
            _ => Quantity::parse(model, name).map(Self::Parameter),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Parameter(quantity) => quantity.name.clone(),
            Self::Offset(column) => format!("{column}{OFFSET}"),
            Self::Delay => DELAY.to_owned(),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Parameter(a), Self::Parameter(b)) | (Self::Offset(a), Self::Offset(b)) => a.target == b.target,
            _ => self == other,
        }
    }

    fn domain(&self) -> Domain {
        if let Self::Parameter(quantity) = self { quantity.domain() } else { Domain::Any }
    }

    /// Why it cannot be fitted, if it cannot.
    fn refusal(&self, model: &Model) -> Option<&'static str> {
        match self {
            Self::Parameter(quantity) => match quantity.role(model) {
                Role::Parameter => None,
                Role::State => {
                    Some("it is part of the start state, which is estimated wherever a recording measures it")
                }
                Role::Input => Some("it is an input; give it as a column of the recording, or set it"),
                Role::Setting => Some("it can only be set"),
                Role::Output => Some("it follows from the state; fit a parameter, such as a friction, mass or size"),
            },
            Self::Offset(Quantity { target: Target::Frame(_, Motion::Quaternion(_)), .. }) => {
                Some("the offset of an orientation is a turn; fit `.rx.offset`, `.ry.offset` or `.rz.offset`")
            }
            Self::Offset(_) | Self::Delay => None,
        }
    }
}

/// Something to fit. By default it starts from the scene's value, and may take any value that it could be set to.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    subject: Subject,
    start: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    prior: Option<(f64, f64)>,
}

impl Unknown {
    /// A parameter with the default start and bounds.
    pub fn new(quantity: Quantity) -> Self {
        Self { subject: Subject::Parameter(quantity), start: None, min: None, max: None, prior: None }
    }

    /// Reads `NAME`, `NAME=START` or `NAME=START:MIN:MAX`. A number that is left empty keeps its default.
    ///
    /// Besides a parameter, the name may be `COLUMN.offset`, what that column reads above the truth, or `delay`, how
    /// much later than recorded the controls and applied forces act (s). Those start from zero.
    pub fn parse(model: &Model, text: &str) -> Result<Self> {
        let (name, numbers) = Quantity::split_assignment(text);
        let subject = Subject::parse(model, name)?;
        let form = "write NAME, NAME=START or NAME=START:MIN:MAX";
        let number = |word: &str| match word.trim() {
            "" => Ok(None),
            word => word.parse().map(Some).map_err(|_| input_error!("`{text}`: `{word}` is not a number; {form}")),
        };
        match numbers.unwrap_or("").split(':').map(number).collect::<Result<Vec<_>>>()?[..] {
            [start] => Ok(Self { subject, start, min: None, max: None, prior: None }),
            [start, min, max] => Ok(Self { subject, start, min, max, prior: None }),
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

    /// States what is known beforehand: a normal distribution with this mean and standard deviation.
    #[must_use]
    pub fn prior(self, mean: f64, deviation: f64) -> Self {
        Self { prior: Some((mean, deviation)), ..self }
    }

    /// Whether both are the same thing, however they were named.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.subject.is_same(&other.subject)
    }
}

/// An [`Unknown`] that has been checked against a scene.
pub(super) struct Parameter {
    pub name: String,
    pub subject: Subject,
    /// The mean and the standard deviation.
    pub prior: Option<(f64, f64)>,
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
        for (index, unknown) in unknowns.iter().enumerate() {
            if unknowns[..index].iter().any(|earlier| earlier.is_same(unknown)) {
                return Err(input_error!("`{}` is to be fitted twice; name it once", unknown.subject.name()));
            }
        }
        unknowns.iter().map(|unknown| Self::new(scene, unknown)).collect()
    }

    fn new(scene: &Scene, unknown: &Unknown) -> Result<Self> {
        let (model, Unknown { subject, prior, .. }, name) = (&scene.model, unknown.clone(), unknown.subject.name());
        if let Subject::Parameter(quantity) | Subject::Offset(quantity) = &subject {
            quantity.check_model(model)?;
        }
        if let Some(reason) = subject.refusal(model) {
            return Err(input_error!("`{name}` cannot be fitted: {reason}"));
        }
        let (lowest, highest) = subject.domain().bounds();
        let (min, max) = (unknown.min.unwrap_or(lowest), unknown.max.unwrap_or(highest));
        if !(lowest <= min && min < max && max <= highest) {
            return Err(input_error!(
                "`{name}` has the bounds {min} and {max}; give a lower and then a higher one, from {lowest} to {highest}"
            ));
        }
        if prior.is_some_and(|(mean, deviation)| !(mean.is_finite() && (1e-100..1e100).contains(&deviation))) {
            return Err(input_error!("the prior of `{name}` needs a finite mean and a positive standard deviation"));
        }
        let (written, first_step) = match &subject {
            Subject::Parameter(own) => (scene.values(std::slice::from_ref(own))?[0], first_step(scene, own)),
            Subject::Offset(column) if column.unit(model) == "m" => (0.0, (0.5, 5e-3)),
            Subject::Offset(_) => (0.0, (0.5, 0.1)),
            Subject::Delay => (0.0, (0.5, 0.01)),
        };
        let guess = unknown.start.unwrap_or(written.clamp(min, max));
        if let Subject::Parameter(quantity) = &subject {
            quantity.check_value(model, guess)?;
        }
        if !((min..=max).contains(&guess) && guess.is_finite()) {
            return Err(input_error!("`{name}` starts at {guess}; give a start within its bounds, {min} and {max}"));
        }
        let min = if subject.domain() == Domain::Positive && min == 0.0 { LEAST_SHARE * guess } else { min };
        Ok(Self { name, subject, prior, guess, bounds: (min, max), first_step })
    }

    /// The parameter of the scene that it is.
    pub fn quantity(&self) -> Option<&Quantity> {
        if let Subject::Parameter(quantity) = &self.subject { Some(quantity) } else { None }
    }

    pub fn unit(&self, model: &Model) -> &'static str {
        match &self.subject {
            Subject::Parameter(quantity) | Subject::Offset(quantity) => quantity.unit(model),
            Subject::Delay => "s",
        }
    }

    /// Other values worth a try, below `value` and above it, the nearest first.
    pub fn candidates(&self, value: f64) -> [Vec<f64>; 2] {
        let ((min, max), limit) = (self.bounds, self.step_limit(value));
        // A length that is far off has shapes overlap, which takes long to run.
        let doublings = if self.first_step.0 == 0.5 { 6 } else { 4 };
        let steps = (-1..doublings).map(|doubling| limit * 2.0_f64.powi(doubling));
        let mut all = Vec::from_iter(steps.flat_map(|step| [value - step, value + step]));
        if self.first_step.0 == 0.5 && min >= 0.0 {
            all.extend((2..8).map(|halvings| value * 0.5_f64.powi(halvings)));
        }
        all.extend((1..10).map(|tenths| min + (max - min) * f64::from(tenths) / 10.0));
        all.retain(|own| min < *own && *own < max);
        all.sort_by(|a, b| (a - value).abs().total_cmp(&(b - value).abs()));
        let (below, above) = all.into_iter().partition(|own| *own < value);
        [below, above]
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
