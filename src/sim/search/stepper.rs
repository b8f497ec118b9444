//! Steps a whole scene: splits it into groups that cannot meet within the step, and steps each.

use rayon::prelude::*;

use super::course::{Snapshot, copy_trees};
use super::lines::standing_origins;
use super::substep::Runner;
use super::{Group, MOST_TRIES, TOUCHING, WORK_FOR_A_THREAD, trees_of};
use crate::collision::Broadphase;
use crate::contact::Solver;
use crate::error::{Result, input_error};
use crate::math::union_find::Components;
use crate::model::memory::{Origin, Remembered};
use crate::model::{Model, Params, State};
use crate::sim::StepReport;
use crate::sim::rows::Subject;
use crate::sim::stage::{Stage, World, advance_inputs};
use crate::sim::trace::Trace;

/// The share by which a round must change the deepest overlap to be worth another. A wedge is at an unstable balance
/// then, and further rounds only magnify its rounding.
const STALLED: f64 = 1e-3;

/// How far (m) from its place at mid-step a geom of this speed can matter. That is two timesteps of travel: back to the
/// start, on through the whole step after an impact has turned it round, and through the first drift of the next.
#[inline]
fn reach(World { params, .. }: World<f64>, speed: f64) -> f64 {
    2.0 * params.timestep * speed + 0.5 * params.least_margin()
}

/// The groups of a scene.
#[derive(Clone, Debug, Default)]
struct Groups {
    sets: Components,
    /// Sorted, and then again by group.
    origins: Vec<Origin>,
    by_group: Vec<Origin>,
}

impl Groups {
    /// Splits the trees by the pairs that may meet, and returns the number of groups.
    fn split(&mut self, world: World<f64>, pairs: &[[usize; 2]]) -> usize {
        let model = world.model;
        self.origins.clear();
        self.origins.extend(pairs.iter().map(|&[a, b]| Origin::Contact(a as u32, b as u32)));
        standing_origins(world, &mut self.origins);
        self.sets.find(model.trees.len(), self.origins.len(), |index| trees_of(model, self.origins[index]));
        self.by_group.clear();
        let edges = (0..self.sets.count()).flat_map(|set| self.sets.edges(set));
        self.by_group.extend(edges.map(|&origin| self.origins[origin]));
        self.sets.count()
    }

    fn get(&self, index: usize) -> Group<'_> {
        Group { trees: self.sets.members(index), origins: &self.by_group[self.sets.edge_span(index)] }
    }
}

impl Runner {
    /// Takes over what `other` knows of some trees.
    fn take_trees(&mut self, model: &Model, other: &Self, trees: &[usize]) {
        let (from, to) = (&other.course.stage, &mut self.course.stage);
        copy_trees(model, trees, [&from.qpos, &from.qvel], [&mut to.qpos, &mut to.qvel]);
        for &tree in trees {
            let dofs = model.trees[tree].dofs.clone();
            self.bounds.take_tree(model, &other.bounds, tree);
            self.warm.kick[dofs.clone()].copy_from_slice(&other.warm.kick[dofs]);
        }
    }
}

/// Takes steps in plain numbers. It holds only scratch, so one step never depends on those before it.
#[derive(Clone, Debug)]
pub(crate) struct Stepper {
    runner: Runner,
    /// For other threads, made when they are first needed.
    helpers: Vec<Runner>,
    broadphase: Broadphase,
    /// The pairs that the groups were made from, and those of a second look.
    pairs: [Vec<[usize; 2]>; 2],
    groups: Groups,
    /// The motion once any overlap at the start is gone, and at the end of the last try.
    start: Snapshot,
    end: Snapshot,
    /// Every tree.
    trees: Vec<usize>,
    /// For each geom, the speed that the groups allow it (m/s).
    allowed: Vec<f64>,
    /// The loads that the last try at this step ended with. Sorted.
    tried: Vec<Remembered>,
    order: Vec<usize>,
}

impl Stepper {
    pub fn new(model: &Model) -> Self {
        Self {
            runner: Runner::new(model),
            helpers: Vec::new(),
            broadphase: Broadphase::default(),
            pairs: Default::default(),
            groups: Groups::default(),
            start: Snapshot::new(model),
            end: Snapshot::new(model),
            trees: (0..model.trees.len()).collect(),
            allowed: vec![0.0; model.geoms.len()],
            tried: Vec::new(),
            order: Vec::new(),
        }
    }

    /// Where the last call ended.
    pub fn stage(&self) -> &Stage<f64> {
        &self.runner.course.stage
    }

    /// The record of the last call, if one was asked for.
    pub fn trace(&self) -> &Trace {
        &self.runner.course.trace
    }

    /// Refuses the last call's result if it had too many pairs to look at.
    pub fn check_pairs(&self) -> Result<()> {
        if self.broadphase.is_swamped {
            return Err(input_error!(
                "each geom is within reach of over a hundred others; check the places of the bodies, and their speeds \
                 and the smoothing, or keep pairs apart with contype and conaffinity"
            ));
        }
        Ok(())
    }

    /// Gives away the stage and the solver as the last solve left them, for others of the same model.
    pub fn swap_scratch(&mut self, stage: &mut Stage<f64>, solver: &mut Solver) {
        std::mem::swap(&mut self.runner.course.stage, stage);
        std::mem::swap(&mut self.runner.islands.solver, solver);
    }

    fn begin(&mut self, world: World<f64>, records: bool) {
        self.runner.course.begin_step(world, records);
        self.runner.course.trace.is_smoothed = false;
        self.runner.bounds.begin_step();
    }

    /// Splits the stage as it stands by the pairs that are within `margin`, and returns the number of groups.
    fn split_at_rest(&mut self, world: World<f64>, margin: f64) -> usize {
        let stage = &mut self.runner.course.stage;
        self.trees.iter().for_each(|&tree| stage.place_moving(world, tree));
        self.broadphase.find(world.model, &stage.frames, |_| 0.5 * margin, &mut self.pairs[0]);
        if self.broadphase.is_swamped { 0 } else { self.groups.split(world, &self.pairs[0]) }
    }

    /// Each constraint that the start state breaks, and by how much.
    pub fn violations(&mut self, world: World<f64>) -> Vec<(Subject, f64)> {
        self.begin(world, false);
        let mut all = Vec::new();
        for index in 0..self.split_at_rest(world, TOUCHING) {
            let found = self.runner.find_at_start(world, self.groups.get(index), TOUCHING).iter();
            all.extend(found.map(|own| (own.row.subject, own.excess_overlap(0.0))).filter(|own| own.1 > TOUCHING));
        }
        all
    }

    /// Moves the start state out of overlap, and returns the depth that it had. Each round is linear, and may cause new
    /// overlaps.
    pub fn separate(&mut self, world: World<f64>, records: bool) -> f64 {
        self.begin(world, records);
        let (mut first, mut last, mut margin) = (None, f64::INFINITY, TOUCHING);
        for _ in 0..MOST_TRIES {
            let groups = 0..self.split_at_rest(world, margin);
            let deepest =
                groups.map(|index| self.runner.separate(world, self.groups.get(index), margin)).fold(0.0, f64::max);
            first.get_or_insert(deepest);
            if deepest == 0.0 || (deepest - last).abs() < STALLED * deepest {
                break;
            }
            (margin, last) = (TOUCHING.max(2.0 * deepest), deepest);
        }
        first.unwrap_or(0.0)
    }

    /// Takes one step from the start state. [`commit`](Self::commit) writes the result.
    ///
    /// It starts again if an impact throws something into the reach of another group.
    pub fn step(&mut self, world: World<f64>, records: bool) -> StepReport {
        if world.start.memory.settled {
            self.begin(world, records);
        } else {
            self.separate(world, records);
        }
        let course = &self.runner.course;
        let (mark, report) = (course.trace.mark(), course.report);
        self.start.take(world.model, &self.trees, &course.stage);
        self.find_pairs(world, 0);
        self.tried.clear();
        for count in 1..=MOST_TRIES {
            let course = &mut self.runner.course;
            self.start.restore(world.model, &self.trees, &mut course.stage);
            course.stage.impulses.clear();
            course.trace.rewind(mark);
            course.report = report.with_work_of(&course.report);
            self.runner.warm.remembered.clear();
            self.advance_groups(world);
            if count == MOST_TRIES || !self.add_new_pairs(world) {
                break;
            }
            self.tried.clone_from(&self.runner.warm.remembered);
            self.tried.sort_unstable_by_key(Remembered::key);
        }
        self.runner.course.report
    }

    /// Takes the exact step, and records one whose derivatives are smoothed.
    ///
    /// That record needs rows for all that is within the smoothing's reach. They would change the last bits of the motion,
    /// so they are found by a search of their own.
    #[inline(never)]
    pub fn step_for_smoothed_gradients(&mut self, world: World<f64>) -> Result<StepReport> {
        let wide = Params { lookout: world.params.reach_of(world.params.gradient_smoothing), ..world.params.clone() };
        self.step(World { params: &wide, ..world }, true);
        self.check_pairs()?;
        let mut trace = std::mem::take(&mut self.runner.course.trace);
        let report = self.step(world, false);
        let sliding = self.runner.warm.remembered.iter().filter(|own| own.slipping).map(|own| own.origin);
        let sliding = std::collections::BTreeSet::from_iter(sliding);
        trace.smooth(|[a, b]| sliding.contains(&Origin::Contact(a as u32, b as u32)));
        self.runner.course.trace = trace;
        Ok(report)
    }

    /// Steps every group. No group reads what another writes, so the threads do not change a bit of the result.
    fn advance_groups(&mut self, world: World<f64>) {
        let count = self.groups.split(world, &self.pairs[0]);
        let (runner, groups, most) = (&mut self.runner, &self.groups, count.div_ceil(WORK_FOR_A_THREAD));
        let threads = if most < 2 || runner.course.records { 1 } else { most.min(rayon::current_num_threads()) };
        if threads == 1 {
            return (0..count).for_each(|index| runner.advance(world, groups.get(index), &self.tried));
        }
        let share =
            |thread: usize| (thread * count / threads..(thread + 1) * count / threads).map(|index| groups.get(index));
        self.helpers.resize_with(threads, || Runner::new(world.model));
        self.helpers.par_iter_mut().enumerate().for_each(|(thread, helper)| {
            helper.course.begin_step(world, false);
            helper.bounds.measure_mocaps(world, &mut helper.course.stage);
            helper.warm.remembered.clear();
            for group in share(thread) {
                helper.take_trees(world.model, runner, group.trees);
                helper.advance(world, group, &self.tried);
            }
        });
        for (thread, helper) in self.helpers.iter().enumerate() {
            share(thread).for_each(|group| runner.take_trees(world.model, helper, group.trees));
            runner.warm.remembered.extend_from_slice(&helper.warm.remembered);
            runner.course.stage.impulses.extend_from_slice(&helper.course.stage.impulses);
            runner.course.report.absorb(&helper.course.report);
        }
    }

    /// Finds the pairs that could meet in this step, at the speeds that it has needed so far. The stage must be at the
    /// start, and is left at mid-step.
    fn find_pairs(&mut self, world: World<f64>, list: usize) {
        let Runner { course, bounds, is_measured, .. } = &mut self.runner;
        bounds.measure_mocaps(world, &mut course.stage);
        for &tree in &self.trees {
            course.stage.drift(world, tree, 0.5 * world.params.timestep);
            bounds.measure(world, &mut course.stage, tree);
        }
        is_measured.fill(world.model.mocaps.is_empty());
        self.allowed.iter_mut().zip(bounds.needed()).for_each(|(allowed, needed)| *allowed = needed);
        let reach = |geom: usize| reach(world, self.allowed[geom]);
        self.broadphase.find(world.model, &course.stage.frames, reach, &mut self.pairs[list]);
        if self.broadphase.is_swamped {
            self.pairs[list].clear();
        }
    }

    /// Adds the pairs that came within reach because something went faster than its group allowed for, and returns whether
    /// there are any.
    fn add_new_pairs(&mut self, world: World<f64>) -> bool {
        if self.runner.bounds.needed().zip(&self.allowed).all(|(needed, &allowed)| needed <= allowed) {
            return false;
        }
        self.end.take(world.model, &self.trees, &self.runner.course.stage);
        self.start.restore(world.model, &self.trees, &mut self.runner.course.stage);
        self.find_pairs(world, 1);
        let (Runner { course, probe, .. }, [known, found]) = (&mut self.runner, &mut self.pairs);
        found.retain(|&pair @ [a, b]| {
            known.binary_search(&pair).is_err()
                && probe.is_within(
                    world,
                    &course.stage,
                    pair,
                    reach(world, self.allowed[a]) + reach(world, self.allowed[b]),
                )
        });
        known.extend_from_slice(found);
        known.sort_unstable();
        self.end.restore(world.model, &self.trees, &mut course.stage);
        !found.is_empty()
    }

    /// Moves `state`, which the last step started from, to that step's end.
    pub fn commit(&mut self, model: &Model, params: &Params, state: &mut State) {
        let Runner { course, warm, .. } = &self.runner;
        state.begin_recent(model, params.timestep);
        advance_inputs(model, params, state);
        state.qpos.copy_from_slice(&course.stage.qpos);
        state.qvel.copy_from_slice(&course.stage.qvel);
        state.end_recent();
        course.stage.total_impulses(&mut self.order, &mut state.impulses);
        state.memory.settled = true;
        state.memory.add_kicks(&warm.kick);
        state.memory.constraints.clone_from(&warm.remembered);
        state.memory.constraints.sort_unstable_by_key(Remembered::key);
    }
}
