//! A box against a capsule: the closest points, and the ends of the stretch of the segment that lies along the box.

use nalgebra::Vector3;

use super::axes::{EdgeAxis, Placed};
use super::round::{beyond_box, point_box, point_segment};
use super::{
    BORDER, Candidate, Pair, ROUNDING, SHALLOW, SHORT, Sink, TIE, along, largest, others, over_plane, side_of, to_unit,
};
use crate::math::vector::column;

/// The capsule's core in the box's frame.
struct Segment<'a> {
    placed: Placed<'a>,
    direction: Vector3<f64>,
    half_length: f64,
}

/// One end of a stretch of the segment.
#[derive(Clone, Copy)]
struct End {
    /// From the segment's middle (m).
    travel: f64,
    /// The outward normal of the side of the box that cuts the segment here, if this is not its own end.
    side: Option<Vector3<f64>>,
}

pub(super) fn collide(pair: Pair, sink: Sink) {
    let placed = Placed::new(pair);
    let separations = placed.face_separations();
    if separations.max() > pair.reach() {
        return;
    }
    let edge_axis = placed.edge_axis::<2>(separations.max());
    let separation = edge_axis.map_or(separations.max(), |axis| axis.separation);
    let segment = Segment { direction: column(&placed.turn, 2), half_length: pair.b.stretch.z, placed };
    match edge_axis {
        _ if separation > pair.reach() => {}
        // From here on, every point of the segment is more than a tie beyond some face.
        _ if separation > 2.0 * TIE => segment.outside(sink),
        Some(axis) => pair.offer(&segment.placed.edge_edge(&axis).0, sink),
        None => segment.under_face(largest(&separations), sink),
    }
}

impl Segment<'_> {
    fn at(&self, travel: f64) -> Vector3<f64> {
        self.placed.offset + self.direction * travel
    }

    fn unit(&self, travel: f64) -> Vector3<f64> {
        along(2, to_unit(travel, self.half_length))
    }

    /// The stretch that is over a face. A pair of sides that would leave nothing does not cut it.
    fn clip(&self, axis: usize) -> [End; 2] {
        let mut ends = [-self.half_length, self.half_length].map(|travel| End { travel, side: None });
        let mut sides = others(axis);
        if self.direction[sides[1]].abs() > self.direction[sides[0]].abs() + TIE {
            sides.reverse();
        }
        for side in sides {
            let (half, heading) = (self.placed.pair.a.stretch[side], self.direction[side].signum());
            let [low, high] = ends.map(|end| self.at(end.travel)[side] * heading);
            if low > half + BORDER || high < -half - BORDER {
                continue;
            }
            let bounds = ends.map(|end| end.travel);
            for (end, beyond, sign) in [(0, -low, -heading), (1, high, heading)] {
                if beyond > half + BORDER {
                    let travel = (sign * half - self.placed.offset[side]) / self.direction[side];
                    ends[end] = End { travel: travel.max(bounds[0]).min(bounds[1]), side: Some(along(side, sign)) };
                }
            }
        }
        ends
    }

    /// An end of the stretch against the plane of a face.
    fn over_face(&self, face: Vector3<f64>, end: &End) -> Candidate {
        let (pair, vertex) = (&self.placed.pair, self.unit(end.travel));
        let height = face.dot(&(self.at(end.travel) - pair.a.local(&face)));
        match end.side {
            Some(side) => self.placed.crossing(face, side, 2, vertex, height),
            None => pair.candidate(&face, &vertex, over_plane(face, face, vertex), height),
        }
    }

    /// The manifold of a segment that reaches into the box, and whose nearest way out is through a face.
    fn under_face(&self, axis: usize, sink: Sink) {
        let (face, ends) = (along(axis, side_of(self.placed.offset[axis])), self.clip(axis));
        let [low, high] = ends.map(|end| self.over_face(face, &end));
        if ends[1].travel - ends[0].travel > SHORT {
            self.placed.pair.offer(&low, sink);
            self.placed.pair.offer(&high, sink);
        } else {
            self.placed.pair.offer(if high.distance < low.distance - TIE { &high } else { &low }, sink);
        }
    }

    /// The manifold of a segment that is clear of the box.
    fn outside(&self, sink: Sink) {
        let (pair, travel) = (&self.placed.pair, self.closest_travel());
        let (centre, line) = beyond_box(&pair.a.stretch, &self.at(travel));
        if line.norm() > pair.reach() + TIE {
            return;
        }
        let axis = largest(&(self.at(travel).abs() - pair.a.stretch));
        let face = along(axis, side_of(self.at(travel)[axis]));
        let ends = self.clip(axis);
        let mut points = ends.map(|end| self.at_end(face, &end));
        if let [Some(low), Some(high)] = &points
            && (low.id == high.id || ends[1].travel - ends[0].travel <= SHORT)
        {
            points[usize::from(high.distance >= low.distance - TIE)] = None;
        }
        let closest = self.closest(travel, centre, line);
        let least = points.iter().flatten().fold(f64::INFINITY, |least, point| least.min(point.distance));
        let mut is_new = closest.distance < least - TIE;
        for (slot, end) in points.iter_mut().zip(&ends) {
            if slot.is_some_and(|point| point.id == closest.id && closest.distance < point.distance - ROUNDING) {
                (*slot, is_new) = (None, true);
            } else if is_new
                && ((end.travel - travel).abs() <= SHORT || slot.is_some_and(|point| point.id == closest.id))
            {
                *slot = None;
            }
        }
        for point in is_new.then_some(&closest).into_iter().chain(points.iter().flatten()) {
            pair.offer(point, sink);
        }
    }

    /// The point for one end of the stretch along a face, unless the segment has dropped below the face by then.
    fn at_end(&self, face: Vector3<f64>, end: &End) -> Option<Candidate> {
        let (pair, place) = (&self.placed.pair, self.at(end.travel));
        let Some(side) = end.side else { return Some(point_box(pair, &place, self.unit(end.travel))) };
        let point = self.over_face(face, end);
        let third = face.cross(&side).abs();
        if point.distance <= 0.0 {
            None
        } else if third.dot(&(place.abs() - pair.a.stretch)) <= BORDER {
            Some(point)
        } else {
            Some(self.beside_vertex(face + side + third * third.dot(&place).signum()))
        }
    }

    fn beside_vertex(&self, vertex: Vector3<f64>) -> Candidate {
        let back = self.placed.reversed();
        point_segment(&back.pair, &back.place(&vertex), vertex)
    }

    /// The closest features, given the box's and the line from it to the segment.
    fn closest(&self, travel: f64, centre: Vector3<f64>, line: Vector3<f64>) -> Candidate {
        let (pair, faces) = (&self.placed.pair, centre.abs().sum());
        if travel.abs() >= self.half_length {
            return point_box(pair, &self.at(travel), self.unit(travel));
        }
        if faces == 3.0 {
            return self.beside_vertex(centre);
        }
        let edge = centre.iamin();
        let cross = along(edge, 1.0).cross(&self.direction);
        if faces == 2.0 && cross.norm() >= SHALLOW {
            let normal = cross.normalize() * cross.dot(&line).signum();
            let axis = EdgeAxis { edges: [edge, 2], normal, separation: line.norm() };
            return self.placed.edge_edge(&axis).0;
        }
        let kind = over_plane(centre, line.try_normalize(0.0).unwrap_or_else(Vector3::z), self.unit(travel));
        pair.candidate(&centre, &Vector3::zeros(), kind, line.norm())
    }

    /// Where along the segment it is closest to the box. The slope of the squared distance rises, and is linear
    /// between the planes of the faces.
    fn closest_travel(&self) -> f64 {
        let half = &self.placed.pair.a.stretch;
        let sample = |travel: f64| {
            (travel, self.at(travel).zip_map(half, |x, half| x - x.min(half).max(-half)).dot(&self.direction))
        };
        let (mut low, mut high) = (sample(-self.half_length), sample(self.half_length));
        if low.1 >= 0.0 {
            return low.0;
        }
        if high.1 <= 0.0 {
            return high.0;
        }
        for axis in 0..3 {
            for plane in [-half[axis], half[axis]] {
                let travel = (plane - self.placed.offset[axis]) / self.direction[axis];
                if low.0 < travel && travel < high.0 {
                    let next = sample(travel);
                    *(if next.1 < 0.0 { &mut low } else { &mut high }) = next;
                }
            }
        }
        low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1)
    }
}
