//! What acts on one velocity alone: a joint's spring, damper and rotor, and an actuator that needs no row.

use super::Command;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::model::layout::JointLayout;
use crate::model::params::JointParams;
use crate::model::{JointKind, Model};

/// The sum of those, at the positions of a kick.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Direct<T> {
    /// The force at zero velocity.
    pub force: T,
    /// How fast the force falls with velocity.
    pub damping: T,
    /// How fast the force falls with position.
    pub stiffness: T,
    pub armature: T,
    /// Dry friction that is zero, and so has no row of the solve, but may have a derivative.
    pub rubbing: T,
}

/// Whether a joint's own force depends on its position.
#[inline(always)]
pub(crate) fn has_spring<T: Real>(own: &JointParams<T>) -> bool {
    !own.stiffness.is_nothing()
}

/// How far the spring of a joint at the positions `q` is stretched, for each of its velocities.
pub(super) fn spring_stretch<T: Real>(model: &Model, joint: &JointLayout, q: &[T]) -> [T; 6] {
    let (rest, mut stretch) = (&model.rest_qpos[joint.qpos.clone()], [T::zero(); 6]);
    match joint.kind {
        JointKind::Hinge | JointKind::Slide => stretch[0] = q[0] - joint.spring_reference,
        JointKind::Ball => stretch[..3].copy_from_slice(Quat::read(q).log().as_slice()),
        JointKind::Free => {
            (0..3).for_each(|i| stretch[i] = q[i] - rest[i]);
            let turn = Quat::lift(&Quat::read(&rest[3..])).inverse().times(&Quat::read(&q[3..]));
            stretch[3..].copy_from_slice(turn.log().as_slice());
        }
    }
    stretch
}

impl<T: Real> Direct<T> {
    #[inline(always)]
    pub fn zero() -> Self {
        let zero = T::zero();
        Self { force: zero, damping: zero, stiffness: zero, armature: zero, rubbing: zero }
    }

    #[inline(always)]
    pub fn map<U>(&self, f: impl Fn(T) -> U) -> Direct<U> {
        let Self { force, damping, stiffness, armature, rubbing } = *self;
        Direct {
            force: f(force),
            damping: f(damping),
            stiffness: f(stiffness),
            armature: f(armature),
            rubbing: f(rubbing),
        }
    }

    /// Writes what a joint at the positions `q` gives each of its velocities, under the applied forces `tau`.
    #[inline(always)]
    pub fn of_joint(model: &Model, joint: &JointLayout, own: &JointParams<T>, q: &[T], tau: &[T], out: &mut [Self]) {
        let stretch = has_spring(own).then(|| spring_stretch(model, joint, q));
        let rubbing = if own.frictionloss.value() == 0.0 { own.frictionloss } else { T::zero() };
        for (i, (out, &tau)) in out.iter_mut().zip(tau).enumerate() {
            let force = stretch.map_or(tau, |stretch| tau - own.stiffness * stretch[i]);
            *out = Self { force, damping: own.damping, stiffness: own.stiffness, armature: own.armature, rubbing };
        }
    }

    /// Adds an actuator on a hinge or slide that is at `q`.
    #[inline(always)]
    pub fn add_actuator(&mut self, model: &Model, command: &Command<T>, q: T, horizon: f64) {
        let (drive, gear) =
            (command.drive(model, horizon), command.own.gear * model.actuators[command.index].direction[0]);
        // With feedback, it has a row whenever it might reach its bounds.
        let has_feedback = drive.by_length.value() != 0.0 || drive.by_speed.value() != 0.0;
        let force = if has_feedback { drive.wanted(gear * q, T::zero()) } else { drive.force(gear * q, T::zero()) };
        self.force += gear * force;
        if has_feedback || drive.bounds.is_none() || force.value() == drive.constant.value() {
            self.stiffness -= gear * gear * drive.by_length;
            self.damping -= gear * gear * drive.by_speed;
        }
    }

    /// The impulse that it takes for its velocity to go from `before` to `after`.
    #[inline(always)]
    pub fn impulse(&self, before: T, after: T, duration: Option<T>) -> T {
        let change = after - before;
        let Some(d) = duration else { return self.armature * change };
        let mut drag = self.damping * (after + before) * 0.5 + self.stiffness * d * change * 0.25;
        if !self.rubbing.is_nothing() && after.value() != 0.0 {
            drag += self.rubbing * after.value().signum();
        }
        self.armature * change + (drag - self.force) * d
    }
}

impl Direct<f64> {
    /// The slope of that impulse by the velocity after it.
    #[inline(always)]
    pub fn slope(&self, duration: f64) -> f64 {
        self.armature + duration * (self.damping / 2.0 + duration * self.stiffness / 4.0)
    }
}
