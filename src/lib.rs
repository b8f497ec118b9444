//! A differentiable rigid-body simulator with exact Coulomb contact.

mod cli;
mod collision;
mod contact;
mod diff;
mod dynamics;
mod error;
mod identify;
mod io;
mod math;
mod model;
mod optim;
mod plan;
#[cfg(feature = "python")]
mod python;
mod report;
mod sim;
mod stop;

#[doc(hidden)]
pub use cli::run_command;
#[doc(hidden)]
pub use collision::manifolds as bench_manifolds;
pub use contact::cone;
pub use diff::Member;
pub use diff::{CheckEntry, CheckReport, Gradient, GradientCheck, Linearizer, StepJacobians, Variable, Verdict};
pub use diff::{Mode, Sensitivity, Term};
pub use error::{Error, Result};
pub use identify::{
    Estimate, Fit, FitOptions, FitProgress, FitStage, Holdout, Misfit, Recording, RecordingFit, Unknown, identify,
};
pub use io::{LoadOptions, RecordingOptions, save_fitted, save_fitted_with};
pub use math::Real;
pub use model::{
    Activation, Actuator, Blueprint, Body, BodyId, Equality, Exclude, Geom, HeightField, Inertial, Joint, JointKind,
    Keyframe, Mesh, MeshInertia, Model, Pair, Params, Quantity, Scene, Shape, Site, State, Strand, Tendon, Tie,
    Transmission,
};
pub use plan::{
    Constraint, Cost, Decision, Ending, Function, Measure, Method, Plan, PlanOptions, PlanProgress, PlannedControl,
    Standing, Task, When,
};
pub use sim::controls::Controls;
pub use sim::rollout::{Energy, Run, Sample, Summary};
pub use sim::{Contact, StepReport, Workspace, assign, perturb, read, remove_overlap, step};
