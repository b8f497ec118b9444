//! A mesh's triangles with what lies next to each, and a tree to find them by place.

use nalgebra::Vector3;
use parry3d_f64::bounding_volume::Aabb;
use parry3d_f64::math::Vector;
use parry3d_f64::partitioning::{Bvh, BvhBuildStrategy, BvhNode};
use parry3d_f64::query::{Ray, RayCast};

use super::volume::double_area;

/// How far a corner may be from a plane, as a share of the mesh's reach, and count as on it. Well above rounding,
/// and below the overlap of a resting contact.
const COPLANAR: f64 = 1e-13;

/// A triangle whose height is below this share of its length has no normal worth the name.
const SLIVER: f64 = 1e-10;

/// A direction in which no modeller lines things up, so that a ray along it meets no edge.
const SKEW: Vector3<f64> = Vector3::new(0.123_456_789_1, 0.271_828_182_8, 0.954_929_658_5);

/// How the surface goes on beyond an edge, seen from the side of the triangle's normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bend {
    Flat,
    Convex,
    Concave,
    /// No triangle, or several.
    Border,
}

pub(crate) struct Triangle {
    pub corners: [u32; 3],
    /// Of unit length, and outward if the mesh is closed. Zero for a sliver, which never collides.
    pub normal: Vector3<f64>,
    /// Edge `k` runs from corner `k` to the next.
    pub bends: [Bend; 3],
    /// The far corner of the triangle beyond each edge, unless that is a border.
    pub beyond: [u32; 3],
    /// The triangle that stands for the flat, connected region which this one is in.
    pub patch: u32,
}

pub(crate) struct Triangles {
    pub vertices: Vec<Vector3<f64>>,
    pub all: Vec<Triangle>,
    /// Whether they enclose a solid. Otherwise they are a sheet with two sides.
    pub is_closed: bool,
    /// For each vertex, whether an edge there can be touched on its own: a ridge or a border.
    pub is_sharp: Vec<bool>,
    /// Volume over area, which is half the thickness of a plate. Zero for a sheet.
    pub half_thickness: f64,
    /// The vertices joined to vertex `v` are `joined[starts[v]..starts[v + 1]]`.
    joined: Vec<u32>,
    starts: Vec<u32>,
    tree: Bvh,
}

/// The lowest and the highest coordinates.
pub(crate) fn bounds(points: impl IntoIterator<Item = Vector3<f64>>) -> [Vector3<f64>; 2] {
    let nothing = [Vector3::repeat(f64::INFINITY), Vector3::repeat(f64::NEG_INFINITY)];
    points.into_iter().fold(nothing, |[low, high], point| [low.inf(&point), high.sup(&point)])
}

pub(super) fn to_parry(v: &Vector3<f64>) -> Vector {
    Vector::new(v.x, v.y, v.z)
}

pub(super) fn from_parry(v: Vector) -> Vector3<f64> {
    Vector3::new(v.x, v.y, v.z)
}

/// Every edge, as its lower and higher vertex with three times its triangle plus its place there. Sorted.
fn sorted_edges(triangles: &[[u32; 3]]) -> Vec<([u32; 2], u32)> {
    let ends = triangles.iter().flat_map(|&[a, b, c]| [[a, b], [b, c], [c, a]]);
    let mut edges = Vec::from_iter(ends.map(|[a, b]| [a.min(b), a.max(b)]).zip(0..));
    edges.sort_unstable();
    edges
}

fn is_balanced(triangles: &[[u32; 3]], edges: &[([u32; 2], u32)]) -> bool {
    let is_forward = |&&([low, _], slot): &&([u32; 2], u32)| triangles.as_flattened()[slot as usize] == low;
    edges.chunk_by(|a, b| a.0 == b.0).all(|uses| 2 * uses.iter().filter(is_forward).count() == uses.len())
}

/// Whether every edge is run as often one way as the other, so that the triangles enclose a volume.
pub(super) fn is_closed(triangles: &[[u32; 3]]) -> bool {
    is_balanced(triangles, &sorted_edges(triangles))
}

impl Triangles {
    pub fn new(vertices: &[[f64; 3]], triangles: &[[u32; 3]]) -> Self {
        let vertices = Vec::from_iter(vertices.iter().map(|&vertex| Vector3::from(vertex)));
        let at = |corners: &[u32; 3]| corners.map(|k| vertices[k as usize]);
        let (mut volume, mut area) = (0.0, 0.0);
        for face in triangles.iter().map(at) {
            volume += double_area(&face).dot(&(face[0] - vertices[0])) / 6.0;
            area += double_area(&face).norm() / 2.0;
        }
        let outward =
            Vec::from_iter(triangles.iter().map(|&[a, b, c]| if volume < 0.0 { [a, c, b] } else { [a, b, c] }));
        let edges = sorted_edges(&outward);
        let tolerance = COPLANAR * vertices.iter().map(|vertex| vertex.amax()).fold(0.0, f64::max);
        let is_closed = volume.abs() > tolerance * area && is_balanced(&outward, &edges);
        let all = Vec::from_iter(outward.iter().map(|corners| {
            let face @ [a, b, c] = at(corners);
            let least = SLIVER * (b - a).norm_squared().max((c - a).norm_squared());
            let normal = double_area(&face).try_normalize(least).unwrap_or_default();
            Triangle { corners: *corners, normal, bends: [Bend::Border; 3], beyond: [0; 3], patch: u32::MAX }
        }));
        let boxes = all.iter().enumerate().filter(|(_, one)| one.normal != Vector3::zeros()).map(|(index, one)| {
            let [low, high] = bounds(at(&one.corners));
            (index, Aabb::new(to_parry(&low), to_parry(&high)))
        });
        let tree = Bvh::from_iter(BvhBuildStrategy::Binned, Vec::from_iter(boxes));

        let unique = edges.chunk_by(|a, b| a.0 == b.0).map(|uses| uses[0].0);
        let mut links = Vec::from_iter(unique.flat_map(|[a, b]| [[a, b], [b, a]]));
        links.sort_unstable();
        let starts = (0..=vertices.len() as u32).map(|v| links.partition_point(|link| link[0] < v) as u32).collect();
        let mut surface = Self {
            is_sharp: vec![false; vertices.len()],
            half_thickness: if is_closed { volume.abs() / area } else { 0.0 },
            joined: links.iter().map(|link| link[1]).collect(),
            vertices,
            all,
            is_closed,
            starts,
            tree,
        };
        let neighbours = surface.classify_edges(&edges, tolerance);
        surface.grow_patches(&neighbours, tolerance);
        surface
    }

    /// Finds how each edge bends, and returns the triangle beyond each.
    fn classify_edges(&mut self, edges: &[([u32; 2], u32)], tolerance: f64) -> Vec<[u32; 3]> {
        let mut neighbours = vec![[0; 3]; self.all.len()];
        for uses in edges.chunk_by(|a, b| a.0 == b.0) {
            if let &[(ends, first), (_, second)] = uses {
                for [own, other] in [[first, second], [second, first]].map(|both| both.map(|slot| slot as usize)) {
                    let far = self.all[other / 3].corners[(other + 2) % 3];
                    let triangle = &mut self.all[own / 3];
                    let rise = triangle.normal.dot(&(self.vertices[far as usize] - self.vertices[ends[0] as usize]));
                    let side =
                        (self.vertices[ends[1] as usize] - self.vertices[ends[0] as usize]).cross(&triangle.normal);
                    let across = |k: u32| side.dot(&(self.vertices[k as usize] - self.vertices[ends[0] as usize]));
                    let is_folded = across(far) * across(triangle.corners[(own + 2) % 3]) > 0.0;
                    triangle.bends[own % 3] = match rise {
                        _ if rise > tolerance => Bend::Concave,
                        _ if rise < -tolerance => Bend::Convex,
                        _ if is_folded => Bend::Border,
                        _ => Bend::Flat,
                    };
                    (triangle.beyond[own % 3], neighbours[own / 3][own % 3]) = (far, other as u32 / 3);
                }
            }
            let is_sharp = |&(_, slot): &(_, u32)| self.is_ridge(self.all[slot as usize / 3].bends[slot as usize % 3]);
            if uses.iter().any(is_sharp) {
                uses[0].0.iter().for_each(|&end| self.is_sharp[end as usize] = true);
            }
        }
        neighbours
    }

    /// Joins coplanar triangles into patches. Each grows from its largest triangle, whose plane is the surest.
    fn grow_patches(&mut self, neighbours: &[[u32; 3]], tolerance: f64) {
        let areas = Vec::from_iter(self.all.iter().map(|one| double_area(&self.points(one)).norm_squared()));
        let (mut order, mut open) = (Vec::from_iter(0..self.all.len()), Vec::new());
        order.sort_by(|&a, &b| areas[b].total_cmp(&areas[a]));
        for seed in order {
            let (normal, origin) = (self.all[seed].normal, self.points(&self.all[seed])[0]);
            open.push(seed);
            while let Some(index) = open.pop() {
                let is_level = |point: &Vector3<f64>| normal.dot(&(point - origin)).abs() <= tolerance;
                if self.all[index].patch == u32::MAX
                    && (index == seed || self.points(&self.all[index]).iter().all(is_level))
                {
                    self.all[index].patch = seed as u32;
                    let flat = (0..3).filter(|&k| self.all[index].bends[k] == Bend::Flat && normal != Vector3::zeros());
                    open.extend(flat.map(|k| neighbours[index][k] as usize));
                }
            }
        }
    }

    /// Whether an edge that bends so sticks out, on a side from which it can be reached.
    #[inline]
    pub fn is_ridge(&self, bend: Bend) -> bool {
        matches!(bend, Bend::Convex | Bend::Border) || bend == Bend::Concave && !self.is_closed
    }

    #[inline]
    pub fn points(&self, triangle: &Triangle) -> [Vector3<f64>; 3] {
        triangle.corners.map(|k| self.vertices[k as usize])
    }

    /// The vertices that share an edge with `vertex`.
    pub fn joined(&self, vertex: u32) -> &[u32] {
        &self.joined[self.starts[vertex as usize] as usize..self.starts[vertex as usize + 1] as usize]
    }

    /// The triangles whose boxes meet the one from `low` to `high`.
    pub fn within(&self, [low, high]: [Vector3<f64>; 2]) -> impl Iterator<Item = u32> {
        let wanted = Aabb::new(to_parry(&low), to_parry(&high));
        self.tree.leaves(move |node| node.mins().cmple(wanted.maxs).all() && node.maxs().cmpge(wanted.mins).all())
    }

    /// The triangle of least `cost`. `bound` is at most the cost of any triangle in the box that it is given.
    pub fn least<T>(
        &self,
        bound: impl Fn([Vector3<f64>; 2]) -> f64,
        cost: impl Fn(u32) -> Option<(f64, T)>,
    ) -> Option<(u32, T)> {
        let of_node = |node: &BvhNode, _| bound([from_parry(node.mins()), from_parry(node.maxs())]);
        self.tree.find_best(f64::MAX, of_node, |index, _| cost(index)).map(|(index, (_, found))| (index, found))
    }

    /// Whether a point is inside the solid: a ray from it leaves more often than it enters.
    pub fn contains(&self, point: &Vector3<f64>) -> bool {
        let ray = Ray::new(to_parry(point), to_parry(&SKEW));
        let winding = |index: u32| {
            let triangle = &self.all[index as usize];
            let ([a, b, c], facing) = (self.points(triangle).map(|corner| corner - point), triangle.normal.dot(&SKEW));
            let passes = [a.cross(&b), b.cross(&c), c.cross(&a)].iter().all(|side| side.dot(&SKEW) * facing > 0.0);
            if passes && triangle.normal.dot(&a) * facing > 0.0 { facing.signum() as i32 } else { 0 }
        };
        let on_ray = |node: &BvhNode| node.aabb().intersects_local_ray(&ray, f64::MAX);
        self.is_closed && self.tree.leaves(on_ray).map(winding).sum::<i32>() > 0
    }
}
