//! The parameters to fit: their guesses, bounds and first steps.

use super::track::motion;
use crate::error::{Error, Result, input_error};
use crate::model::quantity::{BodyField, Domain, GeomField, JointField, Motion, Role, Target, TendonField};
use crate::model::surface::{Property, Source};
use crate::sim::with_values;
use crate::{Model, Params, Quantity, Scene, Workspace, read};

/// A parameter that must stay above zero is kept above this share of its guess.
const LEAST_SHARE: f64 = 1e-6;

/// The name of the delay of all the inputs.
const DELAY: &str = "delay";

/// How a column differs from the truth: it reads `gain` times the truth, `delay` seconds late, plus `offset`. For an input the
/// delay is how much later than recorded it acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    Offset,
    Gain,
    Delay,
}

impl Flaw {
    fn ending(self) -> &'static str {
        [".offset", ".gain", ".delay"][self as usize]
    }
}

/// What an unknown is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Subject {
    Parameter(Quantity),
    Column(Quantity, Flaw),
    /// How much later than recorded the controls and applied forces act (s).
    Delay,
}

impl Subject {
    /// All that a name or a pattern stands for.
    fn parse(model: &Model, name: &str) -> Result<Vec<Self>> {
        let (name, plain) = (name.trim(), Quantity::parse_all(model, name));
        let mut flaws = [Flaw::Offset, Flaw::Gain, Flaw::Delay].into_iter().filter(|_| plain.is_err());
        Ok(match flaws.find_map(|flaw| Some((name.strip_suffix(flaw.ending())?, flaw))) {
            _ if name == DELAY => vec![Self::Delay],
            Some((column, flaw)) => {
                Quantity::parse_all(model, column)?.into_iter().map(|own| Self::Column(own, flaw)).collect()
            }
            None => plain?.into_iter().map(Self::Parameter).collect(),
        })
    }

    /// Whether it delays some input.
    pub fn delays_inputs(&self) -> bool {
        matches!(self, Self::Delay) || matches!(self, Self::Column(column, Flaw::Delay) if column.is_held_input())
    }

    /// The parameter of the scene that it is.
    pub fn quantity(&self) -> Option<&Quantity> {
        if let Self::Parameter(quantity) = self { Some(quantity) } else { None }
    }

    pub fn unit(&self, model: &Model) -> &'static str {
        match self {
            Self::Parameter(quantity) | Self::Column(quantity, Flaw::Offset) => quantity.unit(model),
            Self::Column(_, Flaw::Gain) => "",
            Self::Column(_, Flaw::Delay) | Self::Delay => "s",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Parameter(quantity) => quantity.name.clone(),
            Self::Column(column, flaw) => format!("{column}{}", flaw.ending()),
            Self::Delay => DELAY.to_owned(),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Parameter(a), Self::Parameter(b)) => a.target == b.target,
            (Self::Column(a, one), Self::Column(b, other)) => a.target == b.target && one == other,
            _ => self == other,
        }
    }

    fn domain(&self) -> Domain {
        match self {
            Self::Parameter(quantity) => quantity.domain(),
            Self::Column(_, Flaw::Gain) => Domain::Positive,
            Self::Column(..) | Self::Delay => Domain::Any,
        }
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
            Self::Column(column, flaw) => match (flaw, motion(model, &column.target)) {
                (Flaw::Gain | Flaw::Delay, _) if column.is_mocap_input(model) => {
                    Some("a mocap body's pose has an offset alone")
                }
                (Flaw::Gain, Some((_, Motion::Quaternion(_) | Motion::Rotation(_)))) => {
                    Some("an orientation has no gain")
                }
                (Flaw::Offset, Some((_, Motion::Quaternion(_)))) => Some(
                    "the offset of an orientation is a turn; fit `.rx.offset`, `.ry.offset` or `.rz.offset` of its site or body",
                ),
                _ => None,
            },
            Self::Delay => None,
        }
    }
}

/// Something to fit. By default it starts from the scene's value, and may take any value that it could be set to.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    /// As it was written, without its numbers.
    pub(super) name: String,
    /// Several if they are tied.
    subjects: Vec<Subject>,
    start: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    prior: Option<(f64, f64)>,
}

impl Unknown {
    /// A parameter with the default start and bounds.
    pub fn new(quantity: Quantity) -> Self {
        Self::tie([quantity])
    }

    /// Several parameters that share one value, which starts from their mean. Each is reported under its own name.
    pub fn tie(quantities: impl IntoIterator<Item = Quantity>) -> Self {
        let subjects = Vec::from_iter(quantities.into_iter().map(Subject::Parameter));
        let name = Vec::from_iter(subjects.iter().map(Subject::name)).join(",");
        Self { name, subjects, start: None, min: None, max: None, prior: None }
    }

    /// Reads `NAME`, `NAME=START` or `NAME=START:MIN:MAX`. A number that is left empty keeps its default.
    ///
    /// Besides a parameter, the name may be `COLUMN.offset`, `COLUMN.gain` or `COLUMN.delay`: a column reads its gain
    /// times the truth, so many seconds late, plus its offset. Or it may be `delay`, how much later than recorded all the
    /// controls and applied forces act. A gain starts from one, and the others from zero.
    pub fn parse(model: &Model, text: &str) -> Result<Self> {
        let [only] = Self::parse_all(model, text)?.try_into().map_err(|all: Vec<Self>| {
            input_error!("`{text}` names {} things; read it with `parse_all` or `parse_tie`", all.len())
        })?;
        Ok(only)
    }

    /// As [`parse`](Self::parse), for names and [patterns](Quantity::parse_all) with commas between. Each is fitted on its own.
    pub fn parse_all(model: &Model, text: &str) -> Result<Vec<Self>> {
        let all = Self::parse_tie(model, text)?;
        let own = |subject: &Subject| Self { name: subject.name(), subjects: vec![subject.clone()], ..all };
        Ok(all.subjects.iter().map(own).collect())
    }

    /// The same as one [tie](Self::tie).
    pub fn parse_tie(model: &Model, text: &str) -> Result<Self> {
        let (names, numbers) = Quantity::split_assignment(text);
        // A thing's own name may hold a comma.
        let subjects = Subject::parse(model, names).or_else(|_| {
            Ok::<_, Error>(
                Quantity::split_list(names)
                    .map(|name| Subject::parse(model, name))
                    .collect::<Result<Vec<_>>>()?
                    .concat(),
            )
        })?;
        let form = "write NAME, NAME=START or NAME=START:MIN:MAX";
        let number = |word: &str| match word.trim() {
            "" => Ok(None),
            word => word.parse().map(Some).map_err(|_| input_error!("`{text}`: `{word}` is not a number; {form}")),
        };
        let (start, min, max) = match numbers.unwrap_or("").split(':').map(number).collect::<Result<Vec<_>>>()?[..] {
            [start] => (start, None, None),
            [start, min, max] => (start, min, max),
            _ => return Err(input_error!("`{text}` has the wrong number of colons; {form}")),
        };
        Ok(Self { name: names.trim().to_owned(), subjects, start, min, max, prior: None })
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

    /// Gives a prior to each of `unknowns` that a name or a pattern stands for. Returns whether there is any.
    pub(crate) fn give_prior<'a>(
        unknowns: impl IntoIterator<Item = &'a mut Self>,
        model: &Model,
        name: &str,
        prior: (f64, f64),
    ) -> Result<bool> {
        let wanted = Self::parse_tie(model, name)?;
        let meant = unknowns.into_iter().filter(|own| own.subjects.iter().any(|subject| wanted.has(subject)));
        Ok(meant.map(|own| own.prior = Some(prior)).count() > 0)
    }

    /// Whether it fits this, however that was named.
    fn has(&self, subject: &Subject) -> bool {
        self.subjects.iter().any(|own| own.is_same(subject))
    }

    /// Refuses what cannot be fitted, or not as one value.
    fn check(&self, model: &Model) -> Result<()> {
        let Some(first) = self.subjects.first() else {
            return Err(input_error!("a tie is empty; give it a parameter or more"));
        };
        for subject in &self.subjects {
            if let Subject::Parameter(quantity) | Subject::Column(quantity, _) = subject {
                quantity.check_model(model)?;
            }
            if let Some(reason) = subject.refusal(model) {
                return Err(input_error!("`{}` cannot be fitted: {reason}", subject.name()));
            }
            if subject.unit(model) != first.unit(model)
                || matches!(subject, Subject::Delay) != matches!(first, Subject::Delay)
            {
                let (first, other) = (first.name(), subject.name());
                return Err(input_error!(
                    "`{first}` and `{other}` have different units, so cannot be one value; fit each"
                ));
            }
        }
        Ok(())
    }
}

/// An [`Unknown`] that has been checked against a scene.
pub(super) struct Parameter {
    pub name: String,
    /// At least one.
    pub subjects: Vec<Subject>,
    /// The mean and the standard deviation.
    pub prior: Option<(f64, f64)>,
    pub guess: f64,
    pub bounds: (f64, f64),
    /// The first trial step as a share of the value, and the least that it is.
    first_step: (f64, f64),
}

/// Each subject, with the value of its parameter.
pub(super) fn with_subjects<'a, T: Copy>(
    parameters: &'a [Parameter],
    values: &'a [T],
) -> impl Iterator<Item = (&'a Subject, T)> {
    parameters.iter().zip(values).flat_map(|(own, &value)| own.subjects.iter().map(move |subject| (subject, value)))
}

/// Those that are the scene's, as [`assign`](crate::assign) takes them.
pub(super) fn assignments<T: Copy>(parameters: &[Parameter], values: &[T]) -> Vec<(Quantity, T)> {
    with_subjects(parameters, values)
        .filter_map(|(subject, value)| Some((subject.quantity()?.clone(), value)))
        .collect()
}

impl Parameter {
    pub fn list(scene: &Scene, unknowns: &[Unknown]) -> Result<Vec<Self>> {
        if unknowns.is_empty() {
            return Err(input_error!("there is nothing to fit; name a parameter, such as `friction`"));
        }
        unknowns.iter().try_for_each(|unknown| unknown.check(&scene.model))?;
        let all = Vec::from_iter(unknowns.iter().flat_map(|own| &own.subjects));
        if let Some(twice) = (0..all.len()).find(|&at| all[..at].iter().any(|earlier| earlier.is_same(all[at]))) {
            return Err(input_error!("`{}` is to be fitted twice; name it once", all[twice].name()));
        }
        // A value that follows another, as static friction does, starts where that one does.
        let starts = unknowns.iter().filter_map(|own| Some((own, own.start.filter(|start| start.is_finite())?)));
        let starts = starts
            .flat_map(|(own, start)| own.subjects.iter().filter_map(move |one| Some((one.quantity()?.clone(), start))));
        let params = with_values(&scene.model, &scene.params, &Vec::from_iter(starts), Source::Option);
        unknowns.iter().map(|unknown| Self::new(scene, &params, unknown)).collect()
    }

    fn new(scene: &Scene, started: &Params, unknown: &Unknown) -> Result<Self> {
        let (model, Unknown { name, subjects, prior, .. }) = (&scene.model, unknown.clone());
        let domains = subjects.iter().map(|own| own.domain().bounds());
        let (lowest, highest) = domains.fold(Domain::Any.bounds(), |all, own| (all.0.max(own.0), all.1.min(own.1)));
        let (min, max) = (unknown.min.unwrap_or(lowest), unknown.max.unwrap_or(highest));
        if !(lowest <= min && min < max && max <= highest) {
            return Err(input_error!(
                "`{name}` has the bounds {min} and {max}; give a lower and then a higher one, from {lowest} to {highest}"
            ));
        }
        if prior.is_some_and(|(mean, deviation)| !(mean.is_finite() && (1e-100..1e100).contains(&deviation))) {
            return Err(input_error!("the prior of `{name}` needs a finite mean and a positive standard deviation"));
        }
        let quantities = Vec::from_iter(subjects.iter().filter_map(Subject::quantity).cloned());
        let written = read(model, started, &scene.state, &mut Workspace::new(model), &quantities)?;
        let gains = subjects.iter().filter(|own| matches!(own, Subject::Column(_, Flaw::Gain))).count() as f64;
        let guess =
            unknown.start.unwrap_or(((written.iter().sum::<f64>() + gains) / subjects.len() as f64).clamp(min, max));
        if gains > 0.0 && guess <= 0.0 {
            return Err(input_error!(
                "`{name}` starts at {guess}; give a positive gain, and negate the column if need be"
            ));
        }
        if guess.is_infinite() && unknown.start.is_none() {
            return Err(input_error!("`{name}` has no value in the scene; give it a start, as in `{name}=0.1`"));
        }
        quantities.iter().try_for_each(|quantity| quantity.check_value(model, guess))?;
        if !((min..=max).contains(&guess) && guess.is_finite()) {
            return Err(input_error!("`{name}` starts at {guess}; give a start within its bounds, {min} and {max}"));
        }
        let first_step = match &subjects[0] {
            Subject::Parameter(own) => first_step(scene, own),
            Subject::Column(column, Flaw::Offset) if column.unit(model) == "m" => (0.5, 5e-3),
            Subject::Column(_, Flaw::Offset) => (0.5, 0.1),
            Subject::Column(_, Flaw::Gain) => (0.5, 0.0),
            Subject::Column(_, Flaw::Delay) | Subject::Delay => (0.5, 0.01),
        };
        let is_positive = subjects.iter().any(|own| own.domain() == Domain::Positive);
        let min = if is_positive && min == 0.0 { LEAST_SHARE * guess } else { min };
        Ok(Self { name, subjects, prior, guess, bounds: (min, max), first_step })
    }

    /// The parameters of the scene that it is.
    pub fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        self.subjects.iter().filter_map(Subject::quantity)
    }

    /// Other values worth a try, below `value` and above it, the nearest first.
    pub fn alternatives(&self, value: f64) -> [Vec<f64>; 2] {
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
        Target::Surface(_, Property::Friction | Property::StaticFriction | Property::CrossFriction) => (0.5, 0.05),
        Target::Surface(_, Property::ViscousFriction) | Target::Joint(_, JointField::LoadFriction) => (0.5, 0.05),
        Target::Geoms(ref geoms, GeomField::Rounding) => {
            (0.05, 0.1 * scene.params.geoms[geoms.start].most_rounding(&scene.model.geoms[geoms.start].shape))
        }
        Target::Body(_, BodyField::Turn(_)) => (0.05, 0.05),
        Target::Joint(_, JointField::Reference | JointField::Lower | JointField::Upper)
        | Target::Tendon(_, TendonField::RestLength) => {
            (0.05, if quantity.unit(&scene.model) == "m" { 5e-3 } else { 0.05 })
        }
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
