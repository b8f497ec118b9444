//! Loads scenes.

use std::path::Path;

use super::xml::Tree;
use super::{mjcf, read_text};
use crate::{Result, Scene};

impl Scene {
    /// Reads an MJCF file. Whatever in it is not simulated is named in [`warnings`](Scene::warnings).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        parse(&read_text(path)?, &path.display().to_string())
    }

    /// Reads MJCF from a string. Messages give its lines as `<xml>:LINE`.
    ///
    /// ```
    /// let scene = stiction::Scene::from_xml(
    ///     r#"<mujoco><worldbody><body><freejoint/><geom size="0.1"/></body></worldbody></mujoco>"#,
    /// )?;
    /// assert_eq!(scene.model.nv(), 6);
    /// # Ok::<(), stiction::Error>(())
    /// ```
    pub fn from_xml(text: &str) -> Result<Self> {
        parse(text, "<xml>")
    }
}

/// The scene in `text`, which messages call `file`.
pub(super) fn parse(text: &str, file: &str) -> Result<Scene> {
    Ok(mjcf::read(&Tree::parse(text, file)?)?.0)
}
