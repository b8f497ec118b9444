//! Reads units, such as `mm`, `deg/s` or `N·m`.

use std::f64::consts::{PI, TAU};

use crate::error::{Result, input_error};

/// The powers of length, mass, time and angle.
type Dimension = [i32; 4];

const NONE: Dimension = [0, 0, 0, 0];
const LENGTH: Dimension = [1, 0, 0, 0];
const MASS: Dimension = [0, 1, 0, 0];
const TIME: Dimension = [0, 0, 1, 0];
const ANGLE: Dimension = [0, 0, 0, 1];
const SPEED: Dimension = [1, 0, -1, 0];
const SPIN: Dimension = [0, 0, -1, 1];
const FORCE: Dimension = [1, 1, -2, 0];
const TORQUE: Dimension = [2, 1, -2, 0];

/// Standard gravity (m/s²) and the pound (kg), by their definitions.
const STANDARD_GRAVITY: f64 = 9.806_65;
const POUND: f64 = 0.453_592_37;

/// The longest text that is taken for a unit (bytes). It keeps the powers small.
const LONGEST: usize = 40;

/// The spellings of each unit, what it measures, and its size as a power of ten and a factor.
const UNITS: &[(&str, Dimension, i32, f64)] = &[
    ("% percent", NONE, -2, 1.0),
    ("s sec second", TIME, 0, 1.0),
    ("ms msec millisecond milli", TIME, -3, 1.0),
    ("us µs μs usec µsec microsecond micro", TIME, -6, 1.0),
    ("ns nsec nanosec nanosecond", TIME, -9, 1.0),
    ("min minute", TIME, 0, 60.0),
    ("h hr hour", TIME, 0, 3600.0),
    ("d day", TIME, 0, 86400.0),
    ("N newton", FORCE, 0, 1.0),
    ("kN", FORCE, 3, 1.0),
    ("mN", FORCE, -3, 1.0),
    ("kgf", FORCE, 0, STANDARD_GRAVITY),
    ("gf", FORCE, -3, STANDARD_GRAVITY),
    ("lbf", FORCE, 0, POUND * STANDARD_GRAVITY),
    ("ozf", FORCE, 0, POUND * STANDARD_GRAVITY / 16.0),
    ("Nm J joule", TORQUE, 0, 1.0),
    ("kNm kJ", TORQUE, 3, 1.0),
    ("Ncm", TORQUE, -2, 1.0),
    ("Nmm mNm mJ", TORQUE, -3, 1.0),
    ("Ns", [1, 1, -1, 0], 0, 1.0),
    ("Nms", [2, 1, -1, 0], 0, 1.0),
    ("m metre meter", LENGTH, 0, 1.0),
    ("km", LENGTH, 3, 1.0),
    ("dm", LENGTH, -1, 1.0),
    ("cm centimetre centimeter", LENGTH, -2, 1.0),
    ("mm millimetre millimeter", LENGTH, -3, 1.0),
    ("um µm μm micron micrometre micrometer", LENGTH, -6, 1.0),
    ("nm", LENGTH, -9, 1.0),
    ("in inch inches", LENGTH, -4, 254.0),
    ("ft foot feet", LENGTH, -4, 3048.0),
    ("kph", SPEED, 0, 1.0 / 3.6),
    ("mph", SPEED, -5, 44704.0),
    ("rad radian", ANGLE, 0, 1.0),
    ("mrad", ANGLE, -3, 1.0),
    ("deg ° º degree", ANGLE, 0, PI / 180.0),
    ("rev turn revolution", ANGLE, 0, TAU),
    ("rpm", SPIN, 0, TAU / 60.0),
    ("dps", SPIN, 0, PI / 180.0),
    ("kg kilogram", MASS, 0, 1.0),
    ("g gram", MASS, -3, 1.0),
    ("lb", MASS, 0, POUND),
];

/// A unit's size in SI units. The power of ten stands apart, so that it can be applied without rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scale {
    pub power: i32,
    pub factor: f64,
}

impl Scale {
    pub const ONE: Self = Self { power: 0, factor: 1.0 };

    /// The size of the unit `given`, which must measure the same as the SI unit `wanted`.
    pub fn of(given: &str, wanted: &str) -> Result<Self> {
        if is_unstated(given) {
            return Ok(Self::ONE);
        }
        // To an accelerometer, `g` is no gram.
        if let ("g" | "G" | "mg", "m/s²") = (given, wanted) {
            return Ok(Self { power: if given == "mg" { -3 } else { 0 }, factor: STANDARD_GRAVITY });
        }
        let dimension = parse(wanted, false).map(|(dimension, _)| dimension);
        let readings = [false, true].map(|any_case| parse(given, any_case));
        match readings.iter().flatten().find(|(own, _)| Some(*own) == dimension) {
            Some((_, scale)) => Ok(*scale),
            None if wanted.is_empty() => Err(input_error!("it has no unit, so `{given}` cannot be converted")),
            None if is_unit(given) => Err(input_error!("`{given}` cannot be converted to {wanted}")),
            None => Err(input_error!("`{given}` is not a known unit, such as {wanted}")),
        }
    }
}

/// Whether the text stands where a unit would, and says that there is none.
pub(super) fn is_unstated(text: &str) -> bool {
    matches!(&*text.to_lowercase(), "" | "-" | "--" | "–" | "—" | "none" | "n/a" | "unitless" | "dimensionless")
}

pub(super) fn is_unit(text: &str) -> bool {
    !text.is_empty() && parse(text, true).is_some()
}

/// Splits `name (unit)`, with any kind of bracket.
pub(super) fn split_bracket(text: &str) -> Option<(&str, &str)> {
    [('(', ')'), ('[', ']'), ('{', '}'), ('<', '>')].into_iter().find_map(|(open, close)| {
        let (inside, mut depth) = (text.strip_suffix(close)?, 1);
        let (name, unit) = inside.rsplit_once(|letter| {
            depth += i32::from(letter == close) - i32::from(letter == open);
            depth == 0
        })?;
        Some((name.trim_end_matches([' ', '_', '/', '\n', '\u{a0}']), unit.trim()))
    })
}

/// A product of powers of symbols. All that follows a slash divides.
fn parse(text: &str, any_case: bool) -> Option<(Dimension, Scale)> {
    if text.len() > LONGEST {
        return None;
    }
    let text = text.replace(" per ", "/").replace("_per_", "/").replace('⁻', "-");
    let text = text.replace('¹', "1").replace('²', "2").replace('³', "3").replace(['^', '(', ')'], "");
    let is_letter = |letter: char| letter.is_alphabetic() || "°%".contains(letter);
    let (mut dimension, mut scale) = (NONE, Scale::ONE);
    for (index, part) in text.split('/').enumerate() {
        let mut rest = if part.trim() == "1" { "" } else { part.trim() };
        while !rest.is_empty() {
            let (word, after) = rest.split_at(rest.find(|letter| !is_letter(letter)).unwrap_or(rest.len()));
            let (power, after) = match after.as_bytes() {
                [b'-', digit @ b'1'..=b'3', ..] => (-i32::from(digit - b'0'), &after[2..]),
                [digit @ b'1'..=b'3', ..] => (i32::from(digit - b'0'), &after[1..]),
                _ => (1, after),
            };
            let (power, &(_, own, tens, factor)) = (if index == 0 { power } else { -power }, symbol(word, any_case)?);
            dimension = std::array::from_fn(|k| dimension[k] + power * own[k]);
            scale = Scale { power: scale.power + power * tens, factor: scale.factor * factor.powi(power) };
            rest = after.trim_start_matches([' ', '*', '·', '⋅', '.', '-']);
        }
    }
    Some((dimension, scale))
}

fn symbol(word: &str, any_case: bool) -> Option<&'static (&'static str, Dimension, i32, f64)> {
    let find = |is_same: &dyn Fn(&str) -> bool| UNITS.iter().find(|unit| unit.0.split(' ').any(is_same));
    let singular = word.strip_suffix(['s', 'S']).filter(|stem| stem.len() > 2).unwrap_or(word);
    // `MN` and `MJ` are units in their own right, a billion times `mN` and `mJ`.
    if !any_case || word.starts_with("MN") || word == "MJ" {
        return find(&|own| own == word).or_else(|| find(&|own| own == singular));
    }
    find(&|own| own.eq_ignore_ascii_case(word)).or_else(|| find(&|own| own.eq_ignore_ascii_case(singular)))
}
