//! Files: scenes and recordings in, results out.

mod elevation;
mod fitted;
mod mesh;
mod mjcf;
mod output;
mod recording;
mod scene;
pub(crate) mod table;
mod text;
mod xml;

pub use fitted::save_fitted;
pub(crate) use fitted::write_fitted;
pub(crate) use output::OutputFile;
pub(crate) use text::read_text;
