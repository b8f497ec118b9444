//! Sorts what is within reach of a group into the constraints of its kick, and those to watch for an event.

use rayon::prelude::*;

use super::bounds::{Approach, Bounds, limit_speed};
use super::lines::saturation;
use super::probe::{Probe, View, slop};
use super::{Found, Group, WORK_FOR_A_THREAD, trees_of};
use crate::contact::impact::SLOW;
use crate::math::union_find::Components;
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};
use crate::sim::rows::{Firmness, Subject};

/// The overlap, as a share of a pair's trusted depth, that one substep may cause, and that a projection may remove
/// without a new search for the contact points.
const SHALLOW: f64 = 0.02;

/// The share from which an overlap is reported as deep.
const DEEP: f64 = 0.25;

/// The share that a projection may remove between two curved sides, whose derivatives err by as much as they have moved.
const SHALLOW_FOR_CURVES: f64 = 1e-7;

/// The trees of an island in which every impact is located.
///
/// Locating one costs several solves of the loaded island that it touches, and of any that slides in its group. Leaving it
/// to the kick costs an error of its speed times half a timestep. So the speed from which an inelastic impact is located
/// grows with that work, as the fourth power of the island's trees over this: 2.4 cm/s for 10, and 2 m/s for 30.
const CHEAP_ISLAND: usize = 8;

/// An origin that may have an event within the substep.
#[derive(Clone, Copy, Debug)]
pub(super) struct Watch {
    pub origin: Origin,
    /// How far it may close from the kick before that matters, and the bound that there was on how fast it does.
    pub gap: f64,
    pub speed: f64,
}

/// What the overlaps at a kick say of its substep.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overlap {
    /// The deepest of rigid shapes (m), and whether any is deep for their size.
    pub depth: f64,
    pub is_deep: bool,
    /// The most that a projection has to remove (m), and whether that will move the contact points too far to trust.
    pub excess: f64,
    pub is_untrusted: bool,
    /// The most that the substep has caused, as a multiple of what it may.
    pub error: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Detector {
    /// The constraints of the kick, in the order of their origins.
    pub found: Vec<Found>,
    pub watched: Vec<Watch>,
    /// For each origin of the group, what was assumed in the search.
    approaches: Vec<Approach>,
    /// One for each thread's share of the origins.
    probes: Vec<Probe>,
    /// The trees of the group, if it could hold an island that is not cheap, and the islands that its loads make of them.
    costly_trees: Vec<usize>,
    loaded_islands: Components,
    /// The trees of the largest of those in which something slides.
    sliding_trees: usize,
}

impl Detector {
    /// Starts on a substep of a group that bears these loads.
    pub fn begin_substep(&mut self, model: &Model, group: Group, loads: &[Remembered]) {
        self.costly_trees.clear();
        if group.trees.len() > CHEAP_ISLAND {
            self.costly_trees.extend(group.trees);
            let place = |tree: usize| group.trees.partition_point(|&other| other < tree);
            self.loaded_islands
                .find(group.trees.len(), loads.len(), |load| trees_of(model, loads[load].origin).map(place));
            let (islands, slides) = (&self.loaded_islands, |&load: &usize| loads[load].slipping);
            let sliding = (0..islands.count()).filter(|&island| islands.edges(island).iter().any(slides));
            self.sliding_trees = sliding.map(|island| islands.members(island).len()).max().unwrap_or(0);
        }
    }

    /// Fills `found` and `watched`. Unless the substep `may_locate` events, the kick gets every constraint.
    pub fn detect(&mut self, view: View, bounds: &Bounds, group: Group, may_locate: bool) -> Overlap {
        let (model, h, duration) = (view.world.model, view.world.params.timestep, view.stage.duration);
        self.probe_all(view, bounds, group.origins);
        self.watched.clear();
        let (mut next, mut kept, mut trusted, mut overlap) = (0, 0, f64::INFINITY, Overlap::default());
        for (&origin, approach) in group.origins.iter().zip(&self.approaches) {
            let is_cheaper_untimed = |found: &Found| {
                let place = |tree: usize| self.costly_trees.partition_point(|&other| other < tree);
                let touched =
                    || self.loaded_islands.size_around(trees_of(model, origin).map(place)).max(self.sliding_trees);
                let ratio = || touched() as f64 / CHEAP_ISLAND as f64;
                !self.costly_trees.is_empty() && !found.has_restitution && -found.speed < SLOW * ratio().powi(4)
            };
            let (mut least_gap, allowed) = (f64::INFINITY, SHALLOW * approach.depth + slop(h));
            if approach.is_swift && !may_locate {
                overlap.error = overlap.error.max(0.5 * approach.speed * duration / approach.depth);
            }
            while let Some(found) = self.found.get(next).filter(|found| found.memory.origin == origin) {
                next += 1;
                let is_event = found.is_fast
                    && may_locate
                    && found.row.firmness != Firmness::Smoothed
                    && (approach.is_swift || !is_cheaper_untimed(found));
                if is_event || approach.is_swift && may_locate && view.world.params.smoothing == 0.0 {
                    // The kick guards any other, so a sweep need only keep it from passing its depth.
                    least_gap = least_gap.min(found.gap + if is_event { 0.0 } else { approach.depth });
                }
                if is_event {
                    continue;
                }
                if let Subject::Contact { feature, .. } = &found.row.subject
                    && found.row.firmness != Firmness::Compliant
                {
                    overlap.depth = overlap.depth.max(-found.gap);
                    overlap.is_deep |= -found.gap > DEEP * approach.depth + slop(h);
                    overlap.excess = overlap.excess.max(found.excess_overlap(h));
                    overlap.error = overlap.error.max(f64::min(-found.gap, -found.speed * duration) / allowed);
                    trusted =
                        trusted.min(if feature.is_local() { SHALLOW_FOR_CURVES } else { SHALLOW } * approach.depth);
                }
                kept += 1;
                if kept < next {
                    self.found[kept - 1] = *found;
                }
            }
            self.watched.extend(least_gap.is_finite().then_some(Watch {
                origin,
                gap: least_gap,
                speed: approach.speed,
            }));
        }
        debug_assert_eq!(next, self.found.len(), "constraints are in the order of their origins");
        self.found.truncate(kept);
        Overlap { is_untrusted: overlap.excess > trusted, ..overlap }
    }

    /// Writes to `found`, in order, the constraints of some origins that are within the range of a kick.
    fn probe_all(&mut self, view: View, bounds: &Bounds, origins: &[Origin]) {
        let Self { found, approaches, probes, .. } = self;
        approaches.clear();
        approaches.extend(origins.iter().map(|&origin| bounds.approach(view.world, view.stage, origin)));
        let is_shared = origins.len() > 2 * WORK_FOR_A_THREAD && rayon::current_num_threads() > 1;
        let share = if is_shared { WORK_FOR_A_THREAD } else { origins.len().max(1) };
        let tasks = origins.len().div_ceil(share).max(1);
        probes.resize_with(probes.len().max(tasks), Probe::default);
        std::mem::swap(&mut probes[0].found, found);
        let task = |(task, probe): (usize, &mut Probe)| {
            probe.found.clear();
            for (&origin, approach) in origins.iter().zip(&*approaches).skip(task * share).take(share) {
                probe.append(view, origin, approach.margin(view.world));
            }
        };
        if is_shared {
            probes[..tasks].par_iter_mut().enumerate().for_each(task);
        } else {
            task((0, &mut probes[0]));
        }
        std::mem::swap(&mut probes[0].found, found);
        probes[1..tasks].iter().for_each(|probe| found.extend_from_slice(&probe.found));
    }

    /// Widens the bounds that the kick has left, and returns whether it sent something at a constraint that was out of
    /// reach before it.
    pub fn has_missed(&mut self, view: View, bounds: &mut Bounds, group: Group) -> bool {
        let View { world, stage, .. } = view;
        let is_widened = group.trees.iter().fold(false, |any, &tree| bounds.widen(world.model, stage, tree) | any);
        let mut has_missed = false;
        for (&origin, assumed) in group.origins.iter().zip(&self.approaches) {
            if matches!(origin, Origin::Actuator(index) if !stage.forces.has_row[index as usize])
                && saturation(world, stage, origin, true).is_some_and(|share| share > 1.0 || share.is_nan())
            {
                has_missed = true;
                trees_of(world.model, origin).for_each(|tree| bounds.widen_by(world.model, tree, SLOW));
            }
            let limit = limit_speed(world, stage, origin).filter(|&(speed, _)| speed > assumed.speed);
            if limit.is_none() && !(is_widened && matches!(origin, Origin::Contact(..))) {
                continue;
            }
            let (known, margin) = (assumed.margin(world), bounds.approach(world, stage, origin).margin(world));
            let is_missed = |found: &Found| found.gap > known && found.gap + world.params.timestep * found.speed < 0.0;
            if margin > known && self.probes[0].find(view, origin, margin).iter().any(is_missed) {
                has_missed = true;
                limit.into_iter().for_each(|(speed, tree)| bounds.widen_by(world.model, tree, speed));
            }
        }
        has_missed
    }
}
