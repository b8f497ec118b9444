//! Directions in the parameters, sorted by the things that they change.

use nalgebra::Vector3;
use num_dual::Dual64;

use crate::dynamics::{PlacedBody, Pose, pivot};
use crate::math::rotation::Quat;
use crate::math::spatial::{Inertia, Spatial};
use crate::math::vector::values;
use crate::model::joint::JointParams;
use crate::model::params::{ActuatorParams, BodyParams, GeomParams, TendonParams};
use crate::model::surface::{Property, Surfaces};
use crate::model::{Model, Params};

/// For each thing of one kind, the columns that change it, each with what it makes of that thing.
#[derive(Clone, Debug)]
pub(super) struct Columns<V>(Vec<Vec<(usize, V)>>);

impl<V> Default for Columns<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V> Columns<V> {
    #[inline(always)]
    pub fn of(&self, thing: usize) -> &[(usize, V)] {
        self.0.get(thing).map_or(&[], Vec::as_slice)
    }

    fn push(&mut self, thing: usize, column: usize, value: V) {
        self.0.resize_with(self.0.len().max(thing + 1), Vec::new);
        self.0[thing].push((column, value));
    }
}

/// How one direction changes a moving body.
#[derive(Clone, Debug)]
pub(super) struct BodyTangent {
    pub own: BodyParams<Dual64>,
    pub gravity: Vector3<Dual64>,
    /// How it is displaced on its link, in its own frame.
    pub shift: Spatial<Dual64>,
    /// The change of its inertia, in its own frame and about its origin.
    pub inertia: Inertia<f64>,
}

/// Some directions in the parameters, a column each. The default has none.
///
/// Moving or turning a body moves all that is fixed to it. So that direction is kept as a displacement of those bodies, and
/// of the joints that are mounted on them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParamTangents {
    pub count: usize,
    /// One past the last column that changes anything.
    used: usize,
    pub(super) gravity: Vec<(usize, Vector3<f64>)>,
    pub(super) bodies: Columns<BodyTangent>,
    /// How a body with no joint moves, in its own frame.
    pub(super) shifts: Columns<Spatial<f64>>,
    /// How a body with joints moves, in its parent's frame.
    pub(super) mounts: Columns<Spatial<f64>>,
    /// How the pivot of a free body moves, in its own frame.
    pub(super) pivots: Columns<Vector3<f64>>,
    pub(super) joints: Columns<JointParams<Dual64>>,
    pub(super) geoms: Columns<(GeomParams<Dual64>, Spatial<Dual64>)>,
    pub(super) tendons: Columns<TendonParams<Dual64>>,
    pub(super) actuators: Columns<ActuatorParams<Dual64>>,
    pub(super) surfaces: Vec<(usize, Surfaces<Dual64>)>,
    /// Whether any of those changes a restitution, and a friction that grows with the load.
    pub(super) has_restitution: bool,
    pub(super) has_load_friction: bool,
}

/// Whether any of the numbers that `visit` shows has a tangent.
fn varies<R>(visit: impl FnOnce(&mut dyn FnMut(Dual64) -> f64) -> R) -> bool {
    let mut varies = false;
    visit(&mut |x| {
        varies |= x.eps != 0.0;
        0.0
    });
    varies
}

impl ParamTangents {
    /// With this many columns, which change nothing until they are [set](Self::set).
    pub fn new(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    /// How many columns there are up to the last that changes anything.
    pub fn used(&self) -> usize {
        self.used
    }

    /// Makes a column the direction that the tangents of `params` hold.
    pub fn set(&mut self, model: &Model, column: usize, params: &Params<Dual64>) {
        // Naming every field makes a new kind of parameter fail to compile here.
        let Params {
            format_version: _,
            timestep: _,
            smoothing: _,
            gradient_smoothing: _,
            reach: _,
            lookout: _,
            solver: _,
            gravity,
            bodies,
            joints,
            geoms,
            actuators,
            tendons,
            surfaces,
        } = params;
        if !varies(|f| params.map(f)) {
            return;
        }
        self.used = self.used.max(column + 1);
        let falls = varies(|f| gravity.map(f));
        self.gravity.extend(falls.then(|| (column, gravity.map(|x| x.eps))));
        let shifts = self.set_places(model, column, bodies);
        let shift_of = |body: usize| shifts[body].map(|eps| Dual64::new(0.0, eps));
        for body in model.trees.iter().flat_map(|tree| tree.bodies.clone()) {
            let (own, shift) = (BodyParams { place: Vector3::zeros(), turn: None, ..bodies[body] }, shift_of(body));
            if varies(|f| own.map(f)) || shifts[body] != Spatial::zero() || falls && model.bodies[body].gravcomp != 0.0
            {
                let Inertia { mass, moment, rotational } =
                    PlacedBody::new(&own, &Pose::nudged(&Pose::identity(), &shift), &Vector3::zeros()).inertia();
                let inertia =
                    Inertia { mass: mass.eps, moment: moment.map(|x| x.eps), rotational: rotational.map(|x| x.eps) };
                self.bodies.push(body, column, BodyTangent { own, gravity: *gravity, shift, inertia });
            }
        }
        for tree in &model.trees {
            if let Some(pivot) = pivot(model, params, tree).filter(|pivot| varies(|f| pivot.map(f))) {
                self.pivots.push(tree.bodies.start, column, pivot.map(|x| x.eps));
            }
        }
        for (geom, (own, layout)) in geoms.iter().zip(&model.geoms).enumerate() {
            if varies(|f| own.map(f)) || shifts[layout.body] != Spatial::zero() {
                self.geoms.push(geom, column, (own.clone(), shift_of(layout.body)));
            }
        }
        for (tendon, own) in tendons.iter().enumerate() {
            own.iter().filter(|own| varies(|f| own.map(f))).for_each(|own| self.tendons.push(tendon, column, *own));
        }
        for (joint, own) in joints.iter().enumerate().filter(|(_, own)| varies(|f| own.map(f))) {
            self.has_load_friction |= own.laws.is_some_and(|laws| laws.load_friction.eps != 0.0);
            self.joints.push(joint, column, *own);
        }
        for (actuator, own) in actuators.iter().enumerate().filter(|(_, own)| varies(|f| own.map(f))) {
            self.actuators.push(actuator, column, *own);
        }
        if varies(|mut f| surfaces.map(&mut f)) {
            self.has_restitution |= surfaces.any(Property::Restitution, |x| x.eps != 0.0);
            self.surfaces.push((column, surfaces.clone()));
        }
    }

    /// Hands the changes of place and orientation down to the next joints, and returns how each body is displaced on its link.
    fn set_places(&mut self, model: &Model, column: usize, bodies: &[BodyParams<Dual64>]) -> Vec<Spatial<f64>> {
        let mut shifts = vec![Spatial::zero(); bodies.len()];
        for (body, layout) in model.bodies.iter().enumerate().skip(1) {
            let (place, turn) =
                (values(&bodies[body].place), bodies[body].orientation(layout).unwrap_or_else(Quat::identity));
            let [turn, rate] = [|x: Dual64| x.re, |x: Dual64| x.eps].map(|part| Quat::read(&turn.to_array().map(part)));
            let own =
                Spatial { angular: rate.times(&turn.inverse()).v * 2.0, linear: bodies[body].place.map(|x| x.eps) };
            // Along the parent's axes, and about the body's origin.
            let shift = shifts[layout.parent].about(&place) + own;
            if shift == Spatial::zero() || model.is_mocap(body) || model.free_joint(body).is_some() {
                continue;
            }
            if layout.joints.is_empty() {
                let rot = turn.matrix();
                shifts[body] = Spatial { angular: rot.tr_mul(&shift.angular), linear: rot.tr_mul(&shift.linear) };
                self.shifts.push(body, column, shifts[body]);
            } else {
                self.mounts.push(body, column, shift.about(&-place));
            }
        }
        shifts
    }
}

/// A twist of a frame's own, along the world's axes and about a point of the world.
pub(super) fn in_world(twist: &Spatial<f64>, frame: &Pose<f64>, about: &Vector3<f64>) -> Spatial<f64> {
    Spatial { angular: frame.rot * twist.angular, linear: frame.rot * twist.linear }.about(&(about - frame.pos))
}

/// A number as the input that a slope is taken by, if `is_seeded`, and else as a constant.
#[inline(always)]
pub(super) fn seeded(value: f64, is_seeded: bool) -> Dual64 {
    Dual64::new(value, f64::from(is_seeded))
}
