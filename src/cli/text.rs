//! Numbers and tables for a person to read.

/// How many significant digits a person is shown. JSON and CSV have them all.
const DIGITS: usize = 6;

/// A number to [`DIGITS`] significant digits, with an exponent only if it is very large or small.
pub(super) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.0$e}", DIGITS - 1).parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        1e-4..1e7 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// Numbers separated by spaces.
pub(super) fn numbers(values: &[f64]) -> String {
    values.iter().map(|&value| number(value)).collect::<Vec<_>>().join(" ")
}

/// A count with its noun, such as `1 step` or `2 steps`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Rows of cells as indented lines, with the columns aligned.
pub(super) fn table<Row: IntoIterator<Item = String>>(rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<Vec<String>> = rows.into_iter().map(Vec::from_iter).collect();
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &usize)| format!("  {cell}{}", " ".repeat(width - cell.chars().count()));
        format!("{}\n", row.iter().zip(&widths).map(padded).collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// A table under a row of headings.
pub(super) fn titled_table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table([headings.map(str::to_owned)].into_iter().chain(rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        let values = [0.1 + 0.2, -0.0, 1234.56789, -1.0000001e-9, 3e12, f64::NAN];
        assert_eq!(numbers(&values), "0.3 0 1234.57 -1e-9 3e12 NaN");
    }
}
