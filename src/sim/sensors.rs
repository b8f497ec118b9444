//! What each sensor reads, in MuJoCo's order, frame and sign.
//!
//! One that depends on force or acceleration is evaluated half-way through the last step, from that step's change of velocity,
//! its inputs and its impulses. That is its mean over the step, to the order of the integrator.

use nalgebra::Vector3;

use super::laws::Owner;
use super::read::{Instant, Reader};
use super::rows::{Duty, Stop};
use super::search::TOUCHING;
use super::stage::World;
use crate::collision::{Frame, Solid, cast};
use crate::dynamics::{Command, PlacedBody, Placement, Pose, Push, drift};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_transposed, column, dot, lift, values};
use crate::model::layout::Kind;
use crate::model::mechanism::{Line, Mount};
use crate::model::outputs::{Recent, Source};
use crate::model::sensor::{Object, Sense};

impl<T: Real> Reader<'_, T> {
    /// The length of the last step (s), if there was one.
    fn last_step(&self) -> Option<f64> {
        self.world.start.recent.first().map(|own| own.value()).filter(|length| *length > 0.0)
    }

    /// The mean force that an impulse of the last step stands for.
    fn rate(&self, impulse: T) -> T {
        impulse * self.last_step().map_or(0.0, f64::recip)
    }

    pub(super) fn go_back_half_a_step(&mut self) {
        let (world @ World { model, start, .. }, Some(h)) = (self.world, self.last_step()) else { return };
        model
            .trees
            .iter()
            .for_each(|tree| drift(model, tree, &mut self.stage.qpos, |dof| start.qvel[dof] * (-0.5 * h)));
        let changes = &start.recent[Recent::of(model).change];
        self.stage.qvel.iter_mut().zip(changes).for_each(|(velocity, &change)| *velocity -= change * 0.5);
        self.stage.set_clock(world, T::constant(-0.5 * h));
    }

    /// Every component of a sensor, and then zeros.
    #[inline(never)]
    pub(super) fn sense(&mut self, index: usize) -> [T; 4] {
        let World { model, start, .. } = self.world;
        let (sensor, layout) = (&model.blueprint.sensors[index], &model.sensors[index]);
        self.place(if sensor.sense.is_mean() { Instant::Midpoint } else { Instant::Present });
        let (object, number) = (&layout.object, |x: T| Vector3::new(x, T::zero(), T::zero()));
        let (pose, motion) = self.frame_of(object);
        let local = |own: Vector3<T>| apply_transposed(&pose.rot, &own);
        let (base, base_motion) =
            layout.reference.map_or((Pose::identity(), Spatial::zero()), |own| self.frame_of(&own));
        let relative = |own: Vector3<T>| apply_transposed(&base.rot, &own);
        let along_line = || self.stage.gauge(self.world).value_and_speed(object.line(model), &self.stage.qvel);
        let reading = match sensor.sense {
            Sense::Orientation => return base.quat.inverse().times(&pose.quat).to_array(),
            Sense::BallTurn => return Quat::read(&start.qpos[model.joints[object.index].qpos.clone()]).to_array(),
            Sense::BallSpin => Vector3::from_column_slice(&start.qvel[model.joints[object.index].dofs.clone()]),
            Sense::Position => relative(pose.pos - base.pos),
            Sense::Axis(axis) => relative(column(&pose.rot, usize::from(axis))),
            Sense::Velocity => relative(motion.linear - base_motion.velocity_at(&(pose.pos - base.pos))),
            Sense::Spin => relative(motion.angular - base_motion.angular),
            Sense::Velocimeter => local(motion.linear),
            Sense::Gyro => local(motion.angular),
            Sense::Magnetometer => local(lift(&sensor.field.unwrap_or_default().into())),
            Sense::Acceleration => self.felt_acceleration(object.body, &pose.pos),
            Sense::Accelerometer => local(self.felt_acceleration(object.body, &pose.pos)),
            Sense::SpinRate => self.twist_and_rate(object.body, &pose.pos)[1].angular,
            Sense::Force => local(self.wrench_on(object.body, &pose.pos).linear),
            Sense::Torque => local(self.wrench_on(object.body, &pose.pos).angular),
            Sense::Touch | Sense::LimitForce => number(self.rate(start.impulse_of(Source::Sensor { sensor: index }))),
            Sense::Rangefinder => number(self.range(object.body, &pose)),
            Sense::Length => number(along_line().0),
            Sense::Speed => number(along_line().1),
            Sense::Effort => number(self.effort(object)),
            Sense::LimitGap => number(self.at_limit(object.line(model), along_line())[0]),
            Sense::LimitSpeed => number(self.at_limit(object.line(model), along_line())[1]),
            Sense::SubtreeCenter => self.subtree(object.body)[0],
            Sense::SubtreeVelocity => self.subtree(object.body)[1],
            Sense::SubtreeMomentum => self.subtree(object.body)[2],
        };
        let cutoff = sensor.cutoff.filter(|_| !matches!(sensor.sense, Sense::Axis(_))).map(T::constant);
        [reading.x, reading.y, reading.z, T::zero()].map(|own| cutoff.map_or(own, |most| own.within(-most, most)))
    }

    /// The pose of a frame, and its twist about its own origin. Anything else is taken as the world.
    fn frame_of(&self, object: &Object) -> (Pose<T>, Spatial<T>) {
        let (World { model, params, .. }, body) = (self.world, &self.stage.kinematics.bodies[object.body]);
        let pos = match object.kind {
            Kind::Site => body.point(&lift(&model.sites[object.index].pos)),
            Kind::Geom => self.stage.frames[object.index].pos,
            _ if object.is_center => body.point(&params.bodies[object.body].center),
            _ => body.pos,
        };
        let quat = body.quat.times(&Quat::lift(&object.turn));
        (Pose { pos, quat, rot: quat.matrix() }, self.stage.kinematics.motion_at(model, object.body, &pos))
    }

    /// The twist that its joints give a body, and its spatial acceleration less gravity, both about a point of the world.
    fn twist_and_rate(&self, body: usize, point: &Vector3<T>) -> [Spatial<T>; 2] {
        let (World { model, params, start }, kinematics) = (self.world, &self.stage.kinematics);
        let mut rate = Spatial { angular: Vector3::zeros(), linear: -params.gravity };
        let (Some(last), Some(tree)) = (model.bodies[body].link, model.bodies[body].tree) else {
            return [Spatial::zero(), rate];
        };
        let changes = Recent::of(model).change.start;
        for index in std::iter::successors(Some(last), |&link| model.links[link].parent) {
            let link = &model.links[index];
            rate = link
                .dofs
                .clone()
                .fold(rate, |sum, dof| sum + kinematics.axes[dof] * self.rate(start.recent(changes + dof)));
            rate = link
                .parent
                .map_or(rate, |parent| rate + kinematics.twists[parent].cross_twist(&kinematics.twists[index]));
        }
        [kinematics.twists[last], rate].map(|own| own.about(&(point - kinematics.origin(&model.trees[tree]))))
    }

    /// The acceleration of a point of a body less gravity, in the world's axes.
    fn felt_acceleration(&self, body: usize, point: &Vector3<T>) -> Vector3<T> {
        let [twist, rate] = self.twist_and_rate(body, point);
        rate.linear + twist.angular.cross(&twist.linear)
    }

    /// What a body's parent puts on it, about a point: all that it and its descendants need, less their weight, their
    /// contacts, their equalities and the applied forces.
    fn wrench_on(&self, root: usize, point: &Vector3<T>) -> Spatial<T> {
        let World { model, params, start } = self.world;
        let (bodies, mut wrench) = (root..model.bodies[root].subtree_end, Spatial::zero());
        for body in bodies.clone() {
            let placed = PlacedBody::new(&params.bodies[body], &self.stage.kinematics.bodies[body], point);
            let ([twist, rate], inertia) = (self.twist_and_rate(body, point), placed.inertia());
            let first = Recent::of(model).applied.start + 6 * body;
            let applied = |part: usize| Vector3::from_fn(|axis, _| start.recent(first + 3 * part + axis));
            wrench += inertia.times(&rate) + twist.cross_wrench(&inertia.times(&twist))
                - placed.wrench(applied(0), applied(1));
        }
        for impulse in &start.impulses {
            let force = impulse.map(|own| self.rate(own));
            match force.source {
                Source::Pair(geoms) => {
                    let [first, second] = geoms.map(|geom| f64::from(bodies.contains(&model.geoms[geom].body)));
                    wrench += Spatial { angular: force.moment, linear: force.total }.acting_at(&-point)
                        * T::constant(first - second);
                }
                Source::Equality { equality, row } => {
                    self.stage.gauge(self.world).line(Line::Equality(equality, row), -force.normal, &mut |push| {
                        match push {
                            Push::Body(body, at, own) if bodies.contains(&body) => {
                                wrench += own.acting_at(&(at - point))
                            }
                            _ => {}
                        }
                    });
                }
                Source::Sensor { .. } => {}
            }
        }
        wrench
    }

    /// The force of an actuator, or the sum of those that act on a joint or a tendon.
    fn effort(&self, object: &Object) -> T {
        let (World { model, params, start }, gauge) = (self.world, self.stage.gauge(self.world));
        let force = |index: usize| {
            let (mut command, parts) = (Command::new(model, params, start, index), Recent::of(model));
            if self.last_step().is_some() {
                command.ctrl = start.recent[parts.ctrl][index];
                command.act = model.actuators[index].act.map_or(T::zero(), |act| start.recent[parts.act][act]);
            }
            let (length, speed) = gauge.value_and_speed(Line::Actuator(index), &self.stage.qvel);
            command.drive(model, self.last_step().unwrap_or(0.0)).force(length, speed)
        };
        let mut sum = T::zero();
        for (index, actuator) in model.actuators.iter().enumerate() {
            match (object.kind, actuator.mount) {
                (Kind::Actuator, _) if index == object.index => sum += force(index),
                (Kind::Tendon, Mount::Tendon(own)) if own == object.index => sum += force(index),
                (Kind::Joint, _) if actuator.dof.is_none_or(|dof| model.dofs[dof].joint == object.index) => {
                    let wanted = Some(model.joints[object.index].dofs.start);
                    gauge.measure(Line::Actuator(index), force(index), |dof, part| {
                        sum += if dof == wanted { part } else { T::zero() }
                    });
                }
                _ => {}
            }
        }
        sum
    }

    /// The gap of the limit that a line has reached, and how fast that opens; zeros if it is at none.
    fn at_limit(&self, line: Line, (length, speed): (T, T)) -> [T; 2] {
        let (model, owner) = (self.world.model, Owner::of(self.world, line));
        let has_stop = |stop: &Stop| match line {
            Line::Tendon(index) => model.blueprint.tendons[index].range.is_some(),
            _ => matches!((line, stop), (Line::Joint(_), _) | (_, Stop::Upper)),
        };
        let stops = Stop::BOTH.into_iter().filter(has_stop);
        let mut each = stops.map(|stop| [owner.gap(model, Duty::Limit(stop), length), speed * stop.sign()]);
        each.find(|[gap, _]| gap.value() <= TOUCHING).unwrap_or([T::zero(); 2])
    }

    /// The centre of mass of a body and its descendants, its velocity, and their angular momentum about it.
    pub(super) fn subtree(&self, root: usize) -> [Vector3<T>; 3] {
        let (World { model, params, .. }, kinematics) = (self.world, &self.stage.kinematics);
        let (origin, mut mass, mut moment, mut momentum) =
            (kinematics.bodies[root].pos, T::zero(), Vector3::zeros(), Spatial::zero());
        for body in root..model.bodies[root].subtree_end {
            let inertia = PlacedBody::new(&params.bodies[body], &kinematics.bodies[body], &origin).inertia();
            momentum += inertia.times(&kinematics.motion_at(model, body, &origin));
            (mass, moment) = (mass + inertia.mass, moment + inertia.moment);
        }
        let share = if mass.value() > 0.0 { mass.recip() } else { T::zero() };
        [origin + moment * share, momentum.linear * share, momentum.acting_at(&(-moment * share)).angular]
    }

    /// The distance along a site's z axis to the first visible geom of another body, or -1.
    fn range(&self, own_body: usize, site: &Pose<T>) -> T {
        let (World { model, params, .. }, direction) = (self.world, column(&site.rot, 2));
        let geoms = model.blueprint.bodies.iter().flat_map(|body| &body.geoms).enumerate();
        let hits = geoms.filter(|(geom, own)| own.rgba[3] > 0.0 && model.geoms[*geom].body != own_body).filter_map(
            |(geom, _)| {
                let frame = self.stage.frames[geom].values();
                Some((geom, cast(&Solid::new(model, params, geom, &frame), &values(&site.pos), &values(&direction))?))
            },
        );
        let Some((geom, (length, point))) = hits.min_by(|a, b| a.1.0.total_cmp(&b.1.0)) else {
            return T::constant(-1.0);
        };
        let (tip, frame) = (
            Frame { pos: site.pos + apply(&site.rot, &lift(&Vector3::ith(2, length))), ..Frame::unplaced() },
            &self.stage.frames[geom],
        );
        let moved = Frame::for_feature(model, [geom; 2], [&params.geoms[geom]; 2], [&tip, frame], &point.feature);
        let touch = point.feature.evaluate(&tip, moved.as_ref().map_or(frame, |both| &both[1]));
        // The gap is zero to first order, so the turning of the normal does not count.
        touch.gap / dot(&values(&touch.normal), &values(&direction)) + length
    }
}
