//! Wavefront OBJ, of which only the vertices and the faces count.

use super::part::Part;

/// The part, or else what is wrong with the text.
pub(super) fn read(text: &str) -> Result<Part, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let statements = Vec::from_iter(lines.map(|line| line.split('#').next().unwrap_or_default()));
    // A backslash joins two lines.
    let text = statements.join("\n").replace("\\\n", " ");
    let (mut part, mut faces) = (Part::new(Vec::new(), Vec::new()), Vec::new());
    for (line, statement) in (1..).zip(text.lines()) {
        let mut words = statement.split_whitespace();
        match words.next() {
            Some("v") => match [(); 3].map(|()| words.next()?.parse().ok()) {
                [Some(x), Some(y), Some(z)] => part.vertices.push([x, y, z]),
                _ => return Err(format!("line {line}: a vertex needs three numbers")),
            },
            Some("f") => faces.push((line, part.vertices.len(), words)),
            _ => {}
        }
    }
    for (line, before, words) in faces {
        let count = part.vertices.len();
        let corner = |word: &str| {
            // Indices count from 1, and negative ones back from the face.
            let written = word.split('/').next().and_then(|index| index.parse::<isize>().ok());
            let index = written.and_then(|own| {
                if own < 0 { before.checked_add_signed(own) } else { own.unsigned_abs().checked_sub(1) }
            });
            index.filter(|&index| index < count).map(|index| index as u32)
        };
        let corners = words.map(corner).collect::<Option<Vec<_>>>();
        part.add_polygon(&corners.ok_or_else(|| format!("line {line}: a corner is none of the {count} vertices"))?);
    }
    Ok(part)
}
