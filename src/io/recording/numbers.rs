//! Reads numbers, with a decimal point or a decimal comma.

use std::borrow::Cow;

use super::units::Scale;
use crate::error::{Error, Result, input_error};

/// What programs write for a value that was not measured.
const MISSING: [&str; 16] =
    ["", "nan", "-nan", "+nan", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "missing", "-", "--", "–", "—"];

/// The most letters of a cell that a message repeats.
const QUOTED_LETTERS: usize = 60;

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
}

/// The start of a cell, for a message.
pub(super) fn shown(cell: &str) -> String {
    cell.chars().take(QUOTED_LETTERS).map(|letter| if letter == '\n' { ' ' } else { letter }).collect()
}

/// A cell with its signs, digits and spaces in ASCII.
pub(super) fn in_ascii(cell: &str) -> Cow<'_, str> {
    let cell = cell.trim_matches(['"', '\'']);
    let plain = |letter| match letter {
        '−' | '–' | '‐' | '‑' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '’' => '\'',
        '！'..='～' => char::from((letter as u32 - '！' as u32) as u8 + b'!'),
        _ => letter,
    };
    if cell.is_ascii() { cell.into() } else { cell.chars().map(plain).collect() }
}

/// Whether a cell begins as a number or a time does.
pub(super) fn starts_with_digit(cell: &str) -> bool {
    in_ascii(cell).trim_start_matches(['+', '-', '.', ',']).starts_with(|letter: char| letter.is_ascii_digit())
}

pub(super) fn is_number(cell: &str) -> bool {
    let cell = in_ascii(cell);
    MARKS.iter().any(|&mark| reading(&cell, mark).is_some())
}

const MARKS: [char; 2] = ['.', ','];

/// The number as Rust writes it, if it is one with `mark` before its decimals.
fn reading(cell: &str, mark: char) -> Option<Cow<'_, str>> {
    let is_finite = |text: &str| text.parse().is_ok_and(f64::is_finite);
    if is_finite(cell) && (mark == '.' || !cell.contains('.')) {
        return Some(cell.into());
    }
    let (whole, decimals) = cell.split_once(mark).unwrap_or((cell, ""));
    let mut groups = whole.trim_start_matches(['+', '-']).split(['.', ',', ' ', '\'']);
    let first = groups.next()?;
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    if !groups.all(|group| is_group(group) && (1..=3).contains(&first.len()) && !first.starts_with('0')) {
        return None;
    }
    let mut text = whole.replace(['.', ',', ' ', '\''], "");
    if !decimals.is_empty() {
        // Fortran writes its exponents with a D.
        text.extend(['.'].into_iter().chain(decimals.chars().map(|own| if own == 'D' { 'e' } else { own })));
    }
    is_finite(&text).then_some(text.into())
}

/// What some cells show of how their writer marks decimals and thousands.
#[derive(Clone, Copy, Default)]
pub(super) struct Habit {
    /// For each of the marks, whether a cell can only be read with it before the decimals.
    decimal: [bool; 2],
    groups_thousands: bool,
}

impl Habit {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let mut habit = Self::default();
        for cell in cells.map(in_ascii) {
            let has = MARKS.map(|mark| cell.contains(mark));
            if (0..2).all(|own| !has[own] || habit.decimal[own] && !has[1 - own]) {
                continue;
            }
            let reads = MARKS.map(|mark| reading(&cell, mark).is_some());
            if reads[0] != reads[1] {
                let own = usize::from(reads[1]);
                habit.decimal[own] = true;
                habit.groups_thousands |= has[1 - own];
            }
        }
        habit
    }

    /// The habit of a column among those of its file, which decide where its own cells do not.
    pub fn among(self, all: &[Self]) -> Self {
        let shared = [0, 1].map(|own| all.iter().any(|habit| habit.decimal[own]));
        Self {
            decimal: if self.decimal == [false; 2] { shared } else { self.decimal },
            groups_thousands: all.iter().any(|habit| habit.groups_thousands),
        }
    }

    /// The number in a cell, as Rust writes it.
    pub fn plain<'a>(self, cell: &'a str) -> Result<Cow<'a, str>> {
        match in_ascii(cell) {
            Cow::Borrowed(text) => self.choose(text),
            Cow::Owned(text) => Ok(self.choose(&text)?.into_owned().into()),
        }
    }

    fn choose(self, cell: &str) -> Result<Cow<'_, str>> {
        let by_point = reading(cell, '.');
        if !self.decimal[1] && !cell.contains(',') {
            return by_point.ok_or_else(|| not_a_number(cell));
        }
        match (by_point, reading(cell, ',')) {
            (None, None) => Err(not_a_number(cell)),
            (Some(only), None) | (None, Some(only)) => Ok(only),
            (Some(point), Some(comma)) if point == comma => Ok(point),
            (Some(point), Some(comma)) => match self.decimal {
                [true, false] if self.groups_thousands => Ok(point),
                [false, true] if self.groups_thousands || cell.contains(',') => Ok(comma),
                _ => Err(input_error!(
                    "`{cell}` may be {point} or {comma}, and no other cell settles it; save the file with decimal \
                     points and without thousands separators"
                )),
            },
        }
    }

    /// The value of a cell in SI units; NaN for a missing one.
    pub fn value(self, cell: &str, scale: Scale) -> Result<f64> {
        if is_missing(cell) { Ok(f64::NAN) } else { Ok(scaled(&self.plain(cell)?, scale)) }
    }
}

fn not_a_number(cell: &str) -> Error {
    input_error!("`{}` is not a finite number; give one, or leave the cell empty if it was not measured", shown(cell))
}

/// The digits of a plain number, and its power of ten.
pub(super) fn split_exponent(plain: &str) -> (&str, i32) {
    plain.split_once(['e', 'E']).map_or((plain, 0), |(digits, power)| (digits, power.parse().unwrap_or(i32::MIN)))
}

/// The power of ten goes into the text, so that millimetres give the very bits that metres would.
pub(super) fn scaled(plain: &str, scale: Scale) -> f64 {
    let value = if scale.power == 0 {
        plain.parse()
    } else {
        let (digits, power) = split_exponent(plain);
        format!("{digits}e{}", power.saturating_add(scale.power)).parse()
    };
    value.unwrap_or(f64::NAN) * scale.factor
}
