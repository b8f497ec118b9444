//! Records the poses and contacts of a run, in a bounded number of bytes.

use nalgebra::Vector3;
use serde::Serialize;

use super::page::Packed;
use super::shapes::Cast;
use super::strips::{Strips, Watch};
use crate::collision::{Solid, nearest};
use crate::sim::{Stage, World, loads};
use crate::{Model, Params, Scene, State};

/// The frames of one replay: over a minute at the rate of a screen.
const MOST_FRAMES: usize = 5000;

/// The contact points of one frame. The strongest are kept.
const MOST_CONTACTS: usize = 2000;

/// A pair whose mean force over a step is this many times what its points carry at the end has had an impact.
const IMPACT_RATIO: f64 = 2.0;

/// The order is that of the legend in `contacts.js`.
#[derive(Clone, Copy)]
enum Behaviour {
    Sticks,
    Slips,
    Strikes,
}

/// A force at a point, both in the world frame.
struct Load {
    geoms: [usize; 2],
    point: Vector3<f64>,
    /// On the second geom (N).
    force: Vector3<f64>,
    behaviour: Behaviour,
}

struct Frame {
    time: f64,
    poses: Vec<[f32; 7]>,
    ghost: Vec<[f32; 7]>,
    contacts: Vec<[f32; 9]>,
}

impl Frame {
    fn bytes(&self) -> usize {
        let lists = size_of_val(&self.poses[..]) + size_of_val(&self.ghost[..]) + size_of_val(&self.contacts[..]);
        lists + size_of::<f64>() + size_of::<u32>()
    }
}

/// A finished film.
#[derive(Serialize)]
pub(super) struct Reel {
    /// One instant in this many is a frame, and so is the last.
    pub stride: usize,
    /// Of each frame (s), as `f64`.
    times: Packed,
    /// For each frame and moving body, `x y z qx qy qz qw` as `f32`.
    poses: Packed,
    /// The same for the measured motion, if there is one.
    ghost: Packed,
    /// The contacts in each frame, as `u32`.
    counts: Packed,
    /// For each contact, as `f32`: the point, the force on the second geom, the [`Behaviour`] and the two geoms.
    contacts: Packed,
    strips: Strips,
}

/// A replay that is being recorded.
pub(super) struct Film<'a> {
    model: &'a Model,
    params: &'a Params,
    bodies: Vec<usize>,
    stage: Stage<f64>,
    frames: Vec<Frame>,
    watch: Watch,
    /// The instants that it will be shown, and those that it has been.
    count: usize,
    seen: usize,
    stride: usize,
    bytes: usize,
    most_bytes: usize,
}

impl<'a> Film<'a> {
    /// For `count` instants of a run of `scene`.
    pub fn new(scene: &'a Scene, count: usize, most_bytes: usize) -> Self {
        let (model, params, stride) = (&scene.model, &scene.params, finest_stride(count));
        let (bodies, stage, watch) = (Cast::new(model).bodies, Stage::new(model), Watch::default());
        Self { model, params, bodies, stage, frames: Vec::new(), watch, count, seen: 0, stride, bytes: 0, most_bytes }
    }

    /// Takes the next instant.
    pub fn push(&mut self, time: f64, state: &State, ghost: Option<&State>) {
        let is_last = self.seen + 1 == self.count;
        self.watch.push(self.seen.div_ceil(finest_stride(self.count)), time, state);
        if self.seen.is_multiple_of(self.stride) || is_last {
            let ghost = ghost.map_or_else(Vec::new, |ghost| self.place(ghost));
            let frame = Frame { time, ghost, poses: self.place(state), contacts: self.contacts(state) };
            self.bytes += frame.bytes();
            self.frames.push(frame);
        }
        self.seen += 1;
        // How many contacts are to come is not known, so every other frame goes whenever the film is full.
        while self.bytes > self.most_bytes && self.frames.len() > 2 {
            let last = if is_last { self.frames.pop() } else { None };
            self.frames = self.frames.drain(..).step_by(2).chain(last).collect();
            (self.bytes, self.stride) = (self.frames.iter().map(Frame::bytes).sum(), 2 * self.stride);
        }
    }

    pub fn finish(self) -> Reel {
        let floats = |list: fn(&Frame) -> &[f32]| self.frames.iter().flat_map(list).map(|x| x.to_le_bytes()).collect();
        Reel {
            stride: self.stride,
            times: self.frames.iter().map(|frame| frame.time.to_le_bytes()).collect(),
            poses: floats(|frame| frame.poses.as_flattened()),
            ghost: floats(|frame| frame.ghost.as_flattened()),
            counts: self.frames.iter().map(|frame| (frame.contacts.len() as u32).to_le_bytes()).collect(),
            contacts: floats(|frame| frame.contacts.as_flattened()),
            strips: self.watch.finish(),
        }
    }

    /// Puts the stage in a state, and returns the poses of the moving bodies.
    fn place(&mut self, state: &State) -> Vec<[f32; 7]> {
        place_all(&mut self.stage, World { model: self.model, params: self.params, start: state });
        let poses = self.bodies.iter().map(|&body| {
            let pose = &self.stage.kinematics.bodies[body];
            let [w, x, y, z] = pose.quat.to_array();
            [pose.pos.x, pose.pos.y, pose.pos.z, x, y, z, w].map(|x| x as f32)
        });
        poses.collect()
    }

    fn contacts(&self, state: &State) -> Vec<[f32; 9]> {
        let mut loads = self.loads(state);
        if loads.len() > MOST_CONTACTS {
            loads.sort_by(|a, b| b.force.norm_squared().total_cmp(&a.force.norm_squared()));
            loads.truncate(MOST_CONTACTS);
        }
        let rows = loads.into_iter().map(|Load { geoms: [a, b], point, force, behaviour }| {
            // The force on what moves says more than the force on the ground.
            let (a, b, force) = if self.model.geom_tree(b).is_some() { (a, b, force) } else { (b, a, -force) };
            [point.x, point.y, point.z, force.x, force.y, force.z, f64::from(behaviour as u8), a as f64, b as f64]
        });
        rows.map(|row| row.map(|x| x as f32)).collect()
    }

    /// What the step that led to `state` solved for. The stage is in that state.
    fn loads(&self, state: &State) -> Vec<Load> {
        let solids = |geoms: [usize; 2]| geoms.map(|geom| Solid::outline(self.model, &self.stage.frames, geom));
        let world = World { model: self.model, params: self.params, start: state };
        let mut loads = Vec::from_iter(loads(world, &self.stage.frames).map(|own| {
            let behaviour = if own.sticks { Behaviour::Sticks } else { Behaviour::Slips };
            Load { geoms: own.geoms, point: own.point, force: own.force, behaviour }
        }));
        // An impact leaves no point behind, only the pair's impulse. It is shown where the pair is now closest.
        let impacts = Vec::from_iter(state.impulses.iter().filter_map(|pair| {
            let geoms = pair.geoms()?;
            let own = loads[loads.partition_point(|load| load.geoms < geoms)..].iter();
            let carried: Vector3<f64> = own.take_while(|load| load.geoms == geoms).map(|load| load.force).sum();
            let (mean, [a, b]) = (pair.total / self.params.timestep, solids(geoms));
            let point = (mean.norm() > IMPACT_RATIO * carried.norm()).then(|| nearest(&a, &b))??.touch.point;
            Some(Load { geoms, point, force: mean - carried, behaviour: Behaviour::Strikes })
        }));
        loads.extend(impacts);
        loads
    }
}

/// The instants for each frame, unless the bytes run out.
fn finest_stride(count: usize) -> usize {
    count.saturating_sub(1).div_ceil(MOST_FRAMES).max(1)
}

/// Places every body and geom.
pub(super) fn place_all(stage: &mut Stage<f64>, world: World<f64>) {
    stage.begin(world);
    (0..world.model.trees.len()).for_each(|tree| stage.place_moving(world, tree));
}
