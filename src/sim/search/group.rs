//! Steps one group: drift, kick and drift, cut short at each impact.

use super::bends::Fit;
use super::{Found, Group, Runner, copy_trees, entries_of, trees_of};
use crate::contact::impact::SLOW;
use crate::model::memory::{Origin, Remembered};
use crate::sim::rows::{Firmness, Purpose, Subject};
use crate::sim::stage::{Gait, World};
use crate::sim::trace::{Operation, Span};

/// Impacts that one body may have in a step; tumbling boxes need up to five. A larger group gets one more for
/// every three velocities, up to [`MOST_EVENTS`].
const EVENTS: usize = 8;
const MOST_EVENTS: usize = 40;

/// Trees above which a group takes its inelastic impacts within the kick, since each event costs its solve.
const LARGE_GROUP: usize = 8;

/// The overlap, as a share of the trusted depth, at which a large group shortens its part so as to kick in time. That
/// happens when a body joins it at speed, with no earlier kick to guard its first drift.
const UNGUARDED: f64 = 0.005;

/// Such a part lasts a whole number of these shares of the rest of the step, so that its length has no derivative.
const TICK: f64 = 1.0 / 64.0;

/// How often a kick is tried again because it threw something at a contact that it did not know of.
const RETRIES: usize = 4;

/// How often a part seeks contacts anew after a shift that was too large to trust the old ones.
const SHIFTS: usize = 3;

/// The share of the trusted depth above which a shift is that large.
const LARGE_SHIFT: f64 = 0.02;

/// The same for two curved sides, whose derivatives err by about the share that they have moved.
const LOCAL_SHIFT: f64 = 1e-7;

/// The angle (rad) that a body may turn through in one part of a step. Beyond it the contacts at mid-part say little
/// about the ends, and the midpoint rule may have no solution.
const LARGEST_TURN: f64 = 0.5;

/// The same where the kick comes first, and guards only the points that are nearest before the whole turn.
const LARGEST_BLIND_TURN: f64 = 0.1;

/// The shortest part that a turn can call for, as a share of the timestep.
const FINEST: f64 = 1.0 / 32.0;

/// How often in a step a small group's kick is tried again over half the time, for not converging or for a poor fit.
const HALVINGS: usize = 6;

/// How a part of a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum End {
    Step,
    Impact,
    /// It was kept short for the sake of its kick.
    Pause,
}

/// Which fast points a kick stops by itself, with no located impact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caution {
    /// None.
    Events,
    /// Those without restitution, unless their pair is swift.
    Crowd,
    /// All. The kick comes before any drift, so that it guards the whole part.
    Exhausted,
}

impl Runner {
    /// Takes a group through the whole step. `tried` holds the loads of an earlier try at the step, if there was one.
    pub(super) fn advance(&mut self, world: World<f64>, group: Group, tried: &[Remembered]) {
        self.tried.clear();
        if group.trees.len() > LARGE_GROUP {
            group.origins.iter().for_each(|&origin| self.tried.extend_from_slice(&tried[entries_of(tried, origin)]));
        }
        let memory = &world.start.memory;
        self.loads.clear();
        for &origin in group.origins {
            let known = memory.constraints[entries_of(&memory.constraints, origin)].iter();
            self.loads.extend(known.map(|entry| Remembered { held: entry.held && memory.settled, ..*entry }));
        }
        self.begin_group(world, group);
        let size: usize = group.trees.iter().map(|&tree| world.model.trees[tree].dofs.len()).sum();
        let most_events = (EVENTS + size.saturating_sub(6) / 3).min(MOST_EVENTS);
        let counts = (self.report.contacts, self.report.sticking, self.report.slipping);
        let (mut events, mut halvings) = (0, if group.trees.len() > LARGE_GROUP { 0 } else { HALVINGS });
        loop {
            let caution = match () {
                () if events == most_events => Caution::Exhausted,
                () if group.trees.len() > LARGE_GROUP => Caution::Crowd,
                () => Caution::Events,
            };
            self.report.untimed_impacts |= caution == Caution::Exhausted;
            let end = self.advance_part(world, group, caution, &mut halvings);
            self.next_loads.sort_unstable_by_key(Remembered::key);
            std::mem::swap(&mut self.loads, &mut self.next_loads);
            if end == End::Step {
                break;
            }
            events += usize::from(end == End::Impact);
            self.tried.clear();
            self.impact(world, group);
            // Only the contacts of the last part are counted.
            (self.report.contacts, self.report.sticking, self.report.slipping) = counts;
        }
        self.remembered.extend_from_slice(&self.loads);
    }

    fn begin_group(&mut self, world: World<f64>, group: Group) {
        (self.stage.remaining, self.samples_left) = (world.params.timestep, super::sweep::SAMPLE_BUDGET);
        if self.records {
            let trees = crate::sim::trace::append(&mut self.trace.trees, group.trees);
            self.trace.operations.push(Operation::Group(trees));
        }
    }

    /// Goes to the end of the step, or to the first impact or pause before it.
    fn advance_part(&mut self, world: World<f64>, group: Group, caution: Caution, halvings: &mut usize) -> End {
        let (stage, checkpoint) = (&self.stage, &mut self.checkpoint);
        copy_trees(world.model, group.trees, (&stage.qpos, &stage.qvel), (&mut checkpoint.qpos, &mut checkpoint.qvel));
        (checkpoint.remaining, checkpoint.pair_impulses) = (stage.remaining, stage.pair_impulses.len());
        (checkpoint.mark, checkpoint.report) = (self.trace.mark(), self.report);
        let (remaining, is_last) = (self.stage.remaining, caution == Caution::Exhausted);
        // The Coriolis terms of a kick make up only for drifts on both sides of it.
        self.gait = if is_last { Gait { lead: 0.0, is_carried: true } } else { Gait::USUAL };
        self.lead(world, group, remaining);
        let mut duration = self.longest_part(world, group, remaining);
        let (mut is_hurried, mut is_led) = (false, duration >= remaining);
        let early = loop {
            if !std::mem::take(&mut is_led) {
                self.lead(world, group, duration);
            }
            self.suspects.clear();
            let early = if is_last { None } else { self.sweep_first_drift(world, group) };
            if let Some(time) = early {
                self.lead(world, group, time);
            }
            let is_deep = self.detect(world, group, caution);
            if caution == Caution::Crowd && self.intrusion > 0.0 && early.is_none() && !is_hurried {
                let tick = TICK * remaining;
                let timely = tick * ((duration - 2.0 * self.intrusion) / tick).ceil().max(1.0);
                if timely < duration {
                    (duration, is_hurried) = (timely, true);
                    continue;
                }
            }
            self.kick_detected(world, group, caution, is_deep);
            // The kick itself may have set something spinning.
            let is_too_long = self.longest_part(world, group, self.stage.duration) < 0.4 * self.stage.duration;
            let fit = self.fit(world, group);
            if fit == Fit::Lost || fit == Fit::Poor && *halvings == 0 {
                self.give_up_drifts(group);
                continue;
            }
            let has_failed = !self.report.converged && self.checkpoint.report.converged;
            let is_whipped = fit == Fit::Rough && duration >= 2.0 * FINEST * world.params.timestep;
            // The shortest part bounds the halvings that a turn or a whip calls for.
            if !(is_too_long || is_whipped) || group.trees.len() > LARGE_GROUP {
                if !(has_failed || fit != Fit::Good) || *halvings == 0 {
                    break early;
                }
                *halvings -= 1;
            }
            duration *= 0.5;
        };
        match self.sweep_part(world, group).or(early) {
            Some(time) if self.locate(world, group, [time, duration], caution) => End::Impact,
            Some(_) => End::Step,
            None => {
                self.trail(world, group);
                match () {
                    () if is_hurried => End::Impact,
                    () if duration < remaining => End::Pause,
                    () => End::Step,
                }
            }
        }
    }

    /// The length of the equal parts that the rest of the step needs, for a group whose twists are known.
    fn longest_part(&self, world: World<f64>, group: Group, remaining: f64) -> f64 {
        let twists =
            group.trees.iter().flat_map(|&tree| &self.stage.kinematics.twists[world.model.trees[tree].links.clone()]);
        let squared = twists.map(|twist| twist.angular.norm_squared()).fold(0.0, |a, b| if b > a { b } else { a });
        let most =
            if self.gait.lead == 0.0 && group.trees.len() <= LARGE_GROUP { LARGEST_BLIND_TURN } else { LARGEST_TURN };
        if squared * remaining * remaining <= most * most {
            return remaining;
        }
        let longest = (most / squared.sqrt()).max(FINEST * world.params.timestep);
        remaining / (remaining / longest).ceil()
    }

    /// Goes back to the checkpoint, and takes the first drift of a part that lasts `duration`.
    pub(super) fn lead(&mut self, world: World<f64>, group: Group, duration: f64) {
        let (stage, checkpoint, trees) = (&mut self.stage, &self.checkpoint, group.trees);
        copy_trees(world.model, trees, (&checkpoint.qpos, &checkpoint.qvel), (&mut stage.qpos, &mut stage.qvel));
        stage.remaining = checkpoint.remaining;
        stage.pair_impulses.truncate(checkpoint.pair_impulses);
        self.trace.rewind(checkpoint.mark);
        self.report = checkpoint.report.with_work_of(&self.report);
        stage.lead(world, group.trees, duration, self.gait);
        if self.records {
            let span = if duration == stage.remaining { Span::Rest } else { Span::Share(duration) };
            self.trace.operations.push(Operation::Lead(span, self.gait));
        }
        if self.gait.is_carried && self.gait.lead > 0.0 {
            self.carry_group(world, group);
        }
        // Only the first lead of a step finds a tree surveyed, and it goes to mid-step.
        for &tree in group.trees {
            if !std::mem::take(&mut self.surveyed[tree]) {
                self.survey(world, tree);
            }
        }
    }

    pub(super) fn trail(&mut self, world: World<f64>, group: Group) {
        self.stage.trail(world, group.trees, self.gait);
        if self.records {
            self.trace.operations.push(Operation::Trail(self.gait));
        }
        if self.gait.is_carried {
            self.carry_group(world, group);
        }
    }

    /// Removes overlap and solves for the new velocity, after a lead.
    pub(super) fn kick(&mut self, world: World<f64>, group: Group, caution: Caution) {
        let is_deep = self.detect(world, group, caution);
        self.kick_detected(world, group, caution, is_deep);
    }

    /// The same, once [`detect`](Self::detect) has answered `is_deep`.
    fn kick_detected(&mut self, world: World<f64>, group: Group, caution: Caution, is_deep: bool) {
        let mut known = Some(is_deep);
        for retry in 0..=RETRIES {
            let mut islands = 0;
            for shift in 1..=SHIFTS {
                let is_deep = known.take().unwrap_or_else(|| self.detect(world, group, caution));
                islands = self.find_islands(world, group);
                self.shift(world, group, islands, true);
                if !is_deep || shift == SHIFTS {
                    break;
                }
                group.trees.iter().for_each(|&tree| self.survey(world, tree));
            }
            self.next_loads.clear();
            for island in 0..islands {
                self.solve(world, group, island, Purpose::Kick);
                self.remember_kick(world, island);
            }
            if group.trees.len() > LARGE_GROUP {
                self.tried.clone_from(&self.next_loads);
                self.tried.sort_unstable_by_key(Remembered::key);
            }
            if !self.missed_a_contact(world, group) || retry == RETRIES {
                return;
            }
            self.lead(world, group, self.stage.duration);
        }
    }

    /// Sorts what is within reach into the rows of the kick and the origins to watch for an impact. Returns
    /// whether a shift will move them too far to trust.
    fn detect(&mut self, world: World<f64>, group: Group, caution: Caution) -> bool {
        self.watched.clear();
        self.intrusion = 0.0;
        self.probe_group(world, group.origins);
        let (mut next, mut kept, mut least_shift, mut excess) = (0, 0, f64::INFINITY, 0.0_f64);
        for (&origin, approach) in group.origins.iter().zip(&self.approaches) {
            let is_left_to_kick = |found: &Found| match caution {
                _ if !found.is_fast || found.row.firmness == Firmness::Smoothed => true,
                Caution::Events => false,
                Caution::Crowd => !found.has_restitution && !approach.is_swift,
                Caution::Exhausted => true,
            };
            let is_guarded = caution == Caution::Exhausted || world.params.smoothing > 0.0;
            let mut least_gap = f64::INFINITY;
            while let Some(found) = self.found.get(next).filter(|found| found.memory.origin == origin) {
                next += 1;
                let is_left = is_left_to_kick(found);
                if !is_left || approach.is_swift && !is_guarded {
                    least_gap = least_gap.min(found.gap);
                }
                if !is_left {
                    continue;
                }
                if found.is_fast && found.row.firmness == Firmness::Rigid && found.gap < -UNGUARDED * approach.depth {
                    self.intrusion = self.intrusion.max(found.gap / found.speed);
                }
                if found.is_contact() && found.row.firmness != Firmness::Compliant {
                    self.report.penetration = self.report.penetration.max(-found.gap);
                    let is_local = matches!(&found.row.subject, Subject::Contact { feature, .. } if feature.is_local());
                    let share = if is_local && caution != Caution::Crowd { LOCAL_SHIFT } else { LARGE_SHIFT };
                    (least_shift, excess) = (
                        least_shift.min(share * approach.depth),
                        excess.max(found.excess_overlap(world.params.timestep)),
                    );
                }
                kept += 1;
                if kept < next {
                    self.found[kept - 1] = *found;
                }
            }
            if least_gap.is_finite() {
                self.watched.push((origin, least_gap));
            }
        }
        self.found.truncate(kept);
        excess > least_shift
    }

    /// Whether the kick has sent something at a contact that was out of reach before it.
    fn missed_a_contact(&mut self, world: World<f64>, group: Group) -> bool {
        let mut widened = false;
        group.trees.iter().for_each(|&tree| widened |= self.widen_bounds(world, tree));
        let mut missed = false;
        for (index, &origin) in group.origins.iter().enumerate() {
            let is_contact = matches!(origin, Origin::Contact(..));
            if is_contact && !widened {
                continue;
            }
            let approach = self.approach(world, origin);
            let (known, margin) = (Self::margin(world, self.approaches[index]), Self::margin(world, approach));
            if margin > known * if is_contact { 1.0 } else { 1.25 } {
                self.probe(world, origin, margin);
                let is_missed =
                    |found: &Found| found.gap > known && found.gap + world.params.timestep * found.speed < 0.0;
                if self.probe.found.iter().any(is_missed) {
                    missed = true;
                    trees_of(world.model, origin)
                        .filter(|_| !is_contact)
                        .for_each(|tree| self.surprises[tree] += approach.speed);
                }
            }
        }
        missed
    }

    /// Applies the impact law wherever something that touches is closing fast.
    fn impact(&mut self, world: World<f64>, group: Group) {
        group.trees.iter().for_each(|&tree| self.survey(world, tree));
        self.found.clear();
        for &origin in group.origins {
            self.probe(world, origin, self.approach(world, origin).speed * world.params.timestep);
            self.found.extend(self.probe.found.iter().filter(|found| found.is_touching()));
        }
        for island in 0..self.find_islands(world, group) {
            if self.found_in(island).any(|found| found.is_fast) {
                self.strike(world, group, island);
            }
        }
        // What still touches is held from here on, and what has bounced off is not.
        self.loads.retain(|entry| !entry.held);
        let resting = self.found.iter().filter(|found| found.speed < SLOW);
        self.loads.extend(resting.map(|found| Remembered { held: true, ..found.memory }));
        self.loads.sort_unstable_by_key(|entry| (entry.key(), !entry.held));
    }
}
