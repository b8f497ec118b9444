//! The geoms of a scene, as the replay draws them.

use nalgebra::{Matrix3, Rotation3, UnitQuaternion, Vector3};
use serde::Serialize;

use super::film::place_all;
use super::page::{Packed, shown};
use super::simplify::Surface;
use super::{MESH_BYTES, MOST_GEOMS, visuals};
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
    /// The geoms in their order, and then the shapes that are only for show.
    geoms: Vec<Drawn>,
    /// How many of those are geoms.
    named: usize,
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
    /// Whether it is part of how the scene looks, and whether it collides.
    is_seen: bool,
    collides: bool,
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
        let (mut meshes, mut geoms, mut notes) = (Vec::<Mesh>::new(), Vec::new(), Vec::new());
        let mut mesh_index = |mesh: &Mesh| {
            meshes.iter().position(|known| std::ptr::eq(known.vertices(), mesh.vertices())).unwrap_or_else(|| {
                meshes.push(mesh.clone());
                meshes.len() - 1
            })
        };
        let anchor = |body: usize| cast.place_of(body).map_or(stage.kinematics.bodies[body], |_| Pose::identity());
        let mut pieces = visuals::pieces(model, &mut notes);
        let is_whole = cast.geoms == model.geoms.len() && cast.geoms + pieces.len() <= MOST_GEOMS;
        pieces.truncate(MOST_GEOMS - cast.geoms);

        let written = Vec::from_iter(model.blueprint.bodies.iter().flat_map(|body| &body.geoms).take(cast.geoms));
        // A body that has no look of its own is drawn as it collides.
        let mut has_look = vec![false; model.bodies.len()];
        pieces.iter().for_each(|piece| has_look[piece.body] = true);
        written.iter().zip(&model.geoms).for_each(|(geom, layout)| has_look[layout.body] |= !geom.is_hidden);
        for (index, (geom, layout)) in written.into_iter().zip(&model.geoms).enumerate() {
            // Rounded edges are drawn sharp.
            let own = GeomParams { rounding: None, ..scene.params.geoms[index] };
            let frame = Frame::with(model, &own, index, &anchor(layout.body));
            let is_seen = !geom.is_hidden || layout.collides && !has_look[layout.body];
            let mesh = Solid::outline(model, &stage.frames, index).mesh().filter(|_| is_seen || layout.collides);
            geoms.push(Drawn {
                name: shown(&name_of(model, index)),
                kind: kind_of(&geom.shape),
                body: cast.place_of(layout.body),
                mesh: mesh.map(&mut mesh_index),
                is_seen,
                collides: layout.collides,
                numbers: numbers(frame.pos, frame.rot, (frame.stretch.into(), frame.radius), geom.rgba),
            });
        }
        for piece in &pieces {
            let pose = anchor(piece.body);
            geoms.push(Drawn {
                name: String::new(),
                kind: kind_of(&piece.shape),
                body: cast.place_of(piece.body),
                mesh: if let Shape::Mesh(mesh) = &piece.shape { Some(mesh_index(mesh)) } else { None },
                is_seen: true,
                collides: false,
                numbers: numbers(pose.point(&piece.pos), pose.rot * piece.rot, piece.size(), piece.rgba),
            });
        }
        if !is_whole {
            notes
                .push(format!("The first {MOST_GEOMS} shapes are drawn, of a scene with {} geoms.", model.geoms.len()));
        }
        let parents = cast.bodies.iter().map(|&body| cast.place_of(model.bodies[body].parent)).collect();
        Self { parents, geoms, named: cast.geoms, meshes: pack(&meshes, &mut notes), notes }
    }
}

fn numbers(pos: Vector3<f64>, rot: Matrix3<f64>, (stretch, radius): ([f64; 3], f64), rgba: [f64; 4]) -> Packed {
    let turn = UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(rot));
    let parts = [pos.as_slice(), turn.coords.as_slice(), &stretch, &[radius], &rgba];
    parts.concat().into_iter().map(|x| (x as f32).to_le_bytes()).collect()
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
fn pack(meshes: &[Mesh], notes: &mut Vec<String>) -> Vec<PackedMesh> {
    let mut surfaces = Vec::from_iter(meshes.iter().map(Surface::of));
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
