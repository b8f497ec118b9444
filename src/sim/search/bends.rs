//! Judges whether the straight drifts of a part can follow its chains, and carries their momenta where they cannot.

use nalgebra::Vector3;

use super::{Group, Runner};
use crate::math::wide::widely;
use crate::model::layout::Tree;
use crate::sim::rows::{Purpose, STANDARD_GRAVITY};
use crate::sim::stage::World;

/// The angle (rad) by which a kick may change a joint's turn over its part. A light link that carries a heavy one can
/// be whipped round at almost no cost, and the drifts then give the heavy one energy, by the square of this.
const LARGEST_WHIP: f64 = 0.1;

/// The share of a chain's energy that the error of one drift may have. An even chain comes to it at about 0.3 rad.
const LARGEST_ERROR: f64 = 0.02;

/// The share of its energy that the drifts of a part may give a chain, beyond the square of its turn.
const LARGEST_GAIN: f64 = 1e-4;

/// How the drifts of a part serve, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Good,
    /// A shorter part would follow the motion better.
    Rough,
    /// They would add energy, but not in a part a quarter as long.
    Poor,
    Lost,
}

impl Runner {
    /// The fit of the part that was just kicked.
    pub(super) fn fit(&mut self, world: World<f64>, group: Group) -> Fit {
        let mut worst = Fit::Good;
        for tree in group.trees.iter().map(|&tree| &world.model.trees[tree]).filter(|tree| tree.is_chain()) {
            if !self.gait.is_carried {
                worst = worst.max(widely!(self.fit_of_drifts(world, tree)));
            }
            // A carry adds no energy, but it knows nothing of the limits that a whipped joint may then pass.
            if self.is_whipped(tree) {
                worst = worst.max(Fit::Rough);
            }
        }
        worst
    }

    fn is_whipped(&self, tree: &Tree) -> bool {
        let stage = &self.stage;
        tree.dofs.clone().any(|dof| {
            (stage.qvel[dof] - self.checkpoint.qvel[dof]).abs() * stage.duration > LARGEST_WHIP
                && stage.kinematics.axes[dof].angular != Vector3::zeros()
        })
    }

    #[inline(always)]
    fn fit_of_drifts(&mut self, World { model, params, .. }: World<f64>, tree: &Tree) -> Fit {
        let (d, stage) = (self.stage.duration, &self.stage);
        let [before, mean, after] = self.bends.of(model, &stage.forces, tree, &stage.kinematics.twists);
        let mass: f64 = stage.forces.inertias[tree.links.clone()].iter().map(|inertia| inertia.mass).sum();
        let energy = before.energy.max(after.energy) + mass * (STANDARD_GRAVITY * params.timestep).powi(2) / 8.0;
        let error = 0.25 * d * d * before.error.max(after.error) / LARGEST_ERROR;
        // The kick makes up for the drifts as if both had the mean velocity.
        let gain = d * (0.5 * (before.power + after.power) - mean.power) + 0.25 * d * d * (after.error - before.error);
        let gain = gain / (LARGEST_GAIN + before.spin.max(after.spin) * d * d).min(LARGEST_ERROR);
        match () {
            () if error > 16.0 * energy || gain > 4.0 * energy => Fit::Lost,
            () if error.max(gain) > energy => Fit::Poor,
            () => Fit::Good,
        }
    }

    /// Has the next try at the part carried. The speeds of the last were false, and as bounds would make a sweep crawl.
    pub(super) fn give_up_drifts(&mut self, group: Group) {
        self.gait.is_carried = true;
        group.trees.iter().for_each(|&tree| self.surprises[tree] = 0.0);
    }

    /// Follows up a carried drift.
    pub(super) fn carry_group(&mut self, world: World<f64>, group: Group) {
        for &tree in group.trees {
            self.transport(world, tree, Purpose::Bend);
            self.transport(world, tree, Purpose::Carry);
        }
    }

    /// Bends or carries a tree that has just moved, if it is a chain.
    pub(super) fn transport(&mut self, world: World<f64>, tree: usize, purpose: Purpose) {
        if world.model.trees[tree].is_chain() {
            self.island_trees.clear();
            self.island_trees.push(tree);
            self.island_rows.clear();
            let outcome = self.attempt(world, 0, purpose);
            self.accept(world, purpose, outcome);
        }
    }
}
