//! Reads quantities from parameters and a state.

use std::any::TypeId;
use std::ops::Range;

use nalgebra::Vector3;

use super::Workspace;
use super::stage::{Stage, World};
use crate::collision::{Broadphase, Feature, Frame as GeomFrame, Point, Solid, Touch, collide, nearest};
use crate::dynamics::{Command, potential_energy};
use crate::error::{Result, input_error};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::vector::{apply_transposed, lift};
use crate::model::mechanism::Line;
use crate::model::quantity::{ActuatorField, BodyField, Frame, GeomField, JointField, Motion, PairField, Target};
use crate::model::surface::Property;
use crate::model::{Model, Params, Quantity, State};

/// The values of some quantities. They have the same bits in every scalar.
pub fn read<T: Real>(
    model: &Model,
    params: &Params<T>,
    state: &State<T>,
    work: &mut Workspace<T>,
    quantities: &[Quantity],
) -> Result<Vec<T>> {
    work.check(model, params, state)?;
    let mut reader = Reader::new(World { model, params, start: state }, &mut work.stage);
    let mut values = reader.read_all(quantities)?;
    if reader.has_computed && TypeId::of::<T>() != TypeId::of::<f64>() {
        let (params, state) = (params.cast(), state.cast());
        let mut plain = Reader::new(World { model, params: &params, start: &state }, &mut work.shadow.stage);
        values.iter_mut().zip(plain.read_all(quantities)?).for_each(|(own, value)| *own = own.with_value(value));
    }
    Ok(values)
}

/// When the bodies are placed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Instant {
    Present,
    /// Half-way through the last step, at its mean velocity.
    Midpoint,
}

/// Reads from one state, placing its bodies only as needed.
pub(super) struct Reader<'a, T: Real> {
    pub world: World<'a, T>,
    pub stage: &'a mut Stage<T>,
    placed: Option<Instant>,
    /// Whether some value came from arithmetic, whose last bit may depend on the scalar.
    has_computed: bool,
    /// The sensor that was read last, with all its components.
    sensed: Option<(usize, [T; 4])>,
}

impl<'a, T: Real> Reader<'a, T> {
    pub fn new(world: World<'a, T>, stage: &'a mut Stage<T>) -> Self {
        Self { world, stage, placed: None, has_computed: false, sensed: None }
    }

    /// The stage, with every tree placed.
    pub fn placed(&mut self) -> &mut Stage<T> {
        self.place(Instant::Present);
        self.stage
    }

    pub fn place(&mut self, instant: Instant) {
        self.has_computed = true;
        if self.placed.replace(instant) != Some(instant) {
            self.stage.begin(self.world);
            if instant == Instant::Midpoint {
                self.go_back_half_a_step();
            }
            (0..self.world.model.trees.len()).for_each(|tree| self.stage.place_moving(self.world, tree));
        }
    }

    /// Reads the means last, so that the bodies are placed at most twice.
    fn read_all(&mut self, quantities: &[Quantity]) -> Result<Vec<T>> {
        let mut values = vec![T::zero(); quantities.len()];
        for are_means in [false, true] {
            for (value, quantity) in values.iter_mut().zip(quantities).filter(|own| own.1.is_mean() == are_means) {
                *value = self.read(quantity)?;
            }
        }
        Ok(values)
    }

    pub fn read(&mut self, quantity: &Quantity) -> Result<T> {
        let world @ World { model, params, start: state } = self.world;
        quantity.check_model(model)?;
        Ok(match &quantity.target {
            Target::Frame(frame, motion) => self.motion(*frame, *motion),
            Target::Applied(body, part, axis) => state.applied[*body][*part][*axis],
            Target::Body(body, field) => {
                let own = &params.bodies[*body];
                match *field {
                    BodyField::Mass => own.mass,
                    BodyField::Center(axis) => own.center[axis],
                    BodyField::Inertia(row, column) => own.inertia[(row, column)],
                    BodyField::MassScale => own.mass_scale,
                    BodyField::Place(axis) => own.place[axis],
                    BodyField::Turn(axis) => own.turn.map_or(T::zero(), |turn| turn[axis]),
                }
            }
            Target::Centroid(body, axis) => {
                self.placed();
                self.subtree(*body)[0][*axis]
            }
            Target::Joint(index, field) => {
                let (joint, own) = (&model.joints[*index], &params.joints[*index]);
                match *field {
                    JointField::Position => state.qpos[joint.qpos.start],
                    JointField::Rotation(axis) => self.rotation(&Quat::read(&state.qpos[joint.qpos.clone()]))[axis],
                    JointField::Velocity(axis) => state.qvel[joint.dofs.start + axis],
                    JointField::Tau => state.tau[joint.dofs.start],
                    field => own.get(joint, field),
                }
            }
            Target::Actuator(index, field) => {
                let own = &params.actuators[*index];
                match field {
                    ActuatorField::Control => state.ctrl[*index],
                    ActuatorField::Activation => model.actuators[*index].act.map_or(T::zero(), |act| state.act[act]),
                    ActuatorField::Gear => own.gear,
                    ActuatorField::Kp => own.kp,
                    ActuatorField::Kv => own.kv,
                    ActuatorField::ForceLimit => own.force_limit.unwrap_or(T::constant(f64::INFINITY)),
                    ActuatorField::TimeConstant => own.lag(&model.blueprint.actuators[*index]).unwrap_or(T::zero()),
                    ActuatorField::Force => {
                        let (length, speed) =
                            self.placed().gauge(world).value_and_speed(Line::Actuator(*index), &state.qvel);
                        Command::new(model, params, state, *index).drive(model, 0.0).force(length, speed)
                    }
                }
            }
            Target::TendonLength(tendon) => self.placed().gauge(world).value(Line::Tendon(*tendon)),
            Target::Tendon(index, field) => *params.tendon(model, *index).slot(*field),
            Target::Geoms(geoms, field) => {
                let own = &params.geoms[geoms.start];
                match *field {
                    GeomField::Radius => own.size.x,
                    GeomField::HalfLength => own.size.y,
                    GeomField::HalfSize(axis) => own.size[axis],
                    GeomField::Concave => T::constant(f64::from(own.concave)),
                    GeomField::Rounding => own.rounding.as_ref().map_or(T::zero(), |own| own.radius),
                    GeomField::Scale => own.scale,
                    GeomField::Shift(axis) => own.shift[axis],
                }
            }
            Target::Surface(scope, property) => params.surfaces.get(model, *property, scope),
            Target::Between(first, second, PairField::Distance) => {
                self.nearest(first, second).map_err(|error| error.at(format_args!("`{quantity}`")))?.1.gap
            }
            Target::Between(first, second, field) => self.force(first, second, *field),
            Target::Sensor(index, _, component) => {
                let known = self.sensed.filter(|(known, _)| known == index);
                let sensed = known.unwrap_or_else(|| (*index, self.sense(*index)));
                self.sensed.insert(sensed).1[*component]
            }
            Target::Gravity(axis) => params.gravity[*axis],
            Target::Timestep => T::constant(params.timestep),
            Target::SolverTolerance => T::constant(params.solver.tolerance),
            Target::SolverIterations => T::constant(params.solver.iterations as f64),
            Target::KineticEnergy => self.kinetic_energy(),
            Target::Energy => {
                let moving = self.kinetic_energy() + self.contact_energy();
                moving + potential_energy(&self.stage.gauge(world))
            }
        })
    }

    fn rotation(&mut self, quat: &Quat<T>) -> Vector3<T> {
        self.has_computed = true;
        quat.log()
    }

    fn motion(&mut self, frame: Frame, motion: Motion) -> T {
        let World { model, start: state, .. } = self.world;
        let (body, site) = match frame {
            Frame::Body(body) => (body, None),
            Frame::Site(site) => (model.sites[site].body, Some(&model.sites[site])),
        };
        if let (Some(joint), None) = (model.free_joint(body), site) {
            let (q, v) = (&state.qpos[joint.qpos.clone()], &state.qvel[joint.dofs.clone()]);
            return match motion {
                Motion::Position(axis) => q[axis],
                Motion::Quaternion(part) => q[3 + part],
                Motion::Rotation(axis) => self.rotation(&Quat::read(&q[3..]))[axis],
                Motion::Velocity(axis) => v[axis],
                Motion::Spin(axis) => v[3 + axis],
            };
        }
        let kinematics = &self.placed().kinematics;
        let pose = &kinematics.bodies[body];
        let pos = site.map_or(pose.pos, |site| pose.point(&lift(&site.pos)));
        let quat = site.map_or(pose.quat, |site| pose.quat.times(&Quat::lift(&site.turn)));
        match motion {
            Motion::Position(axis) => pos[axis],
            Motion::Quaternion(part) => quat.to_array()[part],
            Motion::Rotation(axis) => quat.log()[axis],
            Motion::Velocity(axis) => kinematics.motion_at(model, body, &pos).linear[axis],
            Motion::Spin(axis) => {
                apply_transposed(&quat.matrix(), &kinematics.motion_at(model, body, &pos).angular)[axis]
            }
        }
    }

    /// Where the closest geoms of two sets are closest.
    pub fn nearest(&mut self, first: &Range<usize>, second: &Range<usize>) -> Result<([usize; 2], Touch<T>)> {
        let (world @ World { model, params, .. }, frames) = (self.world, &self.placed().frames);
        let pairs = first.clone().flat_map(|a| second.clone().map(move |b| [a, b])).filter(|[a, b]| a != b);
        let found = pairs.filter_map(|geoms| {
            let plain = geoms.map(|geom| frames[geom].values());
            let [a, b] = [0, 1].map(|side| Solid::new(model, params, geoms[side], &plain[side]));
            Some((geoms, nearest(&a, &b)?))
        });
        let ([a, b], point) = found
            .min_by(|(_, a), (_, b)| a.touch.gap.total_cmp(&b.touch.gap))
            .ok_or_else(|| input_error!("there is no distance between these two shapes"))?;
        Ok(([a, b], world.with_frames(frames, [a, b], &point.feature, Feature::evaluate)))
    }

    fn force(&mut self, first: &Range<usize>, second: &Range<usize>, field: PairField) -> T {
        let mut sum = T::zero();
        for pair in &self.world.start.impulses {
            let Some([a, b]) = &pair.geoms() else { break };
            let forward = first.contains(a) && second.contains(b);
            if forward || first.contains(b) && second.contains(a) {
                sum += match field {
                    PairField::Force(axis) => pair.total[axis] * if forward { 1.0 } else { -1.0 },
                    _ => pair.normal,
                };
            }
        }
        sum * (1.0 / self.world.params.timestep)
    }

    fn kinetic_energy(&mut self) -> T {
        let World { model, params, start } = self.world;
        let Stage { forces, kinematics, .. } = self.placed();
        model.trees.iter().fold(T::zero(), |sum, tree| {
            forces.load(model, params, start, kinematics, tree, &start.qpos);
            sum + forces.kinetic_energy(kinematics, tree, &start.qvel)
        })
    }

    /// The points of every pair that may touch, whose gap is at most `margin`.
    pub fn contacts(&mut self, margin: f64) -> Vec<([usize; 2], Point)> {
        let World { model, params, .. } = self.world;
        let frames: Vec<GeomFrame<f64>> = self.placed().frames.iter().map(GeomFrame::values).collect();
        let (mut pairs, mut points, mut contacts) = (Vec::new(), Vec::new(), Vec::new());
        Broadphase::default().find(model, &frames, |_| margin, &mut pairs);
        for [a, b] in pairs {
            let [first, second] = [a, b].map(|geom| Solid::new(model, params, geom, &frames[geom]));
            collide(&first, &second, margin, &mut points);
            contacts.extend(points.drain(..).map(|point| ([a, b], point)));
        }
        contacts
    }

    /// What compliant contacts store.
    fn contact_energy(&mut self) -> T {
        let World { model, params, .. } = self.world;
        if !params.surfaces.is_used(Property::ContactStiffness) {
            return T::zero();
        }
        self.contacts(0.0).iter().fold(T::zero(), |sum, &([a, b], point)| {
            let gap = self.world.with_frames(&self.stage.frames, [a, b], &point.feature, Feature::evaluate).gap;
            sum + params.surfaces.of_pair(model, Property::ContactStiffness, a, b) * gap * gap * 0.5
        })
    }
}
