//! Steps a whole scene: splits it into groups that cannot meet within the step, and steps each.

use rayon::prelude::*;

use super::lines::standing_origins;
use super::{Group, Runner, TOUCHING, copy_trees, trees_of};
use crate::collision::Broadphase;
use crate::contact::Solver;
use crate::error::{Result, input_error};
use crate::math::union_find::Components;
use crate::model::memory::{Origin, Remembered};
use crate::model::{Model, State};
use crate::sim::StepReport;
use crate::sim::rows::SMOOTHING_RANGE;
use crate::sim::stage::{Stage, World, advance_inputs};
use crate::sim::trace::{Mark, Trace};

/// Rounds of shifting that a state which was set may need. Each is linear, and may cause new overlaps.
const SEPARATION_ROUNDS: usize = 50;

/// The share by which a round must change the deepest overlap to be worth another. A wedge is at an unstable balance
/// then, and further rounds only magnify its rounding.
const STALLED: f64 = 1e-3;

/// How often a step starts again because an impact threw something into the reach of another group.
const RESTARTS: usize = 16;

/// How far from its place at mid-step a geom can matter, in timesteps of travel: back to the start, on through
/// the whole step after an impact has turned it round, and through the first drift of the next.
const REACH: f64 = 2.0;

/// The groups that each thread must get for a second thread to pay.
const GROUPS_FOR_A_THREAD: usize = 32;

/// How far (m) from its place at mid-step a geom of this speed can matter.
#[inline]
fn reach(World { params, .. }: World<f64>, speed: f64) -> f64 {
    REACH * params.timestep * speed + 0.5 * SMOOTHING_RANGE * params.smoothing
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
        let (from, to) = (&other.stage, &mut self.stage);
        copy_trees(model, trees, (&from.qpos, &from.qvel), (&mut to.qpos, &mut to.qvel));
        for &index in trees {
            let tree = &model.trees[index];
            self.surprises[index] = other.surprises[index];
            self.travels[tree.geoms.clone()].copy_from_slice(&other.travels[tree.geoms.clone()]);
            self.kick[tree.dofs.clone()].copy_from_slice(&other.kick[tree.dofs.clone()]);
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
    /// The positions once any overlap at the start is gone.
    start_qpos: Vec<f64>,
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
            start_qpos: Vec::new(),
            allowed: vec![0.0; model.geoms.len()],
            tried: Vec::new(),
            order: Vec::new(),
        }
    }

    /// Where the last call ended.
    pub fn stage(&self) -> &Stage<f64> {
        &self.runner.stage
    }

    /// The record of the last call, if one was asked for.
    pub fn trace(&self) -> &Trace {
        &self.runner.trace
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
        std::mem::swap(&mut self.runner.stage, stage);
        std::mem::swap(&mut self.runner.solver, solver);
    }

    fn begin(&mut self, world: World<f64>, records: bool) {
        let runner = &mut self.runner;
        runner.stage.begin(world);
        runner.trace.rewind(Mark::default());
        (runner.records, runner.report) = (records, StepReport::default());
        runner.surprises.fill(0.0);
        runner.travels.iter_mut().for_each(|travel| *travel = super::Travel::default());
    }

    /// Moves the start state out of overlap, and returns the depth that it had (m).
    pub fn separate(&mut self, world: World<f64>, records: bool) -> f64 {
        self.begin(world, records);
        let (model, mut first, mut margin) = (world.model, None, TOUCHING);
        let mut last = f64::INFINITY;
        for _ in 0..SEPARATION_ROUNDS {
            (0..model.trees.len()).for_each(|tree| self.runner.stage.place_moving(world, tree));
            self.broadphase.find(model, &self.runner.stage.frames, |_| 0.5 * margin, &mut self.pairs[0]);
            if self.broadphase.is_swamped {
                break;
            }
            let groups = 0..self.groups.split(world, &self.pairs[0]);
            let deepest =
                groups.map(|index| self.runner.separate(world, self.groups.get(index), margin)).fold(0.0, f64::max);
            first.get_or_insert(deepest);
            if deepest == 0.0 || (deepest - last).abs() < STALLED * deepest {
                break;
            }
            (margin, last) = (margin.max(2.0 * deepest), deepest);
        }
        first.unwrap_or(0.0)
    }

    /// Takes one step from the start state. [`commit`](Self::commit) writes the result.
    pub fn step(&mut self, world: World<f64>, records: bool) -> StepReport {
        if world.start.memory.settled {
            self.begin(world, records);
        } else {
            self.separate(world, records);
        }
        self.start_qpos.clone_from(&self.runner.stage.qpos);
        let (mark, report) = (self.runner.trace.mark(), self.runner.report);
        self.find_pairs(world, 0);
        self.tried.clear();
        for restart in 0..=RESTARTS {
            let runner = &mut self.runner;
            runner.stage.qpos.copy_from_slice(&self.start_qpos);
            runner.stage.pair_impulses.clear();
            runner.remembered.clear();
            runner.trace.rewind(mark);
            runner.report = report.with_work_of(&runner.report);
            self.advance_groups(world);
            if restart == RESTARTS || !self.has_new_pairs(world) {
                break;
            }
            self.pairs.swap(0, 1);
            self.tried.clone_from(&self.runner.remembered);
            self.tried.sort_unstable_by_key(Remembered::key);
        }
        self.runner.report
    }

    /// Steps every group. No group reads what another writes, so the threads do not change a bit of the result.
    fn advance_groups(&mut self, world: World<f64>) {
        let count = self.groups.split(world, &self.pairs[0]);
        let (runner, groups, most) = (&mut self.runner, &self.groups, count / GROUPS_FOR_A_THREAD);
        let threads = if most < 2 || runner.records { 1 } else { most.min(rayon::current_num_threads()) };
        if threads == 1 {
            return (0..count).for_each(|index| runner.advance(world, groups.get(index), &self.tried));
        }
        let share =
            |thread: usize| (thread * count / threads..(thread + 1) * count / threads).map(|index| groups.get(index));
        self.helpers.resize_with(threads, || Runner::new(world.model));
        self.helpers.par_iter_mut().enumerate().for_each(|(thread, helper)| {
            helper.stage.begin(world);
            helper.survey_carried(world);
            helper.remembered.clear();
            helper.report = StepReport::default();
            for group in share(thread) {
                helper.take_trees(world.model, runner, group.trees);
                helper.advance(world, group, &self.tried);
            }
        });
        for (thread, helper) in self.helpers.iter().enumerate() {
            share(thread).for_each(|group| runner.take_trees(world.model, helper, group.trees));
            runner.remembered.extend_from_slice(&helper.remembered);
            runner.stage.pair_impulses.extend_from_slice(&helper.stage.pair_impulses);
            runner.report.absorb(&helper.report);
        }
    }

    /// Finds the pairs that could meet in this step, at the speeds that it has needed so far.
    fn find_pairs(&mut self, world: World<f64>, list: usize) {
        let (World { model, params, .. }, runner) = (world, &mut self.runner);
        runner.stage.qpos.copy_from_slice(&self.start_qpos);
        runner.stage.qvel.copy_from_slice(&world.start.qvel);
        runner.survey_carried(world);
        for tree in 0..model.trees.len() {
            runner.stage.drift(model, tree, 0.5 * params.timestep);
            runner.survey(world, tree);
        }
        runner.surveyed.fill(model.mocaps.is_empty());
        self.allowed.iter_mut().zip(&runner.travels).for_each(|(allowed, travel)| *allowed = travel.needed);
        self.broadphase.find(
            model,
            &runner.stage.frames,
            |geom| reach(world, self.allowed[geom]),
            &mut self.pairs[list],
        );
        if self.broadphase.is_swamped {
            self.pairs[list].clear();
        }
    }

    /// Whether something went faster than its group allowed for, and so came within reach of something new. If so,
    /// the stage is left with the start's velocities.
    fn has_new_pairs(&mut self, world: World<f64>) -> bool {
        if self.runner.travels.iter().zip(&self.allowed).all(|(travel, &allowed)| travel.needed <= allowed) {
            return false;
        }
        let runner = &mut self.runner;
        runner.kicked.0.copy_from_slice(&runner.stage.qpos);
        runner.kicked.1.copy_from_slice(&runner.stage.qvel);
        self.find_pairs(world, 1);
        let (runner, [known, found]) = (&mut self.runner, &self.pairs);
        // Bounding boxes meet long before most shapes can.
        let is_near = |&[a, b]: &[usize; 2]| {
            runner.is_within(world, [a, b], reach(world, self.allowed[a]) + reach(world, self.allowed[b]))
        };
        if self.broadphase.is_swamped || found.iter().filter(|pair| known.binary_search(pair).is_err()).any(is_near) {
            return true;
        }
        runner.stage.qpos.copy_from_slice(&runner.kicked.0);
        runner.stage.qvel.copy_from_slice(&runner.kicked.1);
        false
    }

    /// Moves `state`, which the last step started from, to that step's end.
    pub fn commit(&mut self, model: &Model, timestep: f64, state: &mut State) {
        let runner = &mut self.runner;
        advance_inputs(model, timestep, state);
        state.qpos.copy_from_slice(&runner.stage.qpos);
        state.qvel.copy_from_slice(&runner.stage.qvel);
        runner.stage.total_pair_impulses(&mut self.order, &mut state.pair_impulses);
        state.memory.settled = true;
        state.memory.add_kicks(&runner.kick);
        state.memory.constraints.clone_from(&runner.remembered);
        state.memory.constraints.sort_unstable_by_key(Remembered::key);
    }
}
