//! The balance of momentum over a kick, by recursive Newton-Euler.

use nalgebra::Vector3;

use super::fluid::Drag;
use super::{Drive, Kinematics, needs_row};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::{Inertia, Spatial};
use crate::math::vector::{apply, apply_transposed, scaled};
use crate::model::layout::{JointLayout, Tree};
use crate::model::{JointKind, Model, Params, State};

/// What acts on one velocity alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Direct<T> {
    /// The force at zero velocity, at the positions of the kick.
    pub force: T,
    /// How fast the force falls with velocity.
    pub damping: T,
    /// How fast the force falls with position.
    pub stiffness: T,
    pub armature: T,
    /// Dry friction that is zero, and so has no row of the solve, but may have a derivative.
    pub rubbing: T,
}

impl<T: Real> Direct<T> {
    /// The impulse that it takes for its velocity to go from `before` to `after`.
    #[inline(always)]
    fn impulse(&self, before: T, after: T, duration: Option<T>) -> T {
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

/// The linear and the angular velocity of the free joint that `velocities` start with.
#[inline(always)]
fn halves<T: Real>(velocities: &[T]) -> [Vector3<T>; 2] {
    let own = &velocities[..6];
    [Vector3::new(own[0], own[1], own[2]), Vector3::new(own[3], own[4], own[5])]
}

/// The impulse that a link's own bodies need for their motion.
#[inline(always)]
fn own_impulse<T: Real>(
    inertia: &Inertia<T>,
    applied: &Spatial<T>,
    twist: &Spatial<T>,
    change: &Spatial<T>,
    durations: [Option<T>; 2],
) -> Spatial<T> {
    let impulse = inertia.times(change);
    match durations {
        [_, Some(d)] => impulse + (twist.cross_wrench(&inertia.times(twist)) - *applied) * d,
        [Some(d), None] => impulse - *applied * d,
        [None, None] => impulse,
    }
}

/// The inertias and forces of the trees, at the positions that they were last [loaded](Forces::load) at.
#[derive(Clone, Debug)]
pub(crate) struct Forces<T: Real> {
    /// For each link, of all the bodies that move with it.
    pub inertias: Vec<Inertia<T>>,
    /// The applied wrench on each link.
    pub applied: Vec<Spatial<T>>,
    pub direct: Vec<Direct<T>>,
    /// For each body, if there is a fluid.
    pub drags: Vec<Option<Drag<T>>>,
    /// The time (s) that activations are averaged over.
    pub horizon: f64,
    /// Whether carries keep the momenta of the chains through their drifts, in place of the Coriolis and gyroscopic terms.
    pub is_carried: bool,
    /// For each link, from the last [`balance`](Self::balance): the twist at the mean velocity, the change of
    /// twist that gravity does not explain, and the impulse that the link and all behind it need.
    pub twists: Vec<Spatial<T>>,
    pub changes: Vec<Spatial<T>>,
    pub impulses: Vec<Spatial<T>>,
}

/// How far a joint's spring is stretched, for each of its velocities.
pub(super) fn spring_stretch<T: Real>(model: &Model, joint: &JointLayout, qpos: &[T]) -> [T; 6] {
    let (q, rest) = (&qpos[joint.qpos.clone()], &model.rest_qpos[joint.qpos.clone()]);
    let mut stretch = [T::zero(); 6];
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

impl<T: Real> Forces<T> {
    pub fn new(model: &Model) -> Self {
        let (zero, per_link) = (T::zero(), vec![Spatial::zero(); model.links.len()]);
        Self {
            inertias: vec![Inertia::zero(); model.links.len()],
            direct: vec![
                Direct { force: zero, damping: zero, stiffness: zero, armature: zero, rubbing: zero };
                model.nv()
            ],
            drags: vec![None; if model.has_fluid() { model.bodies.len() } else { 0 }],
            horizon: 0.0,
            is_carried: false,
            applied: per_link.clone(),
            twists: per_link.clone(),
            changes: per_link.clone(),
            impulses: per_link,
        }
    }

    /// Whether a tree's kick has the Coriolis and gyroscopic terms.
    #[inline(always)]
    pub fn has_coriolis(&self, tree: &Tree) -> bool {
        !(self.is_carried && tree.is_chain())
    }

    /// Gathers a tree's inertias and forces at `qpos`. Only the inputs of `inputs` are read.
    #[inline(always)]
    pub fn load(
        &mut self,
        model: &Model,
        params: &Params<T>,
        inputs: &State<T>,
        kinematics: &Kinematics<T>,
        tree: &Tree,
        qpos: &[T],
    ) {
        self.inertias[tree.links.clone()].fill(Inertia::zero());
        self.applied[tree.links.clone()].fill(Spatial::zero());
        let origin = kinematics.origin(tree);
        for body in tree.bodies.clone() {
            let Some(link) = model.bodies[body].link else { continue };
            let (own, pose) = (&params.bodies[body], &kinematics.bodies[body]);
            let center = pose.pos - origin + apply(&pose.rot, &own.center);
            let inertia = own.inertia * own.mass_scale;
            self.inertias[link] += Inertia::new(own.mass * own.mass_scale, &center, &pose.rot, &inertia);
            let (layout, [mut force, torque]) = (&model.bodies[body], inputs.applied[body]);
            if layout.gravcomp != 0.0 {
                force -= params.gravity * (own.mass * own.mass_scale * layout.gravcomp);
            }
            if let Some(axes) = &layout.drag_axes {
                self.drags[body] = Drag::new(&model.blueprint, own, axes, center, &pose.rot);
            }
            if force.iter().chain(&torque).any(|x| !x.is_nothing()) {
                self.applied[link] += Spatial { angular: torque + center.cross(&force), linear: force };
            }
        }
        for index in tree.joints.clone() {
            let (joint, own) = (&model.joints[index], &params.joints[index]);
            let stretch = (!own.stiffness.is_nothing()).then(|| spring_stretch(model, joint, qpos));
            let rubbing = if own.frictionloss.value() == 0.0 { own.frictionloss } else { T::zero() };
            for (i, dof) in joint.dofs.clone().enumerate() {
                let force = stretch.map_or(inputs.tau[dof], |stretch| inputs.tau[dof] - own.stiffness * stretch[i]);
                self.direct[dof] =
                    Direct { force, damping: own.damping, stiffness: own.stiffness, armature: own.armature, rubbing };
            }
        }
        for &actuator in tree.actuators.iter().filter(|&&actuator| !needs_row(model, params, actuator)) {
            let (layout, drive) =
                (&model.actuators[actuator], Drive::of_actuator(model, params, inputs, actuator, self.horizon));
            let Some(dof) = layout.dof else { continue };
            let gear = params.actuators[actuator].gear * layout.direction[0];
            let length = gear * qpos[model.joints[model.dofs[dof].joint].qpos.start];
            let (force, direct) = (drive.force(length, T::zero()), &mut self.direct[dof]);
            direct.force += gear * force;
            if drive.bounds.is_none() || force.value() == drive.constant.value() {
                direct.stiffness -= gear * gear * drive.by_length;
                direct.damping -= gear * gear * drive.by_speed;
            }
        }
    }

    /// The impulse that constraints must supply for a tree to go from `before` to `after` in `duration`:
    /// `M (v' - v) - d f`.
    ///
    /// The forces `f` are taken at the mean velocity, and springs at the mean of the step's end positions, which
    /// is `d (v' - v) / 4` from the present ones. Without a duration no force acts. The three slices hold the
    /// tree's nodes, each padded to full width.
    #[allow(clippy::too_many_arguments)]
    #[inline(always)]
    pub fn balance(
        &mut self,
        model: &Model,
        gravity: &Vector3<T>,
        kinematics: &Kinematics<T>,
        tree: &Tree,
        duration: Option<T>,
        [before, after]: [&[T]; 2],
        out: &mut [T],
    ) {
        let fall =
            Spatial { angular: Vector3::zeros(), linear: duration.map_or_else(Vector3::zeros, |d| gravity * -d) };
        let durations @ [_, turning] = [duration, duration.filter(|_| self.has_coriolis(tree))];
        // Lists of one length share their bounds checks.
        let (end, nv, padded) = (tree.links.end, tree.dofs.end, before.len().min(after.len()).min(out.len()));
        let (layouts, inertias, applied) = (&model.links[..end], &self.inertias[..end], &self.applied[..end]);
        let (twists, changes, impulses) =
            (&mut self.twists[..end], &mut self.changes[..end], &mut self.impulses[..end]);
        let (dofs, axes, direct) = (&model.dofs[..nv], &kinematics.axes[..nv], &self.direct[..nv]);
        let (before, after, out) = (&before[..padded], &after[..padded], &mut out[..padded]);
        let (mut first, rot) = (tree.links.start, &kinematics.bodies[tree.bodies.start].rot);
        if tree.is_floating {
            // A free joint shifts along the world's axes, and turns about the body's.
            let ([v, w], [new_v, new_w], zero) = (halves(before), halves(after), Vector3::zeros());
            let twist = Spatial { angular: apply(rot, &scaled(&(new_w + w), 0.5)), linear: scaled(&(new_v + v), 0.5) };
            let mut change = Spatial { angular: apply(rot, &(new_w - w)), linear: fall.linear + (new_v - v) };
            (twists[first], changes[first]) = (Spatial { angular: zero, ..twist }, Spatial { angular: zero, ..change });
            if let Some(d) = turning {
                change.linear += twist.linear.cross(&twist.angular) * d;
            }
            (twists[first + 1], changes[first + 1]) = (twist, change);
            impulses[first + 1] = own_impulse(&inertias[first + 1], &applied[first + 1], &twist, &change, durations);
            first += 2;
        }
        for index in first..end {
            let link = &layouts[index];
            let (carried, mut change) = link.parent.map_or((Spatial::zero(), fall), |at| (twists[at], changes[at]));
            let at = dofs[link.dofs.start].padded;
            let mut own = axes[link.dofs.start] * ((after[at] + before[at]) * 0.5);
            change += axes[link.dofs.start] * (after[at] - before[at]);
            for dof in link.dofs.start + 1..link.dofs.end {
                let at = dofs[dof].padded;
                own += axes[dof] * ((after[at] + before[at]) * 0.5);
                change += axes[dof] * (after[at] - before[at]);
            }
            if let (Some(d), Some(_)) = (turning, link.parent) {
                change += carried.cross_twist(&own) * d;
            }
            let twist = carried + own;
            (twists[index], changes[index]) = (twist, change);
            impulses[index] = match link.has_body {
                true => own_impulse(&inertias[index], &applied[index], &twist, &change, durations),
                false => Spatial::zero(),
            };
        }
        if let (Some(d), Some(drags)) = (duration, self.drags.get(tree.bodies.clone())) {
            for (drag, body) in drags.iter().zip(&model.bodies[tree.bodies.clone()]) {
                let (Some(drag), Some(link)) = (drag, body.link) else { continue };
                impulses[link] += drag.wrench(&twists[link]) * d;
            }
        }
        for index in (first..end).rev() {
            let (link, impulse) = (&layouts[index], impulses[index]);
            for dof in link.dofs.clone() {
                let at = dofs[dof].padded;
                out[at] = axes[dof].dot(&impulse) + direct[dof].impulse(before[at], after[at], duration);
            }
            if let Some(parent) = link.parent {
                impulses[parent] += impulse;
            }
        }
        if tree.is_floating {
            let impulse = impulses[first - 1];
            impulses[first - 2] = impulse;
            let (parts, direct) =
                ([impulse.linear, apply_transposed(rot, &impulse.angular)], &direct[tree.dofs.start..][..6]);
            (0..6).for_each(|at| out[at] = parts[at / 3][at % 3] + direct[at].impulse(before[at], after[at], duration));
        }
    }

    /// A tree's kinetic energy, from the twists in `kinematics`.
    pub fn kinetic_energy(&self, kinematics: &Kinematics<T>, tree: &Tree, qvel: &[T]) -> T {
        let of_links = tree.links.clone().map(|link| {
            let twist = &kinematics.twists[link];
            twist.dot(&self.inertias[link].times(twist))
        });
        let of_rotors = tree.dofs.clone().map(|dof| self.direct[dof].armature * qvel[dof] * qvel[dof]);
        of_links.chain(of_rotors).fold(T::zero(), |sum, twice| sum + twice) * 0.5
    }
}
