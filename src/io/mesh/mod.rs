//! Reads meshes from OBJ, STL, COLLADA and MSH files.

mod binary;
mod collada;
mod obj;
mod part;

use std::path::Path;

use self::part::{Part, merged};
use super::text::{read_bytes, text_of};
use crate::Mesh;
use crate::error::{Result, input_error};

/// What becomes of the axis that a COLLADA file says is up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UpAxis {
    /// It is turned to z.
    Applied,
    /// The coordinates are taken as they are written, as in ROS.
    Ignored,
}

impl Mesh {
    /// Reads an OBJ, STL (binary or text), COLLADA or MuJoCo MSH file, by its extension. All its objects make one mesh.
    ///
    /// COLLADA's unit and up axis are applied, so that the result is in metres with z up.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load_as(path.as_ref(), None, UpAxis::Applied)
    }
}

/// Reads a mesh in the format that `extension` names, or else the path's own.
pub(super) fn load_as(path: &Path, extension: Option<&str>, up: UpAxis) -> Result<Mesh> {
    let mesh = parts(path, extension, up).and_then(|parts| merged(&parts));
    Ok(mesh.map_err(|error| error.at(path.display()))?.named(&path.display().to_string()))
}

/// A URDF's mesh for a picture: a piece for each colour that the file gives.
pub(crate) fn load_coloured(path: &Path) -> Result<Vec<(Mesh, Option<[f64; 4]>)>> {
    let mut parts = parts(path, None, UpAxis::Ignored)?;
    parts.sort_by_key(|part| part.colour.map(|colour| colour.map(f64::to_bits)));
    let pieces = parts.chunk_by(|a, b| a.colour == b.colour);
    Ok(pieces.filter_map(|alike| Some((merged(alike).ok()?, alike[0].colour))).collect())
}

fn parts(path: &Path, extension: Option<&str>, up: UpAxis) -> Result<Vec<Part>> {
    let (own, bytes) = (path.extension().unwrap_or_default().to_string_lossy().to_lowercase(), read_bytes(path)?);
    let (format, parts) = match extension.unwrap_or(&own) {
        _ if bytes.is_empty() => return Err(input_error!("the file is empty; export the mesh again")),
        "obj" => ("OBJ", obj::read(&String::from_utf8_lossy(&bytes)).map(|part| vec![part])),
        "stl" => ("STL", binary::stl(bytes)),
        "msh" => ("MSH", binary::msh(&bytes).map(|part| vec![part])),
        "dae" => return collada::read(&text_of(bytes)?, up),
        _ => return Err(input_error!("this kind of mesh is not supported; give an .obj, .stl, .dae or .msh file")),
    };
    parts.map_err(|reason| input_error!("this is not valid {format} ({reason}); export the mesh again"))
}
