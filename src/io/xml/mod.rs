//! An owned XML tree that knows where each part was written and whether it has been read.
//!
//! The nodes lie in one list, so nothing recurses, and another file's nodes can be appended and linked in.

mod include;
mod parse;

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::error::{Error, Result, input_error, suggest};

/// The size from which a limit stands for infinity. Files have `inf`, 1e16, or the largest float.
pub(super) const UNBOUNDED: f64 = 1e15;

pub(super) struct Tree {
    /// The root first.
    nodes: Vec<Node>,
    /// The index of each `<include>`, and that of the root of its file.
    inclusions: Vec<[usize; 2]>,
}

struct Node {
    name: String,
    file: Rc<str>,
    line: usize,
    /// How many elements hold it, in any file.
    depth: usize,
    range: Range<usize>,
    attributes: Vec<Entry>,
    children: Vec<usize>,
    /// The text that it holds itself.
    content: String,
    /// The line of the first text that stands between its children.
    text_line: Option<usize>,
    is_read: Cell<bool>,
}

struct Entry {
    name: String,
    value: String,
    line: usize,
    value_range: Range<usize>,
    is_read: Cell<bool>,
}

impl Tree {
    /// Parses `text`, and the files that it includes if it is MJCF. Messages call it `file`.
    pub fn parse(text: &str, file: &str) -> Result<Self> {
        let mut tree = Self::parse_alone(text, file)?;
        if tree.root().name() == "mujoco" {
            tree.expand_includes()?;
        }
        Ok(tree)
    }

    /// The same, with no other file.
    pub fn parse_alone(text: &str, file: &str) -> Result<Self> {
        let mut tree = Self { nodes: Vec::new(), inclusions: Vec::new() };
        tree.append(text, file, 0).map(|_| tree)
    }

    pub fn root(&self) -> Element<'_> {
        self.at(0)
    }

    fn at(&self, index: usize) -> Element<'_> {
        Element { tree: self, node: &self.nodes[index] }
    }
}

/// An element of a [`Tree`]. Asking for a child or an attribute by name marks it as read.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    tree: &'a Tree,
    node: &'a Node,
}

impl<'a> Element<'a> {
    pub fn name(self) -> &'a str {
        &self.node.name
    }

    /// `file:line`.
    pub fn place(self) -> String {
        format!("{}:{}", self.node.file, self.node.line)
    }

    /// The path of its file.
    pub fn file(self) -> &'a str {
        &self.node.file
    }

    /// The folder of its file.
    pub fn folder(self) -> &'a Path {
        Path::new(self.file()).parent().unwrap_or(Path::new(""))
    }

    /// Whether it was written in another file than the root.
    pub fn is_included(self) -> bool {
        self.file() != self.tree.root().file()
    }

    /// Its bytes in its file, from `<` to the end of the closing tag.
    pub fn range(self) -> Range<usize> {
        self.node.range.clone()
    }

    pub fn root(self) -> Element<'a> {
        self.tree.root()
    }

    /// The text between its tags, without that of its children.
    pub fn content(self) -> &'a str {
        &self.node.content
    }

    /// The place of any text between its children.
    pub fn text_place(self) -> Option<String> {
        self.node.text_line.map(|line| format!("{}:{line}", self.node.file))
    }

    pub fn is_read(self) -> bool {
        self.node.is_read.get()
    }

    pub fn mark_read(self) {
        self.node.is_read.set(true);
    }

    /// Every child, without marking it.
    pub fn all_children(self) -> impl DoubleEndedIterator<Item = Element<'a>> {
        self.node.children.iter().map(move |&index| self.tree.at(index))
    }

    /// It and all that it holds, in the order of the file, without marking them.
    pub fn descendants(self) -> impl Iterator<Item = Element<'a>> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|element| pending.extend(element.all_children().rev())))
    }

    pub fn children(self, name: &'a str) -> impl DoubleEndedIterator<Item = Element<'a>> {
        self.all_children().filter(move |child| child.name() == name).inspect(|child| child.mark_read())
    }

    /// Every attribute, without marking it.
    pub fn all_attributes(self) -> impl DoubleEndedIterator<Item = Attribute<'a>> {
        self.node.attributes.iter().map(move |entry| Attribute { element: self, entry })
    }

    /// An attribute, unless it is missing or blank.
    pub fn attribute(self, name: &str) -> Option<Attribute<'a>> {
        let found = self.all_attributes().find(|one| one.name() == name)?;
        found.entry.is_read.set(true);
        (!found.text().trim().is_empty()).then_some(found)
    }

    pub fn required(self, name: &str) -> Result<Attribute<'a>> {
        self.attribute(name).ok_or_else(|| self.error(format_args!("needs the attribute `{name}`; add it")))
    }

    /// An attribute's text; empty if there is none.
    pub fn text(self, name: &str) -> &'a str {
        self.attribute(name).map_or("", Attribute::text)
    }

    /// An error that goes on from `file:line: <name>`.
    pub fn error(self, rest: impl Display) -> Error {
        input_error!("{}: <{}> {rest}", self.place(), self.name())
    }
}

/// An attribute of an [`Element`].
#[derive(Clone, Copy)]
pub(super) struct Attribute<'a> {
    pub element: Element<'a>,
    entry: &'a Entry,
}

impl<'a> Attribute<'a> {
    pub fn name(self) -> &'a str {
        &self.entry.name
    }

    pub fn text(self) -> &'a str {
        &self.entry.value
    }

    /// `file:line`.
    pub fn place(self) -> String {
        format!("{}:{}", self.element.node.file, self.entry.line)
    }

    /// The bytes between its quotes.
    pub fn value_range(self) -> Range<usize> {
        self.entry.value_range.clone()
    }

    pub fn is_read(self) -> bool {
        self.entry.is_read.get()
    }

    /// An error that goes on from "file:line: `name` of <element>".
    pub fn error(self, rest: impl Display) -> Error {
        input_error!("{}: `{}` of <{}> {rest}", self.place(), self.name(), self.element.name())
    }

    /// Any count of finite numbers.
    pub fn numbers(self) -> Result<Vec<f64>> {
        self.numbers_through(|x| x)
    }

    /// Likewise, where an infinite one is [`UNBOUNDED`].
    pub fn ends(self) -> Result<Vec<f64>> {
        self.numbers_through(|x| x.clamp(-UNBOUNDED, UNBOUNDED))
    }

    fn numbers_through(self, map: fn(f64) -> f64) -> Result<Vec<f64>> {
        let number = |word: &str| {
            word.parse().ok().map(map).filter(|x| x.is_finite()).ok_or_else(|| {
                self.error(format_args!("holds `{}`; give finite numbers, with spaces between them", shorten(word)))
            })
        };
        self.text().split_whitespace().map(number).collect()
    }

    pub fn array<const N: usize>(self) -> Result<[f64; N]> {
        self.numbers()?.try_into().map_err(|found: Vec<f64>| self.wrong_count(found.len(), N))
    }

    pub fn number(self) -> Result<f64> {
        Ok(self.array::<1>()?[0])
    }

    /// Overwrites the first of `values` with as many of its `numbers` as there are.
    pub fn overwrite(self, values: &mut [f64], numbers: &[f64]) -> Result<()> {
        let most = values.len();
        let slots = values.get_mut(..numbers.len());
        slots.ok_or_else(|| self.wrong_count(numbers.len(), format_args!("at most {most}")))?.copy_from_slice(numbers);
        Ok(())
    }

    fn wrong_count(self, found: usize, wanted: impl Display) -> Error {
        self.error(format_args!("has {found} number{}; give {wanted}", if found == 1 { "" } else { "s" }))
    }

    pub fn integer<I: TryFrom<i64>>(self) -> Result<I> {
        let whole = self.text().trim().parse::<i64>().ok().and_then(|whole| whole.try_into().ok());
        whole.ok_or_else(|| self.error(format_args!("is `{}`; give a whole number in range", shorten(self.text()))))
    }

    pub fn boolean(self) -> Result<bool> {
        self.keyword(&[("true", true), ("false", false)])
    }

    /// The meaning of one of a fixed set of words.
    pub fn keyword<K: Copy>(self, choices: &[(&str, K)]) -> Result<K> {
        let word = self.text().trim();
        choices.iter().find(|(known, _)| *known == word).map(|&(_, meaning)| meaning).ok_or_else(|| {
            let hint = suggest(word, choices.iter().map(|(known, _)| *known));
            self.error(format_args!("cannot be `{}`; {hint}", shorten(word)))
        })
    }
}

/// As much of a user's text as a message can bear.
fn shorten(text: &str) -> String {
    const LONGEST: usize = 60;
    text.char_indices().nth(LONGEST).map_or_else(|| text.to_owned(), |(at, _)| format!("{}…", &text[..at]))
}
