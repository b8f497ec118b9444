//! The numbers of a scene that can be set, fitted and differentiated by.

use nalgebra::{Matrix3, Vector3};
use serde::{Deserialize, Serialize};

use super::mass::inertia_matrix;
use super::stored::FormatVersion;
use super::surface::Surfaces;
use super::{Model, Shape};
use crate::error::{Result, input_error};
use crate::math::Real;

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
    #[serde(default)]
    pub(crate) solver: SolverSettings,
    /// In the world frame (m/s²).
    pub(crate) gravity: Vector3<T>,
    pub(crate) bodies: Vec<BodyParams<T>>,
    pub(crate) joints: Vec<JointParams<T>>,
    pub(crate) geoms: Vec<GeomParams<T>>,
    pub(crate) actuators: Vec<ActuatorParams<T>>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JointParams<T> {
    pub damping: T,
    pub stiffness: T,
    pub armature: T,
    pub frictionloss: T,
}

/// `kp` and `kv` are minus the bias's coefficients of length and speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActuatorParams<T> {
    pub gear: T,
    pub kp: T,
    pub kv: T,
    pub force_limit: Option<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GeomParams<T: Real> {
    /// Before `scale` (m), as in MJCF: the radius and then the half length, or the three half sizes.
    pub size: Vector3<T>,
    pub scale: T,
    /// From where the geom was written, in the body's frame (m).
    pub shift: Vector3<T>,
    /// Whether a mesh collides as it is.
    #[serde(default)]
    pub concave: bool,
}

impl<T: Real> BodyParams<T> {
    pub fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> BodyParams<U> {
        BodyParams {
            mass: f(self.mass),
            center: self.center.map(&mut f),
            inertia: self.inertia.map(&mut f),
            mass_scale: f(self.mass_scale),
            place: self.place.map(&mut f),
        }
    }

    /// The mass that counts (kg).
    #[inline(always)]
    pub fn scaled_mass(&self) -> T {
        self.mass * self.mass_scale
    }
}

impl<T: Real> JointParams<T> {
    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> JointParams<U> {
        JointParams {
            damping: f(self.damping),
            stiffness: f(self.stiffness),
            armature: f(self.armature),
            frictionloss: f(self.frictionloss),
        }
    }
}

impl<T: Real> GeomParams<T> {
    pub fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> GeomParams<U> {
        GeomParams {
            size: self.size.map(&mut f),
            scale: f(self.scale),
            shift: self.shift.map(&mut f),
            concave: self.concave,
        }
    }
}

impl<T: Real> ActuatorParams<T> {
    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> ActuatorParams<U> {
        ActuatorParams { gear: f(self.gear), kp: f(self.kp), kv: f(self.kv), force_limit: self.force_limit.map(f) }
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
        if !(metres >= 0.0 && metres.is_finite()) {
            return Err(input_error!("smoothing is {metres}; give a length of zero or more, such as 1e-4"));
        }
        self.smoothing = metres;
        Ok(())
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
            solver: self.solver,
            gravity: self.gravity.map(&mut *f),
            bodies: self.bodies.iter().map(|own| own.map(&mut *f)).collect(),
            joints: self.joints.iter().map(|own| own.map(&mut *f)).collect(),
            geoms: self.geoms.iter().map(|own| own.map(&mut *f)).collect(),
            actuators: self.actuators.iter().map(|own| own.map(&mut *f)).collect(),
            surfaces: self.surfaces.map(f),
        }
    }

    /// Whether these have the sizes that `model` needs.
    pub(crate) fn fit(&self, model: &Model) -> bool {
        self.bodies.len() == model.bodies.len()
            && self.joints.len() == model.joints.len()
            && self.actuators.len() == model.nu()
            && self.geoms.len() == model.geoms.len()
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
            }
        });
        let joints = blueprint.bodies.iter().flat_map(|body| &body.joints).map(|joint| JointParams {
            damping: joint.damping,
            stiffness: joint.stiffness,
            armature: joint.armature,
            frictionloss: joint.frictionloss,
        });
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
        });
        Self {
            format_version: FormatVersion,
            timestep: blueprint.timestep,
            smoothing: 0.0,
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
            })),
            surfaces: Surfaces::new(model),
        }
    }
}
