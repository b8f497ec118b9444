//! The command: its options, its two forms of output and its exit status.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use stiction::Scene;

use crate::common::{G, assert_near, bits, final_values};
use crate::folder::Folder;

const BLOCK: &str = r#"<mujoco><worldbody><geom name="floor" type="plane" size="10 10 1"/>
<body name="block" pos="0 0 0.02"><freejoint name="root"/><geom name="block" type="box" size="0.1 0.1 0.02" mass="1"/>
</body></worldbody><keyframe><key name="high" qpos="1 2 3 1 0 0 0" qvel="4 5 6 0 0 0"/></keyframe></mujoco>"#;

/// The numbers in an array or object, in order.
fn numbers(json: &Value) -> Vec<f64> {
    let items = json.as_array().into_iter().flatten().chain(json.as_object().into_iter().flat_map(|map| map.values()));
    items.map(|item| item.as_f64().unwrap()).collect()
}

#[test]
fn info_describes_the_start_state_as_given() {
    let info = Folder::with(BLOCK).json("info scene.xml --set block.z=0.015 --set block.mass=2");
    assert_eq!([&info["nq"], &info["nv"], &info["nu"]], [7, 6, 0]);
    assert_eq!(info["dofs"], json!(vec!["root"; 6]));
    assert_near(&numbers(&info["mass_matrix"][0]), &[2.0, 0.0, 0.0, 0.0, 0.0, 0.0], 0.0, 1e-12);
    assert_near(&numbers(&info["smooth_force"]), &[0.0, 0.0, -2.0 * G, 0.0, 0.0, 0.0], 0.0, 1e-12);
    let contacts = info["contacts"].as_array().unwrap();
    assert_eq!(contacts.len(), 4);
    for contact in contacts {
        assert_eq!(contact["geoms"], json!(["floor", "block"]));
        assert_near(&[contact["distance"].as_f64().unwrap()], &[-0.005], 0.0, 1e-12);
        assert_near(&numbers(&contact["normal"]), &[0.0, 0.0, 1.0], 0.0, 1e-12);
        assert_near(&[numbers(&contact["point"])[0].abs()], &[0.1], 0.0, 1e-12);
    }
}

#[test]
fn the_keyframe_comes_first_then_the_lists_then_set_and_normalising_is_last() {
    let folder = Folder::with(BLOCK);
    let state = |options: &str| numbers(&folder.json(&format!("simulate scene.xml --steps 0 {options}"))["final"]);
    let expected = [1.0, -7.0, 3.0, 1.0, 0.0, 0.0, 0.0, -1.0, -2.0, 9.0, 0.0, 0.0, 0.0];
    assert_eq!(state("--set block.vz=9 --set block.y=-7 --qvel -1,-2,-3e0,0,0,0 --key high"), expected);
    let normalised = state("--qpos -1,0,1,3,0,0,0 --set block.qz=4");
    assert_near(&normalised[..7], &[-1.0, 0.0, 1.0, 0.6, 0.0, 0.0, 0.8], 0.0, 1e-15);
}

#[test]
fn the_csv_has_every_step_at_full_precision() {
    let folder = Folder::with(BLOCK);
    let out = folder.json("simulate scene.xml --time 0.0199 --set block.vx=2 --of block.x,energy --out run.csv");
    let text = folder.read("run.csv");
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!((lines[0], lines.len()), ("time,block.x,energy", 12));
    let last: Vec<f64> = lines[11].split(',').map(|cell| cell.parse().unwrap()).collect();
    let mut scene = Scene::from_xml(BLOCK).unwrap();
    scene.set("block.vx", 2.0).unwrap();
    assert_near(&last[..1], &[0.02], 0.0, 1e-15);
    assert_eq!(bits(&last[1..]), bits(&final_values(&scene, 0.02, "block.x,energy")));
    assert_eq!(bits(&last[1..]), bits(&numbers(&out["final"])));
    assert_eq!((&out["energy"]["final"], &out["unconverged_steps"]), (&out["final"]["energy"], &json!(0)));
}

#[test]
fn a_name_in_the_csv_is_no_formula_and_still_names_its_quantity() {
    for name in ["@SUM(A1)", "-1", "=1+1"] {
        let xml = BLOCK.replace("\"block\"", &format!("\"{name}\""));
        let folder = Folder::with(&xml);
        folder.json("simulate scene.xml --steps 0 --out run.csv");
        let text = folder.read("run.csv");
        let header = csv::Reader::from_reader(text.as_bytes()).headers().unwrap().clone();
        assert!(header.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@'])), "{header:?}");
        assert_eq!(Scene::from_xml(&xml).unwrap().get(&header[3]), Ok(0.02));
    }
}

#[test]
fn grad_has_the_bits_of_simulate_for_any_thread_count() {
    let folder = Folder::with(BLOCK);
    let common = "scene.xml --time 0.2 --set block.vx=2 --set friction=0.3 --of block.x,block.vx";
    let grad = folder.json(&format!("grad {common} --wrt friction,block.vx --threads 1"));
    assert_eq!(grad["value"], folder.json(&format!("simulate {common}"))["final"]);
    assert_eq!(grad, folder.json(&format!("grad {common} --wrt friction --wrt block.vx --threads 3")));
    assert_near(&numbers(&grad["gradient"]["block.x"]), &[-G * 0.02, 0.2], 1e-5, 0.0);
}

#[test]
fn a_failed_check_exits_with_one_and_still_prints_its_result() {
    let folder = Folder::with(BLOCK);
    let line = "check scene.xml --time 0.1 --set block.vx=2 --set block.wz=3 --of block.x --wrt friction";
    assert_eq!(folder.json(line)["passed"], true);
    let (status, out, errors) = folder.call(&format!("{line} --tolerance 1e-30 --json"));
    let json: Value = serde_json::from_str(&out).unwrap();
    assert_eq!((status, &json["passed"]), (1, &json!(false)));
    assert!(json["max_error"].as_f64().unwrap() > 0.0 && errors.contains("the check failed"));
}

#[test]
fn a_person_gets_tables_and_warnings_on_standard_error() {
    let folder = Folder::with(BLOCK);
    for (line, shown, warned) in [
        ("info scene.xml", "4 contacts", ""),
        ("simulate scene.xml --time 0.1", "after 50 steps", ""),
        ("simulate scene.xml --steps 1 --set block.z=0.01", "block.z", "warning: Shapes overlap"),
        ("simulate scene.xml --steps 1 --set block.friction=0.1", "block.z", "block.friction"),
        ("grad scene.xml --set block.fx=2 --of block.x --wrt friction", "d/d friction", "the block is stuck"),
        ("check scene.xml --steps 5 --set block.vx=1 --of block.x --wrt friction", "Passed", ""),
        ("--help", "simulate", ""),
    ] {
        let (status, out, errors) = folder.call(line);
        assert!(status == 0 && out.contains(shown), "{line}: {out}{errors}");
        assert!(errors.contains(warned) && errors.is_empty() == warned.is_empty(), "{line}: {errors}");
    }
}

#[test]
fn bad_input_exits_with_two_and_is_named() {
    let folder = Folder::with(BLOCK);
    fs::write(folder.0.path().join("blob.xml"), BLOCK.replace("\"box\"", "\"blob\"")).unwrap();
    for (line, named) in [
        ("simulate scene.xml --set blok.vx=1", "did you mean `block`"),
        ("simulate scene.xml --set friction=-1", "--set: `friction`"),
        ("simulate scene.xml --set block.mass=nan", "--set: `block.mass`"),
        ("simulate scene.xml --set timestep=0", "--set: `timestep`"),
        ("simulate scene.xml --set energy=1", "can only be read"),
        ("simulate scene.xml --set friction", "NAME=VALUE"),
        ("simulate scene.xml --key hihg", "--key"),
        ("simulate scene.xml --qpos 1,2", "--qpos has 2 values"),
        ("simulate scene.xml --qpos 0,0,0,0,0,0,0", "quaternion"),
        ("simulate scene.xml --qvel 0,0,0,0,0,inf", "--qvel"),
        ("simulate scene.xml --ctrl 1", "--ctrl"),
        ("simulate scene.xml --time -1", "--time"),
        ("simulate scene.xml --time 1e300", "--time"),
        ("simulate scene.xml --steps -1", "--steps"),
        ("simulate scene.xml --time 1 --steps 1", "--steps"),
        ("simulate scene.xml --smoothing -1e-3", "--smoothing"),
        ("simulate scene.xml --threads 0", "--threads"),
        ("simulate scene.xml --of block.xx", "--of"),
        ("simulate scene.xml --out nowhere/run.csv", "--out"),
        ("simulate scene.xml --out scene.xml", "the scene itself"),
        ("simulate missing.xml", "missing.xml"),
        ("simulate blob.xml", "`blob`"),
        ("grad scene.xml --of block.x", "--wrt"),
        ("grad scene.xml --of block.x --wrt timestep", "--wrt: `timestep`"),
        ("check scene.xml --of block.x --wrt friction --tolerance 0", "--tolerance"),
    ] {
        let (status, out, errors) = folder.call(line);
        assert!(status == 2 && out.is_empty() && errors.contains(named), "{line}: {status}, {errors}");
    }
    assert_eq!(folder.read("scene.xml"), BLOCK);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::with(BLOCK);
    for line in ["info scene.xml --json", "simulate scene.xml --steps 1 --set block.z=0", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = folder.command(line).stdout(writer.try_clone().unwrap()).stderr(Stdio::from(writer)).status();
        assert_eq!(status.unwrap().code(), Some(0), "{line}");
    }
}
