//! An actuator's `armature` and `damping`, which what it drives feels through the square of the gear.

use super::{Layered, Reader};
use crate::error::Result;
use crate::{Actuator, Blueprint, Joint, Transmission};

fn joint_named<'a>(blueprint: &'a mut Blueprint, name: &str) -> Option<&'a mut Joint> {
    blueprint.bodies.iter_mut().flat_map(|body| &mut body.joints).find(|joint| joint.name == name)
}

impl Reader<'_> {
    /// For an actuator on a hinge, a slide or a tendon. A tendon has no armature, so that stays unread.
    pub(super) fn read_rotor(&mut self, source: &Layered, actuator: &Actuator) -> Result<()> {
        let geared = |value: f64| value * actuator.gear[0].powi(2);
        if let Transmission::Joint(name) = &actuator.transmission
            && let Some(joint) = joint_named(&mut self.blueprint, name)
        {
            joint.armature += geared(source.partial("armature", [0.0])?[0]);
        }
        self.rotor_damping.push((actuator.transmission.clone(), source.partial("damping", [0.0; 3])?.map(geared)));
        Ok(())
    }

    /// It comes after `springdamper`, which replaces a joint's own damping.
    pub(super) fn add_rotor_damping(&mut self) {
        for (transmission, terms) in std::mem::take(&mut self.rotor_damping) {
            let found = match &transmission {
                Transmission::Joint(name) => {
                    joint_named(&mut self.blueprint, name).map(|own| (&mut own.damping, &mut own.higher_damping))
                }
                Transmission::Tendon(name) => {
                    let tendon = self.blueprint.tendons.iter_mut().find(|own| own.name == *name);
                    tendon.map(|own| (&mut own.damping, &mut own.higher_damping))
                }
                Transmission::Site(_) => None,
            };
            if let Some((linear, [quadratic, cubic])) = found {
                [linear, quadratic, cubic].into_iter().zip(terms).for_each(|(slot, term)| *slot += term);
            }
        }
    }
}
