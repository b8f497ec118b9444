//! Arranges a file's links and joints in a tree.

use std::collections::{HashMap, HashSet};

use super::required_child;
use crate::error::{Result, suggest};
use crate::io::xml::Element;

/// A joint's `type`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Revolute,
    Continuous,
    Prismatic,
    Fixed,
    Floating,
    Planar,
}

const MOTIONS: [(&str, Motion); 6] = [
    ("revolute", Motion::Revolute),
    ("continuous", Motion::Continuous),
    ("prismatic", Motion::Prismatic),
    ("fixed", Motion::Fixed),
    ("floating", Motion::Floating),
    ("planar", Motion::Planar),
];

#[derive(Clone, Copy)]
pub(super) struct Link<'a> {
    pub name: &'a str,
    pub element: Element<'a>,
    /// The index of its parent. The root is its own.
    pub parent: usize,
    /// What joins it to its parent. The root has none.
    pub joint: Option<(Element<'a>, Motion)>,
}

/// The links depth first from the root, siblings in the order of their joints.
pub(super) fn read(root: Element<'_>) -> Result<Vec<Link<'_>>> {
    let mut links = Vec::new();
    for (name, element) in named(root, "link")? {
        links.push(Link { name, element, parent: 0, joint: None });
    }
    if links.is_empty() {
        return Err(root.error("has no <link>; add one"));
    }
    let children = join(root, &mut links)?;

    let mut roots = (0..links.len()).filter(|&index| links[index].joint.is_none());
    let first = roots.next();
    if let (Some(first), Some(second)) = (first, roots.next()) {
        return Err(links[second].element.error(format_args!(
            "`{}` is a second root, beside `{}`; join them with a joint",
            links[second].name, links[first].name
        )));
    }
    let (mut ordered, mut is_reached) = (Vec::new(), vec![false; links.len()]);
    let mut pending = Vec::from_iter(first.map(|first| (first, 0)));
    while let Some((index, parent)) = pending.pop() {
        pending.extend(children[index].iter().rev().map(|&child| (child, ordered.len())));
        ordered.push(Link { parent, ..links[index] });
        is_reached[index] = true;
    }
    let Some(stray) = is_reached.iter().position(|reached| !reached) else { return Ok(ordered) };
    // The parents of a link that the root does not reach lead into a cycle.
    let link = links[(0..links.len()).fold(stray, |index, _| links[index].parent)];
    let joint = link.joint.map_or(link.element, |(joint, _)| joint);
    Err(joint.error(format_args!(
        "`{}` closes a cycle through link `{}`; remove a joint, since a URDF is a tree",
        joint.text("name"),
        link.name
    )))
}

/// The root's children of one kind, whose names must differ.
fn named<'a>(root: Element<'a>, kind: &'a str) -> Result<Vec<(&'a str, Element<'a>)>> {
    let mut seen = HashSet::new();
    let with_name = |element: Element<'a>| match element.required("name")?.text() {
        name if seen.insert(name) => Ok((name, element)),
        name => Err(element.error(format_args!("uses the name `{name}` a second time; rename one"))),
    };
    root.children(kind).map(with_name).collect()
}

/// Gives each link its joint and parent, and returns the children of each.
fn join<'a>(root: Element<'a>, links: &mut [Link<'a>]) -> Result<Vec<Vec<usize>>> {
    let by_name: HashMap<&str, usize> = links.iter().map(|link| link.name).zip(0..).collect();
    let mut children = vec![Vec::new(); links.len()];
    for (name, joint) in named(root, "joint")? {
        let end = |tag| {
            let link = required_child(joint, tag)?.required("link")?;
            by_name.get(link.text()).copied().ok_or_else(|| {
                let hint = suggest(link.text(), links.iter().map(|link| link.name));
                link.error(format_args!("is `{}`, and there is no such link; {hint}", link.text()))
            })
        };
        let (parent, child) = (end("parent")?, end("child")?);
        let motion = joint.required("type")?.keyword(&MOTIONS)?;
        if let Some((earlier, _)) = links[child].joint.replace((joint, motion)) {
            return Err(joint.error(format_args!(
                "`{name}` closes a cycle, as link `{}` is already the child of `{}`; remove one, since a URDF is a tree",
                links[child].name,
                earlier.text("name")
            )));
        }
        links[child].parent = parent;
        children[parent].push(child);
    }
    Ok(children)
}
