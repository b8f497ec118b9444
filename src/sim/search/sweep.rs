//! Finds when the first impact of a part happens.
//!
//! Conservative advancement along an approximate path tells whether there is one, and about when. The time is then
//! made exact as the root of the gap after a real, shortened step.

use super::bends::Fit;
use super::group::Caution;
use super::{Found, Group, Runner, TOUCHING, copy_trees, entries_of, trees_of};
use crate::model::memory::Origin;
use crate::sim::stage::World;
use crate::sim::trace::{Operation, Span};

/// The gap (m) at which a sweep hands over to the exact search.
const NEAR: f64 = 1e-6;

/// The gap (m) at which the time of an impact counts as found.
const ROOT: f64 = 1e-13;

/// The shortest part of a step, as a share of the timestep.
const SHORTEST: f64 = 1e-9;

/// Samples of one sweep. Only a pair that grazes for hundreds of times its own thickness in one step needs more.
const MOST_SAMPLES: usize = 2000;

/// Samples of all the sweeps of one group in one step. This bounds the work at speeds that make no physical sense.
pub(super) const SAMPLE_BUDGET: usize = 100_000;

/// Shortened steps in the search for one root.
const MOST_TRIALS: usize = 40;

/// The fast constraint that would close first at its present speed.
fn earliest<'a>(found: impl Iterator<Item = &'a Found>) -> Option<&'a Found> {
    found.filter(|found| found.is_fast).min_by(|a, b| (a.gap / -a.speed).total_cmp(&(b.gap / -b.speed)))
}

/// The next number that has only eight bits after its first.
fn rounded_up(x: f64) -> f64 {
    f64::from_bits((x.to_bits() | (u64::MAX >> 20)) + 1)
}

impl Runner {
    /// When a swift pair would first meet during the first drift, which no solve guards.
    pub(super) fn sweep_first_drift(&mut self, world: World<f64>, group: Group) -> Option<f64> {
        self.watched.clear();
        for &origin in group.origins.iter().take_while(|origin| matches!(origin, Origin::Contact(..))) {
            let approach = self.approach(world, origin);
            if approach.is_swift && entries_of(&self.loads, origin).is_empty() {
                self.probe(world, origin, approach.speed * 0.5 * self.stage.duration + NEAR);
                if !self.probe.found.is_empty() {
                    self.watched.push((origin, 0.0));
                }
            }
        }
        self.sweep_watched(world, group, 0.5 * self.stage.duration)
    }

    /// When a watched pair would first meet during the part that has just been kicked.
    pub(super) fn sweep_part(&mut self, world: World<f64>, group: Group) -> Option<f64> {
        self.sweep_watched(world, group, self.stage.duration)
    }

    /// Adds to the suspects the watched origins that meet before `end`, and returns the earliest time.
    fn sweep_watched(&mut self, world: World<f64>, group: Group, end: f64) -> Option<f64> {
        let (mut first, mut has_moved, clock) = (None::<f64>, false, self.stage.clock);
        for index in 0..self.watched.len() {
            let (origin, gap) = self.watched[index];
            if gap > self.approach(world, origin).speed * 0.5 * end {
                continue;
            }
            if !std::mem::replace(&mut has_moved, true) {
                copy_trees(
                    world.model,
                    group.trees,
                    (&self.stage.qpos, &self.stage.qvel),
                    (&mut self.kicked.0, &mut self.kicked.1),
                );
            }
            if let Some(time) = self.sweep(world, origin, end) {
                self.suspects.push(origin);
                first = Some(first.map_or(time, |first| first.min(time)));
            }
        }
        if has_moved {
            copy_trees(
                world.model,
                group.trees,
                (&self.kicked.0, &self.kicked.1),
                (&mut self.stage.qpos, &mut self.stage.qvel),
            );
            self.stage.set_clock(world, clock);
            group.trees.iter().for_each(|&tree| self.stage.place_moving(world, tree));
        }
        first.map(|time| time.max(SHORTEST * world.params.timestep).min(end))
    }

    /// Puts a tree where a part that lasted `time` would leave it, if the acceleration were that of the last kick.
    fn place_on_path(&mut self, world: World<f64>, tree: usize, time: f64) {
        let (stage, start) = (&mut self.stage, &self.checkpoint);
        copy_trees(world.model, &[tree], (&start.qpos, &start.qvel), (&mut stage.qpos, &mut stage.qvel));
        stage.drift(world.model, tree, 0.5 * time);
        for dof in world.model.trees[tree].dofs.clone() {
            stage.qvel[dof] += (self.kicked.1[dof] - start.qvel[dof]) * (time / stage.duration);
        }
        stage.drift(world.model, tree, 0.5 * time);
        stage.place_bodies(world, tree);
    }

    /// About when a fast constraint of `origin` first closes, if that is before `end`.
    ///
    /// Each advance is Newton's on the earliest gap, but never so far that the shapes could sink in deeper than
    /// their contact points can be trusted, however they turn. So nothing is passed through.
    fn sweep(&mut self, world: World<f64>, origin: Origin, end: f64) -> Option<f64> {
        let (approach, mut time) = (self.approach(world, origin), 0.0);
        for _ in 0..MOST_SAMPLES.min(self.samples_left) {
            self.samples_left -= 1;
            self.stage.set_clock(world, time - self.checkpoint.remaining + world.params.timestep);
            trees_of(world.model, origin).for_each(|tree| self.place_on_path(world, tree, time));
            if let Origin::Contact(a, b) = origin {
                [a as usize, b as usize].into_iter().for_each(|geom| self.stage.place_geoms(world, geom..geom + 1));
            }
            self.probe(world, origin, approach.speed * (end - time) + NEAR);
            let clearance = self.probe.clearance()?;
            let mut next = time + (clearance.max(0.0) + approach.depth) / approach.speed;
            if let Some(first) = earliest(self.probe.found.iter()) {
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
        self.report.untimed_impacts = true;
        None
    }

    /// Takes a part that ends at the first impact of the suspects, which is near `time`, or else after `longest`.
    /// Returns false if there is none after all, and the part ran to the end of the step.
    pub(super) fn locate(
        &mut self,
        world: World<f64>,
        group: Group,
        [mut time, longest]: [f64; 2],
        caution: Caution,
    ) -> bool {
        let mut swept = self.stage.duration;
        let (shortest, remaining) = (SHORTEST * world.params.timestep, self.checkpoint.remaining);
        let (mut low, mut high, mut previous) = (None, None, None::<(f64, f64)>);
        for trial in 1..=MOST_TRIALS {
            // An impact at the very end is left to the next step, where it can move either way.
            time = if time > longest - shortest { longest } else { time.max(shortest) };
            let gait = self.gait;
            self.try_part(world, group, time, &mut swept, caution);
            if self.gait != gait {
                (low, high, previous) = (None, None, None);
            }
            let Some(&Found { gap, speed, .. }) = earliest(self.found.iter()) else {
                // A false alarm has no equation for its time, so the derivative is exact only if that stands still.
                if shortest < time && time < longest {
                    let still = (remaining * rounded_up(time / remaining)).min(longest);
                    self.try_part(world, group, still, &mut swept, caution);
                }
                break;
            };
            let is_pinned = if gap > 0.0 { time == longest } else { time == shortest };
            if gap.abs() <= ROOT || is_pinned || trial == MOST_TRIALS {
                self.report.untimed_impacts |= !is_pinned && gap.abs() > TOUCHING;
                break;
            }
            if gap > 0.0 {
                low = Some(time)
            } else {
                high = Some(time)
            }
            let secant = previous.map(|(before, old_gap)| (gap - old_gap) / (time - before));
            let next = time - gap / secant.filter(|slope| (0.2..5.0).contains(&(slope / speed))).unwrap_or(speed);
            previous = Some((time, gap));
            let next = match (low, high) {
                (Some(low), Some(high)) if !(low < next && next < high) => 0.5 * (low + high),
                _ => next,
            };
            if (next - time).abs() <= 1e-4 * shortest && gap.abs() <= TOUCHING {
                break;
            }
            time = next;
        }
        let is_cut = self.stage.duration < remaining;
        if self.records && is_cut {
            let first = self.trace.rows.len();
            let hits = self.found.iter().filter(|found| found.is_fast && found.gap.abs() <= TOUCHING);
            self.trace.rows.extend(hits.map(|found| found.row));
            if first < self.trace.rows.len() {
                let span = Span::Located(self.stage.duration, first..self.trace.rows.len());
                self.trace.operations[self.checkpoint.mark.operation()] = Operation::Lead(span, self.gait);
            }
        }
        is_cut
    }

    /// Takes a part that lasts `time`, and writes to `found` the constraints of the suspects that could then close.
    fn try_part(&mut self, world: World<f64>, group: Group, time: f64, swept: &mut f64, caution: Caution) {
        self.lead(world, group, time);
        self.kick(world, group, caution);
        if self.fit(world, group) >= Fit::Poor {
            self.give_up_drifts(group);
            self.lead(world, group, time);
            self.kick(world, group, caution);
        }
        if time > *swept {
            // What has no impact in a shorter part may have one in this.
            self.sweep_part(world, group);
            *swept = time;
        }
        self.trail(world, group);
        self.suspects.sort_unstable();
        self.suspects.dedup();
        self.found.clear();
        for index in 0..self.suspects.len() {
            let origin = self.suspects[index];
            trees_of(world.model, origin).for_each(|tree| self.stage.place_moving(world, tree));
            self.probe(world, origin, self.approach(world, origin).speed * self.checkpoint.remaining + NEAR);
            self.found.extend_from_slice(&self.probe.found);
        }
    }
}
