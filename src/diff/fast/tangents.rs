//! Directions in the parameters, sorted by the things that they change.

use nalgebra::Vector3;
use num_dual::Dual64;

use crate::dynamics::{PlacedBody, Pose, pivot};
use crate::math::spatial::Inertia;
use crate::model::params::{ActuatorParams, BodyParams, GeomParams, JointParams};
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
    /// The change of its inertia, in its own frame and about its origin.
    pub inertia: Inertia<f64>,
}

/// Some directions in the parameters, a column each. The default has none.
///
/// Moving a body's place moves all that is fixed to it. So that direction is kept as a shift of those bodies' centres,
/// geoms and points, and of the joints that are mounted on them.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParamTangents {
    pub count: usize,
    /// One past the last column that changes anything.
    used: usize,
    pub(super) gravity: Vec<(usize, Vector3<f64>)>,
    pub(super) bodies: Columns<BodyTangent>,
    /// How a body with no joint moves, in its own frame.
    pub(super) shifts: Columns<Vector3<f64>>,
    /// How a body with joints moves, in its parent's frame.
    pub(super) mounts: Columns<Vector3<f64>>,
    /// How the pivot of a free body moves, in its own frame.
    pub(super) pivots: Columns<Vector3<f64>>,
    pub(super) joints: Columns<JointParams<Dual64>>,
    pub(super) geoms: Columns<GeomParams<Dual64>>,
    pub(super) actuators: Columns<ActuatorParams<Dual64>>,
    pub(super) surfaces: Vec<(usize, Surfaces<Dual64>)>,
    /// Whether any of those changes a restitution.
    pub(super) has_restitution: bool,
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
            solver: _,
            gravity,
            bodies,
            joints,
            geoms,
            actuators,
            surfaces,
        } = params;
        if !varies(|f| params.map(f)) {
            return;
        }
        self.used = self.used.max(column + 1);
        let falls = varies(|f| gravity.map(f));
        self.gravity.extend(falls.then(|| (column, gravity.map(|x| x.eps))));
        let shifts = self.set_places(model, column, bodies);
        let shifted = |point: &Vector3<Dual64>, body: usize| point + shifts[body].map(|eps| Dual64::new(0.0, eps));
        for body in model.trees.iter().flat_map(|tree| tree.bodies.clone()) {
            let own =
                BodyParams { center: shifted(&bodies[body].center, body), place: Vector3::zeros(), ..bodies[body] };
            if varies(|f| own.map(f)) || falls && model.bodies[body].gravcomp != 0.0 {
                let Inertia { mass, moment, rotational } =
                    PlacedBody::new(&own, &Pose::identity(), &Vector3::zeros()).inertia();
                let inertia =
                    Inertia { mass: mass.eps, moment: moment.map(|x| x.eps), rotational: rotational.map(|x| x.eps) };
                self.bodies.push(body, column, BodyTangent { own, gravity: *gravity, inertia });
            }
        }
        for tree in &model.trees {
            if let Some(pivot) = pivot(model, params, tree).filter(|pivot| varies(|f| pivot.map(f))) {
                self.pivots.push(tree.bodies.start, column, pivot.map(|x| x.eps));
            }
        }
        for (geom, (own, layout)) in geoms.iter().zip(&model.geoms).enumerate() {
            let own = GeomParams { shift: shifted(&own.shift, layout.body), ..*own };
            if varies(|f| own.map(f)) {
                self.geoms.push(geom, column, own);
            }
        }
        for (joint, own) in joints.iter().enumerate().filter(|(_, own)| varies(|f| own.map(f))) {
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

    /// Hands the changes of place down to the next joints, and returns how each body shifts on its link.
    fn set_places(&mut self, model: &Model, column: usize, bodies: &[BodyParams<Dual64>]) -> Vec<Vector3<f64>> {
        let mut shifts = vec![Vector3::zeros(); bodies.len()];
        for (body, layout) in model.bodies.iter().enumerate().skip(1) {
            let shift = shifts[layout.parent] + bodies[body].place.map(|x| x.eps);
            if shift == Vector3::zeros() || model.is_mocap(body) || model.free_joint(body).is_some() {
                continue;
            }
            if layout.joints.is_empty() {
                shifts[body] = layout.turn.map_or(shift, |turn| turn.matrix().tr_mul(&shift));
                self.shifts.push(body, column, shifts[body]);
            } else {
                self.mounts.push(body, column, shift);
            }
        }
        shifts
    }
}

/// A number as the input that a slope is taken by, if `is_seeded`, and else as a constant.
#[inline(always)]
pub(super) fn seeded(value: f64, is_seeded: bool) -> Dual64 {
    Dual64::new(value, f64::from(is_seeded))
}
