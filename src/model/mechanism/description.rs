//! Actuators, tendons and equalities, as a blueprint describes them. They name what they act on.

use serde::{Deserialize, Serialize};

use crate::model::blueprint::{are_zero, setters};

/// What an actuator pushes on, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transmission {
    /// A joint. For a ball or free joint the gear gives the share of each of its velocities.
    Joint(String),
    /// A tendon.
    Tendon(String),
    /// A site. The gear gives a force and then a torque, in the site's frame.
    Site(String),
}

/// How an actuator's activation follows its control `u`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// It changes at the rate `u`.
    Integrator,
    /// It approaches `u` with this time constant (s).
    Filter(f64),
}

/// A force `gain · a + bias`, where `a` is the control, or the activation if there is one.
///
/// The gain and the bias are each `c₀ + c₁ length + c₂ speed`, of the transmission times the gear.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Actuator {
    /// Its name; empty for none.
    pub name: String,
    /// What it pushes on.
    pub transmission: Transmission,
    /// The ratio of the transmission. A hinge, slide or tendon uses the first number alone.
    pub gear: [f64; 6],
    /// The coefficients of the gain.
    pub gain: [f64; 3],
    /// The coefficients of the bias.
    pub bias: [f64; 3],
    /// The dynamics between its control and its force.
    pub activation: Option<Activation>,
    /// The control is clamped to this.
    pub ctrl_range: Option<[f64; 2]>,
    /// The force, before the gear, is clamped to this.
    pub force_range: Option<[f64; 2]>,
    /// The activation is clamped to this.
    pub act_range: Option<[f64; 2]>,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

setters!(Actuator {
    gear: [f64; 6],
    gain: [f64; 3],
    bias: [f64; 3],
    activation: Activation,
    ctrl_range: [f64; 2],
    force_range: [f64; 2],
    act_range: [f64; 2],
});

impl Actuator {
    /// A force equal to the control.
    pub fn motor(name: &str, transmission: Transmission) -> Self {
        Self {
            name: name.to_owned(),
            transmission,
            gear: [1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
            gain: [1.0, 0.0, 0.0],
            bias: [0.0; 3],
            activation: None,
            ctrl_range: None,
            force_range: None,
            act_range: None,
            place: None,
        }
    }

    /// A servo whose control is a position: `kp (u - length) - kv speed`.
    pub fn position(name: &str, transmission: Transmission, kp: f64, kv: f64) -> Self {
        Self::motor(name, transmission).gain([kp, 0.0, 0.0]).bias([0.0, -kp, -kv])
    }

    /// A servo whose control is a speed: `kv (u - speed)`.
    pub fn velocity(name: &str, transmission: Transmission, kv: f64) -> Self {
        Self::motor(name, transmission).gain([kv, 0.0, 0.0]).bias([0.0, 0.0, -kv])
    }
}

/// One stretch of a tendon. Its length is the sum of them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strand {
    /// The coordinate of a hinge or slide, times a coefficient.
    Joint(String, f64),
    /// The distance between two sites, times a coefficient, which a pulley makes less than one.
    Sites([String; 2], f64),
}

/// A length that can be limited, sprung, damped and driven. With only an upper limit it is a rope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tendon {
    /// Its name; empty for none.
    pub name: String,
    /// What its length is made of.
    pub strands: Vec<Strand>,
    /// Hard limits on its length.
    pub range: Option<[f64; 2]>,
    /// The stiffness of its spring.
    pub stiffness: f64,
    /// The lengths between which the spring is relaxed. Without this it is relaxed where the joints' springs are.
    pub spring_lengths: Option<[f64; 2]>,
    /// Viscous damping.
    pub damping: f64,
    /// The quadratic and cubic terms of the damping, as [a joint's](crate::Joint#structfield.higher_damping).
    #[serde(skip_serializing_if = "are_zero")]
    pub higher_damping: [f64; 2],
    /// Those of the stiffness.
    #[serde(skip_serializing_if = "are_zero")]
    pub higher_stiffness: [f64; 2],
    /// The force of dry friction.
    pub frictionloss: f64,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

setters!(Tendon {
    range: [f64; 2],
    stiffness: f64,
    spring_lengths: [f64; 2],
    damping: f64,
    higher_damping: [f64; 2],
    higher_stiffness: [f64; 2],
    frictionloss: f64
});

impl Tendon {
    /// A weighted sum of the coordinates of joints.
    pub fn fixed(name: &str, joints: &[(&str, f64)]) -> Self {
        let strands = joints.iter().map(|&(joint, coefficient)| Strand::Joint(joint.to_owned(), coefficient));
        Self { name: name.to_owned(), strands: strands.collect(), ..Self::default() }
    }

    /// A path that runs straight from site to site.
    pub fn spatial(name: &str, sites: &[&str]) -> Self {
        let strands = sites.windows(2).map(|ends| Strand::Sites([ends[0].to_owned(), ends[1].to_owned()], 1.0));
        Self { name: name.to_owned(), strands: strands.collect(), ..Self::default() }
    }
}

/// What an [`Equality`] holds together. The world's body is named `world`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tie {
    /// Two bodies share the point that is at this place in the first one's frame, in the scene as written.
    Connect([String; 2], [f64; 3]),
    /// Two sites stay at one place.
    ConnectSites([String; 2]),
    /// Two bodies move as one.
    Weld {
        /// Their names.
        bodies: [String; 2],
        /// The point at which they are joined, in the second one's frame.
        anchor: [f64; 3],
        /// That point, and then the second one's quaternion, in the first one's frame. Without this, as written.
        pose: Option<[f64; 7]>,
    },
    /// Two sites keep one place and orientation.
    WeldSites([String; 2]),
    /// A hinge or slide is this polynomial of another, or else its constant term. Each is measured from its place in
    /// the scene as written.
    Joints(String, Option<String>, [f64; 5]),
    /// The same for the lengths of tendons.
    Tendons(String, Option<String>, [f64; 5]),
}

/// A hard constraint that closes a loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Equality {
    /// Its name; empty for none.
    pub name: String,
    /// What it holds together.
    pub tie: Tie,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

impl Equality {
    /// An equality of this name.
    pub fn new(name: &str, tie: Tie) -> Self {
        Self { name: name.to_owned(), tie, place: None }
    }
}
