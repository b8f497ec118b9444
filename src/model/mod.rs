//! What is simulated: the blueprint that users write, the model compiled from it, its parameters and state, and
//! the names of quantities.

mod blueprint;
mod compile;
mod index;
pub(crate) mod joint;
pub(crate) mod layout;
pub(crate) mod mass;
pub(crate) mod mechanism;
pub(crate) mod memory;
pub(crate) mod mesh;
mod names;
pub(crate) mod outputs;
mod pairs;
pub(crate) mod params;
mod patterns;
pub(crate) mod quantity;
pub(crate) mod relations;
pub(crate) mod rounding;
pub(crate) mod sensor;
pub(crate) mod state;
mod stored;
pub(crate) mod surface;
mod unit;
mod validate;
pub(crate) mod visual;

pub(crate) use blueprint::setters;
pub use blueprint::{Blueprint, Body, BodyId, Geom, Inertial, Joint, JointKind, Keyframe, Shape, Site};
pub use compile::Scene;
pub use layout::Model;
pub use mechanism::{Activation, Actuator, Equality, Strand, Tendon, Tie, Transmission};
pub use mesh::{HeightField, Mesh, MeshInertia};
pub use pairs::{Exclude, Pair};
pub use params::Params;
pub use quantity::Quantity;
pub use state::State;
pub(crate) use validate::MAX_DEPTH;
