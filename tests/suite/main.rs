//! The integration tests, one module for each topic.

mod identify;
mod mjcf;
mod mjcf_fitted;
mod serde;
