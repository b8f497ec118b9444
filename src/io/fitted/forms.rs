//! The ways in which a file can state a fitted value.

use super::edit::{Edit, Slot};
use crate::io::mjcf::{Layered, Origins};
use crate::io::xml::Element;
use crate::model::quantity::{BodyField, GeomField, JointField, Target};
use crate::model::surface::{Property, Scope};
use crate::{Geom, Quantity, Scene};

/// The edits that together state one value.
pub(super) type Form<'a> = Vec<Edit<'a>>;

/// A scene's file, and the scene that it should come to describe.
pub(super) struct Forms<'a> {
    pub root: Element<'a>,
    pub origins: &'a Origins<'a>,
    pub wanted: &'a Scene,
}

impl<'a> Forms<'a> {
    /// The form that suits every quantity: a last `<numeric>`, without the entries that it displaces.
    pub fn general(&self, quantity: &Quantity, value: f64) -> Form<'a> {
        let mut form = Form::new();
        for (old, element) in self.displaced(quantity) {
            form.push(Edit::Remove(*element));
            form.extend(self.spared_pairs(old, quantity));
        }
        form.push(Edit::AddNumeric(quantity.name.clone(), value));
        form
    }

    /// Forms that are closer to what the user wrote, the closest first. Any of them may change more than this one
    /// value, or be masked; the caller finds that out by loading the result.
    pub fn closer(&self, quantity: &Quantity, value: f64) -> Vec<Form<'a>> {
        let fill = |slots: Vec<Slot<'a>>| Form::from_iter(slots.into_iter().map(|slot| Edit::Number(slot, value)));
        let in_place = fill(self.displaced(quantity).map(|(_, element)| slot(*element, "data", 0)).collect());
        if self.displaced(quantity).any(|(old, _)| old.target == quantity.target) {
            return vec![in_place];
        }
        let attributes = self.attributes(&quantity.target).into_iter().filter(|slots| !slots.is_empty()).map(fill);
        let added = vec![Edit::AddNumeric(quantity.name.clone(), value)];
        attributes.chain([added]).map(|form| [in_place.clone(), form].concat()).collect()
    }

    /// The file's entries that a fitted `quantity` wins over, though one more entry would not.
    fn displaced(&self, quantity: &Quantity) -> impl Iterator<Item = &'a (Quantity, Element<'a>)> {
        self.origins.numerics.iter().filter(move |(old, _)| match (&quantity.target, &old.target) {
            (new, old) if new == old => true,
            (Target::Surface(scope, property), Target::Surface(old_scope, old_property))
                if property == old_property =>
            {
                *scope == Scope::Everything || pairs_of(old_scope).any(|[a, b]| scope.covers(a, b))
            }
            _ => false,
        })
    }

    /// Entries for the pairs of a displaced entry that `new` does not cover.
    fn spared_pairs(&self, old: &Quantity, new: &Quantity) -> Form<'a> {
        let (Target::Surface(old_scope, property), Target::Surface(scope, _)) = (&old.target, &new.target) else {
            return Form::new();
        };
        let Scene { model, params, .. } = self.wanted;
        let entry = |[a, b]: [usize; 2]| {
            let value = params.surfaces.of_pair(model, *property, a, b);
            Edit::AddNumeric(format!("geom:{a}+geom:{b}.{}", property.word()), value)
        };
        pairs_of(old_scope).filter(|&[a, b]| !scope.covers(a, b)).map(entry).collect()
    }

    /// Each choice of MJCF's own attributes that may hold a target's value.
    fn attributes(&self, target: &Target) -> Vec<Vec<Slot<'a>>> {
        if self.root.name() == crate::io::urdf::ROOT {
            return Vec::new();
        }
        let origins = self.origins;
        let on = |element: Option<Element<'a>>, name, index| Vec::from_iter(element.map(|e| slot(e, name, index)));
        match *target {
            Target::Gravity(axis) => vec![vec![self.option("gravity", axis, self.wanted.params.gravity.as_slice())]],
            Target::Timestep => vec![vec![self.option("timestep", 0, &[])]],
            Target::Body(body, field) => match field {
                BodyField::Mass => vec![on(origins.inertials[body], "mass", 0)],
                BodyField::Center(axis) => vec![on(origins.inertials[body], "pos", axis)],
                BodyField::Inertia(row, column) => {
                    let index = if row == column { row } else { row + column + 2 };
                    let inertial = origins.inertials[body];
                    let is_full = inertial.is_some_and(|inertial| inertial.attribute("fullinertia").is_some());
                    vec![on(inertial, if is_full { "fullinertia" } else { "diaginertia" }, index)]
                }
                BodyField::Place(axis) => {
                    let filling = self.wanted.params.bodies[body].place.as_slice().to_vec();
                    vec![Vec::from_iter(origins.bodies[body].map(|body| Slot { filling, ..slot(body, "pos", axis) }))]
                }
                BodyField::MassScale | BodyField::Turn(_) => Vec::new(),
            },
            Target::Joint(joint, field) => {
                let name = match field {
                    JointField::Damping => "damping",
                    JointField::Stiffness => "stiffness",
                    JointField::Armature => "armature",
                    JointField::FrictionLoss => "frictionloss",
                    _ => return Vec::new(),
                };
                layered(&origins.joints[joint..=joint], name, 0, [0.0; 3])
            }
            Target::Geoms(ref geoms, GeomField::Radius) => layered(&origins.geoms[geoms.clone()], "size", 0, [0.0; 3]),
            Target::Geoms(ref geoms, GeomField::HalfSize(axis)) => {
                layered(&origins.geoms[geoms.clone()], "size", axis, [0.0; 3])
            }
            Target::Surface(ref scope, property) => {
                let written = [Property::Friction, Property::TorsionalFriction, Property::RollingFriction];
                let Some(index) = written.iter().position(|each| *each == property) else { return Vec::new() };
                let geoms = match scope {
                    Scope::Everything => &origins.geoms[..],
                    Scope::Geoms(geoms) => &origins.geoms[geoms.clone()],
                    Scope::Pairs(..) => return Vec::new(),
                };
                let usual = Geom::default();
                layered(geoms, "friction", index, [usual.friction, usual.torsional_friction, usual.rolling_friction])
            }
            _ => Vec::new(),
        }
    }

    /// A number in the `<option>` that counts for `name`.
    fn option(&self, name: &'static str, index: usize, filling: &[f64]) -> Slot<'a> {
        let options = || self.root.children("option").rev().filter(|option| !option.is_included());
        let element = options().find(|option| option.attribute(name).is_some()).or_else(|| options().next());
        Slot { element, attribute: name, index, filling: filling.to_vec() }
    }
}

fn slot<'a>(element: Element<'a>, attribute: &'static str, index: usize) -> Slot<'a> {
    Slot { element: Some(element), attribute, index, filling: Vec::new() }
}

/// Two choices for one number of several elements: where each now takes it from, and on each element itself.
fn layered<'a>(sources: &[Layered<'a>], name: &'static str, index: usize, usual: [f64; 3]) -> Vec<Vec<Slot<'a>>> {
    let gives = |layer: &Element| layer.text(name).split_whitespace().count() > index;
    let at = |source: &Layered, layer: Element<'a>| Slot {
        filling: source.partial(name, usual).unwrap_or(usual)[..index].to_vec(),
        ..slot(layer, name, index)
    };
    let shared = sources.iter().map(|source| {
        // A number that is written nowhere belongs with the rest of its list, or else in the outermost default.
        let has_list = |layer: &Element| layer.attribute(name).is_some();
        let layer = source.layers().rfind(gives).or(source.layers().rfind(has_list)).or(source.layers().next());
        at(source, layer.unwrap_or(source.element))
    });
    vec![shared.collect(), sources.iter().map(|source| at(source, source.element)).collect()]
}

/// The pairs that a scope names one by one.
fn pairs_of(scope: &Scope) -> impl Iterator<Item = [usize; 2]> {
    let (first, second) = match scope {
        Scope::Pairs(first, second) => (first.clone(), second.clone()),
        Scope::Everything | Scope::Geoms(_) => (0..0, 0..0),
    };
    first.flat_map(move |a| second.clone().map(move |b| [a, b])).filter(|[a, b]| a != b)
}
