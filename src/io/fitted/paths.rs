//! Keeps a copy of an MJCF scene in touch with the files that it includes and with its assets.

use std::path::{Path, PathBuf};

use super::edit::{Splice, append_section, escape, splice};
use crate::error::Result;
use crate::io::read_text;
use crate::io::xml::{Attribute, Element, Tree};

/// Each setting that names a folder, with the assets that are looked for there.
const FOLDERS: [(&str, &[&str]); 2] = [("meshdir", &["mesh", "hfield", "skin"]), ("texturedir", &["texture"])];

/// The text of the scene `file`, with its paths changed to suit a copy at `out`.
pub(super) fn relocate(mut text: String, file: &str, out: &Path) -> Result<String> {
    loop {
        let tree = Tree::parse(&text, file)?;
        let root = tree.root();
        let (old, new) = (resolved(root.folder()), resolved(out.parent().unwrap_or(out)));
        if old == new || root.name() != "mujoco" {
            return Ok(text);
        }
        // The paths in an included file cannot be changed, so they must lead to the same files from the new folder.
        let lost = tree.inclusions().filter(|one| one.element.is_included()).find(|one| {
            let written = portable(one.element.text("file"));
            let found = [&new, one.element.folder()].map(|from| from.join(&written)).into_iter().find(|p| p.exists());
            found.is_none_or(|found| resolved(&found) != resolved(Path::new(one.root.file())))
        });
        if let Some(lost) = lost {
            text = write_out(&text, &tree, lost.element)?;
            continue;
        }

        let way_back = relative(&new, &old);
        let moved = |path: &str| if path.is_empty() { way_back.clone() } else { way_back.join(portable(path)) };
        let own_includes = tree.inclusions().filter(|one| !one.element.is_included());
        let mut paths = Vec::from_iter(own_includes.filter_map(|one| one.element.attribute("file")));
        let mut settings = String::new();
        for (name, kinds) in FOLDERS {
            match folder_setting(root, name) {
                _ if asset_paths(root, kinds).next().is_none() => {}
                Some(setting) if !setting.element.is_included() => paths.push(setting),
                other => settings += &format!(r#" {name}="{}""#, spell(&moved(other.map_or("", Attribute::text)))),
            }
        }
        let mut splices = Vec::from_iter(paths.iter().map(|path| (path.value_range(), spell(&moved(path.text())))));
        splices.extend((!settings.is_empty()).then(|| append_section(&text, root, format!("<compiler{settings}/>"))));
        return Ok(splice(&text, splices));
    }
}

/// `text`, with the contents of a file in the place of the `<include>` that leads to the included element `inner`.
pub(super) fn write_out(text: &str, tree: &Tree, inner: Element) -> Result<String> {
    let bringing = |element: Element| tree.inclusions().find(|one| one.root.file() == element.file());
    let Some(outermost) = std::iter::successors(bringing(inner), |one| bringing(one.element)).last() else {
        return Ok(text.to_owned());
    };
    let (root, file) = (tree.root(), outermost.root.file());

    // Its paths may no longer start from its own folder.
    let mut splices: Vec<Splice> = Vec::new();
    for one in tree.inclusions().filter(|one| one.element.file() == file) {
        let path = relative(&resolved(root.folder()), &resolved(Path::new(one.root.file())));
        splices.push((one.element.required("file")?.value_range(), spell(&path)));
    }
    for (name, kinds) in FOLDERS {
        let usual = root.folder().join(portable(folder_setting(root, name).map_or("", Attribute::text)));
        for path in asset_paths(root, kinds).filter(|path| path.element.file() == file) {
            let [there, beside] = [&usual, outermost.root.folder()].map(|from| from.join(portable(path.text())));
            if !there.exists() && beside.exists() {
                splices.push((path.value_range(), spell(&resolved(&beside))));
            }
        }
    }

    let (other, whole) = (read_text(file)?, outermost.root.range());
    let last_value = outermost.root.all_attributes().next_back().map_or(whole.start, |last| last.value_range().end);
    let start = other[last_value..].find('>').map_or(whole.end, |at| last_value + at + 1);
    let end = other[..whole.end].rfind("</").unwrap_or(start).max(start);
    splices.push((0..start, String::new()));
    Ok(splice(text, vec![(outermost.element.range(), splice(&other[..end], splices).trim().to_owned())]))
}

/// The attribute of `<compiler>` that counts for the folder `name`.
fn folder_setting<'a>(root: Element<'a>, name: &str) -> Option<Attribute<'a>> {
    let last = |name: &str| root.children("compiler").rev().find_map(|section| section.attribute(name));
    last(name).or_else(|| last("assetdir"))
}

/// The attributes that name the files of some kinds of asset. A cube's texture has one for each face.
fn asset_paths<'a>(root: Element<'a>, kinds: &[&str]) -> impl Iterator<Item = Attribute<'a>> {
    let assets = root.children("asset").chain(root.children("deformable")).flat_map(Element::all_children);
    let attributes = assets.filter(|asset| kinds.contains(&asset.name())).flat_map(Element::all_attributes);
    attributes.filter(|one| one.name().starts_with("file"))
}

fn portable(path: &str) -> String {
    path.replace('\\', "/")
}

/// A path as an attribute's value, between either kind of quotes.
fn spell(path: &Path) -> String {
    escape(&portable(&path.to_string_lossy())).replace('\'', "&apos;")
}

fn resolved(path: &Path) -> PathBuf {
    Path::new(".").join(path).canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The way from one resolved folder to a resolved path; the whole path if they are on different drives.
fn relative(from: &Path, to: &Path) -> PathBuf {
    match from.components().zip(to.components()).take_while(|(a, b)| a == b).count() {
        0 => to.to_owned(),
        shared => {
            let up = from.components().skip(shared).map(|_| std::path::Component::ParentDir);
            up.chain(to.components().skip(shared)).collect()
        }
    }
}
