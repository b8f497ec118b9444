//! One solve of one island: what goes into it, and what is done with its answer, in any scalar.

use std::any::TypeId;

use super::rows::{Purpose, Row, Subject};
use super::stage::{Stage, World};
use crate::contact::{Momentum, MomentumJacobian, Problem, impact};
use crate::dynamics::{Composites, Direct, Dry, Forces, Kinematics, Moving, Source, Transport, displace, drift};
use crate::math::Real;
use crate::math::block::{Part, WIDTH};
use crate::math::wide::widely;
use crate::model::layout::{Dof, Tree};
use crate::model::mechanism::Line;

/// The most that a body may turn in one substep, and a joint in one projection (rad). Past it, what is linear in the turn
/// means little.
pub(super) const LARGEST_TURN: f64 = 0.5;

/// The depth in nodes from which a tree's Jacobian is cheaper as chains than as blocks.
const DEEP: usize = 8;

/// Trees that constraints tie together, and those constraints.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Island<'a> {
    pub purpose: Purpose,
    pub trees: &'a [usize],
    pub rows: &'a [Row],
}

/// The balance of momentum of a prepared island.
pub(crate) struct Balance<'a, T: Real> {
    world: World<'a, T>,
    trees: &'a [usize],
    /// How long forces act for, if they do.
    duration: Option<T>,
    qpos: &'a [T],
    kinematics: &'a Kinematics<T>,
    forces: &'a mut Forces<T>,
    before: &'a [Part<T>],
    /// The impulses of a transport, on its one tree.
    given: &'a [T],
    /// Whether its Jacobian takes the form of chains.
    pub is_chained: bool,
}

impl<T: Real> Balance<'_, T> {
    /// Writes the impulse that constraints must supply to reach `velocity`.
    #[inline(always)]
    pub fn evaluate(&mut self, velocity: &[Part<T>], out: &mut [Part<T>]) {
        let (World { model, params, .. }, mut first) = (self.world, 0);
        for tree in self.trees.iter().map(|&tree| &model.trees[tree]) {
            let velocities = [self.before[first..].as_flattened(), velocity[first..].as_flattened()];
            let out = out[first..].as_flattened_mut();
            self.forces.balance(model, &params.gravity, self.kinematics, tree, self.duration, velocities, out);
            if TypeId::of::<T>() != TypeId::of::<f64>() {
                self.add_idle_friction(tree, velocities, out);
            }
            first += tree.nodes.len();
        }
        out.as_flattened_mut().iter_mut().zip(self.given).for_each(|(needed, &given)| *needed -= given);
    }

    /// Adds the derivatives of dry friction that is zero, and so has no rows.
    #[inline(never)]
    fn add_idle_friction(&self, tree: &Tree, [before, after]: [&[T]; 2], out: &mut [T]) {
        let (World { model, params, start }, Some(duration)) = (self.world, self.duration) else { return };
        for (dof, &Dof { joint, padded, .. }) in tree.dofs.clone().zip(&model.dofs[tree.dofs.clone()]) {
            let (own, speeds) = (&params.joints[joint], [before[padded].value(), after[padded].value()]);
            if !own.rubs() && own.frictions().iter().any(|x| !x.is_nothing()) {
                let drive = Direct::total(model, params, start, self.qpos, dof, speeds[0]).map(T::value);
                out[padded] += Dry::of_joint(own).idle_impulse(&drive, speeds, duration.value());
            }
        }
    }
}

/// A [`Balance`] with the scratch that its Jacobian needs.
pub(crate) struct Dynamics<'a>(pub Balance<'a, f64>, pub &'a mut Composites);

impl Momentum for Dynamics<'_> {
    fn mass(&self) -> f64 {
        let links = self.0.trees.iter().flat_map(|&tree| self.0.world.model.trees[tree].links.clone());
        links.map(|link| self.0.forces.inertias[link].mass).sum()
    }

    fn balance(&mut self, velocity: &[Part], out: &mut [Part]) {
        widely!(self.0.evaluate(velocity, out));
    }

    fn jacobian(&mut self, exact: bool, MomentumJacobian { blocks, chains }: &mut MomentumJacobian) {
        let Self(
            Balance { world: World { model, .. }, trees, duration, kinematics, forces, is_chained, .. },
            composites,
        ) = self;
        blocks.diagonal.clear();
        blocks.couplings.clear();
        chains.members.clear();
        for tree in trees.iter().map(|&tree| &model.trees[tree]) {
            let (duration, exact) = (duration.unwrap_or(0.0), exact && duration.is_some());
            let source = Source { model, kinematics, forces, tree, duration, exact };
            if *is_chained {
                composites.append_chains(source, &mut blocks.diagonal, chains);
            } else {
                widely!(composites.append(source, blocks));
            }
        }
    }
}

impl<T: Real> Stage<T> {
    /// Gathers an island's forces, velocity and constraints at the present positions.
    pub fn prepare(&mut self, world: World<T>, island: Island) {
        let model = world.model;
        if island.purpose.is_transport() {
            self.prepare_transport(world, island.trees[0]);
        }
        island
            .trees
            .iter()
            .flat_map(|&tree| &model.trees[tree].actuators)
            .for_each(|&own| self.forces.has_row[own] = false);
        for row in island.rows {
            if let Subject::Line(Line::Actuator(actuator), _) = row.subject {
                self.forces.has_row[actuator] = true;
            }
        }
        self.before.clear();
        for &index in island.trees {
            let (tree, first) = (&model.trees[index], self.before.len());
            self.place(world, index);
            widely!(for T => self.forces.load(model, world.params, world.start, &self.kinematics, tree, &self.qpos));
            self.first_nodes[index] = first;
            self.before.resize(first + tree.nodes.len(), [T::zero(); WIDTH]);
            let before = self.before[first..].as_flattened_mut();
            tree.dofs.clone().for_each(|dof| before[model.dofs[dof].padded] = self.qvel[dof]);
        }
        widely!(for T => self.build_rows(world, island.purpose, island.rows));
        match island.purpose {
            // A projection is solved for as the velocity that would make it in one timestep.
            Purpose::Project => {
                self.problem.velocities(&self.before, &mut self.speeds[0]);
                self.before.fill([T::zero(); WIDTH]);
                self.problem.offsets.clear();
            }
            Purpose::Compress => self.problem.velocities(&self.before, &mut self.speeds[0]),
            Purpose::Expand => self.problem.velocities(&self.before, &mut self.speeds[1]),
            Purpose::Bend | Purpose::Transport | Purpose::Kick | Purpose::Rehearse => {}
        }
    }

    /// Compares a tree's momenta at its departure with those that the same velocities give it here.
    #[inline(never)]
    fn prepare_transport(&mut self, world: World<T>, index: usize) {
        let (World { model, params, .. }, tree) = (world, &world.model.trees[index]);
        for look in [Transport::depart, Transport::arrive] {
            self.qpos[tree.qpos.clone()].swap_with_slice(&mut self.departure[tree.qpos.clone()]);
            self.place_bodies(world, index);
            look(&mut self.transport, Moving { model, params, kinematics: &self.kinematics, tree, qvel: &self.qvel });
        }
    }

    /// Moves a tree to where it would be if its last drift had sped up evenly to `velocity`.
    fn bend(&mut self, World { model, .. }: World<T>, tree: usize, velocity: &[T]) {
        let change = |dof: usize| velocity[model.dofs[dof].padded] - self.qvel[dof];
        drift(model, &model.trees[tree], &mut self.qpos, |dof| change(dof) * self.duration * 0.25);
    }

    /// Takes off any energy that a transport has added.
    #[inline(never)]
    fn finish_transport(&mut self, World { model, params, .. }: World<T>, index: usize) {
        let tree = &model.trees[index];
        self.kinematics.update_twists(model, tree, &self.qvel);
        let moving = Moving { model, params, kinematics: &self.kinematics, tree, qvel: &self.qvel };
        if let Some(factor) = self.transport.restraint(moving) {
            self.qvel[tree.dofs.clone()].iter_mut().for_each(|velocity| *velocity *= factor);
        }
    }

    /// The equations of the prepared island.
    pub fn equations<'a>(&'a mut self, world: World<'a, T>, island: Island<'a>) -> (&'a Problem<T>, Balance<'a, T>) {
        let duration = (island.purpose == Purpose::Kick).then_some(self.duration);
        let Self { problem, qpos, kinematics, forces, before, transport, .. } = self;
        let given = if island.purpose.is_transport() { &transport.impulses[..] } else { &[] };
        let is_deep = || island.trees.iter().any(|&tree| world.model.trees[tree].depth >= DEEP);
        let is_chained = before.len() >= DEEP && problem.rows < WIDTH * before.len() && is_deep();
        (problem, Balance { world, trees: island.trees, duration, qpos, kinematics, forces, before, given, is_chained })
    }

    /// Applies the solution of the prepared island, and returns whether only a share of it could be applied.
    pub fn finish(&mut self, world: World<T>, island: Island, velocity: &[Part<T>], impulses: &[T]) -> bool {
        let mut share = None;
        match island.purpose {
            Purpose::Project => return self.project(world, island, velocity),
            Purpose::Bend => self.bend(world, island.trees[0], velocity.as_flattened()),
            Purpose::Rehearse | Purpose::Compress => impulses.clone_into(&mut self.compression),
            Purpose::Expand => {
                self.problem.velocities(velocity, &mut self.speeds[2]);
                share =
                    impact::affordable_share([&self.compression, impulses], self.speeds.each_ref().map(Vec::as_slice));
            }
            Purpose::Transport | Purpose::Kick => {}
        }
        if matches!(island.purpose, Purpose::Bend | Purpose::Rehearse) {
            return false;
        }
        for &tree in island.trees {
            let after = velocity[self.first_nodes[tree]..].as_flattened();
            for dof in world.model.trees[tree].dofs.clone() {
                let (old, new) = (self.qvel[dof], after[world.model.dofs[dof].padded]);
                self.qvel[dof] = share.map_or(new, |share| old + (new - old) * share);
            }
        }
        if island.purpose == Purpose::Transport {
            self.finish_transport(world, island.trees[0]);
        }
        self.put_out(world.model, island, impulses, share);
        share.is_some()
    }

    fn project(&mut self, world: World<T>, island: Island, velocity: &[Part<T>]) -> bool {
        let model = world.model;
        self.depart(model, island.trees);
        let along = |tree: usize, dof: usize| velocity[self.first_nodes[tree]..].as_flattened()[model.dofs[dof].padded];
        let dofs = island.trees.iter().flat_map(|&tree| model.trees[tree].dofs.clone().map(move |dof| (tree, dof)));
        let turning = dofs.filter(|&(_, dof)| self.kinematics.axes[dof].angular.iter().any(|x| x.value() != 0.0));
        let fastest = turning.map(|(tree, dof)| along(tree, dof).abs()).fold(T::zero(), T::larger);
        let h = world.params.timestep;
        let time = if fastest.value() * h > LARGEST_TURN { fastest.recip() * LARGEST_TURN } else { T::constant(h) };
        for &tree in island.trees {
            let motion = [&mut self.qpos[..], &mut self.qvel];
            displace(model, world.params, &model.trees[tree], motion, |dof, _| along(tree, dof) * time);
        }
        time.value() < h
    }
}
