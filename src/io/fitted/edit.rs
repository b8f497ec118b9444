//! Changes the text of a scene, and leaves every other byte as it is.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::io::xml::Element;

/// The indentation of one level, in a file that shows none of its own.
const USUAL_INDENT: &str = "  ";

#[derive(Clone)]
pub(in crate::io) enum Edit<'a> {
    Number(Slot<'a>, f64),
    Remove(Element<'a>),
    /// A `<numeric>` after all the others.
    AddNumeric(String, f64),
}

impl<'a> Edit<'a> {
    /// The element that it changes, if that lies in an included file and so out of reach.
    pub fn included_element(&self) -> Option<Element<'a>> {
        match *self {
            Self::Number(Slot { element: Some(element), .. }, _) | Self::Remove(element) => {
                element.is_included().then_some(element)
            }
            _ => None,
        }
    }
}

/// One number of an attribute, which need not be written yet.
#[derive(Clone)]
pub(in crate::io) struct Slot<'a> {
    /// None for an `<option>` that the file lacks.
    pub element: Option<Element<'a>>,
    pub attribute: &'static str,
    pub index: usize,
    /// Numbers that the attribute must hold, for where it does not give them yet.
    pub filling: Vec<f64>,
}

/// A range of the old text, with what takes its place.
pub(super) type Splice = (Range<usize>, String);

/// `text`, whose root element is `root`, with the edits made.
pub(in crate::io) fn apply<'a>(text: &str, root: Element<'a>, edits: impl IntoIterator<Item = &'a Edit<'a>>) -> String {
    let (mut splices, mut numerics) = (Vec::new(), Vec::new());
    let mut attributes = BTreeMap::<_, Vec<(&Slot, f64)>>::new();
    for edit in edits {
        match edit {
            Edit::Number(slot, value) => {
                let key = (slot.element.map(|element| element.range().start), slot.attribute);
                attributes.entry(key).or_default().push((slot, *value));
            }
            Edit::Remove(element) => splices.push((with_own_line(text, element.range()), String::new())),
            Edit::AddNumeric(name, value) => {
                let line = (0, format!(r#"<numeric name="{}" data="{}"/>"#, escape(name), digits(*value)));
                numerics.retain(|earlier| *earlier != line);
                numerics.push(line);
            }
        }
    }

    let (mut new_option, mut sections) = (String::new(), Vec::new());
    for changes in attributes.values() {
        let Slot { element, attribute, .. } = *changes[0].0;
        let whole = || format!(r#" {attribute}="{}""#, rewrite("", changes));
        match element.map(|element| (element, element.all_attributes().find(|one| one.name() == attribute))) {
            Some((_, Some(old))) => splices.push((old.value_range(), rewrite(&text[old.value_range()], changes))),
            Some((element, None)) => splices.push((end_of_attributes(element)..end_of_attributes(element), whole())),
            None => new_option += &whole(),
        }
    }
    if !new_option.is_empty() {
        sections.push((0, format!("<option{new_option}/>")));
    }
    let layout = Layout::of(text, root);
    let section = crate::io::mjcf::numerics::section_name(root);
    match root.children(section).last() {
        _ if numerics.is_empty() => {}
        Some(custom) if !custom.is_included() => splices.push(layout.append(custom, &numerics)),
        _ => {
            sections.push((0, format!("<{section}>")));
            sections.extend(numerics.into_iter().map(|(level, line)| (level + 1, line)));
            sections.push((0, format!("</{section}>")));
        }
    }
    if !sections.is_empty() {
        splices.push(layout.append(root, &sections));
    }
    splice(text, splices)
}

/// `text` with an empty child of the given name at the end of each parent. One that is asked for twice is added once.
pub(in crate::io) fn add_children<'a>(
    text: &str,
    root: Element,
    children: impl Iterator<Item = (Element<'a>, &'a str)>,
) -> String {
    let layout = Layout::of(text, root);
    let distinct: BTreeMap<_, _> = children.map(|(parent, name)| ((parent.range().start, name), parent)).collect();
    let added = distinct.into_iter().map(|((_, name), parent)| layout.append(parent, &[(0, format!("<{name}/>"))]));
    splice(text, added.collect())
}

/// Where two splices overlap, as when two values displace one entry, the first counts.
pub(super) fn splice(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in splices {
        if range.start >= done {
            result.extend([&text[done..range.start], &new]);
            done = range.end;
        }
    }
    result + &text[done..]
}

/// Adds a line at the end of `root`.
pub(super) fn append_section(text: &str, root: Element, line: String) -> Splice {
    Layout::of(text, root).append(root, &[(0, line)])
}

/// A list of numbers with some changed or added. The others, and the spaces between them, keep their spelling.
fn rewrite(old: &str, changes: &[(&Slot, f64)]) -> String {
    let body = old.trim_end();
    // Each piece is the space before a number, and the number.
    let (mut pieces, mut rest) = (Vec::new(), body);
    for word in body.split_whitespace() {
        let (space, after) = rest.split_at(rest.len() - rest.trim_start().len());
        pieces.push((space, word.to_owned()));
        rest = &after[word.len()..];
    }
    for &(slot, value) in changes {
        for index in pieces.len()..slot.filling.len().max(slot.index + 1) {
            pieces.push((if index == 0 { "" } else { " " }, digits(*slot.filling.get(index).unwrap_or(&value))));
        }
        let word = &mut pieces[slot.index].1;
        if word.parse() != Ok(value) {
            *word = digits(value);
        }
    }
    pieces.iter().flat_map(|(space, word)| [*space, word]).chain([&old[body.len()..]]).collect()
}

/// The shortest text that reads back as `value`.
fn digits(value: f64) -> String {
    format!("{value:?}").trim_end_matches(".0").to_owned()
}

pub(super) fn escape(name: &str) -> String {
    let escaped = name.chars().map(|letter| match letter {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\t' | '\n' | '\r' => format!("&#{};", u32::from(letter)),
        _ => letter.to_string(),
    });
    escaped.collect()
}

fn end_of_attributes(element: Element) -> usize {
    let end_of_name = element.range().start + "<".len() + element.name().len();
    element.all_attributes().next_back().map_or(end_of_name, |last| last.value_range().end + "\"".len())
}

/// The indentation before `offset`, if nothing else comes before it on its line.
fn indent_at(text: &str, offset: usize) -> Option<&str> {
    let before = text[..offset].trim_end_matches([' ', '\t']);
    before.ends_with('\n').then(|| &text[before.len()..offset])
}

/// A range, with the line break before it if it has its line to itself.
fn with_own_line(text: &str, range: Range<usize>) -> Range<usize> {
    let ends_line = text[range.end..].trim_start_matches([' ', '\t']).starts_with(['\r', '\n']);
    let Some(indent) = indent_at(text, range.start).filter(|_| ends_line) else { return range };
    let line = range.start - indent.len();
    line - if text[..line].ends_with("\r\n") { 2 } else { 1 }..range.end
}

/// How a file breaks and indents its lines.
struct Layout<'a> {
    text: &'a str,
    newline: &'static str,
    level: &'a str,
}

impl<'a> Layout<'a> {
    fn of(text: &'a str, root: Element) -> Self {
        let level = Self::indents(text, root).next();
        Self { text, newline: if text.contains("\r\n") { "\r\n" } else { "\n" }, level: level.unwrap_or(USUAL_INDENT) }
    }

    /// The indentation of each child that starts a line of this file.
    fn indents(text: &'a str, parent: Element) -> impl Iterator<Item = &'a str> {
        let children = parent.all_children().filter(|child| !child.is_included());
        children.filter_map(|child| indent_at(text, child.range().start))
    }

    /// Adds lines at the end of `parent`, each indented by a number of levels from its other children.
    fn append(&self, parent: Element, lines: &[(usize, String)]) -> Splice {
        let Self { text, newline, level } = *self;
        let (range, outer) = (parent.range(), indent_at(text, parent.range().start).unwrap_or(""));
        let sibling = Self::indents(text, parent).last();
        let inner = sibling.map_or_else(|| format!("{outer}{level}"), str::to_owned);
        let broken = lines.iter().map(|(depth, line)| format!("{newline}{inner}{}{line}", level.repeat(*depth)));
        let broken: String = broken.collect();
        if text[range.clone()].ends_with("/>") {
            return (range.end - "/>".len()..range.end, format!(">{broken}{newline}{outer}</{}>", parent.name()));
        }
        let closing = text[..range.end].rfind("</").unwrap_or(range.end);
        if indent_at(text, closing).is_none() {
            return (closing..closing, lines.iter().map(|(_, line)| line.as_str()).collect());
        }
        let end_of_content = text[..closing].trim_end().len();
        let end_of_line = end_of_content + text[end_of_content..].find(['\r', '\n']).unwrap_or(0);
        (end_of_line..end_of_line, broken)
    }
}
