//! Bounds how fast things can close, and finds the constraints that are within reach.

use std::ops::Range;

use rayon::prelude::*;

use super::{Found, Runner, TOUCHING, entries_of};
use crate::collision::{Point, Solid, collide, skims};
use crate::contact::impact::SLOW;
use crate::math::vector::{apply_transposed, column};
use crate::math::wide::widely;
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};
use crate::model::surface::Property;
use crate::sim::rows::{Firmness, Row, SMOOTHING_RANGE, STANDARD_GRAVITY, Subject};
use crate::sim::stage::World;

/// The share by which a speed may grow within a step before contacts have to be sought again.
const SPEED_SLACK: f64 = 0.25;

/// Overlap that is never worth a shift, as a share of `g h²`. Closing it by velocity costs far less energy than
/// the integrator's own bound.
const SLOP: f64 = 1e-3;

/// How far a contact point may move, as a share of the smaller shape's inner radius, and still be the same one.
const SAME_POINT: f32 = 0.05;

/// The pairs that make it worth waking a thread.
const PAIRS_FOR_A_TASK: usize = 96;

/// The constraints that a search found, with its scratch.
#[derive(Clone, Debug, Default)]
pub(super) struct Probe {
    points: Vec<Point>,
    pub found: Vec<Found>,
}

impl Probe {
    /// The least gap of the one origin that was probed. A pair that skims has no constraint, but may turn and meet.
    pub fn clearance(&self) -> Option<f64> {
        let gaps = self.found.iter().map(|found| found.gap);
        gaps.chain(self.points.iter().map(|point| point.touch.gap)).reduce(f64::min)
    }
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

impl Runner {
    /// Places a tree and bounds the motion of its geoms.
    pub(super) fn survey(&mut self, world: World<f64>, tree: usize) {
        let World { model, params, .. } = world;
        self.stage.place_moving(world, tree);
        let slack = 2.0 * params.gravity.norm() * params.timestep + SLOW + self.surprises[tree];
        self.bound_travels(model, model.trees[tree].geoms.clone(), slack);
    }

    /// Places what the mocap bodies carry at mid-step, and bounds the motion of its geoms.
    pub(super) fn survey_carried(&mut self, world: World<f64>) {
        let model = world.model;
        self.stage.set_clock(world, 0.5 * world.params.timestep);
        let carried = model.mocaps.iter().flat_map(|&body| &model.bodies[body..model.bodies[body].subtree_end]);
        carried.filter(|body| body.tree.is_none()).for_each(|body| self.bound_travels(model, body.geoms.clone(), 0.0));
    }

    #[inline]
    fn bound_travels(&mut self, model: &Model, geoms: Range<usize>, slack: f64) {
        for geom in geoms.filter(|&geom| model.geoms[geom].collides) {
            let solid = Solid::new(model, &self.stage.frames, geom);
            let motion = self.stage.kinematics.motion_at(model, model.geoms[geom].body, &solid.frame.pos);
            let travel = &mut self.travels[geom];
            travel.radius = solid.spin_radius();
            let (speed, spin) = (motion.linear.norm(), motion.angular.norm() * travel.radius);
            (travel.velocity, travel.spread) = (motion.linear, spin + SPEED_SLACK * (speed + spin) + slack);
            travel.needed = travel.needed.max(speed + travel.spread);
        }
    }

    /// Widens a tree's bounds if its new velocity is outside them, and returns whether it was.
    pub(super) fn widen_bounds(&mut self, world: World<f64>, tree: usize) -> bool {
        let model = world.model;
        self.stage.kinematics.update_twists(model, &model.trees[tree], &self.stage.qvel);
        let mut excess = 0.0_f64;
        for geom in model.trees[tree].geoms.clone().filter(|&geom| model.geoms[geom].collides) {
            let travel = &self.travels[geom];
            let motion = self.stage.kinematics.motion_at(model, model.geoms[geom].body, &self.stage.frames[geom].pos);
            let change = (motion.linear - travel.velocity).norm() + motion.angular.norm() * travel.radius;
            if change - travel.spread > excess {
                excess = change - travel.spread;
            }
        }
        if excess > 0.0 {
            let extra = excess * (1.0 + SPEED_SLACK);
            self.surprises[tree] += extra;
            for travel in &mut self.travels[model.trees[tree].geoms.clone()] {
                travel.spread += extra;
                travel.needed = travel.needed.max(travel.velocity.norm() + travel.spread);
            }
        }
        excess > 0.0
    }

    #[inline]
    pub(super) fn approach(&self, world: World<f64>, origin: Origin) -> Approach {
        let Origin::Contact(a, b) = origin else { return self.approach_of_lines(world, origin) };
        let solids = [a, b].map(|geom| Solid::new(world.model, &self.stage.frames, geom as usize));
        let (a, b) = (&self.travels[a as usize], &self.travels[b as usize]);
        let (relative, plane) = (b.velocity - a.velocity, solids.iter().find(|solid| solid.is_plane()));
        let along = plane.map_or_else(|| relative.norm(), |plane| relative.dot(&column(&plane.frame.rot, 2)).abs());
        let (speed, depth) = (along + a.spread + b.spread, 0.5 * (solids[0].inner_radius() + solids[1].inner_radius()));
        Approach { speed, depth, is_swift: plane.is_none() && speed * world.params.timestep > depth }
    }

    /// The range within which a constraint can matter to a kick (m).
    #[inline]
    pub(super) fn margin(world: World<f64>, approach: Approach) -> f64 {
        (approach.speed * world.params.timestep + TOUCHING).max(SMOOTHING_RANGE * world.params.smoothing)
    }

    /// Writes to `probe` the constraints of one origin whose gap is at most `margin`. Its trees must be placed,
    /// with their twists.
    pub(super) fn probe(&mut self, world: World<f64>, origin: Origin, margin: f64) {
        let mut probe = std::mem::take(&mut self.probe);
        probe.found.clear();
        probe.points.clear();
        self.probe_into(world, origin, margin, &mut probe);
        self.probe = probe;
    }

    /// Whether two placed geoms are at most `distance` apart.
    pub(super) fn is_within(&mut self, world: World<f64>, geoms: [usize; 2], distance: f64) -> bool {
        let [a, b] = geoms.map(|geom| Solid::new(world.model, &self.stage.frames, geom));
        self.probe.points.clear();
        collide(&a, &b, distance, &mut self.probe.points);
        !self.probe.points.is_empty()
    }

    /// Writes to `found`, in order, the constraints of a group that are within the range of a kick.
    pub(super) fn probe_group(&mut self, world: World<f64>, origins: &[Origin]) {
        self.approaches.clear();
        for &origin in origins {
            self.approaches.push(self.approach(world, origin));
        }
        let is_shared = origins.len() > 2 * PAIRS_FOR_A_TASK && rayon::current_num_threads() > 1;
        let share = if is_shared { PAIRS_FOR_A_TASK } else { origins.len().max(1) };
        let (mut probes, tasks) = (std::mem::take(&mut self.probes), origins.len().div_ceil(share).max(1));
        probes.resize_with(probes.len().max(tasks), Probe::default);
        std::mem::swap(&mut probes[0].found, &mut self.found);
        let task = |(task, probe): (usize, &mut Probe)| {
            probe.found.clear();
            for (&origin, &approach) in origins.iter().zip(&self.approaches).skip(task * share).take(share) {
                self.probe_into(world, origin, Self::margin(world, approach), probe);
            }
        };
        if is_shared {
            probes[..tasks].par_iter_mut().enumerate().for_each(task);
        } else {
            task((0, &mut probes[0]));
        }
        std::mem::swap(&mut probes[0].found, &mut self.found);
        probes[1..tasks].iter().for_each(|probe| self.found.extend_from_slice(&probe.found));
        self.probes = probes;
    }

    fn probe_into(&self, world: World<f64>, origin: Origin, margin: f64, probe: &mut Probe) {
        widely!(self.append_found(world, origin, margin, probe));
    }

    #[inline(always)]
    fn append_found(&self, world: World<f64>, origin: Origin, margin: f64, Probe { points, found }: &mut Probe) {
        let (World { model, params, .. }, Origin::Contact(a, b)) = (world, origin) else {
            return self.probe_lines(world, origin, margin, found);
        };
        let geoms @ [a, b] = [a as usize, b as usize];
        let solids = geoms.map(|geom| Solid::new(model, &self.stage.frames, geom));
        points.clear();
        collide(&solids[0], &solids[1], margin, points);
        if points.is_empty() {
            return;
        }
        let is_compliant = params.surfaces.of_pair(model, Property::ContactStiffness, a, b) > 0.0;
        let has_restitution = params.surfaces.of_pair(model, Property::Restitution, a, b) > 0.0;
        let smaller = Solid::smaller(&solids);
        let known = &self.loads[entries_of(&self.loads, origin)];
        let (kinematics, first) = (&self.stage.kinematics, points[0].touch.point);
        let relative = kinematics.motion_at(model, model.geoms[b].body, &first)
            - kinematics.motion_at(model, model.geoms[a].body, &first);
        let relative_velocity = |point: &Point| relative.velocity_at(&(point.touch.point - first));
        let closest = points.iter().filter(|_| known.is_empty()).min_by(|a, b| a.touch.gap.total_cmp(&b.touch.gap));
        if let Some(point) = closest {
            let (touch, velocity, h) = (&point.touch, relative_velocity(point), params.timestep);
            let is_closing = touch.gap.max(0.0) + 2.0 * h * touch.normal.dot(&velocity) < 0.0;
            if is_closing
                && skims(&solids, &touch.normal, -2.0 * slop(h)..=SLOW * h, |axis| axis.dot(&velocity) >= -SLOW)
            {
                return;
            }
        }
        let same_point = SAME_POINT * smaller.inner_radius() as f32;
        for point in points.iter() {
            let touch = &point.touch;
            let speed = touch.normal.dot(&relative_velocity(point));
            let local = apply_transposed(&smaller.frame.rot, &(touch.point - smaller.frame.pos)).map(|x| x as f32);
            let is_orphan = |entry: &&Remembered| points.iter().all(|other| other.id != entry.feature);
            let is_near = |entry: &&Remembered| (nalgebra::Vector3::from(entry.point) - local).amax() < same_point;
            let last = known.iter().find(|entry| entry.feature == point.id);
            let last = last.or_else(|| known.iter().filter(is_near).find(is_orphan));
            let (impulse, sag, held) = last.map_or(([0.0; 6], 0.0, false), |last| (last.impulse, last.sag, last.held));
            // Smoothing would absorb the whole of a bounce.
            let is_bouncing = has_restitution && speed.abs() > SLOW;
            let firmness = match () {
                () if is_compliant => Firmness::Compliant,
                () if touch.gap < SMOOTHING_RANGE * params.smoothing && params.smoothing > 0.0 && !is_bouncing => {
                    Firmness::Smoothed
                }
                () => Firmness::Rigid,
            };
            found.push(Found {
                row: Row {
                    subject: Subject::Contact { geoms, feature: point.feature, downward: touch.normal.z < 0.0 },
                    firmness,
                    held,
                    allowance: slop(params.timestep) + sag,
                },
                memory: Remembered {
                    origin,
                    feature: point.id,
                    point: local.into(),
                    impulse,
                    sag,
                    held,
                    slipping: false,
                },
                gap: touch.gap,
                speed,
                is_fast: !is_compliant && !held && speed < -SLOW,
                has_restitution,
            });
        }
    }
}

/// The overlap (m) that is never worth a shift.
pub(super) fn slop(timestep: f64) -> f64 {
    SLOP * STANDARD_GRAVITY * timestep * timestep
}
