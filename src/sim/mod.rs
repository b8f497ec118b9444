//! The step, the rollout, and reading and setting quantities.
//!
//! A step is a list of operations on a `Stage`: drifts, and solves of islands. Those are generic over the scalar.
//! The `search` chooses and solves them in `f64`, and a `replay` runs the same list with derivatives.

pub(crate) mod controls;
mod equations;
mod gains;
mod inspect;
mod island;
pub(crate) mod laws;
mod outputs;
mod read;
mod replay;
pub(crate) mod rollout;
mod rows;
mod search;
mod sensors;
mod stage;
mod start;
mod step;
mod tally;
mod trace;
mod write;

pub use gains::Gains;
pub use inspect::Contact;
pub(crate) use inspect::{clearance, loads};
pub use read::read;
#[cfg(feature = "python")]
pub(crate) use start::clear_start;
pub use step::{StepReport, Workspace, remove_overlap, step};
pub use write::{assign, perturb};
pub(crate) use write::{assign_from, masked_warning, with_values};
pub(crate) use {
    island::Island,
    replay::{Replay, Shadow},
    rows::{Attachment, Duty, Firmness, Purpose, Row, Subject},
    search::Stepper,
    stage::{Drift, Stage, World, advance_inputs},
    step::{Taken, check_parts, not_finite, search},
    tally::Tally,
    trace::{Operation, Solved, Span, Trace},
};
