//! `<custom><numeric>` entries, which set any quantity by its name.

use std::collections::HashSet;

use crate::error::{Result, input_error};
use crate::io::xml::{Attribute, Element};
use crate::model::quantity::Role;
use crate::model::surface::Source;
use crate::{Quantity, Scene, sim};

/// The child of the root that holds the entries. URDF has no `<custom>`, and its tools skip what they do not know.
pub(in crate::io) fn section_name(root: Element) -> &'static str {
    if root.name() == crate::io::urdf::ROOT { "stiction" } else { "custom" }
}

/// Sets the quantities that the file names, and returns each with its element.
pub(in crate::io) fn apply<'a>(root: Element<'a>, scene: &mut Scene) -> Result<Vec<(Quantity, Element<'a>)>> {
    let Scene { model, params, state, warnings } = scene;
    let (mut entries, mut values, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for element in root.children(section_name(root)).flat_map(|section| section.children("numeric")) {
        let name = element.required("name")?.text();
        if !names.insert(name) {
            return Err(element.error(format_args!("gives `{name}` a second time; remove one")));
        }
        let (data, size) = (element.attribute("data"), element.attribute("size"));
        let count =
            size.map_or(Ok(data.map_or(1, |data| data.text().split_whitespace().count())), Attribute::integer)?;
        let settable = Quantity::parse(model, name).and_then(|quantity| match quantity.role(model) {
            Role::Output => quantity.check_value(model, 0.0).map(|()| quantity),
            _ if count != 1 => Err(input_error!("it has {count} numbers, and `{name}` takes one")),
            _ => Ok(quantity),
        });
        let quantity = match settable {
            Ok(quantity) => quantity,
            // Other programs keep their own settings here.
            Err(reason) => {
                let stop = if reason.to_string().ends_with('?') { "" } else { "." };
                warnings.push(format!("{}: this <numeric> is ignored: {reason}{stop}", element.place()));
                continue;
            }
        };
        let value = match (data, size) {
            // MuJoCo fills what `data` leaves out with zeros.
            (None, Some(_)) => 0.0,
            _ => element.required("data")?.number()?,
        };
        quantity.check_value(model, value).map_err(|error| error.at(element.place()))?;
        values.push((quantity.clone(), value));
        entries.push((quantity, element));
    }
    if let Some((_, first)) = entries.first() {
        sim::assign_from(model, params, state, &values, Source::Numeric).map_err(|error| error.at(first.place()))?;
    }
    for (quantity, element) in &entries {
        let warning = sim::masked_warning(model, params, quantity);
        warnings.extend(warning.map(|warning| format!("{}: {warning}", element.place())));
    }
    Ok(entries)
}
