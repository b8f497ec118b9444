//! Kinematics, inertia and forces in generalised coordinates, one tree at a time.
//!
//! Twists and wrenches lie along the world's axes and are taken about the origin of the tree's root body, so no
//! transform is needed between links and no accuracy is lost far from the world's origin.

mod actuation;
mod bend;
mod direct;
mod energy;
mod fluid;
mod forces;
mod friction;
mod kinematics;
mod lines;
mod matrix;
mod pivot;
mod transport;

pub(crate) use actuation::{Command, Drive, advance_activations, needs_row};
pub(crate) use bend::Bends;
pub(crate) use direct::{Direct, has_spring, spring_slopes};
pub(crate) use energy::potential_energy;
pub(crate) use forces::{Forces, PlacedBody, own_impulse};
pub(crate) use friction::{Dry, Sliding, stretched};
pub(crate) use kinematics::{Kinematics, Pose, drift, place_mocap};
pub(crate) use lines::{Gauge, Placement, Push};
pub(crate) use matrix::{Composites, Source};
pub(crate) use pivot::{centripetal, displace, pivot, swing};
pub(crate) use transport::{Moving, Transport};
