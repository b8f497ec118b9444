//! `<actuator>`: what each one drives, and within which ranges.

use std::collections::HashSet;

use super::defaults::MAIN;
use super::force_law::ForceLaw;
use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::{Activation, Actuator, Blueprint, Body, Site, Strand, Transmission};

/// The elements that share a class's one default.
const KINDS: &str =
    "general motor position velocity intvelocity damper cylinder muscle adhesion dcmotor pid orientation";

/// The attributes that name what an actuator drives.
const TARGETS: [&str; 6] = ["joint", "jointinparent", "tendon", "site", "cranksite", "body"];

/// What a joint or tendon says to the actuators that drive it.
#[derive(Clone, Copy)]
pub(super) struct Driven<'a> {
    pub element: Element<'a>,
    /// Whether it has one coordinate.
    pub is_scalar: bool,
    /// Its range, whether or not that limits it.
    pub range: [f64; 2],
    /// The range of the sum of its actuators' forces.
    pub force_range: Option<[f64; 2]>,
}

/// Leaves an actuator its place among the controls, and no force.
pub(super) fn silence(actuator: &mut Actuator) {
    (actuator.gain, actuator.bias, actuator.force_range) = ([0.0; 3], [0.0; 3], None);
}

impl<'a> Reader<'a> {
    pub(super) fn read_actuators(&mut self, root: Element<'a>) -> Result<()> {
        let kinds = Vec::from_iter(KINDS.split(' '));
        for element in root.children("actuator").flat_map(Element::all_children) {
            element.mark_read();
            let actuator = self.actuator(&self.classes.apply_as(element, MAIN, &kinds)?)?;
            self.blueprint.actuators.push(actuator);
        }
        self.fold_force_ranges();
        Ok(())
    }

    fn actuator(&mut self, source: &Layered<'a>) -> Result<Actuator> {
        let (element, law) = (source.element, ForceLaw::read(source)?);
        let is_dc_motor = element.name() == "dcmotor";
        let has_inputs = source.attribute("input").is_some_and(|own| !is_dc_motor || own.text().trim().contains(' '));
        if has_inputs || matches!(law.unsupported_type(), Some("pid" | "orientation" | "so3")) {
            return Err(element.error("may take several controls, which is not supported; use a <position> or <motor>"));
        }
        let target = match TARGETS.iter().filter_map(|name| element.attribute(name)).collect::<Vec<_>>()[..] {
            [only] => only,
            [] => return Err(element.error("drives nothing; give it a `joint`, `tendon` or `site`")),
            [first, second, ..] => {
                return Err(second.error(format_args!("cannot go with `{}`; keep one", first.name())));
            }
        };
        let (kind, name) = (target.name().trim_end_matches("inparent"), target.text());
        let driven = self.driven.get(&(kind, name)).copied();
        let transmission = match kind {
            "joint" => Transmission::Joint(name.to_owned()),
            "tendon" => Transmission::Tendon(name.to_owned()),
            "body" => self.any_transmission(),
            _ => Transmission::Site(name.to_owned()),
        };

        let mut actuator = Actuator::motor(element.text("name"), transmission).gain(law.gain()).bias(law.bias());
        (actuator.activation, actuator.place) = (law.activation(), Some(element.place()));
        actuator.gear = source.partial("gear", actuator.gear)?;
        actuator.force_range = self.compiler.limits(source, "forcelimited", "forcerange")?;
        if is_dc_motor {
            self.read_dc_motor(source, &mut actuator)?;
        }
        if driven.is_some_and(|driven| driven.is_scalar) {
            self.read_rotor(source, &actuator)?;
        }
        // An integrating servo is kept in range by its activation, and any other by its control.
        let heir = if actuator.activation == Some(Activation::Integrator) { "actrange" } else { "ctrlrange" };
        let limits = |switch: &str, range: &str| match driven {
            Some(driven) if range == heir && law.is_servo() && law.inherited_share > 0.0 => {
                self.inherited_limits(source, [switch, range], driven, law.inherited_share)
            }
            _ => self.compiler.limits(source, switch, range),
        };
        actuator.ctrl_range = limits("ctrllimited", "ctrlrange")?;
        actuator.act_range = limits("actlimited", "actrange")?.filter(|_| actuator.activation.is_some());
        if element.name() == "damper" && actuator.ctrl_range.is_none_or(|[least, _]| least < 0.0) {
            return Err(element.error("needs a `ctrlrange` that is not negative; add one"));
        }

        let is_unsupported = ["cranksite", "body"].contains(&kind)
            || target.name() == "jointinparent" && driven.is_some_and(|joint| !joint.is_scalar);
        let attribute = is_unsupported.then_some(target).or(source.attribute("refsite"));
        let reason = law.unsupported_type().or(attribute.map(Attribute::name));
        if let Some(reason) = reason {
            let which = if actuator.name.is_empty() { "this".to_owned() } else { format!("`{}`", actuator.name) };
            self.warnings.push(format!(
                "{}: `{reason}` actuators are not supported; {which} keeps its control but gives no force.",
                element.place()
            ));
            source.pass_over();
        }
        let group = source.attribute("group").map_or(Ok(0.0), Attribute::number)?;
        if reason.is_some() || self.disabled.actuator_groups.contains(&group) {
            silence(&mut actuator);
        } else if law.is_servo() && actuator.bias[2] > 0.0 {
            self.damping_ratios.push((self.blueprint.actuators.len(), std::mem::take(&mut actuator.bias[2])));
        }
        Ok(actuator)
    }

    /// The limits that `inheritrange` gives, unless the actuator has its own.
    fn inherited_limits(
        &self,
        source: &Layered,
        [switch, range]: [&str; 2],
        driven: Driven,
        share: f64,
    ) -> Result<Option<[f64; 2]>> {
        let [low, high] = driven.range;
        if source.range(range)? != [0.0; 2] {
            return self.compiler.limits(source, switch, range);
        }
        if !driven.is_scalar || low >= high {
            return Err(source.element.error("has no range to inherit; give its hinge, slide or tendon a `range`"));
        }
        let (middle, half) = ((low + high) / 2.0, (high - low) / 2.0 * share);
        let is_off = source.attribute(switch).is_some_and(|switch| switch.text().trim() == "false");
        Ok((!is_off).then_some([middle - half, middle + half]))
    }

    /// Something for an actuator with no force to be attached to.
    fn any_transmission(&mut self) -> Transmission {
        const STAND_IN: &str = "unsupported_actuator";
        let bodies = &mut self.blueprint.bodies;
        if let Some(joint) = bodies.iter().flat_map(|body| &body.joints).find(|joint| !joint.name.is_empty()) {
            return Transmission::Joint(joint.name.clone());
        }
        // On the last body, it leaves the other sites their indices.
        if let Some(body) = bodies.last_mut().filter(|body| body.sites.iter().all(|site| site.name != STAND_IN)) {
            body.sites.push(Site::new(STAND_IN, [0.0; 3]));
        }
        Transmission::Site(STAND_IN.to_owned())
    }

    /// Turns each `actuatorfrcrange` into the force range of the actuator that it limits.
    fn fold_force_ranges(&mut self) {
        let Blueprint { actuators, tendons, bodies, .. } = &mut self.blueprint;
        for (&(kind, name), driven) in self.driven.iter().filter(|(_, driven)| driven.is_scalar) {
            let Some(range) = driven.force_range else { continue };
            // A joint moves a site, or one end of a strand, only if that lies in the subtree of its body.
            let carried = if kind == "joint" { sites_behind(bodies, name) } else { HashSet::new() };
            let is_moved = |strand: &Strand| match strand {
                Strand::Joint(joint, _) => joint == name,
                Strand::Sites([a, b], _) => carried.contains(a.as_str()) != carried.contains(b.as_str()),
            };
            let (mut direct, mut indirect) = (0, false);
            for actuator in actuators.iter_mut().filter(|one| one.gain != [0.0; 3] || one.bias != [0.0; 3]) {
                // A joint limits the force after the gear, and a tendon the force before it.
                let gear = match (&actuator.transmission, kind) {
                    (Transmission::Joint(joint), "joint") if joint == name && actuator.gear[0] != 0.0 => {
                        actuator.gear[0]
                    }
                    (Transmission::Tendon(tendon), "tendon") if tendon == name => 1.0,
                    (Transmission::Tendon(tendon), "joint") => {
                        indirect |= tendons.iter().any(|one| one.name == *tendon && one.strands.iter().any(is_moved));
                        continue;
                    }
                    (Transmission::Site(site), _) => {
                        indirect |= carried.contains(site.as_str());
                        continue;
                    }
                    _ => continue,
                };
                let [a, b] = range.map(|force| force / gear);
                let (low, high) = (a.min(b), a.max(b));
                actuator.force_range = Some(actuator.force_range.unwrap_or([low, high]).map(|x| x.clamp(low, high)));
                direct += 1;
            }
            if direct > 1 || indirect {
                self.warnings.push(format!(
                    "{}: `actuatorfrcrange` of {kind} `{name}` limits each actuator that is directly on it, and not \
                     the sum of all that drive it.",
                    driven.element.place()
                ));
            }
        }
    }
}

/// The names of the sites that a joint carries.
fn sites_behind<'a>(bodies: &'a [Body], joint: &str) -> HashSet<&'a str> {
    let mut is_behind = vec![false; bodies.len()];
    for (index, body) in bodies.iter().enumerate() {
        is_behind[index] = is_behind[body.parent.0] || body.joints.iter().any(|one| one.name == joint);
    }
    let carried = bodies.iter().zip(is_behind).filter(|(_, is_behind)| *is_behind);
    carried.flat_map(|(body, _)| &body.sites).map(|site| site.name.as_str()).collect()
}
