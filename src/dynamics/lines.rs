//! The scalar functions of position that limits, tendons, actuators and equalities act along.

use nalgebra::Vector3;

use super::Kinematics;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply_to_constant, dot, lift, norm};
use crate::model::mechanism::{Line, Mount, TieLayout};
use crate::model::{JointKind, Model, Params};

/// One part of the gradient of a line: what a tension in it pushes on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Push<T: Real> {
    Dof(usize, T),
    /// A body, a point in the world, and the wrench at that point.
    Body(usize, Vector3<T>, Spatial<T>),
}

impl<T: Real> Push<T> {
    /// Whether both are on the same velocity, or on the same body.
    pub fn is_on_same(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Dof(a, _), Self::Dof(b, _)) | (Self::Body(a, ..), Self::Body(b, ..)) if a == b)
    }
}

type Pushes<'a, T> = &'a mut dyn FnMut(Push<T>);

/// All that a line may read, and the lines themselves. A line reads only the joints and bodies that it pushes on.
pub(crate) trait Placement<T: Real> {
    fn model(&self) -> &Model;

    /// An entry of `qpos`.
    fn coordinate(&self, index: usize) -> T;

    /// A point of a body, in the world.
    fn point(&self, body: usize, local: &Vector3<f64>) -> Vector3<T>;

    fn orientation(&self, body: usize) -> Quat<T>;

    fn gear(&self, actuator: usize) -> T;

    /// The value of a line. What a tension of `scale` in it pushes on goes to `add`.
    #[inline]
    fn line(&self, line: Line, scale: T, add: Pushes<T>) -> T {
        let model = self.model();
        match line {
            Line::Dof(dof) => {
                add(Push::Dof(dof, scale));
                T::zero()
            }
            Line::Joint(joint) => coordinate(self, joint, scale, add),
            Line::Swing(joint) => {
                let (angle, axis) = length_and_direction(&turn(self, joint));
                model.joints[joint].dofs.clone().zip(&axis).for_each(|(dof, &part)| add(Push::Dof(dof, part * scale)));
                angle
            }
            Line::Tendon(index) => tendon(self, index, scale, add),
            Line::Actuator(actuator) => {
                let gear = self.gear(actuator);
                transmission(self, actuator, scale * gear, add) * gear
            }
            Line::Equality(index, row) => equality(self, &model.equalities[index].tie, row, scale, add),
        }
    }
}

/// Measures lines at some positions, whose trees must be placed.
#[derive(Clone, Copy)]
pub(crate) struct Gauge<'a, T: Real> {
    pub model: &'a Model,
    pub params: &'a Params<T>,
    pub kinematics: &'a Kinematics<T>,
    pub qpos: &'a [T],
}

impl<T: Real> Placement<T> for Gauge<'_, T> {
    fn model(&self) -> &Model {
        self.model
    }

    fn coordinate(&self, index: usize) -> T {
        self.qpos[index]
    }

    fn point(&self, body: usize, local: &Vector3<f64>) -> Vector3<T> {
        self.kinematics.bodies[body].point(&lift(local))
    }

    fn orientation(&self, body: usize) -> Quat<T> {
        self.kinematics.bodies[body].quat
    }

    fn gear(&self, actuator: usize) -> T {
        self.params.actuators[actuator].gear
    }
}

impl<T: Real> Gauge<'_, T> {
    pub fn value(&self, line: Line) -> T {
        self.line(line, T::one(), &mut |_| {})
    }

    /// The value of a line, and how fast it grows at `qvel`.
    pub fn value_and_speed(&self, line: Line, qvel: &[T]) -> (T, T) {
        let mut speed = T::zero();
        let value = self.measure(line, T::one(), |dof, part| speed += dof.map_or(part, |dof| part * qvel[dof]));
        (value, speed)
    }

    /// The value of a line. Its gradient goes to `add` times `scale`, perhaps in several parts for one velocity. A part
    /// with no velocity is the rate that mocap bodies give it.
    #[inline]
    pub fn measure(&self, line: Line, scale: T, mut add: impl FnMut(Option<usize>, T)) -> T {
        let (model, kinematics) = (self.model, self.kinematics);
        self.line(line, scale, &mut |push| match push {
            Push::Dof(dof, part) => add(Some(dof), part),
            Push::Body(body, point, wrench) => {
                if model.bodies[body].carrier.is_some() {
                    add(None, kinematics.carried_at(model, body, &point).dot(&wrench));
                }
                let Some(tree) = model.bodies[body].tree else { return };
                let about_origin = wrench.acting_at(&(point - kinematics.origin(&model.trees[tree])));
                for dof in std::iter::successors(model.last_dof(body), |&dof| model.dofs[dof].parent) {
                    add(Some(dof), kinematics.axes[dof].dot(&about_origin));
                }
            }
        })
    }
}

/// The coordinate of a hinge or slide.
fn coordinate<T: Real>(at: &(impl Placement<T> + ?Sized), joint: usize, scale: T, add: Pushes<T>) -> T {
    let joint = &at.model().joints[joint];
    add(Push::Dof(joint.dofs.start, scale));
    at.coordinate(joint.qpos.start)
}

/// The rotation vector of a ball joint.
fn turn<T: Real>(at: &(impl Placement<T> + ?Sized), joint: usize) -> Vector3<T> {
    let first = at.model().joints[joint].qpos.start;
    Quat::read(&[0, 1, 2, 3].map(|k| at.coordinate(first + k))).log()
}

/// Adds a wrench on the second of two points, and its opposite on the first.
fn pull<T: Real>(bodies: [usize; 2], points: &[Vector3<T>; 2], wrench: Spatial<T>, add: Pushes<T>) {
    add(Push::Body(bodies[0], points[0], Spatial { angular: -wrench.angular, linear: -wrench.linear }));
    add(Push::Body(bodies[1], points[1], wrench));
}

fn tendon<T: Real>(at: &(impl Placement<T> + ?Sized), index: usize, scale: T, add: Pushes<T>) -> T {
    let (tendon, mut length) = (&at.model().tendons[index], T::zero());
    for &(joint, share) in &tendon.joints {
        length += coordinate(at, joint, scale * share, add) * share;
    }
    for (sites, share) in &tendon.spans {
        let sites = sites.map(|site| &at.model().sites[site]);
        let points = sites.map(|site| at.point(site.body, &site.pos));
        let (span, direction) = length_and_direction(&(points[1] - points[0]));
        let force = Spatial { angular: Vector3::zeros(), linear: direction * (scale * *share) };
        pull(sites.map(|site| site.body), &points, force, add);
        length += span * *share;
    }
    length
}

/// An actuator's length before its gear. That of a free joint or a site is zero.
fn transmission<T: Real>(at: &(impl Placement<T> + ?Sized), actuator: usize, scale: T, add: Pushes<T>) -> T {
    let (model, direction) = (at.model(), &at.model().actuators[actuator].direction);
    let part = |first: usize| Vector3::from_column_slice(&direction[first..first + 3]);
    match model.actuators[actuator].mount {
        Mount::Tendon(index) => tendon(at, index, scale * direction[0], add) * direction[0],
        Mount::Joint(index) => {
            let joint = &model.joints[index];
            joint.dofs.clone().zip(direction).for_each(|(dof, &share)| add(Push::Dof(dof, scale * share)));
            match joint.kind {
                JointKind::Hinge | JointKind::Slide => at.coordinate(joint.qpos.start) * direction[0],
                JointKind::Ball => dot(&turn(at, index), &lift(&part(0))),
                JointKind::Free => T::zero(),
            }
        }
        Mount::Site(site) => {
            let site = &model.sites[site];
            let rot = at.orientation(site.body).matrix();
            let in_world = |first| apply_to_constant(&rot, &(site.turn.matrix() * part(first)));
            let wrench = Spatial { angular: in_world(3), linear: in_world(0) } * scale;
            add(Push::Body(site.body, at.point(site.body, &site.pos), wrench));
            T::zero()
        }
    }
}

fn equality<T: Real>(at: &(impl Placement<T> + ?Sized), tie: &TieLayout, row: usize, scale: T, add: Pushes<T>) -> T {
    match tie {
        TieLayout::Frames { bodies, points, turns } => {
            let points = [0, 1].map(|side| at.point(bodies[side], &points[side]));
            let (along, zero) = (Vector3::ith(row % 3, scale), Vector3::zeros());
            let Some(turns) = turns.filter(|_| row >= 3) else {
                pull(*bodies, &points, Spatial { angular: zero, linear: along }, add);
                return points[1][row] - points[0][row];
            };
            pull(*bodies, &points, Spatial { angular: along, linear: zero }, add);
            let [a, b] = [0, 1].map(|side| at.orientation(bodies[side]).times(&Quat::lift(&turns[side])));
            b.times(&a.inverse()).log()[row - 3]
        }
        TieLayout::Lines { first, second, polynomial } => {
            let x = second.map_or(T::zero(), |(line, written)| at.line(line, T::one(), &mut |_| {}) - written);
            let (mut wanted, mut slope) = (T::zero(), T::zero());
            for &coefficient in polynomial.iter().rev() {
                (wanted, slope) = (wanted * x + coefficient, slope * x + wanted);
            }
            if let Some((line, _)) = second {
                at.line(*line, -slope * scale, add);
            }
            at.line(first.0, scale, add) - first.1 - wanted
        }
    }
}

/// The direction of a zero vector is taken as zero.
fn length_and_direction<T: Real>(v: &Vector3<T>) -> (T, Vector3<T>) {
    let length = norm(v);
    (length, if length.value() > 1e-14 { v * length.recip() } else { Vector3::zeros() })
}
