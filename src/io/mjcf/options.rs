//! `<option>`, and its flags that turn parts of the physics off.

use std::collections::BTreeSet;

use super::{Layered, Reader};
use crate::Geom;
use crate::error::Result;
use crate::io::xml::{Attribute, Element};

const FLAGS: [&str; 12] = [
    "actuation",
    "clampctrl",
    "constraint",
    "contact",
    "damper",
    "equality",
    "filterparent",
    "frictionloss",
    "gravity",
    "limit",
    "passive",
    "spring",
];

const SWITCH: [(&str, bool); 2] = [("enable", true), ("disable", false)];

/// What the file turns off.
#[derive(Default)]
pub(super) struct Disabled {
    flags: BTreeSet<&'static str>,
    pub actuator_groups: Vec<f64>,
}

impl Reader<'_> {
    pub(super) fn read_options(&mut self, root: Element) -> Result<()> {
        for section in root.children("option") {
            for (flags, name) in section.children("flag").flat_map(|flags| FLAGS.map(|name| (flags, name))) {
                let Some(flag) = flags.attribute(name) else { continue };
                match flag.keyword(&SWITCH)? {
                    true => self.disabled.flags.remove(name),
                    false => self.disabled.flags.insert(name),
                };
            }
            let source = Layered::bare(section);
            source.set("timestep", &mut self.blueprint.timestep, Attribute::number)?;
            source.set("gravity", &mut self.blueprint.gravity, Attribute::array)?;
            source.set("density", &mut self.blueprint.density, Attribute::number)?;
            source.set("viscosity", &mut self.blueprint.viscosity, Attribute::number)?;
            source.set("wind", &mut self.blueprint.wind, Attribute::array)?;
            source.set("actuatorgroupdisable", &mut self.disabled.actuator_groups, Attribute::numbers)?;
            // No body has been read yet, so only these options can be at fault.
            self.blueprint.clone().build().map_err(|error| error.at(section.place()))?;
        }
        Ok(())
    }

    /// With the flag `override`, every contact has the friction of `<option>`.
    pub(super) fn override_friction(&mut self, root: Element) -> Result<()> {
        let (mut is_on, default) = (false, Geom::default());
        let mut friction = [default.friction, 0.0, default.torsional_friction, default.rolling_friction, 0.0];
        for section in root.children("option") {
            friction = Layered::bare(section).partial("o_friction", friction)?;
            for flags in section.children("flag").map(Layered::bare) {
                flags.set("override", &mut is_on, |flag| flag.keyword(&SWITCH))?;
            }
        }
        if !is_on {
            root.children("option").for_each(|section| _ = section.attribute("o_margin"));
            return Ok(());
        }
        let [slide, _, spin, roll, _] = friction;
        for geom in self.blueprint.bodies.iter_mut().flat_map(|body| &mut body.geoms) {
            (geom.friction, geom.torsional_friction, geom.rolling_friction) = (slide, spin, roll);
        }
        for pair in &mut self.blueprint.pairs {
            (pair.friction, pair.torsional_friction, pair.rolling_friction, pair.cross_friction) =
                (slide, spin, roll, None);
        }
        Ok(())
    }

    /// Takes out of the finished blueprint what the flags turn off.
    pub(super) fn apply_flags(&mut self) {
        let is_off = |names: &[&str]| names.iter().any(|name| self.disabled.flags.contains(name));
        let [limit, friction, equality, contact] =
            ["limit", "frictionloss", "equality", "contact"].map(|name| is_off(&[name, "constraint"]));
        let [spring, damper] = ["spring", "damper"].map(|name| is_off(&[name, "passive"]));
        let blueprint = &mut self.blueprint;
        (blueprint.contact, blueprint.filter_parent) = (!contact, !is_off(&["filterparent"]));
        if is_off(&["gravity"]) {
            blueprint.gravity = [0.0; 3];
        }
        if equality {
            blueprint.equalities.clear();
        }
        // In MuJoCo these two together turn off every passive force.
        if spring && damper {
            (blueprint.density, blueprint.viscosity) = (0.0, 0.0);
            blueprint.bodies.iter_mut().for_each(|body| body.gravcomp = 0.0);
        }
        let joints = blueprint.bodies.iter_mut().flat_map(|body| &mut body.joints);
        let joints = joints.map(|j| {
            (
                &mut j.range,
                [&mut j.stiffness, &mut j.damping, &mut j.frictionloss],
                [&mut j.higher_stiffness, &mut j.higher_damping],
            )
        });
        let tendons = blueprint.tendons.iter_mut().map(|t| {
            (
                &mut t.range,
                [&mut t.stiffness, &mut t.damping, &mut t.frictionloss],
                [&mut t.higher_stiffness, &mut t.higher_damping],
            )
        });
        for (range, values, higher) in joints.chain(tendons) {
            range.take_if(|_| limit);
            values.into_iter().zip([spring, damper, friction]).filter(|own| own.1).for_each(|(value, _)| *value = 0.0);
            higher.into_iter().zip([spring, damper]).filter(|own| own.1).for_each(|(terms, _)| *terms = [0.0; 2]);
        }
        for actuator in &mut blueprint.actuators {
            actuator.ctrl_range.take_if(|_| is_off(&["clampctrl"]));
            if is_off(&["actuation"]) {
                super::actuators::silence(actuator);
            }
        }
    }
}
