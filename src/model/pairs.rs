//! Which geoms may touch: masks, the parent-child filter, and the pairs that a scene adds or leaves out.

use serde::{Deserialize, Serialize};

use super::Model;
use super::blueprint::setters;
use super::index::Index;
use super::layout::Kind;
use super::surface::Scope;
use super::validate::{self, describe};
use crate::error::{Result, input_error};

/// Two geoms that collide whatever their masks, the parent-child filter and any [`Exclude`] say.
///
/// Its `condim` and friction replace those of the geoms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pair {
    /// The names of the geoms.
    pub geoms: [String; 2],
    /// See [`Geom::condim`](super::Geom#structfield.condim).
    pub condim: u8,
    /// The coefficient of sliding friction.
    pub friction: f64,
    /// That across the axis of one of the geoms, if it differs. `friction` then acts along the axis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cross_friction: Option<f64>,
    /// See [`Geom::torsional_friction`](super::Geom#structfield.torsional_friction).
    pub torsional_friction: f64,
    /// See [`Geom::rolling_friction`](super::Geom#structfield.rolling_friction).
    pub rolling_friction: f64,
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

setters!(Pair { condim: u8, friction: f64, cross_friction: f64, torsional_friction: f64, rolling_friction: f64 });

impl Pair {
    /// A pair with MJCF's defaults: a `condim` of 3 and a friction of 1.
    pub fn new(first: &str, second: &str) -> Self {
        Self {
            geoms: [first.to_owned(), second.to_owned()],
            condim: 3,
            friction: 1.0,
            cross_friction: None,
            torsional_friction: 0.005,
            rolling_friction: 0.0001,
            place: None,
        }
    }
}

/// Two bodies whose geoms do not collide with each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exclude {
    /// The names of the bodies.
    pub bodies: [String; 2],
    #[serde(skip)]
    pub(crate) place: Option<String>,
}

impl Exclude {
    /// Keeps two bodies from colliding. The world is named `world`.
    pub fn new(first: &str, second: &str) -> Self {
        Self { bodies: [first.to_owned(), second.to_owned()], place: None }
    }
}

fn ordered(a: usize, b: usize) -> [usize; 2] {
    [a.min(b), a.max(b)]
}

/// Checks the blueprint's pairs and excludes, and enters them in the model.
pub(super) fn resolve(model: &mut Model) -> Result<()> {
    let (geoms, bodies) = (Index::new(model, Kind::Geom), Index::new(model, Kind::Body));
    let place_of = |place: &Option<String>, kind: &str, names: &[String; 2]| describe(place, kind, &names.join("+"));
    let (mut pairs, mut excludes) = (Vec::new(), Vec::new());
    for (index, pair) in model.blueprint.pairs.iter().enumerate() {
        let found = validate::condim(pair.condim)
            .and(validate::not_negative("friction", &[pair.friction, pair.torsional_friction, pair.rolling_friction]))
            .and(validate::not_negative("friction", pair.cross_friction.as_slice()))
            .and(geoms.both(&pair.geoms))
            .and_then(
                |[a, b]| if a == b { Err(input_error!("a pair needs two different geoms")) } else { Ok(ordered(a, b)) },
            );
        pairs.push((found.map_err(|error| error.at(place_of(&pair.place, "pair", &pair.geoms)))?, index));
    }
    pairs.sort_unstable();
    if let Some(twice) = pairs.windows(2).find(|both| both[0].0 == both[1].0) {
        let pair = &model.blueprint.pairs[twice[1].1];
        return Err(input_error!("it is given twice; remove one").at(place_of(&pair.place, "pair", &pair.geoms)));
    }
    for exclude in &model.blueprint.excludes {
        let at = || place_of(&exclude.place, "exclude", &exclude.bodies);
        excludes.push(bodies.both(&exclude.bodies).map(|[a, b]| ordered(a, b)).map_err(|error| error.at(at()))?);
    }
    excludes.sort_unstable();
    for &geom in pairs.iter().flat_map(|(geoms, _)| geoms) {
        model.geoms[geom].collides = model.blueprint.contact;
    }
    (model.pairs, model.excludes) = (pairs, excludes);
    Ok(())
}

impl Model {
    /// The pair that the scene gives for two geoms.
    #[inline]
    pub(crate) fn written_pair(&self, a: usize, b: usize) -> Option<&Pair> {
        let at = self.pairs.binary_search_by_key(&ordered(a, b), |(geoms, _)| *geoms).ok()?;
        Some(&self.blueprint.pairs[self.pairs[at].1])
    }

    /// Whether two geoms may touch. They must be able to move against each other. Then either they are a written
    /// pair, or their masks agree, their bodies are not excluded, and neither is the moving parent of the other.
    #[inline]
    pub(crate) fn may_touch(&self, first: usize, second: usize) -> bool {
        let (a, b) = (&self.geoms[first], &self.geoms[second]);
        let (weld_a, weld_b) = (self.bodies[a.body].weld, self.bodies[b.body].weld);
        let moves = self.geom_tree(first).or(self.geom_tree(second)).is_some();
        if weld_a == weld_b || !moves || !a.collides || !b.collides {
            return false;
        }
        let is_parent = |weld: usize, child: usize| weld != 0 && self.bodies[self.bodies[child].parent].weld == weld;
        let passes_filters = (a.contype & b.conaffinity != 0 || b.contype & a.conaffinity != 0)
            && !(self.blueprint.filter_parent && (is_parent(weld_a, weld_b) || is_parent(weld_b, weld_a)))
            && self.excludes.binary_search(&ordered(a.body, b.body)).is_err();
        passes_filters || self.written_pair(first, second).is_some()
    }

    /// Every pair of geoms that may touch, lower geom first.
    pub(crate) fn touching_pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        self.touching_pairs_in(&Scope::Everything)
    }

    /// The pairs in `scope` that may touch, in the same order. Pairs outside it, and those of two fixed geoms,
    /// are never visited.
    pub(crate) fn touching_pairs_in(&self, scope: &Scope) -> impl Iterator<Item = [usize; 2]> + use<'_> {
        let count = self.geoms.len();
        let (x, y) = match scope {
            Scope::Everything => (0..count, 0..count),
            Scope::Geoms(geoms) => (geoms.clone(), 0..count),
            Scope::Pairs(x, y) => (x.clone(), y.clone()),
        };
        let colliding = Vec::from_iter((0..count).filter(|&geom| self.geoms[geom].collides));
        let moving = Vec::from_iter(colliding.iter().copied().filter(|&geom| self.geom_tree(geom).is_some()));
        let scope = scope.clone();
        (0..count).filter(|&a| self.geoms[a].collides).flat_map(move |a| {
            let partners = match (x.contains(&a), y.contains(&a)) {
                (true, true) => x.start.min(y.start)..x.end.max(y.end),
                (true, false) => y.clone(),
                (false, true) => x.clone(),
                (false, false) => 0..0,
            };
            let list = if self.geom_tree(a).is_some() { &colliding } else { &moving };
            let later = list[list.partition_point(|&b| b < partners.start.max(a + 1))..].iter().copied();
            let found = later.take_while(|&b| b < partners.end).filter(|&b| scope.covers(a, b) && self.may_touch(a, b));
            Vec::from_iter(found.map(|b| [a, b]))
        })
    }
}
