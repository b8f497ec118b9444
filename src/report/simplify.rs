//! Coarsens a mesh for drawing, by merging the vertices in each cell of a grid.

use std::collections::HashMap;

use nalgebra::Vector3;

use crate::Mesh;

/// By how much the number of cells along the grid falls between tries.
const COARSER: f32 = 0.8;

/// Triangles to draw.
#[derive(Default)]
pub(super) struct Surface {
    pub vertices: Vec<[f32; 3]>,
    pub triangles: Vec<[u32; 3]>,
}

impl Surface {
    /// A mesh's own triangles, or its hull's if it is a cloud of points.
    pub fn of(mesh: &Mesh) -> Self {
        let single = |vertex: [f64; 3]| vertex.map(|x| x as f32);
        if !mesh.triangles().is_empty() {
            return Self {
                vertices: mesh.vertices().iter().copied().map(single).collect(),
                triangles: mesh.triangles().to_vec(),
            };
        }
        let corners = mesh.hull().into_iter().flat_map(|hull| hull.triangles()).flatten();
        let vertices = Vec::from_iter(corners.map(|corner| single(corner.into())));
        Self { triangles: (0..vertices.len() as u32).step_by(3).map(|k| [k, k + 1, k + 2]).collect(), vertices }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.vertices[..]) + size_of_val(&self.triangles[..])
    }

    /// The finest version that was tried and fits.
    pub fn simplified(&self, most_bytes: usize) -> Self {
        // A square sheet of n by n cells takes 36 n² bytes. Start finer, as a shape may be long and thin.
        let mut cells = (most_bytes as f32 / 9.0).sqrt();
        loop {
            let coarse = self.merged(cells);
            if coarse.bytes() <= most_bytes || cells < 1.0 {
                return coarse;
            }
            cells *= COARSER;
        }
    }

    /// With this many cells along each side of its box. A cell's vertices become their mean.
    fn merged(&self, cells: f32) -> Self {
        let points = || self.vertices.iter().map(|&vertex| Vector3::from(vertex));
        let low = points().fold(Vector3::repeat(f32::MAX), |low, point| low.inf(&point));
        let size = points().fold(Vector3::repeat(f32::MIN_POSITIVE), |size, point| size.sup(&(point - low)));
        let (mut known, mut sums) = (HashMap::new(), Vec::<(Vector3<f64>, f64)>::new());
        let merged_into = Vec::from_iter(points().map(|point| {
            let cell = (point - low).component_div(&size).map(|share| (share * cells) as u32);
            let index = *known.entry(cell).or_insert_with(|| {
                sums.push(Default::default());
                sums.len() - 1
            });
            sums[index] = (sums[index].0 + point.cast(), sums[index].1 + 1.0);
            index as u32
        }));
        let moved = self.triangles.iter().map(|triangle| triangle.map(|index| merged_into[index as usize]));
        let mut triangles = Vec::from_iter(moved.filter(|[a, b, c]| a != b && b != c && c != a));
        triangles.sort_unstable();
        triangles.dedup();
        Self { vertices: sums.iter().map(|(sum, count)| (sum / *count).cast::<f32>().into()).collect(), triangles }
    }
}
