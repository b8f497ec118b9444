//! Each layer uses only those before it.

use std::fs;
use std::path::Path;

const LAYERS: [&str; 14] = [
    "math",
    "model",
    "dynamics",
    "collision",
    "contact",
    "sim",
    "diff",
    "optim",
    "identify",
    "plan",
    "io",
    "report",
    "cli",
    "python",
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first word of each path that starts at the crate's root, in a folder's code outside its comments and tests.
fn uses(folder: &Path, found: &mut Vec<(String, String)>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            uses(&path, found);
        } else if path.extension().is_some_and(|own| own == "rs") && !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| !line.starts_with("mod tests {"));
            let code = String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
            for rest in code.split("crate::").skip(1) {
                let count = if rest.starts_with('{') { usize::MAX } else { 1 };
                let names = words(rest.split(['}', ';']).next().unwrap()).take(count);
                found.extend(names.map(|name| (path.display().to_string(), name.to_owned())));
            }
        }
    }
}

#[test]
fn dependencies_point_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let rank = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    // A name at the root belongs to the layer that it is exported from.
    let exports = Vec::from_iter(
        root.split("pub use ").skip(1).map(|rest| Vec::from_iter(words(rest.split(';').next().unwrap()))),
    );
    let home = |name: &str| rank(name).or_else(|| rank(exports.iter().find(|names| names.contains(&name))?[0]));
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let mut found = Vec::new();
        uses(&source.join(layer), &mut found);
        assert!(!found.is_empty());
        found.retain(|(_, name)| home(name).is_some_and(|home| home > index));
        assert_eq!(found, [], "{layer} reaches into a later layer");
    }
}
