//! The description of a scene, as a file reader or a Rust program writes it.

use serde::{Deserialize, Serialize};

use super::sensor::Sensor;
use super::visual::Visual;
use super::{Actuator, Equality, Exclude, HeightField, Mesh, Pair, Tendon};

/// The quaternion `w x y z` of no rotation.
const IDENTITY: [f64; 4] = [1.0, 0.0, 0.0, 0.0];

pub(super) fn are_zero(terms: &[f64; 2]) -> bool {
    *terms == [0.0; 2]
}

/// Gives a type one chainable method for each listed field.
macro_rules! setters {
    ($type:ty { $($field:ident: $kind:ty),* $(,)? }) => {
        impl $type {
            $(
                #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
                #[must_use]
                pub fn $field(mut self, $field: $kind) -> Self {
                    self.$field = $field.into();
                    self
                }
            )*
        }
    };
}
pub(crate) use setters;

/// A scene before it is checked and compiled by [`build`](Blueprint::build).
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, Geom, Joint};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.world().geoms.push(Geom::plane("floor"));
/// let ball = Body::new("ball").pos([0.0, 0.0, 1.0]).joint(Joint::free()).geom(Geom::sphere("ball", 0.1).mass(1.0));
/// blueprint.add(BodyId::WORLD, ball);
/// assert_eq!(blueprint.build()?.model.nv(), 6);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Blueprint {
    /// The scene's title.
    pub name: String,
    /// The length of a step (s).
    pub timestep: f64,
    /// The acceleration of gravity in the world frame (m/s²).
    pub gravity: [f64; 3],
    /// Named start states.
    pub keyframes: Vec<Keyframe>,
    /// Whether geoms collide at all.
    pub contact: bool,
    /// Whether a body is kept from colliding with its parent, unless that is fixed.
    pub filter_parent: bool,
    /// Geoms that collide whatever the filters say.
    pub pairs: Vec<Pair>,
    /// Bodies that do not collide.
    pub excludes: Vec<Exclude>,
    /// In the order of the controls.
    pub actuators: Vec<Actuator>,
    /// Lengths that are limited, sprung or driven.
    pub tendons: Vec<Tendon>,
    /// Constraints that close loops.
    pub equalities: Vec<Equality>,
    /// The density of the surrounding fluid (kg/m³), which drags on each body as on a box of the same inertia.
    pub density: f64,
    /// The viscosity of that fluid (Pa s).
    pub viscosity: f64,
    /// The velocity of that fluid in the world frame (m/s).
    pub wind: [f64; 3],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) sensors: Vec<Sensor>,
    /// The world, then every body after its parent.
    pub(crate) bodies: Vec<Body>,
}

/// A body of a [`Blueprint`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BodyId(pub(crate) usize);

impl BodyId {
    /// The fixed world, parent of the outermost bodies.
    pub const WORLD: Self = Self(0);
}

impl Default for Blueprint {
    fn default() -> Self {
        Self {
            name: String::new(),
            timestep: 0.002,
            gravity: [0.0, 0.0, -9.81],
            keyframes: Vec::new(),
            contact: true,
            filter_parent: true,
            pairs: Vec::new(),
            excludes: Vec::new(),
            actuators: Vec::new(),
            tendons: Vec::new(),
            equalities: Vec::new(),
            density: 0.0,
            viscosity: 0.0,
            wind: [0.0; 3],
            sensors: Vec::new(),
            bodies: vec![Body::new("world")],
        }
    }
}

impl Blueprint {
    /// An empty world with Earth's gravity along -z and steps of 2 ms.
    pub fn new() -> Self {
        Self::default()
    }

    /// The world body, which holds the fixed geoms and sites.
    pub fn world(&mut self) -> &mut Body {
        self.body(BodyId::WORLD)
    }

    /// Adds a body under `parent`. State vectors list bodies depth first, siblings in the order added.
    pub fn add(&mut self, parent: BodyId, body: Body) -> BodyId {
        self.bodies.push(Body { parent, ..body });
        BodyId(self.bodies.len() - 1)
    }

    /// A body that was added before.
    ///
    /// # Panics
    /// If `id` came from another, larger blueprint.
    pub fn body(&mut self, id: BodyId) -> &mut Body {
        &mut self.bodies[id.0]
    }
}

/// A rigid body. With no joints it is fixed to its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Body {
    /// Its name; empty for none.
    pub name: String,
    /// Its origin in the parent's frame (m).
    pub pos: [f64; 3],
    /// Its orientation in the parent's frame, as `w x y z`.
    pub quat: [f64; 4],
    /// Its mass and inertia. Without this they are summed over its geoms.
    pub inertial: Option<Inertial>,
    /// The joints between its parent and it, applied in order.
    pub joints: Vec<Joint>,
    /// Its shapes.
    pub geoms: Vec<Geom>,
    /// Its named frames.
    pub sites: Vec<Site>,
    /// Whether its pose is an input. Such a body has no joints, is a child of the world, and drags what it touches.
    pub mocap: bool,
    /// The share of its weight that an upward force at its centre of mass carries.
    pub gravcomp: f64,
    pub(crate) parent: BodyId,
    #[serde(skip)]
    pub(crate) visuals: Vec<Visual>,
    /// Where it was written, such as `scene.xml:12`, for messages.
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

impl Default for Body {
    fn default() -> Self {
        Self::new("")
    }
}

setters!(Body { pos: [f64; 3], quat: [f64; 4], inertial: Inertial, mocap: bool, gravcomp: f64 });

impl Body {
    /// A body at its parent's origin, with nothing on it.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            pos: [0.0; 3],
            quat: IDENTITY,
            inertial: None,
            visuals: Vec::new(),
            joints: Vec::new(),
            geoms: Vec::new(),
            sites: Vec::new(),
            mocap: false,
            gravcomp: 0.0,
            parent: BodyId::WORLD,
            place: None,
        }
    }

    /// Adds a joint.
    #[must_use]
    pub fn joint(mut self, joint: Joint) -> Self {
        self.joints.push(joint);
        self
    }

    /// Adds a geom.
    #[must_use]
    pub fn geom(mut self, geom: Geom) -> Self {
        self.geoms.push(geom);
        self
    }

    /// Adds a site.
    #[must_use]
    pub fn site(mut self, site: Site) -> Self {
        self.sites.push(site);
        self
    }
}

/// A body's mass and how it is spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Inertial {
    /// The mass (kg).
    pub mass: f64,
    /// The centre of mass in the body's frame (m).
    pub center: [f64; 3],
    /// `ixx iyy izz ixy ixz iyz` about the centre of mass, along the body's axes (kg m²).
    pub inertia: [f64; 6],
    /// The principal axes as a quaternion, if they were given. Where two moments are equal, only this can orient the
    /// box that a fluid drags on.
    #[serde(default)]
    pub(crate) axes: Option<[f64; 4]>,
}

setters!(Inertial { center: [f64; 3], inertia: [f64; 6] });

impl Inertial {
    /// A mass at the body's origin, with these moments about the body's axes.
    pub fn new(mass: f64, [ixx, iyy, izz]: [f64; 3]) -> Self {
        Self { mass, center: [0.0; 3], inertia: [ixx, iyy, izz, 0.0, 0.0, 0.0], axes: None }
    }
}

/// How a joint moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JointKind {
    /// Any motion. Position and quaternion in the world; velocity in the world frame, then spin in the body's.
    Free,
    /// Any rotation about a point. A quaternion; spin in the body's frame.
    Ball,
    /// Rotation about an axis (rad).
    Hinge,
    /// Translation along an axis (m).
    Slide,
}

/// A joint between a body and its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Joint {
    /// Its name; empty for none.
    pub name: String,
    /// How it moves.
    pub kind: JointKind,
    /// The point that it turns about, in the body's frame (m).
    pub pos: [f64; 3],
    /// Its axis in the body's frame.
    pub axis: [f64; 3],
    /// The coordinate at which a hinge or slide leaves the body as it was written.
    pub reference: f64,
    /// Viscous damping (N s/m or N m s/rad).
    pub damping: f64,
    /// The stiffness of its spring (N/m or N m/rad).
    pub stiffness: f64,
    /// The quadratic and cubic terms of the damping: a force of `-a v |v| - b v³`.
    #[serde(skip_serializing_if = "are_zero")]
    pub higher_damping: [f64; 2],
    /// Those of the stiffness: a force of `-a x² - b x³`. For a ball or free joint, `x` is the size of the stretch.
    #[serde(skip_serializing_if = "are_zero")]
    pub higher_stiffness: [f64; 2],
    /// The coordinate at which the spring of a hinge or slide is relaxed.
    pub spring_reference: f64,
    /// Inertia added to each of its velocities, as by a geared rotor (kg or kg m²).
    pub armature: f64,
    /// The force or torque of dry friction on each of its velocities.
    pub frictionloss: f64,
    /// Hard limits on a hinge or slide. A ball joint turns by at most the second number, about any axis.
    pub range: Option<[f64; 2]>,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

impl Default for Joint {
    fn default() -> Self {
        Self::hinge("", [0.0, 0.0, 1.0])
    }
}

setters!(Joint {
    name: &str,
    pos: [f64; 3],
    reference: f64,
    damping: f64,
    stiffness: f64,
    higher_damping: [f64; 2],
    higher_stiffness: [f64; 2],
    spring_reference: f64,
    armature: f64,
    frictionloss: f64,
    range: [f64; 2],
});

impl Joint {
    /// A joint that leaves a child of the world free.
    pub fn free() -> Self {
        Self { kind: JointKind::Free, ..Self::default() }
    }

    /// A ball joint at the body's origin.
    pub fn ball(name: &str) -> Self {
        Self { kind: JointKind::Ball, ..Self::default().name(name) }
    }

    /// A slide along `axis`.
    pub fn slide(name: &str, axis: [f64; 3]) -> Self {
        Self { kind: JointKind::Slide, ..Self::hinge(name, axis) }
    }

    /// A hinge about `axis`, through the body's origin.
    pub fn hinge(name: &str, axis: [f64; 3]) -> Self {
        Self {
            name: name.to_owned(),
            kind: JointKind::Hinge,
            pos: [0.0; 3],
            axis,
            reference: 0.0,
            damping: 0.0,
            stiffness: 0.0,
            higher_damping: [0.0; 2],
            higher_stiffness: [0.0; 2],
            spring_reference: 0.0,
            armature: 0.0,
            frictionloss: 0.0,
            range: None,
            place: None,
        }
    }
}

/// A geom's shape and size (m), in its own frame.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shape {
    /// The half-space below z = 0, without bounds.
    Plane,
    /// A ball.
    Sphere {
        /// Its radius.
        radius: f64,
    },
    /// A box.
    Box {
        /// Half its length along each axis.
        half_sizes: [f64; 3],
    },
    /// A cylinder along z with round ends.
    Capsule {
        /// Its radius.
        radius: f64,
        /// Half the length between the centres of its ends.
        half_length: f64,
    },
    /// A cylinder along z with flat ends.
    Cylinder {
        /// Its radius.
        radius: f64,
        /// Half its length.
        half_length: f64,
    },
    /// An ellipsoid.
    Ellipsoid {
        /// Half its length along each axis.
        half_sizes: [f64; 3],
    },
    /// A mesh. It collides as its convex hull, unless the geom is [`concave`](Geom#structfield.concave).
    Mesh(Mesh),
    /// Terrain.
    HeightField(HeightField),
}

/// A shape fixed to a body, which collides and may give the body its mass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Geom {
    /// Its name; empty for none.
    pub name: String,
    /// Its shape and size.
    pub shape: Shape,
    /// Its origin in the body's frame (m).
    pub pos: [f64; 3],
    /// Its orientation in the body's frame, as `w x y z`.
    pub quat: [f64; 4],
    /// Its mass (kg). Without this the mass follows from the density.
    pub mass: Option<f64>,
    /// Its density (kg/m³).
    pub density: f64,
    /// The coefficient of sliding friction.
    pub friction: f64,
    /// The largest torque about the normal for each unit of normal force (m). It acts from `condim` 4.
    pub torsional_friction: f64,
    /// The largest torque against rolling for each unit of normal force (m). It acts at `condim` 6.
    pub rolling_friction: f64,
    /// The coefficient of restitution, from 0 to 1.
    pub restitution: f64,
    /// 1 for no friction, 3 for sliding friction, 4 to add torsional friction and 6 to add rolling friction.
    pub condim: u8,
    /// In a pair, the geom of higher priority gives the contact properties; at a tie the larger value counts.
    pub priority: i32,
    /// Two geoms collide if the `contype` of either shares a bit with the `conaffinity` of the other.
    pub contype: u32,
    /// See [`contype`](#structfield.contype).
    pub conaffinity: u32,
    /// Whether a mesh collides as it is, and not as its convex hull.
    pub concave: bool,
    /// Its colour in pictures: red, green, blue and opacity, from 0 to 1.
    pub rgba: [f64; 4],
    /// Whether a picture of how the scene looks leaves it out.
    #[serde(skip)]
    pub(crate) is_hidden: bool,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

impl Default for Geom {
    fn default() -> Self {
        Self::plane("")
    }
}

setters!(Geom {
    pos: [f64; 3],
    quat: [f64; 4],
    mass: f64,
    density: f64,
    friction: f64,
    torsional_friction: f64,
    rolling_friction: f64,
    restitution: f64,
    condim: u8,
    priority: i32,
    contype: u32,
    conaffinity: u32,
    concave: bool,
    rgba: [f64; 4],
});

impl Geom {
    /// A geom at the body's origin, with MJCF's defaults: the density of water and a friction of 1.
    pub fn new(name: &str, shape: Shape) -> Self {
        Self {
            name: name.to_owned(),
            shape,
            pos: [0.0; 3],
            quat: IDENTITY,
            mass: None,
            density: 1000.0,
            friction: 1.0,
            torsional_friction: 0.005,
            rolling_friction: 0.0001,
            restitution: 0.0,
            condim: 3,
            priority: 0,
            contype: 1,
            conaffinity: 1,
            concave: false,
            rgba: [0.5, 0.5, 0.5, 1.0],
            is_hidden: false,
            place: None,
        }
    }

    /// A [`Shape::Plane`].
    pub fn plane(name: &str) -> Self {
        Self::new(name, Shape::Plane)
    }

    /// A [`Shape::Sphere`].
    pub fn sphere(name: &str, radius: f64) -> Self {
        Self::new(name, Shape::Sphere { radius })
    }

    /// A [`Shape::Capsule`].
    pub fn capsule(name: &str, radius: f64, half_length: f64) -> Self {
        Self::new(name, Shape::Capsule { radius, half_length })
    }

    /// A [`Shape::Cylinder`].
    pub fn cylinder(name: &str, radius: f64, half_length: f64) -> Self {
        Self::new(name, Shape::Cylinder { radius, half_length })
    }

    /// A [`Shape::Ellipsoid`].
    pub fn ellipsoid(name: &str, half_sizes: [f64; 3]) -> Self {
        Self::new(name, Shape::Ellipsoid { half_sizes })
    }

    /// A [`Shape::Mesh`].
    pub fn mesh(name: &str, mesh: Mesh) -> Self {
        Self::new(name, Shape::Mesh(mesh))
    }

    /// A [`Shape::HeightField`].
    pub fn height_field(name: &str, field: HeightField) -> Self {
        Self::new(name, Shape::HeightField(field))
    }

    /// A [`Shape::Box`].
    pub fn cuboid(name: &str, half_sizes: [f64; 3]) -> Self {
        Self::new(name, Shape::Box { half_sizes })
    }
}

/// A named frame fixed to a body, such as a marker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// Its name; empty for none.
    pub name: String,
    /// Its origin in the body's frame (m).
    pub pos: [f64; 3],
    /// Its orientation in the body's frame, as `w x y z`.
    pub quat: [f64; 4],
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

setters!(Site { quat: [f64; 4] });

impl Site {
    /// A site at `pos`, along the body's axes.
    pub fn new(name: &str, pos: [f64; 3]) -> Self {
        Self { name: name.to_owned(), pos, quat: IDENTITY, place: None }
    }
}

/// A named start state. What it leaves out is as in the scene's default state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Keyframe {
    /// Its name.
    pub name: String,
    /// The time (s).
    pub time: f64,
    /// The positions.
    pub qpos: Option<Vec<f64>>,
    /// The velocities.
    pub qvel: Option<Vec<f64>>,
    /// The controls.
    pub ctrl: Option<Vec<f64>>,
    /// The activations of the actuators that have one.
    pub act: Option<Vec<f64>>,
    /// The positions of the mocap bodies, three numbers for each.
    pub mocap_pos: Option<Vec<f64>>,
    /// Their quaternions, four numbers for each.
    pub mocap_quat: Option<Vec<f64>>,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

setters!(Keyframe { name: &str, qpos: Vec<f64>, qvel: Vec<f64>, ctrl: Vec<f64> });
