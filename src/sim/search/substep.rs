//! Takes a group through a step, in substeps that each drift, kick and drift.

use std::ops::ControlFlow::{self, Break, Continue};

use super::bounds::Bounds;
use super::control::{drift_error, shortened, turn_error, whip_error};
use super::course::Course;
use super::detect::{Detector, Overlap};
use super::events::{Events, Path, Root, confined};
use super::focus::Focus;
use super::islands::Islands;
use super::probe::{Probe, View};
use super::warm::WarmStart;
use super::{Group, MOST_TRIES};
use crate::dynamics::Bends;
use crate::model::Model;
use crate::model::memory::Remembered;
use crate::sim::rows::Purpose;
use crate::sim::stage::{Drift, World};

/// The trees whose kicks may fail in one step of a group, over all its tries, before it stops halving substeps for that. A
/// shorter kick is another problem and often an easier one, but each failure spends a whole budget.
const MOST_FAILED: usize = 24;

/// What a try at a substep comes to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Accept,
    /// The kick sent something at a constraint that was out of reach. The bounds have been widened.
    Widen,
    /// Its error is too large, and it should last this long.
    Shorten(f64),
    /// Its drifts add energy, and it is as short as it may be.
    Dissipate,
    /// An event comes at about this time.
    Event(f64),
}

/// How the next try at a substep goes.
#[derive(Clone, Copy, Debug)]
struct Plan {
    duration: f64,
    /// The most that its errors allow, which is the duration unless an event comes first.
    longest: f64,
    drift: Drift,
    /// The search for the time of that event, and for how long the path is known to hold no other.
    root: Option<Root>,
    swept: f64,
    /// Whether the step has not yet had too many events, and whether the substep has had too many tries.
    may_locate: bool,
    is_last_try: bool,
}

/// Steps one group after another. Each thread has its own.
#[derive(Clone, Debug)]
pub(super) struct Runner {
    pub course: Course,
    pub bounds: Bounds,
    pub detector: Detector,
    pub islands: Islands,
    pub warm: WarmStart,
    events: Events,
    focus: Focus,
    /// For each tree, whether its twists and bounds are still those at mid-step from the search for pairs.
    pub is_measured: Vec<bool>,
    pub probe: Probe,
    bends: Bends,
    /// The trees of the kicks that have failed in this step of the group.
    failed: usize,
}

impl Plan {
    /// Rejects the try if it has this error and can be cut.
    fn check(&self, world: World<f64>, course: &Course, error: f64) -> ControlFlow<Verdict> {
        match shortened(self.duration, error, course.start.remaining, world.params.timestep) {
            Some(duration) if !self.is_last_try => Break(Verdict::Shorten(duration)),
            _ => Continue(()),
        }
    }

    /// Rejects the try if a sweep has found an event at this time, unless it is a try at such a time already.
    fn meet(&self, time: Option<f64>) -> ControlFlow<Verdict> {
        time.filter(|_| self.root.is_none() && !self.is_last_try)
            .map_or(Continue(()), |time| Break(Verdict::Event(time)))
    }
}

impl Runner {
    pub fn new(model: &Model) -> Self {
        Self {
            course: Course::new(model),
            bounds: Bounds::new(model),
            detector: Detector::default(),
            islands: Islands::new(model),
            warm: WarmStart::new(model),
            events: Events::new(model),
            focus: Focus::default(),
            is_measured: vec![false; model.trees.len()],
            probe: Probe::default(),
            bends: Bends::default(),
            failed: 0,
        }
    }

    /// Takes a group through the whole step. `tried` holds the loads of an earlier try at the step, if there was one.
    pub fn advance(&mut self, world: World<f64>, group: Group, tried: &[Remembered]) {
        debug_assert!(group.trees.is_sorted() && group.origins.is_sorted());
        self.warm.begin_group(world, group, tried);
        self.course.begin_group(world, group.trees);
        self.failed = 0;
        let (others, mut events) = (std::mem::take(&mut self.course.report), 0);
        while self.course.stage.remaining > 0.0 {
            // Only the contacts of the last substep are counted.
            let report = &mut self.course.report;
            (report.substeps, report.contacts, report.sticking, report.slipping) = (report.substeps + 1, 0, 0, 0);
            let is_event = self.substep(world, group, events < MOST_TRIES);
            self.warm.accept();
            if is_event && self.course.stage.remaining > 0.0 {
                events += 1;
                self.impact(world, group);
            }
        }
        self.course.report.absorb(&others);
        self.warm.end_group();
    }

    /// Tries a substep until it is accepted, and returns whether it ended at an event.
    fn substep(&mut self, world: World<f64>, group: Group, may_locate: bool) -> bool {
        self.course.begin_substep(world.model, group.trees);
        self.detector.begin_substep(world.model, group, &self.warm.loads);
        let whole = |duration: f64| Plan {
            duration,
            longest: duration,
            drift: Drift::Straight,
            root: None,
            swept: 0.0,
            may_locate,
            is_last_try: false,
        };
        let mut plan = whole(self.course.stage.remaining);
        for count in 1.. {
            if plan.root.is_none() {
                self.events.suspects.clear();
            }
            plan.is_last_try = count >= MOST_TRIES;
            let verdict = self.attempt(world, group, &mut plan).break_value().unwrap_or(Verdict::Accept);
            match verdict {
                Verdict::Accept => break,
                Verdict::Widen => plan.swept = 0.0,
                Verdict::Shorten(duration) => plan = whole(duration),
                Verdict::Dissipate => {
                    plan = Plan { drift: Drift::Transported, root: plan.root.map(|_| Root::default()), ..plan }
                }
                Verdict::Event(time) => {
                    plan.duration = confined(time, plan.longest, world.params.timestep);
                    if plan.root.is_none() {
                        plan.root = Some(Root::default());
                        plan.duration = self.approach_event(world, group, plan);
                    }
                }
            }
            if matches!(verdict, Verdict::Shorten(_) | Verdict::Dissipate) {
                self.warm.reject();
            }
        }
        plan.root.is_some()
    }

    /// The time of an event, as tries with only the islands that it touches find it. The whole group still has to confirm it.
    fn approach_event(&mut self, world: World<f64>, group: Group, mut plan: Plan) -> f64 {
        let mut focus = std::mem::take(&mut self.focus);
        // An event in the first drift comes before any kick, whose islands are then unknown.
        let part =
            (plan.swept > 0.0).then(|| focus.narrow(world.model, group, &self.detector.found, &self.events.suspects));
        if let Some(part) = part.flatten() {
            for _ in 0..MOST_TRIES {
                let Break(Verdict::Event(time)) = self.attempt(world, part, &mut plan) else { break };
                plan.duration = time;
            }
        }
        self.focus = focus;
        plan.duration
    }

    /// One try at a substep. Any line may end it with a verdict.
    fn attempt(&mut self, world: World<f64>, group: Group, plan: &mut Plan) -> ControlFlow<Verdict> {
        self.drift_to_middle(world, group, plan);
        plan.check(world, &self.course, turn_error(world.model, &self.course.stage, group.trees))?;
        self.sweep_first_drift(world, group, plan)?;
        let overlap = self.detect(world, group, plan);
        plan.check(world, &self.course, overlap.error)?;
        let islands = self.remove_overlap(world, group, plan, overlap);
        let has_converged = self.kick(world, group, islands);
        self.judge_kick(world, group, plan, has_converged)?;
        self.sweep_substep(world, group, plan)?;
        self.drift_to_end(world, group, plan);
        self.judge_event(world, group, plan)
    }

    fn drift_to_middle(&mut self, world: World<f64>, group: Group, plan: &Plan) {
        self.course.lead(world, group.trees, plan.duration, plan.drift);
        self.transport(world, group, plan.drift);
        for &tree in group.trees {
            // Only the first try of a step finds a tree measured, and that goes to mid-step.
            if !std::mem::take(&mut self.is_measured[tree]) {
                self.bounds.measure(world, &mut self.course.stage, tree);
            }
        }
    }

    fn drift_to_end(&mut self, world: World<f64>, group: Group, plan: &Plan) {
        self.course.trail(world, group.trees, plan.drift);
        self.transport(world, group, plan.drift);
    }

    fn transport(&mut self, world: World<f64>, group: Group, drift: Drift) {
        for &tree in if drift == Drift::Transported { group.trees } else { &[] } {
            self.islands.transport(world, &mut self.course, tree, Purpose::Bend);
            self.islands.transport(world, &mut self.course, tree, Purpose::Transport);
        }
    }

    fn detect(&mut self, world: World<f64>, group: Group, plan: &Plan) -> Overlap {
        let Self { course: Course { stage, report, .. }, detector, bounds, warm, .. } = self;
        let overlap = detector.detect(View { world, stage, loads: &warm.loads }, bounds, group, plan.may_locate);
        report.penetration = report.penetration.max(overlap.depth);
        report.deep_overlap |= overlap.is_deep;
        overlap
    }

    /// Projects, and seeks the contacts again for as long as that moves them far and halves the overlap. Returns the number
    /// of islands.
    fn remove_overlap(&mut self, world: World<f64>, group: Group, plan: &Plan, mut overlap: Overlap) -> usize {
        let mut last = f64::INFINITY;
        loop {
            let islands = self.project(world, group, true);
            if !overlap.is_untrusted || overlap.excess > 0.5 * last {
                return islands;
            }
            group.trees.iter().for_each(|&tree| self.bounds.measure(world, &mut self.course.stage, tree));
            (last, overlap) = (overlap.excess, self.detect(world, group, plan));
        }
    }

    /// Solves each island for its new velocity, and returns whether all converged.
    fn kick(&mut self, world: World<f64>, group: Group, count: usize) -> bool {
        let (Self { course, detector: Detector { found, .. }, islands, warm, failed, .. }, mut has_converged) =
            (self, true);
        for island in 0..count {
            if !islands.solve(world, course, (found, island), Purpose::Kick, Some(warm)) {
                (has_converged, *failed) = (false, *failed + islands.trees.len());
            }
            warm.note(world, &course.stage, islands, found, &mut course.report);
        }
        warm.end_kick(group);
        let (model, stage) = (world.model, &mut course.stage);
        group.trees.iter().for_each(|&tree| stage.kinematics.update_twists(model, &model.trees[tree], &stage.qvel));
        has_converged
    }

    fn judge_kick(
        &mut self,
        world: World<f64>,
        group: Group,
        plan: &Plan,
        has_converged: bool,
    ) -> ControlFlow<Verdict> {
        let Self { course, detector, bounds, warm, bends, .. } = self;
        let (mut error, mut defect) = (turn_error(world.model, &course.stage, group.trees), 0.0_f64);
        for tree in group.trees.iter().map(|&tree| &world.model.trees[tree]).filter(|tree| tree.is_chain()) {
            error = error.max(whip_error(course, tree));
            if plan.drift == Drift::Straight {
                defect = defect.max(drift_error(world, &course.stage, tree, bends));
            }
        }
        let is_retried = !has_converged && self.failed < MOST_FAILED;
        plan.check(world, course, error.max(defect).max(if is_retried { 2.0 } else { 0.0 }))?;
        if defect > 1.0 {
            return Break(Verdict::Dissipate);
        }
        let has_missed = detector.has_missed(View { world, stage: &course.stage, loads: &warm.loads }, bounds, group);
        if has_missed && !plan.is_last_try { Break(Verdict::Widen) } else { Continue(()) }
    }

    fn path<'a>(&'a mut self, world: World<'a, f64>, group: Group<'a>) -> (&'a mut Events, Path<'a>, &'a Detector) {
        let Self { events, course, bounds, warm, detector, .. } = self;
        (events, Path { world, group, course, bounds, loads: &warm.loads }, detector)
    }

    fn sweep_first_drift(&mut self, world: World<f64>, group: Group, plan: &Plan) -> ControlFlow<Verdict> {
        let (events, path, _) = self.path(world, group);
        plan.meet((plan.may_locate && plan.root.is_none()).then(|| events.sweep_first_drift(path)).flatten())
    }

    fn sweep_substep(&mut self, world: World<f64>, group: Group, plan: &mut Plan) -> ControlFlow<Verdict> {
        if plan.duration <= plan.swept {
            return Continue(());
        }
        let (events, path, detector) = self.path(world, group);
        plan.swept = plan.duration;
        plan.meet(events.sweep(path, &detector.watched, plan.duration))
    }

    fn judge_event(&mut self, world: World<f64>, group: Group, plan: &mut Plan) -> ControlFlow<Verdict> {
        let (events, path, _) = self.path(world, group);
        let better = plan.root.as_mut().and_then(|root| events.refine(path, root, plan.longest, plan.is_last_try));
        better.map_or(Continue(()), |time| Break(Verdict::Event(time)))
    }
}
