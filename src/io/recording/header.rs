//! Decides what each column of a table holds.

use super::RecordingOptions;
use super::names::{FRAME, Meaning, SIGNS, TIME, is_time, is_word, meaning, readings};
use super::numbers::shown;
use super::units::{Scale, is_unstated, split_bracket};
use crate::error::{Error, Result, input_error};
use crate::{Model, Quantity};

/// How many headers a message lists.
const LISTED: usize = 8;

/// A column that is read.
#[derive(Clone)]
pub(super) struct Column {
    /// Its place in a row.
    pub index: usize,
    /// Its header, as written.
    pub name: String,
    pub meaning: Meaning,
    pub unit: Option<String>,
    /// Whether the caller gave the unit, which then wins over the file's.
    unit_is_given: bool,
    is_negated: bool,
}

/// Where the times come from.
#[derive(Clone, Copy)]
pub(super) enum Clock {
    Column,
    /// Its cells count frames at this rate (Hz).
    Frames(f64),
    /// The rows come at this rate, and the column only shows which lines are rows.
    Rows(f64),
}

pub(super) struct Header {
    pub clock: Clock,
    /// The time comes first.
    pub columns: Vec<Column>,
    /// The place and header of each column that means nothing, and was not asked to be skipped.
    pub extras: Vec<(usize, String)>,
    /// The headers that the caller named and the table lacks.
    pub absent: Vec<String>,
}

impl RecordingOptions {
    /// For each header, what the caller has it read as; and the caller's headers that match none.
    fn renamed(&self, headers: &[String]) -> Result<(Vec<Option<&str>>, Vec<String>)> {
        let (mut renamed, mut absent) = (vec![None; headers.len()], Vec::new());
        for (theirs, ours) in &self.columns {
            let found = matching(headers, theirs);
            if let ([first, second, ..], false) = (&found[..], ours.is_empty()) {
                return Err(input_error!(
                    "`{theirs}` may be column {0} or {1}; choose by number, as in --column \"#{0}={ours}\"",
                    first + 1,
                    second + 1
                ));
            }
            absent.extend((found.is_empty() && !ours.is_empty()).then(|| theirs.clone()));
            found.into_iter().for_each(|index| renamed[index] = Some(ours.as_str()));
        }
        if self.rate.is_some() && !renamed.iter().flatten().any(|ours| is_clock(ours)) {
            let frame = (0..headers.len()).find(|&index| renamed[index].is_none() && is_word(&headers[index], FRAME));
            frame.into_iter().for_each(|index| renamed[index] = Some(FRAME));
        }
        // The clock that is chosen takes the place of one that is merely headed so.
        if renamed.iter().flatten().any(|ours| is_clock(ours)) {
            let others = renamed.iter_mut().zip(headers).filter(|(ours, header)| ours.is_none() && is_time(header));
            others.for_each(|(ours, _)| *ours = Some(""));
        }
        Ok((renamed, absent))
    }

    /// Which of these headers has a number in every row: the time, or else the first that is read at a rate.
    pub(super) fn time_among(&self, model: &Model, headers: &[String]) -> Option<usize> {
        let mut renamed = self.columns.iter().filter(|(_, ours)| is_clock(ours));
        let found = renamed.find_map(|(theirs, _)| matching(headers, theirs).first().copied());
        found.or_else(|| headers.iter().position(|header| is_time(header))).or_else(|| {
            let renamed = self.rate.and_then(|_| self.renamed(headers).ok())?.0;
            let is_quantity = |header: &str| !matches!(meaning(model, header), Ok(None));
            headers
                .iter()
                .zip(renamed)
                .position(|(header, ours)| ours.map_or_else(|| is_quantity(header), |ours| !ours.is_empty()))
        })
    }

    /// Whether any of these headers is a quantity, or is meant to be.
    pub(super) fn has_quantity(&self, model: &Model, headers: &[String]) -> bool {
        self.columns.iter().any(|(theirs, ours)| !is_clock(ours) && !matching(headers, theirs).is_empty())
            || headers.iter().any(|header| !matches!(meaning(model, header), Ok(None | Some((Meaning::Time, _)))))
    }
}

fn is_clock(ours: &str) -> bool {
    is_time(ours) || is_word(ours, FRAME)
}

/// The columns that `theirs` names: exactly, or else by number, without the unit, in any case, or without a sign.
fn matching(headers: &[String], theirs: &str) -> Vec<usize> {
    let number = theirs.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
    let (lower, bare) = (theirs.to_lowercase(), theirs.trim_start_matches(SIGNS));
    let tests: [&dyn Fn(usize) -> bool; 5] = [
        &|index| headers[index] == theirs,
        &|index| number == Some(index + 1),
        &|index| readings(&headers[index]).iter().any(|(name, _)| *name == theirs),
        &|index| readings(&headers[index]).iter().any(|(name, _)| name.to_lowercase() == lower),
        &|index| {
            number.is_none()
                && !bare.is_empty()
                && readings(&headers[index]).iter().any(|(name, _)| is_word(name, bare))
        },
    ];
    let mut found = tests.iter().map(|test| Vec::from_iter((0..headers.len()).filter(|&index| test(index))));
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

impl Header {
    pub fn new(model: &Model, headers: &[String], options: &RecordingOptions) -> Result<Self> {
        let (renamed, absent) = options.renamed(headers)?;
        let clock = match (options.rate, renamed.iter().flatten().any(|ours| is_word(ours, FRAME))) {
            (Some(rate), _) if !(rate.is_normal() && rate > 0.0) => {
                return Err(input_error!("the rate is {rate}; give the rows or frames in a second, such as 100"));
            }
            (Some(rate), true) => Clock::Frames(rate),
            (Some(rate), false) => Clock::Rows(rate),
            (None, true) => return Err(input_error!("frames need a rate; give it in hertz, as in --rate 100")),
            (None, false) => Clock::Column,
        };
        let (mut columns, mut extras) = (Vec::<Column>::new(), Vec::new());
        for (index, (header, ours)) in headers.iter().zip(renamed).enumerate() {
            let name = if header.is_empty() { format!("#{}", index + 1) } else { shown(header) };
            let column = match ours {
                Some("") => continue,
                Some(ours) => Column::renamed(model, index, header, &name, ours)?,
                None => {
                    let remedy = |error| input_error!("{error} (or skip the column with --column \"{name}=\")");
                    let Some((meaning, unit)) = meaning(model, header).map_err(remedy)? else {
                        extras.push((index, name));
                        continue;
                    };
                    Column {
                        index,
                        name,
                        meaning,
                        unit: unit.map(str::to_owned),
                        unit_is_given: false,
                        is_negated: false,
                    }
                }
            };
            if let Some(twin) = columns.iter().find(|other| other.is_same(&column)) {
                return Err(input_error!(
                    "the columns `{}` and `{}` are the same quantity; remove one, or skip it with --column \"#{}=\"",
                    twin.name,
                    column.name,
                    index + 1
                ));
            }
            columns.push(column);
        }
        match (columns.iter().position(|column| matches!(column.meaning, Meaning::Time)), clock, columns.first()) {
            (Some(time), ..) => columns[..=time].rotate_right(1),
            (None, Clock::Rows(_), Some(first)) => {
                columns.insert(0, Column { meaning: Meaning::Time, unit_is_given: true, ..first.clone() })
            }
            _ => return Err(no_time(headers)),
        }
        if let ([_], Some((_, first))) = (&columns[..], extras.iter().find(|(index, _)| !headers[*index].is_empty())) {
            return Err(input_error!(
                "none of the columns {} is a quantity of the scene; say what they hold, as in --column \
                 \"{first}=block.x\"",
                listed(extras.iter().map(|(_, name)| name))
            ));
        }
        Ok(Self { clock, columns, extras, absent })
    }

    /// How many cells a row needs to reach every column that is read.
    pub fn reach(&self) -> usize {
        self.columns.iter().map(|column| column.index + 1).max().unwrap_or(0)
    }

    /// Takes the units of a row below the header.
    pub fn add_units<'a>(&mut self, cell: impl Fn(usize) -> &'a str, model: &Model) -> Result<()> {
        for column in self.columns.iter_mut().filter(|column| !column.unit_is_given) {
            let unit = cell(column.index);
            let unit = split_bracket(unit).filter(|(before, _)| before.is_empty()).map_or(unit, |(_, unit)| unit);
            if is_unstated(unit) {
                continue;
            }
            let before = column.scale(model);
            if let Some(own) = column.unit.replace(shown(unit)).filter(|_| before.ok() != column.scale(model).ok()) {
                return Err(input_error!(
                    "`{}` is in `{own}`, and this row says `{}`; keep one",
                    column.name,
                    shown(unit)
                ));
            }
        }
        Ok(())
    }
}

impl Column {
    fn renamed(model: &Model, index: usize, header: &str, name: &str, ours: &str) -> Result<Self> {
        let at = |error: Error| error.at(format_args!("--column \"{name}={ours}\""));
        let is_negated = ours.starts_with('-') && Quantity::parse(model, ours).is_err();
        let ours = ours[usize::from(is_negated)..].trim_start();
        let (meaning, given) = match meaning(model, ours).map_err(at)? {
            Some(found) => found,
            None if is_word(ours, FRAME) => (Meaning::Time, Some("")),
            None => (Meaning::Series(Quantity::parse(model, ours).map_err(at)?), None),
        };
        if is_negated && matches!(meaning, Meaning::Time) {
            return Err(at(input_error!("a time cannot be negated; sort the rows, and remove the minus")));
        }
        let mut column =
            Self { index, name: name.to_owned(), meaning, unit: None, unit_is_given: given.is_some(), is_negated };
        // A lab's own name may end in what only looks like a unit, as `q[1]` and `pos_d` do.
        let fits = |unit: &&str| unit.len() > 1 || Scale::of(unit, column.si_unit(model)).is_ok();
        let bracketed = split_bracket(header).map(|(_, unit)| unit).filter(|unit| unit.parse::<u32>().is_err());
        let own = bracketed.or_else(|| readings(header).into_iter().filter_map(|(_, unit)| unit).find(fits));
        column.unit = given.or(own.filter(|unit| unit.parse::<u32>().is_err())).map(str::to_owned);
        Ok(column)
    }

    fn is_same(&self, other: &Self) -> bool {
        match (&self.meaning, &other.meaning) {
            (Meaning::Time, Meaning::Time) => true,
            (Meaning::Series(a), Meaning::Series(b)) | (Meaning::Setting(a), Meaning::Setting(b)) => {
                a.target == b.target
            }
            _ => false,
        }
    }

    fn si_unit(&self, model: &Model) -> &'static str {
        match &self.meaning {
            Meaning::Time => "s",
            Meaning::Series(quantity) | Meaning::Setting(quantity) => quantity.unit(model),
        }
    }

    pub fn scale(&self, model: &Model) -> Result<Scale> {
        let (name, si) = (&self.name, self.si_unit(model));
        let signed = |scale: Scale| if self.is_negated { Scale { factor: -scale.factor, ..scale } } else { scale };
        Scale::of(self.unit.as_deref().unwrap_or(""), si).map(signed).map_err(|error| {
            let ours = match &self.meaning {
                Meaning::Time => {
                    return input_error!("`{name}`: {error}; give the unit as in --column \"{name}={TIME} [s]\"");
                }
                Meaning::Series(quantity) => quantity.to_string(),
                Meaning::Setting(quantity) => format!("{}{quantity}", super::SET),
            };
            input_error!(
                "`{name}`: {error}; give the unit as in --column \"{name}={ours} [{si}]\", or skip the column \
                 with --column \"{name}=\""
            )
        })
    }
}

/// The error for a header without a time, with the column that is most likely meant.
pub(super) fn no_time(headers: &[String]) -> Error {
    let is_likely = |header: &&String| {
        readings(&header.to_lowercase()).iter().any(|(name, _)| {
            ["t", "s", "sec", "secs", "seconds", "zeit", "temps", "tiempo", "clock", "date"].contains(name)
                || ["time", "stamp", "elapsed"].iter().any(|word| name.contains(word))
                || name.len() < 6 && strsim::damerau_levenshtein(name, TIME) == 1
        })
    };
    match headers.iter().find(is_likely).map(|name| shown(name)) {
        Some(name) if headers.len() == 1 && name.contains([',', ';']) => {
            input_error!("the whole header is one cell, `{name}`; remove the quotes around each line")
        }
        Some(name) => {
            input_error!("the header has no column `{TIME}`; if it is `{name}`, give --column \"{name}={TIME}\"")
        }
        None => input_error!(
            "the header has no column `{TIME}`; name the columns above the data, like `time,block.x`, or by number, \
             like --column \"#1={TIME}\", or give the --rate of the rows"
        ),
    }
}

pub(super) fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = Vec::from_iter(names.map(|name| format!("`{name}`")));
    match names.split_at_checked(LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
