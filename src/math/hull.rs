//! Convex polyhedra.

use std::collections::BTreeMap;

use nalgebra::{Matrix3, Vector3};

use super::sparse::refill;

/// Points are flat if they are thinner than this share of their extent: the rounding of single precision.
const FLAT: f64 = 1e-7;

/// How far a corner may be from a plane or a line, as a share of the hull's extent, and count as on it.
/// Above the spacing of the grid, and below the overlap of a resting contact.
const COPLANAR: f64 = 1e-11;

/// Steps of the grid in the points' extent. Volumes on it fit in an `i128`.
const GRID: f64 = (1_u64 << 40) as f64;

/// Up to this many vertices, looking at all is quicker than climbing along edges.
const FEW_VERTICES: usize = 24;

/// A flat side of a [`Hull`].
#[derive(Clone, Debug)]
pub(crate) struct Face {
    /// Outward, of unit length.
    pub normal: Vector3<f64>,
    /// Indices of vertices, anticlockwise from outside.
    pub corners: Vec<u32>,
    /// For the edge from each corner to the next: its outward unit normal within the face, and its height along that.
    pub fences: Vec<(Vector3<f64>, f64)>,
}

/// The convex hull of some points.
#[derive(Clone, Debug)]
pub(crate) struct Hull {
    pub vertices: Vec<Vector3<f64>>,
    pub faces: Vec<Face>,
    /// The normal of each face and its height along that, side by side for a quick look at all.
    pub planes: Vec<(Vector3<f64>, f64)>,
    /// For each vertex, those that share an edge with it.
    pub neighbours: Vec<Vec<u32>>,
    /// For each vertex, the faces that meet there.
    pub faces_at: Vec<Vec<u32>>,
    /// The centroid of the volume.
    pub center: Vector3<f64>,
    /// Of the largest ball about `center` that fits inside.
    pub inner_radius: f64,
    /// The lowest and the highest coordinates.
    pub bounds: [Vector3<f64>; 2],
    /// For each cell of a cube's faces, the vertex that is farthest towards it. Empty if there are few vertices.
    compass: Vec<u32>,
}

impl Hull {
    /// The hull of the points, unless they are flat or not finite.
    pub fn new(points: &[Vector3<f64>]) -> Option<Self> {
        let extent = solid_extent(points)?;
        let mut faces = merge(points, &wrap(points, extent)?, COPLANAR * extent);

        let (mut vertices, mut renamed) = (Vec::new(), vec![None; points.len()]);
        for corner in faces.iter_mut().flat_map(|face| &mut face.corners) {
            *corner = *renamed[*corner as usize].get_or_insert_with(|| {
                vertices.push(points[*corner as usize]);
                vertices.len() as u32 - 1
            });
        }
        let (mut neighbours, mut faces_at) = (vec![Vec::new(); vertices.len()], vec![Vec::new(); vertices.len()]);
        for (index, Face { corners, .. }) in faces.iter().enumerate() {
            for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
                neighbours[from as usize].push(to);
                neighbours[to as usize].push(from);
                faces_at[from as usize].push(index as u32);
            }
        }
        for list in &mut neighbours {
            list.sort_unstable();
            list.dedup();
        }
        let apex = *vertices.first()?;
        let bounds = vertices.iter().fold([apex; 2], |[low, high], vertex| [low.inf(vertex), high.sup(vertex)]);
        let planes =
            faces.iter().map(|face| (face.normal, face.normal.dot(&vertices[face.corners[0] as usize]))).collect();
        let mut hull = Self {
            vertices,
            faces,
            planes,
            neighbours,
            faces_at,
            center: apex,
            inner_radius: 0.0,
            bounds,
            compass: Vec::new(),
        };
        hull.compass = hull.chart();
        let (mut volume, mut moment) = (0.0, Vector3::zeros());
        for triangle in hull.triangles() {
            let [a, b, c] = triangle.map(|corner| corner - apex);
            let part = a.dot(&b.cross(&c));
            volume += part;
            moment += (a + b + c) * (part / 4.0);
        }
        hull.center += moment / volume;
        let height = |face: &Face| face.normal.dot(&(hull.vertices[face.corners[0] as usize] - hull.center));
        hull.inner_radius = hull.faces.iter().map(height).fold(f64::INFINITY, f64::min);
        (volume > 0.0 && hull.inner_radius > 0.0).then_some(hull)
    }

    /// The surface as triangles, anticlockwise from outside.
    pub fn triangles(&self) -> impl Iterator<Item = [Vector3<f64>; 3]> + '_ {
        self.faces.iter().flat_map(move |Face { corners, .. }| {
            corners[1..].windows(2).map(move |pair| [corners[0], pair[0], pair[1]].map(|k| self.vertices[k as usize]))
        })
    }

    /// What is left once each face has moved in by `depth`, which is under the inner radius.
    ///
    /// The planes of a polyhedron are the vertices of its polar, and the other way round.
    pub fn inset(&self, depth: f64) -> Option<Self> {
        let poles = self.planes.iter().map(|(normal, at)| normal / (at - normal.dot(&self.center) - depth));
        let polar = Self::new(&Vec::from_iter(poles))?;
        Self::new(&Vec::from_iter(polar.planes.iter().map(|(normal, at)| self.center + normal / *at)))
    }

    /// How fast a point of the surface moves as the faces move in, if it keeps to those that it is on.
    pub fn inset_rate(&self, point: &Vector3<f64>) -> Vector3<f64> {
        let tolerance = 1e2 * COPLANAR * (self.bounds[1] - self.bounds[0]).norm();
        let touching = self.planes.iter().filter(|(normal, at)| (normal.dot(point) - at).abs() <= tolerance);
        let (square, sum) = touching.fold((Matrix3::zeros(), Vector3::zeros()), |(square, sum), (normal, _)| {
            (square + normal * normal.transpose(), sum + normal)
        });
        square.svd(true, true).solve(&-sum, FLAT * FLAT).unwrap_or_default()
    }

    /// The cells along a side of the compass's cube: about one for each vertex in all.
    fn cells(&self) -> usize {
        (self.vertices.len() / 6).isqrt() + 1
    }

    fn chart(&self) -> Vec<u32> {
        let (cells, mut last) = (if self.vertices.len() > FEW_VERTICES { self.cells() } else { 0 }, 0);
        let middle = |index: usize| (2 * (index % cells) + 1) as f64 / cells as f64 - 1.0;
        Vec::from_iter((0..6 * cells * cells).map(|cell| {
            let (side, mut direction) = (cell / (cells * cells), Vector3::zeros());
            direction[side / 2] = if side % 2 == 0 { 1.0 } else { -1.0 };
            (direction[(side / 2 + 1) % 3], direction[(side / 2 + 2) % 3]) = (middle(cell / cells), middle(cell));
            last = self.climb(last, &direction);
            last as u32
        }))
    }

    fn climb(&self, start: usize, direction: &Vector3<f64>) -> usize {
        let (mut best, mut top) = (start, self.vertices[start].dot(direction));
        loop {
            let from = best;
            for &index in &self.neighbours[from] {
                let height = self.vertices[index as usize].dot(direction);
                (best, top) = if height > top { (index as usize, height) } else { (best, top) };
            }
            if best == from {
                return best;
            }
        }
    }

    /// Writes to `out` the vertices whose height along `direction` is at most `limit`. Edges join them all to the lowest.
    /// `marks` is scratch.
    pub fn below(&self, direction: &Vector3<f64>, limit: f64, marks: &mut Vec<u64>, out: &mut Vec<u32>) {
        refill(marks, self.vertices.len().div_ceil(64), 0);
        let mut is_new = |&index: &u32| {
            let (word, bit) = (&mut marks[index as usize / 64], 1 << (index % 64));
            std::mem::replace(word, *word | bit) & bit == 0 && self.vertices[index as usize].dot(direction) <= limit
        };
        out.clear();
        out.extend(Some(self.farthest(&-direction) as u32).filter(&mut is_new));
        let mut next = 0;
        while let Some(&from) = out.get(next) {
            out.extend(self.neighbours[from as usize].iter().copied().filter(&mut is_new));
            next += 1;
        }
    }

    /// The index of a vertex that is farthest along `direction`.
    pub fn farthest(&self, direction: &Vector3<f64>) -> usize {
        if self.compass.is_empty() {
            let heights = self.vertices.iter().map(|vertex| vertex.dot(direction)).enumerate();
            return heights.fold((0, f64::NEG_INFINITY), |best, own| if own.1 > best.1 { own } else { best }).0;
        }
        let (axis, cells) = (direction.iamax(), self.cells());
        let scale = 0.5 * cells as f64 / direction[axis].abs();
        let cell = |k: usize| ((direction[(axis + k) % 3] * scale + 0.5 * cells as f64) as usize).min(cells - 1);
        let side = 2 * axis + usize::from(direction[axis] < 0.0);
        self.climb(self.compass[(side * cells + cell(1)) * cells + cell(2)] as usize, direction)
    }
}

/// Roughly the diameter of the points, if they are finite and span a volume.
fn solid_extent(points: &[Vector3<f64>]) -> Option<f64> {
    let first = points.first()?;
    let mut axes = [Vector3::zeros(); 3];
    let mut extent = 0.0_f64;
    for axis in 0..3 {
        let rest = |point| axes.iter().fold(point - first, |rest: Vector3<f64>, done| rest - done * done.dot(&rest));
        let longest = points.iter().map(rest).max_by(|a, b| a.norm_squared().total_cmp(&b.norm_squared()))?;
        extent = extent.max(longest.norm());
        axes[axis] = longest.try_normalize(FLAT * extent)?;
    }
    points.iter().all(|point| point.norm_squared().is_finite()).then_some(extent)
}

/// The hull's triangles, anticlockwise from outside, by Quickhull.
///
/// Points are rounded to a fine grid, on which every test is exact. Hulls in floating point, parry's among them, can
/// fail on the many coplanar points of a machined part.
fn wrap(points: &[Vector3<f64>], extent: f64) -> Option<Vec<[u32; 3]>> {
    let grid: Vec<_> = points.iter().map(|point| ((point - points[0]) / extent * GRID).map(|x| x as i128)).collect();
    let (at, all) = (|index: u32| grid[index as usize], 0..points.len() as u32);
    let area = |[a, b, c]: [u32; 3]| (at(b) - at(a)).cross(&(at(c) - at(a)));
    let height = |triangle: [u32; 3], point: u32| area(triangle).dot(&(at(point) - at(triangle[0])));
    let b = all.clone().max_by_key(|&b| at(b).dot(&at(b)))?;
    let c = all.clone().max_by_key(|&c| area([0, b, c]).iter().map(|x| x.abs()).max())?;
    let d = all.clone().max_by_key(|&d| height([0, b, c], d).abs()).filter(|&d| height([0, b, c], d) != 0)?;
    let (b, c) = if height([0, b, c], d) > 0 { (c, b) } else { (b, c) };

    // Each triangle, while it is on the hull, has some of the points that are above it.
    let mut triangles: Vec<([u32; 3], Option<Vec<u32>>)> = Vec::new();
    let mut owners = BTreeMap::new();
    let (mut fresh, mut loose) = (vec![[0, b, c], [b, 0, d], [c, b, d], [0, c, d]], all.collect::<Vec<_>>());
    let mut next = 0;
    loop {
        for triangle in fresh.drain(..) {
            owners.extend(edges(triangle).map(|edge| (edge, triangles.len())));
            triangles.push((triangle, Some(loose.extract_if(.., |point| height(triangle, *point) > 0).collect())));
        }
        loose.clear();
        let Some((triangle, above)) = triangles.get(next) else { break };
        if let Some(&apex) = above.iter().flatten().max_by_key(|&&point| height(*triangle, point)) {
            let mut open = vec![next];
            while let Some(index) = open.pop() {
                let Some(above) = triangles[index].1.take() else { continue };
                loose.extend(above);
                for (from, to) in edges(triangles[index].0) {
                    let neighbour = *owners.get(&(to, from))?;
                    if height(triangles[neighbour].0, apex) > 0 {
                        open.push(neighbour);
                    } else {
                        fresh.push([from, to, apex]);
                    }
                }
            }
        }
        next += 1;
    }
    Some(triangles.into_iter().filter_map(|(triangle, above)| above.map(|_| triangle)).collect())
}

fn edges([a, b, c]: [u32; 3]) -> [(u32, u32); 3] {
    [(a, b), (b, c), (c, a)]
}

/// Joins coplanar triangles into faces. Each face grows from its largest triangle, whose plane is the surest.
fn merge(points: &[Vector3<f64>], triangles: &[[u32; 3]], tolerance: f64) -> Vec<Face> {
    let at = |index: u32| points[index as usize];
    let areas: Vec<_> = triangles.iter().map(|&[a, b, c]| (at(b) - at(a)).cross(&(at(c) - at(a)))).collect();
    let owners: BTreeMap<_, _> =
        triangles.iter().enumerate().flat_map(|(index, &triangle)| edges(triangle).map(|edge| (edge, index))).collect();
    let mut order: Vec<usize> = (0..triangles.len()).collect();
    order.sort_by(|&a, &b| areas[b].norm_squared().total_cmp(&areas[a].norm_squared()));
    let (mut faces, mut taken) = (Vec::new(), vec![false; triangles.len()]);
    for seed in order {
        let Some(normal) = areas[seed].try_normalize(0.0).filter(|_| !taken[seed]) else { continue };
        let is_level = |&corner: &u32| normal.dot(&(at(corner) - at(triangles[seed][0]))).abs() <= tolerance;
        let (mut open, mut members) = (vec![seed], Vec::new());
        taken[seed] = true;
        while let Some(index) = open.pop() {
            members.extend(triangles[index]);
            for &next in edges(triangles[index]).iter().filter_map(|&(from, to)| owners.get(&(to, from))) {
                if !taken[next] && triangles[next].iter().all(is_level) {
                    taken[next] = true;
                    open.push(next);
                }
            }
        }
        let corners = outline(points, members, &normal, tolerance);
        if corners.len() >= 3 {
            let fence = |(&from, &to): (&u32, &u32)| {
                let outward = (at(to) - at(from)).cross(&normal).normalize();
                (outward, outward.dot(&at(from)))
            };
            let fences = corners.iter().zip(corners.iter().cycle().skip(1)).map(fence).collect();
            faces.push(Face { normal, corners, fences });
        }
    }
    faces
}

/// The corners of coplanar points, anticlockwise about `normal`, by Andrew's monotone chain.
fn outline(points: &[Vector3<f64>], mut members: Vec<u32>, normal: &Vector3<f64>, tolerance: f64) -> Vec<u32> {
    let at = |index: u32| points[index as usize];
    // How far `b` sticks out from the line between its neighbours, times that line's length.
    let bulge = |a: u32, b: u32, c: u32| (at(b) - at(a)).cross(&(at(c) - at(a))).dot(normal);
    // Sorting along a skew direction keeps rounding from shuffling the points of an edge that follows an axis.
    let along = normal.cross(&Vector3::new(1.0, std::f64::consts::E, std::f64::consts::PI));
    members.sort_by(|&a, &b| along.dot(&at(a)).total_cmp(&along.dot(&at(b))).then(a.cmp(&b)));
    members.dedup();
    let mut corners: Vec<u32> = Vec::new();
    for _ in 0..2 {
        let start = corners.len();
        for &next in &members {
            while let [.., a, b] = corners[start..]
                && bulge(a, b, next) <= tolerance * (at(next) - at(a)).norm()
            {
                corners.pop();
            }
            corners.push(next);
        }
        corners.pop();
        members.reverse();
    }
    corners
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_turned_lattice_has_the_hull_of_a_box() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for trial in 0..200 {
            let turn = Vector3::from_fn(|_, _| rng.random_range(-2.0..2.0)) * f64::from(trial.min(1));
            let (turn, shift) = (nalgebra::Rotation3::new(turn), Vector3::new(5.0, 0.0, 1.0));
            let node = |k: i32| Vector3::new(k % 5 - 2, k / 5 % 5 * 2 - 4, k / 25 * 3 - 6).cast::<f64>();
            let hull = Hull::new(&(0..125).map(|k| turn * node(k) + shift).collect::<Vec<_>>()).unwrap();
            assert_eq!((hull.vertices.len(), hull.faces.len(), hull.triangles().count()), (8, 6, 12), "{trial}");
            assert!((hull.center - shift).norm() < 1e-12 && (hull.inner_radius - 2.0).abs() < 1e-12);
        }
    }

    #[test]
    fn climbing_finds_the_farthest_point() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        let mut direction = || Vector3::<f64>::from_fn(|_, _| rng.random_range(-1.0..1.0)).normalize();
        let ball: Vec<_> = (0..500).map(|_| direction()).collect();
        let turn = nalgebra::Rotation3::new(direction());
        let ring =
            |k: i32| Vector3::new((f64::from(k / 4) * 0.1).cos(), (f64::from(k / 4) * 0.1).sin(), f64::from(k % 4));
        let drum: Vec<_> = (0..248).map(|k| turn * ring(k)).collect();
        let rounded: Vec<_> = drum.iter().map(|point| point.map(|x| f64::from(x as f32))).collect();
        for points in [ball, drum, rounded] {
            let hull = Hull::new(&points).unwrap();
            for along in (0..500).map(|_| direction()).chain(hull.faces.iter().map(|face| -face.normal)) {
                let highest = points.iter().map(|point| point.dot(&along)).fold(f64::MIN, f64::max);
                assert!(highest - hull.vertices[hull.farthest(&along)].dot(&along) < 1e-11);
            }
        }
    }

    #[test]
    fn points_without_volume_have_no_hull() {
        let [x, y, z] = [Vector3::x(), Vector3::y(), Vector3::z()];
        let flat = [x, y, z, x + y - z];
        for points in [&[][..], &[x; 5], &[x, y, z], &flat, &[x, y, z, -x, x * f64::NAN], &[x, y, z, x * 1e300]] {
            assert!(Hull::new(points).is_none());
        }
    }
}
