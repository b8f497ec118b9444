//! The integration tests, one module for each topic.

mod cli;
mod common;
mod contact;
mod gradients;
mod identify;
mod mjcf;
mod mjcf_fitted;
mod serde;
