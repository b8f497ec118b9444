//! Finds where the table of a file begins, and what separates its cells.

use csv::StringRecord;

use super::RecordingOptions;
use super::header::no_time;
use super::numbers::{is_number, starts_with_digit};
use super::units::{is_unit, is_unstated, split_bracket};
use crate::Model;
use crate::error::{Result, input_error};

/// How many lines are searched for the header.
const SEARCHED_LINES: usize = 2000;

/// How many lines a header may take up whose cells hold line breaks.
const WRAPPED_LINES: usize = 200;

/// As a separator, it stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';
const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', SPACES];

/// The header of a table, and the text below it.
pub(super) struct Layout<'a> {
    pub separator: u8,
    /// Empty ones, if the file has no header and the caller has numbered its columns.
    pub headers: Vec<String>,
    pub header_line: u64,
    body: &'a str,
    body_line: u64,
}

/// What follows the mark, if the text is a comment. A spreadsheet's `#N/A` or `#DIV/0!` is none.
pub(super) fn comment(text: &str) -> Option<&str> {
    let is_error =
        ["#N/A", "#DIV/0", "#VALUE", "#REF", "#NUM", "#NAME", "#NULL"].iter().any(|own| text.starts_with(own));
    ["#", "%", "//", "```"].iter().find_map(|mark| text.strip_prefix(mark)).filter(|_| !is_error)
}

impl<'a> Layout<'a> {
    /// The header is the line above the data that names the time and a quantity. Lines must end in `\n` alone.
    pub fn find(model: &Model, text: &'a str, file: &str, options: &RecordingOptions) -> Result<Self> {
        let (mut separators, mut end) = (SEPARATORS.to_vec(), 0);
        // How much a line looks like a header, which column is its time, and the table that it would head.
        let mut best: Option<([bool; 3], usize, Self)> = None;
        for (number, whole) in (1..).zip(text.split_inclusive('\n').take(SEARCHED_LINES)) {
            let (start, line) = (end, whole.trim_matches([' ', '\n', '\u{feff}']));
            end += whole.len();
            if best.as_ref().is_some_and(|(.., layout)| number < layout.body_line) {
                continue;
            }
            if let Some(&[b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator]) =
                line.trim_matches('"').as_bytes().get(..5)
                && separator.is_ascii()
            {
                separators = vec![separator];
                continue;
            }
            if let Some(([true, ..], time, layout)) = &best
                && cells(line, layout.separator).get(*time).is_some_and(|cell| starts_with_digit(cell))
            {
                break;
            }
            // NumPy writes its header as a comment, but `#` alone may head a column of row numbers.
            let bare = comment(line).map_or(line, |rest| rest.trim_start_matches(['#', ' ']));
            for &separator in separators.iter().filter(|&&own| may_separate(bare, own) || bare.starts_with('"')) {
                let header = wrapped(&text[start..], separator);
                let mut headers = cells(header.unwrap_or(bare), separator);
                let Some(time) = options.time_among(model, &headers) else { continue };
                let rank = [options.has_quantity(model, &headers), separator != SPACES, bare == line];
                let is_data = starts_with_digit(&headers[time]);
                // Where columns are given by number, every line has a time and a quantity.
                let is_other =
                    if is_data { bare != line } else { headers.iter().all(|own| is_unit_cell(own)) && best.is_some() };
                if is_other || best.as_ref().is_some_and(|(other, ..)| rank < *other) {
                    continue;
                }
                if is_data {
                    headers.fill(String::new());
                }
                let above = if is_data { "" } else { header.unwrap_or(whole) };
                let (body, body_line) = (&text[start + above.len()..], number + above.lines().count() as u64);
                best = Some((rank, time, Self { separator, headers, header_line: number, body, body_line }));
                if rank[0] {
                    break;
                }
            }
        }
        match best {
            Some(([true, ..], _, layout)) => Ok(layout),
            Some((_, _, layout)) if !layout.headers.iter().any(|own| starts_with_digit(own)) => Ok(layout),
            _ if text.trim().is_empty() => {
                Err(input_error!("{file}: the file is empty; it needs a header, such as `time,block.x`, and rows"))
            }
            _ => {
                let (line, headers) = likely_header(text);
                Err(no_time(&headers).at(format_args!("{file}:{line}")))
            }
        }
    }

    /// Visits each row below the header, with its line.
    pub fn rows(&self, mut visit: impl FnMut(u64, &StringRecord) -> Result<()>) -> Result<()> {
        if self.separator == SPACES {
            let mut lines = (self.body_line..).zip(self.body.lines());
            return lines.try_for_each(|(line, text)| visit(line, &words(text).into()));
        }
        let (mut reader, mut record) = (reader(self.body, self.separator), StringRecord::new());
        while reader.read_record(&mut record).map_err(|error| input_error!("this is not CSV: {error}"))? {
            // The reader's own position lies before any blank lines.
            let (byte, line) = record.position().map_or((0, 1), |at| (at.byte() as usize, at.line()));
            let blank = self.body.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count();
            visit(self.body_line + line - 1 + blank as u64, &record)?;
        }
        Ok(())
    }
}

fn may_separate(line: &str, separator: u8) -> bool {
    if separator == SPACES { !line.contains([',', ';']) } else { line.as_bytes().contains(&separator) }
}

/// The first row of `text`, if it goes on over several lines, as a spreadsheet's does with a unit below each name.
fn wrapped(text: &str, separator: u8) -> Option<&str> {
    if separator == SPACES || text.lines().next()?.matches('"').count().is_multiple_of(2) {
        return None;
    }
    let searched = text.split_inclusive('\n').take(WRAPPED_LINES).map(str::len).sum();
    let mut reader = reader(&text[..searched], separator);
    reader.read_record(&mut StringRecord::new()).ok()?;
    let row = text.get(..reader.position().byte() as usize)?;
    // A quote that was never closed takes in rows of data.
    (!row.lines().skip(1).any(starts_with_digit)).then_some(row)
}

fn is_unit_cell(cell: &str) -> bool {
    let unit = split_bracket(cell).filter(|(before, _)| before.is_empty()).map_or(cell, |(_, unit)| unit);
    is_unit(unit) || is_unstated(unit)
}

/// The last line of names above the first that is mostly numbers, for a message.
fn likely_header(text: &str) -> (usize, Vec<String>) {
    let mut found = (1, Vec::new());
    for (number, line) in (1..).zip(text.lines().take(SEARCHED_LINES)) {
        let line = comment(line).unwrap_or(line);
        let cells = cells(line, SEPARATORS.into_iter().find(|&own| may_separate(line, own)).unwrap_or(b','));
        if cells.len() > 1 && 2 * cells.iter().filter(|cell| starts_with_digit(cell)).count() > cells.len() {
            break;
        }
        if !cells.iter().all(|cell| is_unit_cell(cell) || is_number(cell)) {
            found = (number, cells);
        }
    }
    found
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

/// The cells of one line.
pub(super) fn cells(line: &str, separator: u8) -> Vec<String> {
    let trimmed = |cell: &str| cell.trim().to_owned();
    match separator {
        SPACES => joined(words(line)),
        _ if !line.contains('"') => line.split(char::from(separator)).map(trimmed).collect(),
        _ => reader(line, separator)
            .records()
            .flatten()
            .take(1)
            .flat_map(|row| Vec::from_iter(row.iter().map(trimmed)))
            .collect(),
    }
}

/// Splits at the spaces that are outside quotes and brackets.
fn words(line: &str) -> Vec<&str> {
    let (mut quoted, mut depth) = (false, 0);
    let all = line.split(|letter: char| {
        quoted ^= letter == '"';
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter.is_ascii_whitespace() && !quoted && depth <= 0
    });
    let words = all.filter(|word| !word.is_empty());
    words.map(|word| word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(word)).collect()
}

/// Gives each name the unit in brackets that follows it, and the `set` before it.
fn joined(words: Vec<&str>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for word in words {
        match names.last_mut() {
            Some(last) if word.starts_with(['(', '[']) || last == super::SET.trim() => *last += &format!(" {word}"),
            _ => names.push(word.to_owned()),
        }
    }
    names
}
