//! Joints, with their limits, motors and mimics.

use std::collections::{HashMap, HashSet};

use nalgebra::Vector3;

use super::links::not_negative;
use super::skeleton::{Link, Motion};
use super::{Reader, child, number};
use crate::error::Result;
use crate::io::xml::{Element, UNBOUNDED};
use crate::{Actuator, Equality, Joint, JointKind, Tie, Transmission};

/// `follower = multiplier · leader + offset`.
#[derive(Clone, Copy)]
pub(super) struct Mimic<'a> {
    element: Element<'a>,
    follower: &'a str,
    /// None holds the follower at the offset.
    leader: Option<&'a str>,
    multiplier: f64,
    offset: f64,
}

impl<'a> Reader<'a> {
    /// The joints that one `<joint>` comes to. Their motors join the blueprint.
    pub(super) fn joints(
        &mut self,
        element: Element<'a>,
        motion: Motion,
        is_free: bool,
        carries_mass: bool,
    ) -> Result<Vec<Joint>> {
        let (name, place) = (element.text("name"), element.place());
        if motion != Motion::Fixed && !carries_mass {
            self.warnings.push(format!("{place}: joint `{name}` has no mass behind it, so it is locked."));
        }
        if motion == Motion::Fixed || !carries_mass {
            // Exporters write a zero axis and the like here.
            let moot = ["axis", "limit", "dynamics", "mimic", "safety_controller"];
            moot.into_iter().flat_map(|tag| element.children(tag)).for_each(Element::mark_read);
            return Ok(Vec::new());
        }

        let (limit, dynamics) = (child(element, "limit"), child(element, "dynamics"));
        let mut slides = |axes: &[[f64; 3]]| {
            let slide = |(axis, letter): (&[f64; 3], char)| {
                Joint::slide(&self.joint_names.claim(&format!("{name}_{letter}")), *axis)
            };
            Vec::from_iter(axes.iter().zip("xyz".chars()).map(slide))
        };
        let mut joints = match motion {
            Motion::Floating if is_free => vec![Joint::free().name(name)],
            Motion::Floating => {
                [slides(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]), vec![Joint::ball(name)]].concat()
            }
            Motion::Planar => {
                let normal = axis(element)?;
                [slides(&plane_axes(normal)), vec![Joint::hinge(name, normal.into())]].concat()
            }
            Motion::Prismatic => vec![Joint::slide(name, axis(element)?.into())],
            _ => vec![Joint::hinge(name, axis(element)?.into())],
        };
        if matches!(motion, Motion::Revolute | Motion::Continuous | Motion::Prismatic) {
            self.read_mimic(element)?;
        }
        if let (Motion::Revolute | Motion::Prismatic, Some(limit)) = (motion, limit) {
            joints[0].range = self.range(name, limit)?;
        }

        let resistance = |name| dynamics.and_then(|dynamics| dynamics.attribute(name)).map_or(Ok([0.0]), not_negative);
        let effort = number(limit, "effort")?.filter(|effort| *effort > 0.0 && *effort < UNBOUNDED);
        for joint in &mut joints {
            ([joint.damping], [joint.frictionloss]) = (resistance("damping")?, resistance("friction")?);
            joint.place = Some(place.clone());
            if motion != Motion::Floating {
                let motor = Actuator::motor(&joint.name, Transmission::Joint(joint.name.clone()));
                let range = effort.map(|effort| [-effort, effort]);
                self.blueprint.actuators.push(Actuator { force_range: range, place: Some(place.clone()), ..motor });
            }
        }
        Ok(joints)
    }

    fn read_mimic(&mut self, joint: Element<'a>) -> Result<()> {
        let Some(element) = child(joint, "mimic") else { return Ok(()) };
        self.mimics.push(Mimic {
            element,
            follower: joint.text("name"),
            leader: Some(element.required("joint")?.text()),
            multiplier: number(Some(element), "multiplier")?.unwrap_or(1.0),
            offset: number(Some(element), "offset")?.unwrap_or(0.0),
        });
        Ok(())
    }

    /// The range of a `<limit>`. Exporters write two zeros for a joint whose limits were never filled in.
    fn range(&mut self, follower: &'a str, limit: Element<'a>) -> Result<Option<[f64; 2]>> {
        let given = [number(Some(limit), "lower")?, number(Some(limit), "upper")?];
        if given == [None; 2] {
            self.warnings.push(format!(
                "{}: the limit of joint `{follower}` has no `lower` or `upper`. ROS takes both as 0; here it moves freely.",
                limit.place()
            ));
        }
        let [lower, upper] = given.map(|end| end.unwrap_or(0.0).clamp(-UNBOUNDED, UNBOUNDED));
        if given == [None; 2] || [lower, upper] == [-UNBOUNDED, UNBOUNDED] {
            return Ok(None);
        }
        if lower == upper && lower != 0.0 {
            if self.mimics.last().is_none_or(|mimic| mimic.follower != follower) {
                self.mimics.push(Mimic { element: limit, follower, leader: None, multiplier: 0.0, offset: lower });
            }
        } else if lower >= upper {
            self.warnings.push(format!(
                "{}: the limits of joint `{follower}`, {lower} to {upper}, leave it no room, and are ignored.",
                limit.place()
            ));
        }
        Ok((lower < upper).then_some([lower, upper]))
    }

    /// Turns the mimics into equalities. Returns each joint that cannot start at zero, with the nearest position that
    /// its mimic or its limits allow.
    pub(super) fn tie_mimics(&mut self, links: &[Link]) -> Result<HashMap<String, f64>> {
        let written: HashSet<&str> = links.iter().filter_map(|link| Some(link.joint?.0.text("name"))).collect();
        let joints = self.blueprint.bodies.iter().flat_map(|body| &body.joints);
        let joints = Vec::from_iter(joints.filter(|joint| matches!(joint.kind, JointKind::Hinge | JointKind::Slide)));
        let mut ranges: HashMap<&str, [f64; 2]> =
            joints.iter().map(|joint| (&*joint.name, joint.range.unwrap_or([f64::MIN, f64::MAX]))).collect();

        let mut kept = Vec::new();
        for mut mimic in std::mem::take(&mut self.mimics) {
            let Mimic { element, follower, leader, multiplier, offset } = mimic;
            if let Some(leader) = leader.filter(|leader| !ranges.contains_key(leader)) {
                let start = format!("{}: joint `{follower}` mimics `{leader}`", element.place());
                if !written.contains(leader) {
                    self.warnings.push(format!("{start}, and there is no such joint; the mimic is ignored."));
                    continue;
                }
                self.warnings.push(format!("{start}, which has no coordinate to follow; it is held at {offset}."));
                mimic.leader = None;
            }
            let tie = Tie::Joints(follower.into(), mimic.leader.map(Into::into), [offset, multiplier, 0.0, 0.0, 0.0]);
            self.blueprint.equalities.push(Equality { place: Some(element.place()), ..Equality::new(follower, tie) });
            kept.push(mimic);
        }

        let mimics = resolve_chains(&kept)?;
        // A leader must also start where its followers are within their limits, if there is such a place.
        for mimic in mimics.iter().filter(|mimic| mimic.multiplier != 0.0) {
            let [a, b] = ranges[mimic.follower].map(|end| (end - mimic.offset) / mimic.multiplier);
            let Some(range) = mimic.leader.and_then(|leader| ranges.get_mut(leader)) else { continue };
            let [lower, upper] = [range[0].max(a.min(b)), range[1].min(a.max(b))];
            if lower > upper {
                let (place, follower) = (mimic.element.place(), mimic.follower);
                self.warnings.push(format!("{place}: joint `{follower}` cannot keep both its mimic and its limits."));
            } else {
                *range = [lower, upper];
            }
        }
        let nearest = |name: &str| 0.0_f64.clamp(ranges[name][0], ranges[name][1]);
        let mut positions: HashMap<String, f64> =
            joints.iter().map(|joint| (joint.name.clone(), nearest(&joint.name))).collect();
        let is_moved = |name: &str| nearest(name) != 0.0 && mimics.iter().all(|mimic| mimic.follower != name);
        let moved = joints.iter().filter(|joint| is_moved(&joint.name));
        let moved = Vec::from_iter(moved.map(|joint| format!("`{}` at {:.4}", joint.name, nearest(&joint.name))));
        if !moved.is_empty() {
            self.warnings
                .push(format!("These joints start at a limit, since zero is beyond it: {}.", moved.join(", ")));
        }
        for Mimic { follower, leader, multiplier, offset, .. } in mimics {
            positions.insert(follower.to_owned(), multiplier * leader.map_or(0.0, nearest) + offset);
        }
        positions.retain(|_, position| *position != 0.0);
        Ok(positions)
    }
}

/// The same mimics, each in terms of a leader that follows no other.
fn resolve_chains<'a>(mimics: &[Mimic<'a>]) -> Result<Vec<Mimic<'a>>> {
    let by_follower: HashMap<&str, &Mimic> = mimics.iter().map(|mimic| (mimic.follower, mimic)).collect();
    let resolve = |&(mut mimic): &Mimic<'a>| {
        for _ in mimics {
            let Some(next) = mimic.leader.and_then(|leader| by_follower.get(leader)) else { return Ok(mimic) };
            mimic.offset += mimic.multiplier * next.offset;
            mimic.multiplier *= next.multiplier;
            mimic.leader = next.leader;
        }
        Err(mimic.element.error(format_args!("of joint `{}` leads into a cycle of mimics; remove one", mimic.follower)))
    };
    mimics.iter().map(resolve).collect()
}

/// A joint's unit axis.
fn axis(joint: Element) -> Result<Vector3<f64>> {
    let Some(xyz) = child(joint, "axis").and_then(|axis| axis.attribute("xyz")) else { return Ok(Vector3::x()) };
    let unit = Vector3::from(xyz.array::<3>()?).try_normalize(0.0);
    unit.ok_or_else(|| xyz.error(format_args!("is zero; give joint `{}` a direction", joint.text("name"))))
}

/// Two axes that make a right-handed frame with `normal`: x and y for z, y and z for x, z and x for y.
fn plane_axes(normal: Vector3<f64>) -> [[f64; 3]; 2] {
    let next = Vector3::ith((normal.iamax() + 1) % 3, 1.0);
    let first = (next - normal * normal.dot(&next)).normalize();
    [first.into(), normal.cross(&first).into()]
}
