//! Turns a blueprint into a model.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use nalgebra::Vector3;

use super::layout::{BodyLayout, Dof, GeomLayout, JointLayout, Link, SiteLayout, Tree};
use super::{Blueprint, Body, BodyId, Joint, JointKind, Model, Params, State, pairs, validate};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::Result;
use crate::math::block::WIDTH;
use crate::math::rotation::Quat;

/// A model with its parameters and start state: all that a run begins from.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Scene {
    /// The structure.
    pub model: Model,
    /// The numbers that stay fixed during a run.
    pub params: Params,
    /// The start.
    pub state: State,
    /// What was ignored or mended on the way here, as sentences.
    pub warnings: Vec<String>,
}

impl Scene {
    /// Its [`warnings`](Self::warnings), each with its code.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        Code::Scene.each(&self.warnings)
    }
}

impl Blueprint {
    /// Checks the blueprint and compiles it.
    pub fn build(mut self) -> Result<Scene> {
        let mut warnings = Vec::new();
        validate::blueprint(&self, &mut warnings)?;
        self.bodies = depth_first(self.bodies);
        let mut model = lay_out(Arc::new(self));
        pairs::resolve(&mut model)?;
        super::mechanism::resolve(&mut model)?;
        super::sensor::resolve(&mut model)?;
        model.fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one(model.outline());
        let (params, state) = (Params::new(&model), State::new(&model));
        validate::model(&model, &params)?;
        Ok(Scene { model, params, state, warnings })
    }
}

/// Reorders bodies so that each subtree is contiguous.
fn depth_first(bodies: Vec<Body>) -> Vec<Body> {
    let mut children = vec![Vec::new(); bodies.len()];
    for (index, body) in bodies.iter().enumerate().skip(1) {
        children[body.parent.0].push(index);
    }
    let mut bodies: Vec<Option<Body>> = bodies.into_iter().map(Some).collect();
    let (mut ordered, mut pending) = (Vec::new(), vec![(0, BodyId::WORLD)]);
    while let Some((index, parent)) = pending.pop() {
        pending.extend(children[index].iter().rev().map(|&child| (child, BodyId(ordered.len()))));
        ordered.extend(bodies[index].take().map(|body| Body { parent, ..body }));
    }
    ordered
}

/// A unit quaternion, unless it is the identity.
fn turn(quat: &[f64; 4]) -> Option<Quat<f64>> {
    Some(Quat::read(quat).normalized()).filter(|turn| *turn != Quat::identity())
}

fn lay_out(blueprint: Arc<Blueprint>) -> Model {
    let mut model = Model {
        blueprint: Arc::clone(&blueprint),
        bodies: Vec::new(),
        joints: Vec::new(),
        geoms: Vec::new(),
        sites: Vec::new(),
        actuators: Vec::new(),
        tendons: Vec::new(),
        equalities: Vec::new(),
        sensors: Vec::new(),
        taps: Default::default(),
        activations: 0,
        mocaps: Vec::new(),
        links: Vec::new(),
        dofs: Vec::new(),
        trees: Vec::new(),
        nodes: Vec::new(),
        fixed_bodies: Vec::new(),
        rest_qpos: Vec::new(),
        pairs: Vec::new(),
        excludes: Vec::new(),
        fingerprint: 0,
    };
    for body in &blueprint.bodies {
        add_body(&mut model, body);
    }
    for index in (1..model.bodies.len()).rev() {
        let BodyLayout { parent, subtree_end, .. } = model.bodies[index];
        model.bodies[parent].subtree_end = model.bodies[parent].subtree_end.max(subtree_end);
    }
    divide_into_nodes(&mut model);
    model
}

fn add_body(model: &mut Model, body: &Body) {
    let index = model.bodies.len();
    let parent = model.bodies.get(body.parent.0);
    let (mut link, mut tree, weld) = parent.map_or((None, None, 0), |parent| (parent.link, parent.tree, parent.weld));
    let carrier = if body.mocap { Some(model.mocaps.len()) } else { parent.and_then(|parent| parent.carrier) };
    model.mocaps.extend(body.mocap.then_some(index));
    let (first_joint, first_geom) = (model.joints.len(), model.geoms.len());
    if tree.is_none() && !body.joints.is_empty() {
        let empty = |start: usize| -> Range<usize> { start..start };
        tree = Some(model.trees.len());
        model.trees.push(Tree {
            bodies: empty(index),
            joints: empty(first_joint),
            geoms: empty(first_geom),
            links: empty(model.links.len()),
            qpos: empty(model.nq()),
            dofs: empty(model.nv()),
            nodes: empty(0),
            depth: 0,
            is_floating: body.joints[0].kind == JointKind::Free,
            actuators: Vec::new(),
        });
    }
    for joint in &body.joints {
        link = add_joint(model, body, joint, link);
    }
    if let Some(link) = link {
        model.links[link].has_body = true;
    }
    model.geoms.extend(body.geoms.iter().map(|geom| GeomLayout {
        name: geom.name.clone(),
        shape: geom.shape.clone(),
        body: index,
        pos: geom.pos.into(),
        turn: turn(&geom.quat).map(|turn| turn.matrix()),
        condim: geom.condim,
        priority: geom.priority,
        contype: geom.contype,
        conaffinity: geom.conaffinity,
        collides: model.blueprint.contact && geom.contype | geom.conaffinity != 0,
    }));
    model.sites.extend(body.sites.iter().map(|site| SiteLayout {
        name: site.name.clone(),
        body: index,
        pos: site.pos.into(),
        turn: Quat::read(&site.quat).normalized(),
    }));
    model.bodies.push(BodyLayout {
        name: body.name.clone(),
        parent: body.parent.0,
        turn: turn(&body.quat),
        joints: first_joint..model.joints.len(),
        geoms: first_geom..model.geoms.len(),
        subtree_end: index + 1,
        weld: if body.joints.is_empty() && !body.mocap { weld } else { index },
        link,
        tree,
        carrier,
        gravcomp: body.gravcomp,
        drag_axes: (model.has_fluid() && tree.is_some()).then(|| body.effective_inertial().principal_axes()),
    });
    let Some(tree) = tree else { return model.fixed_bodies.push(index) };
    let tree = &mut model.trees[tree];
    (tree.bodies.end, tree.joints.end, tree.geoms.end) = (index + 1, model.joints.len(), model.geoms.len());
    (tree.links.end, tree.qpos.end, tree.dofs.end) = (model.links.len(), model.rest_qpos.len(), model.dofs.len());
}

/// Adds a joint after the link `parent`, and returns its last link.
fn add_joint(model: &mut Model, body: &Body, joint: &Joint, mut parent: Option<usize>) -> Option<usize> {
    let (first_qpos, first_dof) = (model.nq(), model.nv());
    let (rest, link_sizes): (Vec<f64>, &[usize]) = match joint.kind {
        JointKind::Free => ([&body.pos[..], &Quat::read(&body.quat).normalized().to_array()].concat(), &[3, 3]),
        JointKind::Ball => (Quat::identity().to_array().to_vec(), &[3]),
        JointKind::Hinge | JointKind::Slide => (vec![joint.reference], &[1]),
    };
    model.rest_qpos.extend(rest);
    for size in link_sizes {
        let (link, dofs) = (model.links.len(), model.nv()..model.nv() + size);
        let mut previous = parent.map(|parent| model.links[parent].dofs.end - 1);
        for dof in dofs.clone() {
            model.dofs.push(Dof {
                parent: previous.replace(dof),
                joint: model.joints.len(),
                link,
                tree: model.trees.len() - 1,
                node: 0,
                slot: 0,
                padded: 0,
                lineage: 0,
                outer: None,
            });
        }
        model.links.push(Link { parent: parent.replace(link), dofs, has_body: false });
    }
    model.joints.push(JointLayout {
        name: joint.name.clone(),
        kind: joint.kind,
        body: model.bodies.len(),
        anchor: (joint.pos != [0.0; 3]).then(|| joint.pos.into()),
        axis: Vector3::from(joint.axis).try_normalize(0.0).unwrap_or_else(Vector3::z),
        qpos: first_qpos..model.nq(),
        dofs: first_dof..model.nv(),
        reference: joint.reference,
        spring_reference: joint.spring_reference,
        range: joint.range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]),
    });
    parent
}

/// Cuts each tree's velocities into nodes. A branch that does not fit in what is left of a node starts a new
/// one, so that the blocks follow the tree's sparsity.
fn divide_into_nodes(model: &mut Model) {
    let mut subtree_sizes = vec![1; model.nv()];
    for (index, dof) in model.dofs.iter().enumerate().rev() {
        if let Some(parent) = dof.parent {
            subtree_sizes[parent] += subtree_sizes[index];
        }
    }
    let mut depths = vec![0; model.nv()];
    for tree in &mut model.trees {
        let (first_node, mut filled) = (model.nodes.len(), WIDTH);
        for index in tree.dofs.clone() {
            let parent = model.dofs[index].parent.map(|parent| model.dofs[parent].clone());
            let dof = &mut model.dofs[index];
            let starts_branch = dof.parent.is_none_or(|parent| parent + 1 != index);
            if filled == WIDTH || starts_branch && filled + subtree_sizes[index] > WIDTH {
                model.nodes.push(index..index);
                filled = 0;
            }
            (dof.node, dof.slot) = (model.nodes.len() - 1, filled);
            dof.padded = (dof.node - first_node) * WIDTH + filled;
            let (lineage, outer) = match parent {
                Some(parent) if parent.node == dof.node => (parent.lineage, parent.outer),
                _ => (0, dof.parent),
            };
            (dof.lineage, dof.outer) = (lineage | 1 << filled, outer);
            depths[index] = 1 + outer.map_or(0, |outer| depths[outer]);
            tree.depth = tree.depth.max(depths[index]);
            model.nodes[dof.node].end = index + 1;
            filled += 1;
        }
        tree.nodes = first_node..model.nodes.len();
    }
}
