//! The motion so far in a step, and the way back to the start of a substep.

use crate::model::Model;
use crate::sim::StepReport;
use crate::sim::stage::{Drift, Stage, World};
use crate::sim::trace::{Mark, Operation, Span, Trace, append};

/// A copy of the positions and velocities of some trees.
#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    pub qpos: Vec<f64>,
    pub qvel: Vec<f64>,
}

/// Where a substep began, so that it can be tried again.
#[derive(Clone, Debug)]
pub(super) struct Checkpoint {
    pub motion: Snapshot,
    pub remaining: f64,
    mark: Mark,
    impulses: usize,
    report: StepReport,
}

/// The stage, with the record and the report of what has been done to it.
#[derive(Clone, Debug)]
pub(super) struct Course {
    pub stage: Stage<f64>,
    /// Kept only if `records`.
    pub trace: Trace,
    pub records: bool,
    pub report: StepReport,
    pub start: Checkpoint,
}

/// Copies the positions and velocities of some trees.
pub(super) fn copy_trees(model: &Model, trees: &[usize], from: [&[f64]; 2], to: [&mut [f64]; 2]) {
    for run in trees.chunk_by(|a, b| a + 1 == *b) {
        let (first, last) = (&model.trees[run[0]], &model.trees[run[run.len() - 1]]);
        let (qpos, dofs) = (first.qpos.start..last.qpos.end, first.dofs.start..last.dofs.end);
        to[0][qpos.clone()].copy_from_slice(&from[0][qpos]);
        to[1][dofs.clone()].copy_from_slice(&from[1][dofs]);
    }
}

impl Snapshot {
    pub fn new(model: &Model) -> Self {
        Self { qpos: vec![0.0; model.nq()], qvel: vec![0.0; model.nv()] }
    }

    pub fn take(&mut self, model: &Model, trees: &[usize], stage: &Stage<f64>) {
        copy_trees(model, trees, [&stage.qpos, &stage.qvel], [&mut self.qpos, &mut self.qvel]);
    }

    pub fn restore(&self, model: &Model, trees: &[usize], stage: &mut Stage<f64>) {
        copy_trees(model, trees, [&self.qpos, &self.qvel], [&mut stage.qpos, &mut stage.qvel]);
    }
}

impl Course {
    pub fn new(model: &Model) -> Self {
        let (motion, report) = (Snapshot::new(model), StepReport::default());
        let start = Checkpoint { motion, remaining: 0.0, mark: Mark::default(), impulses: 0, report };
        Self { stage: Stage::new(model), trace: Trace::default(), records: false, report, start }
    }

    pub fn begin_step(&mut self, world: World<f64>, records: bool) {
        self.stage.begin(world);
        self.trace.rewind(Mark::default());
        (self.records, self.report) = (records, StepReport::default());
    }

    pub fn begin_group(&mut self, world: World<f64>, trees: &[usize]) {
        self.stage.remaining = world.params.timestep;
        if self.records {
            let trees = append(&mut self.trace.trees, trees);
            self.trace.operations.push(Operation::Group(trees));
        }
    }

    pub fn begin_substep(&mut self, model: &Model, trees: &[usize]) {
        let Self { stage, start, .. } = self;
        start.motion.take(model, trees, stage);
        (start.remaining, start.impulses) = (stage.remaining, stage.impulses.len());
        (start.mark, start.report) = (self.trace.mark(), self.report);
    }

    /// Goes back to the start of the substep, and takes the first drift of one that lasts `duration`.
    pub fn lead(&mut self, world: World<f64>, trees: &[usize], duration: f64, drift: Drift) {
        let Self { stage, start, .. } = self;
        debug_assert!(duration > 0.0 && duration <= start.remaining);
        start.motion.restore(world.model, trees, stage);
        stage.remaining = start.remaining;
        stage.impulses.truncate(start.impulses);
        self.trace.rewind(start.mark);
        self.report = start.report.with_work_of(&self.report);
        stage.lead(world, trees, duration, drift);
        if self.records {
            let span = if duration == stage.remaining { Span::Rest } else { Span::Share(duration) };
            self.trace.operations.push(Operation::Lead(span, drift));
        }
    }

    /// Takes the last drift of the substep.
    pub fn trail(&mut self, world: World<f64>, trees: &[usize], drift: Drift) {
        self.stage.trail(world, trees, drift);
        if self.records {
            self.trace.operations.push(Operation::Trail(drift));
        }
    }

    /// Notes that the substep which was just taken ends as these constraints close, if there are any.
    pub fn record_event(&mut self, hits: impl Iterator<Item = crate::sim::Row>) {
        let first = self.trace.rows.len();
        self.trace.rows.extend(hits.filter(|_| self.records));
        if first < self.trace.rows.len() {
            let Operation::Lead(span, _) = &mut self.trace.operations[self.start.mark.operation()] else {
                unreachable!("a substep begins with its lead")
            };
            *span = Span::Located(self.stage.duration, first..self.trace.rows.len());
        }
    }
}
