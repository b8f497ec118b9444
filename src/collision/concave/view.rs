//! A convex piece as a mesh sees it. Places and directions here are in the mesh's own coordinates, before its scale.

use nalgebra::{Matrix3, Vector3};
use parry3d_f64::math::Vector;
use parry3d_f64::query::PointQuery;

use crate::collision::convex::Curved;
use crate::collision::feature::{Kind, Ray};
use crate::collision::narrowphase::collide_pieces;
use crate::collision::piece::{Core, Piece};
use crate::collision::{Frame, Point, Solid};
use crate::math::vector::{apply, apply_transposed};
use crate::model::mesh::triangles::{Triangle, Triangles};
use crate::model::{HeightField, Shape};

pub(super) struct View<'a> {
    pub surface: &'a Triangles,
    /// The grid that the surface was made from, if any.
    field: Option<&'a HeightField>,
    pub frame: &'a Frame<f64>,
    pub piece: &'a Piece<'a>,
    /// Metres for each unit of the mesh.
    pub scale: f64,
    /// A point well inside the piece.
    pub center: Vector3<f64>,
    /// The lowest and highest coordinates of the piece.
    pub bounds: [Vector3<f64>; 2],
}

impl<'a> View<'a> {
    pub fn new(surface: &'a Triangles, &Solid { shape, frame, .. }: &Solid<'a>, piece: &'a Piece<'a>) -> Self {
        let mut view = Self {
            surface,
            field: if let Shape::HeightField(field) = shape { Some(field) } else { None },
            frame,
            piece,
            scale: frame.stretch.x,
            center: Vector3::zeros(),
            bounds: Default::default(),
        };
        view.center = view.place(&super::middle(piece));
        view.bounds = [-1.0, 1.0].map(|sign| Vector3::from_fn(|axis, _| view.support(&Vector3::ith(axis, sign))[axis]));
        view
    }

    /// Whether a grid shows a box to be more than `clearance` above its terrain.
    pub fn is_above(&self, [low, high]: &[Vector3<f64>; 2], clearance: f64) -> bool {
        self.field.is_some_and(|field| {
            low.z - clearance > field.top_under(&[low.add_scalar(-clearance), high.add_scalar(clearance)])
        })
    }

    /// Visits the triangles whose boxes meet this one.
    pub fn for_each_within(&self, region: [Vector3<f64>; 2], visit: impl FnMut(u32)) {
        match self.field.and_then(|field| field.within(&region)) {
            Some(cells) => {
                cells.filter(|&index| self.surface.all[index as usize].normal != Vector3::zeros()).for_each(visit)
            }
            None => self.surface.within(region).for_each(visit),
        }
    }

    /// Whether a place is inside the solid.
    pub fn contains(&self, place: &Vector3<f64>) -> bool {
        self.field.map_or_else(|| self.surface.contains(place), |field| field.contains(place))
    }

    /// Where a point of the world is.
    pub fn place(&self, point: &Vector3<f64>) -> Vector3<f64> {
        apply_transposed(&self.frame.rot, &(point - self.frame.pos)) / self.scale
    }

    /// A point of the piece that is farthest along a unit direction.
    pub fn support(&self, direction: &Vector3<f64>) -> Vector3<f64> {
        self.place(&self.piece.support(&apply(&self.frame.rot, direction)))
    }

    /// The plane of a triangle's patch, facing out of the mesh.
    pub fn plane(&self, triangle: &Triangle) -> Ray {
        let seed = &self.surface.all[triangle.patch as usize];
        let direction = seed.normal * seed.normal.dot(&triangle.normal).signum();
        Ray { point: self.surface.vertices[seed.corners[0] as usize], direction }
    }

    /// The same plane facing the piece, unless the piece is behind a face of a solid.
    pub fn facing(&self, triangle: &Triangle) -> Option<Ray> {
        let plane = self.plane(triangle);
        match height(&plane, &self.center) >= 0.0 {
            true => Some(plane),
            false if self.surface.is_closed => None,
            false => Some(Ray { direction: -plane.direction, ..plane }),
        }
    }

    /// The least gap (m) between the piece and a plane.
    pub fn clearance(&self, plane: &Ray) -> f64 {
        height(plane, &self.support(&-plane.direction)) * self.scale
    }

    /// The distance (m) from a place to a triangle.
    pub fn distance(&self, triangle: &Triangle, place: &Vector3<f64>) -> f64 {
        let [a, b, c] = self.surface.points(triangle).map(|corner| corner - place).map(|v| Vector::new(v.x, v.y, v.z));
        parry3d_f64::shape::Triangle::new(a, b, c).distance_to_local_point(Vector::ZERO, true) * self.scale
    }

    /// Appends the piece's points against the whole of a plane of the mesh.
    pub fn collide_plane(&self, plane: &Ray, margin: f64, out: &mut Vec<Point>) {
        let normal = plane.direction;
        let across = normal.cross(&Vector3::ith(normal.iamin(), 1.0)).normalize();
        let rot = self.frame.rot * Matrix3::from_columns(&[across, normal.cross(&across), normal]);
        let frame = Frame { pos: self.frame.pos + self.frame.arm(&plane.point), rot, ..Frame::unplaced() };
        let start = out.len();
        collide_pieces(&Piece { core: Core::Plane, frame: &frame }, self.piece, margin, out);
        for point in &mut out[start..] {
            // The feature is moved from the plane's frame to the mesh's.
            match &mut point.feature.kind {
                Kind::FaceVertex { face, .. }
                | Kind::Curved(Curved::FaceBall { face } | Curved::FaceRim { face, .. }) => *face = *plane,
                other => debug_assert!(false, "a plane touches only by its face, not as {other:?}"),
            }
            point.touch = point.feature.evaluate(self.frame, self.piece.frame);
        }
    }
}

/// How far a place is in front of a plane.
pub(super) fn height(plane: &Ray, place: &Vector3<f64>) -> f64 {
    plane.direction.dot(&(place - plane.point))
}

/// How far a place is outside each edge of a triangle with this normal.
pub(super) fn outside(corners: &[Vector3<f64>; 3], normal: &Vector3<f64>, place: &Vector3<f64>) -> [f64; 3] {
    std::array::from_fn(|k| (corners[(k + 1) % 3] - corners[k]).cross(normal).normalize().dot(&(place - corners[k])))
}

/// The distance between two boxes along the axes.
pub(super) fn between([low, high]: &[Vector3<f64>; 2], other: &[Vector3<f64>; 2]) -> f64 {
    (low - other[1]).sup(&(other[0] - high)).sup(&Vector3::zeros()).norm()
}
