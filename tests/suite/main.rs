//! The integration tests, one module for each topic.

mod batches;
mod cli;
mod collision;
mod common;
mod cone;
mod contact;
mod controls;
mod fast_paths;
mod folder;
mod gradients;
mod identify;
mod impacts;
mod meshes;
mod mjcf;
mod mjcf_fitted;
mod mjcf_includes;
mod mjcf_robots;
mod plan;
mod plan_examples;
mod reverse;
mod robots;
mod serde;
mod sign_off;
mod tasks;
mod trees;
mod urdf;
