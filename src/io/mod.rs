//! Files: scenes and recordings in, results out.

mod mjcf;
mod output;
mod scene;
mod text;
mod xml;

pub(crate) use output::OutputFile;
pub(crate) use text::read_text;
