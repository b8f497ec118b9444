//! Turns text into the nodes of a tree.
//!
//! It takes what robotics tools take, which is more than strict XML: `--` within a comment, a licence above `<?xml ?>`, and
//! prefixes that are not declared.

use std::cell::Cell;
use std::fmt::Display;
use std::rc::Rc;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{Entry, Node, Tree};
use crate::error::{Error, Result, input_error};
use crate::model::MAX_DEPTH;

/// The deepest nesting of elements: the deepest chain of bodies, with room for what holds it and what it holds.
const DEEPEST: usize = MAX_DEPTH + 16;

/// The most tags in a scene, with its includes. A file of the largest size could hold a hundred times as many.
const MOST_TAGS: usize = 2_000_000;

/// A file's text, with the offsets at which its lines end.
struct Source<'a> {
    text: &'a str,
    file: Rc<str>,
    breaks: Vec<usize>,
}

impl Source<'_> {
    /// The offset of a slice of the text.
    fn offset(&self, slice: &str) -> usize {
        slice.as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|&at| at < offset)
    }

    fn error(&self, offset: usize, message: impl Display) -> Error {
        input_error!("{}:{}: {message}", self.file, self.line(offset))
    }

    fn malformed(&self, offset: usize, reason: impl Display) -> Error {
        self.error(offset, format_args!("this is not well-formed XML ({reason}); check the tags and quotes"))
    }

    /// The node of a tag that takes these bytes.
    fn node(&self, tag: &BytesStart, [start, end]: [usize; 2], depth: usize) -> Result<Node> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| self.malformed(start, error))?;
            let (name, at) = (attribute.key.into_inner(), self.offset(&attribute.value));
            let value =
                attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| self.malformed(at, error))?;
            // An attribute in a namespace, such as a schema's location, is meant for other tools.
            attributes.extend((name != "xmlns" && !name.contains(':')).then(|| Entry {
                name: name.to_owned(),
                value: value.into_owned(),
                line: self.line(self.offset(name)),
                value_range: at..at + attribute.value.len(),
                is_read: Cell::new(false),
            }));
        }
        let name = tag.local_name().into_inner();
        if name.is_empty() || name.contains(['<', '"', '=']) {
            return Err(self.malformed(start, "a tag has no proper name"));
        }
        Ok(Node {
            name: name.to_owned(),
            file: Rc::clone(&self.file),
            line: self.line(start),
            depth,
            range: start..end,
            attributes,
            children: Vec::new(),
            content: String::new(),
            text_line: None,
            is_read: Cell::new(false),
        })
    }
}

impl Tree {
    /// Adds the nodes of one file, and returns the index of its root, which lies at `depth`.
    pub(super) fn append(&mut self, text: &str, file: &str, depth: usize) -> Result<usize> {
        let source = Source { text, file: file.into(), breaks: text.match_indices('\n').map(|(at, _)| at).collect() };
        // The parser skips a byte order mark, and does not count it.
        let first = source.offset(text.trim_start_matches('\u{feff}'));
        let (mut reader, root, mut open) = (Reader::from_str(&text[first..]), self.nodes.len(), Vec::<usize>::new());
        loop {
            let start = first + reader.buffer_position() as usize;
            let event = reader.read_event();
            let event = event.map_err(|error| source.malformed(first + reader.error_position() as usize, error))?;
            let (end, index) = (first + reader.buffer_position() as usize, self.nodes.len());
            match &event {
                Event::Start(_) | Event::Empty(_) if index >= MOST_TAGS => {
                    return Err(source.error(start, format_args!("the scene has more than {MOST_TAGS} tags; split it")));
                }
                Event::Start(_) | Event::Empty(_) if depth + open.len() > DEEPEST => {
                    return Err(source
                        .error(start, format_args!("elements are nested more than {MAX_DEPTH} deep; flatten them")));
                }
                Event::Start(tag) | Event::Empty(tag) => {
                    match open.last() {
                        Some(&parent) => self.nodes[parent].children.push(index),
                        None if index > root => return Err(source.malformed(start, "it has a second root")),
                        None => {}
                    }
                    self.nodes.push(source.node(tag, [start, end], depth + open.len())?);
                    open.extend(matches!(event, Event::Start(_)).then_some(index));
                }
                Event::End(_) => open.pop().into_iter().for_each(|closed| self.nodes[closed].range.end = end),
                Event::Text(_) | Event::CData(_) | Event::GeneralRef(_) => {
                    let Some(letter) = event.find(|letter: char| !letter.is_whitespace()) else { continue };
                    let holder =
                        open.last().ok_or_else(|| source.malformed(start + letter, "text stands outside the root"))?;
                    self.nodes[*holder].text_line.get_or_insert(source.line(start + letter));
                    self.nodes[*holder].content.push_str(&event);
                }
                Event::Eof if open.is_empty() && index > root => return Ok(root),
                Event::Eof => {
                    let reason = open.last().map(|&own| format!("<{}> is not closed", self.nodes[own].name));
                    return Err(
                        source.malformed(text.trim_end().len(), reason.as_deref().unwrap_or("it has no element"))
                    );
                }
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {}
            }
        }
    }
}
