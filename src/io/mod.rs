//! Files: scenes and recordings in, results out.

mod draws;
mod elevation;
mod fitted;
mod gains;
mod mesh;
mod mjcf;
mod output;
mod plan;
mod recording;
mod scene;
pub(crate) mod table;
mod task;
mod text;
mod urdf;
mod warnings;
mod xml;

pub(crate) use draws::draw_from_json;
pub(crate) use fitted::write_fitted;
pub use fitted::{save_fitted, save_fitted_with};
pub(crate) use mesh::load_coloured;
pub(crate) use output::OutputFile;
pub use recording::RecordingOptions;
pub use scene::LoadOptions;
pub(crate) use task::{Overrides, TaskFile};
pub(crate) use text::read_text;
