//! Meshes and height fields. What collision needs of them is computed when it is first asked for.

mod decompose;
mod height_field;
pub(crate) mod triangles;
mod volume;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

pub use self::height_field::HeightField;
use self::triangles::Triangles;
pub use self::volume::MeshInertia;
use super::{Inertial, validate};
use crate::error::{Error, Result, input_error};
use crate::math::hull::Hull;

/// A surface of triangles, or a cloud of points that stands for its convex hull. Clones share their data.
///
/// ```
/// use stiction::{Geom, Mesh};
///
/// let wedge = Mesh::new(&[[0.0, 0.0, 0.0], [0.1, 0.0, 0.0], [0.0, 0.1, 0.0], [0.0, 0.0, 0.1]], &[])?;
/// let geom = Geom::mesh("wedge", wedge).density(700.0);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Mesh {
    data: Arc<Data>,
    inertia: MeshInertia,
    /// What messages call it, such as its file.
    name: Arc<str>,
}

#[derive(Default)]
struct Data {
    vertices: Vec<[f64; 3]>,
    triangles: Vec<[u32; 3]>,
    extent: Extent,
    hull: OnceLock<Option<Hull>>,
    surface: OnceLock<Triangles>,
    pieces: OnceLock<Vec<Hull>>,
    /// Indexed by [`MeshInertia`].
    inertials: [OnceLock<Inertial>; 4],
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        self.vertices == other.vertices && self.triangles == other.triangles
    }
}

/// How far a mesh or height field reaches, before its geom's scale.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    /// The centre of its box along its own axes.
    pub center: Vector3<f64>,
    pub half: Vector3<f64>,
    /// Of the smallest ball about the origin that holds it.
    pub radius: f64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(default)]
    name: String,
    vertices: Vec<[f64; 3]>,
    #[serde(default)]
    triangles: Vec<[u32; 3]>,
    #[serde(default)]
    inertia: MeshInertia,
}

impl From<Mesh> for Stored {
    fn from(Mesh { data, inertia, name }: Mesh) -> Self {
        Self { name: name.to_string(), vertices: data.vertices.clone(), triangles: data.triangles.clone(), inertia }
    }
}

impl TryFrom<Stored> for Mesh {
    type Error = Error;

    fn try_from(stored: Stored) -> Result<Self> {
        Ok(Self::new(&stored.vertices, &stored.triangles)?.inertia(stored.inertia).named(&stored.name))
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mesh({:?}, {} vertices, {} triangles)", self.name, self.vertices().len(), self.triangles().len())
    }
}

impl Mesh {
    /// The most triangles in one mesh or height field.
    pub(crate) const MAX_TRIANGLES: usize = 10_000_000;

    /// A mesh from vertices (m) and triangles of their indices. With no triangles it is the vertices' convex hull.
    ///
    /// Equal vertices are welded. Triangles that repeat a vertex, and vertices in no triangle, are dropped.
    pub fn new(vertices: &[[f64; 3]], triangles: &[[u32; 3]]) -> Result<Self> {
        if triangles.len() > Self::MAX_TRIANGLES || vertices.len() > 3 * Self::MAX_TRIANGLES {
            return Err(input_error!("the mesh has more than {} triangles; simplify it", Self::MAX_TRIANGLES));
        }
        validate::finite("a vertex coordinate", vertices.as_flattened())?;
        if let Some(bad) = triangles.as_flattened().iter().find(|&&index| index as usize >= vertices.len()) {
            let count = vertices.len();
            return Err(input_error!("a triangle has the index {bad}, but there are {count} vertices; count from 0"));
        }
        let (mut welded, mut known) =
            (Vec::new(), HashMap::with_capacity_and_hasher(vertices.len() / 4, RandomState::default()));
        let mut weld = |vertex: [f64; 3]| {
            // Adding zero makes the two zeros one.
            *known.entry(vertex.map(|x| (x + 0.0).to_bits())).or_insert_with(|| {
                welded.push(vertex);
                welded.len() as u32 - 1
            })
        };
        let corners = triangles.iter().map(|triangle| triangle.map(|index| vertices[index as usize]));
        let kept = Vec::from_iter(corners.filter(|[a, b, c]| a != b && b != c && c != a).map(|all| all.map(&mut weld)));
        if triangles.is_empty() {
            vertices.iter().for_each(|&vertex| _ = weld(vertex));
        }
        if welded.is_empty() {
            return Err(input_error!("the mesh is empty; give it triangles with three different corners"));
        }
        let mesh = Self::of_welded(welded, kept);
        let has_area = |triangle: [Vector3<f64>; 3]| volume::double_area(&triangle).norm() > 0.0;
        if !mesh.faces().any(has_area) {
            return Err(input_error!("the mesh is flat, with no area or volume; give four vertices not in one plane"));
        }
        Ok(mesh)
    }

    fn of_welded(vertices: Vec<[f64; 3]>, triangles: Vec<[u32; 3]>) -> Self {
        let points = || vertices.iter().map(|&vertex| Vector3::from(vertex));
        let [low, high] = triangles::bounds(points());
        let radius = points().map(|point| point.norm()).fold(0.0, f64::max);
        let extent = Extent { center: (low + high) / 2.0, half: (high - low) / 2.0, radius };
        let data = Arc::new(Data { vertices, triangles, extent, ..Data::default() });
        Self { data, inertia: MeshInertia::default(), name: "".into() }
    }

    /// The vertices, after welding.
    pub fn vertices(&self) -> &[[f64; 3]] {
        &self.data.vertices
    }

    /// The triangles, as indices of [`vertices`](Self::vertices). A cloud of points has none.
    pub fn triangles(&self) -> &[[u32; 3]] {
        &self.data.triangles
    }

    /// The same mesh, with its mass spread in another way.
    #[must_use]
    pub fn inertia(self, inertia: MeshInertia) -> Self {
        Self { inertia, ..self }
    }

    /// A copy that is stretched along its axes. A negative factor mirrors it.
    pub fn scaled(&self, factors: [f64; 3]) -> Result<Self> {
        if factors == [1.0; 3] {
            return Ok(self.clone());
        }
        if factors.contains(&0.0) {
            return Err(input_error!("a scale of zero leaves the mesh flat; give three factors other than zero"));
        }
        self.mapped(|vertex| vertex.component_mul(&Vector3::from(factors)), factors.iter().product::<f64>() < 0.0)
    }

    /// A copy with every vertex moved. A map that mirrors needs the triangles turned over.
    pub(crate) fn mapped(&self, map: impl Fn(Vector3<f64>) -> Vector3<f64>, mirrors: bool) -> Result<Self> {
        let vertices = Vec::from_iter(self.vertices().iter().map(|&vertex| map(vertex.into()).into()));
        let triangles = self.triangles().iter().map(|&[a, b, c]| if mirrors { [a, c, b] } else { [a, b, c] });
        Ok(Self { data: Self::new(&vertices, &Vec::from_iter(triangles))?.data, ..self.clone() })
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    #[inline]
    pub(crate) fn extent(&self) -> &Extent {
        &self.data.extent
    }

    /// The convex hull, unless the mesh is flat.
    #[inline]
    pub(crate) fn hull(&self) -> Option<&Hull> {
        let points = || Vec::from_iter(self.vertices().iter().map(|&vertex| Vector3::from(vertex)));
        self.data.hull.get_or_init(|| Hull::new(&points())).as_ref()
    }

    /// The corners of each triangle, or of the hull's for a cloud of points.
    fn faces(&self) -> impl Iterator<Item = [Vector3<f64>; 3]> {
        let own = self.triangles().iter().map(|triangle| triangle.map(|k| self.vertices()[k as usize].into()));
        let hull = if self.triangles().is_empty() { self.hull() } else { None };
        own.chain(hull.into_iter().flat_map(Hull::triangles))
    }

    /// The triangles with their neighbours and their tree. A cloud of points has none.
    #[inline]
    pub(crate) fn surface(&self) -> &Triangles {
        self.data.surface.get_or_init(|| Triangles::new(self.vertices(), self.triangles()))
    }

    /// Convex pieces that cover the surface. An open mesh has none.
    pub(crate) fn pieces(&self) -> &[Hull] {
        self.data.pieces.get_or_init(|| decompose::decompose(self.surface()))
    }
}
