//! What acts on one velocity alone: a joint's spring, damper and rotor, and an actuator that needs no row.

use num_dual::Dual64;

use super::Command;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::model::joint::{JointLaws, JointParams};
use crate::model::layout::JointLayout;
use crate::model::{JointKind, Model, Params, State};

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
    pub drag: Option<Resistance<T>>,
}

/// Damping that is not linear.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resistance<T> {
    /// The damping backwards less that forwards, and the quadratic and the cubic term.
    terms: [T; 3],
    /// The velocity at which a Jacobian takes it.
    pub speed: f64,
}

impl<T: Real> Resistance<T> {
    #[inline(never)]
    fn force(&self, speed: T) -> T {
        let [backwards, quadratic, cubic] = self.terms;
        let linear = if speed.value() < 0.0 { backwards } else { T::zero() };
        (linear + quadratic * speed.abs() + cubic * speed * speed) * speed
    }
}

/// The force of a spring over its stretch, and its stiffness there.
#[inline]
pub(crate) fn spring_slopes<T: Real>(linear: T, [quadratic, cubic]: [T; 2], stretch: T) -> [T; 2] {
    [linear + (quadratic + cubic * stretch) * stretch, linear + (quadratic * 2.0 + cubic * stretch * 3.0) * stretch]
}

/// The energy that such a spring stores.
pub(super) fn spring_energy<T: Real>(linear: T, [quadratic, cubic]: [T; 2], stretch: T) -> T {
    (linear * 0.5 + (quadratic / 3.0 + cubic * stretch * 0.25) * stretch) * stretch * stretch
}

/// Whether a joint's own force depends on its position.
#[inline(always)]
pub(crate) fn has_spring<T: Real>(own: &JointParams<T>) -> bool {
    !own.stiffness.is_nothing()
        || own.laws.as_ref().is_some_and(|laws| laws.higher_stiffness.iter().any(|x| !x.is_nothing()))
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

/// What the higher terms of a spring go by: one stretch with its sign, or the length of three.
pub(super) fn stretch_size<T: Real>(part: &[T]) -> T {
    if let [only] = part { *only } else { part.iter().fold(T::zero(), |sum, &x| sum + x * x).sqrt() }
}

impl<T: Real> Direct<T> {
    #[inline(always)]
    pub fn zero() -> Self {
        let zero = T::zero();
        Self { force: zero, damping: zero, stiffness: zero, armature: zero, drag: None }
    }

    #[inline(always)]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> Direct<U> {
        Direct {
            force: f(self.force),
            damping: f(self.damping),
            stiffness: f(self.stiffness),
            armature: f(self.armature),
            drag: self.drag.as_ref().map(|own| Resistance { terms: own.terms.map(f), speed: own.speed }),
        }
    }

    /// Writes what a joint at the positions `q` gives each of its velocities, under the applied forces `tau`.
    #[inline(always)]
    pub fn of_joint(model: &Model, joint: &JointLayout, own: &JointParams<T>, q: &[T], tau: &[T], out: &mut [Self]) {
        let stretch = has_spring(own).then(|| spring_stretch(model, joint, q));
        for (i, (out, &tau)) in out.iter_mut().zip(tau).enumerate() {
            out.force = stretch.map_or(tau, |stretch| tau - own.stiffness * stretch[i]);
            (out.damping, out.stiffness, out.armature, out.drag) = (own.damping, own.stiffness, own.armature, None);
        }
        if let Some(laws) = &own.laws {
            Self::add_laws(own, laws, stretch, out);
        }
    }

    #[inline(never)]
    fn add_laws(own: &JointParams<T>, laws: &JointLaws<T>, stretch: Option<[T; 6]>, out: &mut [Self]) {
        let (backwards, [quadratic, cubic]) = (laws.reverse_damping.unwrap_or(own.damping), laws.higher_damping);
        let drag = Some(Resistance { terms: [backwards - own.damping, quadratic, cubic], speed: 0.0 });
        let drag = drag.filter(|own| own.terms.iter().any(|x| !x.is_nothing()));
        for (out, stretch) in out.chunks_mut(3).zip(stretch.unwrap_or([T::zero(); 6]).chunks(3)) {
            let [secant, tangent] =
                spring_slopes(T::zero(), laws.higher_stiffness, stretch_size(&stretch[..out.len()]));
            for (out, &stretch) in out.iter_mut().zip(stretch) {
                (out.force, out.stiffness, out.drag) = (out.force - secant * stretch, out.stiffness + tangent, drag);
            }
        }
    }

    /// Adds an actuator on a hinge or slide that is at `q`. One with feedback is taken as saturated or not as it is at
    /// `speed`. Without that it is not, since it has a row whenever it might be.
    #[inline(always)]
    pub fn add_actuator(&mut self, model: &Model, command: &Command<T>, q: T, speed: Option<f64>, horizon: f64) {
        let (drive, gear) =
            (command.drive(model, horizon), command.own.gear * model.actuators[command.index].direction[0]);
        let has_feedback = drive.by_length.value() != 0.0 || drive.by_speed.value() != 0.0;
        if let Some(speed) = speed.or((!has_feedback).then_some(0.0)) {
            let (wanted, force) = (drive.wanted(gear * q, gear * speed), drive.force(gear * q, gear * speed));
            if force.value() != wanted.value() {
                return self.force += gear * force;
            }
        }
        self.force += gear * drive.wanted(gear * q, T::zero());
        self.stiffness -= gear * gear * drive.by_length;
        self.damping -= gear * gear * drive.by_speed;
    }

    /// All that drives one velocity from within its joint, at this speed: the joint itself, and every actuator on it.
    #[inline(never)]
    pub fn total(model: &Model, params: &Params<T>, inputs: &State<T>, qpos: &[T], dof: usize, speed: f64) -> Self {
        let (index, mut all) = (model.dofs[dof].joint, [Self::zero(); 6]);
        let joint = &model.joints[index];
        let (q, tau) = (&qpos[joint.qpos.clone()], &inputs.tau[joint.dofs.clone()]);
        Self::of_joint(model, joint, &params.joints[index], q, tau, &mut all[..tau.len()]);
        let mut total = all[dof - joint.dofs.start];
        for actuator in model.actuators_on(dof) {
            total.add_actuator(
                model,
                &Command::new(model, params, inputs, actuator),
                q[0],
                Some(speed),
                params.timestep,
            );
        }
        total
    }

    /// The impulse that it takes for its velocity to go from `before` to `after`.
    #[inline(always)]
    pub fn impulse(&self, before: T, after: T, duration: Option<T>) -> T {
        let (change, mean) = (after - before, (after + before) * 0.5);
        let Some(d) = duration else { return self.armature * change };
        let mut drag = self.damping * mean + self.stiffness * d * change * 0.25;
        if let Some(resistance) = &self.drag {
            drag += resistance.force(mean);
        }
        self.armature * change + (drag - self.force) * d
    }

    /// The impulse that it gives, as a line in the velocity after the kick: its value at zero, and its slope. What is not
    /// linear is taken at the velocity `before`.
    #[inline]
    pub fn line(&self, before: T, duration: T) -> [T; 2] {
        let slope = self.armature + duration * (self.damping * 0.5 + duration * self.stiffness * 0.25);
        [slope * before - self.impulse(before, before, Some(duration)), -slope]
    }
}

impl Direct<Dual64> {
    /// A constant sum, with the derivatives of one of its parts.
    pub fn with_tangents(&self, part: &Self) -> Self {
        let mut sum = *self;
        let [force, damping, stiffness, armature] =
            [part.force, part.damping, part.stiffness, part.armature].map(|x| x.eps);
        (sum.force.eps, sum.damping.eps, sum.stiffness.eps, sum.armature.eps) = (force, damping, stiffness, armature);
        // Only the joint has a drag.
        Self { drag: part.drag.or(sum.drag), ..sum }
    }
}

impl Direct<f64> {
    /// The slope of its impulse by the velocity after it.
    #[inline(always)]
    pub fn slope(&self, duration: f64) -> f64 {
        let of_drag = |own: &Resistance<f64>| {
            Resistance { terms: own.terms.map(Dual64::constant), speed: 0.0 }.force(Dual64::new(own.speed, 1.0)).eps
        };
        let damping = self.drag.as_ref().map_or(self.damping, |own| self.damping + of_drag(own));
        self.armature + duration * (damping / 2.0 + duration * self.stiffness / 4.0)
    }
}
