//! Reads a column of dates, times of day or a stopwatch's times.

use chrono::format::{Parsed, StrftimeItems, parse, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use super::numbers::{in_ascii, shown, starts_with_digit};
use super::times::{Result, SECOND, each, not_a_time, since};
use super::units::Scale;
use crate::error::input_error;

const HOUR: i128 = 3600 * SECOND;
const DAY: i128 = 24 * HOUR;

/// The forms of a time, each with how long it takes to come round.
const FORMS: [(&str, i128); 6] = [
    ("%I:%M:%S%.f %p", DAY),
    ("%H:%M:%S%.f %p", DAY),
    ("%H:%M:%S%.f", DAY),
    ("%I:%M %p", DAY),
    ("%H:%M", DAY),
    ("%M:%S%.f", HOUR),
];

/// Seconds from the first cell. A stopwatch's times, which begin in hour 0, stay as they are. None if the cells are numbers,
/// as a compact date may be if the column has a unit.
pub(super) fn read(cells: &[&str], has_no_unit: bool) -> Option<Result<Vec<f64>>> {
    let first = cells.first().filter(|cell| starts_with_digit(cell))?;
    let is_written_out = first.contains([':', '/']) || first.matches('-').count() > 1 && !first.contains(['e', 'E']);
    let is_compact = || has_no_unit && cells.iter().all(|cell| spelt_out(cell).is_some());
    (is_written_out || is_compact()).then(|| from_stamps(cells))
}

/// A compact date of this century, such as `20240131T140307.25` or `20240131140307250`, with its separators.
fn spelt_out(cell: &str) -> Option<String> {
    let digits = cell.replacen(['T', '_', ' ', '-'], "", usize::from(!cell.as_bytes().get(8)?.is_ascii_digit()));
    let stamp = NaiveDateTime::parse_from_str(
        digits.get(..14).filter(|own| own.starts_with("20") && !own.contains([':', ' ']))?,
        "%Y%m%d%H%M%S",
    )
    .ok()?;
    let point = if digits[14..].starts_with(|own: char| own.is_ascii_digit()) { "." } else { "" };
    Some(format!("{stamp}{point}{}", &digits[14..]))
}

fn from_stamps(cells: &[&str]) -> Result<Vec<f64>> {
    let stamps = each(cells, |cell| {
        let text = in_ascii(cell).to_ascii_uppercase();
        Stamp::parse(&spelt_out(&text).unwrap_or(text)).ok_or_else(|| not_a_time(cell))
    })?;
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
    let is_stopwatch = !stamps[0].has_half && times[0] < if period == DAY { HOUR } else { 60 * SECOND };
    Ok(since(&times, if is_stopwatch { 0 } else { times[0] }, Scale::ONE))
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

/// A time of day, perhaps with its date.
struct Stamp {
    /// The number of its day, if the day is written before the month, and if after.
    days: [Option<i128>; 2],
    time: i128,
    /// After how long a time without a date starts again.
    period: Option<i128>,
    has_zone: bool,
    /// Whether it says AM or PM.
    has_half: bool,
}

impl Stamp {
    /// From text in capitals.
    fn parse(text: &str) -> Option<Self> {
        let start = text[..text.find(':')?].rfind([' ', 'T', '_']).map_or(0, |at| at + 1);
        let date = text[..start].trim_end_matches([' ', 'T', '_', ',']);
        // A stopwatch counts on past 24 hours.
        let (hours, rest) = text[start..].split_once(':')?;
        let hours: u16 = hours.parse().ok()?;
        let turns = if rest.contains(':') { hours / 24 } else { 0 };
        let clock = format!("{}:{}", hours - 24 * turns, rest.replace(',', "."));
        // Without a date or decimals, `03:07` could be hours or minutes.
        let suits = |form: &str| match form {
            "%H:%M" => !date.is_empty(),
            "%M:%S%.f" => clock.contains('.'),
            _ => true,
        };
        let (fields, zone, (form, period)) = FORMS.into_iter().filter(|own| suits(own.0)).find_map(|own| {
            let mut fields = Parsed::new();
            let zone = parse_and_remainder(&mut fields, &clock, StrftimeItems::new(own.0)).ok()?.trim();
            let offset = ["UTC", "GMT"].iter().fold(zone, |rest, name| rest.trim_start_matches(name));
            parse(&mut fields, offset, StrftimeItems::new(if offset.is_empty() { "" } else { "%#z" })).ok()?;
            (own.1 == DAY || fields.set_hour(0).is_ok()).then_some((fields, zone, own))
        })?;
        let of_day = fields.to_naive_time().ok()?;
        let seconds = i128::from(of_day.num_seconds_from_midnight()) - i128::from(fields.offset().unwrap_or(0));
        let time =
            i128::from(turns) * DAY + seconds * SECOND + i128::from(of_day.nanosecond()) * (SECOND / 1_000_000_000);
        let plain = Self {
            days: [None; 2],
            time,
            period: Some(period),
            has_zone: !zone.is_empty(),
            has_half: form.ends_with("%p"),
        };
        // pandas writes a duration as `0 days 00:00:01.5`.
        match date.strip_suffix("DAYS").or(date.strip_suffix("DAY")).or(date.is_empty().then_some("0")) {
            Some(days) => Some(Self { time: i128::from(days.trim().parse::<u16>().ok()?) * DAY + time, ..plain }),
            None => Some(Self { days: days(date)?, period: None, ..plain }),
        }
    }
}

fn days(date: &str) -> Option<[Option<i128>; 2]> {
    let forms = match date.find(['-', '/', '.']) {
        None => ["%Y%m%d"; 2],
        Some(4) => ["%Y-%m-%d"; 2],
        _ if date.contains(char::is_alphabetic) => ["%d-%b-%Y"; 2],
        _ if date.contains('.') => ["%d-%m-%Y"; 2],
        _ => ["%d-%m-%Y", "%m-%d-%Y"],
    };
    let day = |form| NaiveDate::parse_from_str(&date.replace(['/', '.'], "-"), form).ok();
    let days = forms.map(|form| day(form).map(|own| i128::from(own.num_days_from_ce())));
    days.iter().any(Option::is_some).then_some(days)
}
