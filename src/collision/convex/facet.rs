//! The flat faces of a body: polygons, a cylinder's caps, and the plane.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Vector;
use super::body::{Body, Element, Vertex, around};
use crate::collision::feature::Ray;
use crate::collision::piece::Core;
use crate::math::vector::{apply, apply_transposed};

/// The points of a rim that stand for its corners.
const OCTAGON: [[f64; 2]; 8] = {
    const D: f64 = FRAC_1_SQRT_2;
    [[1.0, 0.0], [D, D], [0.0, 1.0], [-D, D], [-1.0, 0.0], [-D, -D], [0.0, -1.0], [D, -D]]
};

/// The slope below which both ends of an edge are farthest, so that rounding does not choose between them.
const LEVEL_EDGE: f64 = 1e-9;

/// A flat face of a body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facet<'a> {
    pub body: &'a Body<'a>,
    index: u32,
    /// A point of the face and its outward normal, on the unit core.
    pub ray: Ray,
    /// That point and normal, placed.
    pub origin: Vector,
    pub normal: Vector,
}

/// Where a segment, seen along a facet's normal, crosses its outline.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    /// How far along the segment, from 0 to 1.
    pub share: f64,
    /// The edge or rim that is crossed.
    pub border: Element,
    /// Its outward normal within the facet, in the geom's frame.
    pub outward: Vector,
}

impl<'a> Facet<'a> {
    /// Among the faces at the body's farthest point along `direction`, the one that faces it most.
    pub fn facing(body: &'a Body<'a>, direction: &Vector) -> Option<Self> {
        let local = apply_transposed(&body.frame.rot, direction);
        let along = |axis: usize| {
            let normal = Vector::ith(axis, if local[axis] < 0.0 { -1.0 } else { 1.0 });
            (2 * axis as u32 + u32::from(local[axis] >= 0.0), normal, normal)
        };
        let (index, point, direction) = match body.core {
            Core::Point | Core::Segment | Core::Ball => return None,
            Core::Plane => (0, Vector::zeros(), Vector::z()),
            Core::Box => along(local.iamax()),
            Core::Cylinder => along(2),
            Core::Triangle([a, b, c]) => {
                let normal = (b - a).cross(&(c - a)).try_normalize(0.0)?;
                if normal.dot(&local) < 0.0 { (1, *a, -normal) } else { (0, *a, normal) }
            }
            Core::Hull(hull) => {
                let lean = |index: u32| hull.faces[index as usize].normal.dot(&local);
                let top = hull.farthest(&local) as u32;
                let is_level = |&other: &u32| {
                    let edge = hull.vertices[other as usize] - hull.vertices[top as usize];
                    edge.dot(&local).powi(2) <= LEVEL_EDGE * LEVEL_EDGE * edge.norm_squared()
                };
                let tops = hull.neighbours[top as usize].iter().copied().filter(is_level).chain([top]);
                let faces = tops.flat_map(|vertex| hull.faces_at[vertex as usize].iter().copied());
                let index = faces.max_by(|&a, &b| lean(a).total_cmp(&lean(b)))?;
                let face = &hull.faces[index as usize];
                (index, hull.vertices[face.corners[0] as usize], face.normal)
            }
        };
        let (origin, normal) = (body.place(&point), apply(&body.frame.rot, &direction));
        Some(Self { body, index, ray: Ray { point, direction }, origin, normal })
    }

    pub fn element(&self) -> Element {
        Element::Face(self.index, self.ray)
    }

    pub fn is_disc(&self) -> bool {
        matches!(self.body.core, Core::Cylinder)
    }

    fn corner_count(&self) -> usize {
        match self.body.core {
            Core::Box => 4,
            Core::Cylinder => OCTAGON.len(),
            Core::Triangle(_) => 3,
            Core::Hull(hull) => hull.faces[self.index as usize].corners.len(),
            _ => 0,
        }
    }

    fn corner(&self, k: usize) -> Vertex {
        self.body.vertex(match self.body.core {
            Core::Hull(hull) => hull.faces[self.index as usize].corners[k],
            Core::Box => {
                let (axis, upper) = (self.index / 2, self.index % 2);
                let (u, v) = [(0, 0), (1, 0), (1, 1), (0, 1)][if upper == 1 { k } else { 3 - k }];
                upper << axis | u << ((axis + 1) % 3) | v << ((axis + 2) % 3)
            }
            Core::Cylinder => {
                let unit = Vector::new(OCTAGON[k][0], OCTAGON[k][1], self.ray.point.z);
                return Vertex { index: 8 * self.index + k as u32, unit };
            }
            _ => (if self.index == 0 { k } else { 2 - k }) as u32,
        })
    }

    /// Anticlockwise from outside. A disc gives points fixed on its rim.
    pub fn corners(&self) -> impl Iterator<Item = Vertex> {
        (0..self.corner_count()).map(|k| self.corner(k))
    }

    /// From each corner to the next.
    pub fn edges(&self) -> impl Iterator<Item = [Vertex; 2]> {
        let count = self.corner_count();
        (0..count).map(move |k| [self.corner(k), self.corner(if k + 1 == count { 0 } else { k + 1 })])
    }

    /// Roughly the area (m²).
    pub fn area(&self) -> f64 {
        let spoke = |corner: Vertex| self.body.frame.local(&(corner.unit - self.ray.point));
        self.edges().map(|[a, b]| 0.5 * spoke(a).cross(&spoke(b)).dot(&self.ray.direction)).sum()
    }

    /// How far a point is above the facet's plane (m).
    pub fn height(&self, point: &Vector) -> f64 {
        self.normal.dot(&(point - self.origin))
    }

    /// A point of an edge and its outward unit normal, in the geom's frame.
    fn fence(&self, [from, to]: &[Vertex; 2]) -> (Vector, Vector) {
        let frame = &self.body.frame;
        (frame.local(&from.unit), frame.local(&(to.unit - from.unit)).cross(&self.ray.direction).normalize())
    }

    /// Whether a point is within `slack` (m) of the outline, seen along the normal.
    #[inline]
    pub fn covers(&self, point: &Vector, slack: f64) -> bool {
        match self.body.core {
            Core::Plane => true,
            Core::Hull(hull) => {
                let (local, scale) = (self.body.localize(point), self.body.frame.stretch.x);
                hull.faces[self.index as usize]
                    .fences
                    .iter()
                    .all(|(outward, at)| outward.dot(&local) - at * scale <= slack)
            }
            _ => self.excess(point) <= slack,
        }
    }

    /// How far outside the outline a point is, seen along the normal (m). Negative inside.
    pub fn excess(&self, point: &Vector) -> f64 {
        let (local, stretch) = (self.body.localize(point), &self.body.frame.stretch);
        match self.body.core {
            Core::Cylinder => local.xy().norm() - stretch.x,
            Core::Box => {
                let beyond = |step: u32| {
                    let axis = ((self.index / 2 + step) % 3) as usize;
                    local[axis].abs() - stretch[axis]
                };
                beyond(1).max(beyond(2))
            }
            Core::Hull(hull) => {
                let fences = hull.faces[self.index as usize].fences.iter();
                fences.fold(f64::NEG_INFINITY, |most, (outward, at)| most.max(outward.dot(&local) - at * stretch.x))
            }
            _ => self
                .edges()
                .map(|edge| self.fence(&edge))
                .fold(f64::NEG_INFINITY, |most, (start, outward)| most.max(outward.dot(&(local - start)))),
        }
    }

    /// Where a segment enters and where it leaves the outline. Ends within `slack` (m) of it count as inside.
    pub fn cuts(&self, ends: [Vector; 2], slack: f64) -> [Option<Cut>; 2] {
        let [from, to] = ends.map(|end| self.body.localize(&end));
        if self.is_disc() {
            let (start, run, radius) = (from.xy(), (to - from).xy(), self.body.frame.stretch.x);
            let middle = -start.dot(&run) / run.norm_squared();
            let half = ((radius * radius - (start + run * middle).norm_squared()) / run.norm_squared()).sqrt();
            return [(middle - half, from), (middle + half, to)].map(|(share, end)| {
                ((0.0..=1.0).contains(&share) && end.xy().norm() > radius + slack).then(|| {
                    let outward = around(&from.lerp(&to, share), 0.0);
                    Cut { share, border: Element::Rim(outward + self.ray.point), outward }
                })
            });
        }
        let (mut cuts, mut span) = ([None; 2], [0.0, 1.0]);
        for edge in self.edges() {
            let (start, outward) = self.fence(&edge);
            let [before, after] = [from, to].map(|end| outward.dot(&(end - start)));
            if before.max(after) <= slack {
                continue;
            }
            if before.min(after) > 0.0 {
                return [None; 2];
            }
            let (share, leaves) = (before / (before - after), after > before);
            if if leaves { share < span[1] } else { share > span[0] } {
                span[usize::from(leaves)] = share;
                cuts[usize::from(leaves)] = Some(Cut { share, border: Element::Edge(edge[0], edge[1]), outward });
            }
        }
        if span[0] <= span[1] { cuts } else { [None; 2] }
    }
}
