//! URDF: robots of our own making, against closed forms.

use std::f64::consts::FRAC_PI_2;
use std::fs;
use std::path::Path;
use std::process::Command;

use stiction::{LoadOptions, Quantity, Scene, save_fitted_with};

use crate::common::{G, assert_near, final_values, with};

/// A robot with one part to a line, from line 2.
fn robot(parts: &[&str]) -> String {
    format!("<robot name=\"test\">\n{}\n</robot>\n", parts.join("\n"))
}

/// A link of 2 kg with a moment of 0.01 kg m² about every axis.
fn link(name: &str, center: &str, inside: &str) -> String {
    format!(
        r#"<link name="{name}"><inertial><origin xyz="{center}"/><mass value="2"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>{inside}</link>"#
    )
}

fn bare(name: &str) -> String {
    format!(r#"<link name="{name}"/>"#)
}

fn joint(name: &str, kind: &str, [parent, child]: [&str; 2], inside: &str) -> String {
    format!(r#"<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{inside}</joint>"#)
}

fn collision(xyz: &str, shape: &str) -> String {
    format!(r#"<collision><origin xyz="{xyz}"/><geometry>{shape}</geometry></collision>"#)
}

const ALONG_Z: &str = r#"<axis xyz="0 0 1"/>"#;

/// A link `wheel` on a joint `j` along z.
fn rotor(kind: &str, inside: &str) -> String {
    let joint = joint("j", kind, ["base", "wheel"], &format!("{ALONG_Z}{inside}"));
    robot(&[&bare("base"), &link("wheel", "0 0 0", ""), &joint])
}

fn load(text: &str) -> Scene {
    Scene::from_xml(text).unwrap()
}

fn load_with(text: &str, options: &LoadOptions) -> Scene {
    let folder = tempfile::tempdir().unwrap();
    Scene::load_with(write(folder.path(), "robot.urdf", text), options).unwrap()
}

fn write(folder: &Path, name: &str, text: &str) -> std::path::PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn values(scene: &Scene, names: &str) -> Vec<f64> {
    names.split(',').map(|name| scene.get(name).unwrap()).collect()
}

#[track_caller]
fn assert_warns(scene: &Scene, words: &[&str]) {
    let count = scene.warnings.iter().filter(|warning| words.iter().all(|word| warning.contains(word))).count();
    assert_eq!(count, 1, "{words:?} in {:?}", scene.warnings);
}

fn standing() -> LoadOptions {
    LoadOptions::default().floating(true).floor(true)
}

#[test]
fn a_two_link_arm_has_the_textbook_dynamics() {
    let about_y = r#"<axis xyz="0 -2 0"/>"#;
    let scene = load(&robot(&[
        &joint("elbow", "continuous", ["mount", "fore"], about_y),
        &link("fore", "0.2 0 0", r#"<visual><geometry><mesh filename="package://gone/a.dae"/></geometry></visual>"#),
        &bare("world"),
        &bare("mount"),
        &link("upper", "0.3 0 0", ""),
        &joint("bolt", "fixed", ["upper", "mount"], r#"<origin xyz="0.5 0 0"/><axis xyz="0 0 0"/>"#),
        &joint("shoulder", "revolute", ["world", "upper"], about_y),
    ]));
    assert_eq!((scene.warnings.len(), scene.model.nu()), (0, 2));
    let (a, b) = (0.4_f64, 0.7_f64);
    let scene = with(scene, &[("shoulder.q", a), ("elbow.q", b)]);
    let (fore, cross) = (0.01 + 2.0 * 0.04, 2.0 * 0.5 * 0.2 * b.cos());
    let mass = [0.01 + 2.0 * 0.09 + 2.0 * 0.25 + fore + 2.0 * cross, fore + cross, fore + cross, fore];
    assert_near(scene.mass_matrix().as_slice().unwrap(), &mass, 1e-12, 0.0);
    let outer = -2.0 * G * 0.2 * (a + b).cos();
    assert_near(&scene.smooth_force().to_vec(), &[outer - 2.0 * G * 0.8 * a.cos(), outer], 1e-12, 0.0);
}

fn turned() -> String {
    let inertia = r#"<inertia ixx="2" iyy="3" izz="4" ixy="0.1" ixz="0" iyz="0"/>"#;
    let origin = format!(r#"<origin rpy="{FRAC_PI_2} 0 {FRAC_PI_2}"/>"#);
    robot(&[&format!(r#"<link name="a"><inertial>{origin}<mass value="1"/>{inertia}</inertial></link>"#)])
}

#[test]
fn an_inertial_frame_turns_by_roll_then_yaw() {
    // That takes x to y, y to z and z to x.
    assert_near(&values(&load(&turned()), "a.ixx,a.iyy,a.izz,a.iyz,a.ixy"), &[4.0, 2.0, 3.0, 0.1, 0.0], 0.0, 1e-12);
}

#[test]
fn floating_and_planar_joints_have_their_freedoms() {
    let pair = |kind| {
        let inside = format!(r#"<origin xyz="0 0 1"/>{ALONG_Z}"#);
        robot(&[&link("a", "0 0 0", ""), &link("b", "0 0 0", ""), &joint("j", kind, ["a", "b"], &inside)])
    };
    let free = with(load(&pair("floating")), &[("b.vx", 1.0)]);
    assert_near(&final_values(&free, 0.5, "b.x,b.z"), &[0.5, 1.0 - G / 8.0], 1e-9, 0.0);
    let nested = load_with(&pair("floating"), &LoadOptions::default().floating(true));
    assert_eq!((nested.model.nv(), nested.model.nu()), (12, 0));
    let nested = with(nested, &[("j_y.qd", 1.0), ("j.wz", 2.0)]);
    assert_near(&final_values(&nested, 0.5, "a.y,b.y,b.rz"), &[0.0, 0.5, 1.0], 0.0, 1e-5);
    let planar = with(load(&pair("planar")), &[("j_x.qd", 1.0), ("j_y.qd", 2.0), ("j.qd", 1.0)]);
    assert_near(&final_values(&planar, 0.5, "b.x,b.y,b.z,b.rz"), &[0.5, 1.0, 1.0, 0.5], 1e-9, 0.0);
}

#[test]
fn limits_efforts_damping_and_friction_act() {
    let end = |kind, inside, control, of| final_values(&with(load(&rotor(kind, inside)), &[("j.u", control)]), 1.0, of);
    let limit = r#"<limit lower="-0.5" upper="0.25" effort="0.02" velocity="1"/>"#;
    assert_near(&end("revolute", limit, 5.0, "j.q,j.qd"), &[0.25, 0.0], 0.0, 1e-6);
    assert_near(&end("prismatic", limit, 0.0, "j.q"), &[-0.5], 0.0, 1e-6);
    assert_near(&end("continuous", limit, 5.0, "j.qd"), &[2.0], 1e-9, 0.0);
    assert_near(&end("revolute", r#"<limit lower="0" upper="0" effort="0"/>"#, 0.05, "j.qd"), &[5.0], 1e-9, 0.0);
    assert_near(&end("revolute", r#"<limit lower="1" upper="1"/>"#, 0.05, "j.q"), &[1.0], 0.0, 1e-6);
    assert_near(&end("continuous", r#"<dynamics friction="0.02"/>"#, 0.019, "j.q"), &[0.0], 0.0, 1e-7);
    let damped = 1.0 - (-2.0_f64).exp();
    assert_near(&end("continuous", r#"<dynamics damping="0.02"/>"#, 0.02, "j.qd"), &[damped], 1e-4, 0.0);
}

#[test]
fn a_joint_starts_within_its_limits() {
    let scene = load(&rotor("revolute", r#"<limit lower="-3" upper="-0.1"/>"#));
    assert_eq!(scene.state.qpos(), [-0.1]);
    assert_warns(&scene, &["`j` at -0.1"]);
}

/// Three wheels on one base, with these mimics.
fn geared(mimics: [&str; 3]) -> String {
    let wheels = ["a", "b", "c"].into_iter().zip(mimics).map(|(name, mimic)| {
        link(name, "0 0 0", "") + &joint(name, "continuous", ["base", name], &format!("{ALONG_Z}{mimic}"))
    });
    robot(&[&bare("base"), &wheels.collect::<String>()])
}

#[test]
fn mimics_start_in_place_and_share_the_load() {
    let scene = load(&geared([r#"<mimic joint="b" multiplier="-2"/>"#, r#"<mimic joint="c" offset="0.1"/>"#, ""]));
    assert_eq!(scene.state.qpos(), [-0.2, 0.1, 0.0]);
    // The motor feels 1 + 1 + 2² wheels.
    assert_near(&final_values(&with(scene, &[("c.u", 0.06)]), 1.0, "a.q,b.q,c.q"), &[-1.2, 0.6, 0.5], 0.0, 1e-6);
}

#[test]
fn faults_that_ros_accepts_are_named_in_warnings() {
    let scene = load(&geared([r#"<mimic joint="gone"/>"#, "", ""]));
    assert_warns(&scene, &["<xml>:3", "`a`", "`gone`", "ignored"]);

    let scene = load(&robot(&[&link("a", "0 0 0", ""), &bare("b"), &joint("idle", "revolute", ["a", "b"], "")]));
    assert_eq!((scene.model.nv(), scene.model.nu()), (0, 0));
    assert_warns(&scene, &["<xml>:4", "`idle`", "locked"]);

    let scene = load(&rotor("continuous", "").replace(r#"izz="0.01""#, r#"izz="5""#));
    assert_eq!(scene.mass_matrix()[[0, 0]], 5.0);
    assert_warns(&scene, &["<xml>:3", "`wheel`", "kept"]);

    let scene = load(&rotor("continuous", "").replace(r#"ixx="0.01""#, r#"ixx="-0.001""#));
    assert_eq!(values(&scene, "wheel.ixx"), [-0.001]);
    assert_warns(&scene, &["<xml>:3", "`wheel`", "negative"]);

    let scene = with(load(&rotor("continuous", "").replace("0.01", "0")), &[("j.qd", 1.0)]);
    assert_warns(&scene, &["`j`", "no inertia"]);
    assert_near(&final_values(&scene, 0.5, "j.q"), &[0.5], 1e-6, 0.0);

    assert_warns(&load(&robot(&[&bare("a"), "<gazebo/>"])), &["<gazebo> (line 3)"]);
}

#[test]
fn only_links_that_overlap_at_first_pass_through_each_other() {
    let ball = |name| link(name, "0 0 0", &collision("0 0 0", r#"<sphere radius="0.1"/>"#));
    let slide = |name, z| joint(name, "prismatic", ["base", name], &format!(r#"<origin xyz="0 0 {z}"/>{ALONG_Z}"#));
    let parts = [ball("base"), ball("inside"), ball("above"), slide("inside", 0.05), slide("above", 0.5)];
    let scene = load(&robot(&parts.each_ref().map(String::as_str)));
    assert_warns(&scene, &["overlap", "`base` and `inside`."]);
    assert_near(&final_values(&scene, 1.0, "inside.z,above.z"), &[0.05 - G / 2.0, 0.2], 0.0, 1e-6);
}

#[test]
fn a_floating_robot_is_lifted_to_stand_on_the_floor() {
    let shapes = [
        (r#"<box size="0.4 0.4 0.2"/>"#, 0.1),
        (r#"<sphere radius="0.15"/>"#, 0.15),
        (r#"<cylinder radius="0.3" length="0.4"/>"#, 0.2),
        (r#"<capsule radius="0.1" length="0.4"/>"#, 0.3),
    ];
    for (shape, below) in shapes {
        let body = link("body", "0 0 0", &collision("0 0 -0.5", shape));
        let bolted = robot(&[&bare("world"), &body, &joint("bolt", "fixed", ["world", "body"], "")]);
        assert_eq!(load(&bolted).model.nv(), 0);
        for text in [robot(&[&body]), bolted.replace("fixed", "floating"), bolted] {
            let scene = load_with(&text, &standing());
            assert_warns(&scene, &["lifted"]);
            assert_near(&values(&scene, "body.z"), &[0.5 + below], 0.0, 1e-9);
            assert_near(&final_values(&scene, 0.1, "body.z,body+floor.force"), &[0.5 + below, 2.0 * G], 1e-6, 0.0);
        }
    }
}

#[test]
fn meshes_are_found_by_every_kind_of_path_and_scaled() {
    const SPIKE: &str = "v 0 0 -1\nv 1 0 0\nv 0 1 0\nv 0 0 0\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n";
    let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let absolute = format!("file://{}", write(home.path(), "arm/meshes/spike.obj", SPIKE).display());
    write(home.path(), "arm/meshes/broken.stl", "");
    write(elsewhere.path(), "hand/far.obj", SPIKE);
    let load = |name: &str, options: &LoadOptions| {
        let mesh = collision("0 0 0", &format!(r#"<mesh filename="{name}" scale="-1 1 0.25"/>"#));
        let path = write(home.path(), "arm/urdf/arm.urdf", &robot(&[&link("a", "0 0 0", &mesh)]));
        Scene::load_with(path, options).unwrap()
    };
    for name in
        ["package://arm/meshes/spike.obj", "package://renamed/meshes/spike.obj", "../meshes/spike.obj", &absolute]
    {
        assert_near(&values(&load(name, &standing()), "a.z"), &[0.25], 0.0, 1e-9);
    }
    let far = "package://hand/far.obj";
    assert_near(&values(&load(far, &standing().package_path(elsewhere.path())), "a.z"), &[0.25], 0.0, 1e-9);
    assert_warns(&load(far, &standing()), &["arm.urdf:2", far, "--package-path"]);
    assert_warns(&load("../meshes/broken.stl", &standing()), &["broken.stl", "empty"]);
}

#[test]
fn bad_files_are_refused_with_their_line() {
    let [a, b, c] = ["a", "b", "c"].map(|name| link(name, "0 0 0", ""));
    let fixed = |name, ends| joint(name, "fixed", ends, "");
    let cases = [
        (robot(&[]), 1, "no <link>"),
        (robot(&[&a, &a]), 3, "second time"),
        (robot(&[&a, &b]), 3, "second root"),
        (robot(&[&a, &fixed("j", ["a", "a"])]), 3, "cycle"),
        (robot(&[&a, &b, &c, &(fixed("j", ["b", "c"]) + &fixed("k", ["c", "b"]))]), 5, "cycle"),
        (robot(&[&a, &b, &fixed("j", ["a", "b"]), &fixed("k", ["a", "b"])]), 5, "cycle"),
        (robot(&[&a, &b, &c, &fixed("j", ["a", "b"]), &fixed("j", ["a", "c"])]), 6, "second time"),
        (robot(&[&a, &fixed("j", ["a", "z"])]), 3, "no such link"),
        (rotor("revolve", ""), 4, "did you mean `revolute`"),
        (rotor("revolute", "").replace("0 0 1", "0 0 0"), 4, "is zero"),
        (rotor("revolute", r#"<origin xyz="0 nan 0"/>"#), 4, "finite"),
        (rotor("revolute", r#"<dynamics damping="-1"/>"#), 4, "zero or more"),
        (rotor("revolute", r#"<mimic joint="j"/>"#), 4, "cycle of mimics"),
        (robot(&[&link("a", "0 0 0", &collision("0 0 0", ""))]), 2, "<box>"),
        (rotor("revolute", r#"<origin xyz="0 0 ${height}"/>"#), 4, "expand it first"),
        (robot(&["<!-- <xacro:old/> -->", r#"<xacro:include filename="arm.xacro"/>"#]), 3, "expand it first"),
    ];
    for (text, line, words) in cases {
        let message = Scene::from_xml(&text).unwrap_err().to_string();
        assert!(message.starts_with(&format!("<xml>:{line}: ")) && message.contains(words), "{message}");
    }
}

#[test]
fn the_command_takes_the_options() {
    let folder = tempfile::tempdir().unwrap();
    let info = |text: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stiction"));
        command.arg("info").arg(write(folder.path(), "scene.xml", text)).args(["--json", "--floating", "--floor"]);
        command.arg("--package-path").arg(folder.path()).output().unwrap()
    };
    let output = info(&robot(&[&link("a", "0 0 0", &collision("0 0 0", r#"<sphere radius="1"/>"#))]));
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&json["nv"], &json["contacts"][0]["geoms"]), (&6.into(), &serde_json::json!(["floor", "a"])));
    assert_eq!(info("<mujoco/>").status.code(), Some(2));
}

/// The text with fitted values, which must load with those values.
fn fitted(text: &str, options: &LoadOptions, fit: &[(&str, f64)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "robot.urdf", text);
    let model = Scene::load_with(&path, options).unwrap().model;
    let parsed = Vec::from_iter(fit.iter().map(|&(name, value)| (Quantity::parse(&model, name).unwrap(), value)));
    save_fitted_with(&path, options, &parsed, &path).unwrap();
    let scene = Scene::load_with(&path, options).unwrap();
    fit.iter().for_each(|&(name, value)| assert_near(&values(&scene, name), &[value], 1e-14, 0.0));
    fs::read_to_string(path).unwrap()
}

#[test]
fn fitted_values_go_into_urdfs_own_attributes() {
    let (text, options) = (rotor("continuous", ""), LoadOptions::default());
    let fit =
        [("wheel.mass", 3.5), ("wheel.cy", 0.1), ("wheel.izz", 0.015), ("j.damping", 0.2), ("j.frictionloss", 0.3)];
    let expected = rotor("continuous", r#"<dynamics damping="0.2" friction="0.3"/>"#)
        .replace(r#""0 0 0"/><mass value="2""#, r#""0 0.1 0"/><mass value="3.5""#)
        .replace(r#"izz="0.01""#, r#"izz="0.015""#);
    assert_eq!(fitted(&text, &options, &fit), expected);

    let text = fitted(&turned(), &options, &[("a.ixx", 4.5), ("a.cz", 0.2)]);
    assert!(!text.contains("numeric"));
    assert_near(&values(&load(&text), "a.iyy,a.izz,a.iyz,a.cx"), &[2.0, 3.0, 0.1, 0.0], 0.0, 1e-12);
}

#[test]
fn other_fitted_values_go_into_numerics() {
    let text = robot(&[&link("a", "0 0 0", &collision("0 0 0", r#"<sphere radius="1"/>"#))]);
    let once = fitted(&text, &standing(), &[("a+floor.friction", 0.4)]);
    let section = "<stiction>\n<numeric name=\"a+floor.friction\" data=\"0.4\"/>\n</stiction>\n</robot>";
    assert_eq!(once, text.replace("</robot>", section));
    assert_eq!(fitted(&once, &standing(), &[("a+floor.friction", 0.6)]), once.replace("0.4", "0.6"));
}
