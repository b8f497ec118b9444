//! Moves positions out of overlap, and keeps that move within the range where its linear equations hold.

use nalgebra::Vector3;

use super::{Found, Group, Runner, TOUCHING, trees_of};
use crate::collision::Solid;
use crate::contact::Outcome;
use crate::math::block::WIDTH;
use crate::math::nearest_power_of_two;
use crate::model::JointKind;
use crate::model::mechanism::Line;
use crate::sim::rows::{Duty, Firmness, Purpose, Row, Subject};
use crate::sim::stage::World;

/// How many times the sum of its overlaps a shift may move a free body.
const FLUNG: f64 = 30.0;

/// The share of its deepest overlap that a shift may leave in the solve's own compliance.
const JAMMED: f64 = 0.01;

/// The angle (rad) above which a shift that turns a chain's joint is solved again with stiffer joints.
const WRUNG: f64 = 0.05;

impl Runner {
    /// Shifts the islands that overlap, and returns the deepest excess (m). The velocities of a state that was set are
    /// not carried, but stay as they were given.
    pub(super) fn shift(&mut self, world: World<f64>, group: Group, islands: usize, is_carried: bool) -> f64 {
        let mut deepest = 0.0_f64;
        for island in 0..islands {
            let excess =
                self.found_in(island).map(|found| found.excess_overlap(world.params.timestep)).fold(0.0, f64::max);
            if excess > 0.0 {
                self.solve(world, group, island, Purpose::Shift);
                for place in 0..if is_carried { self.islands.members(island).len() } else { 0 } {
                    self.transport(world, group.trees[self.islands.members(island)[place]], Purpose::Carry);
                }
            }
            deepest = deepest.max(excess);
        }
        deepest
    }

    /// One round of removing all the overlap of a state that was set. Returns the deepest that it met (m).
    pub(super) fn separate(&mut self, world: World<f64>, group: Group, margin: f64) -> f64 {
        self.loads.clear();
        self.found.clear();
        for &origin in group.origins {
            trees_of(world.model, origin).for_each(|tree| self.stage.place(world, tree));
            self.probe(world, origin, margin);
            self.found.extend(
                self.probe.found.iter().map(|found| Found { row: Row { allowance: 0.0, ..found.row }, ..*found }),
            );
        }
        if self.found.iter().all(|found| found.excess_overlap(0.0) <= 0.1 * TOUCHING) {
            return 0.0;
        }
        let islands = self.find_islands(world, group);
        self.shift(world, group, islands, false)
    }

    /// Solves the last shift again if it went too far: with stiffer joints, and then with contacts that yield.
    pub(super) fn tame_shift(&mut self, world: World<f64>, index: usize, mut outcome: Outcome) -> Outcome {
        if self.stiffen(world) {
            outcome = self.attempt(world, index, Purpose::Shift);
        }
        if !outcome.converged || self.is_jammed(world, index) || self.is_flung(world, index) {
            let contacts = self.island_rows.iter_mut().filter(|row| matches!(row.subject, Subject::Contact { .. }));
            contacts.for_each(|row| row.firmness = Firmness::Eased);
            outcome = self.attempt(world, index, Purpose::Shift);
        }
        outcome
    }

    /// Whether the shift that was just solved found no room, so that the solve's own compliance took up the overlap.
    fn is_jammed(&self, world: World<f64>, index: usize) -> bool {
        let h = world.params.timestep;
        let deepest = self.found_in(index).map(|found| found.excess_overlap(h)).fold(0.0, f64::max);
        let rows = self.island_rows.iter().zip(&self.stage.attachments);
        let mut contacts = rows.filter(|(row, _)| matches!(row.subject, Subject::Contact { .. }));
        contacts.any(|(_, own)| h * self.solver.compliance() * self.solver.impulses[own.first_row] > JAMMED * deepest)
    }

    /// Doubles the inertia of each joint of the chains that the last shift wrung, and returns whether there were any.
    ///
    /// A light link between heavy ones is so cheap to move that the least shift spins it far for a tiny gain. The
    /// added inertia is that of all behind the joint, so the joints can no longer cancel for free.
    fn stiffen(&mut self, World { model, params, .. }: World<f64>) -> bool {
        let known = self.island_rows.len();
        for &index in self.island_trees.iter().filter(|&&tree| model.trees[tree].is_chain()) {
            let tree = &model.trees[index];
            let place = |dof: usize| self.stage.first_nodes[index] * WIDTH + model.dofs[dof].padded;
            let is_wrung = |dof: usize| {
                self.solver.velocity.as_flattened()[place(dof)].abs() * params.timestep > WRUNG
                    && self.stage.kinematics.axes[dof].angular != Vector3::zeros()
            };
            if tree.dofs.clone().any(is_wrung) {
                self.island_rows.extend(tree.dofs.clone().skip(if tree.is_floating { 6 } else { 0 }).map(|dof| {
                    let duty = Duty::Stiffen(nearest_power_of_two(self.solver.inertia(place(dof))));
                    let subject = Subject::Line(Line::Dof(dof), duty);
                    Row { subject, firmness: Firmness::Compliant, held: false, allowance: 0.0 }
                }));
            }
        }
        self.island_rows.len() > known
    }

    /// Whether the shift that was just solved moves a free body far more than its overlaps account for. Between
    /// nearly opposite normals, the linear way out is a long one.
    fn is_flung(&self, world: World<f64>, index: usize) -> bool {
        let (World { model, params, .. }, mut depth, mut angle) = (world, 0.0, 0.0);
        for found in self.found_in(index) {
            let excess = found.excess_overlap(params.timestep).max(0.0);
            match found.row.subject {
                Subject::Contact { .. } => depth += excess,
                Subject::Line(Line::Joint(joint), _) if model.joints[joint].kind == JointKind::Slide => depth += excess,
                Subject::Line(Line::Joint(_) | Line::Swing(_), _) => angle += excess,
                Subject::Line(..) if excess > 0.0 => return false,
                Subject::Line(..) => {}
            }
        }
        self.island_trees.iter().filter(|&&tree| model.trees[tree].is_floating).any(|&tree| {
            let [x, y, z, turn @ ..] = self.solver.velocity[self.stage.first_nodes[tree]];
            let geoms = model.bodies[model.trees[tree].bodies.start].geoms.clone();
            let radius =
                geoms.map(|geom| Solid::new(model, &self.stage.frames, geom).spin_radius()).fold(0.0, f64::max);
            let travel = (Vector3::new(x, y, z).norm() + Vector3::from(turn).norm() * radius) * params.timestep;
            travel > FLUNG * (depth + angle * radius)
        })
    }
}
