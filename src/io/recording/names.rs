//! Finds what the name of one column stands for.

use strsim::{damerau_levenshtein, normalized_damerau_levenshtein};

use super::SET;
use super::units::{is_unit, split_bracket};
use crate::error::{Result, input_error};
use crate::model::layout::Kind;
use crate::{Model, Quantity};

pub(super) const TIME: &str = "time";
pub(super) const FRAME: &str = "frame";

/// What programs put before a header, as in `%time`.
pub(super) const SIGNS: [char; 6] = ['%', '#', '@', '$', '_', ' '];

/// The similarity, from 0 to 1, from which a word is taken for a mistyped name.
const MISTYPED: f64 = 0.6;
/// The longest header (bytes) in which a unit or a mistyped name is looked for.
const LONGEST: usize = 200;

#[derive(Clone, Debug)]
pub(super) enum Meaning {
    Time,
    Series(Quantity),
    /// One value for the whole run.
    Setting(Quantity),
}

/// The ways to read a header as a name and a unit, the plainest first.
pub(super) fn readings(header: &str) -> Vec<(&str, Option<&str>)> {
    let mut all = vec![(header, None)];
    if header.len() > LONGEST {
        return all;
    }
    let header = header.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(header);
    all.extend((header != all[0].0).then_some((header, None)));
    all.extend(split_bracket(header).map(|(name, unit)| (name, Some(unit))));
    for (at, _) in header.match_indices([' ', '_', '/', ',', '\n']) {
        let unit = header[at + 1..].trim_start_matches([' ', '/']);
        let unit = ["in ", "in_", "In ", "IN "].iter().find_map(|word| unit.strip_prefix(word)).unwrap_or(unit);
        all.extend(is_unit(unit).then_some((header[..at].trim_end(), Some(unit))));
    }
    all
}

pub(super) fn is_time(header: &str) -> bool {
    readings(header).iter().any(|(name, _)| is_word(name, TIME))
}

pub(super) fn is_word(name: &str, word: &str) -> bool {
    name.trim_start_matches(SIGNS).eq_ignore_ascii_case(word)
}

/// What a header means, and its unit. Nothing, for a column that has no bearing on the model.
pub(super) fn meaning<'a>(model: &Model, header: &'a str) -> Result<Option<(Meaning, Option<&'a str>)>> {
    let readings = readings(header);
    for &(name, unit) in &readings {
        if is_word(name, TIME) {
            return Ok(Some((Meaning::Time, unit)));
        }
        if let Some(quantity) = in_any_case(model, name)? {
            return Ok(Some((Meaning::Series(quantity), unit)));
        }
        if let Some(quantity) = after_set(name).map(|name| in_any_case(model, name)).transpose()?.flatten() {
            return Ok(Some((Meaning::Setting(quantity), unit)));
        }
    }
    for (name, _) in readings.into_iter().rev().filter(|(name, _)| name.len() <= LONGEST) {
        let name = after_set(name).unwrap_or(name);
        if is_mistyped(model, &name.to_lowercase()) {
            Quantity::parse(model, name)?;
        }
        let Some(at) = name.rfind(['_', ' ', ':', '/', '-']) else { continue };
        if let Some(quantity) = in_any_case(model, &format!("{}.{}", &name[..at], &name[at + 1..]))? {
            return Err(input_error!("`{name}` is not a quantity; did you mean `{quantity}`?"));
        }
    }
    Ok(None)
}

fn after_set(name: &str) -> Option<&str> {
    name.split_at_checked(SET.len()).filter(|(start, _)| start.eq_ignore_ascii_case(SET)).map(|(_, rest)| rest)
}

fn things(model: &Model) -> impl Iterator<Item = &str> {
    Kind::ALL.into_iter().flat_map(|kind| model.names(kind)).filter(|name| !name.is_empty())
}

/// The quantity of exactly this name, or else the only one that differs from it in letter case.
fn in_any_case(model: &Model, name: &str) -> Result<Option<Quantity>> {
    if let Ok(quantity) = Quantity::parse(model, name) {
        return Ok(Some(quantity));
    }
    let lower = name.to_lowercase();
    let Some((owner, property)) = lower.rsplit_once('.') else { return Ok(Quantity::parse(model, &lower).ok()) };
    let mut owners = spellings(model, owner);
    if let Some((first, second)) = owner.split_once('+') {
        let seconds = spellings(model, second);
        for first in spellings(model, first) {
            owners.extend(seconds.iter().map(|second| format!("{first}+{second}")));
        }
    }
    let mut found = owners.iter().filter_map(|owner| Quantity::parse(model, &format!("{owner}.{property}")).ok());
    let Some(first) = found.next() else { return Ok(None) };
    match found.find(|other| other.target != first.target) {
        Some(other) => Err(input_error!("`{name}` may be `{first}` or `{other}`; write it in the same letter case")),
        None => Ok(Some(first)),
    }
}

/// A reference to a thing in lower case, and the same with each name of the model that it matches.
fn spellings(model: &Model, reference: &str) -> Vec<String> {
    let reference = reference.trim();
    let bare = Kind::ALL.iter().find_map(|kind| reference.strip_prefix(kind.word())?.strip_prefix(':'));
    let bare = bare.unwrap_or(reference);
    let (kind, name) = (&reference[..reference.len() - bare.len()], bare.trim_matches('"'));
    let same = things(model).filter(|own| own.to_lowercase() == name);
    let written = same.map(|own| format!("{kind}{}", bare.replacen(name, own, 1)));
    written.chain([reference.to_owned()]).collect()
}

/// Whether both halves of `thing.property`, in lower case, are close to ones that exist.
fn is_mistyped(model: &Model, name: &str) -> bool {
    let is_close = |word: &str, known: &str| {
        normalized_damerau_levenshtein(word, known) >= MISTYPED
            || known.len() > 1 && damerau_levenshtein(word, known) <= 1
    };
    let properties = Quantity::properties();
    let Some((owner, property)) = name.rsplit_once('.') else {
        return properties.iter().any(|own| own.len() > "damping".len() && damerau_levenshtein(name, own) == 1);
    };
    let is_thing = |reference: &str| {
        let name = reference.rsplit(':').next().unwrap_or(reference).trim_matches([' ', '"']);
        reference.contains(':') || things(model).chain(["gravity"]).any(|own| is_close(name, &own.to_lowercase()))
    };
    owner.split('+').any(is_thing) && properties.iter().any(|own| is_close(property, own))
}
