//! Recognises xacro, the macro language from which URDFs are generated.

use std::fmt::Display;

use crate::error::{Error, Result, input_error};
use crate::io::xml::Element;

fn unexpanded(place: impl Display) -> Error {
    input_error!("{place}: this is a xacro file; expand it first, as with `xacro robot.urdf.xacro > robot.urdf`")
}

/// Refuses text with a xacro element outside its comments. Such text need not be well-formed, so it is not parsed.
pub(in crate::io) fn refuse_macros(text: &str, file: &str) -> Result<()> {
    let mut comment_end = 0;
    for (at, _) in text.match_indices('<') {
        let rest = &text[at..];
        if at >= comment_end && rest.starts_with("<!--") {
            comment_end = at + rest.find("-->").unwrap_or(rest.len());
        } else if at >= comment_end && rest.starts_with("<xacro:") {
            return Err(unexpanded(format_args!("{file}:{}", 1 + text[..at].matches('\n').count())));
        }
    }
    Ok(())
}

/// Refuses a link or joint with a substitution in it. One in a mesh's path only makes that mesh missing.
pub(super) fn refuse_expressions(root: Element) -> Result<()> {
    let mut pending = Vec::from_iter(root.all_children().rev().filter(|one| ["link", "joint"].contains(&one.name())));
    while let Some(element) = pending.pop() {
        let mut attributes = element.all_attributes().filter(|one| one.name() != "filename");
        if let Some(found) = attributes.find(|one| one.text().contains("${") || one.text().contains("$(")) {
            return Err(unexpanded(found.place()));
        }
        pending.extend(element.all_children().rev().filter(|one| one.name() != "visual"));
    }
    Ok(())
}
