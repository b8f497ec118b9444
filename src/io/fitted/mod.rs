//! Writes fitted values into the user's own scene.
//!
//! Whether an attribute may take a value depends on the classes, the inertials and the other entries of the file.
//! So no rule predicts it: each change is loaded, and kept only if it gives exactly the fitted scene.

pub(super) mod edit;
mod forms;
mod paths;

use std::io::Write;
use std::path::Path;

use self::forms::{Form, Forms};
use super::text::read_with_encoding;
use super::xml::Tree;
use super::{LoadOptions, OutputFile, scene, urdf};
use crate::error::{Result, input_error};
use crate::model::quantity::Target;
use crate::{Quantity, Scene, assign};

/// Writes the scene at `scene_path` to `out`, with `values` in place of its own and every other byte unchanged.
///
/// Included files are left as they are. If `out` lies in another folder, the paths of MJCF's includes and assets are
/// changed to suit.
///
/// Loading `out` gives the same numbers as loading `scene_path` and calling [`assign`]. A value goes into MJCF's own
/// attribute where that means exactly the same, and otherwise into a `<numeric>`; the file stays valid for MuJoCo.
/// A URDF takes masses, centres, inertias and joints' damping and friction in its own attributes, which is exact to
/// rounding where the inertial frame is turned. The two paths may be the same.
pub fn save_fitted(scene_path: impl AsRef<Path>, values: &[(Quantity, f64)], out: impl AsRef<Path>) -> Result<()> {
    save_fitted_with(scene_path, &LoadOptions::default(), values, out)
}

/// As [`save_fitted`], for a scene from [`Scene::load_with`]. The options are not written.
pub fn save_fitted_with(
    scene_path: impl AsRef<Path>,
    options: &LoadOptions,
    values: &[(Quantity, f64)],
    out: impl AsRef<Path>,
) -> Result<()> {
    write_fitted(scene_path.as_ref(), options, values, OutputFile::create(out)?)
}

/// As [`save_fitted`], to a file that was created before the fit.
pub(crate) fn write_fitted(
    scene_path: &Path,
    options: &LoadOptions,
    values: &[(Quantity, f64)],
    mut out: OutputFile,
) -> Result<()> {
    let (text, encoding) = read_with_encoding(scene_path)?;
    let file = scene_path.display().to_string();
    let (text, values) = urdf::write_own_attributes(&text, &file, options, values)?;
    let fitted = fitted_text(&text, &file, options, &values)?;
    let fitted = match out.lasting_path() {
        Some(path) => paths::relocate(fitted, &file, path)?,
        None => fitted,
    };
    out.write_all(&encoding.encode(&fitted)).map_err(|error| out.failure(error))?;
    out.commit()
}

fn fitted_text(text: &str, file: &str, options: &LoadOptions, given: &[(Quantity, f64)]) -> Result<String> {
    let tree = Tree::parse(text, file)?;
    let (mut wanted, origins) = scene::read(&tree, options)?;
    let mut values: Vec<(Quantity, f64)> = Vec::new();
    for (quantity, value) in given {
        // By name, since the file may no longer be the one that the quantity was parsed for.
        let quantity = Quantity::parse(&wanted.model, quantity.name()).map_err(|error| error.at(file))?;
        values.retain(|(earlier, _)| earlier.target != quantity.target);
        values.push((quantity, *value));
    }
    assign(&wanted.model, &mut wanted.params, &mut wanted.state, &values)?;

    // The text for one form of each value, with its number of warnings, if it describes the wanted scene.
    let attempt = |chosen: &[Form]| {
        let text = edit::apply(text, tree.root(), chosen.iter().flatten());
        let loaded = scene::parse(&text, file, options).ok().filter(|loaded| agree(loaded, &wanted, &values))?;
        Some((text, loaded.warnings.len()))
    };
    let forms = Forms { root: tree.root(), origins: &origins, wanted: &wanted };
    let mut chosen = Vec::from_iter(values.iter().map(|(quantity, value)| forms.general(quantity, *value)));
    if let Some(entry) = chosen.iter().flatten().find_map(edit::Edit::included_element) {
        // MJCF allows no second <numeric> of one name, so the first must come within reach.
        return fitted_text(&paths::write_out(text, &tree, entry)?, file, options, given);
    }
    let Some(mut best) = attempt(&chosen) else {
        let list = Vec::from_iter(values.iter().map(|(quantity, value)| format!("{quantity}={value}"))).join(", ");
        return Err(input_error!(
            "{file}: {list} cannot be written exactly; remove the <numeric> entries that overlap"
        ));
    };
    for (index, (quantity, value)) in values.iter().enumerate() {
        let is_in_reach = |form: &Form| form.iter().all(|edit| edit.included_element().is_none());
        for form in forms.closer(quantity, *value).into_iter().filter(is_in_reach) {
            let before = std::mem::replace(&mut chosen[index], form);
            // A new warning, such as that of an impossible inertia, can mean a file that MuJoCo refuses.
            if let Some(better) = attempt(&chosen).filter(|(_, warnings)| *warnings <= best.1) {
                best = better;
                break;
            }
            chosen[index] = before;
        }
    }
    Ok(best.0)
}

/// Whether two scenes hold the same numbers, wherever their contact properties came from.
fn agree(loaded: &Scene, wanted: &Scene, values: &[(Quantity, f64)]) -> bool {
    let mut params = loaded.params.clone();
    let (found, expected) =
        (std::mem::replace(&mut params.surfaces, wanted.params.surfaces.clone()), &wanted.params.surfaces);
    let (model, count) = (&wanted.model, wanted.model.geoms.len());
    let surface_agrees = |(quantity, _): &(Quantity, f64)| {
        let Target::Surface(ref scope, property) = quantity.target else { return true };
        let agrees = |a, b| found.of_pair(model, property, a, b) == expected.of_pair(model, property, a, b);
        found.get(model, property, scope) == expected.get(model, property, scope)
            && (0..count).all(|a| (0..a).all(|b| agrees(a, b)))
    };
    let [a, b] =
        [&loaded.state, &wanted.state].map(|s| (&s.qpos, &s.qvel, &s.act, &s.ctrl, &s.mocaps, &s.tau, &s.applied));
    params == wanted.params && a == b && values.iter().all(surface_agrees)
}
