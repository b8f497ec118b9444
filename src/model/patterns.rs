//! Names with a `*`, which stand for every match.

use super::layout::Kind;
use super::names::{Reference, split_unquoted};
use super::{JointKind, Model, Quantity};
use crate::error::{Result, input_error};

/// Whether a name is the pattern, with any text in the place of each `*`.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, (middle, last))) =
        pattern.split_once('*').map(|(first, rest)| (first, rest.rsplit_once('*').unwrap_or(("", rest))))
    else {
        return pattern == name;
    };
    let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

/// The things of one kind that a reference may stand for, each by its plain name and with its kind in front.
fn things(model: &Model, text: &str, kind: Kind) -> Vec<[String; 2]> {
    let reference = Reference::new(text);
    if !reference.name.contains('*') {
        return vec![[text.to_owned(), text.to_owned()]];
    }
    let is_meant = |index: usize| match kind {
        Kind::Body => index > 0,
        Kind::Joint => model.joints[index].kind != JointKind::Free,
        _ => true,
    };
    let named = model.names(kind).enumerate().filter(|_| reference.kind.is_none_or(|given| given == kind));
    let found = named.filter(|&(index, name)| is_meant(index) && matches(reference.name, name));
    Vec::from_iter(found.map(|(index, _)| {
        let (plain, prefix) = (model.label(kind, index), format!("{}:", kind.word()));
        [plain.clone(), if plain.starts_with(&prefix) { plain } else { prefix + &plain }]
    }))
}

impl Quantity {
    /// Finds the quantities that `name` stands for. A `*` in a thing's name stands for any text, so `*_hip.damping` is the
    /// damping of every hip, in the order of the model. The world and free joints never match. `imu.*` is every component of a sensor.
    pub fn parse_all(model: &Model, name: &str) -> Result<Vec<Self>> {
        let (name, plain) = (name.trim(), Self::parse(model, name));
        if let Some(sensors) = name.strip_suffix(".*") {
            let firsts = Self::parse_all(model, &format!("{sensors}.0"))?;
            let stems = firsts.iter().map(|first| &first.name[..first.name.len() - 1]);
            return Ok(stems
                .flat_map(|stem| (0..).map_while(move |at| Self::parse(model, &format!("{stem}{at}")).ok()))
                .collect());
        }
        let Some((owner, word)) = name.rsplit_once('.').filter(|(owner, _)| owner.contains('*') && plain.is_err())
        else {
            return Ok(vec![plain?]);
        };
        if word.parse::<usize>().is_err() && !Self::properties().iter().any(|known| known == word) {
            return Ok(vec![plain?]);
        }
        // As in a plain name, the first kind of thing that has the property wins.
        for kind in [Kind::Geom, Kind::Body, Kind::Site, Kind::Joint, Kind::Actuator, Kind::Tendon, Kind::Sensor] {
            let owners = match split_unquoted(owner, '+').map(|own| things(model, own, kind)).collect::<Vec<_>>()[..] {
                [ref only] => only.clone(),
                [ref first, ref second] => Vec::from_iter(
                    first.iter().flat_map(|a| second.iter().map(move |b| [0, 1].map(|k| format!("{}+{}", a[k], b[k])))),
                ),
                _ => return Ok(vec![plain?]),
            };
            let parse = |owner: &String| Self::parse(model, &format!("{owner}.{word}")).ok();
            let mut found = Vec::from_iter(owners.iter().filter_map(|[plain, exact]| {
                let exact = parse(exact)?;
                Some(parse(plain).filter(|plain| plain.target == exact.target).unwrap_or(exact))
            }));
            // Two patterns can give a pair both ways round.
            let listed = Vec::from_iter(found.iter().filter_map(|own| own.target.pair()));
            found.retain(|own| own.target.pair().is_none_or(|[a, b]| a < b || !listed.contains(&[b, a])));
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Err(input_error!(
            "`{name}`: the pattern `{owner}` matches nothing that has `{word}`; `stiction info` lists the names of the scene"
        ))
    }

    /// Each quantity that `name` stands for, with this value.
    pub(crate) fn parse_with<V: Copy>(model: &Model, name: &str, value: V) -> Result<Vec<(Self, V)>> {
        Ok(Self::parse_all(model, name)?.into_iter().map(|quantity| (quantity, value)).collect())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in [("*", ""), ("a*", "a"), ("*_hip", "left_hip"), ("l*_*p", "left_hip"), ("a**b", "ab")] {
            assert!(super::matches(pattern, name), "{pattern}");
        }
        for (pattern, name) in [("a*a", "a"), ("*_hip", "left_hip2"), ("*b*a*", "ab"), ("a", "ab")] {
            assert!(!super::matches(pattern, name), "{pattern}");
        }
    }
}
