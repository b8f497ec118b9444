//! The compiled model: flat arrays with parents before children, which never change.

use std::hash::Hash;
use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use nalgebra::{Matrix3, Vector3};

use super::mechanism::{ActuatorLayout, EqualityLayout, TendonLayout};
use super::sensor::{SensorLayout, Taps};
use super::{Blueprint, JointKind, Shape};
use crate::math::rotation::Quat;

/// The structure of a scene: what is joined to what, and which shapes may touch.
///
/// It is checked once and never changes. The numbers that can change are in [`Params`](super::Params).
#[derive(Clone, Debug)]
pub struct Model {
    /// What it was compiled from, with the bodies in the order used here.
    pub(crate) blueprint: Arc<Blueprint>,
    /// The world, then the bodies depth first.
    pub(crate) bodies: Vec<BodyLayout>,
    pub(crate) joints: Vec<JointLayout>,
    pub(crate) geoms: Vec<GeomLayout>,
    pub(crate) sites: Vec<SiteLayout>,
    pub(crate) actuators: Vec<ActuatorLayout>,
    pub(crate) tendons: Vec<TendonLayout>,
    pub(crate) equalities: Vec<EqualityLayout>,
    pub(crate) sensors: Vec<SensorLayout>,
    pub(crate) taps: Taps,
    /// The number of actuators with an activation.
    pub(crate) activations: usize,
    /// The mocap bodies.
    pub(crate) mocaps: Vec<usize>,
    pub(crate) links: Vec<Link>,
    pub(crate) dofs: Vec<Dof>,
    pub(crate) trees: Vec<Tree>,
    /// The velocities of each node, the unit of the block-sparse factorisation: at most six, from one tree.
    pub(crate) nodes: Vec<Range<usize>>,
    /// The bodies in no tree, the world first.
    pub(crate) fixed_bodies: Vec<usize>,
    /// The positions at which every body is as it was written.
    pub(crate) rest_qpos: Vec<f64>,
    /// The geoms of each written pair with its index in the blueprint. Sorted, lower geom first.
    pub(crate) pairs: Vec<([usize; 2], usize)>,
    /// The bodies of each exclude. Sorted, lower body first.
    pub(crate) excludes: Vec<[usize; 2]>,
    /// The [`outline`](Self::outline)'s hash, by which a quantity knows its model.
    pub(crate) fingerprint: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct BodyLayout {
    pub name: String,
    pub parent: usize,
    /// The orientation in the parent's frame, unless it is the identity.
    pub turn: Option<Quat<f64>>,
    pub joints: Range<usize>,
    pub geoms: Range<usize>,
    /// One past its last descendant.
    pub subtree_end: usize,
    /// The nearest body with a joint, itself included, going towards the world; else the world.
    pub weld: usize,
    /// The link that it moves with.
    pub link: Option<usize>,
    pub tree: Option<usize>,
    /// The place among the mocap bodies of the one that it is, or that it descends from.
    pub carrier: Option<usize>,
    pub gravcomp: f64,
    /// Its principal axes as written, if there is a fluid to drag on it.
    pub drag_axes: Option<Matrix3<f64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct JointLayout {
    pub name: String,
    pub kind: JointKind,
    pub body: usize,
    /// The point that it turns about, in the body's frame, unless that is the origin.
    pub anchor: Option<Vector3<f64>>,
    /// A unit vector in the body's frame.
    pub axis: Vector3<f64>,
    pub qpos: Range<usize>,
    pub dofs: Range<usize>,
    pub reference: f64,
    pub spring_reference: f64,
    /// As written, and infinite if it has none.
    pub range: [f64; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct GeomLayout {
    pub name: String,
    /// The kind of shape. Its size as written stands here; the size in use is a parameter.
    pub shape: Shape,
    pub body: usize,
    pub pos: Vector3<f64>,
    /// The orientation in the body's frame, unless it is the identity.
    pub turn: Option<Matrix3<f64>>,
    pub condim: u8,
    pub priority: i32,
    pub contype: u32,
    pub conaffinity: u32,
    /// Whether it may touch anything: it has a mask, or is in a written pair.
    pub collides: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SiteLayout {
    pub name: String,
    pub body: usize,
    pub pos: Vector3<f64>,
    pub turn: Quat<f64>,
}

/// The frame after one elementary motion, in which that motion's axes are fixed.
///
/// Every joint is one link, except a free joint: a translation, then a rotation.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub parent: Option<usize>,
    pub dofs: Range<usize>,
    /// Whether a body moves with it, as none does with those between the joints of one body.
    pub has_body: bool,
}

/// One velocity.
#[derive(Clone, Debug)]
pub(crate) struct Dof {
    /// The velocity before it on the way to the world.
    pub parent: Option<usize>,
    pub joint: usize,
    pub link: usize,
    pub tree: usize,
    pub node: usize,
    /// Its place within the node.
    pub slot: usize,
    /// Its place among the tree's nodes, when each is padded to full width.
    pub padded: usize,
    /// A bit for each slot of its node that is on its way to the world, its own too.
    pub lineage: u8,
    /// The first velocity on that way which is in another node.
    pub outer: Option<usize>,
}

/// A moving body whose parent is fixed, with all its descendants. Each range is contiguous.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    pub bodies: Range<usize>,
    pub joints: Range<usize>,
    pub geoms: Range<usize>,
    pub links: Range<usize>,
    pub qpos: Range<usize>,
    pub dofs: Range<usize>,
    pub nodes: Range<usize>,
    /// The most nodes on a way to the world.
    pub depth: usize,
    /// Whether its root has a free joint, whose six velocities are then its first node.
    pub is_floating: bool,
    /// The actuators on a single one of its velocities.
    pub actuators: Vec<usize>,
}

impl Tree {
    /// Whether it has several joints, so that its mass matrix changes with its pose.
    #[inline]
    pub fn is_chain(&self) -> bool {
        self.joints.len() > 1
    }

    /// Whether it is one rigid body on a free joint.
    #[inline]
    pub fn is_free_body(&self) -> bool {
        self.is_floating && !self.is_chain()
    }
}

/// The kinds of thing that have names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Body,
    Site,
    Geom,
    Joint,
    Actuator,
    Tendon,
    Sensor,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Body, Self::Site, Self::Geom, Self::Joint, Self::Actuator, Self::Tendon, Self::Sensor];

    pub fn word(self) -> &'static str {
        match self {
            Self::Body => "body",
            Self::Site => "site",
            Self::Geom => "geom",
            Self::Joint => "joint",
            Self::Actuator => "actuator",
            Self::Tendon => "tendon",
            Self::Sensor => "sensor",
        }
    }
}

impl Model {
    /// The most velocities for which a dense matrix is made: a Jacobian then takes 1.2 GB.
    pub(crate) const MOST_DENSE: usize = 6000;

    /// The number of positions.
    pub fn nq(&self) -> usize {
        self.rest_qpos.len()
    }

    /// The number of velocities.
    pub fn nv(&self) -> usize {
        self.dofs.len()
    }

    /// The number of controls.
    pub fn nu(&self) -> usize {
        self.actuators.len()
    }

    /// The number of activations.
    pub fn na(&self) -> usize {
        self.activations
    }

    /// All that decides which thing a name stands for. A copy of a scene with other numbers has the same.
    pub(super) fn outline(&self) -> impl Hash {
        let names = Kind::ALL.map(|kind| Vec::from_iter(self.names(kind)));
        let bodies = Vec::from_iter(self.bodies.iter().map(|own| (own.parent, own.joints.clone(), own.geoms.clone())));
        let senses = Vec::from_iter(self.blueprint.sensors.iter().map(|own| own.sense));
        (names, bodies, senses, Vec::from_iter(self.joints.iter().map(|own| discriminant(&own.kind))))
    }

    /// Whether a fluid drags on the bodies.
    pub(crate) fn has_fluid(&self) -> bool {
        self.blueprint.density > 0.0 || self.blueprint.viscosity > 0.0
    }

    /// A body's place among the mocap bodies, if it is one.
    pub(crate) fn mocap(&self, body: usize) -> Option<usize> {
        self.bodies[body].carrier.filter(|&mocap| self.mocaps[mocap] == body)
    }

    pub(crate) fn is_mocap(&self, body: usize) -> bool {
        self.mocap(body).is_some()
    }

    /// The name of the joint behind each velocity.
    pub fn dof_names(&self) -> Vec<String> {
        self.dofs.iter().map(|dof| self.plain_name(Kind::Joint, dof.joint)).collect()
    }

    /// The names of all things of one kind, empty where there is none.
    pub(crate) fn names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        (0..).map_while(move |index| self.name(kind, index))
    }

    pub(crate) fn name(&self, kind: Kind, index: usize) -> Option<&str> {
        Some(match kind {
            Kind::Body => &self.bodies.get(index)?.name,
            Kind::Site => &self.sites.get(index)?.name,
            Kind::Geom => &self.geoms.get(index)?.name,
            Kind::Joint => &self.joints.get(index)?.name,
            Kind::Actuator => &self.blueprint.actuators.get(index)?.name,
            Kind::Tendon => &self.blueprint.tendons.get(index)?.name,
            Kind::Sensor => &self.blueprint.sensors.get(index)?.name,
        })
    }

    /// A thing's name, or `kind:INDEX` if it has none.
    pub(crate) fn plain_name(&self, kind: Kind, index: usize) -> String {
        match self.name(kind, index) {
            Some(name) if !name.is_empty() => name.to_owned(),
            _ => format!("{}:{index}", kind.word()),
        }
    }

    /// The free joint of a body, if it has one.
    pub(crate) fn free_joint(&self, body: usize) -> Option<&JointLayout> {
        self.joints[self.bodies[body].joints.clone()].first().filter(|joint| joint.kind == JointKind::Free)
    }

    /// The last velocity that moves a body. The others follow by [`Dof::parent`].
    pub(crate) fn last_dof(&self, body: usize) -> Option<usize> {
        self.bodies[body].link.map(|link| self.links[link].dofs.end - 1)
    }

    /// The actuators that act on one velocity alone.
    pub(crate) fn actuators_on(&self, dof: usize) -> impl Iterator<Item = usize> {
        self.trees[self.dofs[dof].tree]
            .actuators
            .iter()
            .copied()
            .filter(move |&own| self.actuators[own].dof == Some(dof))
    }

    /// The tree that moves a geom.
    pub(crate) fn geom_tree(&self, geom: usize) -> Option<usize> {
        self.bodies[self.geoms[geom].body].tree
    }
}

impl JointLayout {
    /// For a ball or free joint, the first of the three velocities that turn its quaternion.
    #[inline]
    pub fn turning_dofs(&self) -> Option<usize> {
        (self.dofs.len() > 1).then(|| self.dofs.end - 3)
    }
}
