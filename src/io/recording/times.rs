//! Reads a column of times that are numbers.

use super::numbers::{Habit, is_missing, scaled, shown, split_exponent, starts_with_digit};
use super::units::Scale;
use crate::error::{Error, input_error};

/// Clock times are subtracted as integers with this many decimals, since a float of 1.7e9 s is only good to 2e-7 s.
const DECIMALS: i32 = 15;
pub(super) const SECOND: i128 = 10_i128.pow(DECIMALS as u32);

/// The time (s), about three years, from which a number is a clock's reading and not a time into an experiment.
const CLOCK_FROM: f64 = 1e8;
/// The Unix times (s) of the years 2001 to 2100, by which a finer unit is recognised.
const PRESENT: std::ops::Range<f64> = 1e9..4.1e9;

/// An error, with the row that it is about.
pub(super) type Result<T> = std::result::Result<T, (usize, Error)>;

/// The unit of a Unix time that is too large to be in seconds, with its name.
pub(super) fn unix_unit(first: f64) -> Option<(Scale, &'static str)> {
    let units = [(-3, "milliseconds"), (-6, "microseconds"), (-9, "nanoseconds")];
    let (power, name) = units.into_iter().find(|(power, _)| PRESENT.contains(&(first * 10_f64.powi(*power))))?;
    Some((Scale { power, factor: 1.0 }, name))
}

pub(super) fn each<T>(cells: &[&str], read: impl Fn(&str) -> crate::Result<T>) -> Result<Vec<T>> {
    let read = |cell| {
        if is_missing(cell) { Err(input_error!("the time is missing; give it, or remove the row")) } else { read(cell) }
    };
    cells.iter().enumerate().map(|(row, cell)| read(cell).map_err(|error| (row, error))).collect()
}

/// Numbers, in seconds. A clock's readings count from the first.
pub(super) fn from_numbers(cells: &[&str], habit: Habit, scale: Scale) -> Result<Vec<f64>> {
    let plain =
        |cell: &str| if starts_with_digit(cell) { habit.plain(cell).map(String::from) } else { Err(not_a_time(cell)) };
    let times = each(cells, |cell| Ok(scaled(&plain(cell)?, scale)))?;
    if times.first().is_none_or(|first| *first < CLOCK_FROM) {
        return Ok(times);
    }
    let exact = each(cells, |cell| fixed(&plain(cell)?).ok_or_else(|| not_a_time(cell)))?;
    Ok(since(&exact, exact[0], scale))
}

pub(super) fn not_a_time(cell: &str) -> Error {
    input_error!(
        "`{}` is not a time; give seconds, or write it like 14:03:07.25 or 2024-01-31 14:03:07.25",
        shown(cell)
    )
}

pub(super) fn since(times: &[i128], origin: i128, scale: Scale) -> Vec<f64> {
    times.iter().map(|time| scaled(&format!("{}e-{DECIMALS}", time.saturating_sub(origin)), scale)).collect()
}

/// A plain number as an integer with [`DECIMALS`] decimals. Any further ones are dropped.
fn fixed(plain: &str) -> Option<i128> {
    let (digits, power) = split_exponent(plain);
    let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let kept = usize::try_from(power.checked_add(DECIMALS)?).ok().filter(|kept| *kept < 40)?;
    format!("{whole}{decimals:0<kept$.kept$}").parse().ok()
}
