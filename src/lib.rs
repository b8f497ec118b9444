//! A differentiable rigid-body simulator with exact Coulomb contact.

mod error;
mod io;
mod math;
mod model;
mod sim;

pub use error::{Error, Result};
pub use io::save_fitted;
pub use math::Real;
pub use model::{
    Blueprint, Body, BodyId, Geom, Inertial, Joint, JointKind, Keyframe, Model, Params, Quantity, Scene, Shape, Site,
    State,
};
pub use sim::{Contact, StepReport, Workspace, assign, perturb, read, remove_overlap, step};
