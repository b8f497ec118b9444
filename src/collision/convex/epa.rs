//! The depth of two overlapping cores, by van den Bergen's expanding polytope.
//!
//! A polytope inside the set of differences grows at its face nearest to the origin, until that face is on the
//! surface. Its size is bounded, and it stops early rather than become inconsistent through rounding.

use super::gjk::{Difference, Estimate, Polish, Simplex, area};
use super::pair::Pair;
use super::{Vector, tangents};

/// Enough for rounding level unless the overlap is about as deep in many directions.
const MAX_CORNERS: usize = 160;

/// By Euler's formula.
const MAX_FACES: usize = 2 * MAX_CORNERS - 4;

/// The most edges of the hole that one new corner opens.
const MAX_HORIZON: usize = 96;

/// The doubt about the depth (m) above which it is worth searching from every face.
const UNSETTLED: f64 = 1e-8;

#[derive(Clone, Copy, Default)]
struct Face {
    corners: [u8; 3],
    normal: Vector,
    /// Of its plane from the origin (m); negative if the origin is outside.
    offset: f64,
}

struct Polytope {
    corners: [Difference; MAX_CORNERS],
    corner_count: usize,
    faces: [Face; MAX_FACES],
    face_count: usize,
}

impl Polytope {
    fn face(&self, corners: [u8; 3]) -> Option<Face> {
        let [a, b, c] = corners.map(|index| &self.corners[usize::from(index)].at);
        let normal = area(a, b, c).try_normalize(0.0)?;
        Some(Face { corners, normal, offset: normal.dot(a) })
    }

    fn faces(&self) -> &[Face] {
        &self.faces[..self.face_count]
    }

    fn nearest(&self) -> Face {
        *self.faces().iter().fold(&self.faces[0], |best, face| if face.offset < best.offset { face } else { best })
    }

    /// Completes the first corners to a tetrahedron, unless the set of differences is flat.
    fn start(&mut self, pair: &Pair, best: &mut Estimate) -> Option<()> {
        while self.corner_count < 4 {
            let [a, b, c] = [0, 1, 2].map(|index| self.corners[index].at);
            let directions: &[Vector] = match self.corner_count {
                1 => &[Vector::z(), Vector::x(), Vector::y()],
                2 => &tangents(&(b - a).try_normalize(0.0)?),
                _ => &[area(&a, &b, &c).try_normalize(0.0)?],
            };
            let reaches = directions.iter().flat_map(|direction| [*direction, -direction]).map(|direction| {
                let corner = best.probe(pair, &direction);
                (direction.dot(&(corner.at - a)), corner)
            });
            let (_, corner) = reaches.filter(|(reach, _)| *reach > pair.noise).max_by(|a, b| a.0.total_cmp(&b.0))?;
            self.corners[self.corner_count] = corner;
            self.corner_count += 1;
        }
        let [a, b, c, d] = [0, 1, 2, 3].map(|index| self.corners[index].at);
        if area(&a, &b, &c).dot(&(d - a)) > 0.0 {
            self.corners.swap(0, 1);
        }
        for (slot, corners) in [[0, 1, 2], [1, 0, 3], [2, 1, 3], [0, 2, 3]].into_iter().enumerate() {
            self.faces[slot] = self.face(corners)?;
        }
        self.face_count = 4;
        Some(())
    }

    /// Replaces the faces that see `corner` by a cone to it, or changes nothing if that cannot be done soundly.
    fn add(&mut self, corner: Difference, noise: f64) -> Option<()> {
        *self.corners.get_mut(self.corner_count)? = corner;
        let sees = |face: &Face| face.normal.dot(&corner.at) - face.offset > noise;
        let (mut horizon, mut count, mut removed) = ([[0; 2]; MAX_HORIZON], 0, 0);
        for &Face { corners: [a, b, c], .. } in self.faces().iter().filter(|face| sees(face)) {
            removed += 1;
            for [from, to] in [[a, b], [b, c], [c, a]] {
                if let Some(twin) = horizon[..count].iter().position(|edge| *edge == [to, from]) {
                    count -= 1;
                    horizon[twin] = horizon[count];
                } else {
                    *horizon.get_mut(count)? = [from, to];
                    count += 1;
                }
            }
        }
        let cone = |&[from, to]: &[u8; 2]| [from, to, self.corner_count as u8];
        let (horizon, apex) = (&horizon[..count], self.corner_count as u8);
        // A hole that is one disc gains at most two faces.
        if count == 0 || count > removed + 2 || horizon.iter().any(|edge| self.face(cone(edge)).is_none()) {
            return None;
        }
        for slot in (0..self.face_count).rev() {
            if sees(&self.faces[slot]) {
                self.face_count -= 1;
                self.faces[slot] = self.faces[self.face_count];
            }
        }
        for &[from, to] in horizon {
            self.faces[self.face_count] = self.face([from, to, apex])?;
            self.face_count += 1;
        }
        self.corner_count += 1;
        Some(())
    }
}

/// Improves an estimate whose simplex holds the origin, with the `enclosing` corner if there is one, or nearly does.
#[inline(never)]
pub(super) fn expand(pair: &Pair, best: &mut Estimate, enclosing: Option<Difference>, tolerance: f64, polish: Polish) {
    let (corners, faces) = ([Difference::default(); MAX_CORNERS], [Face::default(); MAX_FACES]);
    let mut polytope = Polytope { corners, corner_count: 0, faces, face_count: 0 };
    for corner in best.simplex.corners().iter().chain(&enclosing) {
        polytope.corners[polytope.corner_count] = *corner;
        polytope.corner_count += 1;
    }
    if polytope.start(pair, best).is_none() {
        return;
    }
    let offset = loop {
        let face = polytope.nearest();
        let corner = best.probe(pair, &face.normal);
        if face.normal.dot(&corner.at) - face.offset <= tolerance || polytope.add(corner, pair.noise).is_none() {
            break face.offset;
        }
    };
    // A flat side is split among several faces, and only one of them is under the origin.
    let target = best.normal * -best.separation;
    let miss = |simplex: &Simplex| (simplex.nearest - target).norm_squared();
    let level = offset.max(-best.separation) + tolerance;
    let simplex = |face: &Face| {
        let [a, b, c] = face.corners.map(|index| &polytope.corners[usize::from(index)]);
        Simplex::triangle(a, b, c)
    };
    let simplices = polytope.faces().iter().filter(|face| face.offset <= level).map(simplex);
    best.simplex = simplices.min_by(|a, b| miss(a).total_cmp(&miss(b))).unwrap_or(best.simplex);

    // If the polytope stopped short, any face that is nearer than the best plane may hide a shallower way out.
    for face in polytope.faces() {
        let before = best.separation;
        if face.offset < -before - tolerance.max(UNSETTLED) {
            let start = Estimate { simplex: simplex(face), normal: face.normal, separation: f64::NEG_INFINITY };
            best.probe(pair, &polish(pair, &start).unwrap_or(face.normal));
            if best.separation > before + pair.noise {
                best.simplex = start.simplex;
            }
        }
    }
}
