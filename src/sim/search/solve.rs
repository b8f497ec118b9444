//! Splits the constraints that were found into islands, and solves each.

use std::f64::consts::SQRT_2;

use nalgebra::Vector3;

use super::{Found, Group, Runner, TOUCHING, trees_of};
use crate::contact::impact::SLOW;
use crate::contact::{Grip, Outcome};
use crate::math::block::WIDTH;
use crate::math::nearest_power_of_two;
use crate::math::sparse::refill;
use crate::math::vector::dot;
use crate::math::wide::widely;
use crate::model::memory::{Origin, Remembered};
use crate::sim::island::{Island, Sloped};
use crate::sim::rows::{Attachment, Firmness, Purpose, STANDARD_GRAVITY, Subject, tolerated_overlap};
use crate::sim::stage::{Stage, World};

/// The most that the impulses of a short part are scaled up by, to guess those of a whole step.
const LONGEST_EXTRAPOLATION: f64 = 100.0;

/// A guessed speed (m/s or rad/s) that is only rounding. Rest is the better guess then; the solve still has to confirm it.
const STILL: f64 = 1e-11;

/// Rounds of one impact. The last is inelastic, which ends it even for a body that rattles between two walls.
const MOST_REBOUNDS: usize = 32;

/// The speed (m/s) at which a failed kick sank into its own compliance, above which its island is wedged.
const WEDGED: f64 = 1e-6;

/// The work that a kick may do in closing overlaps, as a share of `m g² h²`: a quarter of the integrator's own bound.
const MOST_WORK: f64 = 1.0 / 32.0;

impl Found {
    /// How far it overlaps beyond what a kick may close (m).
    pub(super) fn excess_overlap(&self, timestep: f64) -> f64 {
        match self.row.firmness {
            Firmness::Compliant => f64::NEG_INFINITY,
            Firmness::Bilateral => {
                self.gap.abs() - tolerated_overlap(&self.row, self.speed * -self.gap.signum(), timestep)
            }
            _ => -self.gap - tolerated_overlap(&self.row, self.speed, timestep),
        }
    }

    /// Whether it takes part in an impact.
    pub(super) fn is_touching(&self) -> bool {
        match self.row.firmness {
            Firmness::Compliant => false,
            Firmness::Bilateral => true,
            Firmness::Rigid | Firmness::Smoothed | Firmness::Eased => self.gap <= TOUCHING || self.row.held,
        }
    }

    pub(super) fn is_contact(&self) -> bool {
        matches!(self.memory.origin, Origin::Contact(..))
    }
}

impl Attachment<f64> {
    /// Writes a remembered impulse, times `scale`, to its rows.
    #[inline]
    fn recall(&self, remembered: &[f64; 6], scale: f64, impulses: &mut [f64]) {
        let along = |at: usize| {
            let part = Vector3::new(remembered[at], remembered[at + 1], remembered[at + 2]) * scale;
            [dot(&self.axes[0], &part), dot(&self.axes[1], &part), dot(&self.axes[2], &part)]
        };
        match impulses[self.first_row..][..self.rows].as_chunks_mut() {
            ([force], _) => *force = along(0),
            ([force, torque], _) => (*force, *torque) = (along(0), along(3)),
            (_, normal) => normal.fill(along(0)[0]),
        }
    }

    /// The impulse of its rows, times `scale`, in the form that is remembered.
    #[inline]
    fn memorize(&self, impulses: &[f64], scale: f64) -> [f64; 6] {
        let [force, torque] = self.wrench(impulses).map(|part| part * scale);
        [force.x, force.y, force.z, torque.x, torque.y, torque.z]
    }
}

impl Runner {
    /// Splits the group by the constraints in `found`, and returns the number of islands.
    pub(super) fn find_islands(&mut self, world: World<f64>, group: Group) -> usize {
        group.trees.iter().enumerate().for_each(|(place, &tree)| self.places[tree] = place);
        let origin = |index: usize| self.found[index].memory.origin;
        let ends = |index: usize| trees_of(world.model, origin(index)).map(|tree| self.places[tree]);
        let is_repeat = |index: usize| index > 0 && origin(index) == origin(index - 1);
        self.islands.find_with_repeats(group.trees.len(), self.found.len(), ends, is_repeat);
        self.islands.count()
    }

    /// The constraints of an island.
    pub(super) fn found_in(&self, island: usize) -> impl Iterator<Item = &Found> {
        self.islands.edges(island).iter().map(|&index| &self.found[index])
    }

    /// Solves an island and applies the result. A shift leaves out the compliant contacts.
    pub(super) fn solve(&mut self, world: World<f64>, group: Group, index: usize, purpose: Purpose) {
        self.island_trees.clear();
        self.island_trees.extend(self.islands.members(index).iter().map(|&place| group.trees[place]));
        self.island_rows.clear();
        // With wide registers a row is copied inline, and without them by a call.
        widely!({
            for &found in self.islands.edges(index) {
                self.island_rows.push(self.found[found].row);
            }
        });
        if purpose != Purpose::Kick {
            self.island_rows.retain(|row| row.firmness != Firmness::Compliant);
        }
        let mut outcome = self.attempt(world, index, purpose);
        if purpose == Purpose::Kick && self.is_wedged(world, outcome) {
            // No velocity closes all of a wedge's overlaps, but one that makes none worse always exists.
            self.island_rows.iter_mut().for_each(|row| (row.held, row.allowance) = (false, 0.0));
            outcome = self.attempt(world, index, purpose);
        } else if purpose == Purpose::Shift {
            outcome = self.tame_shift(world, index, outcome);
        }
        self.accept(world, purpose, outcome);
    }

    /// Applies and records the last attempt.
    pub(super) fn accept(&mut self, world: World<f64>, purpose: Purpose, outcome: Outcome) {
        let (island, (stage, solver)) =
            (Island { purpose, trees: &self.island_trees, rows: &self.island_rows }, (&mut self.stage, &self.solver));
        stage.finish(world, island, &solver.velocity, &solver.impulses);
        if self.records {
            self.trace.add_solve(island, &solver.velocity, &solver.impulses);
        }
        self.report.add_solve(outcome.converged, outcome.residual, outcome.iterations);
    }

    /// Whether the kick that was just solved could not close its overlaps, or did work in forcing them shut.
    fn is_wedged(&mut self, world: World<f64>, outcome: Outcome) -> bool {
        let (solver, h) = (&self.solver, world.params.timestep);
        if !outcome.converged {
            return solver.impulses.iter().any(|p| p.abs() * solver.compliance() > WEDGED);
        }
        let Stage { attachments, problem, before, speeds: [scratch, ..], forces, .. } = &mut self.stage;
        let contacts = || {
            let rows = self.island_rows.iter().zip(&*attachments);
            rows.filter(|(row, _)| row.firmness == Firmness::Rigid && matches!(row.subject, Subject::Contact { .. }))
        };
        let links = self.island_trees.iter().flat_map(|&tree| world.model.trees[tree].links.clone());
        let most =
            MOST_WORK * links.map(|link| forces.inertias[link].mass).sum::<f64>() * (STANDARD_GRAVITY * h).powi(2);
        // Only a contact that ends up opening can do work, and that is quicker to rule out.
        let opening = contacts().map(|(_, own)| solver.impulses[own.first_row] * solver.speeds[own.first_row].max(0.0));
        if opening.sum::<f64>() <= most {
            return false;
        }
        problem.velocities(before, scratch);
        let rows = contacts().flat_map(|(_, own)| own.first_row..own.first_row + own.rows);
        rows.map(|row| 0.5 * solver.impulses[row] * (scratch[row] + solver.speeds[row])).sum::<f64>() > most
    }

    /// Solves the island whose trees and rows are in place, from its warm start.
    pub(super) fn attempt(&mut self, world: World<f64>, index: usize, purpose: Purpose) -> Outcome {
        let island = Island { purpose, trees: &self.island_trees, rows: &self.island_rows };
        let Self { stage, solver, .. } = self;
        stage.prepare(world, island);
        match purpose {
            // This starts from the rehearsal.
            Purpose::Compress => {}
            _ => {
                solver.velocity.clone_from(&stage.before);
                refill(&mut solver.impulses, stage.problem.rows, 0.0);
            }
        }
        if purpose == Purpose::Kick {
            let share = stage.duration / world.params.timestep;
            for &tree in island.trees {
                let guess = &mut solver.velocity.as_flattened_mut()[stage.first_nodes[tree] * WIDTH..];
                let mut add = |dof: usize, kick: f64| guess[world.model.dofs[dof].padded] += share * kick;
                match world.model.trees[tree].dofs.clone() {
                    dofs if self.tried.is_empty() => world.start.memory.guess_kicks(dofs, add),
                    dofs => dofs.for_each(|dof| add(dof, self.kick[dof])),
                }
            }
            if stage.problem.rows > 0 && solver.velocity.as_flattened().iter().all(|v| v.abs() < STILL) {
                solver.velocity.fill([0.0; WIDTH]);
            }
            for (&found, attachment) in self.islands.edges(index).iter().zip(&stage.attachments) {
                let (memory, tried) = (&self.found[found].memory, &self.tried);
                let retried = || tried.binary_search_by_key(&memory.key(), Remembered::key).ok().map(|at| &tried[at]);
                if let Some(known) = if tried.is_empty() { Some(memory) } else { retried() } {
                    attachment.recall(&known.impulse, share, &mut solver.impulses);
                }
            }
        }
        let (problem, balance) = stage.equations(world, island);
        solver.solve(problem, &mut Sloped(balance, &mut self.composites))
    }

    /// Notes what the kick that was just solved leaves for the next one, and what its contacts did.
    pub(super) fn remember_kick(&mut self, world: World<f64>, index: usize) {
        let (stage, solver, h) = (&self.stage, &self.solver, world.params.timestep);
        let scale = (h / stage.duration).min(LONGEST_EXTRAPOLATION);
        for &tree in &self.island_trees {
            let first = stage.first_nodes[tree];
            let (before, after) = (stage.before[first..].as_flattened(), solver.velocity[first..].as_flattened());
            for dof in world.model.trees[tree].dofs.clone() {
                let at = world.model.dofs[dof].padded;
                self.kick[dof] = scale * (after[at] - before[at]);
            }
        }
        self.report.contacts += self.found_in(index).filter(|found| found.is_contact()).count();
        for (&found, attachment) in self.islands.edges(index).iter().zip(&stage.attachments) {
            let Some(grip) = solver.grip_if_loaded(&stage.problem, attachment.rows, attachment.index) else { continue };
            let found = &self.found[found];
            self.next_loads.push(Remembered {
                impulse: attachment.memorize(&solver.impulses, scale),
                // It has no derivative, so it must not follow the load smoothly.
                sag: nearest_power_of_two(
                    SQRT_2 * h * solver.compliance() * scale * solver.impulses[attachment.first_row],
                ),
                held: matches!(found.row.firmness, Firmness::Rigid | Firmness::Bilateral),
                slipping: found.is_contact() && grip != Grip::Stuck,
                ..found.memory
            });
            self.report.untimed_impacts |= found.is_fast && found.row.firmness == Firmness::Rigid;
            self.report.sticking += usize::from(found.is_contact() && grip == Grip::Stuck);
            self.report.slipping += usize::from(found.is_contact() && grip != Grip::Stuck);
        }
    }

    /// Applies the impact law to an island whose constraints all touch.
    pub(super) fn strike(&mut self, world: World<f64>, group: Group, index: usize) {
        // The rebound of one point may drive in another, which is a further impact at the same instant.
        for round in 1..=MOST_REBOUNDS {
            self.solve(world, group, index, Purpose::Rehearse);
            self.solve(world, group, index, Purpose::Compress);
            if round < MOST_REBOUNDS {
                self.solve(world, group, index, Purpose::Expand);
            }
            if self.stage.attachments.iter().all(|attachment| self.solver.speeds[attachment.first_row] >= -SLOW) {
                break;
            }
        }
        self.report.impacts += 1;
        for (&found, attachment) in self.islands.edges(index).iter().zip(&self.stage.attachments) {
            self.found[found].speed = self.solver.speeds[attachment.first_row];
        }
    }
}
