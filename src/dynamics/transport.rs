//! What a change of pose does to the bodies' motion while the joints keep their velocities.
//!
//! In a chain it changes their momenta. That is a small error, unless a heavy body is slow only because fast joints
//! cancel, as behind a light link that spins. A *transport* puts the momenta back.

use nalgebra::Vector3;

use super::Kinematics;
use crate::math::Real;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_transposed, dot};
use crate::model::layout::Tree;
use crate::model::{Model, Params};

/// The scratch of a transport.
#[derive(Clone, Debug)]
pub(crate) struct Transport<T: Real> {
    /// For each link, the momentum that it and all behind it have lost.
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
