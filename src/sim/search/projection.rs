//! Position projection: moves bodies out of overlap, by the least displacement that the mass matrix measures.

use super::probe::View;
use super::substep::Runner;
use super::{Found, Group, TOUCHING, trees_of};
use crate::sim::rows::Purpose;
use crate::sim::stage::World;

impl Runner {
    /// Splits the constraints that were found into islands, and projects those that overlap. Returns how many there are.
    ///
    /// During a run the chains keep their momenta. The velocities of a state that was set stay as they were given.
    pub fn project(&mut self, world: World<f64>, group: Group, keeps_momenta: bool) -> usize {
        let Self { course, islands, detector, .. } = self;
        let count = islands.split(world.model, group.trees, &detector.found);
        for island in 0..count {
            if islands.of(island, &detector.found).any(|found| found.excess_overlap(world.params.timestep) > 0.0) {
                islands.solve(world, course, (&mut detector.found, island), Purpose::Project, None);
                if keeps_momenta {
                    islands.transport_all(world, course, island);
                }
            }
        }
        count
    }

    /// The constraints of a state that was set whose gaps are at most `margin`, with no overlap allowed.
    pub fn find_at_start(&mut self, world: World<f64>, group: Group, margin: f64) -> &[Found] {
        let Self { course, detector, probe, .. } = self;
        detector.found.clear();
        for &origin in group.origins {
            trees_of(world.model, origin).for_each(|tree| course.stage.place(world, tree));
            detector.found.extend(probe.find(View { world, stage: &course.stage, loads: &[] }, origin, margin));
        }
        detector.found.iter_mut().for_each(|found| found.row.allowance = 0.0);
        &detector.found
    }

    /// One round of removing all the overlap of a state that was set. Returns the deepest that it met.
    pub fn separate(&mut self, world: World<f64>, group: Group, margin: f64) -> f64 {
        let deepest =
            self.find_at_start(world, group, margin).iter().map(|own| own.excess_overlap(0.0)).fold(0.0, f64::max);
        // It aims well within touching, so that what it leaves is not found again.
        if deepest <= 0.1 * TOUCHING {
            return 0.0;
        }
        self.project(world, group, false);
        deepest
    }
}
