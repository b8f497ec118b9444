//! Reading MJCF: what each feature means, and that nothing is passed over in silence.

use std::f64::consts::PI;

use nalgebra::{Matrix3, Quaternion, Rotation3, UnitQuaternion, Vector3};
use stiction::{Blueprint, Body, BodyId, Error, Geom, Inertial, Joint, Scene};

/// A file with `head` on line 2 and `world` from line 3.
fn file(head: &str, world: &str) -> String {
    format!("<mujoco>\n{head}\n<worldbody>{world}</worldbody>\n</mujoco>")
}

fn load(head: &str, world: &str) -> Scene {
    Scene::from_xml(&file(head, world)).unwrap()
}

#[track_caller]
fn assert_values(scene: &Scene, expected: &[(&str, f64)]) {
    for &(name, value) in expected {
        let found = scene.get(name).unwrap();
        assert!((found - value).abs() <= 1e-12 * value.abs().max(1.0), "{name} is {found}, not {value}");
    }
}

#[track_caller]
fn assert_refused(text: &str, words: &[&str]) {
    let Err(Error::Input(message)) = Scene::from_xml(text) else { panic!("accepted: {text}") };
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` lacks one of {words:?}");
}

fn rotation_of(scene: &Scene, name: &str) -> Matrix3<f64> {
    let [w, x, y, z] = ["qw", "qx", "qy", "qz"].map(|part| scene.get(&format!("{name}.{part}")).unwrap());
    UnitQuaternion::new_unchecked(Quaternion::new(w, x, y, z)).to_rotation_matrix().into_inner()
}

fn about(axis: usize, angle: f64) -> Matrix3<f64> {
    Rotation3::from_scaled_axis(Vector3::ith(axis, angle)).into_inner()
}

const BALL: &str = r#"<body name="ball"><freejoint/><geom name="ball" size="0.1"/></body>"#;

#[test]
fn a_file_gives_the_same_scene_as_the_builder() {
    let loaded = load(
        r#"<option timestep="0.001" gravity="0 1 -3"/>"#,
        r#"<geom name="floor" type="plane" size="1 1 1"/>
           <body name="arm" pos="1 2 3" quat="0 1 0 0">
             <body name="tip"><geom name="tip" size="0.5" density="20" condim="6" priority="2" contype="4"/></body>
             <joint name="rail" type="slide" axis="1 0 0" ref="0.5" damping="2" stiffness="3" armature="4"/>
             <inertial pos="0.1 0 0" mass="2" fullinertia="3 4 5 0.1 0.2 0.3"/>
           </body>"#,
    );
    let mut blueprint = Blueprint::new();
    (blueprint.timestep, blueprint.gravity) = (0.001, [0.0, 1.0, -3.0]);
    blueprint.world().geoms.push(Geom::plane("floor"));
    let rail = Joint::slide("rail", [1.0, 0.0, 0.0]).reference(0.5).damping(2.0).stiffness(3.0).armature(4.0);
    let inertial = Inertial::new(2.0, [0.0; 3]).center([0.1, 0.0, 0.0]).inertia([3.0, 4.0, 5.0, 0.1, 0.2, 0.3]);
    let arm = Body::new("arm").pos([1.0, 2.0, 3.0]).quat([0.0, 1.0, 0.0, 0.0]).joint(rail).inertial(inertial);
    let arm = blueprint.add(BodyId::WORLD, arm);
    blueprint.add(arm, Body::new("tip").geom(Geom::sphere("tip", 0.5).density(20.0).condim(6).priority(2).contype(4)));
    let built = blueprint.build().unwrap();
    assert_eq!(serde_json::to_value(&loaded.model).unwrap(), serde_json::to_value(&built.model).unwrap());
    assert_eq!((loaded.params, loaded.state, loaded.warnings), (built.params, built.state, Vec::new()));
}

#[test]
fn every_way_to_write_an_orientation() {
    let (a, b, c) = (PI / 18.0, PI / 9.0, PI / 6.0);
    for (compiler, written, expected) in [
        ("", r#"quat="2 0 0 2""#, about(2, PI / 2.0)),
        ("", r#"axisangle="0 3 0 30""#, about(1, c)),
        (r#"angle="radian""#, r#"axisangle="0 3 0 2""#, about(1, 2.0)),
        ("", r#"euler="10 20 30""#, about(0, a) * about(1, b) * about(2, c)),
        (r#"eulerseq="XYZ""#, r#"euler="10 20 30""#, about(2, c) * about(1, b) * about(0, a)),
        (r#"eulerseq="zYz""#, r#"euler="10 20 30""#, about(1, b) * about(2, a) * about(2, c)),
        ("", r#"xyaxes="0 2 0 -1 5 0""#, about(2, PI / 2.0)),
        ("", r#"zaxis="1 0 1""#, about(1, PI / 4.0)),
        ("", r#"zaxis="0 0 -1""#, about(0, PI)),
    ] {
        let world = format!(r#"<body name="b" {written}/><site name="s" {written}/>"#);
        let scene = load(&format!("<compiler {compiler}/>"), &world);
        for name in ["b", "s"] {
            assert!((rotation_of(&scene, name) - expected).amax() < 1e-14, "{compiler} {written}");
        }
    }
}

#[test]
fn only_a_hinge_takes_its_reference_in_degrees() {
    let scene = load("", r#"<body><joint ref="90"/><joint type="slide" ref="90"/><geom size="1"/></body>"#);
    assert_eq!(scene.state.qpos(), [PI / 2.0, 90.0]);
}

#[test]
fn classes_nest_and_short_vectors_inherit_the_rest() {
    let scene = load(
        r#"<default>
             <default class="brick">
               <geom type="box" size="1 2 3" friction="0.4"/>
               <default class="long"><geom size="7"/></default>
             </default>
             <geom size="0.5" friction="0.9 0.02 0.003"/> <joint damping="5"/> <site euler="0 0 90"/>
           </default>"#,
        r#"<geom name="plain"/> <site name="own" quat="0 1 0 0"/> <site name="inherited"/>
           <body childclass="brick">
             <freejoint name="free"/> <geom name="brick"/>
             <body><joint name="hinge"/><geom name="deep" size="4 5"/><geom name="long" class="long" friction="0.1 0.2"/></body>
             <body childclass="main"><geom name="reset"/></body>
           </body>"#,
    );
    assert_values(&scene, &[("plain.radius", 0.5), ("plain.friction", 0.9), ("reset.radius", 0.5)]);
    assert_values(&scene, &[("brick.hx", 1.0), ("brick.friction", 0.4), ("brick.torsional_friction", 0.02)]);
    assert_values(&scene, &[("deep.hx", 4.0), ("deep.hy", 5.0), ("deep.hz", 3.0), ("long.hx", 7.0), ("long.hy", 2.0)]);
    assert_values(
        &scene,
        &[("long.friction", 0.1), ("long.torsional_friction", 0.2), ("long.rolling_friction", 0.003)],
    );
    assert_values(&scene, &[("hinge.damping", 5.0), ("free.damping", 0.0)]);
    assert_values(&scene, &[("own.qx", 1.0), ("inherited.qz", 0.5f64.sqrt())]);
    assert_eq!(scene.warnings, [""; 0]);
}

#[test]
fn mass_follows_from_the_geoms() {
    let scene = load(
        "",
        r#"<body name="water"><geom size="0.1"/><geom size="9" group="6"/></body>
           <body name="bar"><geom name="bar" type="box" size="0.1" fromto="0 0 0 2 0 0" density="50"/></body>
           <body name="pair"><geom size="0.1" mass="1"/><geom size="0.1" mass="3" pos="0 0 4"/></body>"#,
    );
    assert_values(&scene, &[("water.mass", 4.0 / 3.0 * PI), ("water.ixx", 0.4 * 0.01 * 4.0 / 3.0 * PI)]);
    assert_values(&scene, &[("bar.mass", 4.0), ("bar.cx", 1.0), ("bar.hy", 0.1), ("bar.hz", 1.0)]);
    assert_values(&scene, &[("bar.ixx", 4.0 * 0.08 / 12.0), ("bar.iyy", 4.0 * 4.04 / 12.0)]);
    assert_values(&scene, &[("pair.mass", 4.0), ("pair.cz", 3.0), ("pair.ixx", 12.016), ("pair.izz", 0.016)]);
}

#[test]
fn an_inertial_is_turned_and_yields_to_the_compiler() {
    let world = r#"<body name="both"><geom size="1" mass="7"/><inertial pos="0 0 1" mass="2" diaginertia="3 5 6" euler="0 0 45"/></body>
                   <body name="geom"><geom size="1" mass="7"/></body>
                   <body name="inertial"><inertial pos="0 0 0" mass="2" diaginertia="1 1 1"/></body>"#;
    assert_values(&load("", world), &[("both.cz", 1.0), ("both.ixx", 4.0), ("both.ixy", -1.0), ("both.izz", 6.0)]);
    for (setting, [both, geom]) in [("auto", [2.0, 7.0]), ("true", [7.0, 7.0]), ("false", [2.0, 0.0])] {
        let scene = load(&format!(r#"<compiler inertiafromgeom="{setting}"/>"#), world);
        assert_values(&scene, &[("both.mass", both), ("geom.mass", geom), ("inertial.mass", 2.0)]);
    }
}

#[test]
fn keyframes_are_kept_and_a_short_one_is_completed() {
    let keys =
        r#"<keyframe><key name="up" time="2" qpos="1 2 3 0 2 0 0" qvel="1 2 3 4 5 6"/><key qpos="7"/></keyframe>"#;
    let Scene { model, mut state, warnings, .. } = load(keys, BALL);
    state.set_keyframe(&model, "up").unwrap();
    assert_eq!((state.time(), state.qpos(), state.qvel()[5]), (2.0, &[1.0, 2.0, 3.0, 0.0, 1.0, 0.0, 0.0][..], 6.0));
    state.set_keyframe(&model, "1").unwrap();
    assert_eq!(state.qpos(), [7.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    assert!(matches!(&warnings[..], [only] if only.contains("1 of 7")));
}

#[test]
fn numerics_set_quantities_and_win_over_attributes() {
    let scene = load(
        r#"<custom><numeric name="floor+ball.restitution" data="0.7"/><numeric name="restitution" data="0.5"/>
           <numeric name="friction" data="0.2"/><numeric name="ball.vx" data="3"/><numeric name="frictoin" data="1 2"/></custom>"#,
        &format!(r#"<geom name="floor" type="plane" friction="0.9"/>{BALL}"#),
    );
    assert_values(&scene, &[("ball+floor.restitution", 0.7), ("ball+floor.friction", 0.2), ("ball.vx", 3.0)]);
    let [misspelt, masked] = &scene.warnings[..] else { panic!("{:?}", scene.warnings) };
    assert!(misspelt.starts_with("<xml>:3") && misspelt.contains("did you mean `friction`?"), "{misspelt}");
    assert!(masked.starts_with("<xml>:2") && masked.contains("restitution"), "{masked}");
}

#[test]
fn what_is_ignored_is_named_once() {
    let scene = load(
        r#"<option integrator="RK4" cone="elliptic" magnetic="0 1 0"/><custom><text name="c" data="d"/><text name="a" data="b"/></custom>"#,
        r#"<geom size="1" solref="0.02 1" surfacevel="1 0 0 0 0 0"/>
           stray <geom size="1" solref="0.01 1"/>"#,
    );
    let expected = [
        "<xml>:2: <text> in <custom> is not supported and is ignored (2 times).",
        "<xml>:4: text between the tags is ignored.",
        "<xml>:3: `surfacevel` of <geom> is not supported and is ignored.",
        "<xml>:2: MuJoCo's solver settings do not apply here: `integrator`, `cone`, `solref`.",
    ];
    assert_eq!(scene.warnings, expected);
    let inherited = load(r#"<default><geom adhesion="1"/></default>"#, BALL).warnings;
    assert_eq!(inherited, ["<xml>:2: `adhesion` of <geom> is not supported and is ignored."]);
}

#[test]
fn what_has_no_bearing_on_the_motion_is_quiet() {
    let scene = load(
        r#"<visual><global fovy="3"/></visual><statistic extent="1"/><size memory="1M"/><actuator/><sensor/>
           <asset><texture name="t"/><material name="m"/></asset><option viscosity="0"><flag contact="enable"/></option>
           <default><default class="unused"><geom margin="1" friction="2"/></default></default>"#,
        r#"<light/><camera/><geom size="1" material="m" rgba="1 0 0 1" group="2" margin="0" gap="0.1"/><site size="1" type="box"/>"#,
    );
    assert_eq!(scene.warnings, [""; 0]);
}

#[test]
fn comments_that_mujoco_accepts_are_accepted() {
    let text = format!(
        "<!-- © ---- -->\n<?xml version=\"1.0\"?><!DOCTYPE mujoco>\n{}",
        file("<!-- --fit <geom> -->", "<geom/>")
    );
    assert_refused(&text, &["<xml>:5", "size"]);
    assert!(Scene::from_xml(&text.replace("<geom/>", BALL)).is_ok());
}

#[test]
fn a_bad_body_is_refused_with_its_line() {
    for (world, words) in [
        (r#"<geom siez="1"/>"#, "did you mean `size`?"),
        (r#"<goem size="1"/>"#, "did you mean `geom`?"),
        (r#"<geom type="sphear" size="1"/>"#, "did you mean `sphere`?"),
        (r#"<geom type="blob" size="1"/>"#, "`blob`"),
        (r#"<geom type="sdf"/>"#, "`sdf` is not supported"),
        (r#"<geom class="mian" size="1"/>"#, "did you mean `main`?"),
        (r#"<geom size="nan"/>"#, "`nan`"),
        (r#"<geom size="0,1"/>"#, "`0,1`"),
        (r#"<geom size="1 1 1 1"/>"#, "at most 3"),
        (r#"<geom type="box" size="1"/>"#, "size"),
        (r#"<geom size="1" pos="1 2"/>"#, "has 2 numbers; give 3"),
        (r#"<geom size="1" friction="-1"/>"#, "friction is -1"),
        (r#"<geom size="1" mass="-1"/>"#, "mass is -1"),
        (r#"<geom size="1" condim="3.5"/>"#, "whole number"),
        (r#"<geom size="1" quat="1 0 0 0" euler="0 0 0"/>"#, "keep one"),
        (r#"<geom size="1" fromto="0 0 0 1 1 1"/>"#, "fromto"),
        (r#"<geom type="box" size="1" fromto="1 1 1 1 1 1"/>"#, "no direction"),
        (r#"<body xyaxes="1 0 0 2 0 0"/>"#, "no direction"),
        (r#"<body quat="0 0 0 0"/>"#, "no usable length"),
        (r#"<body name="a"/><body name="a"/>"#, "used twice"),
        (r#"<body><freejoint/></body>"#, "no mass"),
        (r#"<body><inertial pos="0 0 0"/></body>"#, "needs the attribute `mass`"),
        (r#"<body><inertial pos="0 0 0" mass="1"/><inertial pos="0 0 0" mass="1"/></body>"#, "twice"),
        ("<joint/>", "move it into a <body>"),
        ("<composite/>", "not supported"),
        ("<body>", "not well-formed"),
    ] {
        assert_refused(&file("", world), &["<xml>:3", words]);
    }
}

#[test]
fn a_bad_section_is_refused_with_its_line() {
    for (head, words) in [
        (r#"<option timestep="-1"/>"#, "timestep is -1"),
        (r#"<optoin/>"#, "did you mean `option`?"),
        (r#"<compiler angle="radians"/>"#, "did you mean `radian`?"),
        (r#"<compiler eulerseq="xyw"/>"#, "xyzXYZ"),
        (r#"<compiler coordinate="global"/>"#, "local"),
        (r#"<default><default class="a"/><default class="a"/></default>"#, "second time"),
        (r#"<keyframe><key qvel="1 2 3 4 5 6 7"/></keyframe>"#, "at most 6"),
        (r#"<keyframe><key name="a"/><key name="a"/></keyframe>"#, "second time"),
        (r#"<custom><numeric name="restitution" data="2"/></custom>"#, "from 0 to 1"),
        (r#"<custom><numeric name="friction" data="nan"/></custom>"#, "finite"),
    ] {
        assert_refused(&file(head, BALL), &["<xml>:2", words]);
    }
    assert_refused("", &["<xml>:1", "not well-formed"]);
    assert_refused("<html/>", &["<mujoco>"]);
}

#[test]
fn deep_nesting_is_an_error_not_a_crash() {
    let nested = |tag: &str, depth| format!("<{tag}>").repeat(depth) + &format!("</{tag}>").repeat(depth);
    assert!(Scene::from_xml(&file("", &nested("body", 1000))).is_ok());
    assert_refused(&file("", &nested("body", 1001)), &["<xml>:3", "1000 deep"]);
    assert_refused(&file("", &nested("body", 200_000)), &["<xml>:3", "1000 deep"]);
    assert_refused(&file(&nested("default", 200_000), ""), &["<xml>:2", "1000 deep"]);
}

#[test]
fn messages_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scene.xml");
    assert!(Scene::load(&path).unwrap_err().to_string().contains("scene.xml: there is no such file"));
    std::fs::write(&path, format!("\u{feff}{}", file("", "<geom\r\n size='x'/>"))).unwrap();
    assert!(Scene::load(&path).unwrap_err().to_string().contains("scene.xml:4: `size`"));
}
