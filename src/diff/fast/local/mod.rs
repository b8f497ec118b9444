//! The slopes of the local laws of a kick. Each is found by calling the law's one generic body on dual numbers, once
//! for each input that matters, so nothing here says what a law is.

mod bodies;
mod contacts;
mod ellipse;
mod geometry;
mod inputs;
mod joints;
mod lines;

use nalgebra::Vector3;
use num_dual::Dual64;

pub(super) use self::contacts::{Contact, Twists};
pub(super) use self::ellipse::Ellipse;
pub(super) use self::inputs::{MocapSlopes, mocap_slopes};
pub(crate) use self::inputs::{activation_slopes, pull_inputs};
use super::ParamTangents;
use crate::collision::Frame;
use crate::contact::Solver;
use crate::dynamics::Pose;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::model::layout::Dof;
use crate::model::params::GeomParams;
use crate::sim::laws::Laws;
use crate::sim::{Purpose, Stage, World};

/// A solve that has been linearised at its solution. The stage's twists and velocities are those after it.
#[derive(Clone, Copy)]
pub(super) struct Solution<'a> {
    pub world: World<'a, f64>,
    pub stage: &'a Stage<f64>,
    pub solver: &'a Solver,
    pub tangents: &'a ParamTangents,
    /// Whether slopes by the mocap bodies are wanted.
    pub follows_mocaps: bool,
    /// Whether they are wanted by the length of the substep.
    pub is_timed: bool,
    pub purpose: Purpose,
    pub reading: Reading,
}

/// What a pull weighs the rows by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// The residuals of their laws, by the multipliers of the solve.
    Laws,
    /// With no solve, each constraint's gap or normal speed, by the covector's entry for it.
    Gaps,
    Speeds,
}

/// A link, or a mocap body counted after the links, with a point from the origin that its screws are about.
pub(super) type Handle = (usize, Vector3<f64>);

/// What moves one point of a body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub link: Option<Handle>,
    /// The mocap body that carries it, with the twist that this gives it about the point.
    pub carrier: Option<(Handle, Spatial<f64>)>,
}

impl Solution<'_> {
    #[inline]
    fn laws(&self) -> Laws<'_, Dual64> {
        Laws::new(self.world.model, self.world.params, self.purpose, Dual64::constant(self.stage.duration))
    }

    /// For how long forces act (s).
    #[inline]
    pub fn time(&self) -> f64 {
        if self.purpose == Purpose::Kick { self.stage.duration } else { 0.0 }
    }

    /// The same laws, varied by the length of the substep, if they depend on it and that counts.
    #[inline]
    fn timed_laws(&self) -> Option<Laws<'_, Dual64>> {
        (self.is_timed && self.purpose == Purpose::Kick)
            .then(|| Laws { duration: Dual64::new(self.stage.duration, 1.0), ..self.laws() })
    }

    /// The frame of a geom, with its slopes along a direction that changes it or displaces its body.
    fn moved_frame(&self, geom: usize, (own, shift): &(GeomParams<Dual64>, Spatial<Dual64>)) -> Frame<Dual64> {
        let body = &self.stage.kinematics.bodies[self.world.model.geoms[geom].body];
        Frame::with(self.world.model, own, geom, &Pose::nudged(body, shift))
    }

    /// Where a velocity is among the island's nodes.
    #[inline]
    fn place(&self, dof: usize) -> usize {
        let Dof { tree, padded, .. } = self.world.model.dofs[dof];
        self.stage.first_nodes[tree] * crate::math::block::WIDTH + padded
    }

    #[inline]
    fn side(&self, body: usize, point: &Vector3<f64>) -> Side {
        let (model, kinematics) = (self.world.model, &self.stage.kinematics);
        let layout = &model.bodies[body];
        let link =
            layout.link.zip(layout.tree).map(|(link, tree)| (link, point - kinematics.origin(&model.trees[tree])));
        let carrier = layout.carrier.map(|mocap| {
            let arm = point - kinematics.bodies[model.mocaps[mocap]].pos;
            ((model.links.len() + mocap, arm), kinematics.carried_at(model, body, point))
        });
        Side { link, carrier }
    }

    /// The twist about its point that a side's own link has after the kick.
    #[inline]
    fn after(&self, side: &Side) -> Spatial<f64> {
        side.link.map_or_else(Spatial::zero, |(link, arm)| self.stage.kinematics.twists[link].about(&arm))
    }

    /// The same before the kick.
    #[inline]
    fn before(&self, side: &Side) -> Spatial<f64> {
        let mean = side.link.map_or_else(Spatial::zero, |(link, arm)| self.stage.forces.twists[link].about(&arm));
        mean * 2.0 - self.after(side)
    }

    /// An entry of `qpos`, with its slope by the position whose rate is `dof`.
    #[inline]
    fn coordinate_along(&self, index: usize, dof: usize) -> Dual64 {
        let (model, qpos) = (self.world.model, &self.stage.qpos);
        let joint = &model.joints[model.dofs[dof].joint];
        let slope = match joint.turning_dofs().and_then(|first| dof.checked_sub(first)) {
            None => f64::from(index == joint.qpos.start + dof - joint.dofs.start),
            Some(axis) => {
                let first = joint.qpos.end - 4;
                let rate = Quat::read(&qpos[first..]).times(&Quat { w: 0.0, v: Vector3::ith(axis, 0.5) }).to_array();
                rate.get(index.wrapping_sub(first)).copied().unwrap_or(0.0)
            }
        };
        Dual64::new(qpos[index], slope)
    }
}

impl Side {
    /// The twist that a mocap body adds.
    #[inline]
    fn carried(&self) -> Spatial<f64> {
        self.carrier.map_or_else(Spatial::zero, |(_, twist)| twist)
    }

    /// What displaces it: its link, or else its mocap body.
    #[inline(always)]
    pub fn holder(&self) -> Option<Handle> {
        self.link.or(self.carrier.map(|(handle, _)| handle))
    }
}
