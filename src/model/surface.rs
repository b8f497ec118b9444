//! Contact properties, and which value counts for a pair of geoms.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Model;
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
}

impl Property {
    pub const ALL: [Self; 6] = [
        Self::Friction,
        Self::Restitution,
        Self::ContactStiffness,
        Self::ContactDamping,
        Self::TorsionalFriction,
        Self::RollingFriction,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Friction => "friction",
            Self::Restitution => "restitution",
            Self::ContactStiffness => "contact_stiffness",
            Self::ContactDamping => "contact_damping",
            Self::TorsionalFriction => "torsional_friction",
            Self::RollingFriction => "rolling_friction",
        }
    }

    /// The least `condim` at which it acts.
    pub fn least_condim(self) -> u8 {
        match self {
            Self::Friction => 3,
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
    tables: [Table<T>; 6],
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
                Property::ContactStiffness | Property::ContactDamping => None,
            });
            let pairs = model.pairs.iter().filter_map(|&(geoms, index)| {
                let pair = &blueprint.pairs[index];
                let value = match property {
                    Property::Friction => pair.friction,
                    Property::TorsionalFriction => pair.torsional_friction,
                    Property::RollingFriction => pair.rolling_friction,
                    Property::Restitution | Property::ContactStiffness | Property::ContactDamping => return None,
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
        Self { tables: Property::ALL.map(table) }
    }
}

impl<T: Real> Surfaces<T> {
    pub fn geom_count(&self) -> usize {
        self.tables.iter().map(|table| table.geoms.len()).min().unwrap_or(0)
    }

    pub fn map<U>(&self, f: &mut impl FnMut(T) -> U) -> Surfaces<U> {
        let tables = self.tables.each_ref().map(|table| {
            let mut entry = |entry: &Entry<T>| Entry { value: f(entry.value), source: entry.source };
            Table {
                bare: entry(&table.bare),
                geoms: table.geoms.iter().map(|own| own.as_ref().map(&mut entry)).collect(),
                pairs: table.pairs.iter().map(|(pair, own)| (*pair, entry(own))).collect(),
                shifts: table.shifts.iter().map(|(scope, shift)| (scope.clone(), f(*shift))).collect(),
            }
        });
        Surfaces { tables }
    }

    /// Sets a value. Within one source the order of calls does not matter.
    pub fn set(&mut self, property: Property, scope: &Scope, value: T, source: Source) {
        let (table, entry) = (&mut self.tables[property as usize], Entry { value, source });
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
        self.tables[property as usize].shifts.push((scope.clone(), amount));
    }

    /// Whether `holds` for any number that a property is made of.
    pub fn any(&self, property: Property, holds: impl Fn(T) -> bool) -> bool {
        let Table { bare, geoms, pairs, shifts, .. } = &self.tables[property as usize];
        let entries = geoms.iter().flatten().chain(pairs.iter().map(|own| &own.1)).chain([bare]);
        entries.map(|entry| entry.value).chain(shifts.iter().map(|own| own.1)).any(holds)
    }

    /// The value that counts for a pair of geoms.
    #[inline]
    pub fn of_pair(&self, model: &Model, property: Property, a: usize, b: usize) -> T {
        let table = &self.tables[property as usize];
        let (mut value, shares) = table.resolve(model, a, b);
        for (scope, amount) in table.shifts.iter().filter(|(scope, _)| scope.covers(a, b)) {
            value += *amount * share_of(scope, a, b, shares);
        }
        value
    }

    /// The value that a scope stands for: its own, or else that of the first pair in it that can touch.
    pub fn get(&self, model: &Model, property: Property, scope: &Scope) -> T {
        let table = &self.tables[property as usize];
        let own = match scope {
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
        let table = &self.tables[property as usize];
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
