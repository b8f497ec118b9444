//! The file that `--html` names.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Result, input_error};
use crate::io::OutputFile;

/// Opens the page before the run, so that a bad path costs no time. `out` is the command's other output.
pub(super) fn create(path: &Path, out: Option<&Path>) -> Result<OutputFile> {
    let file = OutputFile::create(path).map_err(|error| error.at("--html"))?;
    if file.lasting_path().is_some() && out.and_then(resolved).is_some_and(|out| Some(out) == resolved(path)) {
        return Err(input_error!("--html: {} is also --out; choose another file", path.display()));
    }
    Ok(file)
}

/// Writes the page and puts it in its place.
pub(super) fn write(mut file: OutputFile, html: &str) -> Result<()> {
    let written = file.write_all(html.as_bytes()).map_err(|error| file.failure(error));
    written.and_then(|()| file.commit()).map_err(|error| error.at("--html"))
}

/// What a page calls this file. Pages are passed around, so it leaves out the folders.
pub(super) fn title(input: &Path) -> String {
    input.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The one spelling of a path whose file may not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let by_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_folder)
}
