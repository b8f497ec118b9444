//! Loads scenes.

use std::path::{Path, PathBuf};

use super::mjcf::{self, Origins};
use super::xml::Tree;
use super::{read_text, urdf};
use crate::{Result, Scene};

/// What a URDF does not say about its robot's surroundings. An MJCF file is a whole scene, and takes the default.
///
/// ```no_run
/// use stiction::{LoadOptions, Scene};
///
/// let scene = Scene::load_with("quadruped.urdf", &LoadOptions::default().floating(true).floor(true))?;
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Whether the root link is a free body. Otherwise it is fixed.
    pub floating: bool,
    /// Whether to add a plane named `floor` at z = 0. A free robot that would start in it is lifted to stand on it.
    pub floor: bool,
    /// Folders in which `package://` paths are looked for, before the folders above the file.
    pub package_paths: Vec<PathBuf>,
}

impl LoadOptions {
    /// Sets [`floating`](#structfield.floating).
    #[must_use]
    pub fn floating(self, floating: bool) -> Self {
        Self { floating, ..self }
    }

    /// Sets [`floor`](#structfield.floor).
    #[must_use]
    pub fn floor(self, floor: bool) -> Self {
        Self { floor, ..self }
    }

    /// Adds to [`package_paths`](#structfield.package_paths).
    #[must_use]
    pub fn package_path(mut self, folder: impl Into<PathBuf>) -> Self {
        self.package_paths.push(folder.into());
        self
    }
}

impl Scene {
    /// Reads an MJCF or URDF file, as its root element says. Whatever in it is not simulated is named in
    /// [`warnings`](Scene::warnings).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &LoadOptions::default())
    }

    /// As [`load`](Scene::load), with options for a URDF.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        parse(&read_text(path)?, &path.display().to_string(), options)
    }

    /// Reads MJCF or URDF from a string. Messages give its lines as `<xml>:LINE`.
    ///
    /// ```
    /// let scene = stiction::Scene::from_xml(
    ///     r#"<mujoco><worldbody><body><freejoint/><geom size="0.1"/></body></worldbody></mujoco>"#,
    /// )?;
    /// assert_eq!(scene.model.nv(), 6);
    /// # Ok::<(), stiction::Error>(())
    /// ```
    pub fn from_xml(text: &str) -> Result<Self> {
        Self::from_xml_with(text, &LoadOptions::default())
    }

    /// As [`from_xml`](Scene::from_xml), with options for a URDF.
    pub fn from_xml_with(text: &str, options: &LoadOptions) -> Result<Self> {
        parse(text, "<xml>", options)
    }
}

/// The scene in `text`, which messages call `file`.
pub(super) fn parse(text: &str, file: &str, options: &LoadOptions) -> Result<Scene> {
    urdf::refuse_macros(text, file)?;
    Ok(read(&Tree::parse(text, file)?, options)?.0)
}

/// The scene in a tree of either format.
pub(super) fn read<'a>(tree: &'a Tree, options: &LoadOptions) -> Result<(Scene, Origins<'a>)> {
    let root = tree.root();
    if root.name() == urdf::ROOT {
        return urdf::read(tree, options);
    }
    if options.floating || options.floor {
        return Err(root.error(
            "is not a URDF, so --floating and --floor do not apply; write a <freejoint> or a plane in the file",
        ));
    }
    mjcf::read(tree)
}
