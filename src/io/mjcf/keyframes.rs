//! `<keyframe>`: named start states.

use std::collections::HashSet;

use super::Reader;
use crate::Keyframe;
use crate::error::Result;
use crate::io::xml::{Attribute, Element};

impl Reader<'_> {
    pub(super) fn read_keyframes(&mut self, root: Element) -> Result<()> {
        let keys = Vec::from_iter(root.children("keyframe").flat_map(|section| section.children("key")));
        if keys.is_empty() {
            return Ok(());
        }
        let (rest, mut names) = (self.blueprint.clone().build()?.state, HashSet::new());
        let ctrl = vec![0.0; self.blueprint.actuators.len()];
        let act = vec![0.0; self.blueprint.actuators.iter().filter(|one| one.activation.is_some()).count()];
        let mocap = || self.blueprint.bodies.iter().filter(|body| body.mocap);
        let mocap_pos = Vec::from_iter(mocap().flat_map(|body| body.pos));
        let mocap_quat = Vec::from_iter(mocap().flat_map(|body| body.quat));
        for key in keys {
            let name = key.text("name");
            if !name.is_empty() && !names.insert(name) {
                return Err(key.error(format_args!("uses the name `{name}` a second time; rename one")));
            }
            let keyframe = Keyframe {
                name: name.to_owned(),
                time: key.attribute("time").map_or(Ok(0.0), Attribute::number)?,
                qpos: self.key_list(key, "qpos", rest.qpos())?,
                qvel: self.key_list(key, "qvel", rest.qvel())?,
                ctrl: self.key_list(key, "ctrl", &ctrl)?,
                act: self.key_list(key, "act", &act)?,
                mocap_pos: self.key_list(key, "mpos", &mocap_pos)?,
                mocap_quat: self.key_list(key, "mquat", &mocap_quat)?,
                place: Some(key.place()),
            };
            self.blueprint.keyframes.push(keyframe);
        }
        Ok(())
    }

    /// One of a keyframe's vectors. As in MuJoCo, a short one is completed from the state at rest.
    fn key_list(&mut self, key: Element, name: &str, rest: &[f64]) -> Result<Option<Vec<f64>>> {
        let Some(attribute) = key.attribute(name) else { return Ok(None) };
        let (mut values, given) = (rest.to_vec(), attribute.numbers()?.len());
        attribute.overwrite(&mut values)?;
        if given < rest.len() {
            let (place, needed) = (attribute.place(), rest.len());
            self.warnings.push(format!(
                "{place}: `{name}` of <key> has {given} of {needed} numbers; the others keep their default values."
            ));
        }
        Ok(Some(values))
    }
}
