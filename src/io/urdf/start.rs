//! Makes a robot fit to run: links that overlap are excluded, it stands on the floor, and every joint has inertia.

use std::collections::{BTreeSet, HashMap};

use nalgebra::Vector3;

use super::FLOOR;
use crate::error::Result;
use crate::{Blueprint, Contact, Exclude, JointKind, Model, Scene};

/// The depth (m) beyond which shapes overlap. Less is the rounding of two faces that were drawn flush.
const OVERLAP: f64 = 1e-7;

/// The inertia (kg m² or kg) that a joint gets if it has none. It is that of a 1 g bead 1 mm from the axis: under that
/// of any real link, and well above the rounding of a robot's mass matrix.
const LEAST_INERTIA: f64 = 1e-9;

/// The share of the largest inertia at or behind a joint under which its own is too little to solve for.
const NEGLIGIBLE_SHARE: f64 = 1e-9;

/// The inertia (kg m² or kg) that is rounding error in a robot of any usual size.
const ROUNDING: f64 = 1e-13;

/// Builds the scene, with these joints away from zero.
pub(super) fn build(
    mut blueprint: Blueprint,
    positions: &HashMap<String, f64>,
    has_floor: bool,
    warnings: &mut Vec<String>,
) -> Result<Scene> {
    let negative = take_negative_moments(&mut blueprint, warnings);
    let finish = |scene: &mut Scene| {
        for (body, params) in scene.model.bodies.iter().zip(&mut scene.params.bodies) {
            negative.get(&body.name).into_iter().for_each(|moments| params.inertia.set_diagonal(moments));
        }
        for joint in &scene.model.joints {
            if let Some(&position) = positions.get(&joint.name) {
                scene.state.qpos[joint.qpos.start] = position;
            }
        }
    };
    let mut draft = blueprint.clone().build()?;
    let neutral = if positions.is_empty() { Vec::new() } else { draft.contacts() };
    finish(&mut draft);
    let (model, contacts) = (&draft.model, draft.contacts());

    let owners: HashMap<&str, usize> = model.geoms.iter().map(|geom| (&*geom.name, geom.body)).collect();
    let bodies = |contact: &Contact| {
        let [a, b] = contact.geoms.each_ref().map(|geom| owners[&**geom]);
        [a.min(b), a.max(b)]
    };
    let is_on_floor = |contact: &&Contact| has_floor && contact.geoms.iter().any(|geom| geom == FLOOR);
    let within = neutral.iter().chain(&contacts).filter(|contact| !is_on_floor(contact));
    let overlaps = within.filter(|contact| contact.distance < -OVERLAP || share_a_joint(model, bodies(contact)));
    exclude(&mut blueprint, model, &overlaps.map(bodies).collect(), warnings);
    let depths = contacts.iter().filter(is_on_floor).map(|contact| (bodies(contact)[1], -contact.distance));
    lift(&mut blueprint, model, depths.filter(|(_, depth)| *depth > OVERLAP), warnings);
    give_inertia(&mut blueprint, &draft, warnings);

    let mut scene = blueprint.build()?;
    finish(&mut scene);
    Ok(scene)
}

/// A blueprint cannot hold a negative moment of inertia. Returns the moments of each link that has one, to be put
/// back in the parameters.
fn take_negative_moments(blueprint: &mut Blueprint, warnings: &mut Vec<String>) -> HashMap<String, Vector3<f64>> {
    let mut taken = HashMap::new();
    for body in &mut blueprint.bodies {
        let Some(inertial) = &mut body.inertial else { continue };
        let moments = Vector3::from_column_slice(&inertial.inertia[..3]);
        if moments.min() < 0.0 {
            inertial.inertia[..3].iter_mut().for_each(|moment| *moment = moment.max(0.0));
            let (place, name) = (body.place.as_deref().unwrap_or_default(), &body.name);
            warnings.push(format!("{place}: link `{name}` has a negative moment of inertia; it is kept as written."));
            taken.insert(name.clone(), moments);
        }
    }
    taken
}

/// Whether the second body is hinged to the first or slides on it. If they are flush they would rub.
fn share_a_joint(model: &Model, [first, second]: [usize; 2]) -> bool {
    let moving = &model.bodies[model.bodies[second].weld];
    model.bodies[moving.parent].weld == model.bodies[first].weld
        && matches!(model.joints[moving.joints.clone()], [ref only] if only.kind != JointKind::Free)
}

fn exclude(blueprint: &mut Blueprint, model: &Model, pairs: &BTreeSet<[usize; 2]>, warnings: &mut Vec<String>) {
    let names = || pairs.iter().map(|pair| pair.map(|body| &model.bodies[body].name));
    blueprint.excludes.extend(names().map(|[a, b]| Exclude::new(a, b)));
    if !pairs.is_empty() {
        let list = Vec::from_iter(names().map(|[a, b]| format!("`{a}` and `{b}`"))).join(", ");
        warnings.push(format!("These links overlap in the neutral pose, so they do not collide: {list}."));
    }
}

/// Raises all the free bodies together until none is in the floor. `depths` holds bodies with their depth in it.
fn lift(
    blueprint: &mut Blueprint,
    model: &Model,
    depths: impl Iterator<Item = (usize, f64)>,
    warnings: &mut Vec<String>,
) {
    let (mut height, mut stuck) = (0.0_f64, BTreeSet::new());
    for (body, depth) in depths {
        if model.bodies[body].tree.is_some_and(|tree| model.free_joint(model.trees[tree].bodies.start).is_some()) {
            height = height.max(depth);
        } else {
            stuck.insert(body);
        }
    }
    if height > 0.0 {
        let free = blueprint.bodies.iter_mut().filter(|body| body.joints.iter().any(|one| one.kind == JointKind::Free));
        free.for_each(|body| body.pos[2] += height);
        warnings.push(format!("The robot would start in the floor, so it is lifted by {height:.4} m to stand on it."));
    }
    if !stuck.is_empty() {
        let list = Vec::from_iter(stuck.iter().map(|&body| format!("`{}`", model.bodies[body].name))).join(", ");
        warnings.push(format!(
            "These links start in the floor: {list}. Give --floating to stand the robot on it, or set its joints."
        ));
    }
}

/// Gives a little armature to each joint that nothing resists, such as a hinge with only a point mass on its axis.
///
/// Eliminating the mass matrix from the leaves gives as pivots the inertia that each velocity feels while the joints
/// behind it are free.
fn give_inertia(blueprint: &mut Blueprint, draft: &Scene, warnings: &mut Vec<String>) {
    let (model, mut mass) = (&draft.model, draft.mass_matrix());
    let mut scales = mass.diag().mapv(f64::abs);
    let ancestors = |dof: usize| std::iter::successors(model.dofs[dof].parent, |&dof| model.dofs[dof].parent);
    let (mut empty, mut negative) = (BTreeSet::new(), BTreeSet::new());
    for k in (0..model.nv()).rev() {
        let mut pivot = mass[[k, k]];
        if pivot.abs() <= ROUNDING.max(NEGLIGIBLE_SHARE * scales[k]) {
            pivot = LEAST_INERTIA;
            empty.insert(&model.joints[model.dofs[k].joint].name);
        } else if pivot < 0.0 {
            negative.insert(&model.joints[model.dofs[k].joint].name);
        }
        for i in ancestors(k) {
            scales[i] = scales[i].max(scales[k]);
            for j in [i].into_iter().chain(ancestors(i)) {
                mass[[i, j]] -= mass[[k, i]] * mass[[k, j]] / pivot;
            }
        }
    }
    // The motion that nothing resists may lie mostly in the joints behind, as in a neck that carries a point mass.
    let name = |dof: usize| &model.joints[model.dofs[dof].joint].name;
    let behind = (0..model.nv()).filter(|&dof| ancestors(dof).any(|above| empty.contains(name(above))));
    let behind: BTreeSet<_> = behind.map(name).collect();
    for joint in blueprint.bodies.iter_mut().flat_map(|body| &mut body.joints) {
        if empty.contains(&joint.name) || behind.contains(&joint.name) {
            joint.armature = LEAST_INERTIA;
        }
        let start = format!("{}: joint `{}`", joint.place.as_deref().unwrap_or_default(), joint.name);
        if empty.contains(&joint.name) {
            let remedy = format!("it and the joints behind it get an armature of {LEAST_INERTIA:e}");
            warnings.push(format!("{start} moves no inertia, so {remedy}."));
        } else if negative.contains(&joint.name) {
            warnings.push(format!("{start} moves a negative inertia, so a run may fail; correct the links behind it."));
        }
    }
}
