//! `<equality>`: constraints that close loops.

use super::defaults::MAIN;
use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::{Blueprint, Equality, Site, Tie};

impl<'a> Reader<'a> {
    pub(super) fn read_equalities(&mut self, root: Element<'a>) -> Result<()> {
        for element in root.children("equality").flat_map(Element::all_children) {
            let tie = match element.name() {
                "connect" => connect(element)?,
                "weld" => weld(element, &mut self.blueprint)?,
                "joint" => polynomial(element, ["joint1", "joint2"], Tie::Joints)?,
                "tendon" => polynomial(element, ["tendon1", "tendon2"], Tie::Tendons)?,
                _ => continue,
            };
            element.mark_read();
            let mut is_active = true;
            self.classes.apply_as(element, MAIN, &["equality"])?.set("active", &mut is_active, Attribute::boolean)?;
            let equality = Equality { place: Some(element.place()), ..Equality::new(element.text("name"), tie) };
            self.blueprint.equalities.extend(is_active.then_some(equality));
        }
        Ok(())
    }
}

/// The two sites, if the equality is written with sites.
fn sites(element: Element) -> Result<Option<[String; 2]>> {
    if element.attribute("site1").or(element.attribute("site2")).is_none() {
        return Ok(None);
    }
    if let Some(other) = ["body1", "body2", "anchor", "relpose"].iter().find_map(|name| element.attribute(name)) {
        return Err(other.error("cannot go with sites; give either two sites or bodies"));
    }
    Ok(Some([element.required("site1")?, element.required("site2")?].map(|site| site.text().to_owned())))
}

fn bodies(element: Element) -> Result<[String; 2]> {
    let second = element.attribute("body2").map_or("world", Attribute::text);
    Ok([element.required("body1")?.text(), second].map(str::to_owned))
}

fn connect(element: Element) -> Result<Tie> {
    Ok(match sites(element)? {
        Some(sites) => Tie::ConnectSites(sites),
        None => Tie::Connect(bodies(element)?, element.required("anchor")?.array()?),
    })
}

fn weld(element: Element, blueprint: &mut Blueprint) -> Result<Tie> {
    // A hard weld has no use for the scale, except that zero frees the rotation.
    let turns_freely = element.attribute("torquescale").map(Attribute::number).transpose()? == Some(0.0);
    if let Some(sites) = sites(element)? {
        return Ok(if turns_freely { Tie::ConnectSites(sites) } else { Tie::WeldSites(sites) });
    }
    let anchor = element.attribute("anchor").map_or(Ok([0.0; 3]), Attribute::array)?;
    // A quaternion of zero asks for the pose as written.
    let pose = element.attribute("relpose").map(Attribute::array::<7>).transpose()?;
    let ([first, second], pose) = (bodies(element)?, pose.filter(|pose| pose[3..] != [0.0; 4]));
    match (turns_freely, pose) {
        (false, _) => Ok(Tie::Weld { bodies: [first, second], anchor, pose }),
        (true, None) => Ok(Tie::Connect([second, first], anchor)),
        // The pose then only says which point of the first body meets the anchor on the second.
        (true, Some([x, y, z, ..])) => {
            let mut site = |name: &str, pos: [f64; 3], end: usize| -> Result<String> {
                let own = format!("weld_{}_{end}", blueprint.equalities.len());
                let body = blueprint.bodies.iter_mut().find(|body| body.name == name);
                let body =
                    body.ok_or_else(|| element.error(format_args!("names `{name}`, which is no body; check it")))?;
                body.sites.push(Site::new(&own, pos));
                Ok(own)
            };
            Ok(Tie::ConnectSites([site(&first, [x, y, z], 1)?, site(&second, anchor, 2)?]))
        }
    }
}

fn polynomial(
    element: Element,
    [first, second]: [&str; 2],
    tie: fn(String, Option<String>, [f64; 5]) -> Tie,
) -> Result<Tie> {
    let coefficients = Layered::bare(element).partial("polycoef", [0.0, 1.0, 0.0, 0.0, 0.0])?;
    let second = element.attribute(second).map(|name| name.text().to_owned());
    Ok(tie(element.required(first)?.text().to_owned(), second, coefficients))
}
