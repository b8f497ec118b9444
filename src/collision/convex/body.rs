//! A piece as the search sees it, and the elements of its surface.

use nalgebra::Vector2;

use super::Vector;
use super::curved::Patch;
use crate::collision::Frame;
use crate::collision::feature::Ray;
use crate::collision::piece::Core;
use crate::math::vector::apply_transposed;

/// A point of a unit core, with its index if the core is a polytope.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Vertex {
    pub index: u32,
    pub unit: Vector,
}

/// A smooth part of a unit core's surface. A curved one carries the point from which to search it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Element {
    Vertex(Vertex),
    Edge(Vertex, Vertex),
    Face(u32, Ray),
    Rim(Vector),
    Side(Vector),
    Ball(Vector),
}

impl Element {
    /// Tells apart the elements of one core.
    pub fn key(&self) -> u64 {
        let (kind, index) = match self {
            Self::Vertex(vertex) => (0, u64::from(vertex.index)),
            Self::Edge(a, b) => (1, u64::from(a.index.min(b.index)) << 28 | u64::from(a.index.max(b.index))),
            Self::Face(index, _) => (2, u64::from(*index)),
            Self::Rim(point) => (3, u64::from(point.z > 0.0)),
            Self::Side(_) | Self::Ball(_) => (4, 0),
        };
        index << 3 | kind
    }

    /// The element without its bounds. A face has no patch, since it fixes the normal outright.
    pub fn patch(&self) -> Option<Patch> {
        Some(match *self {
            Self::Vertex(vertex) => Patch::Vertex(vertex.unit),
            Self::Edge(a, b) => Patch::Edge(Ray { point: a.unit, direction: (b.unit - a.unit).try_normalize(0.0)? }),
            Self::Face(..) => return None,
            Self::Rim(point) => Patch::Rim(point),
            Self::Side(point) => Patch::Side(point),
            Self::Ball(point) => Patch::Ball(point),
        })
    }
}

/// The point of the unit cylinder's side at height `z`, in the direction of `toward` from the axis.
pub(super) fn around(toward: &Vector, z: f64) -> Vector {
    toward.xy().try_normalize(1e-150).unwrap_or_else(Vector2::x).push(z)
}

/// A piece, placed relative to the origin of its pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Body<'a> {
    pub core: Core<'a>,
    pub frame: Frame<f64>,
}

impl Body<'_> {
    /// Where a point of the unit core is.
    #[inline]
    pub fn place(&self, unit: &Vector) -> Vector {
        self.frame.pos + self.frame.arm(unit)
    }

    /// A place in the geom's frame (m).
    #[inline]
    pub fn localize(&self, point: &Vector) -> Vector {
        apply_transposed(&self.frame.rot, &(point - self.frame.pos))
    }

    /// How fast each coordinate of the unit core gains height along `direction`.
    #[inline]
    pub fn slopes(&self, direction: &Vector) -> Vector {
        apply_transposed(&self.frame.rot, direction).component_mul(&self.frame.stretch)
    }

    /// Roughly the radius of the core about its middle (m).
    pub fn size(&self) -> f64 {
        match self.core {
            Core::Plane => 0.0,
            Core::Hull(hull) => (hull.bounds[1] - hull.bounds[0]).norm() * 0.5 * self.frame.stretch.x,
            Core::Triangle([a, b, c]) => (b - a).norm().max((c - a).norm()) * 0.5 * self.frame.stretch.x,
            _ => self.frame.stretch.norm(),
        }
    }

    /// A point well inside the core.
    pub fn middle(&self) -> Vector {
        match self.core {
            Core::Hull(hull) => self.place(&hull.center),
            Core::Triangle([a, b, c]) => self.place(&((a + b + c) / 3.0)),
            _ => self.frame.pos,
        }
    }

    /// How many vertices the core has.
    pub fn vertex_count(&self) -> u32 {
        match self.core {
            Core::Plane | Core::Cylinder | Core::Ball => 0,
            Core::Point => 1,
            Core::Segment => 2,
            Core::Triangle(_) => 3,
            Core::Box => 8,
            Core::Hull(hull) => hull.vertices.len() as u32,
        }
    }

    /// A polytope's vertex. Each bit of a box's index is the sign along one axis.
    #[inline]
    pub fn vertex(&self, index: u32) -> Vertex {
        let sign = |bit: usize| if index >> bit & 1 == 1 { 1.0 } else { -1.0 };
        let unit = match self.core {
            Core::Segment => Vector::new(0.0, 0.0, sign(0)),
            Core::Box => Vector::new(sign(0), sign(1), sign(2)),
            Core::Hull(hull) => hull.vertices[index as usize],
            Core::Triangle(corners) => corners[index as usize],
            Core::Plane | Core::Point | Core::Cylinder | Core::Ball => Vector::zeros(),
        };
        Vertex { index, unit }
    }

    /// A point of the core that is farthest along `direction`.
    #[inline]
    pub fn top(&self, direction: &Vector) -> Vertex {
        let slopes = self.slopes(direction);
        let bit = |axis: usize| u32::from(slopes[axis] >= 0.0);
        self.vertex(match self.core {
            Core::Plane | Core::Point => 0,
            Core::Segment => bit(2),
            Core::Box => bit(0) | bit(1) << 1 | bit(2) << 2,
            Core::Hull(hull) => hull.farthest(&slopes) as u32,
            Core::Triangle(corners) => Vector::from_fn(|k, _| corners[k].dot(&slopes)).imax() as u32,
            Core::Cylinder | Core::Ball => return Vertex { index: 0, unit: self.core.support(&slopes) },
        })
    }

    /// The element that holds a point from [`top`](Self::top).
    pub fn tip(&self, top: Vertex) -> Element {
        match self.core {
            Core::Cylinder => Element::Rim(top.unit),
            Core::Ball => Element::Ball(top.unit),
            _ => Element::Vertex(top),
        }
    }

    /// How far a point on an element's line is past its ends (m).
    pub fn overshoot(&self, element: &Element, point: &Vector) -> f64 {
        match element {
            Element::Side(_) => self.localize(point).z.abs() - self.frame.stretch.z,
            Element::Edge(from, to) => {
                let (from, to) = (self.place(&from.unit), self.place(&to.unit));
                (from - point).dot(&(to - from)).max((point - to).dot(&(to - from))) / (to - from).norm()
            }
            Element::Vertex(_) | Element::Face(..) | Element::Rim(_) | Element::Ball(_) => 0.0,
        }
    }

    /// The straight line of the surface that is highest and most level along `direction`, with its two ends.
    pub fn ridge(&self, direction: &Vector) -> Option<(Element, [Vertex; 2])> {
        let top = self.top(direction);
        let slope = |other: &Vertex| {
            let edge = self.frame.arm(&(other.unit - top.unit));
            edge.dot(direction).abs() / edge.norm()
        };
        let most_level = |others: &[u32]| {
            others.iter().map(|&index| self.vertex(index)).min_by(|a, b| slope(a).total_cmp(&slope(b)))
        };
        let other = match self.core {
            Core::Plane | Core::Point | Core::Ball => None,
            Core::Cylinder => {
                let ends = [0, 1].map(|index| Vertex { index, unit: around(&top.unit, f64::from(2 * index) - 1.0) });
                return Some((Element::Side(around(&top.unit, 0.0)), ends));
            }
            Core::Segment => Some(self.vertex(top.index ^ 1)),
            Core::Box => most_level(&[1, 2, 4].map(|bit| top.index ^ bit)),
            Core::Triangle(_) => most_level(&[1, 2].map(|step| (top.index + step) % 3)),
            Core::Hull(hull) => most_level(&hull.neighbours[top.index as usize]),
        }?;
        let ends = if top.index < other.index { [top, other] } else { [other, top] };
        Some((Element::Edge(ends[0], ends[1]), ends))
    }
}
