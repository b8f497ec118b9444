//! Finds and loads collision meshes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use nalgebra::Vector3;

use crate::Mesh;
use crate::error::{Result, input_error};
use crate::io::read_text;
use crate::io::xml::Element;

/// The meshes of one file. Each is read once.
pub(super) struct Meshes {
    /// The folder of the URDF.
    folder: PathBuf,
    /// Where packages are looked for: the folders that the user gave, then the URDF's own and those above it.
    roots: Vec<PathBuf>,
    /// By `filename`; none for one that cannot be used.
    loaded: HashMap<String, Option<Mesh>>,
}

impl Meshes {
    pub fn new(file: &str, package_paths: &[PathBuf]) -> Result<Self> {
        if let Some(bad) = package_paths.iter().find(|path| !path.is_dir()) {
            return Err(input_error!("the package path {} is not a folder; check it", bad.display()));
        }
        let folder = Path::new(file).parent().unwrap_or(Path::new("")).to_owned();
        // A link to the file may stand in a tree of its own, so both trees are walked.
        let paths = Vec::from_iter([std::path::absolute(file), std::fs::canonicalize(file)].into_iter().flatten());
        let above = paths.iter().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned);
        Ok(Self { folder, roots: package_paths.iter().cloned().chain(above).collect(), loaded: HashMap::new() })
    }

    /// The mesh of a `<mesh>`. One that is missing or unusable is left out with a warning, since the robot still
    /// moves correctly until that shape would touch something.
    pub fn get(&mut self, element: Element, warnings: &mut Vec<String>) -> Result<Option<Mesh>> {
        let name = element.required("filename")?.text().trim();
        let scale = match element.attribute("scale") {
            None => [1.0; 3],
            Some(scale) if scale.numbers()?.len() == 1 => [scale.number()?; 3],
            Some(scale) => scale.array()?,
        };
        if !self.loaded.contains_key(name) {
            let mesh = self.find(name).and_then(|path| load(&path)).inspect_err(|reason| {
                warnings.push(format!("{}: the collision mesh `{name}` is left out: {reason}.", element.place()));
            });
            self.loaded.insert(name.to_owned(), mesh.ok());
        }
        let scaled = self.loaded[name].as_ref().map(|mesh| mesh.scaled(scale));
        scaled.transpose().map_err(|error| error.at(element.place()))
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        let Some(path) = name.strip_prefix("package://").or_else(|| name.strip_prefix("model://")) else {
            return Ok(self.folder.join(name.strip_prefix("file://").unwrap_or(name)));
        };
        // A package's folder is often renamed, so the path within it is tried alone as a last resort.
        let path = path.trim_start_matches('/');
        let within = path.split_once('/').map(|(_, within)| within.trim_start_matches('/'));
        let mut candidates =
            [path].into_iter().chain(within).flat_map(|path| self.roots.iter().map(move |root| root.join(path)));
        candidates.find(|path| path.is_file()).ok_or_else(|| {
            input_error!("it is in no folder above the file; give the folder that holds its package as --package-path")
        })
    }
}

/// A mesh as ROS places it. ROS takes COLLADA's coordinates as they are written, whichever axis is said to be up.
fn load(path: &Path) -> Result<Mesh> {
    let mesh = Mesh::load(path)?;
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dae")) {
        return Ok(mesh);
    }
    match read_text(path)?.split_once("<up_axis>").and_then(|(_, rest)| rest.trim_start().get(.."X_UP".len())) {
        Some("X_UP") => mesh.mapped(|v| Vector3::new(v.z, -v.x, -v.y), false),
        Some("Y_UP") => mesh.mapped(|v| Vector3::new(v.x, v.z, -v.y), false),
        _ => Ok(mesh),
    }
}
