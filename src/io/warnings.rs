//! Makes one warning of many that differ only in their names and places.

use std::collections::{HashMap, HashSet};

/// The warnings of one kind from which they are grouped, and the most things that a group names.
const LEAST_GROUP: usize = 4;
const MOST_NAMED: usize = 8;

/// What is left of a warning without its names, paths and numbers.
fn wording(warning: &str) -> Vec<&str> {
    let words = warning.split('`').step_by(2).flat_map(str::split_whitespace);
    let varies = |word: &str| word.trim_end_matches('.').contains(|own: char| own.is_numeric() || "/\\.".contains(own));
    words.filter(|word| !varies(word)).collect()
}

/// What tells a warning from the first of its kind: a name, or else its place without the folders.
fn label(warning: &str, first: &str) -> String {
    let mut names = warning.split('`').zip(first.split('`')).skip(1).step_by(2);
    let place = || warning.split(": ").next().and_then(|place| place.rsplit(['/', '\\']).next()).unwrap_or_default();
    names.find(|(own, other)| own != other).map_or_else(|| place().to_owned(), |(own, _)| format!("`{own}`"))
}

/// The warnings in their order, where the first of a large group stands for the rest.
pub(super) fn grouped(warnings: Vec<String>) -> Vec<String> {
    let mut groups: HashMap<Vec<&str>, Vec<usize>> = HashMap::new();
    warnings.iter().enumerate().for_each(|(index, own)| groups.entry(wording(own)).or_default().push(index));
    let sentence = |(index, warning): (usize, &String)| match &groups[&wording(warning)][..] {
        few if few.len() < LEAST_GROUP => Some(warning.clone()),
        [first, rest @ ..] if *first == index => {
            let mut seen = HashSet::new();
            let labels = rest.iter().map(|&other| label(&warnings[other], warning));
            let named = Vec::from_iter(labels.filter(|own| seen.insert(own.clone())));
            let (list, more) = (named[..named.len().min(MOST_NAMED)].join(", "), named.len() > MOST_NAMED);
            Some(format!(
                "{warning} Likewise for {} more: {list}{}.",
                rest.len(),
                if more { " and others" } else { "" }
            ))
        }
        _ => None,
    };
    warnings.iter().enumerate().filter_map(sentence).collect()
}
