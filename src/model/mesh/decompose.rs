//! Covers a closed mesh with convex pieces.
//!
//! Parry's V-HACD finds the main parts on a grid of voxels, so its hulls bridge every hollow of a voxel's size.
//! Each part is therefore filled with the true surface, and cut by planes until its hull lies close to that.

use nalgebra::Vector3;
use parry3d_f64::transformation::vhacd::{VHACD, VHACDParameters};

use super::triangles::{Triangles, bounds, from_parry, to_parry};
use crate::math::hull::Hull;

/// How far a piece may stand out from the surface, as a share of the mesh's diagonal.
const TOLERANCE: f64 = 2e-3;

/// Cutting stops at this many pieces, whatever the error.
const MOST_PIECES: usize = 256;

/// Voxels along the longest side. The cuts find the detail, so few are needed.
const RESOLUTION: u32 = 32;

/// The most parts that V-HACD makes.
const MOST_PARTS: u32 = 8;

/// The distance within which a point is on a plane, as a share of the diagonal.
const ON_PLANE: f64 = 1e-9;

/// How thick a flat piece is made, as a share of the diagonal.
const SKIN: f64 = 1e-4;

/// The half-space `normal · x <= offset`.
#[derive(Clone, Copy)]
struct Plane {
    normal: Vector3<f64>,
    offset: f64,
}

impl Plane {
    fn through(point: &Vector3<f64>, normal: Vector3<f64>) -> Self {
        Self { normal, offset: normal.dot(point) }
    }

    fn height(&self, point: &Vector3<f64>) -> f64 {
        self.normal.dot(point) - self.offset
    }
}

fn planes(hull: &Hull) -> Vec<Plane> {
    hull.faces.iter().map(|face| Plane::through(&hull.vertices[face.corners[0] as usize], face.normal)).collect()
}

/// A convex part of a triangle.
#[derive(Clone)]
struct Polygon {
    corners: Vec<Vector3<f64>>,
    normal: Vector3<f64>,
}

impl Polygon {
    /// What lies behind a plane. One that lies in the plane goes with the solid under it.
    fn clipped(self, plane: &Plane, size: f64) -> Option<Self> {
        let height = |point| Some(plane.height(point)).filter(|height| height.abs() > ON_PLANE * size).unwrap_or(0.0);
        if self.corners.iter().all(|corner| height(corner) >= 0.0) {
            let is_level = self.corners.iter().all(|corner| height(corner) == 0.0);
            return (is_level && self.normal.dot(&plane.normal) > 0.0).then_some(self);
        }
        if self.corners.iter().all(|corner| height(corner) <= 0.0) {
            return Some(self);
        }
        let mut corners = Vec::new();
        for (a, b) in self.corners.iter().zip(self.corners.iter().cycle().skip(1)) {
            let (from, to) = (height(a), height(b));
            corners.extend((from <= 0.0).then_some(*a));
            corners.extend((from * to < 0.0).then(|| a.lerp(b, from / (from - to))));
        }
        Some(Self { corners, normal: self.normal })
    }

    fn center(&self) -> Vector3<f64> {
        self.corners.iter().sum::<Vector3<f64>>() / self.corners.len() as f64
    }
}

/// Some of the surface, with its hull.
struct Cell {
    polygons: Vec<Polygon>,
    hull: Hull,
    /// The farthest that the hull lies over the surface, along the surface's normal.
    error: f64,
    /// The polygon at which it does.
    worst: usize,
}

impl Cell {
    fn new(polygons: Vec<Polygon>, size: f64) -> Option<Self> {
        let mut points = Vec::from_iter(polygons.iter().flat_map(|polygon| polygon.corners.iter().copied()));
        let hull = Hull::new(&points).or_else(|| {
            let sunk = polygons.iter().map(|polygon| polygon.center() - polygon.normal * (SKIN * size));
            points.extend(sunk);
            Hull::new(&points)
        })?;
        let planes = planes(&hull);
        let cover = |polygon: &Polygon| {
            let center = polygon.center();
            let depth_at = |point: Vector3<f64>| {
                let ahead = planes
                    .iter()
                    .map(|plane| (plane, plane.normal.dot(&polygon.normal)))
                    .filter(|(_, slope)| *slope > 1e-6);
                ahead.map(|(plane, slope)| -plane.height(&point) / slope).fold(f64::INFINITY, f64::min)
            };
            // Just inside the corners, since a ray along a side of the hull would leave it at once.
            polygon
                .corners
                .iter()
                .map(|corner| corner.lerp(&center, 0.05))
                .chain([center])
                .map(depth_at)
                .fold(0.0, f64::max)
        };
        // A sample of a large cell is enough to tell where to cut it.
        let stride = (polygons.len() * planes.len()).div_ceil(1 << 20);
        let covers = (0..polygons.len()).step_by(stride).map(|k| (k, cover(&polygons[k])));
        let (worst, error) = covers.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self { polygons, hull, error, worst })
    }

    fn volume(&self) -> f64 {
        self.hull
            .triangles()
            .map(|corners| corners.map(|x| x - self.hull.center))
            .map(|[a, b, c]| a.dot(&b.cross(&c)))
            .sum()
    }

    /// The two halves that fit best, over a few planes at the worst polygon.
    fn split(&self, size: f64) -> Option<[Self; 2]> {
        let worst = &self.polygons[self.worst];
        let mut cuts = vec![Plane::through(&worst.center(), worst.normal)];
        cuts.extend((0..3).map(|axis| Plane::through(&self.hull.center, Vector3::ith(axis, 1.0))));
        for (a, b) in worst.corners.iter().zip(worst.corners.iter().cycle().skip(1)) {
            cuts.extend((b - a).cross(&worst.normal).try_normalize(0.0).map(|side| Plane::through(a, side)));
        }
        let half = |plane: Plane| {
            Self::new(self.polygons.iter().filter_map(|polygon| polygon.clone().clipped(&plane, size)).collect(), size)
        };
        let halves = cuts.into_iter().filter_map(|cut| {
            let both = [half(cut)?, half(Plane { normal: -cut.normal, offset: -cut.offset })?];
            // Volume alone would favour shaving off a sliver over the cut that removes the hollow.
            let cost = both.iter().map(|cell| cell.volume() * (cell.error + TOLERANCE * size)).sum::<f64>();
            Some((cost, both))
        });
        halves.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, both)| both)
    }
}

/// The hulls of V-HACD's parts, which between them hold the surface. None if it fails.
fn main_parts(surface: &Triangles) -> Option<Vec<Hull>> {
    let points = Vec::from_iter(surface.vertices.iter().map(to_parry));
    let indices = Vec::from_iter(surface.all.iter().map(|triangle| triangle.corners));
    let settings = VHACDParameters { resolution: RESOLUTION, max_convex_hulls: MOST_PARTS, ..Default::default() };
    let parts =
        || VHACD::decompose(&settings, &points, &indices, true).compute_primitive_intersections(&points, &indices);
    // Parry asserts on some inconsistencies that rounding can cause.
    let parts = std::panic::catch_unwind(parts).ok()?;
    let clouds = parts.into_iter().filter(|part| !part.is_empty());
    clouds.map(|part| Hull::new(&Vec::from_iter(part.into_iter().map(from_parry)))).collect()
}

/// Convex pieces that hold the whole surface, or none if it is not closed.
pub(super) fn decompose(surface: &Triangles) -> Vec<Hull> {
    if !surface.is_closed {
        return Vec::new();
    }
    let [low, high] = bounds(surface.vertices.iter().copied());
    let size = (high - low).norm();
    let inside = |walls: &[Plane], region: [Vector3<f64>; 2]| {
        let polygons = surface.within(region).map(|index| &surface.all[index as usize]).filter_map(|triangle| {
            let whole = Polygon { corners: surface.points(triangle).into(), normal: triangle.normal };
            walls.iter().try_fold(whole, |polygon, wall| polygon.clipped(wall, size))
        });
        Cell::new(polygons.collect(), size)
    };
    let whole = Vec::from_iter(inside(&[], [low, high]));
    if whole.iter().all(|cell| cell.error <= TOLERANCE * size) {
        return whole.into_iter().map(|cell| cell.hull).collect();
    }
    let grown = |[low, high]: [Vector3<f64>; 2]| [low.add_scalar(-SKIN * size), high.add_scalar(SKIN * size)];
    let parts = main_parts(surface).unwrap_or_default();
    let parts = Option::<Vec<Cell>>::from_iter(parts.iter().map(|part| inside(&planes(part), grown(part.bounds))));
    // Cuts alone do better on shapes made of a few flat walls. The fewer pieces win, once both are close enough.
    let starts = parts.filter(|parts| !parts.is_empty()).into_iter().chain([whole]);
    let rank = |cells: &Vec<Cell>| (cells.iter().map(|cell| cell.error).fold(TOLERANCE * size, f64::max), cells.len());
    let best = starts
        .map(|cells| refine(cells, size))
        .min_by(|a, b| rank(a).0.total_cmp(&rank(b).0).then(a.len().cmp(&b.len())));
    best.into_iter().flatten().map(|cell| cell.hull).collect()
}

/// Cuts the worst cell until all are close enough.
fn refine(mut cells: Vec<Cell>, size: f64) -> Vec<Cell> {
    let mut uncut = Vec::new();
    while cells.len() + uncut.len() < MOST_PIECES {
        let worst = (0..cells.len()).max_by(|&a, &b| cells[a].error.total_cmp(&cells[b].error));
        let Some(worst) = worst.filter(|&worst| cells[worst].error > TOLERANCE * size) else { break };
        let cell = cells.swap_remove(worst);
        match cell.split(size) {
            Some(halves) => cells.extend(halves),
            None => uncut.push(cell),
        }
    }
    cells.extend(uncut);
    cells
}
