//! Two bodies, and the exact feature of one element from each.

use super::Vector;
use super::body::{Body, Element};
use super::curved::{Curved, Patch};
use crate::collision::feature::{Kind, Ray};
use crate::collision::piece::{Core, Piece};
use crate::collision::{Feature, Frame, Point};
use crate::math::vector::{apply, apply_transposed};

/// The rounding of a distance, as a share of the lengths that it is computed from.
const ROUNDING: f64 = 1e-14;

/// The tilt (rad) of a cap against a face below which its lowest point is taken as fixed on the rim. That point runs
/// round at one over the tilt times the rate of tilting.
pub(super) const LEVEL_CAP: f64 = 1e-5;

/// The two bodies. Side 0 is the first, and normals point from it to side 1.
pub(super) struct Pair<'a> {
    pub bodies: [Body<'a>; 2],
    /// The world's point from which the bodies are placed, so that rounding does not grow far from the world's origin.
    pub origin: Vector,
    /// The size of the smaller bounded body (m).
    pub size: f64,
    /// The rounding of distances between them (m).
    pub noise: f64,
}

/// `[own, other]` in the order of the pair, if `own` belongs to `side`.
pub(super) fn ordered<T>(side: usize, own: T, other: T) -> [T; 2] {
    if side == 0 { [own, other] } else { [other, own] }
}

/// The pair's normal as seen from one side: pointing out of it.
pub(super) fn outward(side: usize, normal: &Vector) -> Vector {
    if side == 0 { *normal } else { -normal }
}

/// The id of the point between two elements. `variant` tells apart several of the same two.
pub(super) fn identify(elements: &[Element; 2], variant: u64) -> u64 {
    let mix = |hash: u64, word: u64| (hash.rotate_left(29) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    [elements[0].key(), elements[1].key(), variant, 0].into_iter().fold(1, mix) >> 32
}

impl<'a> Pair<'a> {
    pub fn new(first: &Piece<'a>, second: &Piece<'a>) -> Self {
        let origin = first.frame.pos;
        let bodies = [first, second]
            .map(|piece| Body { core: piece.core, frame: Frame { pos: piece.frame.pos - origin, ..*piece.frame } });
        let sizes = bodies.each_ref().map(|body| body.size() + body.frame.radius);
        let size = match (first.core, second.core) {
            (Core::Plane, _) | (_, Core::Plane) => sizes[0].max(sizes[1]),
            _ => sizes[0].min(sizes[1]),
        };
        let span = bodies[0].middle().norm() + bodies[1].middle().norm() + bodies[1].frame.pos.norm();
        Self { bodies, origin, size, noise: ROUNDING * (sizes[0] + sizes[1] + span) }
    }

    /// The sum of the radii that round the cores (m).
    pub fn radii(&self) -> f64 {
        self.bodies[0].frame.radius + self.bodies[1].frame.radius
    }

    /// The distance between the cores' support planes (m), which is at most their signed distance.
    pub fn separation(&self, normal: &Vector) -> f64 {
        let [a, b] = &self.bodies;
        normal.dot(&(b.place(&b.top(&-normal).unit) - a.place(&a.top(normal).unit)))
    }

    /// The point of a feature whose first shape is on `side`.
    pub fn point(&self, id: u64, side: usize, kind: Kind) -> Point {
        let feature = Feature { kind, swapped: side == 1 };
        Point { id, feature, touch: feature.evaluate(&self.bodies[0].frame, &self.bodies[1].frame) }
    }

    /// Where a point's feature lies on the core of one side.
    pub fn witness(&self, point: &Point, side: usize) -> Vector {
        let touch = &point.touch;
        touch.point - outward(side, &touch.normal) * (0.5 * touch.gap + self.bodies[side].frame.radius)
    }

    /// Two points of the unit cores and a normal, all held fixed: the stand-in where the true feature is singular.
    pub fn frozen(&self, id: u64, [point, vertex]: [Vector; 2], normal: &Vector) -> Point {
        let face = Ray { point, direction: apply_transposed(&self.bodies[0].frame.rot, normal) };
        self.point(id, 0, Kind::FaceVertex { face, vertex })
    }

    /// The closest points of two elements, extended past their bounds, with a normal near `normal`.
    ///
    /// There are none if they, or the normal, would move more than `max_gain` times as fast as the shapes.
    pub fn solve(&self, elements: &[Element; 2], normal: &Vector, max_gain: f64) -> Option<Point> {
        let frames @ [a, b] = [&self.bodies[0].frame, &self.bodies[1].frame];
        let (side, kind) = match elements {
            [Element::Face(_, face), other] => (0, self.on_face(0, face, other)?),
            [other, Element::Face(_, face)] => (1, self.on_face(1, face, other)?),
            _ => match [elements[0].patch()?, elements[1].patch()?] {
                [Patch::Vertex(first), Patch::Vertex(second)] => (0, Kind::VertexVertex { first, second }),
                [Patch::Edge(edge), Patch::Vertex(vertex)] => (0, Kind::EdgeVertex { edge, vertex }),
                [Patch::Vertex(vertex), Patch::Edge(edge)] => (1, Kind::EdgeVertex { edge, vertex }),
                [Patch::Edge(first), Patch::Edge(mut second)] => {
                    let cross = apply(&a.rot, &first.direction).cross(&apply(&b.rot, &second.direction));
                    if cross.norm() * max_gain < 1.0 {
                        return None;
                    }
                    second.direction *= cross.dot(normal).signum();
                    (0, Kind::EdgeEdge { first, second })
                }
                patches => (0, Kind::Curved(Curved::solve(patches, *normal, frames, max_gain)?)),
            },
        };
        let point = self.point(identify(elements, 0), side, kind);
        let turns_about_a_point = matches!(kind, Kind::VertexVertex { .. } | Kind::EdgeVertex { .. });
        (!turns_about_a_point || (point.touch.gap + self.radii()) * max_gain > self.size).then_some(point)
    }

    /// A face of `side` against an element that has one lowest point.
    fn on_face(&self, side: usize, &face: &Ray, other: &Element) -> Option<Kind> {
        Some(match other {
            Element::Vertex(vertex) => Kind::FaceVertex { face, vertex: vertex.unit },
            Element::Ball(_) => Kind::Curved(Curved::FaceBall { face }),
            Element::Rim(rim) => {
                let normal = apply(&self.bodies[side].frame.rot, &face.direction);
                let down = apply_transposed(&self.bodies[1 - side].frame.rot, &-normal);
                if down.xy().norm() < LEVEL_CAP {
                    Kind::FaceVertex { face, vertex: super::body::around(&down, rim.z) }
                } else {
                    Kind::Curved(Curved::FaceRim { face, z: rim.z })
                }
            }
            Element::Edge(..) | Element::Face(..) | Element::Side(_) => return None,
        })
    }
}
