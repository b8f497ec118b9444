//! The warm start: what each solve leaves for the next to begin from.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use nalgebra::Vector3;

use super::control::FINEST;
use super::islands::Islands;
use super::{Found, Group};
use crate::contact::{Grip, Solver};
use crate::math::block::WIDTH;
use crate::math::nearest_power_of_two;
use crate::math::vector::dot;
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};
use crate::sim::StepReport;
use crate::sim::rows::{Attachment, Firmness};
use crate::sim::stage::{Stage, World};

/// Each list of loads is sorted, and scaled to a whole step.
#[derive(Clone, Debug)]
pub(super) struct WarmStart {
    /// The group's loaded constraints before the present substep.
    pub loads: Vec<Remembered>,
    /// Those of the kick that is under way.
    next: Vec<Remembered>,
    /// Those of the last try at the substep, if there was one. They are a far better guess than the last step's.
    tried: Vec<Remembered>,
    /// The change of velocity in each tree's last kick.
    pub kick: Vec<f64>,
    /// What the groups so far leave for the next step, in their order.
    pub remembered: Vec<Remembered>,
}

/// Where the entries of one origin are in a sorted memory.
#[inline]
pub(super) fn entries_of(memory: &[Remembered], origin: Origin) -> Range<usize> {
    debug_assert!(memory.is_sorted_by_key(|entry| entry.origin));
    let start = memory.partition_point(|entry| entry.origin < origin);
    start..start + memory[start..].iter().take_while(|entry| entry.origin == origin).count()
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
        let [force, torque] = self.unscaled_wrench(impulses).map(|part| part * scale);
        [force.x, force.y, force.z, torque.x, torque.y, torque.z]
    }
}

impl WarmStart {
    pub fn new(model: &Model) -> Self {
        let kick = vec![0.0; model.nv()];
        Self { loads: Vec::new(), next: Vec::new(), tried: Vec::new(), kick, remembered: Vec::new() }
    }

    /// Takes a group's loads from the last step, and from an earlier try at this one.
    pub fn begin_group(&mut self, world: World<f64>, group: Group, tried: &[Remembered]) {
        let memory = &world.start.memory;
        self.loads.clear();
        self.tried.clear();
        for &origin in group.origins {
            let known = memory.constraints[entries_of(&memory.constraints, origin)].iter();
            self.loads.extend(known.map(|entry| Remembered { held: entry.held && memory.settled, ..*entry }));
            self.tried.extend_from_slice(&tried[entries_of(tried, origin)]);
        }
    }

    /// Adds the guess at a kick to the solver's iterate, for an island of these trees and constraints.
    pub fn guess<'a>(
        &self,
        world: World<f64>,
        stage: &Stage<f64>,
        trees: &[usize],
        found: impl Iterator<Item = &'a Found>,
        solver: &mut Solver,
    ) {
        let share = stage.duration / world.params.timestep;
        for &tree in trees {
            let guess = &mut solver.velocity.as_flattened_mut()[stage.first_nodes[tree] * WIDTH..];
            let mut add = |dof: usize, kick: f64| guess[world.model.dofs[dof].padded] += share * kick;
            match world.model.trees[tree].dofs.clone() {
                dofs if self.tried.is_empty() => world.start.memory.guess_kicks(dofs, add),
                dofs => dofs.for_each(|dof| add(dof, self.kick[dof])),
            }
        }
        // Rest is the better guess then; the solve still has to confirm it.
        if stage.problem.rows > 0
            && solver.velocity.as_flattened().iter().all(|v| v.abs() < world.params.solver.tolerance)
        {
            solver.velocity.fill([0.0; WIDTH]);
        }
        for (Found { memory, .. }, attachment) in found.zip(&stage.attachments) {
            let retried =
                || self.tried.binary_search_by_key(&memory.key(), Remembered::key).ok().map(|at| &self.tried[at]);
            if let Some(known) = if self.tried.is_empty() { Some(memory) } else { retried() } {
                attachment.recall(&known.impulse, share, &mut solver.impulses);
            }
        }
    }

    /// Notes what the island that was just kicked leaves for the next kick, and reports what its constraints did.
    pub fn note(
        &mut self,
        world: World<f64>,
        stage: &Stage<f64>,
        islands: &Islands,
        found: &[Found],
        report: &mut StepReport,
    ) {
        let (solver, h) = (&islands.solver, world.params.timestep);
        let scale = h / stage.duration.max(FINEST * h);
        for &tree in &islands.trees {
            let first = stage.first_nodes[tree];
            let (before, after) = (stage.before[first..].as_flattened(), solver.velocity[first..].as_flattened());
            for dof in world.model.trees[tree].dofs.clone() {
                let at = world.model.dofs[dof].padded;
                self.kick[dof] = scale * (after[at] - before[at]);
            }
        }
        for (found, attachment) in islands.members(found).zip(&stage.attachments) {
            report.contacts += usize::from(found.is_contact());
            let Some(grip) = solver.grip_if_loaded(&stage.problem, attachment.rows, attachment.index) else { continue };
            let (is_yielding, impulse) =
                (matches!(found.row.firmness, Firmness::Yielding(_)), solver.impulses[attachment.first_row]);
            self.next.push(Remembered {
                impulse: attachment.memorize(&solver.impulses, scale),
                // It has no derivative, so it must not follow the load smoothly.
                sag: nearest_power_of_two(SQRT_2 * h * solver.compliance() * scale * impulse),
                held: found.row.firmness != Firmness::Smoothed && !is_yielding,
                slipping: is_yielding || found.is_contact() && grip != Grip::Stuck,
                ..found.memory
            });
            report.yielded |= is_yielding;
            report.untimed_impacts |= found.is_fast && found.row.firmness != Firmness::Smoothed;
            report.sticking += usize::from(found.is_contact() && grip == Grip::Stuck);
            report.slipping += usize::from(found.is_contact() && grip != Grip::Stuck);
        }
    }

    /// Ends a kick, whose loads are then the guess for any further try.
    pub fn end_kick(&mut self, group: Group) {
        self.next.extend(self.tried.iter().filter(|entry| group.origins.binary_search(&entry.origin).is_err()));
        std::mem::swap(&mut self.tried, &mut self.next);
        self.tried.sort_unstable_by_key(Remembered::key);
        self.next.clear();
    }

    /// Forgets a try that went wrong.
    pub fn reject(&mut self) {
        self.tried.clear();
    }

    /// Ends a substep with its last try.
    pub fn accept(&mut self) {
        std::mem::swap(&mut self.loads, &mut self.tried);
        self.tried.clear();
    }

    /// Makes these the constraints that count as touching.
    pub fn hold<'a>(&mut self, found: impl Iterator<Item = &'a Found>) {
        self.loads.retain(|entry| !entry.held);
        self.loads.extend(found.map(|found| Remembered { held: true, ..found.memory }));
        self.loads.sort_unstable_by_key(|entry| (entry.key(), !entry.held));
    }

    pub fn end_group(&mut self) {
        self.remembered.extend_from_slice(&self.loads);
    }
}
