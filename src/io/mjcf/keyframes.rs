//! `<keyframe>`: named start states.

use std::collections::HashSet;

use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::{JointKind, Keyframe, Scene};

/// The most keyframes that `nkey` makes.
const MOST_BLANK_KEYS: i64 = 1000;

impl Reader<'_> {
    pub(super) fn read_keyframes(&mut self, root: Element) -> Result<()> {
        let keys = Vec::from_iter(root.children("keyframe").flat_map(|section| section.children("key")));
        let mut count = 0;
        for size in root.children("size").map(Layered::bare) {
            size.set::<i64>("nkey", &mut count, Attribute::integer)?;
        }
        if !keys.is_empty() {
            self.read_keys(keys)?;
        }
        // `nkey` makes room for keyframes, which begin as the state at rest.
        let count = self.blueprint.keyframes.len().max(count.clamp(0, MOST_BLANK_KEYS) as usize);
        self.blueprint.keyframes.resize_with(count, Keyframe::default);
        Ok(())
    }

    fn read_keys(&mut self, keys: Vec<Element>) -> Result<()> {
        let (Scene { model, state: rest, .. }, mut names) = (self.blueprint.clone().build()?, HashSet::new());
        let turning = model.joints.iter().filter(|joint| matches!(joint.kind, JointKind::Ball | JointKind::Free));
        let quaternions = Vec::from_iter(turning.map(|joint| joint.qpos.end - 4));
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
            let mut keyframe = Keyframe {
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
            for qpos in keyframe.qpos.iter_mut() {
                quaternions.iter().for_each(|&at| mend_zero(&mut qpos[at..at + 4]));
            }
            keyframe.mocap_quat.iter_mut().flat_map(|all| all.chunks_mut(4)).for_each(mend_zero);
            self.blueprint.keyframes.push(keyframe);
        }
        Ok(())
    }

    /// One of a keyframe's vectors. As in MuJoCo, a short one is completed from the state at rest.
    fn key_list(&mut self, key: Element, name: &str, rest: &[f64]) -> Result<Option<Vec<f64>>> {
        let Some(attribute) = key.attribute(name) else { return Ok(None) };
        let (mut values, numbers) = (rest.to_vec(), attribute.numbers()?);
        attribute.overwrite(&mut values, &numbers)?;
        if numbers.len() < rest.len() {
            let (place, given, needed) = (attribute.place(), numbers.len(), rest.len());
            self.warnings.push(format!(
                "{place}: `{name}` of <key> has {given} of {needed} numbers; the others keep their default values."
            ));
        }
        Ok(Some(values))
    }
}

/// MuJoCo takes a quaternion of zero as no rotation.
fn mend_zero(quaternion: &mut [f64]) {
    if quaternion == [0.0; 4] {
        quaternion[0] = 1.0;
    }
}
