//! STL, which may also be text, and MuJoCo's MSH. Each reader gives its parts, or else what is wrong with the bytes.

use super::part::Part;

pub(super) fn stl(mut bytes: Vec<u8>) -> Result<Vec<Part>, String> {
    // The free text at the start of a binary file may begin with `solid`, as a text one does.
    let count = bytes.get(80..).and_then(<[u8]>::first_chunk).map(|count| u64::from(u32::from_le_bytes(*count)));
    if count.is_some_and(|count| bytes.len() as u64 == 84 + 50 * count) {
        bytes[..80].fill(0);
    }
    let scene = mesh_loader::stl::from_slice(&bytes).map_err(|error| error.to_string())?;
    Ok(scene.meshes.into_iter().map(|mesh| Part::new(mesh.vertices, mesh.faces)).collect())
}

/// Four counts, and then so many vertices, normals, texture coordinates and faces.
pub(super) fn msh(bytes: &[u8]) -> Result<Part, String> {
    let (words, rest) = bytes.as_chunks::<4>();
    let (counts, words) = words.split_first_chunk::<4>().ok_or("it has no header")?;
    let [vertices, normals, coordinates, faces] = counts.map(|count| u64::from(u32::from_le_bytes(count)));
    if !rest.is_empty() || words.len() as u64 != 3 * (vertices + normals + faces) + 2 * coordinates {
        return Err("its length is not what MuJoCo's header says; a Gmsh file is another format".to_owned());
    }
    let [vertices, faces] = [&words[..3 * vertices as usize], &words[words.len() - 3 * faces as usize..]];
    Ok(Part::new(
        vertices.as_chunks().0.iter().map(|vertex| vertex.map(f32::from_le_bytes)).collect(),
        faces.as_chunks().0.iter().map(|face| face.map(u32::from_le_bytes)).collect(),
    ))
}
