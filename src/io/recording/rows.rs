//! Tells the rows of data from the units, comments and footers among them.

use csv::StringRecord;

use super::dialect::{Layout, SPACES, cells, comment};
use super::header::{Clock, Header};
use super::numbers::{is_missing, is_number, shown, starts_with_digit};
use super::table::Table;
use crate::Model;
use crate::error::{Result, input_error};

/// How a row of figures about the data begins.
const SUMMARIES: [&str; 16] = [
    "total", "sum", "mean", "average", "avg", "median", "min", "max", "std", "sd", "rms", "count", "samples", "rows",
    "duration", "end",
];

#[derive(PartialEq)]
enum Kind {
    Blank,
    /// Words where the time should be, and no measurement.
    Words,
    /// A mean, a total or the like.
    Summary,
    Data,
}

fn kind(row: &StringRecord, header: &Header, has_begun: bool) -> Kind {
    let cell = |index| row.get(index).unwrap_or("").trim();
    let (time, mut used) = (header.columns[0].index, header.columns.iter().map(|column| cell(column.index)));
    let first = row.iter().map(str::trim).find(|cell| !cell.is_empty()).unwrap_or("");
    if starts_with_digit(cell(time)) {
        let is_commented_out = comment(cell(0)).is_some() && header.columns.iter().any(|column| column.index == 0);
        let is_count =
            row.len() == 1 && first.split_once(' ').is_some_and(|(_, rest)| rest.starts_with(char::is_alphabetic));
        return match (is_commented_out, is_count && header.columns.len() > 1) {
            (true, _) => Kind::Blank,
            (_, true) => Kind::Words,
            _ => Kind::Data,
        };
    }
    // Where rows are counted, one in which nothing was measured still takes its time.
    if matches!(header.clock, Clock::Rows(_)) && has_begun && comment(first).is_none() && used.clone().all(is_missing) {
        return if row.len() >= header.reach() { Kind::Data } else { Kind::Blank };
    }
    let is_rule = |cell: &str| is_missing(cell) || cell.chars().all(|letter| "-=_*:\u{1a}".contains(letter));
    if comment(first).is_some() || used.clone().all(is_rule) {
        return Kind::Blank;
    }
    let word = first.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or("").to_lowercase();
    if first.ends_with(':') || SUMMARIES.iter().any(|own| word == *own || word.strip_suffix("imum") == Some(own)) {
        return Kind::Summary;
    }
    // A 1 may be the unit of a quaternion.
    let has_unit = super::units::is_unit(cell(time).trim_matches(['[', ']', '(', ')']));
    if used.any(|cell| is_number(cell) && !(has_unit && cell == "1")) { Kind::Data } else { Kind::Words }
}

/// Gathers the cells of the columns that are read.
pub(super) fn gather(model: &Model, layout: &Layout, header: Header, file: &str) -> Result<Table> {
    let mut table = Table::new(file, header, Some(layout.header_line));
    let (width, time) = (layout.headers.len(), table.header.columns[0].index);
    let needed = if layout.separator == SPACES { width } else { table.header.reach() };
    let mut unnamed =
        Vec::from_iter(table.header.extras.iter().map(|own| own.0).filter(|&own| layout.headers[own].is_empty()));
    let (mut footer, mut has_units) = (None, false);
    layout.rows(|line, row| {
        let cell = |index| row.get(index).unwrap_or("").trim();
        let is_data = |text: &str| {
            let cells = cells(text, layout.separator);
            cells.len() >= needed && starts_with_digit(&cells[time])
        };
        if row.as_slice().contains('\n') && row.iter().any(|cell| cell.lines().skip(1).any(is_data)) {
            return Err(input_error!("{file}:{line}: a quote opens here and takes in the rows below; close it"));
        }
        match kind(row, &table.header, !table.lines.is_empty()) {
            Kind::Blank => {}
            // `min` is a unit too.
            Kind::Words | Kind::Summary if table.lines.is_empty() && !has_units => {
                has_units = true;
                table.header.add_units(cell, model).map_err(|error| error.at(format_args!("{file}:{line}")))?;
                table.unit_line = Some(line);
            }
            Kind::Words | Kind::Summary => drop(footer.get_or_insert_with(|| (line, shown(cell(time))))),
            Kind::Data if footer.is_some() && !starts_with_digit(cell(time)) => {}
            Kind::Data => {
                if let Some((line, text)) = &footer {
                    return Err(input_error!(
                        "{file}:{line}: `{text}` is not a time, and more data follows; begin a comment with `#`, and \
                         give each experiment its own file"
                    ));
                }
                if row.len() < needed || (width..row.len()).any(|index| !cell(index).is_empty()) {
                    let remedy = match layout.separator {
                        b',' => "write decimal points, and keep the comma of an empty cell",
                        SPACES => "write NaN for a missing value, and put quotes around text with spaces",
                        _ => "keep the separator of an empty cell",
                    };
                    let cells = row.len();
                    return Err(input_error!(
                        "{file}:{line}: the header has {width} cells and this row {cells}; {remedy}"
                    ));
                }
                unnamed.retain(|&index| cell(index).is_empty());
                table
                    .cells
                    .iter_mut()
                    .zip(&table.header.columns)
                    .for_each(|(all, own)| all.push_field(cell(own.index)));
                table.lines.push(line);
            }
        }
        Ok(())
    })?;
    table.header.extras.retain(|(index, _)| unnamed.binary_search(index).is_err());
    let ignored = |(line, _)| format!("{file}:{line}: the lines from here on have no time, so they are ignored.");
    table.warnings.extend(footer.map(ignored));
    Ok(table)
}
