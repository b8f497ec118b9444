//! Files mean here what they mean in their own tools, or a warning says otherwise. Every file is of our own making.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Mesh, Recording, Scene};

use crate::common::{G, assert_near, final_values, with};

const FLOOR: &str = r#"<geom name="floor" type="plane" size="1 1 1"/>"#;
const BALL: &str = r#"<body name="ball" pos="0 0 0.1"><freejoint/><geom name="ball" size="0.1"/></body>"#;

fn mjcf(head: &str, world: &str) -> Scene {
    Scene::from_xml(&format!("<mujoco>{head}<worldbody>{world}</worldbody></mujoco>")).unwrap()
}

fn arm(head: &str, joint: &str) -> Scene {
    let inertial = r#"<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>"#;
    mjcf(head, &format!(r#"<body><joint name="j" {joint}/>{inertial}</body>"#))
}

fn warns(scene: &Scene, words: &str) -> bool {
    scene.warnings.iter().any(|warning| warning.contains(words))
}

/// What a reader makes of a file with these bytes.
fn read<T>(name: &str, bytes: impl AsRef<[u8]>, reader: impl FnOnce(&std::path::Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    reader(&folder.path().join(name))
}

fn mesh(name: &str, bytes: impl AsRef<[u8]>) -> stiction::Result<Mesh> {
    read(name, bytes, |path| Mesh::load(path))
}

fn corners(mesh: &Mesh) -> impl Iterator<Item = [nalgebra::Vector3<f64>; 3]> {
    mesh.triangles().iter().map(|own| own.map(|index| mesh.vertices()[index as usize].into()))
}

fn volume(mesh: &Mesh) -> f64 {
    corners(mesh).map(|[a, b, c]| a.dot(&b.cross(&c)) / 6.0).sum()
}

#[test]
fn a_margin_is_warned_of_and_a_zone_that_only_senses_carries_nothing() {
    assert!(warns(&arm("", r#"range="0 1" margin="0.1""#), "`margin` of <joint>"));
    assert!(warns(&mjcf(r#"<default><geom margin="0.01"/></default>"#, BALL), "`margin` of <geom>"));
    assert_eq!(mjcf(r#"<default><geom margin="0" gap="1"/></default>"#, BALL).warnings, [""; 0]);
    let scene =
        mjcf("", &(FLOOR.to_owned() + &BALL.replace("</body>", r#"<geom size="0.3" margin="-1" gap="1"/></body>"#)));
    assert!(warns(&scene, "does not collide"));
    assert_near(&final_values(&scene, 0.2, "ball.z"), &[0.1], 0.0, 1e-8);
}

#[test]
fn a_mocap_body_touches_neither_its_child_nor_the_floor() {
    let finger = r#"<body pos="0 0 0.15"><joint type="slide"/><geom size="0.1"/></body>"#;
    let world = format!(r#"{FLOOR}<body mocap="true"><geom type="box" size="0.1 0.1 0.1"/>{finger}</body>"#);
    assert!(mjcf("", &world).contacts().is_empty());
    assert_eq!(mjcf(r#"<option><flag filterparent="disable"/></option>"#, &world).contacts().len(), 1);
}

#[test]
fn overridden_friction_counts_only_with_its_flag() {
    let block =
        r#"<body name="block" pos="0 0 0.02"><freejoint/><geom name="block" type="box" size="0.1 0.1 0.02"/></body>"#;
    for (flag, slid) in [("enable", (3.0 - 0.1 * G) / 8.0), ("disable", 0.0)] {
        let option = format!(r#"<option gravity="3 0 -9.81" o_friction="0.1 0.1"><flag override="{flag}"/></option>"#);
        let scene = mjcf(&option, &format!("{FLOOR}{block}"));
        assert_eq!(scene.warnings, [""; 0]);
        assert_near(&final_values(&scene, 0.5, "block.x"), &[slid], 1e-6, 1e-9);
    }
}

#[test]
fn of_a_pair_that_is_given_twice_the_last_counts() {
    for (friction, is_warned) in [(1.0, false), (0.2, true)] {
        let pairs =
            format!(r#"<pair geom1="floor" geom2="ball"/><pair geom1="ball" geom2="floor" friction="{friction}"/>"#);
        let scene = mjcf(&format!("<contact>{pairs}</contact>"), &format!("{FLOOR}{BALL}"));
        assert_eq!((scene.get("floor+ball.friction").unwrap(), warns(&scene, "twice")), (friction, is_warned));
    }
}

#[test]
fn an_infinite_end_limits_nothing_and_a_spring_may_push() {
    let motor = r#"<actuator><motor name="m" joint="j" ctrlrange="0 inf"/></actuator>"#;
    let scene = arm(motor, r#"range="-inf inf" actuatorfrcrange="-3.4e38 3.4e38""#);
    for (control, speed) in [(50.0, 50.0), (-50.0, 0.0)] {
        assert_near(&final_values(&with(scene.clone(), &[("m.u", control)]), 1.0, "j.qd"), &[speed], 1e-9, 1e-12);
    }
    let pushed = with(arm("", r#"stiffness="-1""#), &[("j.q", 0.1)]);
    let stored: Scene = serde_json::from_str(&serde_json::to_string(&pushed).unwrap()).unwrap();
    assert_near(&final_values(&stored, 1.0, "j.q"), &[0.1 * 1.0_f64.cosh()], 1e-5, 0.0);
}

#[test]
fn keyframes_are_completed_as_in_mujoco() {
    let mut scene = mjcf(r#"<size nkey="3"/><keyframe><key qpos="0 0 1 0 0 0 0"/></keyframe>"#, BALL);
    for (key, height) in [("2", 0.1), ("0", 1.0)] {
        scene.state.set_keyframe(&scene.model, key).unwrap();
        assert_eq!(scene.state.qpos(), [0.0, 0.0, height, 1.0, 0.0, 0.0, 0.0]);
    }
    assert!(warns(&mjcf(r#"<custom><numeric name="friction" data="1 0.5 0.5"/></custom>"#, BALL), "has 3 numbers"));
}

#[test]
fn a_weld_without_torque_holds_the_point_of_its_pose() {
    let weld = r#"<equality><weld body1="ball" torquescale="0" anchor="0 0 1" relpose="0 0 0.9 1 0 0 0"/></equality>"#;
    let end = final_values(&with(mjcf(weld, BALL), &[("ball.vx", 0.9), ("ball.wy", -1.0)]), 0.3, "ball.x,ball.z");
    assert!(end[0] > 0.2 && (end[0].hypot(1.0 - end[1]) - 0.9).abs() < 1e-5, "{end:?}");
}

#[test]
fn warnings_of_one_kind_are_grouped() {
    let muscles = String::from_iter((0..30).map(|k| format!("<muscle name=\"m{k}\" joint=\"j\"/>\n")));
    let scene = arm(&format!("<actuator>{muscles}</actuator>"), "");
    let [warning] = &scene.warnings[..] else { panic!("{:?}", scene.warnings) };
    assert!(warning.contains("`m0`") && warning.contains("Likewise for 29 more: `m1`, `m2`"), "{warning}");
}

#[test]
fn a_polygon_of_any_shape_keeps_its_area() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for count in 4..40 {
        let (turn, normal) = (std::f64::consts::TAU / f64::from(count), random.random_range(0..3));
        let radii = Vec::from_iter((0..count).map(|_| random.random_range(0.2..1.0)));
        let mut text = String::new();
        for (k, radius) in (0..).zip(&radii) {
            let mut point = [0.0, radius * (turn * f64::from(k)).cos(), radius * (turn * f64::from(k)).sin()];
            point.rotate_right(normal);
            text += &format!("v {} {} {} # a corner\n", point[0], point[1], point[2]);
        }
        text += &format!("f {}", String::from_iter((1..=count).rev().map(|k| format!("-{k}/1/1 "))));
        let area: f64 = radii.iter().zip(radii.iter().cycle().skip(1)).map(|(a, b)| a * b * turn.sin() / 2.0).sum();
        let each = Vec::from_iter(
            corners(&mesh("star.obj", text).unwrap()).map(|[a, b, c]| (b - a).cross(&(c - a))[normal] / 2.0),
        );
        assert_near(&[each.iter().sum(), each.iter().map(|own| own.abs()).sum()], &[area; 2], 1e-6, 0.0);
    }
}

#[test]
fn points_and_mujocos_own_format_are_meshes() {
    assert_eq!(mesh("cloud.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n").unwrap().vertices().len(), 4);
    let points = [0_u8, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1].map(|x| f32::from(x).to_le_bytes()).concat();
    let faces = [0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3].map(i32::to_le_bytes).concat();
    let bytes = [[4, 4, 0, 4].map(i32::to_le_bytes).concat(), points.clone(), points, faces].concat();
    assert_near(&[volume(&mesh("part.msh", &bytes).unwrap())], &[1.0 / 6.0], 1e-12, 0.0);
    assert!(mesh("part.msh", &bytes[..40]).unwrap_err().to_string().contains("not valid MSH"));
}

/// A tetrahedron of one cubic metre, in these primitives, that these nodes place.
fn collada(primitives: &str, nodes: &str) -> stiction::Result<Mesh> {
    let inputs = r##"<input semantic="VERTEX" source="#v" offset="0"/>"##;
    let text = include_str!("../fuzz/samples/part.dae");
    let [start, end] = ["<triangles", "</mesh>"].map(|tag| text.find(tag).unwrap());
    let text = [&text[..start], &primitives.replacen('>', &format!(">{inputs}"), 1), &text[end..]].concat();
    mesh("part.dae", text.replace(r##"<instance_node url="#part"/>"##, nodes))
}

#[test]
fn collada_places_each_instance_through_all_its_nodes() {
    let (part, triangles) =
        (r##"<instance_node url="#part"/>"##, "<triangles><p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles>");
    for primitives in [
        triangles,
        "<polylist><vcount>3 3 3 3</vcount><p>0 2 1 0 1 3 0 3 2 1 2 3</p></polylist>",
        "<polygons><p>0 2 1</p><p>0 1 3</p><p>0 3 2</p><p>1 2 3</p></polygons>",
        "<trifans><p>0 2 1 3 2</p><p>1 2 3</p></trifans>",
        "<tristrips><p>0 2 1 3 0 2</p></tristrips>",
    ] {
        assert_near(&[volume(&collada(primitives, part).unwrap())], &[1.0], 1e-12, 0.0);
    }
    let child = format!("<node><translate>0 5 0</translate><rotate>1 0 0 90</rotate>{part}</node>");
    let nested = collada(triangles, &format!("<scale>0.1 0.1 0.1</scale>{child}")).unwrap();
    assert_near(&nested.vertices().concat()[..9], &[0.0, 0.5, 0.0, 0.0, 0.5, 0.2, 0.1, 0.5, 0.0], 0.0, 1e-12);
    let mirrored = format!("{part}<node><translate>-1 0 0</translate><scale>-2 1 1</scale>{part}</node>");
    assert_near(&[volume(&collada(triangles, &mirrored).unwrap())], &[3.0], 1e-12, 0.0);
    let endless = collada(triangles, r##"<instance_node url="#top"/>"##);
    assert!(endless.unwrap_err().to_string().contains("without end"));
}

/// A link of 2 kg, 0.3 m along x from a hinge about y.
fn urdf(version: &str, link: &str, joint: &str) -> stiction::Result<Scene> {
    Scene::from_xml(&format!(
        r#"<robot name="r" version="{version}"><link name="base"/><link name="a"><inertial><origin xyz="0.3 0 0"/>
        <mass value="2"/><inertia ixx="1" iyy="1" izz="1"/></inertial>{link}</link><joint name="j" type="revolute">
        <parent link="base"/><child link="a"/><axis xyz="0 1 0"/>{joint}</joint></robot>"#
    ))
}

#[test]
fn a_urdf_is_read_as_urdfdom_reads_it() {
    let turned = r#"<origin quat_xyzw="0 0.5 0 0.8660254037844386"/>"#;
    for (version, torque) in [("1.1", 0.3 * G), ("1.0", 0.6 * G)] {
        let scene = urdf(version, "", turned).unwrap();
        assert_near(&[scene.smooth_force()[0]], &[torque], 1e-12, 0.0);
        assert_eq!(warns(&scene, "`quat_xyzw` of <origin>"), version == "1.0");
    }
    assert!(urdf("1.1", "", &turned.replace("quat", r#"rpy="0 0 0" quat"#)).is_err());
    for (link, joint, words) in [
        ("", r#"<dynamics damping="0" frcition="3"/>"#, "`frcition` of <dynamics>"),
        ("", r#"<limit effort="1" velocity="1"/>"#, "no `lower` or `upper`"),
        (r#"<collision><geometry><plane normal="0 0 1"/></geometry></collision>"#, "", "<plane> is no shape"),
        (r#"<gazebo><sensor:camera name="eye"/></gazebo>"#, "", "<gazebo>"),
        (r#"<drake:proximity_properties drake:kind="soft"/>"#, "", "<proximity_properties>"),
    ] {
        let scene = urdf("1.0", link, joint).unwrap();
        assert!(warns(&scene, words) && scene.warnings.len() == 1, "{:?}", scene.warnings);
    }
}

#[test]
fn xml_is_as_lenient_as_in_robotics_tools_and_no_more() {
    let head = "<!-- A licence -- with dashes -->\n<?xml version=\"1.0\"?><!DOCTYPE mujoco>";
    let scene =
        Scene::from_xml(&format!("{head}<mujoco><worldbody><geom name='a&amp;b'size='1'/></worldbody></mujoco>"));
    assert_eq!(scene.unwrap().get("a&b.radius").unwrap(), 1.0);
    for text in [
        "<mujoco/><mujoco/>",
        "<mujoco/>text",
        "<mujoco>",
        "<mujoco></robot>",
        "<mujoco model=a/>",
        "<mujoco model='a' model='b'/>",
    ] {
        let message = Scene::from_xml(&format!("\n{text}")).unwrap_err().to_string();
        assert!(message.contains("<xml>:2: this is not well-formed"), "{message}");
    }
}

#[test]
fn a_declared_encoding_and_matlabs_dates_are_read() {
    let text = b"<?xml version='1.0' encoding='windows-1251'?><mujoco><worldbody><geom name='\xef\xee\xeb' size='1'/></worldbody></mujoco>";
    assert_eq!(read("scene.xml", text, |path| Scene::load(path)).unwrap().get("пол.radius").unwrap(), 1.0);
    let (model, log) = (mjcf("", BALL).model, "time,ball.x\n31-Jan-2024 23:59:59.5,0\n01-Feb-2024 00:00:00,1\n");
    assert_eq!(read("log.csv", log, |path| Recording::load(&model, path)).unwrap().times(), [0.0, 0.5]);
}
