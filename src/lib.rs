//! A differentiable rigid-body simulator with exact Coulomb contact.
//!
//! ```
//! use stiction::{Run, Scene};
//!
//! let mut scene = Scene::from_xml(
//!     r#"<mujoco><worldbody><geom type="plane" size="1 1 1"/>
//!     <body name="block" pos="0 0 0.02"><freejoint/><geom type="box" size="0.1 0.1 0.02"/></body>
//!     </worldbody></mujoco>"#,
//! )?;
//! scene.set("friction", 0.5)?;
//! scene.set("block.vx", 2.0)?;
//! let run = Run::seconds(&scene, 1.0)?;
//! let gradient = scene.grad(&run, &scene.quantities("block.x")?, &scene.quantities("friction")?)?;
//! // It stops after v² / (2 μ g).
//! let distance = 4.0 / 9.81;
//! assert!((gradient.values[0] - distance).abs() < 1e-4);
//! assert!((gradient.derivatives[(0, 0)] + distance / 0.5).abs() < 1e-2);
//! # Ok::<(), stiction::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Get a scene | [`Scene::load`], [`Scene::from_xml`], [`Blueprint`] |
//! | Run it | [`Scene::simulate`], or [`step`] in any [`Real`] |
//! | Differentiate it | [`Scene::grad`], [`Scene::reverse`], [`Linearizer`], [`GradientCheck`] |
//! | Fit it to recordings | [`identify`] |
//! | Optimise a trajectory | [`Task`] |
//! | Use a solver of argmin's for either | [`FitProblem`], [`TaskProblem`] |
//!
//! The crates whose types are in these signatures are re-exported, so that a program uses the same versions.
//!
//! Items that are hidden from this reference serve the command, tests and benchmarks, and may change in any release.

mod cli;
mod collision;
mod contact;
mod diagnostic;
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
pub use diagnostic::{Code, Diagnostic};
pub use diff::Member;
pub use diff::{CheckEntry, CheckReport, Gradient, GradientCheck, Linearizer, StepJacobians, Variable, Verdict};
pub use diff::{Mode, RunCost, Sensitivity, Term};
pub use error::{Error, Result};
pub use identify::{
    Candidate, Estimate, Fit, FitOptions, FitProblem, FitProgress, FitStage, Holdout, Misfit, Recording, RecordingFit,
    Unknown, identify,
};
pub use io::{LoadOptions, RecordingOptions, save_fitted, save_fitted_with};
pub use math::Real;
pub use model::{
    Activation, Actuator, Blueprint, Body, BodyId, Equality, Exclude, Geom, HeightField, Inertial, Joint, JointKind,
    Keyframe, Mesh, MeshInertia, Model, Pair, Params, Quantity, Scene, Shape, Site, State, Strand, Tendon, Tie,
    Transmission,
};
pub use optim::DenseMatrix;
pub use plan::{
    Constraint, Cost, Decision, Ending, Function, Measure, Method, Plan, PlanOptions, PlanProgress, PlannedControl,
    Scenario, Standing, Task, TaskProblem, When,
};
pub use sim::controls::Controls;
pub use sim::rollout::{Energy, Run, Sample, Summary};
pub use sim::{Contact, Gains, StepReport, Workspace, assign, perturb, read, remove_overlap, step};
pub use {argmin, argmin_math, nalgebra, ndarray, num_dual};
