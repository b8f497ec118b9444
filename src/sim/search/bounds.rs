//! Bounds on how fast things can move within a step. They say which constraints to look at, and are checked after each
//! kick.

use std::ops::Range;

use nalgebra::Vector3;

use super::{TOUCHING, trees_of};
use crate::collision::Solid;
use crate::contact::impact::SLOW;
use crate::math::vector::column;
use crate::model::Model;
use crate::model::mechanism::Line;
use crate::model::memory::Origin;
use crate::sim::stage::{Stage, World};

/// The share by which a speed may grow within a step before constraints have to be sought again.
pub(super) const GROWTH: f64 = 0.25;

/// How much faster besides (m/s or rad/s) a limit may come to close.
const LIMIT_SLACK: f64 = 0.5;

/// A bound on how a geom moves within a step.
#[derive(Clone, Copy, Debug, Default)]
struct Travel {
    /// Of its origin (m/s).
    velocity: Vector3<f64>,
    /// How fast a unit of spin can move its surface (m).
    radius: f64,
    /// How far the velocity of any point of it may be from that (m/s).
    spread: f64,
    /// The largest bound on the speed of its points that this step has needed (m/s).
    needed: f64,
}

/// How two things may approach within a step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Approach {
    /// A bound on the speed at which any gap between them closes (m/s).
    pub speed: f64,
    /// The overlap (m) up to which their contact points can be trusted.
    pub depth: f64,
    /// Whether they could pass that depth in one step, so that only a sweep can tell what happens.
    pub is_swift: bool,
}

impl Approach {
    /// The range within which a constraint can matter to a kick (m).
    #[inline]
    pub fn margin(self, world: World<f64>) -> f64 {
        (self.speed * world.params.timestep + TOUCHING).max(world.params.least_margin())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Bounds {
    /// For each geom.
    travels: Vec<Travel>,
    /// For each tree, what kicks have added to its bounds in this step (m/s).
    widenings: Vec<f64>,
}

impl Bounds {
    pub fn new(model: &Model) -> Self {
        Self { travels: vec![Travel::default(); model.geoms.len()], widenings: vec![0.0; model.trees.len()] }
    }

    pub fn begin_step(&mut self) {
        self.travels.fill(Travel::default());
        self.widenings.fill(0.0);
    }

    /// For each geom, the greatest speed that this step has had to allow for (m/s).
    pub fn needed(&self) -> impl Iterator<Item = f64> {
        self.travels.iter().map(|travel| travel.needed)
    }

    /// Takes over what `other` knows of a tree.
    pub fn take_tree(&mut self, model: &Model, other: &Self, tree: usize) {
        let geoms = model.trees[tree].geoms.clone();
        self.widenings[tree] = other.widenings[tree];
        self.travels[geoms.clone()].copy_from_slice(&other.travels[geoms]);
    }

    /// Places a tree and bounds the motion of its geoms.
    pub fn measure(&mut self, world: World<f64>, stage: &mut Stage<f64>, tree: usize) {
        let World { model, params, .. } = world;
        stage.place_moving(world, tree);
        let slack = 2.0 * params.gravity.norm() * params.timestep + SLOW + self.widenings[tree];
        self.measure_geoms(model, stage, model.trees[tree].geoms.clone(), slack);
    }

    /// Places what the mocap bodies carry at mid-step, and bounds the motion of its geoms.
    pub fn measure_mocaps(&mut self, world: World<f64>, stage: &mut Stage<f64>) {
        let model = world.model;
        stage.set_clock(world, 0.5 * world.params.timestep);
        let carried = model.mocaps.iter().flat_map(|&body| &model.bodies[body..model.bodies[body].subtree_end]);
        for body in carried.filter(|body| body.tree.is_none()) {
            self.measure_geoms(model, stage, body.geoms.clone(), 0.0);
        }
    }

    #[inline]
    fn measure_geoms(&mut self, model: &Model, stage: &Stage<f64>, geoms: Range<usize>, slack: f64) {
        for geom in geoms.filter(|&geom| model.geoms[geom].collides) {
            let solid = Solid::outline(model, &stage.frames, geom);
            let motion = stage.kinematics.motion_at(model, model.geoms[geom].body, &solid.frame.pos);
            let travel = &mut self.travels[geom];
            travel.radius = solid.spin_radius();
            let (speed, spin) = (motion.linear.norm(), motion.angular.norm() * travel.radius);
            (travel.velocity, travel.spread) = (motion.linear, spin + GROWTH * (speed + spin) + slack);
            travel.needed = travel.needed.max(speed + travel.spread);
        }
    }

    /// Widens the bounds of a tree's geoms if its new twists are outside them, and returns whether they were.
    pub fn widen(&mut self, model: &Model, stage: &Stage<f64>, tree: usize) -> bool {
        let mut excess = 0.0_f64;
        for geom in model.trees[tree].geoms.clone().filter(|&geom| model.geoms[geom].collides) {
            let travel = &self.travels[geom];
            let motion = stage.kinematics.motion_at(model, model.geoms[geom].body, &stage.frames[geom].pos);
            let change = (motion.linear - travel.velocity).norm() + motion.angular.norm() * travel.radius;
            if change - travel.spread > excess {
                excess = change - travel.spread;
            }
        }
        if excess > 0.0 {
            self.widen_by(model, tree, excess * (1.0 + GROWTH));
        }
        excess > 0.0
    }

    pub fn widen_by(&mut self, model: &Model, tree: usize, speed: f64) {
        self.widenings[tree] += speed;
        for travel in &mut self.travels[model.trees[tree].geoms.clone()] {
            travel.spread += speed;
            travel.needed = travel.needed.max(travel.velocity.norm() + travel.spread);
        }
    }

    #[inline]
    pub fn approach(&self, world: World<f64>, stage: &Stage<f64>, origin: Origin) -> Approach {
        let Origin::Contact(a, b) = origin else {
            let bound = |(speed, tree): (f64, usize)| (1.0 + GROWTH) * speed + LIMIT_SLACK + self.widenings[tree];
            let widening = || trees_of(world.model, origin).next().map_or(0.0, |tree| self.widenings[tree]);
            let speed = limit_speed(world, stage, origin).map_or_else(widening, bound);
            return Approach { speed, depth: f64::INFINITY, is_swift: false };
        };
        let solids = [a, b].map(|geom| Solid::outline(world.model, &stage.frames, geom as usize));
        let (a, b) = (&self.travels[a as usize], &self.travels[b as usize]);
        let (relative, plane) = (b.velocity - a.velocity, solids.iter().find(|solid| solid.is_plane()));
        let along = plane.map_or_else(|| relative.norm(), |plane| relative.dot(&column(&plane.frame.rot, 2)).abs());
        let (speed, depth) = (along + a.spread + b.spread, 0.5 * (solids[0].inner_radius() + solids[1].inner_radius()));
        Approach { speed, depth, is_swift: plane.is_none() && speed * world.params.timestep > depth }
    }
}

/// How fast the limits of an origin close at most, with a tree that they act on, if it has any.
pub(super) fn limit_speed(world: World<f64>, stage: &Stage<f64>, origin: Origin) -> Option<(f64, usize)> {
    let model = world.model;
    match origin {
        Origin::Limits(tree) => {
            let own = model.trees[tree as usize].joints.clone();
            let joints = model.joints[own.clone()].iter().zip(&world.params.joints[own]);
            let joints = joints.filter(|(joint, own)| own.is_limited(joint)).map(|(joint, _)| joint);
            let speeds = joints.map(|joint| stage.qvel[joint.dofs.clone()].iter().map(|v| v.abs()).sum());
            Some((speeds.fold(0.0, |most, speed| if speed > most { speed } else { most }), tree as usize))
        }
        Origin::Tendon(index) if model.blueprint.tendons[index as usize].range.is_some() => {
            let speed = stage.gauge(world).value_and_speed(Line::Tendon(index as usize), &stage.qvel).1;
            Some((speed.abs(), model.tendons[index as usize].trees[0]))
        }
        _ => None,
    }
}
