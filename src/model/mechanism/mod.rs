//! What joins and drives the trees: actuators, tendons and equalities.

mod description;

pub use description::{Activation, Actuator, Equality, Strand, Tendon, Tie, Transmission};
