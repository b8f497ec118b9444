//! Contact properties, and which value counts for a pair of geoms.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::relations::SLACK;
use super::{Model, Shape};
use crate::math::Real;

/// A property of contact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Property {
    Friction,
    Restitution,
    /// For each contact point (N/m). Zero stands for rigid contact.
    ContactStiffness,
    /// For each contact point (N s/m).
    ContactDamping,
    TorsionalFriction,
    RollingFriction,
    StaticFriction,
    StribeckSpeed,
    ViscousFriction,
    CrossFriction,
}

/// The properties that every scene has a table for. The others get theirs when one of them is first given a value.
const USUAL: usize = 6;

/// The slip (m/s) over which static friction falls to kinetic, unless it is set.
const STRIBECK_SPEED: f64 = 0.01;

impl Property {
    pub const ALL: [Self; 10] = [
        Self::Friction,
        Self::Restitution,
        Self::ContactStiffness,
        Self::ContactDamping,
        Self::TorsionalFriction,
        Self::RollingFriction,
        Self::StaticFriction,
        Self::StribeckSpeed,
        Self::ViscousFriction,
        Self::CrossFriction,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Friction => "friction",
            Self::Restitution => "restitution",
            Self::ContactStiffness => "contact_stiffness",
            Self::ContactDamping => "contact_damping",
            Self::TorsionalFriction => "torsional_friction",
            Self::RollingFriction => "rolling_friction",
            Self::StaticFriction => "static_friction",
            Self::StribeckSpeed => "stribeck_speed",
            Self::ViscousFriction => "viscous_friction",
            Self::CrossFriction => "cross_friction",
        }
    }

    /// Whether it is the pair's `friction` unless it is given a value.
    #[inline(always)]
    fn follows_friction(self) -> bool {
        matches!(self, Self::StaticFriction | Self::CrossFriction)
    }

    /// The least `condim` at which it acts.
    pub fn least_condim(self) -> u8 {
        match self {
            Self::Friction | Self::StaticFriction | Self::StribeckSpeed | Self::ViscousFriction => 3,
            Self::CrossFriction => 3,
            Self::TorsionalFriction => 4,
            Self::RollingFriction => 6,
            Self::Restitution | Self::ContactStiffness | Self::ContactDamping => 1,
        }
    }
}

/// The pairs that a value is for. A range is one geom, or all the geoms of a body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    Everything,
    Geoms(Range<usize>),
    Pairs(Range<usize>, Range<usize>),
}

impl Scope {
    pub fn covers(&self, a: usize, b: usize) -> bool {
        match self {
            Self::Everything => true,
            Self::Geoms(geoms) => geoms.contains(&a) || geoms.contains(&b),
            Self::Pairs(x, y) => x.contains(&a) && y.contains(&b) || x.contains(&b) && y.contains(&a),
        }
    }
}

/// Where a value came from. A later source wins over an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Attribute,
    Numeric,
    Option,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Entry<T> {
    value: T,
    source: Source,
}

/// All the values of one property. Setting one removes those that it wins over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Table<T> {
    /// For pairs in which neither geom has a value.
    bare: Entry<T>,
    geoms: Vec<Option<Entry<T>>>,
    /// Sorted by the pair, lower geom first.
    pairs: Vec<([usize; 2], Entry<T>)>,
    /// Amounts added after a pair's value is found. Derivatives enter here, where seeding one cannot mask another.
    shifts: Vec<(Scope, T)>,
}

/// The contact properties of a scene, indexed by [`Property`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Surfaces<T> {
    tables: Vec<Table<T>>,
}

/// The `condim` of a pair.
pub(crate) fn condim(model: &Model, a: usize, b: usize) -> u8 {
    if let Some(pair) = model.written_pair(a, b) {
        return pair.condim;
    }
    let (a, b) = (&model.geoms[a], &model.geoms[b]);
    match a.priority.cmp(&b.priority) {
        Ordering::Greater => a.condim,
        Ordering::Less => b.condim,
        Ordering::Equal => a.condim.max(b.condim),
    }
}

impl Surfaces<f64> {
    pub fn new(model: &Model) -> Self {
        let blueprint = &model.blueprint;
        let entry = |value: f64| Entry { value, source: Source::Attribute };
        let table = |property: Property| {
            let geoms = blueprint.bodies.iter().flat_map(|body| &body.geoms).map(|geom| match property {
                Property::Friction => Some(geom.friction),
                Property::TorsionalFriction => Some(geom.torsional_friction),
                Property::RollingFriction => Some(geom.rolling_friction),
                Property::Restitution => Some(geom.restitution),
                _ => None,
            });
            let pairs = model.pairs.iter().filter_map(|&(geoms, index)| {
                let pair = &blueprint.pairs[index];
                let value = match property {
                    Property::Friction => pair.friction,
                    Property::TorsionalFriction => pair.torsional_friction,
                    Property::RollingFriction => pair.rolling_friction,
                    _ => return None,
                };
                Some((geoms, entry(value)))
            });
            Table {
                bare: entry(0.0),
                geoms: geoms.map(|x| x.map(entry)).collect(),
                pairs: pairs.collect(),
                shifts: vec![],
            }
        };
        let mut surfaces = Self { tables: Property::ALL[..USUAL].iter().copied().map(table).collect() };
        for &([a, b], index) in &model.pairs {
            if let Some(value) = blueprint.pairs[index].cross_friction {
                surfaces.set(Property::CrossFriction, &Scope::Pairs(a..a + 1, b..b + 1), value, Source::Attribute);
            }
        }
        surfaces
    }
}

impl<T: Real> Surfaces<T> {
    pub fn geom_count(&self) -> usize {
        let is_whole = [USUAL, Property::ALL.len()].contains(&self.tables.len());
        self.tables.iter().map(|table| table.geoms.len()).min().filter(|_| is_whole).unwrap_or(usize::MAX)
    }

    /// Whether friction may depend on the speed or the direction of the slip.
    #[inline(always)]
    pub fn has_rich_friction(&self) -> bool {
        self.tables.len() > USUAL
    }

    /// The table of a property, which is made if there is none yet.
    fn table_mut(&mut self, property: Property) -> &mut Table<T> {
        if property as usize >= self.tables.len() {
            let count = self.geom_count();
            self.tables.extend(Property::ALL[USUAL..].iter().map(|&own| Table::unset(own, count)));
        }
        &mut self.tables[property as usize]
    }

    fn table(&self, property: Property) -> Cow<'_, Table<T>> {
        self.tables
            .get(property as usize)
            .map_or_else(|| Cow::Owned(Table::unset(property, self.geom_count())), Cow::Borrowed)
    }

    /// Each value that a property was given, with what it is for.
    pub fn entries(&self, property: Property) -> impl Iterator<Item = (Scope, T)> {
        self.tables.get(property as usize).into_iter().flat_map(|Table { bare, geoms, pairs, .. }| {
            let bare = (bare.source != Source::Attribute).then_some((Scope::Everything, bare.value));
            let geoms =
                geoms.iter().enumerate().filter_map(|(at, own)| Some((Scope::Geoms(at..at + 1), own.as_ref()?.value)));
            let pairs = pairs.iter().map(|&([a, b], own)| (Scope::Pairs(a..a + 1, b..b + 1), own.value));
            bare.into_iter().chain(geoms).chain(pairs)
        })
    }

    /// Which geom of a pair has the axis that `cross_friction` is across, as 0 or 1: the one whose value counts. If that does
    /// not decide, a capsule or cylinder comes first, then one that moves, and then the later one.
    pub fn axis_side(&self, model: &Model, geoms @ [a, b]: [usize; 2]) -> usize {
        let table = self.tables.get(Property::CrossFriction as usize);
        let shares = table.and_then(|table| table.resolve(model, a, b).1).unwrap_or_default();
        let shifts = table.map_or(&[][..], |table| &table.shifts);
        let rank = |side: usize| {
            let is_shifted =
                shifts.iter().any(|(scope, _)| matches!(scope, Scope::Geoms(own) if own.contains(&geoms[side])));
            let is_round = matches!(model.geoms[geoms[side]].shape, Shape::Capsule { .. } | Shape::Cylinder { .. });
            (
                shares[side],
                is_shifted && table.is_some_and(|own| own.is_unset(a, b)),
                is_round,
                model.geom_tree(geoms[side]).is_some(),
            )
        };
        usize::from(rank(1) >= rank(0))
    }

    pub fn map<U>(&self, f: &mut impl FnMut(T) -> U) -> Surfaces<U> {
        let tables = Vec::from_iter(self.tables.iter().map(|table| {
            let mut entry = |entry: &Entry<T>| Entry { value: f(entry.value), source: entry.source };
            Table {
                bare: entry(&table.bare),
                geoms: table.geoms.iter().map(|own| own.as_ref().map(&mut entry)).collect(),
                pairs: table.pairs.iter().map(|(pair, own)| (*pair, entry(own))).collect(),
                shifts: table.shifts.iter().map(|(scope, shift)| (scope.clone(), f(*shift))).collect(),
            }
        }));
        Surfaces { tables }
    }

    /// Sets a value. Within one source the order of calls does not matter.
    pub fn set(&mut self, property: Property, scope: &Scope, value: T, source: Source) {
        let (table, entry) = (self.table_mut(property), Entry { value, source });
        table.pairs.retain(|([a, b], old)| old.source >= source || !scope.covers(*a, *b));
        match scope {
            Scope::Everything => {
                table.bare = entry;
                table.geoms.iter_mut().for_each(|own| *own = own.filter(|old| old.source >= source));
            }
            Scope::Geoms(geoms) => table.geoms[geoms.clone()].fill(Some(entry)),
            Scope::Pairs(first, second) => {
                for pair in first.clone().flat_map(|a| second.clone().map(move |b| [a.min(b), a.max(b)])) {
                    match table.pairs.binary_search_by_key(&pair, |(key, _)| *key) {
                        Ok(at) => table.pairs[at].1 = entry,
                        Err(at) => table.pairs.insert(at, (pair, entry)),
                    }
                }
            }
        }
    }

    /// Adds `amount` to every pair that takes its value from `scope`, or to all pairs for the bare name.
    pub fn shift(&mut self, property: Property, scope: &Scope, amount: T) {
        self.table_mut(property).shifts.push((scope.clone(), amount));
    }

    /// Whether `holds` for any number that a property is made of.
    pub fn any(&self, property: Property, holds: impl Fn(T) -> bool) -> bool {
        let Table { bare, geoms, pairs, shifts, .. } = &*self.table(property);
        let entries = geoms.iter().flatten().chain(pairs.iter().map(|own| &own.1)).chain([bare]);
        entries.map(|entry| entry.value).chain(shifts.iter().map(|own| own.1)).any(holds)
    }

    /// The value that counts for a pair of geoms.
    #[inline]
    pub fn of_pair(&self, model: &Model, property: Property, a: usize, b: usize) -> T {
        let Some(table) = self.tables.get(property as usize) else { return self.unset(model, property, a, b) };
        let (mut value, shares) = table.resolve(model, a, b);
        if property.follows_friction() {
            // A geom's static friction may be below the kinetic friction that the other geom gives their pair.
            let kinetic = self.tables[Property::Friction as usize].resolve(model, a, b).0.value();
            let is_below = property == Property::StaticFriction && value.value() < kinetic * (1.0 - 4.0 * SLACK);
            value = if is_below || table.is_unset(a, b) { self.unset(model, property, a, b) } else { value };
        }
        for (scope, amount) in table.shifts.iter().filter(|(scope, _)| scope.covers(a, b)) {
            value += *amount * share_of(scope, a, b, shares);
        }
        value
    }

    /// The value for a pair of a property that it was not given.
    #[inline(never)]
    fn unset(&self, model: &Model, property: Property, a: usize, b: usize) -> T {
        match property.follows_friction() {
            true => self.of_pair(model, Property::Friction, a, b),
            false => Table::<T>::unset(property, 0).bare.value,
        }
    }

    /// The value that a scope stands for: its own, or else that of the first pair in it that can touch.
    pub fn get(&self, model: &Model, property: Property, scope: &Scope) -> T {
        let table = self.table(property);
        let is_unset = table.bare.source == Source::Attribute && property.follows_friction();
        let own = match scope {
            Scope::Everything if is_unset => self.get(model, Property::Friction, scope),
            Scope::Geoms(own) if is_unset && table.geoms[own.start].is_none() => {
                self.get(model, Property::Friction, scope)
            }
            Scope::Everything if table.bare.source != Source::Attribute => table.bare.value,
            Scope::Everything => match model.touching_pairs().next() {
                Some([a, b]) => table.resolve(model, a, b).0,
                None => table.geoms.iter().flatten().next().unwrap_or(&table.bare).value,
            },
            Scope::Geoms(geoms) => table.geoms[geoms.start].unwrap_or(table.bare).value,
            Scope::Pairs(first, second) => return self.of_pair(model, property, first.start, second.start),
        };
        let shifts = table.shifts.iter().filter(|(shifted, _)| shifted == scope || *shifted == Scope::Everything);
        shifts.fold(own, |sum, (_, amount)| sum + *amount)
    }

    /// Whether the value of `scope` counts in no pair that can touch.
    pub fn is_masked(&self, model: &Model, property: Property, scope: &Scope) -> bool {
        let table = self.table(property);
        // Two cheap answers spare a visit to every pair of a large scene.
        let condims =
            model.geoms.iter().map(|geom| geom.condim).chain(model.blueprint.pairs.iter().map(|pair| pair.condim));
        let all_have_values = *scope == Scope::Everything && table.geoms.iter().all(Option::is_some);
        if all_have_values || condims.max() < Some(property.least_condim()) {
            return true;
        }
        !model.touching_pairs_in(scope).any(|[a, b]| {
            let counts = || match (scope, table.resolve(model, a, b).1) {
                (Scope::Everything, shares) => shares.is_some() && table.geoms[a].or(table.geoms[b]).is_none(),
                (_, shares) => share_of(scope, a, b, shares) > 0.0,
            };
            condim(model, a, b) >= property.least_condim() && counts()
        })
    }

    /// Whether any pair may have a value other than zero.
    pub fn is_used(&self, property: Property) -> bool {
        let table = &self.tables[property as usize];
        let pairs = table.pairs.iter().map(|(_, entry)| entry);
        let mut entries = table.geoms.iter().flatten().chain(pairs).chain([&table.bare]);
        entries.any(|entry| entry.value.value() != 0.0) || table.shifts.iter().any(|(_, shift)| shift.value() != 0.0)
    }
}

/// How much a pair's value follows a shift of `scope`, given the shares from [`Table::resolve`].
fn share_of(scope: &Scope, a: usize, b: usize, shares: Option<[f64; 2]>) -> f64 {
    match (scope, shares) {
        (Scope::Geoms(_), None) => 0.0,
        (Scope::Geoms(geoms), Some([of_a, of_b])) => {
            (of_a * f64::from(geoms.contains(&a)) + of_b * f64::from(geoms.contains(&b))).min(1.0)
        }
        _ => 1.0,
    }
}

impl<T: Real> Table<T> {
    fn unset(property: Property, geoms: usize) -> Self {
        let value = T::constant(if property == Property::StribeckSpeed { STRIBECK_SPEED } else { 0.0 });
        Self {
            bare: Entry { value, source: Source::Attribute },
            geoms: vec![None; geoms],
            pairs: vec![],
            shifts: vec![],
        }
    }

    /// Whether nothing gives a pair a value.
    fn is_unset(&self, a: usize, b: usize) -> bool {
        self.bare.source == Source::Attribute
            && self.geoms[a].or(self.geoms[b]).is_none()
            && self.pairs.binary_search_by_key(&[a.min(b), a.max(b)], |(key, _)| *key).is_err()
    }

    /// A pair's value, and the share of each geom in it unless the pair has its own.
    ///
    /// Two equal values share it evenly, which is what a central difference sees at that kink.
    #[inline]
    fn resolve(&self, model: &Model, a: usize, b: usize) -> (T, Option<[f64; 2]>) {
        if let Ok(at) = self.pairs.binary_search_by_key(&[a.min(b), a.max(b)], |(key, _)| *key) {
            return (self.pairs[at].1.value, None);
        }
        let (value, shares) = match (self.geoms[a], self.geoms[b]) {
            (None, None) => (self.bare.value, [1.0, 1.0]),
            (Some(own), None) => (own.value, [1.0, 0.0]),
            (None, Some(own)) => (own.value, [0.0, 1.0]),
            (Some(x), Some(y)) => {
                let by_priority = model.geoms[a].priority.cmp(&model.geoms[b].priority);
                match by_priority.then(x.value.value().total_cmp(&y.value.value())) {
                    Ordering::Greater => (x.value, [1.0, 0.0]),
                    Ordering::Less => (y.value, [0.0, 1.0]),
                    Ordering::Equal => ((x.value + y.value) * 0.5, [0.5, 0.5]),
                }
            }
        };
        (value, Some(shares))
    }
}
