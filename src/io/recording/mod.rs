//! Reads recordings and controls from CSV files.

mod options;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use csv::StringRecord;

pub use self::options::RecordingOptions;
use super::read_text;
use crate::error::{Result, input_error, suggest};
use crate::{Controls, Model, Quantity, Recording};

const TIME: &str = "time";
/// What the header of a column begins with if it holds one value for the whole run.
pub(super) const SET: &str = "set ";
/// The most letters of a cell that a message repeats.
const QUOTED_LETTERS: usize = 60;

impl Recording {
    /// Reads a CSV file whose header names `time` and any quantities of `model`. An empty cell is a missing value.
    pub fn load(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, path, &RecordingOptions::default())
    }

    /// As [`Recording::load`], for a file with headers of its own.
    pub fn load_with(model: &Model, path: impl AsRef<Path>, options: &RecordingOptions) -> Result<Self> {
        let path = path.as_ref();
        parse(model, &read_text(path)?, &path.display().to_string(), options)?.long_enough()
    }

    /// Reads files, and the `.csv` files of folders in the order of their names. A file that comes twice counts once.
    pub fn load_all(model: &Model, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Self>> {
        Self::load_all_with(model, paths, &RecordingOptions::default())
    }

    /// As [`Recording::load_all`], for files with headers of their own.
    pub fn load_all_with(
        model: &Model,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &RecordingOptions,
    ) -> Result<Vec<Self>> {
        let mut files = Vec::new();
        for path in paths {
            let path = path.as_ref();
            files.extend(if path.is_dir() { csv_files(path)? } else { vec![path.to_owned()] });
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        files.iter().map(|file| Self::load_with(model, file, options)).collect()
    }
}

impl Controls {
    /// Reads the inputs of a file in the form of a [`Recording`]. Its measurements are ignored.
    pub fn load(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        parse(model, &read_text(path)?, &path.display().to_string(), &RecordingOptions::default())?.controls(model)
    }

    /// Takes rising times (s), and columns with one value for each. NaN marks a value that is missing.
    pub fn new(
        model: &Model,
        times: impl IntoIterator<Item = f64>,
        columns: impl IntoIterator<Item = (Quantity, Vec<f64>)>,
    ) -> Result<Self> {
        let empty = Recording::with_lines("controls", times.into_iter().collect(), Vec::new())?;
        columns.into_iter().try_fold(empty, |table, (quantity, values)| table.column(quantity, values))?.controls(model)
    }
}

/// The CSV files directly in a folder, without the hidden ones that some systems leave beside them.
fn csv_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.map_err(|error| input_error!("{}: the folder cannot be read: {error}", folder.display()))?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && !file.is_dir() && file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
    });
    if files.is_empty() {
        return Err(input_error!(
            "{}: this folder holds no .csv file; give the folder of the recordings",
            folder.display()
        ));
    }
    files.sort();
    Ok(files)
}

/// The rows that are not blank, each with its line.
fn rows<'a>(text: &'a str, file: &'a str) -> impl Iterator<Item = Result<(u64, StringRecord)>> + 'a {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let (bytes, mut counted, mut line) = (text.as_bytes(), 0, 1);
    let numbered = reader.into_records().map(move |record| {
        let record = record.map_err(|error| input_error!("{file}: this is not CSV: {error}"))?;
        // The reader's own position lies before any blank lines, and before the second half of a CRLF.
        let before = record.position().map_or(counted, |position| position.byte() as usize);
        let start = before + bytes[before..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
        line += (counted..start).filter(ends_line).count() as u64;
        counted = start;
        Ok((line, record))
    });
    numbered.filter(|row| !row.as_ref().is_ok_and(|(_, record)| record.iter().all(str::is_empty)))
}

fn parse(model: &Model, text: &str, file: &str, options: &RecordingOptions) -> Result<Recording> {
    let mut rows = rows(text, file);
    let Some((line, header)) = rows.next().transpose()? else {
        return Err(input_error!("{file}: the file is empty; it needs a header, such as `time,block.x`, and rows"));
    };
    let ours = |name: &str| {
        options.columns.iter().find(|(theirs, _)| theirs == name).map_or(name, |(_, ours)| ours).to_owned()
    };
    let header: StringRecord = header.iter().map(ours).collect();
    let (time, quantities) = columns(model, &header).map_err(|error| error.at(format_args!("{file}:{line}")))?;

    let (mut values, mut lines) = (vec![Vec::new(); header.len()], Vec::new());
    for row in rows {
        let (line, record) = row?;
        if record.len() != header.len() {
            return Err(input_error!(
                "{file}:{line}: the header has {} cells and this row {}; write decimal points, and keep the comma of an \
                 empty cell",
                header.len(),
                record.len()
            ));
        }
        for ((cell, name), column) in record.iter().zip(&header).zip(&mut values) {
            column.push(number(cell).map_err(|error| error.at(format_args!("{file}:{line}: `{name}`")))?);
        }
        lines.push(line);
    }
    let recording = Recording::with_lines(file, values.remove(time), lines)?;
    let names = header.iter().filter(|name| *name != TIME);
    quantities.into_iter().zip(values).zip(names).try_fold(recording, |recording, ((quantity, column), name)| {
        if quantity.name() == name {
            recording.column(quantity, column)
        } else {
            recording.setting(model, quantity, &column)
        }
    })
}

/// Which column is the time, and the quantities of the others.
fn columns(model: &Model, header: &StringRecord) -> Result<(usize, Vec<Quantity>)> {
    let Some(time) = header.iter().position(|name| name == TIME) else {
        let remedy = match header.iter().collect::<Vec<_>>()[..] {
            [only] if only.contains([';', '\t']) => "separate the cells with commas".to_owned(),
            ref names => match names.iter().find(|name| suggest(name, [TIME]).starts_with("did you mean")) {
                Some(name) => format!("it has `{name}`; did you mean `{TIME}`?"),
                None => "the first row must name the columns, such as `time,block.x`".to_owned(),
            },
        };
        return Err(input_error!("the header has no column `{TIME}`; {remedy}"));
    };
    let others = header.iter().enumerate().filter(|(index, _)| *index != time).map(|(index, name)| match name {
        "" => Err(input_error!("column {} has no name; name it or remove it", index + 1)),
        TIME => Err(input_error!("there are two columns `{TIME}`; remove one")),
        _ => Quantity::parse(model, name)
            .or_else(|error| name.strip_prefix(SET).map_or(Err(error), |name| Quantity::parse(model, name))),
    });
    Ok((time, others.collect::<Result<_>>()?))
}

/// The number in a cell; NaN for an empty one.
fn number(cell: &str) -> Result<f64> {
    if cell.is_empty() {
        return Ok(f64::NAN);
    }
    cell.parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| {
        let shown: String = cell.chars().take(QUOTED_LETTERS).collect();
        input_error!("`{shown}` is not a finite number; give one, or leave the cell empty if it was not measured")
    })
}
