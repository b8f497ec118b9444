//! What a change of pose does to the bodies' motion while the joints keep their velocities.
//!
//! In a chain it changes their momenta. That is a small error, unless a heavy body is slow only because fast joints
//! cancel, as behind a light link that spins. A *carry* puts the momenta back.

use nalgebra::Vector3;

use super::{Forces, Kinematics};
use crate::math::Real;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_transposed, dot};
use crate::model::layout::Tree;
use crate::model::{Model, Params};

/// How far the straight drifts of a tree are from free motion, at some velocity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bend {
    /// The links' kinetic energy (J).
    pub energy: f64,
    /// The rate at which a drift changes that (W).
    pub power: f64,
    /// The kinetic energy of the error that a drift makes in the links' velocities, over the square of its time (J/s²).
    pub error: f64,
}

/// The scratch of a carry.
#[derive(Clone, Debug)]
pub(crate) struct Transport<T: Real> {
    /// For each link: the momentum that it and all behind it have lost, or in [`bend`](Self::bend) its acceleration.
    links: Vec<Spatial<T>>,
    /// For each body of the tree, its momentum about its own centre before the move.
    momenta: Vec<Spatial<T>>,
    /// The tree's kinetic energy before the move.
    energy: T,
    /// The impulse on each of its velocities, padded, that gives back what can be given.
    pub impulses: Vec<T>,
}

/// A placed tree, with its twists.
#[derive(Clone, Copy)]
pub(crate) struct Moving<'a, T: Real> {
    pub model: &'a Model,
    pub params: &'a Params<T>,
    pub kinematics: &'a Kinematics<T>,
    pub tree: &'a Tree,
    pub qvel: &'a [T],
}

/// One body of a [`Moving`] tree.
struct Motion<T: Real> {
    link: usize,
    /// From the tree's origin.
    center: Vector3<T>,
    /// About its centre.
    momentum: Spatial<T>,
    energy: T,
}

impl<T: Real> Moving<'_, T> {
    fn motions(&self) -> impl Iterator<Item = Motion<T>> {
        self.tree.bodies.clone().filter_map(|body| {
            let link = self.model.bodies[body].link?;
            let (own, pose, twist) =
                (&self.params.bodies[body], &self.kinematics.bodies[body], &self.kinematics.twists[link]);
            let center = pose.point(&own.center) - self.kinematics.origin(self.tree);
            let (velocity, spin) = (twist.velocity_at(&center), apply_transposed(&pose.rot, &twist.angular));
            let angular = apply(&pose.rot, &apply(&own.inertia, &spin));
            let momentum = Spatial { angular, linear: velocity * own.mass } * own.mass_scale;
            let energy = (dot(&momentum.linear, &velocity) + dot(&momentum.angular, &twist.angular)) * 0.5;
            Some(Motion { link, center, momentum, energy })
        })
    }

    fn energy(&self) -> T {
        let of_rotor = |dof: usize| {
            self.params.joints[self.model.dofs[dof].joint].armature * self.qvel[dof] * self.qvel[dof] * 0.5
        };
        let parts = self.motions().map(|motion| motion.energy).chain(self.tree.dofs.clone().map(of_rotor));
        parts.fold(T::zero(), |sum, part| sum + part)
    }
}

impl<T: Real> Transport<T> {
    pub const fn new(zero: T) -> Self {
        Self { links: Vec::new(), momenta: Vec::new(), energy: zero, impulses: Vec::new() }
    }

    /// Notes the motion of a tree before its move.
    pub fn depart(&mut self, moving: Moving<T>) {
        self.momenta.clear();
        self.momenta.extend(moving.motions().map(|motion| motion.momentum));
        self.energy = moving.energy();
    }

    /// Finds the impulses for the same tree after its move.
    pub fn arrive(&mut self, moving: Moving<T>) {
        let Moving { model, kinematics, tree, .. } = moving;
        self.links.resize(model.links.len(), Spatial::zero());
        self.links[tree.links.clone()].fill(Spatial::zero());
        for (motion, &before) in moving.motions().zip(&self.momenta) {
            let Spatial { angular, linear } = before - motion.momentum;
            self.links[motion.link] += Spatial { angular: angular + motion.center.cross(&linear), linear };
        }
        self.impulses.clear();
        self.impulses.resize(model.dofs[tree.dofs.end - 1].padded + 1, T::zero());
        for index in tree.links.clone().rev() {
            let (link, lost) = (&model.links[index], self.links[index]);
            link.dofs.clone().for_each(|dof| self.impulses[model.dofs[dof].padded] = kinematics.axes[dof].dot(&lost));
            link.parent.into_iter().for_each(|parent| self.links[parent] += lost);
        }
    }

    /// The factor that takes the tree's velocities back to its energy before the move, if they have more. A body that
    /// turns with its angular momentum held can gain a little.
    pub fn restraint(&self, moving: Moving<T>) -> Option<T> {
        let energy = moving.energy();
        (energy.value() > self.energy.value() && self.energy.value() > 1e-100).then(|| (self.energy / energy).sqrt())
    }
}

impl Transport<f64> {
    /// The bend of a loaded tree at the given twists of its links.
    #[inline(always)]
    pub fn bend(&mut self, model: &Model, forces: &Forces<f64>, tree: &Tree, twists: &[Spatial<f64>]) -> Bend {
        self.links.resize(model.links.len(), Spatial::zero());
        let mut bend = Bend::default();
        for index in tree.links.clone() {
            let (link, twist, inertia) = (&model.links[index], &twists[index], &forces.inertias[index]);
            let rate = link.parent.map_or_else(Spatial::zero, |at| self.links[at] + twists[at].cross_twist(twist));
            self.links[index] = rate;
            if inertia.mass > 0.0 {
                let momentum = inertia.times(twist);
                let force = rate.linear * inertia.mass
                    + rate.angular.cross(&inertia.moment)
                    + twist.angular.cross(&momentum.linear);
                bend.energy += 0.5 * twist.dot(&momentum);
                bend.power += rate.dot(&momentum);
                bend.error += 0.5 * force.norm_squared() / inertia.mass;
            }
        }
        bend
    }
}
