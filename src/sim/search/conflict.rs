//! What gives way where rigid constraints cannot all hold.
//!
//! A solve has an answer even then, since its tiny compliance takes up the difference. That strain is how a conflict shows.

use nalgebra::Vector3;

use super::Found;
use super::islands::Islands;
use crate::collision::Solid;
use crate::contact::Outcome;
use crate::contact::impact::SLOW;
use crate::math::nearest_power_of_two;
use crate::model::JointKind;
use crate::model::mechanism::Line;
use crate::sim::laws::{LEVERAGE, YIELDING_STEPS};
use crate::sim::rows::{Firmness, Purpose, STANDARD_GRAVITY, Subject};
use crate::sim::stage::{Stage, World};

/// The share of what a solve demands that its compliance may take up without a conflict.
const STRAINED: f64 = 0.01;

/// The work that a kick may do in closing overlaps, as a share of `m g² h²`: a quarter of the integrator's own bound.
const MOST_WORK: f64 = 1.0 / 32.0;

impl Islands {
    /// The speed at which the compliance lets each row of the last solve sink (m/s).
    fn strains(&self, stage: &Stage<f64>) -> impl Iterator<Item = f64> {
        stage.attachments.iter().map(|own| self.solver.impulses[own.first_row].abs() * self.solver.compliance())
    }

    /// The speed (m/s) that the last solve asked of its constraints, whatever the bodies did.
    fn demand(&self, world: World<f64>, stage: &Stage<f64>, found: &[Found], purpose: Purpose) -> f64 {
        let h = world.params.timestep;
        match purpose {
            Purpose::Project => self.members(found).map(|own| own.excess_overlap(h) / h).fold(0.0, f64::max),
            _ => stage.problem.offsets.iter().map(|offset| offset.abs()).fold(0.0, f64::max),
        }
    }

    /// Lets each equality yield that the last solve strained against a contact or a limit, and returns whether any does.
    /// One that was yielding goes on until it is nearly met, so that it does not jump there.
    pub fn yield_equalities(
        &self,
        world: World<f64>,
        stage: &Stage<f64>,
        found: &mut [Found],
        purpose: Purpose,
    ) -> bool {
        if world.model.equalities.is_empty() || !matches!(purpose, Purpose::Project | Purpose::Kick | Purpose::Rehearse)
        {
            return false;
        }
        let demand = self.demand(world, stage, found, purpose);
        let strained = || {
            let each = self.members(found).zip(self.strains(stage));
            each.map(|(own, strain)| (own, demand > 0.0 && strain > STRAINED * demand.max(SLOW)))
        };
        let is_resisted = strained().any(|(own, is_strained)| is_strained && own.row.firmness == Firmness::Rigid);
        let far = STANDARD_GRAVITY * (YIELDING_STEPS * world.params.timestep).powi(2);
        let yields = |(own, is_strained): &(&Found, bool)| {
            own.row.firmness == Firmness::Bilateral
                && (is_resisted && *is_strained || own.memory.slipping && own.gap.abs() > far)
        };
        let origins = Vec::from_iter(strained().filter(yields).map(|(own, _)| own.memory.origin));
        for (&index, attachment) in self.indices.iter().zip(&stage.attachments) {
            if origins.contains(&found[index].memory.origin) {
                found[index].row.firmness =
                    Firmness::Yielding(nearest_power_of_two(self.solver.row_mass(attachment.index)));
            }
        }
        !origins.is_empty()
    }

    /// Eases the rows of the last solve if its bodies are wedged, and returns whether they are.
    pub fn ease_wedge(
        &mut self,
        world: World<f64>,
        stage: &mut Stage<f64>,
        found: &[Found],
        purpose: Purpose,
        outcome: Outcome,
    ) -> bool {
        let is_strained = |stage: &Stage<f64>, demand: f64| {
            let contacts = self.members(found).map(Found::is_contact);
            contacts.zip(self.strains(stage)).any(|(is_contact, strain)| is_contact && strain > STRAINED * demand)
        };
        let is_wedged = match purpose {
            Purpose::Kick if outcome.converged => self.has_worked(world, stage),
            Purpose::Kick => is_strained(stage, SLOW),
            Purpose::Project => {
                !outcome.converged
                    || is_strained(stage, self.demand(world, stage, found, purpose))
                    || self.has_flung(world, stage, found)
            }
            _ => false,
        };
        for row in if is_wedged { &mut self.rows[..] } else { &mut [] } {
            match (purpose, &row.subject) {
                // No velocity closes all of a wedge's overlaps, but one that makes none worse always exists.
                (Purpose::Kick, _) => (row.held, row.allowance) = (false, 0.0),
                (_, Subject::Contact { .. }) => row.firmness = Firmness::Elastic,
                (_, Subject::Line(..)) => {}
            }
        }
        is_wedged
    }

    /// Whether the last kick did work in forcing overlaps shut.
    fn has_worked(&self, world: World<f64>, stage: &mut Stage<f64>) -> bool {
        let (Stage { attachments, problem, before, speeds: [scratch, ..], forces, .. }, solver) = (stage, &self.solver);
        let contacts = || {
            let rows = self.rows.iter().zip(&*attachments);
            rows.filter(|(row, _)| row.firmness == Firmness::Rigid && matches!(row.subject, Subject::Contact { .. }))
        };
        let links = self.trees.iter().flat_map(|&tree| world.model.trees[tree].links.clone());
        let mass: f64 = links.map(|link| forces.inertias[link].mass).sum();
        let most = MOST_WORK * mass * (STANDARD_GRAVITY * world.params.timestep).powi(2);
        // Only a contact that ends up opening can do work, and that is quicker to rule out.
        let opening = contacts().map(|(_, own)| solver.impulses[own.first_row] * solver.speeds[own.first_row].max(0.0));
        if opening.sum::<f64>() <= most {
            return false;
        }
        problem.velocities(before, scratch);
        let rows = contacts().flat_map(|(_, own)| own.first_row..own.first_row + own.rows);
        rows.map(|row| 0.5 * solver.impulses[row] * (scratch[row] + solver.speeds[row])).sum::<f64>() > most
    }

    /// Whether the last projection moves a free body far more than its overlaps account for. Between nearly opposite
    /// normals, the linear way out is a long one.
    fn has_flung(&self, World { model, params, .. }: World<f64>, stage: &Stage<f64>, found: &[Found]) -> bool {
        let (mut depth, mut angle) = (0.0, 0.0);
        for own in self.members(found) {
            let excess = own.excess_overlap(params.timestep).max(0.0);
            match own.row.subject {
                Subject::Contact { .. } => depth += excess,
                Subject::Line(Line::Joint(joint), _) if model.joints[joint].kind == JointKind::Slide => depth += excess,
                Subject::Line(Line::Joint(_) | Line::Swing(_), _) => angle += excess,
                Subject::Line(..) if excess > 0.0 => return false,
                Subject::Line(..) => {}
            }
        }
        self.trees.iter().filter(|&&tree| model.trees[tree].is_floating).any(|&tree| {
            let (root, [x, y, z, turn @ ..]) =
                (model.trees[tree].bodies.start, self.solver.velocity[stage.first_nodes[tree]]);
            let (pose, turn) = (&stage.kinematics.bodies[root], Vector3::from(turn));
            model.bodies[root].geoms.clone().filter(|&geom| model.geoms[geom].collides).any(|geom| {
                let solid = Solid::outline(model, &stage.frames, geom);
                let shift = Vector3::new(x, y, z) + (pose.rot * turn).cross(&(solid.frame.pos - pose.pos));
                let radius = solid.spin_radius();
                (shift.norm() + turn.norm() * radius) * params.timestep > LEVERAGE * (depth + angle * radius)
            })
        })
    }
}
