//! Poses and velocities of the bodies.

use nalgebra::{Matrix3, Vector3};

use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_to_constant, column, lift, scaled};
use crate::model::layout::{JointLayout, Tree};
use crate::model::state::Mocap;
use crate::model::{JointKind, Model, Params};

/// A frame in the world.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pose<T: Real> {
    pub pos: Vector3<T>,
    pub quat: Quat<T>,
    /// `world_from_body`, the matrix of `quat`.
    pub rot: Matrix3<T>,
}

impl<T: Real> Pose<T> {
    pub fn identity() -> Self {
        Self { pos: Vector3::zeros(), quat: Quat::identity(), rot: Matrix3::identity() }
    }

    #[inline(always)]
    fn turn(&mut self, by: &Quat<T>) {
        self.quat = self.quat.times(by);
        self.rot = self.quat.matrix();
    }

    /// A constant pose.
    pub fn lift(pose: &Pose<f64>) -> Self {
        Self { pos: lift(&pose.pos), quat: Quat::lift(&pose.quat), rot: pose.rot.map(T::constant) }
    }

    /// The same pose, with the derivatives of a small displacement along its own axes and about its own origin.
    pub fn nudged(pose: &Pose<f64>, twist: &Spatial<T>) -> Self {
        let mut pose = Self::lift(pose);
        pose.pos = pose.point(&twist.linear);
        pose.turn(&Quat { w: T::one(), v: scaled(&twist.angular, 0.5) });
        pose
    }

    /// A point of this frame, in the world.
    #[inline(always)]
    pub fn point(&self, local: &Vector3<T>) -> Vector3<T> {
        self.pos + apply(&self.rot, local)
    }
}

/// Where everything is, and how each velocity moves it.
#[derive(Clone, Debug)]
pub(crate) struct Kinematics<T: Real> {
    pub bodies: Vec<Pose<T>>,
    /// For each velocity, the twist that one unit of it gives everything behind it.
    pub axes: Vec<Spatial<T>>,
    /// For each link, as of the last [`update_twists`](Self::update_twists).
    pub twists: Vec<Spatial<T>>,
    /// For each mocap body, its twist about its own origin.
    pub carriers: Vec<Spatial<T>>,
}

impl<T: Real> Kinematics<T> {
    pub fn new(model: &Model) -> Self {
        Self {
            bodies: vec![Pose::identity(); model.bodies.len()],
            axes: vec![Spatial::zero(); model.nv()],
            twists: vec![Spatial::zero(); model.links.len()],
            carriers: vec![Spatial::zero(); model.mocaps.len()],
        }
    }

    /// The point that a tree's twists and wrenches are taken about.
    #[inline(always)]
    pub fn origin(&self, tree: &Tree) -> &Vector3<T> {
        &self.bodies[tree.bodies.start].pos
    }

    /// Places a body that is in no tree, `time` after the mocap bodies were as given.
    pub fn update_fixed(&mut self, model: &Model, params: &Params<T>, body: usize, mocaps: &[Mocap<T>], time: T) {
        let Some(index) = model.mocap(body) else {
            self.bodies[body] = self.before_joints(model, params, body);
            return;
        };
        (self.bodies[body], self.carriers[index]) = place_mocap(&mocaps[index], time);
    }

    #[inline(always)]
    fn before_joints(&self, model: &Model, params: &Params<T>, body: usize) -> Pose<T> {
        let layout = &model.bodies[body];
        let mut pose = self.bodies[layout.parent];
        pose.pos = pose.point(&params.bodies[body].place);
        if let Some(turn) = &params.bodies[body].orientation(layout) {
            pose.turn(turn);
        }
        pose
    }

    /// Places a tree's bodies and axes.
    #[inline(always)]
    pub fn update(&mut self, model: &Model, params: &Params<T>, tree: &Tree, qpos: &[T]) {
        for body in tree.bodies.clone() {
            let joints = &model.joints[model.bodies[body].joints.clone()];
            if let [joint @ JointLayout { kind: JointKind::Free, .. }] = joints {
                self.bodies[body] = place_free(&qpos[joint.qpos.clone()], &mut self.axes[joint.dofs.clone()]);
                continue;
            }
            let mut pose = self.before_joints(model, params, body);
            for (joint, own) in joints.iter().zip(&params.joints[model.bodies[body].joints.clone()]) {
                apply_joint(
                    joint,
                    own.reference(joint),
                    &qpos[joint.qpos.clone()],
                    &mut pose,
                    &mut self.axes[joint.dofs.clone()],
                );
            }
            self.bodies[body] = pose;
            // Only now is the root's origin known.
            let origin = *self.origin(tree);
            for joint in joints.iter().filter(|joint| joint.kind != JointKind::Slide) {
                for axis in &mut self.axes[joint.dofs.clone()] {
                    axis.linear = (axis.linear - origin).cross(&axis.angular);
                }
            }
        }
    }

    /// Finds the twist of each of a tree's links.
    pub fn update_twists(&mut self, model: &Model, tree: &Tree, qvel: &[T]) {
        let mut links = tree.links.clone();
        if tree.is_floating {
            let (v, rot) = (&qvel[tree.dofs.start..][..6], &self.bodies[tree.bodies.start].rot);
            let (linear, angular) = (Vector3::new(v[0], v[1], v[2]), apply(rot, &Vector3::new(v[3], v[4], v[5])));
            self.twists[links.start] = Spatial { angular: Vector3::zeros(), linear };
            self.twists[links.start + 1] = Spatial { angular, linear };
            links.start += 2;
        }
        for index in links {
            let link = &model.links[index];
            let inherited = if let Some(parent) = link.parent { self.twists[parent] } else { Spatial::zero() };
            self.twists[index] = link.dofs.clone().fold(inherited, |sum, dof| sum + self.axes[dof] * qvel[dof]);
        }
    }

    /// A body's spin, and the velocity of the point of it that is at `point` in the world.
    #[inline(always)]
    pub fn motion_at(&self, model: &Model, body: usize, point: &Vector3<T>) -> Spatial<T> {
        let layout = &model.bodies[body];
        let mut own = Spatial::zero();
        if let (Some(link), Some(tree)) = (layout.link, layout.tree) {
            let (twist, arm) = (&self.twists[link], point - self.origin(&model.trees[tree]));
            own = Spatial { angular: twist.angular, linear: twist.velocity_at(&arm) };
        }
        if layout.carrier.is_some() { own + self.carried_at(model, body, point) } else { own }
    }

    /// The part of that motion which comes from a mocap body.
    #[inline(never)]
    pub fn carried_at(&self, model: &Model, body: usize, point: &Vector3<T>) -> Spatial<T> {
        model.bodies[body].carrier.map_or_else(Spatial::zero, |index| {
            let (twist, origin) = (&self.carriers[index], &self.bodies[model.mocaps[index]].pos);
            Spatial { angular: twist.angular, linear: twist.velocity_at(&(point - origin)) }
        })
    }
}

/// The pose of a mocap body after `time`, and its twist about its own origin.
pub(crate) fn place_mocap<T: Real>(mocap: &Mocap<T>, time: T) -> (Pose<T>, Spatial<T>) {
    let ((pos, quat), [x, y, z, spin @ ..]) = (mocap.after(time), mocap.velocity);
    let rot = quat.matrix();
    (Pose { pos, quat, rot }, Spatial { angular: apply(&rot, &spin.into()), linear: Vector3::new(x, y, z) })
}

#[inline(always)]
fn place_free<T: Real>(q: &[T], axes: &mut [Spatial<T>]) -> Pose<T> {
    let quat = Quat::read(&q[3..]);
    let pose = Pose { pos: Vector3::new(q[0], q[1], q[2]), quat, rot: quat.matrix() };
    for i in 0..3 {
        axes[i] = Spatial { angular: Vector3::zeros(), linear: Vector3::ith(i, T::one()) };
        axes[i + 3] = Spatial { angular: column(&pose.rot, i), linear: Vector3::zeros() };
    }
    pose
}

/// Moves `pose` through a joint. A turning axis is left with its anchor, in the world, as its linear part.
#[inline(always)]
fn apply_joint<T: Real>(joint: &JointLayout, reference: T, q: &[T], pose: &mut Pose<T>, axes: &mut [Spatial<T>]) {
    if joint.kind == JointKind::Slide {
        let axis = apply_to_constant(&pose.rot, &joint.axis);
        axes[0] = Spatial { angular: Vector3::zeros(), linear: axis };
        pose.pos += axis * (q[0] - reference);
        return;
    }
    let anchor = joint.anchor.map_or(pose.pos, |local| pose.pos + apply_to_constant(&pose.rot, &local));
    if joint.kind == JointKind::Hinge {
        axes[0] = Spatial { angular: apply_to_constant(&pose.rot, &joint.axis), linear: anchor };
        let (sin, cos) = ((q[0] - reference) * 0.5).sin_cos();
        pose.turn(&Quat { w: cos, v: lift::<T>(&joint.axis) * sin });
    } else {
        pose.turn(&Quat::read(q));
        for (i, axis) in axes.iter_mut().enumerate() {
            *axis = Spatial { angular: column(&pose.rot, i), linear: anchor };
        }
    }
    if let Some(local) = &joint.anchor {
        pose.pos = anchor - apply_to_constant(&pose.rot, local);
    }
}

/// Moves a tree's positions by `displacement(dof)`. Rotations turn about their own axes.
#[inline]
pub(crate) fn drift<T: Real>(model: &Model, tree: &Tree, qpos: &mut [T], displacement: impl Fn(usize) -> T) {
    for joint in &model.joints[tree.joints.clone()] {
        let (q, first) = (&mut qpos[joint.qpos.clone()], joint.dofs.start);
        let straight = match joint.kind {
            JointKind::Free => 3,
            JointKind::Ball => 0,
            JointKind::Hinge | JointKind::Slide => 1,
        };
        for (i, coordinate) in q[..straight].iter_mut().enumerate() {
            *coordinate += displacement(first + i);
        }
        if q.len() > 1 {
            let along = |i: usize| displacement(first + straight + i);
            let turned = Quat::read(&q[straight..]).times(&Quat::exp(&Vector3::new(along(0), along(1), along(2))));
            // One Newton step towards unit length removes the rounding.
            let scale = turned.norm_squared() * -0.5 + 1.5;
            Quat { w: turned.w * scale, v: turned.v * scale }.write(&mut q[straight..]);
        }
    }
}
