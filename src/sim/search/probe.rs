//! Finds the constraints of one origin that are within reach.

use super::warm::entries_of;
use super::{Found, lines};
use crate::collision::{Point, Separations, Solid, collide, skims};
use crate::contact::impact::SLOW;
use crate::math::vector::apply_transposed;
use crate::math::wide::widely;
use crate::model::memory::{Origin, Remembered};
use crate::model::surface::Property;
use crate::sim::rows::{Firmness, Row, STANDARD_GRAVITY, Subject};
use crate::sim::stage::{Stage, World};

/// The steps of travel from which a point that is only looked out for is no event, and so has a row to smooth.
const DISTANT_STEPS: f64 = 4.0;

/// Overlap that is never worth a projection, as a share of `g h²`. Closing it by velocity costs far less energy than
/// the integrator's own bound.
const SLOP: f64 = 1e-3;

/// How far a contact point may move, as a share of the smaller shape's inner radius, and still be the same one.
const SAME_POINT: f32 = 0.05;

/// The overlap (m) that is never worth a projection.
pub(super) fn slop(timestep: f64) -> f64 {
    SLOP * STANDARD_GRAVITY * timestep * timestep
}

/// Placed trees with their twists, and the loads that they last bore.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub world: World<'a, f64>,
    pub stage: &'a Stage<f64>,
    /// Sorted.
    pub loads: &'a [Remembered],
}

/// The constraints that were found, with scratch.
#[derive(Clone, Debug, Default)]
pub(super) struct Probe {
    points: Vec<Point>,
    separations: Separations,
    pub found: Vec<Found>,
}

impl Probe {
    /// The constraints of one origin whose gap is at most `margin`.
    pub fn find(&mut self, view: View, origin: Origin, margin: f64) -> &[Found] {
        self.found.clear();
        self.append(view, origin, margin);
        &self.found
    }

    /// The least gap of the last origin. A pair that skims has no constraint, but may turn and meet.
    pub fn clearance(&self) -> Option<f64> {
        let gaps = self.found.iter().map(|found| found.gap);
        gaps.chain(self.points.iter().map(|point| point.touch.gap)).reduce(f64::min)
    }

    /// Whether two placed geoms are at most `distance` apart.
    pub fn is_within(&mut self, world: World<f64>, stage: &Stage<f64>, geoms: [usize; 2], distance: f64) -> bool {
        let solids = geoms.map(|geom| Solid::new(world.model, world.params, geom, &stage.frames[geom]));
        self.points.clear();
        if !self.separations.are_apart(geoms, &solids, distance) {
            collide(&solids[0], &solids[1], distance, &mut self.points);
        }
        !self.points.is_empty()
    }

    /// The same as [`find`](Self::find), after those that were found before.
    pub fn append(&mut self, view: View, origin: Origin, margin: f64) {
        self.points.clear();
        match origin {
            Origin::Contact(a, b) => widely!(self.append_contacts(view, [a as usize, b as usize], margin)),
            _ => lines::append(view, origin, margin, &mut self.found),
        }
    }

    #[inline(always)]
    fn append_contacts(&mut self, View { world, stage, loads }: View, geoms @ [a, b]: [usize; 2], margin: f64) {
        let (World { model, params, .. }, Self { points, found, separations }) = (world, self);
        let (origin, solids) = (
            Origin::Contact(a as u32, b as u32),
            geoms.map(|geom| Solid::new(model, params, geom, &stage.frames[geom])),
        );
        let known = &loads[entries_of(loads, origin)];
        if known.is_empty() && separations.are_apart(geoms, &solids, margin) {
            return;
        }
        collide(&solids[0], &solids[1], margin, points);
        if points.is_empty() {
            return;
        }
        let is_compliant = params.surfaces.of_pair(model, Property::ContactStiffness, a, b) > 0.0;
        let has_restitution = params.surfaces.of_pair(model, Property::Restitution, a, b) > 0.0;
        let smaller = Solid::smaller(&solids);
        let (kinematics, first) = (&stage.kinematics, points[0].touch.point);
        let relative = kinematics.motion_at(model, model.geoms[b].body, &first)
            - kinematics.motion_at(model, model.geoms[a].body, &first);
        let relative_velocity = |point: &Point| relative.velocity_at(&(point.touch.point - first));
        let closest = points.iter().filter(|_| known.is_empty()).min_by(|a, b| a.touch.gap.total_cmp(&b.touch.gap));
        if let Some(point) = closest {
            let (touch, velocity, h) = (&point.touch, relative_velocity(point), params.timestep);
            let is_closing = touch.gap.max(0.0) + 2.0 * h * touch.normal.dot(&velocity) < 0.0;
            if is_closing && skims(&solids, touch, -2.0 * slop(h)..=SLOW * h, |axis| axis.dot(&velocity) >= -SLOW) {
                return;
            }
        }
        let same_point = SAME_POINT * smaller.inner_radius() as f32;
        for point in points.iter() {
            let touch = &point.touch;
            let speed = touch.normal.dot(&relative_velocity(point));
            let local = apply_transposed(&smaller.frame.rot, &(touch.point - smaller.frame.pos)).map(|x| x as f32);
            let is_orphan = |entry: &&Remembered| points.iter().all(|other| other.id != entry.feature);
            let is_near = |entry: &&Remembered| (nalgebra::Vector3::from(entry.point) - local).amax() < same_point;
            let last = known.iter().find(|entry| entry.feature == point.id);
            let last = last.or_else(|| known.iter().filter(is_near).find(is_orphan));
            let (impulse, sag, held) = last.map_or(([0.0; 6], 0.0, false), |last| (last.impulse, last.sag, last.held));
            // Smoothing would absorb the whole of a bounce.
            let is_bouncing = has_restitution && speed.abs() > SLOW;
            let firmness = match () {
                () if is_compliant => Firmness::Compliant,
                () if params.smoothing > 0.0 && touch.gap < params.least_margin() && !is_bouncing => Firmness::Smoothed,
                () => Firmness::Rigid,
            };
            let is_distant = params.lookout > 0.0 && touch.gap > -speed * DISTANT_STEPS * params.timestep;
            let subject = Subject::Contact { geoms, feature: point.feature, downward: touch.normal.z < 0.0 };
            found.push(Found {
                row: Row { subject, firmness, held, allowance: slop(params.timestep) + sag },
                memory: Remembered {
                    origin,
                    feature: point.id,
                    point: local.into(),
                    impulse,
                    sag,
                    held,
                    slipping: false,
                },
                gap: touch.gap,
                speed,
                is_fast: !held && speed < -SLOW && !is_distant,
                has_restitution,
            });
        }
    }
}
