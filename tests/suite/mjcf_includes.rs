//! Scenes that span several files: reading them, and saving fitted copies.

use std::fs;
use std::path::Path;

use stiction::{Quantity, Scene, save_fitted};
use tempfile::TempDir;

const TETRAHEDRON: &str = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n";

/// A folder of files. The text of each `.xml` goes inside `<mujoco>`, from line 2.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let wrapped = format!("<mujoco model=\"a>b\">\n{text}\n</mujoco>");
        fs::write(path, if name.ends_with(".xml") { &wrapped } else { *text }).unwrap();
    }
    folder
}

/// A robot whose includes and meshes are found in each of the ways that MuJoCo has.
fn robot(nested_include: &str) -> TempDir {
    let robot = format!(
        r#"<compiler meshdir="meshes"/><option gravity="0 0 -1"/><default><joint damping="1"/></default>
           <asset><mesh file="usual.obj"/><mesh file="beside.obj"/></asset>
           <custom><numeric name="restitution" data="0.1"/></custom>
           <worldbody><body name="arm"><joint name="j"/><include file="{nested_include}"/></body></worldbody>
           <actuator><position name="servo" joint="j" kp="2"/></actuator>"#
    );
    folder(&[
        (
            "in/scene.xml",
            r#"<include file="robot/robot.xml"/><worldbody><body name="table"><body><joint/><geom size="1"/></body></body></worldbody>"#,
        ),
        ("in/robot/robot.xml", &robot),
        ("in/robot/shapes.xml", r#"<geom type="mesh" mesh="usual"/><geom type="mesh" mesh="beside" density="2000"/>"#),
        ("in/meshes/usual.obj", TETRAHEDRON),
        ("in/robot/beside.obj", TETRAHEDRON),
        ("out/.keep", ""),
    ])
}

fn refusal(files: &[(&str, &str)]) -> String {
    Scene::load(folder(files).path().join(files[0].0)).unwrap_err().to_string()
}

#[test]
fn includes_and_their_assets_are_found_from_either_folder() {
    for nested in ["shapes.xml", "robot/shapes.xml"] {
        let scene = Scene::load(robot(nested).path().join("in/scene.xml")).unwrap();
        assert!((scene.get("arm.mass").unwrap() - 500.0).abs() < 1e-9);
        assert_eq!((scene.get("j.damping").unwrap(), scene.get("table.z").unwrap()), (1.0, 0.0));
        assert_eq!(scene.warnings, [""; 0]);
    }
}

#[test]
fn a_bad_include_is_refused_with_its_file_and_line() {
    let [a, b] = [r#"<include file="a.xml"/>"#, r#"<include file="./b.xml"/>"#];
    for (message, words) in [
        (refusal(&[("a.xml", a)]), ["a.xml:2", "cycle"]),
        (refusal(&[("a.xml", b), ("b.xml", a)]), ["b.xml:2", "cycle"]),
        (refusal(&[("a.xml", &b.repeat(2)), ("b.xml", "")]), ["a.xml:2", "already included"]),
        (refusal(&[("a.xml", b)]), ["a.xml:2", "no such file"]),
        (refusal(&[("a.xml", b), ("b.xml", "\n<optoin/>")]), ["b.xml:3", "`option`"]),
    ] {
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

fn fit(folder: &Path, values: &[(&str, f64)], out: &str) -> String {
    let (path, out) = (folder.join("in/scene.xml"), folder.join(out));
    let (before, included) = (Scene::load(&path).unwrap(), fs::read(folder.join("in/robot/robot.xml")).unwrap());
    let parsed = Vec::from_iter(values.iter().map(|&(name, x)| (Quantity::parse(&before.model, name).unwrap(), x)));
    save_fitted(&path, &parsed, &out).unwrap();
    let after = Scene::load(&out).unwrap();
    values.iter().for_each(|&(name, value)| assert_eq!(after.get(name).unwrap(), value, "{name}"));
    assert_eq!((after.get("arm.mass").unwrap(), after.warnings), (before.get("arm.mass").unwrap(), Vec::new()));
    assert_eq!(fs::read(folder.join("in/robot/robot.xml")).unwrap(), included);
    fs::read_to_string(out).unwrap()
}

#[test]
fn a_fitted_copy_loads_from_any_folder() {
    let values = [("j.damping", 0.5), ("gravity.z", -2.0), ("table.px", 3.0), ("friction", 0.3)];
    let driven = [("j.frictionloss", 0.1), ("servo.kp", 7.0), ("servo.gear", 2.0), ("servo.u", 0.5)];
    for nested in ["shapes.xml", "robot/shapes.xml"] {
        for out in ["in/fit.xml", "out/fit.xml", "fit.xml"] {
            let folder = robot(nested);
            let keeps_include = fit(folder.path(), &values, out).contains("robot/robot.xml");
            assert_eq!(keeps_include, nested == "shapes.xml" || out == "in/fit.xml");
            fit(folder.path(), &driven, out);
            assert_eq!(fit(folder.path(), &[("restitution", 0.4)], out).matches("restitution").count(), 1);
        }
    }
}
