//! The covectors that are on their way back through a step, and what each operation does to them.

use super::local::Reading;
use super::pull::Pull;
use super::{Covector, FastStep};
use crate::math::batch::Batch;
use crate::math::sparse::refill;
use crate::model::Model;
use crate::sim::{Purpose, World};

/// The transpose of something that the [`FastStep`] has linearised.
#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    /// An ordinary island's step. Its last drift does nothing to a covector on velocities alone, unless a body swings.
    Ordinary {
        has_trail: bool,
    },
    /// A drift over half the substep, with the rates at its end of the position and the velocity of each coordinate.
    Drift(&'a [[f64; 2]]),
    Solve,
    /// Weighs the speed of the one row that is read by the covector on the fade, times this slope.
    Fade(f64),
    /// The end of the step, which no time depends on.
    Finish,
    /// The time that remains after a substep is that before it, less its length.
    Elapse,
    /// The end of a substep, with the number of rows whose mean gap is zero there and that are read next, if any.
    End(usize),
    /// The start of a substep whose length is this share of the time that remains, or else is located.
    Start(Option<f64>),
}

/// Covectors of any width.
pub(super) trait Carried {
    fn apply(&mut self, world: World<f64>, fast: &FastStep, trees: &[usize], action: Action);
}

/// Covectors whose entries are of type `L`, with scratch.
#[derive(Clone, Debug)]
pub(crate) struct Covectors<L> {
    pub(super) all: Vec<Covector<L>>,
    /// How many of them are in use.
    pub(super) count: usize,
    /// Within a substep that ends at an event: in its first lane, the gradient of the gap that is zero there.
    gap: Covector<L>,
    has_gap: bool,
    pull: Pull<L>,
}

impl<L: Batch> Covectors<L> {
    pub fn new(model: &Model) -> Self {
        let gap = Covector::zeros(model, 0);
        Self { all: vec![gap.clone()], count: 1, gap, has_gap: false, pull: Pull::new(model) }
    }

    /// Starts on the gradient of the mean of some gaps.
    fn begin_gap(&mut self, model: &Model, trees: &[usize], rows: usize) {
        let (gap, like, mut weight) = (&mut self.gap, &mut self.all[0], L::zero());
        gap.parameters.resize(like.parameters.len(), L::zero());
        gap.applied.resize(like.applied.len(), [[L::zero(); 3]; 2]);
        gap.zip(like, model, trees, |own, _| *own = L::zero());
        *weight.lane(0) = (rows as f64).recip();
        refill(&mut gap.rows, rows, weight);
    }

    /// The length of a located substep keeps the gap at zero, so what acts through it is a term of rank one.
    fn end_gap(&mut self, model: &Model, trees: &[usize]) {
        let rate = *self.gap.duration.lane(0);
        for covector in self.all[..self.count].iter_mut().filter(|_| rate < 0.0) {
            let factor = covector.duration * -rate.recip();
            covector.zip(&mut self.gap, model, trees, |own, gap| *own += factor * *gap.lane(0));
        }
    }
}

impl<L: Batch> Carried for Covectors<L> {
    #[inline(never)]
    fn apply(&mut self, world: World<f64>, fast: &FastStep, trees: &[usize], action: Action) {
        let reads_gap = matches!(action, Action::Solve) && fast.kick.reading == Reading::Gaps;
        if matches!(action, Action::Start(None)) {
            self.end_gap(world.model, trees);
            self.has_gap = false;
        }
        let Self { all, count, gap, has_gap, pull } = self;
        for covector in all[..if reads_gap { 0 } else { *count }].iter_mut().chain(has_gap.then_some(gap)) {
            L::run(
                #[inline(always)]
                || act(world, fast, trees, action, pull, covector),
            );
        }
        if let Action::End(rows @ 1..) = action {
            self.begin_gap(world.model, trees, rows);
            self.has_gap = true;
        }
    }
}

/// Each call of a large kernel is inlined, so each stands here once.
#[inline(always)]
fn act<L: Batch>(
    world: World<f64>,
    fast: &FastStep,
    trees: &[usize],
    action: Action,
    pull: &mut Pull<L>,
    covector: &mut Covector<L>,
) {
    let (model, kick) = (world.model, &fast.kick);
    let dofs = || trees.iter().flat_map(|&tree| model.trees[tree].dofs.clone());
    let is_projection = kick.purpose == Purpose::Project && kick.reading == Reading::Laws;
    // The move before the solve, whether there is a solve, and the move after it, on the way back.
    let (moves, solves) = match action {
        Action::Ordinary { has_trail } => ([has_trail.then_some(1), Some(0)], true),
        Action::Solve => ([is_projection.then_some(0), None], true),
        Action::Drift(rates) => {
            for (dof, [position, velocity]) in dofs().zip(rates) {
                covector.duration += (covector.position[dof] * *position + covector.velocity[dof] * *velocity) * 0.5;
            }
            ([Some(0), None], false)
        }
        Action::Fade(slope) => {
            let weight = std::mem::replace(&mut covector.fade, L::zero()) * slope;
            return refill(&mut covector.rows, usize::from(slope != 0.0), weight);
        }
        Action::Finish => {
            (covector.remaining, covector.fade) = (L::zero(), L::zero());
            return covector.rows.clear();
        }
        Action::Elapse => return covector.duration -= covector.remaining,
        Action::End(_) => return covector.duration = L::zero(),
        Action::Start(share) => return covector.remaining += covector.duration * share.unwrap_or(0.0),
    };
    let keeps_velocities = solves && !kick.changes_velocities();
    if keeps_velocities {
        dofs().for_each(|dof| covector.kept[dof] = std::mem::replace(&mut covector.velocity[dof], L::zero()));
    }
    for (turn, index) in moves.into_iter().enumerate() {
        if turn == 1 && solves {
            pull.through_kick(world, fast, trees, covector);
        }
        if let Some(index) = index {
            fast.moves[index].pull(model, &fast.tangents, trees, !keeps_velocities, covector);
        }
    }
    for dof in dofs().filter(|_| keeps_velocities) {
        // A projection starts from rest, whatever the velocities are.
        covector.velocity[dof] =
            if is_projection { covector.kept[dof] } else { covector.kept[dof] + covector.velocity[dof] };
    }
}
