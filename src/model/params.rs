//! The numbers of a scene that can be set, fitted and differentiated by.

use nalgebra::{Matrix3, Vector3};
use serde::{Deserialize, Serialize};

use super::joint::JointParams;
use super::layout::BodyLayout;
use super::mass::inertia_matrix;
use super::quantity::TendonField;
use super::rounding::Rounding;
use super::stored::FormatVersion;
use super::surface::Surfaces;
use super::{Activation, Actuator, Model, Shape};
use crate::error::{Result, input_error};
use crate::math::Real;
use crate::math::rotation::Quat;

/// How far smoothing reaches, as a multiple of its length.
pub(crate) const SMOOTHING_RANGE: f64 = 1000.0;

/// Masses, sizes, friction, gravity and every other number that stays fixed during a run.
///
/// Change them by name, with [`assign`](crate::assign).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Params<T: Real = f64> {
    pub(crate) format_version: FormatVersion,
    /// The length of a step (s).
    pub(crate) timestep: f64,
    /// About how high a resting body floats (m); zero for the exact physics.
    pub(crate) smoothing: f64,
    /// The same for derivatives alone.
    #[serde(default)]
    pub(crate) gradient_smoothing: f64,
    /// How far either reaches (m), where a plan has fitted that to its scene.
    #[serde(skip)]
    pub(crate) reach: Option<f64>,
    /// The gap (m) up to which a step has rows for pairs that cannot meet in it. Only a search for smoothed derivatives sets it.
    #[serde(skip)]
    pub(crate) lookout: f64,
    #[serde(default)]
    pub(crate) solver: SolverSettings,
    /// In the world frame (m/s²).
    pub(crate) gravity: Vector3<T>,
    pub(crate) bodies: Vec<BodyParams<T>>,
    pub(crate) joints: Vec<JointParams<T>>,
    pub(crate) geoms: Vec<GeomParams<T>>,
    pub(crate) actuators: Vec<ActuatorParams<T>>,
    /// For each tendon up to the last that was set, its values if it was.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub(crate) tendons: Vec<Option<TendonParams<T>>>,
    pub(crate) surfaces: Surfaces<T>,
}

/// When a solve ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SolverSettings {
    /// The residual at which it has converged: N s for each kilogram that a row moves.
    pub tolerance: f64,
    /// The linear solves after which it gives up.
    pub iterations: usize,
}

impl SolverSettings {
    pub const DEFAULT: Self = Self { tolerance: 1e-10, iterations: 2000 };
}

impl Default for SolverSettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BodyParams<T: Real> {
    /// Before `mass_scale` (kg).
    pub mass: T,
    /// The centre of mass in the body's frame (m).
    pub center: Vector3<T>,
    /// About the centre of mass, along the body's axes, before `mass_scale` (kg m²). Symmetric.
    pub inertia: Matrix3<T>,
    pub mass_scale: T,
    /// The origin in the parent's frame (m).
    pub place: Vector3<T>,
    /// The rotation vector from its orientation as written, in its own frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Vector3<T>>,
}

/// The spring and damper of a tendon.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TendonParams<T> {
    pub stiffness: T,
    pub damping: T,
    /// The greatest length at which the spring is relaxed. Any slack below it keeps its width.
    pub rest_length: T,
}

/// `kp` and `kv` are minus the bias's coefficients of length and speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActuatorParams<T> {
    pub gear: T,
    pub kp: T,
    pub kv: T,
    pub force_limit: Option<T>,
    /// Of its filter (s), if that was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_constant: Option<T>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GeomParams<T: Real> {
    /// Before `scale` (m), as in MJCF: the radius and then the half length, or the three half sizes.
    pub size: Vector3<T>,
    pub scale: T,
    /// From where the geom was written, in the body's frame (m).
    pub shift: Vector3<T>,
    /// Whether a mesh collides as it is.
    #[serde(default)]
    pub concave: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounding: Option<Rounding<T>>,
}

impl<T: Real> BodyParams<T> {
    pub fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> BodyParams<U> {
        BodyParams {
            mass: f(self.mass),
            center: self.center.map(&mut f),
            inertia: self.inertia.map(&mut f),
            mass_scale: f(self.mass_scale),
            place: self.place.map(&mut f),
            turn: self.turn.map(|turn| turn.map(f)),
        }
    }

    /// Its orientation in its parent's frame, unless that is the identity.
    #[inline(always)]
    pub fn orientation(&self, layout: &BodyLayout) -> Option<Quat<T>> {
        let written = layout.turn.as_ref().map(Quat::lift);
        self.turn.as_ref().map(|turn| written.unwrap_or_else(Quat::identity).times(&Quat::exp(turn))).or(written)
    }

    /// The mass that counts (kg).
    #[inline(always)]
    pub fn scaled_mass(&self) -> T {
        self.mass * self.mass_scale
    }
}

impl<T: Real> TendonParams<T> {
    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> TendonParams<U> {
        TendonParams { stiffness: f(self.stiffness), damping: f(self.damping), rest_length: f(self.rest_length) }
    }

    pub fn slot(&mut self, field: TendonField) -> &mut T {
        match field {
            TendonField::Stiffness => &mut self.stiffness,
            TendonField::Damping => &mut self.damping,
            TendonField::RestLength => &mut self.rest_length,
        }
    }

    /// The lengths between which the spring of the tendon at `index` is relaxed.
    #[inline]
    pub fn spring_lengths(&self, model: &Model, index: usize) -> [T; 2] {
        let [short, long] = model.tendons[index].spring_lengths;
        [self.rest_length - (long - short), self.rest_length]
    }
}

impl<T: Real> GeomParams<T> {
    pub fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> GeomParams<U> {
        GeomParams {
            size: self.size.map(&mut f),
            scale: f(self.scale),
            shift: self.shift.map(&mut f),
            concave: self.concave,
            rounding: self.rounding.as_ref().map(|own| own.map(f)),
        }
    }
}

impl<T: Real> ActuatorParams<T> {
    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> ActuatorParams<U> {
        ActuatorParams {
            gear: f(self.gear),
            kp: f(self.kp),
            kv: f(self.kv),
            force_limit: self.force_limit.map(&mut f),
            time_constant: self.time_constant.map(f),
        }
    }

    /// The time constant of its activation (s), if that is a filter.
    #[inline]
    pub fn lag(&self, written: &Actuator) -> Option<T> {
        let Some(Activation::Filter(lag)) = written.activation else { return None };
        Some(self.time_constant.unwrap_or(T::constant(lag)))
    }
}

fn smoothing_length(metres: f64) -> Result<f64> {
    match metres >= 0.0 && metres.is_finite() {
        true => Ok(metres),
        false => Err(input_error!("smoothing is {metres}; give a length of zero or more, such as 1e-4")),
    }
}

impl<T: Real> Params<T> {
    /// The length of a step (s).
    pub fn timestep(&self) -> f64 {
        self.timestep
    }

    /// About how high a resting body floats (m). Zero is the exact physics.
    pub fn smoothing(&self) -> f64 {
        self.smoothing
    }

    /// Smooths contact, so that stuck and nearly touching bodies have a useful gradient.
    pub fn set_smoothing(&mut self, metres: f64) -> Result<()> {
        self.smoothing = smoothing_length(metres)?;
        Ok(())
    }

    /// The smoothing of derivatives alone (m). Zero gives those of the motion.
    pub fn gradient_smoothing(&self) -> f64 {
        self.gradient_smoothing
    }

    /// Keeps the motion exact, and differentiates it as if contact were smoothed by this much. It has no effect while
    /// the motion is [smoothed](Self::set_smoothing) too.
    pub fn set_gradient_smoothing(&mut self, metres: f64) -> Result<()> {
        self.gradient_smoothing = smoothing_length(metres)?;
        Ok(())
    }

    /// Whether derivatives are other than those of the motion.
    #[inline]
    pub(crate) fn smooths_gradients(&self) -> bool {
        self.gradient_smoothing > 0.0 && self.smoothing == 0.0
    }

    /// Refuses smoothed derivatives, for a job that rests on the true ones.
    pub(crate) fn require_true_gradients(&self, job: &str) -> Result<()> {
        match self.smooths_gradients() {
            true => {
                Err(input_error!("{job} needs the derivatives of the motion itself; leave out the gradient smoothing"))
            }
            false => Ok(()),
        }
    }

    /// The gap (m) up to which a smoothing of this length acts.
    #[inline]
    pub(crate) fn reach_of(&self, smoothing: f64) -> f64 {
        self.reach.map_or(SMOOTHING_RANGE * smoothing, |most| most.min(SMOOTHING_RANGE * smoothing))
    }

    /// The gap (m) up to which a pair has rows, however slowly it moves.
    #[inline]
    pub(crate) fn least_margin(&self) -> f64 {
        self.reach_of(self.smoothing) + self.lookout
    }

    /// The same parameters as constants of another scalar.
    pub fn cast<U: Real>(&self) -> Params<U> {
        self.map(|x| U::constant(x.value()))
    }

    /// Applies `f` to every differentiable number, always in the same order.
    pub(crate) fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> Params<U> {
        let f = &mut f;
        Params {
            format_version: FormatVersion,
            timestep: self.timestep,
            smoothing: self.smoothing,
            gradient_smoothing: self.gradient_smoothing,
            reach: self.reach,
            lookout: self.lookout,
            solver: self.solver,
            gravity: self.gravity.map(&mut *f),
            bodies: self.bodies.iter().map(|own| own.map(&mut *f)).collect(),
            joints: self.joints.iter().map(|own| own.map(&mut *f)).collect(),
            geoms: self.geoms.iter().map(|own| own.map(&mut *f)).collect(),
            actuators: self.actuators.iter().map(|own| own.map(&mut *f)).collect(),
            tendons: self.tendons.iter().map(|own| own.map(|own| own.map(&mut *f))).collect(),
            surfaces: self.surfaces.map(f),
        }
    }

    /// A tendon's values, if they were set.
    #[inline]
    pub(crate) fn set_tendon(&self, index: usize) -> Option<TendonParams<T>> {
        self.tendons.get(index).copied().flatten()
    }

    #[inline]
    pub(crate) fn tendon(&self, model: &Model, index: usize) -> TendonParams<T> {
        let (written, rest_length) = (&model.blueprint.tendons[index], model.tendons[index].spring_lengths[1]);
        let written = TendonParams { stiffness: written.stiffness, damping: written.damping, rest_length };
        self.set_tendon(index).unwrap_or(written.map(T::constant))
    }

    /// Whether a tendon has a spring that can go slack, and whether it has one that cannot, or a damper. Once its values
    /// were set it has both as they apply, even at zero, so that they have derivatives.
    pub(crate) fn tendon_parts(&self, model: &Model, index: usize) -> [bool; 2] {
        let (written, [short, long]) = (&model.blueprint.tendons[index], model.tendons[index].spring_lengths);
        let has =
            |linear: f64, higher: [f64; 2]| linear > 0.0 || higher != [0.0; 2] || self.set_tendon(index).is_some();
        let has_spring = has(written.stiffness, written.higher_stiffness);
        [has_spring && short < long, has_spring && short == long || has(written.damping, written.higher_damping)]
    }

    /// Whether these have the sizes that `model` needs.
    pub(crate) fn fit(&self, model: &Model) -> bool {
        self.bodies.len() == model.bodies.len()
            && self.joints.len() == model.joints.len()
            && self.actuators.len() == model.nu()
            && self.geoms.len() == model.geoms.len()
            && self.tendons.len() <= model.tendons.len()
            && self.surfaces.geom_count() == model.geoms.len()
    }
}

impl Params<f64> {
    /// The values that the model was written with.
    pub fn new(model: &Model) -> Self {
        let blueprint = &model.blueprint;
        let bodies = blueprint.bodies.iter().map(|body| {
            let inertial = body.effective_inertial();
            BodyParams {
                mass: inertial.mass,
                center: inertial.center.into(),
                inertia: inertia_matrix(inertial.inertia),
                mass_scale: 1.0,
                place: body.pos.into(),
                turn: None,
            }
        });
        let joints = blueprint.bodies.iter().flat_map(|body| &body.joints).map(JointParams::new);
        let geoms = blueprint.bodies.iter().flat_map(|body| &body.geoms).map(|geom| GeomParams {
            size: match geom.shape {
                Shape::Plane | Shape::Mesh(_) | Shape::HeightField(_) => Vector3::zeros(),
                Shape::Sphere { radius } => Vector3::new(radius, 0.0, 0.0),
                Shape::Capsule { radius, half_length } | Shape::Cylinder { radius, half_length } => {
                    Vector3::new(radius, half_length, 0.0)
                }
                Shape::Box { half_sizes } | Shape::Ellipsoid { half_sizes } => half_sizes.into(),
            },
            scale: 1.0,
            shift: Vector3::zeros(),
            concave: geom.concave,
            rounding: None,
        });
        Self {
            format_version: FormatVersion,
            timestep: blueprint.timestep,
            smoothing: 0.0,
            gradient_smoothing: 0.0,
            reach: None,
            lookout: 0.0,
            solver: SolverSettings::DEFAULT,
            gravity: blueprint.gravity.into(),
            bodies: bodies.collect(),
            joints: joints.collect(),
            geoms: geoms.collect(),
            actuators: Vec::from_iter(blueprint.actuators.iter().map(|own| ActuatorParams {
                gear: own.ratio().unwrap_or(0.0),
                kp: 0.0 - own.bias[1],
                kv: 0.0 - own.bias[2],
                force_limit: own.force_limit(),
                time_constant: None,
            })),
            tendons: Vec::new(),
            surfaces: Surfaces::new(model),
        }
    }
}
