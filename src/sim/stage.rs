//! The moving copy of the state that a step works on, in any scalar.

use std::any::TypeId;

use super::rows::Attachment;
use crate::collision::{Feature, Frame, Touch};
use crate::contact::Problem;
use crate::dynamics::{Forces, Gauge, Kinematics, Transport, displace};
use crate::math::Real;
use crate::math::block::Part;
use crate::math::wide::widely;
use crate::model::outputs::Impulse;
use crate::model::{Model, Params, State};

/// What stays fixed during a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct World<'a, T: Real> {
    pub model: &'a Model,
    pub params: &'a Params<T>,
    /// The state at the start of the step, which holds the inputs and the memory.
    pub start: &'a State<T>,
}

impl<T: Real> World<'_, T> {
    /// Evaluates a feature of two geoms among these frames.
    #[inline(always)]
    pub fn with_frames(
        self,
        frames: &[Frame<T>],
        geoms @ [a, b]: [usize; 2],
        feature: &Feature,
        evaluate: impl FnOnce(&Feature, &Frame<T>, &Frame<T>) -> Touch<T>,
    ) -> Touch<T> {
        let (own, frames) = ([&self.params.geoms[a], &self.params.geoms[b]], [&frames[a], &frames[b]]);
        let moved = Frame::for_feature(self.model, geoms, own, frames, feature);
        let [first, second] = moved.as_ref().map_or(frames, <[_; 2]>::each_ref);
        evaluate(feature, first, second)
    }
}

/// How the chains drift in a substep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Drift {
    /// At their joints' velocities.
    Straight,
    /// With their momenta transported after each drift. That is of first order, but never adds energy.
    Transported,
}

/// Positions and velocities part-way through a step, with what has been worked out from them.
///
/// Arrays cover the whole model, but each operation touches only the trees that it is given.
#[derive(Clone, Debug)]
pub(crate) struct Stage<T: Real> {
    pub qpos: Vec<T>,
    pub qvel: Vec<T>,
    pub kinematics: Kinematics<T>,
    pub frames: Vec<Frame<T>>,
    pub forces: Forces<T>,
    /// The velocities before the last kick.
    pub unkicked: Vec<T>,
    /// The positions before the last projection or transported drift, and the scratch of the transport that follows it.
    pub departure: Vec<T>,
    pub transport: Transport<T>,
    /// The positions that each tree was last placed at, and whether it has been since the parameters were known.
    placed_qpos: Vec<T>,
    placed: Vec<bool>,
    /// The time left in the step, and the length of the substep that is under way (s).
    pub remaining: T,
    pub duration: T,
    /// The time since the start of the step at which the mocap bodies stand (s).
    pub clock: T,
    /// The island that is being solved: its constraints, where each acts, each tree's first node in it, and its
    /// velocity before the solve.
    pub problem: Problem<T>,
    pub attachments: Vec<Attachment<T>>,
    pub first_nodes: Vec<usize>,
    pub before: Vec<Part<T>>,
    /// The impact that is under way: the impulses that compressed, the share of the restitution that counts, and the
    /// rows' velocities before and after each stage. A projection has the first of those too.
    pub compression: Vec<T>,
    pub fade: T,
    pub speeds: [Vec<T>; 3],
    /// In the order of the solves, with repeats.
    pub impulses: Vec<Impulse<T>>,
}

impl<T: Real> Stage<T> {
    pub fn new(model: &Model) -> Self {
        Self {
            qpos: vec![T::zero(); model.nq()],
            qvel: vec![T::zero(); model.nv()],
            kinematics: Kinematics::new(model),
            frames: vec![Frame::unplaced(); model.geoms.len()],
            forces: Forces::new(model),
            unkicked: vec![T::zero(); model.nv()],
            departure: Vec::new(),
            transport: Transport::new(T::zero()),
            placed_qpos: vec![T::zero(); model.nq()],
            placed: vec![false; model.trees.len()],
            remaining: T::zero(),
            duration: T::zero(),
            clock: T::zero(),
            problem: Problem::new(),
            attachments: Vec::new(),
            first_nodes: vec![0; model.trees.len()],
            before: Vec::new(),
            compression: Vec::new(),
            fade: T::zero(),
            speeds: Default::default(),
            impulses: Vec::new(),
        }
    }

    /// Whether this has the sizes that `model` needs.
    pub fn fits(&self, model: &Model) -> bool {
        let sizes = [self.qpos.len(), self.qvel.len(), self.frames.len(), self.placed.len()];
        self.forces.drags.is_empty() != model.has_fluid()
            && [self.kinematics.carriers.len(), self.forces.has_row.len()] == [model.mocaps.len(), model.nu()]
            && sizes == [model.nq(), model.nv(), model.geoms.len(), model.trees.len()]
            && [self.kinematics.bodies.len(), self.kinematics.twists.len()] == [model.bodies.len(), model.links.len()]
    }

    /// Takes the start state, and places what is fixed.
    pub fn begin(&mut self, world: World<T>) {
        self.qpos.copy_from_slice(&world.start.qpos);
        self.qvel.copy_from_slice(&world.start.qvel);
        self.placed.fill(false);
        self.impulses.clear();
        (self.clock, self.forces.horizon, self.forces.is_transported) = (T::zero(), world.params.timestep, false);
        self.place_geoms(world, world.model.bodies[0].geoms.clone());
        world.model.fixed_bodies[1..].iter().for_each(|&body| self.place_fixed(world, body));
    }

    fn place_fixed(&mut self, world: World<T>, body: usize) {
        self.kinematics.update_fixed(world.model, world.params, body, &world.start.mocaps, self.clock);
        self.place_geoms(world, world.model.bodies[body].geoms.clone());
    }

    /// Moves the mocap bodies, and what they carry, to a time since the start of the step.
    #[inline]
    pub fn set_clock(&mut self, world: World<T>, time: T) {
        self.clock = time;
        for body in world.model.mocaps.iter().flat_map(|&body| body..world.model.bodies[body].subtree_end) {
            match world.model.bodies[body].tree {
                Some(tree) => self.placed[tree] = false,
                None => self.place_fixed(world, body),
            }
        }
    }

    /// Measures lines at the present positions.
    #[inline]
    pub fn gauge<'a>(&'a self, World { model, params, .. }: World<'a, T>) -> Gauge<'a, T> {
        Gauge { model, params, kinematics: &self.kinematics, qpos: &self.qpos }
    }

    #[inline(always)]
    pub fn place_geoms(&mut self, world: World<T>, geoms: std::ops::Range<usize>) {
        for geom in geoms {
            let body = &self.kinematics.bodies[world.model.geoms[geom].body];
            self.frames[geom] = Frame::new(world.model, world.params, geom, body);
        }
    }

    /// Brings a tree's poses up to date with its positions.
    pub fn place(&mut self, world: World<T>, index: usize) {
        let tree = &world.model.trees[index];
        let (qpos, placed_qpos) = (&self.qpos[tree.qpos.clone()], &mut self.placed_qpos[tree.qpos.clone()]);
        // Only plain numbers can be compared: equal values may carry different derivatives.
        if TypeId::of::<T>() == TypeId::of::<f64>() {
            let is_same = || qpos.iter().zip(&*placed_qpos).all(|(a, b)| a.value().to_bits() == b.value().to_bits());
            if self.placed[index] && is_same() {
                return;
            }
            placed_qpos.copy_from_slice(qpos);
            self.placed[index] = true;
        }
        widely!(for T => {
            self.kinematics.update(world.model, world.params, tree, &self.qpos);
            self.place_geoms(world, tree.geoms.clone());
        });
    }

    /// Brings a tree's poses and twists up to date.
    pub fn place_moving(&mut self, world: World<T>, tree: usize) {
        self.place(world, tree);
        self.kinematics.update_twists(world.model, &world.model.trees[tree], &self.qvel);
    }

    /// The same for its bodies alone. Its geoms are left where they were.
    pub fn place_bodies(&mut self, world: World<T>, index: usize) {
        let tree = &world.model.trees[index];
        self.placed[index] = false;
        self.kinematics.update(world.model, world.params, tree, &self.qpos);
        self.kinematics.update_twists(world.model, tree, &self.qvel);
    }

    /// Moves a tree at its present velocity for `time`.
    #[inline]
    pub fn drift(&mut self, World { model, params, .. }: World<T>, tree: usize, time: T) {
        displace(model, params, &model.trees[tree], [&mut self.qpos, &mut self.qvel], |dof, qvel| qvel[dof] * time);
    }

    /// Notes where some trees are, for the transport after their next move.
    pub fn depart(&mut self, model: &Model, trees: &[usize]) {
        self.departure.resize(model.nq(), T::zero());
        for own in trees.iter().map(|&tree| &model.trees[tree].qpos) {
            self.departure[own.clone()].copy_from_slice(&self.qpos[own.clone()]);
        }
    }

    /// Starts a substep, and drifts to its kick.
    pub fn lead(&mut self, world: World<T>, trees: &[usize], duration: T, drift: Drift) {
        (self.duration, self.forces.is_transported) = (duration, drift == Drift::Transported);
        self.drift_half(world, trees, drift);
        for dofs in trees.iter().map(|&tree| &world.model.trees[tree].dofs) {
            self.unkicked[dofs.clone()].copy_from_slice(&self.qvel[dofs.clone()]);
        }
        self.set_clock(world, duration * 0.5 - self.remaining + world.params.timestep);
    }

    /// Drifts through the rest of the substep.
    pub fn trail(&mut self, world: World<T>, trees: &[usize], drift: Drift) {
        self.drift_half(world, trees, drift);
        self.remaining -= self.duration;
        self.set_clock(world, -self.remaining + world.params.timestep);
    }

    fn drift_half(&mut self, world: World<T>, trees: &[usize], drift: Drift) {
        if drift == Drift::Transported {
            self.depart(world.model, trees);
        }
        trees.iter().for_each(|&tree| self.drift(world, tree, self.duration * 0.5));
    }

    /// Writes the impulse of each source, summed over the step, in the order of the sources.
    pub fn total_impulses(&self, order: &mut Vec<usize>, out: &mut Vec<Impulse<T>>) {
        order.clear();
        order.extend(0..self.impulses.len());
        order.sort_unstable_by_key(|&index| (self.impulses[index].source, index));
        out.clear();
        order.iter().for_each(|&index| add_impulse(out, 0, &self.impulses[index]));
    }
}

/// Adds to the last entry of `list` if that has the same source and is not before `first`, and else appends.
#[inline]
pub(super) fn add_impulse<T: Real>(list: &mut Vec<Impulse<T>>, first: usize, new: &Impulse<T>) {
    match list[first..].last_mut() {
        Some(last) if last.source == new.source => {
            last.numbers_mut().into_iter().zip(new.numbers()).for_each(|(sum, own)| *sum += own)
        }
        _ => list.push(*new),
    }
}

/// Moves through one step what no force acts on: the time, the activations and the mocap bodies.
pub(crate) fn advance_inputs<T: Real>(model: &Model, params: &Params<T>, state: &mut State<T>) {
    state.time += params.timestep;
    crate::dynamics::advance_activations(model, params, state);
    state.mocaps.iter_mut().for_each(|mocap| mocap.advance(params.timestep));
}
