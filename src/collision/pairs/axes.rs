//! Separating axes across an edge of a box and an edge of a second box, or a segment: a box with no width.

use nalgebra::{Matrix3, Vector3};

use super::{BORDER, Candidate, PARALLEL, Pair, SHALLOW, TIE, along, others, over_plane, side_of, to_unit};
use crate::collision::feature::{Kind, Ray};
use crate::math::vector::{apply, apply_transposed, column};

/// Separations (m) of edges that differ by less are tied. Far below [`TIE`], as the pair of edges that loses a tie
/// may cross far from the pair that wins.
const EDGE_TIE: f64 = 1e-12;

/// A pair, with the pose of `b` in the frame of `a`.
pub(super) struct Placed<'a> {
    pub pair: Pair<'a>,
    pub offset: Vector3<f64>,
    pub turn: Matrix3<f64>,
}

/// The direction across two edges.
#[derive(Clone, Copy)]
pub(super) struct EdgeAxis {
    /// The axes of `a` and `b` that the edges run along.
    pub edges: [usize; 2],
    /// From `a` to `b`, in the frame of `a`.
    pub normal: Vector3<f64>,
    /// How far apart the cores are along the normal (m).
    pub separation: f64,
}

impl<'a> Placed<'a> {
    #[inline(always)]
    pub fn new(pair: Pair<'a>) -> Self {
        Self { pair, offset: pair.offset(), turn: pair.turn() }
    }

    #[inline(always)]
    pub fn reversed(&self) -> Self {
        let offset = -apply_transposed(&self.turn, &self.offset);
        Self { pair: self.pair.reversed(), offset, turn: self.turn.transpose() }
    }

    /// Where a point of the unit core of `b` is in the frame of `a`.
    #[inline(always)]
    pub fn place(&self, unit: &Vector3<f64>) -> Vector3<f64> {
        self.offset + apply(&self.turn, &self.pair.b.local(unit))
    }

    /// How far apart the cores are along each axis of `a` (m).
    #[inline(always)]
    pub fn face_separations(&self) -> Vector3<f64> {
        self.offset.abs() - self.pair.a.stretch - apply(&self.turn.abs(), &self.pair.b.stretch)
    }

    /// The best axis across an edge of `a` and one along an axis of `b` from `FIRST` on, if it beats the faces.
    #[inline(always)]
    pub fn edge_axis<const FIRST: usize>(&self, face_separation: f64) -> Option<EdgeAxis> {
        let (half_a, half_b, turn) = (&self.pair.a.stretch, &self.pair.b.stretch, &self.turn);
        let (mut best, mut to_beat) = (None, face_separation + TIE);
        for i in 0..3 {
            let [u, v] = others(i);
            for j in FIRST..3 {
                let (normal_u, normal_v) = (-turn[(v, j)], turn[(u, j)]);
                // Cofactors would give these too, but with rounding that a small sine magnifies.
                let extent = |k: usize| half_b[k] * (normal_u * turn[(u, k)] + normal_v * turn[(v, k)]).abs();
                let [k, l] = others(j);
                let extents = half_a[u] * normal_u.abs() + half_a[v] * normal_v.abs() + extent(k) + extent(l);
                let apart = (normal_u * self.offset[u] + normal_v * self.offset[v]).abs() - extents;
                let sine_squared = normal_u * normal_u + normal_v * normal_v;
                if apart * apart.abs() > to_beat * to_beat.abs() * sine_squared && sine_squared > PARALLEL * PARALLEL {
                    let separation = apart / sine_squared.sqrt();
                    (best, to_beat) = (Some(([i, j], separation)), separation + EDGE_TIE);
                }
            }
        }
        best.map(|(edges @ [i, j], separation)| {
            let cross = along(i, 1.0).cross(&column(turn, j)).normalize();
            EdgeAxis { edges, normal: cross * side_of(cross.dot(&self.offset)), separation }
        })
    }

    /// The edges that face each other along an axis, and whether their lines are closest within both.
    pub fn edge_edge(&self, axis: &EdgeAxis) -> (Candidate, bool) {
        let (EdgeAxis { edges: [i, j], normal, separation }, Pair { a, b, .. }) = (*axis, self.pair);
        let mut of_a = normal.map(f64::signum);
        let mut of_b = apply_transposed(&self.turn, &normal)
            .zip_map(&b.stretch, |x, half| if half > 0.0 { -x.signum() } else { 0.0 });
        (of_a[i], of_b[j]) = (0.0, 0.0);
        let (line, direction) = (self.place(&of_b) - a.local(&of_a), column(&self.turn, j));
        let side = along(i, 1.0).cross(&normal);
        // Plus or minus the sine of the angle between the edges.
        let rate = side.dot(&direction);
        let travel = -side.dot(&line) / rate;
        let is_within =
            travel.abs() <= b.stretch[j] + BORDER && (line[i] + direction[i] * travel).abs() <= a.stretch[i] + BORDER;
        let kind = if is_within && rate.abs() >= SHALLOW {
            let first = Ray { point: of_a, direction: along(i, -rate.signum()) };
            Kind::EdgeEdge { first, second: Ray { point: of_b, direction: along(j, 1.0) } }
        } else {
            over_plane(of_a, normal, of_b + along(j, to_unit(travel, b.stretch[j])))
        };
        (self.pair.candidate(&of_a, &of_b, kind, separation), is_within)
    }

    /// Where an edge of `b` along `axis` passes over the `side` of a `face` of `a`, at the unit coordinates `at`.
    #[inline(always)]
    pub fn crossing(
        &self,
        face: Vector3<f64>,
        side: Vector3<f64>,
        axis: usize,
        at: Vector3<f64>,
        height: f64,
    ) -> Candidate {
        let edge = Ray { point: at - along(axis, at[axis]), direction: along(axis, 1.0) };
        let kind = if side.dot(&column(&self.turn, axis)).abs() < SHALLOW {
            over_plane(face, face, at)
        } else {
            Kind::Crossing { face: Ray { point: face + side, direction: face }, side, edge }
        };
        self.pair.candidate(&(face + side), &edge.point, kind, height)
    }
}
