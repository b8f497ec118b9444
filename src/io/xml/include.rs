//! MJCF's `<include>`, which stands for the children of another file's root.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Element, Tree};
use crate::error::Result;
use crate::io::read_text;

/// The longest chain of files that include one another.
const LONGEST_CHAIN: usize = 64;

/// The most files that a scene includes.
const MOST_FILES: usize = 1000;

/// An `<include>` and what it brought.
#[derive(Clone, Copy)]
pub(in crate::io) struct Inclusion<'a> {
    pub element: Element<'a>,
    /// The root of the other file.
    pub root: Element<'a>,
}

impl Tree {
    /// Every `<include>`, each after the one that brought it.
    pub fn inclusions(&self) -> impl DoubleEndedIterator<Item = Inclusion<'_>> {
        self.inclusions.iter().map(|&[element, root]| Inclusion { element: self.at(element), root: self.at(root) })
    }

    /// Puts in the place of each `<include>` what it stands for.
    pub(super) fn expand_includes(&mut self) -> Result<()> {
        let mut seen = HashSet::from([identity(Path::new(self.root().file()))]);
        // Each file's nodes are appended, so this reaches them too.
        let mut parent = 0;
        while parent < self.nodes.len() {
            let mut pending = std::mem::take(&mut self.nodes[parent].children);
            pending.reverse();
            while let Some(child) = pending.pop() {
                if self.nodes[child].name == "include" {
                    let root = self.append_included(child, &mut seen)?;
                    pending.extend(std::mem::take(&mut self.nodes[root].children).into_iter().rev());
                } else {
                    self.nodes[parent].children.push(child);
                }
            }
            parent += 1;
        }
        Ok(())
    }

    /// Reads the file of an `<include>`, and returns the index of its root.
    fn append_included(&mut self, index: usize, seen: &mut HashSet<PathBuf>) -> Result<usize> {
        let element = self.at(index);
        if let Some(other) = element.all_attributes().find(|one| one.name() != "file") {
            return Err(other.error("is not MJCF; give only `file`"));
        }
        if element.all_children().next().is_some() {
            return Err(element.error("cannot hold elements; move them out"));
        }
        if self.inclusions.len() == MOST_FILES {
            return Err(element.error(format_args!("is one of more than {MOST_FILES}; merge some of the files")));
        }
        let written = element.required("file")?.text().replace('\\', "/");
        // As in MuJoCo, the scene's folder comes first, and then that of the file which asks.
        let [first, second] = [self.root(), element].map(|from| from.folder().join(&written));
        let path = if !first.exists() && second.exists() { second } else { first };

        let including = |file: &&str| self.inclusions().find(|one| one.root.file() == *file);
        let chain = Vec::from_iter(std::iter::successors(Some(element.file()), |file| {
            including(file).map(|one| one.element.file())
        }));
        if !seen.insert(identity(&path)) {
            return Err(match chain.iter().any(|file| identity(Path::new(file)) == identity(&path)) {
                true => element.error(format_args!("of `{written}` makes a cycle of includes; remove it")),
                false => element.error(format_args!("names `{written}`, which is already included; remove one")),
            });
        }
        if chain.len() > LONGEST_CHAIN {
            return Err(element.error(format_args!("is nested more than {LONGEST_CHAIN} files deep; merge some")));
        }
        let text = read_text(&path).map_err(|error| error.at(format_args!("{}: <include>", element.place())))?;
        // The root's children take the depth of the `<include>`.
        let root = self.append(&text, &path.display().to_string(), self.nodes[index].depth - 1)?;
        if !["mujoco", "mujocoinclude"].contains(&self.at(root).name()) {
            return Err(self.at(root).error("cannot start an included file; wrap it in <mujoco>"));
        }
        self.inclusions.push([index, root]);
        Ok(root)
    }
}

/// What is equal for two paths of one file.
fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
