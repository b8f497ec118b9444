//! The scalar functions of position that limits, tendons, actuators and equalities act along.

use nalgebra::Vector3;

use super::Kinematics;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply_to_constant, dot, lift, norm};
use crate::model::mechanism::{Line, Mount, TieLayout};
use crate::model::{JointKind, Model, Params};

/// Measures lines at some positions, whose trees must be placed.
#[derive(Clone, Copy)]
pub(crate) struct Gauge<'a, T: Real> {
    pub model: &'a Model,
    pub params: &'a Params<T>,
    pub kinematics: &'a Kinematics<T>,
    pub qpos: &'a [T],
}

/// Receives the gradient of a line: its part for one velocity, or with none the rate that mocap bodies give it.
type Gradient<'a, T> = &'a mut dyn FnMut(Option<usize>, T);

impl<T: Real> Gauge<'_, T> {
    pub fn value(&self, line: Line) -> T {
        self.measure(line, T::one(), &mut |_, _| {})
    }

    /// The value of a line, and how fast it grows at `qvel`.
    pub fn value_and_speed(&self, line: Line, qvel: &[T]) -> (T, T) {
        let mut speed = T::zero();
        let value = self.measure(line, T::one(), &mut |dof, part| speed += dof.map_or(part, |dof| part * qvel[dof]));
        (value, speed)
    }

    /// The value of a line. Its gradient goes to `add` times `scale`, perhaps in several parts for one velocity.
    pub fn measure(&self, line: Line, scale: T, add: Gradient<T>) -> T {
        let model = self.model;
        match line {
            Line::Dof(dof) => {
                add(Some(dof), scale);
                T::zero()
            }
            Line::Joint(joint) => {
                add(Some(model.joints[joint].dofs.start), scale);
                self.qpos[model.joints[joint].qpos.start]
            }
            Line::Swing(joint) => {
                let turn = Quat::read(&self.qpos[model.joints[joint].qpos.start..]).log();
                let (angle, axis) = length_and_direction(&turn);
                model.joints[joint].dofs.clone().zip(&axis).for_each(|(dof, &part)| add(Some(dof), part * scale));
                angle
            }
            Line::Tendon(tendon) => self.tendon(tendon, scale, add),
            Line::Actuator(actuator) => {
                let gear = self.params.actuators[actuator].gear;
                self.transmission(actuator, scale * gear, add) * gear
            }
            Line::Equality(equality, row) => self.equality(&model.equalities[equality].tie, row, scale, add),
        }
    }

    /// Adds the power of a wrench at `point` of a body.
    fn push(&self, body: usize, point: &Vector3<T>, wrench: Spatial<T>, add: Gradient<T>) {
        let (model, kinematics) = (self.model, self.kinematics);
        if model.bodies[body].carrier.is_some() {
            add(None, kinematics.carried_at(model, body, point).dot(&wrench));
        }
        let Some(tree) = model.bodies[body].tree else { return };
        let arm = point - kinematics.origin(&model.trees[tree]);
        let about_origin = Spatial { angular: wrench.angular + arm.cross(&wrench.linear), linear: wrench.linear };
        for dof in std::iter::successors(model.last_dof(body), |&dof| model.dofs[dof].parent) {
            add(Some(dof), kinematics.axes[dof].dot(&about_origin));
        }
    }

    /// Adds the power of a wrench on the second of two points, and of its opposite on the first.
    fn pull(&self, bodies: [usize; 2], points: &[Vector3<T>; 2], wrench: Spatial<T>, add: Gradient<T>) {
        self.push(bodies[0], &points[0], Spatial { angular: -wrench.angular, linear: -wrench.linear }, add);
        self.push(bodies[1], &points[1], wrench, add);
    }

    fn point(&self, body: usize, local: &Vector3<f64>) -> Vector3<T> {
        self.kinematics.bodies[body].point(&lift(local))
    }

    fn tendon(&self, tendon: usize, scale: T, add: Gradient<T>) -> T {
        let (tendon, mut length) = (&self.model.tendons[tendon], T::zero());
        for &(joint, share) in &tendon.joints {
            length += self.measure(Line::Joint(joint), scale * share, add) * share;
        }
        for (sites, share) in &tendon.spans {
            let sites = sites.map(|site| &self.model.sites[site]);
            let points = sites.map(|site| self.point(site.body, &site.pos));
            let (span, direction) = length_and_direction(&(points[1] - points[0]));
            let force = Spatial { angular: Vector3::zeros(), linear: direction * (scale * *share) };
            self.pull(sites.map(|site| site.body), &points, force, add);
            length += span * *share;
        }
        length
    }

    /// An actuator's length before its gear. That of a free joint or a site is zero.
    fn transmission(&self, actuator: usize, scale: T, add: Gradient<T>) -> T {
        let (model, direction) = (self.model, &self.model.actuators[actuator].direction);
        let part = |first: usize| Vector3::from_column_slice(&direction[first..first + 3]);
        match model.actuators[actuator].mount {
            Mount::Tendon(tendon) => self.tendon(tendon, scale * direction[0], add) * direction[0],
            Mount::Joint(joint) => {
                let (joint, q) = (&model.joints[joint], &self.qpos[model.joints[joint].qpos.start..]);
                joint.dofs.clone().zip(direction).for_each(|(dof, &share)| add(Some(dof), scale * share));
                match joint.kind {
                    JointKind::Hinge | JointKind::Slide => q[0] * direction[0],
                    JointKind::Ball => dot(&Quat::read(q).log(), &lift(&part(0))),
                    JointKind::Free => T::zero(),
                }
            }
            Mount::Site(site) => {
                let site = &model.sites[site];
                let in_world = |first| {
                    apply_to_constant(&self.kinematics.bodies[site.body].rot, &(site.turn.matrix() * part(first)))
                };
                let wrench = Spatial { angular: in_world(3), linear: in_world(0) } * scale;
                self.push(site.body, &self.point(site.body, &site.pos), wrench, add);
                T::zero()
            }
        }
    }

    fn equality(&self, tie: &TieLayout, row: usize, scale: T, add: Gradient<T>) -> T {
        match tie {
            TieLayout::Frames { bodies, points, turns } => {
                let points = [0, 1].map(|side| self.point(bodies[side], &points[side]));
                let (along, zero) = (Vector3::ith(row % 3, scale), Vector3::zeros());
                let Some(turns) = turns.filter(|_| row >= 3) else {
                    self.pull(*bodies, &points, Spatial { angular: zero, linear: along }, add);
                    return points[1][row] - points[0][row];
                };
                self.pull(*bodies, &points, Spatial { angular: along, linear: zero }, add);
                let [a, b] =
                    [0, 1].map(|side| self.kinematics.bodies[bodies[side]].quat.times(&Quat::lift(&turns[side])));
                b.times(&a.inverse()).log()[row - 3]
            }
            TieLayout::Lines { first, second, polynomial } => {
                let x = second.map_or(T::zero(), |(line, written)| self.value(line) - written);
                let (mut wanted, mut slope) = (T::zero(), T::zero());
                for &coefficient in polynomial.iter().rev() {
                    (wanted, slope) = (wanted * x + coefficient, slope * x + wanted);
                }
                if let Some((line, _)) = second {
                    self.measure(*line, -slope * scale, add);
                }
                self.measure(first.0, scale, add) - first.1 - wanted
            }
        }
    }
}

/// The direction of a zero vector is taken as zero.
fn length_and_direction<T: Real>(v: &Vector3<T>) -> (T, Vector3<T>) {
    let length = norm(v);
    (length, if length.value() > 1e-14 { v * length.recip() } else { Vector3::zeros() })
}
