//! The triangles of a file, before they become one mesh.

use std::collections::HashMap;

use earcut::Earcut;
use nalgebra::{Matrix4, Point3, Vector3};

use crate::Mesh;
use crate::error::{Result, input_error};

/// Triangles with one place and one colour. They have single precision, as in the tools that write and read these files.
#[derive(Clone)]
pub(super) struct Part {
    pub vertices: Vec<[f32; 3]>,
    pub triangles: Vec<[u32; 3]>,
    pub mesh_from_part: Matrix4<f64>,
    pub colour: Option<[f64; 4]>,
}

impl Part {
    pub fn new(vertices: Vec<[f32; 3]>, triangles: Vec<[u32; 3]>) -> Self {
        Self { vertices, triangles, mesh_from_part: Matrix4::identity(), colour: None }
    }

    /// Cuts a polygon of its vertices into triangles: a fan from the first corner if that covers it, and else its ears.
    pub fn add_polygon(&mut self, corners: &[u32]) {
        let fan = corners.windows(2).skip(1).map(|edge| [corners[0], edge[0], edge[1]]);
        let point = |index: u32| Vector3::from(self.vertices[index as usize]).cast::<f64>();
        let area = |[a, b, c]: [u32; 3]| (point(b) - point(a)).cross(&(point(c) - point(a)));
        let normal: Vector3<f64> = fan.clone().map(area).sum();
        if !fan.clone().any(|triangle| area(triangle).dot(&normal) < 0.0) {
            return self.triangles.extend(fan);
        }
        let (axis, mut ears) = (normal.iamax(), Vec::<usize>::new());
        let flat = corners.iter().map(|&index| [1, 2].map(|next| point(index)[(axis + next) % 3]));
        Earcut::new().earcut(flat, &[], &mut ears);
        let ears = ears.as_chunks::<3>().0.iter().map(|ear| ear.map(|at| corners[at]));
        self.triangles.extend(ears.map(|ear @ [a, b, c]| if area(ear).dot(&normal) < 0.0 { [a, c, b] } else { ear }));
    }
}

/// One mesh of all the parts. Without triangles it is the hull of their vertices.
pub(super) fn merged(parts: &[Part]) -> Result<Mesh> {
    // The shortest decimal of a single is the number as written, if that had up to seven digits. So a face at 0.1 is
    // flush with a box of that size.
    let mut known = HashMap::with_hasher(foldhash::fast::RandomState::default());
    let mut widen = |x: f32| *known.entry(x.to_bits()).or_insert_with(|| x.to_string().parse().unwrap_or(f64::from(x)));
    let (mut vertices, mut triangles) = (Vec::<[f64; 3]>::new(), Vec::new());
    for part in parts {
        let (first, mirrors) = (vertices.len() as u32, part.mesh_from_part.determinant() < 0.0);
        let turned = part.triangles.iter().map(|&[a, b, c]| if mirrors { [a, c, b] } else { [a, b, c] });
        triangles.extend(turned.map(|corners| corners.map(|index| index.saturating_add(first))));
        let points = part.vertices.iter().map(|vertex| Point3::from(vertex.map(&mut widen)));
        vertices.extend(points.map(|point| <[f64; 3]>::from(part.mesh_from_part.transform_point(&point))));
    }
    if triangles.is_empty() && vertices.len() < 4 {
        return Err(input_error!("the mesh is empty; export it with its triangles"));
    }
    Mesh::new(&vertices, &triangles)
}
