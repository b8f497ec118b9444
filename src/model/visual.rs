//! Shapes that are only for pictures.

use std::path::PathBuf;

use super::Shape;

/// A part of how a body looks. It is no geom: it has no name, no mass and no quantities.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Visual {
    pub form: Form,
    /// Its pose in the body's frame, with the quaternion as `w x y z`.
    pub pos: [f64; 3],
    pub quat: [f64; 4],
    pub rgba: Option<[f64; 4]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Form {
    Primitive(Shape),
    /// A mesh, with its scale. Such files are large, so they are read only for a picture.
    File(PathBuf, [f64; 3]),
}
