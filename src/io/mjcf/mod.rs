//! Reads MJCF, MuJoCo's scene format.

mod assets;
mod bodies;
mod compiler;
mod contact;
mod defaults;
mod numerics;
mod schema;

use std::collections::HashSet;

use self::assets::Assets;
use self::compiler::Compiler;
use self::defaults::Classes;
pub(super) use self::defaults::Layered;
use super::xml::{Attribute, Element, Tree};
use crate::error::Result;
use crate::{Blueprint, Keyframe, Quantity, Scene};

/// Where each part of a scene was written. The lists are indexed as the model's are.
#[derive(Default)]
pub(super) struct Origins<'a> {
    /// None for the world.
    pub bodies: Vec<Option<Element<'a>>>,
    /// For each body.
    pub inertials: Vec<Option<Element<'a>>>,
    pub joints: Vec<Layered<'a>>,
    pub geoms: Vec<Layered<'a>>,
    /// The entries that set a quantity, in the order of the file.
    pub numerics: Vec<(Quantity, Element<'a>)>,
}

/// What is known while a file is read.
struct Reader<'a> {
    compiler: Compiler,
    classes: Classes<'a>,
    assets: Assets<'a>,
    blueprint: Blueprint,
    origins: Origins<'a>,
    warnings: Vec<String>,
}

/// The scene that a tree describes.
pub(super) fn read(tree: &Tree) -> Result<(Scene, Origins<'_>)> {
    let root = tree.root();
    root.mark_read();
    schema::check(root)?;
    let classes = Classes::read(root)?;
    let mut reader = Reader {
        compiler: Compiler::read(root)?,
        assets: Assets::read(root, &classes)?,
        classes,
        blueprint: Blueprint { name: root.text("model").to_owned(), ..Blueprint::new() },
        origins: Origins::default(),
        warnings: Vec::new(),
    };
    reader.read_options(root)?;
    reader.read_bodies(root)?;
    reader.assets.pass_over_unused();
    reader.read_contact(root)?;
    reader.read_keyframes(root)?;

    let Reader { blueprint, mut origins, warnings, .. } = reader;
    let mut scene = blueprint.build()?;
    origins.numerics = numerics::apply(root, &mut scene)?;
    scene.warnings = [schema::report_unread(root), warnings, scene.warnings].concat();
    Ok((scene, origins))
}

impl Reader<'_> {
    fn read_options(&mut self, root: Element) -> Result<()> {
        for section in root.children("option") {
            for flags in section.children("flag").map(Layered::bare) {
                let is_on = |flag: Attribute| flag.keyword(&[("enable", true), ("disable", false)]);
                flags.set("contact", &mut self.blueprint.contact, is_on)?;
                flags.set("filterparent", &mut self.blueprint.filter_parent, is_on)?;
            }
            let source = Layered::bare(section);
            source.set("timestep", &mut self.blueprint.timestep, Attribute::number)?;
            source.set("gravity", &mut self.blueprint.gravity, Attribute::array)?;
            // No body has been read yet, so only these options can be at fault.
            self.blueprint.clone().build().map_err(|error| error.at(section.place()))?;
        }
        Ok(())
    }

    fn read_keyframes(&mut self, root: Element) -> Result<()> {
        let keys = Vec::from_iter(root.children("keyframe").flat_map(|section| section.children("key")));
        if keys.is_empty() {
            return Ok(());
        }
        let (rest, mut names) = (self.blueprint.clone().build()?.state, HashSet::new());
        for key in keys {
            let name = key.text("name");
            if !name.is_empty() && !names.insert(name) {
                return Err(key.error(format_args!("uses the name `{name}` a second time; rename one")));
            }
            let keyframe = Keyframe {
                act: None,
                mocap_pos: None,
                mocap_quat: None,
                name: name.to_owned(),
                time: key.attribute("time").map_or(Ok(0.0), Attribute::number)?,
                qpos: self.key_list(key, "qpos", rest.qpos())?,
                qvel: self.key_list(key, "qvel", rest.qvel())?,
                // Controls of actuators that were ignored are left unread, and so reported.
                ctrl: if rest.ctrl().is_empty() { None } else { self.key_list(key, "ctrl", rest.ctrl())? },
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
