//! The geoms of a scene, as the replay draws them.

use nalgebra::{Rotation3, UnitQuaternion};
use serde::Serialize;

use super::film::place_all;
use super::page::{Packed, shown};
use super::simplify::Surface;
use super::{MESH_BYTES, MOST_GEOMS};
use crate::collision::{Frame, Solid};
use crate::dynamics::Pose;
use crate::model::layout::Kind;
use crate::model::params::GeomParams;
use crate::sim::Stage;
use crate::{Mesh, Model, Scene, Shape};

/// What a replay shows of a model.
pub(super) struct Cast {
    /// The geoms up to this one.
    geoms: usize,
    /// The bodies that can move, in order.
    pub bodies: Vec<usize>,
}

impl Cast {
    pub fn new(model: &Model) -> Self {
        let geoms = model.geoms.len().min(MOST_GEOMS);
        let moving = model.bodies.iter().enumerate().filter(|(_, body)| body.tree.or(body.carrier).is_some());
        let drawn = moving.filter(|(_, body)| body.geoms.start < geoms || geoms == model.geoms.len());
        Self { geoms, bodies: drawn.map(|(index, _)| index).take(MOST_GEOMS).collect() }
    }

    fn place_of(&self, body: usize) -> Option<usize> {
        self.bodies.binary_search(&body).ok()
    }
}

#[derive(Default, Serialize)]
pub(super) struct Shapes {
    /// For each moving body, the place of its parent among them.
    parents: Vec<Option<usize>>,
    geoms: Vec<Drawn>,
    meshes: Vec<PackedMesh>,
    /// What was left out or coarsened.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Drawn {
    name: String,
    kind: &'static str,
    /// Its body's place among the moving ones.
    body: Option<usize>,
    mesh: Option<usize>,
    /// As `f32`: the position and `qx qy qz qw`, in the moving body or else the world; the stretch and the radius of
    /// its [`Frame`]; and `rgba`.
    numbers: Packed,
}

#[derive(Serialize)]
struct PackedMesh {
    /// As `f32`.
    vertices: Packed,
    /// As `u32`.
    triangles: Packed,
}

impl Shapes {
    /// The shapes at the sizes and places that the scene's parameters give them.
    pub fn new(scene: &Scene) -> Self {
        let (model, cast, mut stage) = (&scene.model, Cast::new(&scene.model), Stage::new(&scene.model));
        place_all(&mut stage, scene.world());
        let (mut meshes, mut geoms, mut notes) = (Vec::<&Mesh>::new(), Vec::new(), Vec::new());
        let written = model.blueprint.bodies.iter().flat_map(|body| &body.geoms);
        for (index, geom) in written.enumerate().take(cast.geoms) {
            let body = cast.place_of(model.geoms[index].body);
            // Rounded edges are drawn sharp.
            let own = GeomParams { rounding: None, ..scene.params.geoms[index] };
            let pose = body.map_or(stage.kinematics.bodies[model.geoms[index].body], |_| Pose::identity());
            let frame = Frame::with(model, &own, index, &pose);
            let mesh = Solid::outline(model, &stage.frames, index).mesh().map(|mesh| {
                meshes.iter().position(|known| std::ptr::eq(known.vertices(), mesh.vertices())).unwrap_or_else(|| {
                    meshes.push(mesh);
                    meshes.len() - 1
                })
            });
            let turn = UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(frame.rot));
            let parts =
                [frame.pos.as_slice(), turn.coords.as_slice(), frame.stretch.as_slice(), &[frame.radius], &geom.rgba];
            let numbers = parts.concat().into_iter().map(|x| (x as f32).to_le_bytes()).collect();
            let name = shown(&name_of(model, index));
            geoms.push(Drawn { name, kind: kind_of(&geom.shape), body, mesh, numbers });
        }
        if cast.geoms < model.geoms.len() {
            notes.push(format!("The first {} of the {} geoms are drawn.", cast.geoms, model.geoms.len()));
        }
        let parents = cast.bodies.iter().map(|&body| cast.place_of(model.bodies[body].parent)).collect();
        Self { parents, geoms, meshes: pack(&meshes, &mut notes), notes }
    }
}

/// A geom's name, or else its body's.
fn name_of(model: &Model, geom: usize) -> String {
    let own = &model.geoms[geom];
    if own.name.is_empty() && own.body > 0 {
        model.plain_name(Kind::Body, own.body)
    } else {
        model.plain_name(Kind::Geom, geom)
    }
}

fn kind_of(shape: &Shape) -> &'static str {
    match shape {
        Shape::Plane => "plane",
        Shape::Sphere { .. } => "sphere",
        Shape::Box { .. } => "box",
        Shape::Capsule { .. } => "capsule",
        Shape::Cylinder { .. } => "cylinder",
        Shape::Ellipsoid { .. } => "ellipsoid",
        Shape::Mesh(_) | Shape::HeightField(_) => "mesh",
    }
}

/// Shares the bytes among the meshes. The small ones go first, and leave what they do not need to the rest.
fn pack(meshes: &[&Mesh], notes: &mut Vec<String>) -> Vec<PackedMesh> {
    let mut surfaces = Vec::from_iter(meshes.iter().map(|mesh| Surface::of(mesh)));
    let mut by_size = Vec::from_iter(&mut surfaces);
    by_size.sort_by_key(|surface| surface.bytes());
    let (mut left, mut coarsened) = (MESH_BYTES, 0);
    for (done, surface) in by_size.into_iter().enumerate() {
        let share = left / (meshes.len() - done);
        if surface.bytes() > share {
            (*surface, coarsened) = (surface.simplified(share), coarsened + 1);
        }
        left = left.saturating_sub(surface.bytes());
    }
    if coarsened > 0 {
        notes.push(format!("Meshes drawn with fewer triangles than they have: {coarsened} of {}.", meshes.len()));
    }
    let packed = surfaces.iter().map(|surface| PackedMesh {
        vertices: surface.vertices.as_flattened().iter().map(|x| x.to_le_bytes()).collect(),
        triangles: surface.triangles.as_flattened().iter().map(|index| index.to_le_bytes()).collect(),
    });
    packed.collect()
}
