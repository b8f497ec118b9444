//! Reads meshes from OBJ, STL and COLLADA files.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;

use nalgebra::Vector3;
use roxmltree::{Document, Node};

use super::text::{read_bytes, text_of};
use crate::Mesh;
use crate::error::{Result, input_error};

impl Mesh {
    /// Reads an OBJ, STL (binary or text) or COLLADA file, by its extension. All its objects make one mesh.
    ///
    /// COLLADA's unit and up axis are applied, so that the result is in metres with z up.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        load_as(path.as_ref(), None)
    }
}

/// Reads a mesh in the format that `extension` names, or else the path's own.
pub(super) fn load_as(path: &Path, extension: Option<&str>) -> Result<Mesh> {
    let own = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mesh = read_bytes(path).and_then(|bytes| match extension.unwrap_or(&own) {
        _ if bytes.is_empty() => Err(input_error!("the file is empty; export the mesh again")),
        "obj" => {
            let no_materials = |_: &Path| Err::<Vec<u8>, _>(ErrorKind::NotFound.into());
            convert("OBJ", || mesh_loader::obj::from_slice(&bytes, None, no_materials))
        }
        "stl" => convert("STL", || mesh_loader::stl::from_slice(&without_binary_header(bytes))),
        "dae" => collada(text_of(bytes)?),
        _ => Err(input_error!("this kind of mesh is not supported; give an .obj, .stl or .dae file")),
    });
    Ok(mesh.map_err(|error| error.at(path.display()))?.named(&path.display().to_string()))
}

/// Blanks the free text at the start of a binary STL file. Some begin with `solid`, as a text one does.
fn without_binary_header(mut bytes: Vec<u8>) -> Vec<u8> {
    let count = bytes.get(80..).and_then(<[u8]>::first_chunk).map(|count| u64::from(u32::from_le_bytes(*count)));
    if count.is_some_and(|count| bytes.len() as u64 == 84 + 50 * count) {
        bytes[..80].fill(0);
    }
    bytes
}

fn convert(
    format: &str,
    parse: impl FnOnce() -> std::io::Result<mesh_loader::Scene> + std::panic::UnwindSafe,
) -> Result<Mesh> {
    let scene = std::panic::catch_unwind(parse).unwrap_or_else(|_| Err(std::io::Error::other("its lists disagree")));
    let scene = scene.map_err(|error| input_error!("this is not valid {format} ({error}); export the mesh again"))?;
    let merged = mesh_loader::Mesh::merge(scene.meshes);
    if merged.faces.is_empty() {
        return Err(input_error!("the mesh is empty; export it with its triangles"));
    }
    // The parser gives single precision. Its shortest decimal is the number as written, if that had up to seven
    // digits, so a face at 0.1 is flush with a box of that size.
    let mut known = HashMap::with_hasher(foldhash::fast::RandomState::default());
    let mut widen = |x: f32| *known.entry(x.to_bits()).or_insert_with(|| x.to_string().parse().unwrap_or(f64::from(x)));
    Mesh::new(&Vec::from_iter(merged.vertices.iter().map(|vertex| vertex.map(&mut widen))), &merged.faces)
}

fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(name))
}

/// The parser ignores the up axis, and applies the unit only to what a scene places. So both are applied here.
fn collada(text: String) -> Result<Mesh> {
    let document = Document::parse(&text)
        .map_err(|error| input_error!("this is not valid COLLADA ({error}); export the mesh again"))?;
    check_collada(&document)?;
    let setting = |name: &str| child(child(document.root_element(), "asset")?, name);
    let metres = setting("unit").and_then(|unit| unit.attribute("meter")).unwrap_or("1");
    let unit = metres.trim().replace(',', ".").parse().ok().filter(|unit: &f64| *unit > 0.0 && unit.is_finite());
    let unit = unit.ok_or_else(|| input_error!("the unit is `{metres}` metres; give a number above zero"))?;
    let upright: fn(Vector3<f64>) -> Vector3<f64> = match setting("up_axis").and_then(|up| up.text()).map(str::trim) {
        Some("X_UP") => |v| Vector3::new(-v.y, -v.z, v.x),
        Some("Y_UP") => |v| Vector3::new(v.x, -v.z, v.y),
        Some("Z_UP") | None => |v| v,
        Some(other) => return Err(input_error!("the up axis is `{other}`; give X_UP, Y_UP or Z_UP")),
    };
    let mut bare = text.clone();
    if let Some(unit) = setting("unit") {
        bare.replace_range(unit.range(), "");
    }
    convert("COLLADA", || mesh_loader::collada::from_str(&bare))?.mapped(|vertex| upright(vertex) * unit, false)
}

/// Refuses what the parser would misread: a geometry that is placed twice, or an index beyond its list.
fn check_collada(document: &Document) -> Result<()> {
    let by_id: HashMap<&str, Node> =
        document.descendants().filter_map(|node| Some((node.attribute("id")?, node))).collect();
    let source = |input: Node| by_id.get(input.attribute("source")?.trim_start_matches('#')).copied();
    let number = |node: Node, name: &str| node.attribute(name)?.trim().parse::<usize>().ok();
    let mut placed = HashSet::new();
    for node in document.descendants() {
        let line = || document.text_pos_at(node.range().start).row;
        if node.has_tag_name("instance_node")
            || node.has_tag_name("instance_geometry") && !placed.insert(node.attribute("url"))
        {
            return Err(input_error!(
                "line {}: instances are not supported; export each copy as a mesh of its own",
                line()
            ));
        }
        let Some(primitive) = node.parent().filter(|_| node.has_tag_name("p")) else { continue };
        let inputs = || primitive.children().filter(|input| input.has_tag_name("input"));
        let stride = inputs().filter_map(|input| number(input, "offset")).max().unwrap_or(0).saturating_add(1);
        for input in inputs() {
            let list = source(input).and_then(|list| child(list, "input").map_or(Some(list), source));
            let accessor = list.and_then(|list| child(child(list, "technique_common")?, "accessor"));
            let Some(count) = accessor.and_then(|accessor| number(accessor, "count")) else { continue };
            let words = node.text().unwrap_or("").split_whitespace().skip(number(input, "offset").unwrap_or(0));
            if let Some(bad) = words.step_by(stride).filter_map(|word| word.parse::<usize>().ok()).find(|&k| k >= count)
            {
                return Err(input_error!(
                    "line {}: the index {bad} is beyond a list of {count}; export the mesh again",
                    line()
                ));
            }
        }
    }
    Ok(())
}
