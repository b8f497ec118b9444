//! Reads a column of times: numbers, times of day or dates.

use chrono::{Datelike, NaiveDate};

use super::numbers::{Habit, in_ascii, is_missing, scaled, shown, split_exponent, starts_with_digit};
use super::units::Scale;
use crate::error::{Error, input_error};

/// Clock times are subtracted as integers with this many decimals, since a float of 1.7e9 s is only good to 2e-7 s.
const DECIMALS: i32 = 15;
const SECOND: i128 = 10_i128.pow(DECIMALS as u32);
const HOUR: i128 = 3600 * SECOND;
const DAY: i128 = 24 * HOUR;

/// The time (s), about three years, from which a number is a clock's reading and not a time into an experiment.
const CLOCK_FROM: f64 = 1e8;
/// The Unix times (s) of the years 2001 to 2100, by which a finer unit is recognised.
const PRESENT: std::ops::Range<f64> = 1e9..4.1e9;

/// An error, with the row that it is about.
type Result<T> = std::result::Result<T, (usize, Error)>;

/// Whether the column holds times of day or dates, to which no unit applies.
pub(super) fn is_clock(cells: &[&str]) -> bool {
    cells.first().is_some_and(|cell| {
        starts_with_digit(cell)
            && (cell.contains([':', '/']) || cell.matches('-').count() > 1 && !cell.contains(['e', 'E']))
    })
}

/// The unit of a Unix time that is too large to be in seconds, with its name.
pub(super) fn unix_unit(first: f64) -> Option<(Scale, &'static str)> {
    let units = [(-3, "milliseconds"), (-6, "microseconds"), (-9, "nanoseconds")];
    let (power, name) = units.into_iter().find(|(power, _)| PRESENT.contains(&(first * 10_f64.powi(*power))))?;
    Some((Scale { power, factor: 1.0 }, name))
}

fn each<T>(cells: &[&str], read: impl Fn(&str) -> crate::Result<T>) -> Result<Vec<T>> {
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

/// Times of day or dates, in seconds from the first. Those of a stopwatch, which begin in hour 0, stay as they are.
pub(super) fn from_clock(cells: &[&str]) -> Result<Vec<f64>> {
    let stamps = each(cells, |cell| Stamp::parse(&in_ascii(cell)).ok_or_else(|| not_a_time(cell)))?;
    let form = |stamp: &Stamp| (stamp.period, stamp.has_zone);
    if let Some(row) = stamps.iter().position(|stamp| form(stamp) != form(&stamps[0])) {
        return Err((
            row,
            input_error!("`{}` is not written like `{}`; use one form", shown(cells[row]), shown(cells[0])),
        ));
    }
    let Some(period) = stamps[0].period else { return from_dates(cells, &stamps) };
    let mut times = Vec::from_iter(stamps.iter().map(|stamp| stamp.time));
    let mut turns = 0;
    for row in 1..times.len() {
        turns += i128::from(stamps[row - 1].time - stamps[row].time > period / 2);
        times[row] += turns * period;
    }
    Ok(since(&times, if period == DAY && times[0] < HOUR || times[0] < 60 * SECOND { 0 } else { times[0] }, Scale::ONE))
}

/// The order of day and month is an error only where it changes the result.
fn from_dates(cells: &[&str], stamps: &[Stamp]) -> Result<Vec<f64>> {
    let [day_first, month_first] = [0, 1].map(|order| {
        let times = stamps.iter().enumerate().map(|(row, stamp)| Ok(stamp.days[order].ok_or(row)? * DAY + stamp.time));
        times.collect::<std::result::Result<Vec<_>, usize>>().map(|times| since(&times, times[0], Scale::ONE))
    });
    let unclear = |row: usize| {
        (row, input_error!("`{}` may have the day or the month first; write dates like 2024-01-31", shown(cells[row])))
    };
    match (day_first, month_first) {
        (Ok(one), Ok(other)) => {
            one.iter().zip(&other).position(|(a, b)| a != b).map_or(Ok(one), |row| Err(unclear(row)))
        }
        (Ok(only), Err(_)) | (Err(_), Ok(only)) => Ok(only),
        (Err(one), Err(other)) => Err(unclear(one.max(other))),
    }
}

fn not_a_time(cell: &str) -> Error {
    input_error!(
        "`{}` is not a time; give seconds, or write it like 14:03:07.25 or 2024-01-31 14:03:07.25",
        shown(cell)
    )
}

fn since(times: &[i128], origin: i128, scale: Scale) -> Vec<f64> {
    times.iter().map(|time| scaled(&format!("{}e-{DECIMALS}", time.saturating_sub(origin)), scale)).collect()
}

/// A plain number as an integer with [`DECIMALS`] decimals. Any further ones are dropped.
fn fixed(plain: &str) -> Option<i128> {
    let (digits, power) = split_exponent(plain);
    let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let kept = usize::try_from(power.checked_add(DECIMALS)?).ok().filter(|kept| *kept < 40)?;
    format!("{whole}{decimals:0<kept$.kept$}").parse().ok()
}

/// A time of day, perhaps with its date.
struct Stamp {
    /// The number of its day, if the day is written before the month, and if after.
    days: [Option<i128>; 2],
    time: i128,
    /// After how long a time without a date starts again.
    period: Option<i128>,
    has_zone: bool,
}

impl Stamp {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase();
        let start = text[..text.find(':')?].rfind([' ', 'T', '_']).map_or(0, |at| at + 1);
        let (date, rest) = (text[..start].trim_end_matches([' ', 'T', '_', ',']), &text[start..]);
        let (clock, rest) =
            rest.split_at(rest.find(|own: char| !own.is_ascii_digit() && !":.,".contains(own)).unwrap_or(rest.len()));
        let (half, zone) = match rest.trim().split_at_checked(2) {
            Some((half @ ("AM" | "PM"), zone)) => (Some(half), zone.trim()),
            _ => (None, rest.trim()),
        };
        let (hours, minutes, seconds, period) = match clock.split(':').collect::<Vec<_>>()[..] {
            [hours, minutes, seconds] => (whole(hours)?, whole(minutes)?, seconds, DAY),
            [hours, minutes] if !date.is_empty() => (whole(hours)?, whole(minutes)?, "0", DAY),
            // Without decimals, these could be hours and minutes.
            [minutes, seconds] if seconds.contains(['.', ',']) => (0, whole(minutes)?, seconds, HOUR),
            _ => return None,
        };
        let seconds = fixed(&seconds.replace(',', "."))
            .filter(|own| !seconds.is_empty() && *own < 61 * SECOND && minutes < 60)?;
        let hours = half.map_or(hours, |half| hours % 12 + if half == "PM" { 12 } else { 0 });
        let time = (60 * hours + minutes - zone_minutes(zone)?) * 60 * SECOND + seconds;
        let has_zone = !zone.is_empty();
        // pandas writes a duration as `0 days 00:00:01.5`.
        match date.strip_suffix("DAYS").or(date.strip_suffix("DAY")).or(date.is_empty().then_some("0")) {
            Some(days) => {
                Some(Self { days: [None; 2], time: whole(days.trim())? * DAY + time, period: Some(period), has_zone })
            }
            None => Some(Self { days: days(date)?, time, period: None, has_zone }),
        }
    }
}

fn whole(text: &str) -> Option<i128> {
    text.parse::<u16>().ok().map(i128::from)
}

/// How far a zone such as `Z` or `+01:00` is ahead of UTC.
fn zone_minutes(zone: &str) -> Option<i128> {
    let zone = ["Z", "UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone).replace(':', "");
    let Some((sign @ ("+" | "-"), digits)) = zone.split_at_checked(1) else { return zone.is_empty().then_some(0) };
    let minutes = if digits.len() > 2 { whole(digits)? / 100 * 60 + whole(digits)? % 100 } else { 60 * whole(digits)? };
    Some(if sign == "-" { -minutes } else { minutes })
}

fn days(date: &str) -> Option<[Option<i128>; 2]> {
    let [first, second, third] = date.split(['-', '/', '.']).collect::<Vec<_>>()[..] else { return None };
    let day = |year: &str, month: &str, day: &str| {
        let date = NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)?;
        Some(i128::from(date.num_days_from_ce()))
    };
    let days = match first.len() {
        4 => [day(first, second, third); 2],
        _ if date.contains('.') => [day(third, second, first); 2],
        _ => [day(third, second, first), day(third, first, second)],
    };
    days.iter().any(Option::is_some).then_some(days)
}
