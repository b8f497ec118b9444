//! Finds meshes, and loads those that collide.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::Mesh;
use crate::error::{Result, input_error};
use crate::io::mesh::{UpAxis, load_as};
use crate::io::xml::Element;
use crate::model::visual::Form;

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
        let scale = scale(element)?;
        if !self.loaded.contains_key(name) {
            let mesh = self.find(name).and_then(|path| load_as(&path, None, UpAxis::Ignored)).inspect_err(|reason| {
                warnings.push(format!("{}: the collision mesh `{name}` is left out: {reason}.", element.place()));
            });
            self.loaded.insert(name.to_owned(), mesh.ok());
        }
        let scaled = self.loaded[name].as_ref().map(|mesh| mesh.scaled(scale));
        scaled.transpose().map_err(|error| error.at(element.place()))
    }

    /// The file of a visual `<mesh>`. If it is missing, a page says so.
    pub fn locate(&self, element: Element) -> Result<Form> {
        let name = element.required("filename")?.text().trim();
        let path = self.find(name).ok().and_then(|path| std::path::absolute(path).ok());
        Ok(Form::File(path.unwrap_or_else(|| name.into()), scale(element)?))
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

fn scale(mesh: Element) -> Result<[f64; 3]> {
    match mesh.attribute("scale") {
        None => Ok([1.0; 3]),
        Some(scale) if scale.numbers()?.len() == 1 => Ok([scale.number()?; 3]),
        Some(scale) => scale.array(),
    }
}
