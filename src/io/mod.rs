//! Files: scenes and recordings in, results out.

mod output;
mod text;

pub(crate) use output::OutputFile;
pub(crate) use text::read_text;
