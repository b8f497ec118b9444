//! Reads the shapes that are only for show.

use std::collections::BTreeMap;

use nalgebra::{Matrix3, Vector3};

use super::page::shown;
use crate::io::load_coloured;
use crate::math::rotation::Quat;
use crate::model::visual::Form;
use crate::{Geom, Model, Shape};

/// A shape of one colour, in the frame of its body.
pub(super) struct Piece {
    pub body: usize,
    pub shape: Shape,
    pub pos: Vector3<f64>,
    pub rot: Matrix3<f64>,
    pub rgba: [f64; 4],
    /// Of a mesh.
    scale: [f64; 3],
}

impl Piece {
    /// The stretch and the radius, as a geom's frame has them.
    pub fn size(&self) -> ([f64; 3], f64) {
        match self.shape {
            Shape::Sphere { radius } => ([0.0; 3], radius),
            Shape::Capsule { radius, half_length } => ([0.0, 0.0, half_length], radius),
            Shape::Cylinder { radius, half_length } => ([radius, radius, half_length], 0.0),
            Shape::Box { half_sizes } | Shape::Ellipsoid { half_sizes } => (half_sizes, 0.0),
            Shape::Plane | Shape::Mesh(_) | Shape::HeightField(_) => (self.scale, 0.0),
        }
    }
}

/// The pieces of every body's visuals. As in ROS, a mesh's own colours win over its link's.
pub(super) fn pieces(model: &Model, notes: &mut Vec<String>) -> Vec<Piece> {
    let (mut pieces, mut files) = (Vec::new(), BTreeMap::new());
    let bodies = model.blueprint.bodies.iter().enumerate();
    for (body, visual) in bodies.flat_map(|(index, body)| body.visuals.iter().map(move |own| (index, own))) {
        let (pos, rot) = (visual.pos.into(), Quat::read(&visual.quat).matrix());
        let piece = |shape: Shape, scale: [f64; 3], own: Option<[f64; 4]>| Piece {
            body,
            shape,
            pos,
            rot,
            scale,
            rgba: own.or(visual.rgba).unwrap_or(Geom::default().rgba),
        };
        match &visual.form {
            Form::Primitive(shape) => pieces.push(piece(shape.clone(), [1.0; 3], None)),
            Form::File(path, scale) => {
                let meshes = files.entry(path).or_insert_with(|| load_coloured(path).unwrap_or_default());
                pieces.extend(meshes.iter().map(|(mesh, colour)| piece(Shape::Mesh(mesh.clone()), *scale, *colour)));
            }
        }
    }
    let unread = Vec::from_iter(files.iter().filter(|(_, meshes)| meshes.is_empty()).map(|(path, _)| path));
    if let Some(first) = unread.first() {
        let (count, name) = (unread.len(), shown(&first.file_name().unwrap_or_default().to_string_lossy()));
        notes.push(format!("Visual meshes that are missing or cannot be read: {count}, such as `{name}`."));
    }
    pieces
}
