//! The points that support a flat or nearly flat contact.
//!
//! The face that best matches the normal is the base. Seen along its normal, the points are the other body's
//! vertices within it, its corners within the other's facing side, and the crossings of their outlines. Lines that lie
//! along each other give the ends of their overlap.

use std::cell::RefCell;

use super::Vector;
use super::body::{Body, Element, Vertex, around};
use super::facet::{Cut, Facet};
use super::pair::{LEVEL_CAP, Pair, identify, ordered, outward};
use super::reduce::reduce;
use crate::collision::Point;
use crate::collision::feature::{Kind, Ray};
use crate::collision::piece::Core;
use crate::math::vector::{apply, apply_transposed};

/// The cosine of the angle from the normal within which a face can be the base, a cap can land, or a point belong.
const FACING: f64 = 0.7;

/// Cosines that differ by less are a tie, which the larger face wins.
const SAME_COSINE: f64 = 1e-9;

/// The cosine within which two lines count as along each other.
const ALIGNED: f64 = 0.98;

/// The cosine with the base's normal below which a face is too steep to have a height above it.
const EDGE_ON: f64 = 0.1;

/// How far outside an outline a point still counts as on it, as a share of the smaller size. Equal faces drift by less.
const SLACK: f64 = 1e-7;

/// Points closer than this share of the smaller size are one.
const SAME_PLACE: f64 = 1e-4;

/// A point within this height (m) and this angle (rad) of the closest one stands for it. The height is a fraction of
/// a resting overlap, so that which corner of a level face is lowest does not change the manifold.
const SAME_GAP: f64 = 1e-11;
const SAME_NORMAL: f64 = 1e-7;

/// How much deeper than the closest point (m) another may seem in an overlap, measured along its own normal.
const SKEW_DEPTH: f64 = 1e-9;

/// A crossing that moves this many times as fast as the shapes is held fixed instead.
const MAX_GAIN: f64 = 1e3;

/// The slope up to which a line or a cap may bear load along its length. Only then does a point that is held fixed
/// stand in for a singular crossing.
const LEVEL: f64 = 3e-3;

/// The cosine of the arc about a tilted rim's lowest point in which its fixed points are left out. One about to
/// touch down would seem, on its tangent, to be heading through the face, and jolt a rolling rim.
const ROLLING_ARC: f64 = 0.9;

/// A mark for each vertex of a hull, those that are low, and those over the base with their places.
type Scratch = (Vec<u64>, Vec<u32>, Vec<(u32, Vector)>);

thread_local! {
    /// Kept for its memory alone.
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

struct Manifold<'a> {
    pair: &'a Pair<'a>,
    closest: &'a Point,
    margin: f64,
    /// A gap below this (m) belongs to a point behind a face, not in front of it.
    floor: f64,
    slack: f64,
    points: &'a mut Vec<Point>,
    start: usize,
}

/// Appends the points within `margin`, of which `closest`, or one as close, is the lowest.
pub(super) fn gather(pair: &Pair, closest: &Point, margin: f64, points: &mut Vec<Point>) {
    if pair.bodies.iter().any(|body| matches!(body.core, Core::Point | Core::Ball)) {
        return points.push(*closest);
    }
    let (gap, normal, start) = (closest.touch.gap, closest.touch.normal, points.len());
    let floor = gap - pair.noise.max(SAME_GAP) - (-gap).clamp(0.0, SKEW_DEPTH);
    let slack = SLACK * pair.size + pair.noise;
    let mut manifold = Manifold { pair, closest, margin, floor, slack, points, start };
    let base = base(pair, &normal);
    if base.is_none_or(|(_, _, cosine)| cosine < 1.0 - SAME_COSINE) {
        manifold.add_lines();
    }
    if let Some((side, base, _)) = base {
        manifold.add_face(side, &base);
        reduce(manifold.points, start, &base, |point| (point.touch.gap, point.touch.point));
    }
    manifold.add_closest();
}

/// The side of the base, the base, and its cosine with the normal.
fn base<'a>(pair: &'a Pair, normal: &Vector) -> Option<(usize, Facet<'a>, f64)> {
    let of = |side: usize| {
        let direction = outward(side, normal);
        let facet = Facet::facing(&pair.bodies[side], &direction)?;
        Some((side, facet, facet.normal.dot(&direction))).filter(|(_, _, cosine)| *cosine > FACING)
    };
    if let Some(side) = pair.bodies.iter().position(|body| matches!(body.core, Core::Plane)) {
        return of(side);
    }
    [of(0), of(1)].into_iter().flatten().reduce(|first, second| {
        let is_tie = (first.2 - second.2).abs() < SAME_COSINE;
        let is_better = if is_tie { second.1.area() > first.1.area() * (1.0 + SLACK) } else { second.2 > first.2 };
        if is_better { second } else { first }
    })
}

impl Manifold<'_> {
    fn is_in_range(&self, point: &Point) -> bool {
        (self.floor..=self.margin).contains(&point.touch.gap)
    }

    fn is_same(&self, a: &Point, b: &Point) -> bool {
        a.id == b.id || (a.touch.point - b.touch.point).norm() < SAME_PLACE * self.pair.size
    }

    fn offer(&mut self, point: Point) {
        if self.is_in_range(&point) && !self.points[self.start..].iter().any(|other| self.is_same(other, &point)) {
            self.points.push(point);
        }
    }

    fn add_closest(&mut self) {
        let touch = &self.closest.touch;
        let stands_for = |point: &Point| {
            point.touch.gap <= touch.gap + SAME_GAP && (point.touch.normal - touch.normal).norm() < SAME_NORMAL
        };
        if self.points[self.start..].iter().any(stands_for) {
            return;
        }
        for index in (self.start..self.points.len()).rev() {
            if self.is_same(&self.points[index], self.closest) {
                self.points.remove(index);
            }
        }
        self.points.push(*self.closest);
    }

    /// The feature of two elements, if it is regular and belongs to this contact.
    fn regular(&self, elements: &[Element; 2], normal: &Vector) -> Option<Point> {
        let point = self.pair.solve(elements, normal, MAX_GAIN)?;
        let is_on = |side: usize| {
            self.pair.bodies[side].overshoot(&elements[side], &self.pair.witness(&point, side)) <= self.slack
        };
        (point.touch.normal.dot(normal) > FACING && point.touch.gap >= self.floor && is_on(0) && is_on(1))
            .then_some(point)
    }

    /// The ends of the overlap of two lines that lie along each other.
    fn add_lines(&mut self) {
        let (pair, normal) = (self.pair, self.closest.touch.normal);
        let ridges = [0, 1].map(|side| pair.bodies[side].ridge(&outward(side, &normal)));
        let [Some(first), Some(second)] = ridges else { return };
        let ridges = [first, second];
        let ends = [0, 1].map(|side| ridges[side].1.map(|end| pair.bodies[side].place(&end.unit)));
        let runs = ends.map(|[from, to]| to - from);
        let [a, b] = runs.map(|run| run.normalize());
        if !(a.dot(&b).abs() > ALIGNED && a.cross(&normal).norm() > ALIGNED) {
            return;
        }
        for (side, k) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let (end, (line, [from, to]), run) = (ridges[side].1[k], ridges[1 - side], runs[1 - side]);
            let share = (ends[side][k] - ends[1 - side][0]).dot(&run) / run.norm_squared();
            if ((share - 0.5).abs() - 0.5) * run.norm() > self.slack {
                continue;
            }
            let elements = ordered(side, pair.bodies[side].tip(end), line);
            let units = ordered(side, end.unit, from.unit.lerp(&to.unit, share));
            let frozen = pair.frozen(identify(&elements, 0), units, &normal);
            let aside = (pair.witness(&frozen, 0) - pair.bodies[0].place(&units[0])).norm();
            if frozen.touch.gap > self.margin {
                continue;
            }
            if let Some(point) = self.regular(&elements, &normal) {
                self.offer(point);
            } else if aside <= self.slack && a.cross(&b).norm() < LEVEL {
                self.offer(frozen);
            }
        }
    }

    /// The points of the other body on a base that belongs to `side`.
    fn add_face(&mut self, side: usize, base: &Facet) {
        let (other, down) = (&self.pair.bodies[1 - side], -base.normal);
        let is_bounded = !matches!(base.body.core, Core::Plane);
        let mut facing = Facet::facing(other, &down);
        if let Some(cap) = facing.filter(Facet::is_disc) {
            facing = facing.filter(|_| cap.normal.dot(&down) > FACING);
            self.add_rims(side, base, facing.as_ref());
        } else {
            self.add_vertices(side, base, other);
        }
        match facing {
            _ if !is_bounded => {}
            Some(facing) => {
                self.add_corners(side, base, &facing);
                if facing.is_disc() {
                    self.add_rim_crossings(side, base, &facing);
                } else {
                    for [from, to] in facing.edges() {
                        self.add_crossings(side, base, Element::Edge(from, to), [from, to]);
                    }
                }
            }
            None => {
                if let Some((line, ends)) = other.ridge(&down) {
                    self.add_crossings(side, base, line, ends);
                }
            }
        }
    }

    /// Whether a point of the other core is within the margin of the base's plane.
    fn is_low(&self, base: &Facet, place: &Vector) -> bool {
        base.height(place) - self.pair.radii() <= self.margin + self.pair.noise
    }

    /// The point of an element of the other body, which is lowest at `unit`, if that is over the base.
    fn over(&self, side: usize, base: &Facet, element: Element, unit: &Vector) -> Option<Point> {
        let place = self.pair.bodies[1 - side].place(unit);
        let is_over = self.is_low(base, &place) && base.covers(&place, self.slack);
        is_over.then(|| self.pair.solve(&ordered(side, base.element(), element), &base.normal, MAX_GAIN))?
    }

    fn add_vertices(&mut self, side: usize, base: &Facet, other: &Body) {
        let (slopes, lines, slack) = (other.slopes(&base.normal), self.points.len(), self.slack);
        let limit = self.margin + self.pair.radii() + self.pair.noise - base.height(&other.frame.pos);
        let floor = self.floor + self.pair.radii() - self.pair.noise;
        let mut add = |vertex: Vertex| {
            // Vertices differ from each other.
            if let Some(point) = self.over(side, base, Element::Vertex(vertex), &vertex.unit)
                && self.is_in_range(&point)
                && !self.points[self.start..lines].iter().any(|other| self.is_same(other, &point))
            {
                self.points.push(point);
            }
        };
        let Core::Hull(hull) = other.core else {
            let vertices = (0..other.vertex_count()).map(|index| other.vertex(index));
            return vertices.filter(|vertex| slopes.dot(&vertex.unit) <= limit).for_each(add);
        };
        // A hull can have hundreds within the margin, so they are thinned before they become points.
        SCRATCH.with_borrow_mut(|(marks, low, places)| {
            hull.below(&slopes, limit, marks, low);
            places.clear();
            let placed = low.iter().map(|&index| (index, other.place(&hull.vertices[index as usize])));
            places.extend(placed.filter(|(_, place)| base.height(place) >= floor && base.covers(place, slack)));
            reduce(places, 0, base, |(_, place)| (base.height(place), *place));
            places.sort_unstable_by_key(|(index, _)| *index);
            places.iter().for_each(|&(index, _)| add(other.vertex(index)));
        });
    }

    /// A cylinder's lowest point on each rim, and the fixed points of a `cap` that faces the base.
    fn add_rims(&mut self, side: usize, base: &Facet, cap: Option<&Facet>) {
        let down = apply_transposed(&self.pair.bodies[1 - side].frame.rot, &-base.normal);
        let mut rolling = None;
        for z in [-1.0, 1.0] {
            let lowest = around(&down, z);
            if down.xy().norm() >= LEVEL_CAP
                && cap.is_none_or(|cap| cap.ray.point.z == z)
                && let Some(point) = self.over(side, base, Element::Rim(lowest), &lowest)
            {
                self.offer(point);
                rolling = Some(lowest.xy());
            }
        }
        for corner in cap.into_iter().flat_map(Facet::corners) {
            if rolling.is_none_or(|lowest| lowest.dot(&corner.unit.xy()) < ROLLING_ARC)
                && let Some(point) = self.over(side, base, Element::Vertex(corner), &corner.unit)
            {
                self.offer(point);
            }
        }
    }

    /// The base's corners under the facing side.
    fn add_corners(&mut self, side: usize, base: &Facet, facing: &Facet) {
        if facing.normal.dot(&base.normal) > -EDGE_ON {
            return;
        }
        for corner in base.corners() {
            let place = lift(base, facing, &corner);
            if self.is_low(base, &place) && facing.covers(&place, self.slack) {
                let id = identify(&ordered(side, Element::Vertex(corner), facing.element()), 0);
                let corner = Ray { point: corner.unit, ..base.ray };
                self.offer(self.pair.point(id, side, Kind::Corner { corner, face: facing.ray }));
            }
        }
    }

    /// Where a straight line of the other body crosses the base's outline.
    fn add_crossings(&mut self, side: usize, base: &Facet, line: Element, [from, to]: [Vertex; 2]) {
        let ends = [from, to].map(|end| self.pair.bodies[1 - side].place(&end.unit));
        if !ends.iter().any(|end| self.is_low(base, end)) {
            return;
        }
        for (variant, cut) in (1..).zip(base.cuts(ends, self.slack)) {
            let Some(Cut { share, border, outward }) = cut else { continue };
            let (unit, run) = (from.unit.lerp(&to.unit, share), ends[1] - ends[0]);
            match (border, line) {
                (Element::Edge(corner, _), Element::Edge(..))
                    if apply(&base.body.frame.rot, &outward).dot(&run).abs() * MAX_GAIN > run.norm() =>
                {
                    let face = Ray { point: corner.unit, ..base.ray };
                    let edge = Ray { point: from.unit, direction: (to.unit - from.unit).normalize() };
                    let id = identify(&ordered(side, border, line), 0);
                    self.offer(self.pair.point(id, side, Kind::Crossing { face, side: outward, edge }));
                }
                (Element::Edge(..), _) => self.add_crossing(side, base, [border, line], &unit, 0),
                _ => self.add_crossing(side, base, [border, line], &unit, variant),
            }
        }
    }

    /// Where the rim of the other body's `cap` crosses the base's outline.
    fn add_rim_crossings(&mut self, side: usize, base: &Facet, cap: &Facet) {
        if !base.is_disc() {
            for [from, to] in base.edges() {
                for (variant, cut) in (1..).zip(cap.cuts([from, to].map(|end| lift(base, cap, &end)), self.slack)) {
                    if let Some(Cut { border: rim @ Element::Rim(unit), .. }) = cut {
                        self.add_crossing(side, base, [Element::Edge(from, to), rim], &unit, variant);
                    }
                }
            }
            return;
        }
        // Two circles, as if the caps were level.
        let [own, other] = [base, cap].map(|disc| disc.body.frame.stretch.x);
        let between = cap.origin - base.origin - base.normal * base.height(&cap.origin);
        let distance = between.norm();
        let along = (distance * distance + own * own - other * other) / (2.0 * distance);
        if distance <= self.slack || along.abs() >= own {
            return;
        }
        let across = base.normal.cross(&between) * (own * own - along * along).sqrt();
        for (variant, across) in [(1, across), (2, -across)] {
            let place = base.origin + (between * along + across) / distance;
            let rims = [base, cap].map(|disc| around(&disc.body.localize(&place), disc.ray.point.z));
            self.add_crossing(side, base, rims.map(Element::Rim), &rims[1], variant);
        }
    }

    /// The base's border against a line of the other body that crosses it near `unit`.
    fn add_crossing(&mut self, side: usize, base: &Facet, [border, line]: [Element; 2], unit: &Vector, variant: u64) {
        let (pair, elements) = (self.pair, ordered(side, border, line));
        let place = pair.bodies[1 - side].place(unit);
        if !self.is_low(base, &place) {
            return;
        }
        let id = identify(&elements, variant);
        let is_near = |point: &Point| (pair.witness(point, 1 - side) - place).norm() < pair.size;
        let upward = apply_transposed(&pair.bodies[1 - side].frame.rot, &base.normal);
        let slope = match line {
            Element::Edge(from, to) => (to.unit - from.unit).normalize().dot(&upward).abs(),
            Element::Side(_) => upward.z.abs(),
            _ => upward.xy().norm(),
        };
        if let Some(point) = self.regular(&elements, &outward(side, &base.normal)).filter(is_near) {
            self.offer(Point { id, ..point });
        } else if slope < LEVEL && base.covers(&place, self.slack) {
            self.offer(pair.point(id, side, Kind::FaceVertex { face: base.ray, vertex: *unit }));
        }
    }
}

/// Where the base's normal through one of its corners meets the plane of the facing side.
fn lift(base: &Facet, facing: &Facet, corner: &Vertex) -> Vector {
    let place = base.body.place(&corner.unit);
    place - base.normal * (facing.height(&place) / facing.normal.dot(&base.normal))
}
