//! The part of one box's face that lies over another's.

use nalgebra::Vector3;

use super::axes::Placed;
use super::{BORDER, Candidate, SHORT, along, largest, others, over_plane, side_of, to_unit};
use crate::collision::feature::{Kind, Ray};
use crate::math::vector::{apply_transposed, column};

/// Each of the four sides adds at most one vertex to the four of a face.
const MOST_VERTICES: usize = 8;

/// Lines below this are edges of the incident face. The four from it on are sides of the reference face.
const FIRST_SIDE: u8 = 4;

/// The vertices of a face in order, along its two axes. Edge `k` runs from vertex `k` to the next.
const SQUARE: [[f64; 2]; 4] = [[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]];

#[derive(Clone, Copy, Default)]
struct Vertex {
    /// Along the reference face's two axes, and above it (m).
    place: [f64; 3],
    /// The lines that made it: the one that was cut and the side that cut it, or twice the edge that it starts.
    lines: [u8; 2],
    /// The line to the next vertex.
    onward: u8,
}

/// The incident face of `b`, clipped to the sides of the reference face of `a`.
pub(super) struct Polygon<'a> {
    placed: &'a Placed<'a>,
    /// The axes that the reference and incident faces are normal to.
    axes: [usize; 2],
    /// The centres of the reference and incident faces.
    faces: [Vector3<f64>; 2],
    vertices: [Vertex; MOST_VERTICES],
    count: usize,
}

impl<'a> Polygon<'a> {
    /// Clips the faces that are nearest to facing each other along `normal`, which is in the frame of `a`.
    #[inline]
    pub fn new(placed: &'a Placed<'a>, normal: &Vector3<f64>) -> Self {
        let facing = apply_transposed(&placed.turn, normal);
        let axes @ [i, j] = [largest(&normal.abs()), largest(&facing.abs())];
        let (sign, [u, v], half) = (side_of(normal[i]), others(i), &placed.pair.a.stretch);
        let faces = [along(i, sign), along(j, -side_of(facing[j]))];
        let seen = |x: Vector3<f64>| Vector3::new(x[u], x[v], x[i] * sign);
        let centre = seen(placed.place(&faces[1])) - Vector3::z() * half[i];
        let [first, second] = others(j).map(|k| seen(column(&placed.turn, k)) * placed.pair.b.stretch[k]);
        let mut polygon = Self { placed, axes, faces, vertices: Default::default(), count: 4 };
        for (line, [x, y]) in (0..).zip(SQUARE) {
            let place = (centre + first * x + second * y).into();
            polygon.vertices[usize::from(line)] = Vertex { place, lines: [line; 2], onward: line };
        }
        for (index, half) in [half[u], half[v]].into_iter().enumerate() {
            for (side, sign) in (FIRST_SIDE + 2 * index as u8..).zip([1.0, -1.0]) {
                if sign * centre[index] + first[index].abs() + second[index].abs() > half + BORDER {
                    polygon.cut(side, |vertex| sign * vertex.place[index] - half);
                }
            }
        }
        polygon
    }

    /// One pass of Sutherland and Hodgman's clipping. A vertex on the border stays, and no new one is made beside
    /// it, so that aligned faces give no point twice.
    #[inline(always)]
    fn cut(&mut self, side: u8, beyond: impl Fn(&Vertex) -> f64) {
        let (old, count) = (self.vertices, std::mem::take(&mut self.count));
        let mut keep = |vertex: Vertex| {
            if let Some(slot) = self.vertices.get_mut(self.count) {
                *slot = vertex;
                self.count += 1;
            }
        };
        for (index, from) in old[..count].iter().enumerate() {
            let to = &old[if index + 1 == count { 0 } else { index + 1 }];
            let (start, end) = (beyond(from), beyond(to));
            if start <= BORDER {
                keep(Vertex { onward: if start >= -BORDER && end > BORDER { side } else { from.onward }, ..*from });
            }
            if start.min(end) < -BORDER && start.max(end) > BORDER {
                let share = start / (start - end);
                let place = std::array::from_fn(|k| from.place[k] + (to.place[k] - from.place[k]) * share);
                keep(Vertex { place, lines: [from.onward, side], onward: if end > 0.0 { side } else { from.onward } });
            }
        }
    }

    /// How far each vertex is above the reference face (m).
    #[inline(always)]
    pub fn heights(&self) -> impl Iterator<Item = f64> {
        self.vertices[..self.count].iter().map(|vertex| vertex.place[2])
    }

    /// The outward normal of the reference face, in the frame of `a`.
    #[inline(always)]
    pub fn normal(&self) -> &Vector3<f64> {
        &self.faces[0]
    }

    /// Where a vertex is in the frame of `a`.
    #[inline(always)]
    pub fn place(&self, index: usize) -> Vector3<f64> {
        let ([x, y, height], axis) = (self.vertices[index].place, self.axes[0]);
        let z = (height + self.placed.pair.a.stretch[axis]) * self.faces[0][axis];
        match axis {
            0 => Vector3::new(z, x, y),
            1 => Vector3::new(y, z, x),
            _ => Vector3::new(x, y, z),
        }
    }

    /// Whether a vertex's point of contact is the one at `point`, in the frame of `a`.
    pub fn is_at(&self, index: usize, point: &Vector3<f64>) -> bool {
        (self.place(index) - self.normal() * (0.5 * self.vertices[index].place[2]) - point).amax() < SHORT
    }

    /// Where a vertex is on the unit core of `b`.
    pub fn on_incident(&self, index: usize) -> Vector3<f64> {
        let Placed { pair, offset, turn } = self.placed;
        apply_transposed(turn, &(self.place(index) - offset)).zip_map(&pair.b.stretch, to_unit)
    }

    /// The features that make a vertex.
    #[inline(always)]
    pub fn candidate(&self, index: usize) -> Candidate {
        let Vertex { place: [.., height], lines: [line, cutter], .. } = self.vertices[index];
        let ([face, incident], pair) = (self.faces, &self.placed.pair);
        let side = |line: u8| along(others(self.axes[0])[usize::from(line >> 1 & 1)], SQUARE[usize::from(line & 1)][0]);
        if line >= FIRST_SIDE {
            let corner = Ray { point: face + side(line) + side(cutter), direction: face };
            let kind = Kind::Corner { corner, face: Ray { point: incident, direction: incident } };
            return pair.candidate(&corner.point, &incident, kind, height);
        }
        let (axes, [x, y]) = (others(self.axes[1]), SQUARE[usize::from(line)]);
        let mut vertex = incident + along(axes[0], x) + along(axes[1], y);
        if cutter == line {
            return pair.candidate(&face, &vertex, over_plane(face, face, vertex), height);
        }
        let axis = axes[usize::from(line & 1)];
        let travel = column(&self.placed.turn, axis).dot(&(self.place(index) - self.placed.offset));
        vertex += along(axis, to_unit(travel, pair.b.stretch[axis]) - vertex[axis]);
        self.placed.crossing(face, side(cutter), axis, vertex, height)
    }
}
