//! The points between a mesh's triangles, the first of the pair, and one convex piece.
//!
//! A face is treated as its plane, and keeps the points that lie over it. So the edges within a flat region do not
//! exist for the piece. Only a triangle with a ridge or a peak is collided on its own, and its points count only if
//! the closest has a normal that the surface really has there.

use nalgebra::Vector3;

use super::view::{View, between, height, outside};
use crate::collision::feature::Ray;
use crate::collision::narrowphase::{collide_pieces, nearest_pieces};
use crate::collision::piece::{Core, Piece};
use crate::collision::{Frame, Point};
use crate::math::vector::apply_transposed;
use crate::model::mesh::triangles::{Bend, Triangle};

/// The distance (m) within which a point is on an edge or a plane. It is above the overlap of a resting contact.
const ON: f64 = 2e-9;

/// The gap (m) within which a piece lies on a face.
const LYING: f64 = 1e-6;

/// The angle (rad) by which a normal may leave its cone: above the bends that single precision puts in a flat face.
const CONE: f64 = 1e-6;

/// The depth, as a share of a piece's inner radius, from which a point is clearly inside it.
const INSIDE: f64 = 0.05;

/// Sets the ids of points on ridges apart from those on faces.
const ON_RIDGE: u64 = 1 << 63;

#[derive(Default)]
pub(super) struct Scratch {
    /// The triangles in range, each after its patch, with their planes facing the piece.
    near: Vec<(u32, u32, Ray)>,
    /// The planes that the piece lies on.
    floors: Vec<Ray>,
    raw: Vec<Point>,
    found: Vec<Point>,
    /// The deepest overlap of one ridged triangle in the last search, whether or not it gave a point (m).
    pub pierced: f64,
}

/// The part of a triangle that a point is on.
#[derive(Clone, Copy)]
enum Part {
    Face,
    Edge(usize),
    Corner(u32),
}

impl Scratch {
    /// The points whose gaps are at most `margin`. Some may coincide.
    pub fn collide(&mut self, view: &View, margin: f64) -> &[Point] {
        self.found.clear();
        self.pierced = 0.0;
        if view.is_above(&view.bounds, (margin.max(0.0) + ON) / view.scale) {
            return &self.found;
        }
        if view.contains(&view.center) {
            self.leave_by_nearest_face(view, margin);
            return &self.found;
        }
        let (reach, [low, high]) = ((margin + ON) / view.scale, view.bounds);
        self.near.clear();
        view.for_each_within([low.add_scalar(-reach), high.add_scalar(reach)], |index| {
            let triangle = &view.surface.all[index as usize];
            self.near.extend(view.facing(triangle).map(|plane| (triangle.patch, index, plane)));
        });
        self.near.sort_unstable_by_key(|&(patch, index, _)| (patch, index));
        self.floors.clear();
        self.add_faces(view, margin);
        self.add_ridges(view, margin);
        &self.found
    }

    /// The closest point, or in overlap the deepest.
    pub fn nearest(&mut self, view: &View) -> Option<Point> {
        let of_triangle = |index: u32| {
            let corners = view.surface.points(&view.surface.all[index as usize]);
            let point = nearest_pieces(&Piece { core: Core::Triangle(&corners), frame: view.frame }, view.piece)?;
            Some((point.touch.gap.max(0.0), point))
        };
        let (_, closest) = view.surface.least(|node| between(&node, &view.bounds) * view.scale, of_triangle)?;
        // One triangle knows nothing of the solid behind it, nor of its neighbours.
        if closest.touch.gap > ON && !view.contains(&view.center) {
            return Some(closest);
        }
        let deepest = self.collide(view, 2.0 * ON).iter().min_by(|a, b| a.touch.gap.total_cmp(&b.touch.gap));
        Some(*deepest.unwrap_or(&closest))
    }

    /// For a piece whose centre is inside the solid.
    fn leave_by_nearest_face(&mut self, view: &View, margin: f64) {
        let of_triangle = |index: u32| {
            let triangle = &view.surface.all[index as usize];
            // Of the faces that share the nearest edge, that which the centre is deepest under.
            let depth = -height(&view.plane(triangle), &view.center) * view.scale;
            let distance = view.distance(triangle, &view.center);
            Some((distance + (distance - depth) * CONE, triangle))
        };
        let to_center = |node| between(&node, &[view.center; 2]) * view.scale;
        let Some((_, triangle)) = view.surface.least(to_center, of_triangle) else { return };
        view.collide_plane(&view.plane(triangle), margin, &mut self.found);
        self.found.iter_mut().for_each(|point| *point = point.of_part(triangle.patch));
    }

    fn add_faces(&mut self, view: &View, margin: f64) {
        for patch in self.near.chunk_by(|a, b| a.0 == b.0) {
            let (seed, _, plane) = patch[0];
            let (clearance, before) = (view.clearance(&plane), self.found.len());
            if clearance > margin + ON {
                continue;
            }
            self.raw.clear();
            view.collide_plane(&plane, margin, &mut self.raw);
            for point in &self.raw {
                let foot = view.place(&point.witness(-1.0));
                let is_over =
                    |&(_, index, _): &(u32, u32, Ray)| covers(view, &view.surface.all[index as usize], &plane, &foot);
                if patch.iter().any(is_over) && (point.touch.gap >= -ON || self.is_way_out(view, point)) {
                    self.found.push(point.of_part(seed));
                }
            }
            if self.found.len() > before && clearance.abs() <= LYING {
                self.floors.push(plane);
            }
        }
    }

    /// Whether a point of the piece that is behind a face went in through it, and not round it or through another.
    fn is_way_out(&self, view: &View, point: &Point) -> bool {
        let tip = view.place(&point.witness(1.0));
        let is_nearer = |(_, index, plane): &(u32, u32, Ray)| {
            height(plane, &tip) * view.scale <= ON
                && view.distance(&view.surface.all[*index as usize], &tip) < -point.touch.gap - ON
        };
        let holds_foot = || {
            let frame = Frame { pos: point.witness(-1.0), ..Frame::unplaced() };
            // A face that only stands on a wide piece has a foot on it too, far in front of the piece's corner.
            let inner = view.piece.inner_radius();
            let most = if -point.touch.gap > inner && inner > 0.0 { -INSIDE * inner } else { ON };
            nearest_pieces(&Piece { core: Core::Point, frame: &frame }, view.piece)
                .is_some_and(|found| found.touch.gap <= most)
        };
        !self.near.iter().any(is_nearer) && (view.contains(&tip) || holds_foot())
    }

    fn add_ridges(&mut self, view: &View, margin: f64) {
        let surface = view.surface;
        for &(_, index, plane) in &self.near {
            let triangle = &surface.all[index as usize];
            if !triangle.corners.iter().any(|&corner| surface.is_sharp[corner as usize])
                || !is_ridge_near(view, triangle, margin)
                || view.clearance(&plane) > margin + ON
            {
                continue;
            }
            self.raw.clear();
            collide_pieces(
                &Piece { core: Core::Triangle(&surface.points(triangle)), frame: view.frame },
                view.piece,
                margin,
                &mut self.raw,
            );
            let least = self.raw.iter().map(|point| point.touch.gap).fold(f64::INFINITY, f64::min);
            self.pierced = self.pierced.max(-least);
            let is_real = |point: &Point| {
                let (place, normal) =
                    (view.place(&point.witness(-1.0)), apply_transposed(&view.frame.rot, &point.touch.normal));
                // Where the mesh's parts merely abut, adjacency cannot tell that an edge is flush with the floor.
                let is_under =
                    |floor: &Ray| height(floor, &place) * view.scale <= ON && (floor.direction - normal).norm() > CONE;
                is_in_cone(view, triangle, &plane, &place, &normal) && !self.floors.iter().any(is_under)
            };
            if self.raw.iter().any(|point| point.touch.gap <= least + ON && is_real(point)) {
                let sticks_out = |point: &&Point| match locate(view, triangle, &view.place(&point.witness(-1.0))) {
                    Part::Face => true,
                    Part::Edge(edge) => surface.is_ridge(triangle.bends[edge]),
                    Part::Corner(corner) => surface.is_sharp[corner as usize],
                };
                let named = |point: &Point| Point { id: point.id ^ ON_RIDGE, ..*point }.of_part(index);
                self.found.extend(self.raw.iter().filter(sticks_out).map(named));
            }
        }
    }
}

/// Whether a ridge or a peak of a triangle passes within `margin` of the piece's box.
fn is_ridge_near(view: &View, triangle: &Triangle, margin: f64) -> bool {
    let (corners, reach) = (view.surface.points(triangle), (margin.max(0.0) + ON) / view.scale);
    let [low, high] = [view.bounds[0].add_scalar(-reach), view.bounds[1].add_scalar(reach)];
    (0..3).any(|k| {
        let (from, to) = (corners[k], corners[(k + 1) % 3]);
        match view.surface.is_ridge(triangle.bends[k]) {
            true => from.inf(&to) <= high && low <= from.sup(&to),
            false => view.surface.is_sharp[triangle.corners[k] as usize] && from <= high && low <= from,
        }
    })
}

/// Whether a place in a triangle's plane belongs to it.
///
/// The plane goes on under the neighbour across a hollow edge, so that a ramp is seen before it is reached. It stops
/// just short of a ridge, where the normal is for the ridge to decide.
fn covers(view: &View, triangle: &Triangle, plane: &Ray, place: &Vector3<f64>) -> bool {
    let (corners, on) = (view.surface.points(triangle), ON / view.scale);
    let hollow = if plane.direction.dot(&triangle.normal) > 0.0 { Bend::Concave } else { Bend::Convex };
    let beyond = outside(&corners, &triangle.normal, place);
    let is_within = |k: usize| beyond[k] <= if [Bend::Flat, hollow].contains(&triangle.bends[k]) { on } else { -on };
    let is_under_neighbour = |k: usize| {
        let next @ [a, b, c] = [corners[(k + 1) % 3], corners[k], view.surface.vertices[triangle.beyond[k] as usize]];
        outside(&next, &(b - a).cross(&(c - a)), place).iter().all(|&distance| distance <= on)
    };
    (0..3).all(is_within) || (0..3).any(|k| triangle.bends[k] == hollow && beyond[k] > on && is_under_neighbour(k))
}

fn locate(view: &View, triangle: &Triangle, place: &Vector3<f64>) -> Part {
    match outside(&view.surface.points(triangle), &triangle.normal, place)
        .map(|beyond| beyond * view.scale >= -2.0 * ON)
    {
        [true, _, true] => Part::Corner(triangle.corners[0]),
        [true, true, _] => Part::Corner(triangle.corners[1]),
        [_, true, true] => Part::Corner(triangle.corners[2]),
        on => on.iter().position(|&is_on| is_on).map_or(Part::Face, Part::Edge),
    }
}

/// Whether the surface has this normal at a place on a triangle: no way along the surface from there leads uphill.
fn is_in_cone(view: &View, triangle: &Triangle, plane: &Ray, place: &Vector3<f64>, normal: &Vector3<f64>) -> bool {
    let at = |vertex: u32| view.surface.vertices[vertex as usize];
    let is_downhill = |way: Vector3<f64>| normal.dot(&way) <= CONE * way.norm();
    match locate(view, triangle, place) {
        Part::Face => normal.dot(&plane.direction) > 0.0,
        Part::Corner(corner) => view.surface.joined(corner).iter().all(|&next| is_downhill(at(next) - at(corner))),
        Part::Edge(edge) => {
            let start = at(triangle.corners[edge]);
            let along = (at(triangle.corners[(edge + 1) % 3]) - start).normalize();
            let way = at(triangle.beyond[edge]) - start;
            triangle.bends[edge] == Bend::Border || is_downhill(way - along * along.dot(&way))
        }
    }
}
