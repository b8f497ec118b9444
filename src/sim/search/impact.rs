//! What happens at an event: the impact law, and the start of a compliant touch.

use super::probe::View;
use super::substep::Runner;
use super::warm::entries_of;
use super::{Found, Group, MOST_TRIES, TOUCHING};
use crate::contact::impact::SLOW;
use crate::sim::rows::{Firmness, Purpose};
use crate::sim::stage::World;

impl Found {
    fn is_touching(&self) -> bool {
        self.row.firmness == Firmness::Bilateral || self.gap <= TOUCHING || self.row.held
    }
}

impl Runner {
    /// Applies the impact law wherever something rigid touches and is closing fast.
    pub fn impact(&mut self, world: World<f64>, group: Group) {
        let Self { course, bounds, warm, detector, islands, probe, .. } = self;
        group.trees.iter().for_each(|&tree| bounds.measure(world, &mut course.stage, tree));
        let (view, found) = (View { world, stage: &course.stage, loads: &warm.loads }, &mut detector.found);
        found.clear();
        for &origin in group.origins {
            let reach = || bounds.approach(world, view.stage, origin).speed * world.params.timestep;
            let margin = if entries_of(view.loads, origin).is_empty() { TOUCHING } else { reach() };
            found.extend(probe.find(view, origin, margin).iter().filter(|own| own.is_touching()));
        }
        for island in 0..islands.split(world.model, group.trees, found) {
            if !islands.of(island, found).any(|own| own.is_fast && own.row.firmness != Firmness::Compliant) {
                continue;
            }
            // The rebound of one point may drive in another, which is a further impact at the same instant. The last
            // is inelastic, which ends it even for a body that rattles between two walls.
            for round in 1..=MOST_TRIES {
                islands.solve(world, course, (found, island), Purpose::Rehearse, None);
                islands.solve(world, course, (found, island), Purpose::Compress, None);
                let has_restitution = islands.members(found).any(|own| own.has_restitution);
                match has_restitution {
                    _ if round == MOST_TRIES => {}
                    true => drop(islands.solve(world, course, (found, island), Purpose::Expand, None)),
                    false => islands.skip_expansion(course),
                }
                for (&index, attachment) in islands.indices.iter().zip(&course.stage.attachments) {
                    found[index].speed = islands.solver.speeds[attachment.first_row];
                }
                if islands.members(found).all(|own| own.speed >= -SLOW) {
                    break;
                }
            }
            course.report.impacts += 1;
        }
        // What still touches is held from here on, and what has bounced off is not.
        warm.hold(found.iter().filter(|own| own.speed < SLOW || own.row.firmness == Firmness::Compliant));
    }
}
