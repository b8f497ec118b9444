//! The bounds that one parameter sets on another.

use super::layout::Kind;
use super::surface::{Property, Scope};
use super::{Model, Params};
use crate::error::{Result, input_error};
use crate::math::Real;

/// The share by which a bound may be passed, as a fit's rounding does.
pub(super) const SLACK: f64 = 1e-8;

/// What a bound is on.
#[derive(Clone, Debug)]
pub(crate) enum Relation {
    /// Kinetic friction is at most the static.
    Static(Scope),
    JointStatic(usize),
    /// A lower limit is at most the upper.
    Range(usize),
    /// A rounding is at most what its shape has room for.
    Rounding(usize),
}

impl<T: Real> Params<T> {
    /// Visits each bound that involves a value which was set, with the lesser and the greater number.
    pub(crate) fn for_each_relation(&self, model: &Model, mut visit: impl FnMut(Relation, [T; 2])) {
        for (scope, value) in self.surfaces.entries(Property::StaticFriction) {
            let kinetic = self.surfaces.get(model, Property::Friction, &scope);
            visit(Relation::Static(scope), [kinetic, value]);
        }
        for (index, (own, layout)) in self.joints.iter().zip(&model.joints).enumerate() {
            if let Some(value) = own.laws.and_then(|laws| laws.static_frictionloss) {
                visit(Relation::JointStatic(index), [own.frictionloss, value]);
            }
            if own.lower.or(own.upper).is_some() && own.range(layout).iter().all(|end| end.value().is_finite()) {
                visit(Relation::Range(index), own.range(layout));
            }
        }
        for (index, (own, layout)) in self.geoms.iter().zip(&model.geoms).enumerate() {
            if let Some(rounding) = &own.rounding {
                visit(Relation::Rounding(index), [rounding.radius, own.most_rounding(&layout.shape)]);
            }
        }
    }

    /// Refuses parameters that break such a bound.
    pub(crate) fn check_relations(&self, model: &Model) -> Result<()> {
        let mut broken = None;
        self.for_each_relation(model, |relation, numbers| {
            let [low, high] = numbers.map(T::value);
            if low - high > SLACK * (low.abs() + high.abs()) {
                broken.get_or_insert((relation, low, high));
            }
        });
        let Some((relation, low, high)) = broken else { return Ok(()) };
        let [lesser, greater] = relation.sides(model);
        Err(match relation {
            Relation::Static(_) | Relation::JointStatic(_) => input_error!(
                "{greater} is {high}, which is below {lesser}, {low}; static friction is at least the kinetic, so raise the \
                 one or lower the other"
            ),
            Relation::Range(_) => {
                input_error!("{lesser} is {low}, which is above {greater}, {high}; give the lower limit first")
            }
            Relation::Rounding(index) if self.geoms[index].concave => {
                input_error!("{lesser} is {low}, but a concave mesh cannot be rounded; leave it at 0")
            }
            Relation::Rounding(_) => {
                input_error!("{lesser} is {low}, which is larger than the shape; give at most {greater}, {high}")
            }
        })
    }
}

impl Relation {
    /// The lesser and the greater number, in words.
    pub fn sides(&self, model: &Model) -> [String; 2] {
        let (geom, joint) =
            (|geom: usize| model.label(Kind::Geom, geom), |joint: usize| model.label(Kind::Joint, joint));
        let frictions = |owner: String, word: &str| [format!("`{owner}{word}`"), format!("`{owner}static_{word}`")];
        match *self {
            Self::Static(Scope::Everything) => frictions(String::new(), "friction"),
            Self::Static(Scope::Geoms(ref own)) => frictions(format!("{}.", geom(own.start)), "friction"),
            Self::Static(Scope::Pairs(ref a, ref b)) => {
                frictions(format!("{}+{}.", geom(a.start), geom(b.start)), "friction")
            }
            Self::JointStatic(own) => frictions(format!("{}.", joint(own)), "frictionloss"),
            Self::Range(own) => ["lower", "upper"].map(|word| format!("`{}.{word}`", joint(own))),
            Self::Rounding(own) => [format!("`{}.rounding`", geom(own)), "its least half size".to_owned()],
        }
    }
}
