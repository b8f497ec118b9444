//! Reads MJCF, MuJoCo's scene format.

mod actuators;
mod assets;
mod bodies;
mod compiler;
mod contact;
mod dc_motor;
mod defaults;
mod equalities;
mod force_law;
mod frames;
mod inertia;
mod keyframes;
pub(super) mod numerics;
mod options;
mod rotors;
mod schema;
mod sensors;
mod tendons;
mod tuning;

use std::collections::BTreeMap;

use self::actuators::Driven;
use self::assets::Assets;
use self::compiler::Compiler;
use self::defaults::Classes;
pub(super) use self::defaults::Layered;
use self::options::Disabled;
use super::warnings::grouped;
use super::xml::{Element, Tree};
use crate::error::Result;
use crate::{Blueprint, Quantity, Scene, Shape, Transmission};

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
    disabled: Disabled,
    /// Joints and tendons, by that word and their name.
    driven: BTreeMap<(&'a str, &'a str), Driven<'a>>,
    /// The index of each joint with a `springdamper`, with its time constant and damping ratio.
    spring_dampers: Vec<(usize, [f64; 2])>,
    /// The index of each actuator with a `dampratio`, with that ratio.
    damping_ratios: Vec<(usize, f64)>,
    /// The shape of each site, which only a touch sensor needs to be sound.
    zones: BTreeMap<&'a str, Result<Shape>>,
    /// The damping that actuators add to what they drive.
    rotor_damping: Vec<(Transmission, [f64; 3])>,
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
        disabled: Disabled::default(),
        driven: BTreeMap::new(),
        spring_dampers: Vec::new(),
        damping_ratios: Vec::new(),
        zones: BTreeMap::new(),
        rotor_damping: Vec::new(),
    };
    reader.read_options(root)?;
    reader.read_bodies(root)?;
    reader.scale_to_total_mass();
    reader.assets.pass_over_unused();
    reader.read_contact(root)?;
    reader.read_tendons(root)?;
    reader.read_equalities(root)?;
    reader.read_actuators(root)?;
    reader.tune_to_inertia()?;
    reader.add_rotor_damping();
    reader.apply_flags();
    reader.override_friction(root)?;
    reader.read_sensors(root)?;
    reader.read_keyframes(root)?;

    let Reader { blueprint, mut origins, warnings, .. } = reader;
    let mut scene = blueprint.build()?;
    origins.numerics = numerics::apply(root, &mut scene)?;
    scene.warnings = [schema::report_unread(root), grouped([warnings, scene.warnings].concat())].concat();
    scene.warnings.extend(sensors::unwritten_axes(&scene.model));
    Ok((scene, origins))
}

/// The linear term of a stiffness or damping, which MJCF writes as a polynomial, and the higher ones.
fn polynomial(source: &Layered, name: &str) -> Result<(f64, [f64; 2])> {
    source.partial(name, [0.0; 3]).map(|[linear, higher @ ..]| (linear, higher))
}
