//! Finds when the first event of a substep happens: an impact, or the start of a compliant touch.
//!
//! Conservative advancement (Mirtich, 1996) along an approximate path tells whether there is one, and about when. The
//! time is then made exact as the root of the gap after a real, shortened substep.

use super::bounds::Bounds;
use super::course::{Course, Snapshot};
use super::detect::Watch;
use super::probe::{Probe, View};
use super::warm::entries_of;
use super::{Found, Group, TOUCHING, trees_of};
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};
use crate::sim::stage::World;

/// The gap (m) at which a sweep hands over to the exact search.
const NEAR: f64 = 1e-6;

/// The gap (m) at which the time of an event counts as found.
const ROOT: f64 = 1e-13;

/// The shortest substep, as a share of the timestep.
const SHORTEST: f64 = 1e-9;

/// The samples of one sweep. Only a pair that grazes for hundreds of times its own thickness in one step needs more.
const MOST_SAMPLES: usize = 2000;

/// What the search for an event reads and moves.
pub(super) struct Path<'a> {
    pub world: World<'a, f64>,
    pub group: Group<'a>,
    pub course: &'a mut Course,
    pub bounds: &'a Bounds,
    pub loads: &'a [Remembered],
}

/// The search for the root of a gap, by secants within a bracket.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Root {
    /// The latest time known to be too early, and the earliest known to be too late.
    low: Option<f64>,
    high: Option<f64>,
    /// The last time, with its gap.
    last: Option<(f64, f64)>,
    /// Whether there is no event after all.
    is_false: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Events {
    /// The origins that a sweep has found to close within the substep.
    pub suspects: Vec<Origin>,
    /// The positions at the kick and the velocities after it, while a sweep has moved the stage.
    kicked: Snapshot,
    probe: Probe,
    swift: Vec<Watch>,
}

/// The fast constraint that would close first at its present speed.
fn earliest(found: &[Found]) -> Option<&Found> {
    found.iter().filter(|own| own.is_fast).min_by(|a, b| (a.gap / -a.speed).total_cmp(&(b.gap / -b.speed)))
}

/// A time within a substep of at most `longest`. An event at the very end is left to the next, where it can move either way.
pub(super) fn confined(time: f64, longest: f64, timestep: f64) -> f64 {
    if time > longest - SHORTEST * timestep { longest } else { time.max(SHORTEST * timestep) }
}

impl Path<'_> {
    fn view(&self) -> View<'_> {
        View { world: self.world, stage: &self.course.stage, loads: self.loads }
    }

    /// Puts an origin where a substep that lasted `time` would leave it, at the acceleration that leads to `kicked`.
    fn place(&mut self, origin: Origin, kicked: &Snapshot, time: f64) {
        let (world, Course { stage, start, .. }) = (self.world, &mut *self.course);
        stage.set_clock(world, time - start.remaining + world.params.timestep);
        for tree in trees_of(world.model, origin) {
            start.motion.restore(world.model, &[tree], stage);
            stage.drift(world, tree, 0.5 * time);
            for dof in world.model.trees[tree].dofs.clone() {
                stage.qvel[dof] += (kicked.qvel[dof] - stage.unkicked[dof]) * (time / stage.duration);
            }
            stage.drift(world, tree, 0.5 * time);
            stage.place_bodies(world, tree);
        }
        if let Origin::Contact(a, b) = origin {
            [a as usize, b as usize].into_iter().for_each(|geom| stage.place_geoms(world, geom..geom + 1));
        }
    }
}

impl Events {
    pub fn new(model: &Model) -> Self {
        Self { suspects: Vec::new(), kicked: Snapshot::new(model), probe: Probe::default(), swift: Vec::new() }
    }

    /// When a swift pair would first meet during the first drift, which no solve guards.
    pub fn sweep_first_drift(&mut self, path: Path) -> Option<f64> {
        let (mut swift, view, end) = (std::mem::take(&mut self.swift), path.view(), 0.5 * path.course.stage.duration);
        swift.clear();
        for &origin in path.group.origins.iter().take_while(|origin| matches!(origin, Origin::Contact(..))) {
            let approach = path.bounds.approach(path.world, view.stage, origin);
            if approach.is_swift
                && entries_of(path.loads, origin).is_empty()
                && !self.probe.find(view, origin, approach.speed * end + NEAR).is_empty()
            {
                swift.push(Watch { origin, gap: 0.0, speed: approach.speed });
            }
        }
        let first = self.sweep(path, &swift, end);
        self.swift = swift;
        first
    }

    /// Adds to the suspects the watched origins that meet before `end`, and returns the earliest time.
    pub fn sweep(&mut self, mut path: Path, watched: &[Watch], end: f64) -> Option<f64> {
        let (world, trees, clock) = (path.world, path.group.trees, path.course.stage.clock);
        let (mut first, mut has_moved) = (None::<f64>, false);
        for watch in watched {
            let approach = path.bounds.approach(world, &path.course.stage, watch.origin);
            let speed = approach.speed.max(watch.speed);
            if watch.gap > speed * 0.5 * end {
                continue;
            }
            if !std::mem::replace(&mut has_moved, true) {
                self.kicked.take(world.model, trees, &path.course.stage);
            }
            if let Some(time) = self.advance(&mut path, watch.origin, [speed, approach.depth], end) {
                self.suspects.push(watch.origin);
                first = Some(first.map_or(time, |first| first.min(time)));
            }
        }
        if has_moved {
            let stage = &mut path.course.stage;
            self.kicked.restore(world.model, trees, stage);
            stage.set_clock(world, clock);
            trees.iter().for_each(|&tree| stage.place_moving(world, tree));
        }
        first.map(|time| time.min(end))
    }

    /// About when a fast constraint of `origin` first closes, if that is before `end`.
    ///
    /// Each advance is Newton's on the earliest gap, but never so far that the shapes could sink in by more than `depth`,
    /// however they turn. So nothing is passed through.
    fn advance(&mut self, path: &mut Path, origin: Origin, [speed, depth]: [f64; 2], end: f64) -> Option<f64> {
        let mut time = 0.0;
        for _ in 0..MOST_SAMPLES {
            path.place(origin, &self.kicked, time);
            self.probe.find(path.view(), origin, speed * (end - time) + NEAR);
            let mut next = time + (self.probe.clearance()?.max(0.0) + depth) / speed;
            if let Some(first) = earliest(&self.probe.found) {
                let closing = time - first.gap / first.speed;
                if first.gap < NEAR && closing <= end {
                    return Some(closing);
                }
                next = next.min(closing);
            }
            if time >= end {
                return None;
            }
            time = next.min(end);
        }
        path.course.report.untimed_impacts = true;
        None
    }

    /// After a whole substep: a better time for it to end at, unless it has ended at the suspects' first event or can come
    /// no nearer. It may last up to `longest`.
    pub fn refine(&mut self, path: Path, root: &mut Root, longest: f64, is_last_try: bool) -> Option<f64> {
        let Path { world, course, bounds, loads, .. } = path;
        let (time, remaining, h) = (course.stage.duration, course.start.remaining, world.params.timestep);
        self.suspects.sort_unstable();
        self.suspects.dedup();
        self.probe.found.clear();
        for &origin in &self.suspects {
            trees_of(world.model, origin).for_each(|tree| course.stage.place_moving(world, tree));
            let margin = bounds.approach(world, &course.stage, origin).speed * remaining + NEAR;
            self.probe.append(View { world, stage: &course.stage, loads }, origin, margin);
        }
        let first = earliest(&self.probe.found);
        let next = match first {
            _ if root.is_false => time,
            Some(first) if first.gap.abs() <= ROOT => time,
            Some(first) => root.next(time, first),
            // A false alarm has no equation for its time, so the derivative is exact only if that stands still.
            None => {
                root.is_false = true;
                remaining * rounded_up(time / remaining)
            }
        };
        let (next, gap) = (confined(next, longest, h), first.map_or(0.0, |first| first.gap.abs()));
        // The solve's own tolerance may keep the gap from coming nearer.
        let is_found = next == time || !root.is_false && gap <= TOUCHING && (next - time).abs() <= ROOT * h;
        if !is_found && !is_last_try {
            return Some(next);
        }
        course.report.untimed_impacts |= !is_found && gap > TOUCHING;
        let hits = self.probe.found.iter().filter(|own| own.is_fast && own.gap.abs() <= TOUCHING && time < remaining);
        course.record_event(hits.map(|own| own.row));
        None
    }
}

impl Root {
    fn next(&mut self, time: f64, &Found { gap, speed, .. }: &Found) -> f64 {
        *(if gap > 0.0 { &mut self.low } else { &mut self.high }) = Some(time);
        let secant = self.last.replace((time, gap)).map(|(before, old_gap)| (gap - old_gap) / (time - before));
        // The gap's speed is nearly its derivative, so a secant of less than half or more than twice that spans a kink.
        let next = time - gap / secant.filter(|secant| (0.5..2.0).contains(&(secant / speed))).unwrap_or(speed);
        match (self.low, self.high) {
            (Some(low), Some(high)) if !(low < next && next < high) => 0.5 * (low + high),
            _ => next,
        }
    }
}

/// The next number that has only eight bits after its first.
fn rounded_up(x: f64) -> f64 {
    f64::from_bits((x.to_bits() | (u64::MAX >> 20)) + 1)
}
