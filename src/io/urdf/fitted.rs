//! Writes fitted values into URDF's own attributes, where every other tool finds them too.

use nalgebra::Matrix3;

use super::links::{MOMENTS, inertial_axes};
use super::{ROOT, child, read};
use crate::error::Result;
use crate::io::LoadOptions;
use crate::io::fitted::edit::{self, Edit, Slot};
use crate::io::xml::{Element, Tree};
use crate::model::mass::inertia_entries;
use crate::model::quantity::{BodyField, JointField, Target};
use crate::{Quantity, Scene, assign};

/// A number, and where it goes: into an attribute of the child `tag` of `parent`. That child may be missing.
struct Entry<'a> {
    parent: Element<'a>,
    tag: &'static str,
    attribute: &'static str,
    index: usize,
    value: f64,
}

/// `text` with those of `values` that URDF can hold, and the values that are left. MJCF is left as it is.
pub(in crate::io) fn write_own_attributes(
    text: &str,
    file: &str,
    options: &LoadOptions,
    values: &[(Quantity, f64)],
) -> Result<(String, Vec<(Quantity, f64)>)> {
    let tree = Tree::parse(text, file)?;
    if tree.root().name() != ROOT {
        return Ok((text.to_owned(), values.to_vec()));
    }
    let (mut wanted, origins) = read(&tree, options)?;
    let (mut own, mut rest) = (Vec::new(), Vec::new());
    for (quantity, value) in values {
        let quantity = Quantity::parse(&wanted.model, quantity.name()).map_err(|error| error.at(file))?;
        // A <numeric> would win over the attribute.
        let is_masked = origins.numerics.iter().any(|(old, _)| old.target == quantity.target);
        let has_place = !is_masked && entries(tree.root(), &wanted, &quantity, *value).is_some();
        if has_place { &mut own } else { &mut rest }.push((quantity, *value));
    }
    assign(&wanted.model, &mut wanted.params, &mut wanted.state, &own)?;

    let missing = all_entries(tree.root(), &wanted, &own).filter(|entry| child(entry.parent, entry.tag).is_none());
    let text = edit::add_children(text, tree.root(), missing.map(|entry| (entry.parent, entry.tag)));
    let tree = Tree::parse(&text, file)?;
    let edits = Vec::from_iter(all_entries(tree.root(), &wanted, &own).map(|entry| {
        let Entry { parent, tag, attribute, index, value } = entry;
        let filling = if attribute == "xyz" { vec![0.0; 3] } else { Vec::new() };
        Edit::Number(Slot { element: child(parent, tag), attribute, index, filling }, value)
    }));
    Ok((edit::apply(&text, tree.root(), &edits), rest))
}

fn all_entries<'a>(root: Element<'a>, wanted: &Scene, values: &[(Quantity, f64)]) -> impl Iterator<Item = Entry<'a>> {
    values.iter().filter_map(move |(quantity, value)| entries(root, wanted, quantity, *value)).flatten()
}

/// The numbers of the file that state one value of `wanted`, if URDF has a place for it.
fn entries<'a>(root: Element<'a>, wanted: &Scene, quantity: &Quantity, value: f64) -> Option<Vec<Entry<'a>>> {
    let named = |kind, name: &str| root.children(kind).find(|element| element.text("name") == name);
    let entry = |parent, tag, attribute, index| Entry { parent, tag, attribute, index, value };
    match quantity.target {
        Target::Body(body, field) if body > 0 => {
            let inertial = child(named("link", &wanted.model.bodies[body].name)?, "inertial")?;
            match field {
                // Giving mass to a link that had none could unlock a joint.
                BodyField::Mass => (super::number(child(inertial, "mass"), "value").ok()? > Some(0.0))
                    .then(|| vec![entry(inertial, "mass", "value", 0)]),
                BodyField::Center(axis) => Some(vec![entry(inertial, "origin", "xyz", axis)]),
                BodyField::Inertia(row, column) => {
                    let axes = inertial_axes(child(inertial, "inertia").and(Some(inertial))?).ok()?;
                    if axes == Matrix3::identity() {
                        let index = if row == column { row } else { row + column + 2 };
                        return Some(vec![entry(inertial, "inertia", MOMENTS[index], 0)]);
                    }
                    // In a turned frame, one entry along the link's axes bears on all six.
                    let turned = inertia_entries(&(axes.transpose() * wanted.params.bodies[body].inertia * axes));
                    let moment = |(name, value)| Entry { value, ..entry(inertial, "inertia", name, 0) };
                    Some(MOMENTS.into_iter().zip(turned).map(moment).collect())
                }
                _ => None,
            }
        }
        Target::Joint(joint, field) => {
            let attribute = match field {
                JointField::Damping => "damping",
                JointField::FrictionLoss => "friction",
                _ => return None,
            };
            // The attributes of a planar or floating joint stand for several joints here.
            let element = named("joint", &wanted.model.joints[joint].name)?;
            let is_alone = wanted.model.bodies[wanted.model.joints[joint].body].joints.len() == 1;
            (is_alone && element.text("type").trim() != "fixed").then(|| vec![entry(element, "dynamics", attribute, 0)])
        }
        _ => None,
    }
}
