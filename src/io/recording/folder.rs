//! Reads many recordings at once.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::RecordingOptions;
use super::dialect::Layout;
use crate::error::{Result, input_error};
use crate::io::text::read_lines;
use crate::{Model, Recording};

impl Recording {
    /// Reads files, and the `.csv`, `.tsv` and `.txt` files of folders in the order of their names. A file that comes
    /// twice counts once.
    pub fn load_all(model: &Model, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        Self::load_all_with(model, paths, &RecordingOptions::default())
    }

    /// As [`Recording::load_all`], for files with headers of their own.
    pub fn load_all_with(
        model: &Model,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &RecordingOptions,
    ) -> Result<Vec<Self>> {
        let (mut files, mut notes) = (Vec::new(), Vec::new());
        for path in paths {
            let path = path.as_ref();
            if !path.is_dir() {
                files.push(path.to_owned());
                continue;
            }
            let (tables, others): (Vec<_>, Vec<_>) = text_files(path)?.into_iter().partition(|file| {
                let has_header = |text: String| {
                    Layout::find(model, &text, "", options).is_ok_and(|own| options.has_quantity(model, &own.headers))
                };
                !has_ending(file, "txt") || read_lines(file).is_ok_and(has_header)
            });
            // With nothing else to read, the reason for which they are no recordings is the error.
            if tables.is_empty() {
                files.extend(others);
            } else {
                files.extend(tables);
                notes.extend(others);
            }
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        let mut all = files.iter().map(|file| Self::load_with(model, file, options)).collect::<Result<Vec<_>>>()?;
        share_warnings(&mut all);
        if let (Some(first), Some(note)) = (all.first_mut(), notes.first()) {
            let sentence = "it has no header with `time` and a quantity, so it is not read.";
            first.warnings.push(format!("{}: {sentence}", and_more(&note.display().to_string(), notes.len())));
        }
        Ok(all)
    }
}

fn has_ending(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

/// The tables directly in a folder, without the hidden files and locks that some programs leave beside them.
fn text_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.map_err(|error| input_error!("{}: the folder cannot be read: {error}", folder.display()))?;
    files.retain(|file| {
        let is_hidden =
            file.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..]));
        !is_hidden && !file.is_dir() && ["csv", "tsv", "txt"].iter().any(|ending| has_ending(file, ending))
    });
    if files.is_empty() {
        return Err(input_error!(
            "{}: this folder holds no .csv, .tsv or .txt file; give the folder of the recordings",
            folder.display()
        ));
    }
    files.sort();
    Ok(files)
}

/// Gives a warning that many files have in common one text, which names the first of them and counts the rest.
fn share_warnings(recordings: &mut [Recording]) {
    let split = |name: &str, warning: &str| {
        let (line, sentence) = warning.strip_prefix(name)?.split_once(": ")?;
        Some((format!("{name}{line}"), sentence.to_owned()))
    };
    let mut places = HashMap::new();
    for Recording { name, warnings, .. } in recordings.iter() {
        for (place, sentence) in warnings.iter().filter_map(|warning| split(name, warning)) {
            places.entry(sentence).or_insert((place, 0)).1 += 1;
        }
    }
    for Recording { name, warnings, .. } in recordings {
        for warning in warnings {
            if let Some((_, sentence)) = split(name, warning) {
                let (first, count) = &places[&sentence];
                *warning = format!("{}: {sentence}", and_more(first, *count));
            }
        }
    }
}

fn and_more(first: &str, count: usize) -> String {
    match count {
        ..2 => first.to_owned(),
        2 => format!("{first} and 1 more file"),
        _ => format!("{first} and {} more files", count - 1),
    }
}
