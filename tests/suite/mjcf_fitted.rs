//! Writing fitted values into the user's own file.

use std::fs;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Quantity, Scene, assign, save_fitted};

const SCENE: &str = r#"<mujoco model="yard">
  <!-- Guesses: friction="0.5" -->
  <option gravity="0  0 -9.81"/>
  <default>
    <geom friction='0.50 0.01'/>
    <joint damping="0.1"/>
  </default>
  <custom>
    <numeric name="restitution" data="0.05"/> <!-- a guess -->
  </custom>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <body name="cube" pos="0 0 1">
      <freejoint name="free"/>
      <inertial pos="0 0 0" mass="0.37" diaginertia="2 3 4"/>
      <geom name="box" type="box" size="0.1 0.2 0.3"/>
      <geom name="knob" size="0.1"/>
    </body>
    <body name="arm">
      <joint name="shoulder"/>
      <geom name="upper" size="0.2"/>
      <body name="hand">
        <joint name="wrist" type="ball"/>
        <inertial pos="0 0 0" mass="1" fullinertia="1 1 1 0 0 0"/>
        <geom name="a&amp;b=c" size="0.1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"#;

const GEOMS: [&str; 5] = ["floor", "box", "knob", "upper", "\"a&b=c\""];
const SURFACE: &str = "friction restitution contact_stiffness contact_damping torsional_friction rolling_friction";
const SETTABLE: &str = "gravity.x gravity.z timestep cube.x cube.vy cube.wz cube.fx cube.tz cube.mass cube.cy cube.ixx \
    cube.ixy cube.mass_scale cube.pz arm.mass arm.izz arm.cx hand.px hand.iyz shoulder.q shoulder.qd shoulder.tau \
    shoulder.damping shoulder.stiffness shoulder.armature wrist.damping wrist.wx free.damping box.hx box.hz box.scale \
    cube.scale knob.radius upper.radius knob.dz \"a&b=c\".radius";

fn quantities(scene: &Scene, values: &[(&str, f64)]) -> Vec<(Quantity, f64)> {
    values.iter().map(|&(name, value)| (Quantity::parse(&scene.model, name).unwrap(), value)).collect()
}

/// The saved bytes, after a check that they load as the original does with the values assigned.
fn fitted_bytes(original: &[u8], values: &[(&str, f64)], names: &[String]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scene.xml");
    fs::write(&path, original).unwrap();
    let mut wanted = Scene::load(&path).unwrap();
    let parsed = quantities(&wanted, values);
    assign(&wanted.model, &mut wanted.params, &mut wanted.state, &parsed).unwrap();
    save_fitted(&path, &parsed, &path).unwrap();
    let loaded = Scene::load(&path).unwrap();
    for name in names.iter().map(String::as_str).chain(values.iter().map(|(name, _)| *name)) {
        assert_eq!(loaded.get(name), wanted.get(name), "{name} after saving {values:?}");
    }
    fs::read(&path).unwrap()
}

/// For a text made from [`SCENE`]. It checks every quantity of that scene.
fn fitted(original: &str, values: &[(&str, f64)]) -> String {
    let pairs = GEOMS.iter().enumerate().flat_map(|(i, a)| GEOMS[..i].iter().map(move |b| format!("{a}+{b}")));
    let of_pairs = pairs.flat_map(|pair| SURFACE.split(' ').map(move |property| format!("{pair}.{property}")));
    let names = Vec::from_iter(of_pairs.chain(SETTABLE.split(' ').map(str::to_owned)));
    String::from_utf8(fitted_bytes(original.as_bytes(), values, &names)).unwrap()
}

fn with_numerics(entries: &[(&str, f64)]) -> String {
    let line = |(name, value): &(&str, f64)| format!("    <numeric name=\"{name}\" data=\"{value}\"/>\n");
    SCENE.replace("  </custom>", &(entries.iter().map(line).collect::<String>() + "  </custom>"))
}

#[test]
fn a_value_goes_where_a_mujoco_user_would_look() {
    for (name, value, old, new) in [
        ("friction", 0.18, "'0.50 0.01'", "'0.18 0.01'"),
        ("friction", 0.5, "'0.50 0.01'", "'0.50 0.01'"),
        ("rolling_friction", 1e-7, "'0.50 0.01'", "'0.50 0.01 1e-7'"),
        ("floor.friction", 0.7, r#"size="2 2 0.1""#, r#"size="2 2 0.1" friction="0.7""#),
        ("floor.torsional_friction", 0.7, r#"size="2 2 0.1""#, r#"size="2 2 0.1" friction="0.5 0.7""#),
        ("restitution", 0.1 + 0.2, r#""0.05""#, r#""0.30000000000000004""#),
        ("gravity.z", -9.8, "0  0 -9.81", "0  0 -9.8"),
        ("timestep", 0.01, r#"-9.81""#, r#"-9.81" timestep="0.01""#),
        ("cube.mass", 2.0, r#""0.37""#, r#""2""#),
        ("cube.cy", 0.1, r#"0 0 0" mass="0.37"#, r#"0 0.1 0" mass="0.37"#),
        ("cube.iyy", 3.5, "2 3 4", "2 3.5 4"),
        ("hand.ixz", 0.1, "1 1 1 0 0 0", "1 1 1 0 0.1 0"),
        ("hand.py", 0.4, r#""hand""#, r#""hand" pos="0 0.4 0""#),
        ("box.hy", 0.25, "0.1 0.2 0.3", "0.1 0.25 0.3"),
        ("shoulder.damping", 0.3, r#""shoulder""#, r#""shoulder" damping="0.3""#),
    ] {
        assert_eq!(fitted(SCENE, &[(name, value)]), SCENE.replace(old, new), "{name}");
    }
    assert_eq!(fitted(SCENE, &[("box.hx", 1.0), ("box.hz", 3.0)]), SCENE.replace("0.1 0.2 0.3", "1 0.2 3"));
    assert_eq!(fitted(SCENE, &[]), SCENE);
}

#[test]
fn a_numeric_is_added_where_no_attribute_means_the_same() {
    // A geom's size or mass would change the inertia too, and MuJoCo refuses moments of 20, 3 and 4.
    for name in ["upper.radius", "arm.mass", "cube.ixx", "cube.scale", "free.damping", "box+floor.friction"] {
        assert_eq!(fitted(SCENE, &[(name, 20.0)]), with_numerics(&[(name, 20.0)]));
    }
}

#[test]
fn a_fitted_value_wins_over_the_files_own_entries() {
    let before = with_numerics(&[("floor.restitution", 0.9), ("box+upper.restitution", 0.8)]);
    let after = with_numerics(&[("floor.restitution", 0.25), ("box+upper.restitution", 0.25)]);
    assert_eq!(fitted(&before, &[("restitution", 0.25)]), after.replace("0.05", "0.25"));

    let before = with_numerics(&[("cube+floor.friction", 0.9)]);
    let after = Scene::from_xml(&fitted(&before, &[("box.friction", 0.6)])).unwrap();
    assert_eq!((after.get("box+floor.friction"), after.get("knob+floor.friction")), (Ok(0.6), Ok(0.9)));
}

#[test]
fn every_kind_of_quantity_is_saved_exactly() {
    let owners = ["", "floor.", "cube.", "box+upper.", "cube+hand."];
    let surfaces = owners.iter().flat_map(|owner| SURFACE.split(' ').map(move |property| format!("{owner}{property}")));
    for name in surfaces.chain(SETTABLE.split(' ').chain(["cube.rx", "cube.qy", "wrist.rz"]).map(str::to_owned)) {
        assert_ne!(fitted(SCENE, &[(&name, 1.0 / 7.0)]), SCENE, "{name}");
    }
}

#[test]
fn values_that_overlap_each_other_and_the_file_are_saved_exactly() {
    let owners = ["", "floor.", "box.", "cube.", "box+floor.", "floor+box.", "cube+floor.", "upper+cube.", "arm."];
    let surfaces = owners.iter().flat_map(|owner| ["friction", "restitution"].map(|word| format!("{owner}{word}")));
    let others = ["box.scale", "cube.scale", "box.hx", "box.hz", "gravity.x", "gravity.z", "cube.mass"];
    let names = Vec::from_iter(surfaces.filter(|name| name != "restitution").chain(others.map(str::to_owned)));
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for case in 0..100 {
        let mut draw = |count| {
            let chosen = Vec::from_iter(names.choose_multiple(&mut rng, count));
            Vec::from_iter(chosen.into_iter().map(|name| (name.as_str(), rng.random_range(0.01..1.0))))
        };
        let (in_file, mut values) = (draw(case % 7), draw(1 + case % 4));
        values.extend((case % 3 == 0).then_some(("restitution", 0.4)));
        fitted(&with_numerics(&in_file), &values);
    }
}

#[test]
fn new_sections_follow_the_files_layout() {
    let values = [("restitution", 0.5), ("gravity.x", 1.0), ("gravity.z", -2.0)];
    let (option, numeric) = (r#"<option gravity="1 0 -2"/>"#, r#"<numeric name="restitution" data="0.5"/>"#);
    for (before, after) in [
        ("<mujoco><size/></mujoco>", format!("<mujoco><size/>{option}<custom>{numeric}</custom></mujoco>")),
        (
            "<mujoco>\r\n\t<size/>\r\n\r\n</mujoco>",
            format!(
                "<mujoco>\r\n\t<size/>\r\n\t{option}\r\n\t<custom>\r\n\t\t{numeric}\r\n\t</custom>\r\n\r\n</mujoco>"
            ),
        ),
        (
            "<mujoco>\n <option/>\n <custom/>\n</mujoco>",
            format!("<mujoco>\n {option}\n <custom>\n  {numeric}\n </custom>\n</mujoco>"),
        ),
    ] {
        assert_eq!(String::from_utf8(fitted_bytes(before.as_bytes(), &values, &[])).unwrap(), after);
    }
}

#[test]
fn the_encoding_is_kept() {
    let encodings: [fn(String) -> Vec<u8>; 2] =
        [String::into_bytes, |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    let text = format!("\u{feff}<!-- Würfel -->{SCENE}");
    for encode in encodings {
        let saved = fitted_bytes(&encode(text.clone()), &[("cube.mass", 2.0)], &[]);
        assert_eq!(saved, encode(text.replace("0.37", "2")));
    }
}

#[test]
fn a_bad_value_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scene.xml");
    fs::write(&path, SCENE).unwrap();
    let values = quantities(&Scene::load(&path).unwrap(), &[("friction", f64::NAN)]);
    let error = save_fitted(&path, &values, folder.path().join("out.xml")).unwrap_err();
    assert!(error.to_string().contains("friction"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
