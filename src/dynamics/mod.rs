//! Kinematics, inertia and forces in generalised coordinates, one tree at a time.
//!
//! Twists and wrenches lie along the world's axes and are taken about the origin of the tree's root body, so no
//! transform is needed between links and no accuracy is lost far from the world's origin.

mod actuation;
mod bend;
mod energy;
mod fluid;
mod forces;
mod kinematics;
mod lines;
mod matrix;
mod transport;

pub(crate) use actuation::{Drive, advance_activations, control_gain, needs_row};
pub(crate) use bend::Bends;
pub(crate) use energy::potential_energy;
pub(crate) use forces::Forces;
pub(crate) use kinematics::{Kinematics, Pose, drift};
pub(crate) use lines::Gauge;
pub(crate) use matrix::{Composites, Source};
pub(crate) use transport::{Moving, Transport};
