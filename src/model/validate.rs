//! Checks a blueprint, so that nothing after it has to.

use std::collections::HashSet;

use super::layout::Kind;
use super::mass::inertia_matrix;
use super::{Blueprint, Body, Geom, Inertial, Joint, JointKind, Model, Params, Shape, State};
use crate::error::{Error, Result, input_error};

/// The deepest nesting of bodies. The mass matrix of a longer chain is too ill-conditioned to be of use.
pub(crate) const MAX_DEPTH: usize = 1000;

/// The most joints between a body and the world. Each velocity is coupled to all those before it.
const LONGEST_CHAIN: usize = 2000;

const MOST_BODIES: usize = 100_000;

/// The largest magnitude of any number in a scene. Beyond it, products of a few numbers could overflow.
const LARGEST: f64 = 1e30;

/// Says which thing a message is about, and where it was written.
pub(super) fn describe(place: &Option<String>, kind: &str, name: &str) -> String {
    let thing = if name.is_empty() { format!("an unnamed {kind}") } else { format!("{kind} `{name}`") };
    place.as_ref().map_or_else(|| thing.clone(), |place| format!("{place}: {thing}"))
}

fn require(name: &str, values: &[f64], is_valid: impl Fn(f64) -> bool, wanted: &str) -> Result<()> {
    match values.iter().find(|&&x| !(x.abs() < LARGEST && is_valid(x))) {
        Some(bad) if bad.is_finite() && bad.abs() >= LARGEST => {
            Err(input_error!("{name} is {bad:e}; give a magnitude below {LARGEST:e}"))
        }
        Some(bad) => Err(input_error!("{name} is {bad}; give {wanted}")),
        None => Ok(()),
    }
}

pub(super) fn finite(name: &str, values: &[f64]) -> Result<()> {
    require(name, values, |_| true, "a finite number")
}

pub(super) fn not_negative(name: &str, values: &[f64]) -> Result<()> {
    require(name, values, |x| x >= 0.0, "a finite number of zero or more")
}

pub(super) fn positive(name: &str, values: &[f64]) -> Result<()> {
    require(name, values, |x| x > 0.0, "a finite number above zero")
}

pub(super) fn share(name: &str, values: &[f64], most: f64) -> Result<()> {
    require(name, values, |x| (0.0..=most).contains(&x), &format!("a number from 0 to {most}"))
}

pub(super) fn condim(condim: u8) -> Result<()> {
    if [1, 3, 4, 6].contains(&condim) { Ok(()) } else { Err(input_error!("condim is {condim}; give 1, 3, 4 or 6")) }
}

fn direction(name: &str, values: &[f64]) -> Result<()> {
    finite(name, values)?;
    if values.iter().all(|x| x.abs() < 1e-10) {
        return Err(input_error!("{name} is zero; give it a length"));
    }
    Ok(())
}

pub(super) fn range(name: &str, range: Option<[f64; 2]>) -> Result<()> {
    let Some(ends @ [low, high]) = range else { return Ok(()) };
    finite(name, &ends)?;
    if low > high {
        return Err(input_error!("{name} runs from {low} down to {high}; give the lower end first"));
    }
    Ok(())
}

pub(super) fn pose(pos: &[f64; 3], quat: &[f64; 4]) -> Result<()> {
    finite("pos", pos)?;
    direction("quat", quat)
}

/// Checks all that can be checked before the layout is known.
pub(super) fn blueprint(blueprint: &Blueprint, warnings: &mut Vec<String>) -> Result<()> {
    positive("timestep", &[blueprint.timestep])?;
    finite("gravity", &blueprint.gravity)?;
    finite("wind", &blueprint.wind)?;
    not_negative("the density or viscosity of the fluid", &[blueprint.density, blueprint.viscosity])?;
    if blueprint.bodies.first().is_none_or(|world| !world.joints.is_empty()) {
        return Err(input_error!("the world cannot have a joint; put the joint in a body"));
    }
    if let Some(body) = blueprint.bodies.get(MOST_BODIES + 1) {
        let error: Error = input_error!("the scene has more than {MOST_BODIES} bodies; split it");
        return Err(error.at(describe(&body.place, "body", &body.name)));
    }
    let mut seen = HashSet::new();
    let mut check = |place: &Option<String>, kind: Kind, name: &str, outcome: Result<()>| {
        let is_new = name.is_empty() || seen.insert((kind.word(), name.to_owned()));
        let outcome = if is_new { outcome } else { Err(input_error!("the name is used twice; rename one")) };
        outcome.map_err(|error| error.at(describe(place, kind.word(), name)))
    };
    // The depth of each body, and the joints between it and the world.
    let mut chain: Vec<(usize, usize)> = Vec::new();
    for (index, each) in blueprint.bodies.iter().enumerate() {
        let parent = if index == 0 { Some(&(0, 0)) } else { chain.get(each.parent.0) };
        let &(depth, above) = parent.ok_or_else(|| input_error!("a body comes before its parent"))?;
        let joints = above + each.joints.len();
        chain.push((depth + 1, joints));
        check(&each.place, Kind::Body, &each.name, body(each, depth, joints, warnings))?;
        for one in &each.joints {
            check(&one.place, Kind::Joint, &one.name, joint(one, each))?;
        }
        for one in &each.geoms {
            check(&one.place, Kind::Geom, &one.name, geom(one, joints > 0, each))?;
        }
        for one in &each.sites {
            check(&one.place, Kind::Site, &one.name, pose(&one.pos, &one.quat))?;
        }
    }
    Ok(())
}

fn body(body: &Body, depth: usize, joints: usize, warnings: &mut Vec<String>) -> Result<()> {
    if joints > LONGEST_CHAIN {
        return Err(input_error!("more than {LONGEST_CHAIN} joints lie between it and the world; shorten the chain"));
    }
    if depth > MAX_DEPTH {
        return Err(input_error!("bodies are nested more than {MAX_DEPTH} deep; shorten the chain"));
    }
    pose(&body.pos, &body.quat)?;
    finite("gravcomp", &[body.gravcomp])?;
    if body.mocap && (depth != 1 || !body.joints.is_empty()) {
        return Err(input_error!("a mocap body must be directly under the world, and have no joint"));
    }
    let Some(Inertial { mass, center, inertia, .. }) = body.inertial else { return Ok(()) };
    not_negative("mass", &[mass])?;
    finite("the centre of mass", &center)?;
    finite("inertia", &inertia)?;
    not_negative("a moment of inertia", &inertia[..3])?;
    let moments = inertia_matrix(inertia).symmetric_eigenvalues();
    if moments.min() < -1e-9 * moments.max() || 2.0 * moments.max() > moments.sum() * (1.0 + 1e-6) {
        let body = describe(&body.place, "body", &body.name);
        warnings.push(format!("{body} has an inertia that no real body can have; it is kept as written."));
    }
    Ok(())
}

fn joint(joint: &Joint, body: &Body) -> Result<()> {
    if joint.kind == JointKind::Free && (body.parent.0 != 0 || body.joints.len() > 1) {
        return Err(input_error!("a free joint must be the only joint of a body directly under the world"));
    }
    if matches!(joint.kind, JointKind::Hinge | JointKind::Slide) {
        direction("axis", &joint.axis)?;
    }
    finite("pos", &joint.pos)?;
    finite("ref", &[joint.reference])?;
    finite("springref", &[joint.spring_reference])?;
    range("range", joint.range)?;
    match (joint.kind, joint.range) {
        (JointKind::Free, Some(_)) => return Err(input_error!("a free joint cannot have a range; remove it")),
        (JointKind::Ball, Some([_, largest])) => positive("the largest angle of its range", &[largest])?,
        _ => {}
    }
    not_negative("frictionloss", &[joint.frictionloss])?;
    finite("stiffness or damping", [joint.higher_stiffness, joint.higher_damping].as_flattened())?;
    not_negative("damping", &[joint.damping])?;
    finite("stiffness", &[joint.stiffness])?;
    not_negative("armature", &[joint.armature])
}

fn geom(geom: &Geom, moves: bool, body: &Body) -> Result<()> {
    match &geom.shape {
        Shape::Plane if moves => return Err(input_error!("a plane cannot move; put it in the world, or use a box")),
        Shape::Mesh(mesh) if moves && body.inertial.is_none() && geom.has_mass() => mesh.check_mass()?,
        Shape::Plane | Shape::Mesh(_) | Shape::HeightField(_) => {}
        Shape::Sphere { radius } => positive("size", &[*radius])?,
        Shape::Capsule { radius, half_length } | Shape::Cylinder { radius, half_length } => {
            positive("size", &[*radius, *half_length])?
        }
        Shape::Box { half_sizes } | Shape::Ellipsoid { half_sizes } => positive("size", half_sizes)?,
    }
    if geom.concave && !matches!(geom.shape, Shape::Mesh(_)) {
        return Err(input_error!("only a mesh can be concave; leave `concave` off"));
    }
    condim(geom.condim)?;
    pose(&geom.pos, &geom.quat)?;
    not_negative("mass", geom.mass.as_slice())?;
    not_negative("density", &[geom.density])?;
    not_negative("friction", &[geom.friction, geom.torsional_friction, geom.rolling_friction])?;
    finite("rgba", &geom.rgba)?;
    share("restitution", &[geom.restitution], 1.0)
}

/// Checks what depends on the layout: the keyframes, and that every joint moves some mass.
pub(super) fn model(model: &Model, params: &Params) -> Result<()> {
    for (index, key) in model.blueprint.keyframes.iter().enumerate() {
        let name = if key.name.is_empty() { index.to_string() } else { key.name.clone() };
        let outcome = finite("time", &[key.time]).and_then(|()| State::new(model).set_keyframe(model, &name));
        outcome.map_err(|error| error.at(describe(&key.place, "keyframe", &key.name)))?;
    }
    let written = model.blueprint.bodies.iter().flat_map(|body| &body.joints);
    for (joint, written) in model.joints.iter().zip(written) {
        let behind = &params.bodies[joint.body..model.bodies[joint.body].subtree_end];
        if written.armature == 0.0 && behind.iter().all(|body| body.mass == 0.0) {
            let error: Error = input_error!("there is no mass behind it; give its body a geom or an inertial");
            return Err(error.at(describe(&written.place, "joint", &written.name)));
        }
    }
    Ok(())
}
