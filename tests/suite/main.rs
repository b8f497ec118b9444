//! The integration tests, one module for each topic.

mod mjcf;
mod mjcf_fitted;
mod serde;
