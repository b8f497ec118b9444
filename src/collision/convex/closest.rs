//! From an estimate to the exact closest features.

use super::body::{Body, Element, Vertex, around};
use super::facet::Facet;
use super::gjk::{self, Estimate, Simplex};
use super::pair::{Pair, identify, ordered, outward};
use super::{Vector, direct};
use crate::collision::Point;
use crate::collision::piece::Core;

/// The tolerance of the first estimate, as a share of the smaller size: close enough to tell the elements.
const ROUGH: f64 = 1e-6;

/// The error (m) that is accepted when no pair of elements is exact to rounding. It also caps the first tolerance,
/// which is how much deeper than the best way out of an overlap the chosen one can be.
pub(in crate::collision) const ACCEPTED: f64 = 1e-8;

/// A feature that moves this many times as fast as the shapes counts as singular.
const MAX_GAIN: f64 = 1e6;

/// The same along a cylinder's side, where the point on a line that crosses it slides by the inverse square of their
/// angle, while the normal is steady. Rounding leaves it seven digits.
const MAX_SLIDE: f64 = 1e9;

/// How far (rad) an estimated normal may be from one that an element allows, for that element to be tried.
const NEARLY: f64 = 0.03;

/// The index of a point that is not one of its core's vertices.
const LOOSE: u32 = u32::MAX;

/// The closest features, unless they are surely more than `range` (m) apart.
pub(super) fn find(pair: &Pair, range: f64) -> Option<Point> {
    if let Some(side) = pair.bodies.iter().position(|body| matches!(body.core, Core::Plane)) {
        let (plane, other) = (Facet::facing(&pair.bodies[side], &Vector::z())?, &pair.bodies[1 - side]);
        let elements = ordered(side, plane.element(), other.tip(other.top(&-plane.normal)));
        return pair.solve(&elements, &outward(side, &plane.normal), MAX_GAIN);
    }
    let range = range + pair.radii() + pair.noise;
    let mut search = Search::new(pair);
    let estimate = if let Some(exact) = direct::estimate(pair) {
        (exact.separation <= range).then_some(exact)?
    } else {
        let rough = gjk::estimate(pair, range, (ROUGH * pair.size).min(ACCEPTED).max(pair.noise), polish)?;
        if search.try_near(&rough) {
            return search.best;
        }
        gjk::estimate(pair, range, pair.noise, polish)?
    };
    let tips = gjk::Difference::farthest(pair, &estimate.normal);
    if !search.try_near(&estimate) && search.best.is_none() {
        // The polytope may have run out of corners before its nearest face reached the best normal.
        search.try_near(&Estimate { simplex: Simplex::point(&tips), ..estimate });
    }
    search.best.or_else(|| {
        let id = identify(&[0, 1].map(|side| pair.bodies[side].tip(tips.ends[side])), 0);
        let blend = pair.frozen(id, [0, 1].map(|side| estimate.simplex.witness(side)), &estimate.normal);
        let is_sound = estimate.separation > 0.0 || blend.touch.gap + pair.radii() - estimate.separation < ACCEPTED;
        Some(if is_sound { blend } else { pair.frozen(id, tips.ends.map(|end| end.unit), &estimate.normal) })
    })
}

/// Only the normal is wanted, so a singular feature will do.
fn polish(pair: &Pair, estimate: &Estimate) -> Option<Vector> {
    let mut search = Search { max_gain: f64::INFINITY, ..Search::new(pair) };
    search.try_near(estimate);
    search.best.map(|point| point.touch.normal)
}

struct Search<'a> {
    pair: &'a Pair<'a>,
    max_gain: f64,
    /// The greatest separation seen (m).
    floor: f64,
    best: Option<Point>,
    /// How far `best` may be from the truth (m).
    error: f64,
}

impl<'a> Search<'a> {
    fn new(pair: &'a Pair<'a>) -> Self {
        Self { pair, max_gain: MAX_GAIN, floor: f64::NEG_INFINITY, best: None, error: ACCEPTED.max(pair.noise) }
    }

    /// Tries the elements near an estimate, and returns whether a pair of them is exact.
    fn try_near(&mut self, estimate: &Estimate) -> bool {
        let (pair, normal) = (self.pair, &estimate.normal);
        self.floor = self.floor.max(estimate.separation);
        let facets = [0, 1].map(|side| {
            let direction = outward(side, normal);
            Facet::facing(&pair.bodies[side], &direction).filter(|facet| (facet.normal - direction).norm() < NEARLY)
        });
        let near = [0, 1].map(|side| candidates(&pair.bodies[side], estimate, side));
        let others = |side: usize| near[side].iter().flatten().copied();
        let on_face = |side: usize, other: Element| Some(ordered(side, facets[side]?.element(), other));
        let faces = (0..2).flat_map(|side| others(1 - side).filter_map(move |other| on_face(side, other)));
        let rest = others(0).flat_map(|first| others(1).map(move |second| [first, second]));
        // Where a face is level with the other side, any point of their overlap is closest.
        let loose = |side: usize| Element::Vertex(Vertex { index: LOOSE, unit: estimate.simplex.witness(side) });
        let ties = (0..2).filter_map(|side| on_face(side, loose(1 - side)));
        faces.chain(rest).chain(ties).any(|elements| self.try_elements(&elements, &facets, normal))
    }

    /// Two points on the cores are closest if the support planes along their normal pass through them.
    fn try_elements(&mut self, elements: &[Element; 2], facets: &[Option<Facet>; 2], normal: &Vector) -> bool {
        let pair = self.pair;
        let max_gain = match elements {
            [Element::Side(_), Element::Side(_) | Element::Edge(..)] | [Element::Edge(..), Element::Side(_)] => {
                self.max_gain.max(MAX_SLIDE)
            }
            _ => self.max_gain,
        };
        let Some(point) = pair.solve(elements, normal, max_gain) else { return false };
        let outside = |side: usize| match (elements[side], facets[side]) {
            (Element::Face(..), Some(facet)) => facet.excess(&pair.witness(&point, side)),
            (element, _) => pair.bodies[side].overshoot(&element, &pair.witness(&point, side)),
        };
        let gap = point.touch.gap + pair.radii();
        let error = (self.floor - gap).max(outside(0)).max(outside(1));
        if error >= self.error || !gap.is_finite() {
            return false;
        }
        let error = error.max((gap - pair.separation(&point.touch.normal)).abs());
        if error < self.error {
            (self.best, self.error) = (Some(point), error);
        }
        error <= pair.noise
    }
}

/// The elements of one side, faces apart, that could hold its closest point. The larger come first.
fn candidates(body: &Body, estimate: &Estimate, side: usize) -> [Option<Element>; 6] {
    let (witness, direction) = (estimate.simplex.witness(side), outward(side, &estimate.normal));
    let mut found = [None; 6];
    match body.core {
        Core::Ball => found[0] = Some(Element::Ball(witness.try_normalize(0.5).unwrap_or(body.top(&direction).unit))),
        Core::Cylinder => {
            let local = body.frame.rot.tr_mul(&direction);
            let (is_beside, is_above) = (local.z.abs() < NEARLY, local.xy().norm() < NEARLY);
            let toward = if is_above { &witness } else { &local };
            found[0] = is_beside.then(|| Element::Side(around(toward, witness.z)));
            found[1] = Some(Element::Rim(around(toward, local.z.signum())));
            found[2] = is_beside.then(|| Element::Rim(around(toward, -local.z.signum())));
        }
        _ => {
            let corners = estimate.simplex.corners();
            let mut indices = [0, 1, 2].map(|k| corners[k % corners.len()].ends[side].index);
            indices.sort_unstable();
            let is_new = |k: usize| k == 0 || indices[k] != indices[k - 1];
            let vertices = [0, 1, 2].map(|k| is_new(k).then(|| body.vertex(indices[k])));
            for (k, (from, to)) in [(0, 1), (0, 2), (1, 2)].into_iter().enumerate() {
                found[k] = vertices[from].zip(vertices[to]).map(|(from, to)| Element::Edge(from, to));
                found[3 + k] = vertices[k].map(Element::Vertex);
            }
        }
    }
    found
}
