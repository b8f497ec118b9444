//! Sets quantities, and moves them for derivatives.

use std::ops::Range;

use nalgebra::Vector3;

use super::step::check_parts;
use crate::error::{Result, input_error};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::vector::dot;
use crate::model::layout::Kind;
use crate::model::quantity::{
    ActuatorField, BodyField, Frame, GeomField, JointField, Motion, Role, Target, TendonField,
};
use crate::model::rounding::Rounding;
use crate::model::state::{Mocap, normalize_quaternion};
use crate::model::surface::{Scope, Source};
use crate::model::{Model, Params, Quantity, State};

/// The change of a mocap body's pose (m), or of its velocity (m/s or rad/s), above which the next step takes the
/// state as a new start. What rests on it is then hit, where a steady contact would spring off.
const MOCAP_LEAP: f64 = 1e-9;
const MOCAP_JOLT: f64 = 0.02;

/// Sets quantities together.
///
/// The components of a rotation vector are gathered first, and quaternions are normalised last. After a position
/// or velocity is set, the next step takes the state as a new start. If a value is refused, nothing changes.
pub fn assign<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    values: &[(Quantity, T)],
) -> Result<()> {
    assign_from(model, params, state, values, Source::Option)
}

/// As [`assign`], for contact properties that come from `source`.
pub(crate) fn assign_from<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    values: &[(Quantity, T)],
    source: Source,
) -> Result<()> {
    check_parts(model, params, state)?;
    for (quantity, value) in values {
        quantity.check_model(model)?;
        quantity
            .check_value(model, if value.is_all_finite() { value.value() } else { value.value() * f64::INFINITY })?;
    }
    let is_related = |(own, _): &(Quantity, T)| {
        matches!(own.target, Target::Surface(..) | Target::Geoms(..))
            || matches!(own.target, Target::Joint(..)) && own.role(model) == Role::Parameter
    };
    if values.iter().any(is_related) {
        with_values(model, params, values, source).check_relations(model)?;
    }
    write(model, params, state, values, Some(source))?;
    state.memory.settled &= values.iter().all(|(quantity, _)| quantity.role(model) != Role::State);
    Ok(())
}

/// A copy of the parameters with those among `values` set, and nothing checked.
pub(crate) fn with_values<T: Real>(
    model: &Model,
    params: &Params<T>,
    values: &[(Quantity, T)],
    source: Source,
) -> Params<T> {
    let mut params = params.clone();
    values
        .iter()
        .for_each(|(quantity, value)| write_parameter(model, &mut params, &quantity.target, *value, Some(source)));
    params
}

/// Adds an amount to each quantity, with no check of its domain.
///
/// A dual zero seeds a derivative, and a small `f64` makes a finite difference. A bare contact property shifts
/// every pair equally. The contact memory is kept, so the next step is the one that would have followed.
pub fn perturb<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    amounts: &[(Quantity, T)],
) -> Result<()> {
    check_parts(model, params, state)?;
    for (quantity, _) in amounts {
        quantity.check_model(model)?;
        quantity.check_variable(model)?;
        if let Target::Tendon(index, field) = quantity.target {
            let ([is_slack, is_sprung], [short, long]) =
                (params.tendon_parts(model, index), model.tendons[index].spring_lengths);
            if !(if field != TendonField::Damping && short < long { is_slack } else { is_sprung }) {
                return Err(input_error!(
                    "the tendon of `{quantity}` has no such spring or damper; set it first, to 0 if need be"
                ));
            }
        }
    }
    write(model, params, state, amounts, None)
}

/// Sets values that come from `source`, or adds them if there is none.
fn write<T: Real>(
    model: &Model,
    params: &mut Params<T>,
    state: &mut State<T>,
    values: &[(Quantity, T)],
    source: Option<Source>,
) -> Result<()> {
    let put = |slot: &mut T, value: T| *slot = if source.is_some() { value } else { *slot + value };
    let slots = values.iter().filter_map(|(quantity, value)| Some((position_slot(model, &quantity.target)?, *value)));
    let mut qpos = slots.clone().next().map(|_| moved_positions(&state.qpos, slots, put));
    qpos.iter_mut().try_for_each(|qpos| model.normalize_quaternions(qpos))?;
    if !state.mocaps.is_empty() {
        let mocaps = moved_mocaps(model, &state.mocaps, values, put)?;
        state.memory.settled &=
            source.is_none() || state.mocaps.iter().zip(&mocaps).all(|(old, new)| is_smooth(old, new));
        state.mocaps = mocaps;
    }
    if let Some(qpos) = qpos {
        state.qpos = qpos;
    }
    // What follows another parameter parts from it only once that has moved.
    let (leaders, followers) =
        [false, true].map(|wanted| values.iter().filter(move |(own, _)| own.target.is_follower() == wanted)).into();
    for (quantity, value) in Iterator::chain(leaders, followers) {
        let put = |slot: &mut T| put(slot, *value);
        match quantity.target {
            Target::Frame(Frame::Body(body), motion) => match (model.free_joint(body), motion) {
                (Some(joint), Motion::Velocity(axis)) => put(&mut state.qvel[joint.dofs.start + axis]),
                (Some(joint), Motion::Spin(axis)) => put(&mut state.qvel[joint.dofs.start + 3 + axis]),
                _ => {}
            },
            Target::Joint(joint, JointField::Velocity(axis)) => {
                put(&mut state.qvel[model.joints[joint].dofs.start + axis])
            }
            Target::Actuator(index, ActuatorField::Activation) => {
                model.actuators[index].act.into_iter().for_each(|act| put(&mut state.act[act]))
            }
            _ if quantity.is_held_input() => put(state.input_mut(model, &quantity.target)),
            _ => write_parameter(model, params, &quantity.target, *value, source),
        }
    }
    Ok(())
}

/// The same for one parameter or setting. Any other target is left alone.
fn write_parameter<T: Real>(model: &Model, params: &mut Params<T>, target: &Target, value: T, source: Option<Source>) {
    let put = |slot: &mut T| *slot = if source.is_some() { value } else { *slot + value };
    match *target {
        Target::Body(body, field) => {
            let own = &mut params.bodies[body];
            match field {
                BodyField::Mass => put(&mut own.mass),
                BodyField::Center(axis) => put(&mut own.center[axis]),
                BodyField::Inertia(row, column) => {
                    put(&mut own.inertia[(row, column)]);
                    own.inertia[(column, row)] = own.inertia[(row, column)];
                }
                BodyField::MassScale => put(&mut own.mass_scale),
                BodyField::Place(axis) => put(&mut own.place[axis]),
                BodyField::Turn(axis) => put(&mut own.turn.get_or_insert_with(Vector3::zeros)[axis]),
            }
        }
        Target::Joint(
            _,
            JointField::Position | JointField::Rotation(_) | JointField::Velocity(_) | JointField::Tau,
        ) => {}
        Target::Joint(joint, field) => put(params.joints[joint].slot(&model.joints[joint], field)),
        Target::Actuator(index, field) => {
            let own = &mut params.actuators[index];
            match field {
                ActuatorField::Gear => put(&mut own.gear),
                ActuatorField::Kp => put(&mut own.kp),
                ActuatorField::Kv => put(&mut own.kv),
                ActuatorField::ForceLimit if source.is_some() => own.force_limit = Some(value),
                ActuatorField::ForceLimit => own.force_limit.iter_mut().for_each(put),
                ActuatorField::TimeConstant => {
                    own.time_constant = own.lag(&model.blueprint.actuators[index]);
                    own.time_constant.iter_mut().for_each(put);
                }
                ActuatorField::Control | ActuatorField::Activation | ActuatorField::Force => {}
            }
        }
        Target::Tendon(index, field) => {
            let own = params.tendon(model, index);
            params.tendons.resize(params.tendons.len().max(index + 1), None);
            put(params.tendons[index].insert(own).slot(field));
        }
        Target::Geoms(ref geoms, field) => {
            for own in &mut params.geoms[geoms.clone()] {
                let before = own.core_sizes();
                match field {
                    GeomField::Concave => own.concave = value.value() != 0.0,
                    GeomField::Radius => put(&mut own.size.x),
                    GeomField::HalfLength => put(&mut own.size.y),
                    GeomField::HalfSize(axis) => put(&mut own.size[axis]),
                    GeomField::Scale => put(&mut own.scale),
                    GeomField::Shift(axis) => put(&mut own.shift[axis]),
                    GeomField::Rounding => {
                        put(&mut own.rounding.get_or_insert_with(|| Rounding::new(T::zero())).radius)
                    }
                }
                if own.core_sizes() != before {
                    own.rounding = own.rounding.as_ref().map(|old| Rounding::new(old.radius));
                }
            }
        }
        Target::Surface(ref scope, property) => match source {
            Some(source) => params.surfaces.set(property, scope, value, source),
            None => params.surfaces.shift(property, scope, value),
        },
        Target::Gravity(axis) => put(&mut params.gravity[axis]),
        // The timestep carries no derivative.
        Target::Timestep => params.timestep = value.value(),
        Target::SolverTolerance => params.solver.tolerance = value.value(),
        Target::SolverIterations => params.solver.iterations = value.value() as usize,
        Target::Frame(..) | Target::Applied(..) | Target::TendonLength(_) | Target::Between(..) => {}
        Target::Centroid(..) => {}
        Target::Sensor(..) | Target::Energy | Target::KineticEnergy => {}
    }
}

/// Whether a mocap body goes on from `old` to `new` with no leap and no jolt.
pub(super) fn is_smooth<T: Real>(old: &Mocap<T>, new: &Mocap<T>) -> bool {
    let within = |a: &[T], b: &[T], limit: f64| a.iter().zip(b).all(|(a, b)| (a.value() - b.value()).abs() <= limit);
    let flipped = new.pose.map(|x| -x);
    let is_in_place = |part: Range<usize>, pose: &[T; 7]| within(&old.pose[part.clone()], &pose[part], MOCAP_LEAP);
    within(&old.velocity, &new.velocity, MOCAP_JOLT)
        && is_in_place(0..3, &new.pose)
        && (is_in_place(3..7, &new.pose) || is_in_place(3..7, &flipped))
}

/// For a position: its index in a list, or else that of its quaternion with the axis of the rotation vector.
type Slot = (usize, Option<usize>);

/// The slot of a pose that starts at `first`.
fn pose_slot(first: usize, motion: Motion) -> Option<Slot> {
    match motion {
        Motion::Position(axis) => Some((first + axis, None)),
        Motion::Quaternion(part) => Some((first + 3 + part, None)),
        Motion::Rotation(axis) => Some((first + 3, Some(axis))),
        Motion::Velocity(_) | Motion::Spin(_) => None,
    }
}

/// The slot in `qpos`.
fn position_slot(model: &Model, target: &Target) -> Option<Slot> {
    match *target {
        Target::Frame(Frame::Body(body), motion) => pose_slot(model.free_joint(body)?.qpos.start, motion),
        Target::Joint(joint, JointField::Position) => Some((model.joints[joint].qpos.start, None)),
        Target::Joint(joint, JointField::Rotation(axis)) => Some((model.joints[joint].qpos.start, Some(axis))),
        _ => None,
    }
}

/// The mocap bodies once their values among `values` have been put.
fn moved_mocaps<T: Real>(
    model: &Model,
    old: &[Mocap<T>],
    values: &[(Quantity, T)],
    put: impl Fn(&mut T, T) + Copy,
) -> Result<Vec<Mocap<T>>> {
    let mut mocaps = old.to_vec();
    for (mocap, &body) in mocaps.iter_mut().zip(&model.mocaps) {
        let own = values.iter().filter_map(|(quantity, value)| match quantity.target {
            Target::Frame(frame, motion) if frame == Frame::Body(body) => Some((motion, *value)),
            _ => None,
        });
        let pose = moved_positions(
            &mocap.pose,
            own.clone().filter_map(|(motion, value)| Some((pose_slot(0, motion)?, value))),
            put,
        );
        mocap.pose.copy_from_slice(&pose);
        normalize_quaternion(&mut mocap.pose[3..], || format!("`{}`", model.plain_name(Kind::Body, body)))?;
        for (motion, value) in own {
            match motion {
                Motion::Velocity(axis) => put(&mut mocap.velocity[axis], value),
                Motion::Spin(axis) => put(&mut mocap.velocity[3 + axis], value),
                _ => {}
            }
        }
    }
    Ok(mocaps)
}

/// A list of positions once some values have been put. Its quaternions are not yet normalised.
fn moved_positions<T: Real>(
    old: &[T],
    slots: impl Iterator<Item = (Slot, T)> + Clone,
    put: impl Fn(&mut T, T),
) -> Vec<T> {
    let mut turned: Vec<(usize, Vector3<T>)> = Vec::new();
    for ((first, axis), value) in slots.clone() {
        let Some(axis) = axis else { continue };
        let at = turned.iter().position(|(known, _)| *known == first).unwrap_or_else(|| {
            turned.push((first, Quat::read(&old[first..]).log()));
            turned.len() - 1
        });
        put(&mut turned[at].1[axis], value);
    }
    let mut qpos = old.to_vec();
    for (first, vector) in turned {
        let (before, after) = (Quat::read(&old[first..]), Quat::exp(&vector));
        let is_unmoved = vector.iter().zip(&before.log()).all(|(a, b)| a.value() == b.value());
        let is_flipped = is_unmoved && (before.w * after.w + dot(&before.v, &after.v)).value() < 0.0;
        // A rotation that has only gained a derivative keeps its bits.
        for ((slot, new), old) in qpos[first..].iter_mut().zip(after.to_array()).zip(before.to_array()) {
            *slot = if is_unmoved { new.chain(old.value(), if is_flipped { -1.0 } else { 1.0 }) } else { new };
        }
    }
    slots.filter(|((_, axis), _)| axis.is_none()).for_each(|((at, _), value)| put(&mut qpos[at], value));
    qpos
}

/// A warning, if `quantity` is a contact property that counts in no pair that can touch.
pub(crate) fn masked_warning<T: Real>(model: &Model, params: &Params<T>, quantity: &Quantity) -> Option<String> {
    let Target::Surface(scope, property) = &quantity.target else { return None };
    params.surfaces.is_masked(model, *property, scope).then(|| {
        let word = property.word();
        let remedy = match scope {
            Scope::Geoms(_) => format!(
                "the other geom's value wins, by priority or by being larger, or condim leaves it out. Set `{word}` for \
                 every pair, or `GEOM1+GEOM2.{word}` for one"
            ),
            Scope::Everything => "no two geoms can touch, each pair has a value of its own, or condim leaves it out".to_owned(),
            Scope::Pairs(..) => "these geoms cannot touch, or their condim leaves it out".to_owned(),
        };
        format!("`{quantity}` is masked in every pair, and has no effect: {remedy}.")
    })
}
