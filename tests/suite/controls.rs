//! Inputs that change during a run, and the mocap bodies that follow them.

use std::fs;
use std::process::Command;

use serde_json::Value;
use stiction::{
    Actuator, Blueprint, Body, BodyId, Controls, FitOptions, Geom, GradientCheck, Inertial, Joint, Quantity, Recording,
    Run, Scene, Transmission, Unknown, Workspace, identify, step,
};

use crate::common::{G, assert_near, bits, free, in_space, with};

fn ball() -> Scene {
    in_space([free(Geom::sphere("ball", 0.1), [0.0; 3])])
}

/// A block that rests on a mocap table, with a friction of 0.5.
fn table() -> Scene {
    let mut blueprint = Blueprint::new();
    let top = Geom::cuboid("table", [2.0, 2.0, 0.05]).pos([0.0, 0.0, -0.05]);
    blueprint.add(BodyId::WORLD, Body::new("table").mocap(true).geom(top));
    blueprint.add(BodyId::WORLD, free(Geom::cuboid("block", [0.1, 0.1, 0.02]), [0.0, 0.0, 0.02]));
    with(blueprint.build().unwrap(), &[("friction", 0.5)])
}

fn run(scene: &Scene, seconds: f64, times: &[f64], columns: &[(&str, &[f64])]) -> Run {
    let column = |(name, values): &(&str, &[f64])| (Quantity::parse(&scene.model, name).unwrap(), values.to_vec());
    let controls = Controls::new(&scene.model, times.to_vec(), columns.iter().map(column));
    Run::seconds(scene, seconds).unwrap().controls(controls.unwrap())
}

#[track_caller]
fn ends(scene: &Scene, run: &Run, of: &str) -> Vec<f64> {
    let summary = scene.simulate(run).unwrap();
    assert_eq!(summary.unconverged_steps, 0);
    summary.end.values(&scene.quantities(of).unwrap()).unwrap()
}

#[test]
fn a_force_holds_to_its_next_value_and_gives_its_exact_impulse_between_steps() {
    let scene = with(ball(), &[("ball.fx", 7.0), ("ball.fz", 1.0)]);
    let times = [0.0105, 0.0111, 0.0117, 0.05, 0.0833];
    let run = run(&scene, 0.1, &times, &[("ball.fx", &[2.0, -30.0, 1.0, f64::NAN, 4.0]), ("ball.y", &[9.0; 5])]);
    let impulse = 7.0 * 0.0105 + (2.0 - 30.0) * 0.0006 + (0.0833 - 0.0117) + 4.0 * (0.1 - 0.0833);
    assert_near(&ends(&scene, &run, "ball.vx,ball.y,ball.vz"), &[impulse, 0.0, 0.1], 1e-12, 0.0);
}

#[test]
fn a_row_for_each_step_gives_the_bits_of_a_loop_that_sets_each_control() {
    let mut blueprint = Blueprint::new();
    let arm = Inertial::new(1.0, [0.01; 3]).center([0.2, 0.0, 0.0]);
    blueprint.add(BodyId::WORLD, Body::new("arm").joint(Joint::hinge("j", [0.0, 1.0, 0.0])).inertial(arm));
    blueprint.actuators.push(Actuator::motor("m", Transmission::Joint("j".into())));
    blueprint.timestep = 1.0 / 240.0;
    let scene = blueprint.build().unwrap();

    let (mut state, mut work, mut summed) = (scene.state.clone(), Workspace::new(&scene.model), Vec::new());
    let torques = Vec::from_iter((0..480).map(|index| f64::sin(f64::from(index * index))));
    for torque in &torques {
        summed.push(state.time());
        state.set_ctrl(&[*torque]).unwrap();
        step(&scene.model, &scene.params, &mut state, &mut work).unwrap();
    }
    let rounded = Vec::from_iter(summed.iter().map(|time| (time * 1e6).round() / 1e6));
    for times in [summed, rounded] {
        let run = run(&scene, 2.0, &times, &[("m.u", &torques)]);
        assert_eq!(bits(&ends(&scene, &run, "j.q,j.qd")), bits([&state.qpos()[0], &state.qvel()[0]]));
        for index in [300, 7, 479] {
            let mut state = scene.state.clone();
            run.controls.apply(&scene.model, &scene.params, &mut state, index).unwrap();
            assert_eq!(state.ctrl(), [torques[index]]);
        }
    }
}

#[test]
fn a_resumed_run_follows_the_clock_to_the_same_bits() {
    let scene = table();
    let columns: [(&str, &[f64]); 3] =
        [("table.x", &[0.0, 0.03, 0.01]), ("table.rz", &[0.0, 0.1, 0.3]), ("block.fy", &[1.0, 6.0, 0.0])];
    let over = |seconds| run(&scene, seconds, &[0.0, 0.1013, 0.27], &columns);
    let (halfway, of) = (scene.simulate(&over(0.1)).unwrap().end, "block.x,block.vy,block.wz,table.qz");
    assert_eq!(bits(&ends(&halfway, &over(0.2), of)), bits(&ends(&scene, &over(0.3), of)));
}

#[test]
fn a_derivative_by_a_driven_input_shifts_it_at_every_step() {
    let scene = ball();
    let run = run(&scene, 1.0, &[0.1007, 0.5], &[("ball.fx", &[3.0, -1.0])]);
    let (of, wrt) = (scene.quantities("ball.vx,ball.x").unwrap(), scene.quantities("ball.fx").unwrap());
    let gradient = scene.grad(&run, &of, &wrt).unwrap();
    assert_near(&Vec::from_iter(gradient.derivatives), &[1.0, 0.5], 1e-12, 0.0);
}

#[test]
fn a_table_carries_a_block_that_slips_until_it_has_caught_up() {
    let scene = table();
    let carried = run(&scene, 0.5, &[0.0, 1.0], &[("table.x", &[0.0, 1.0])]);
    let lag = 1.0 / (2.0 * 0.5 * G);
    assert_near(&ends(&scene, &carried, "table.x,block.vx,block.x"), &[0.5, 1.0, 0.5 - lag], 1e-5, 0.0);
    let slope = scene.grad(&carried, &scene.quantities("block.x").unwrap(), &scene.quantities("friction").unwrap());
    // It slips for 101 whole steps of 2 ms, and catches up within the next.
    assert_near(&[slope.unwrap().derivatives[[0, 0]]], &[0.5 * G * 0.202 * 0.204], 1e-5, 0.0);
    // After its last row the table rests, and the block slides on by as much as it had lagged.
    let stopped = Run::steps(750).controls(carried.controls);
    assert_near(&ends(&scene, &stopped, "table.x,table.vx,block.x,block.vx"), &[1.0, 0.0, 1.0, 0.0], 0.0, 1e-5);
}

#[test]
fn a_turntable_follows_quaternions_of_either_sign_and_rotation_vectors_that_wrap() {
    let (scene, times) = (table(), [0.0, 0.5, 1.0, 1.5, 2.0]);
    let sign = |time: f64| if time.fract() == 0.0 { 1.0 } else { -1.0 };
    let [qw, qz] = [f64::cos, f64::sin].map(|part| times.map(|time| sign(time) * part(time)));
    let quaternions: [(&str, &[f64]); 4] =
        [("table.qw", &qw), ("table.qx", &[0.0; 5]), ("table.qy", &[0.0; 5]), ("table.qz", &qz)];
    let wrapped = times.map(|time| f64::atan2((2.0 * time).sin(), (2.0 * time).cos()));
    for columns in [&quaternions[..], &[("table.rz", &wrapped[..])]] {
        let got = ends(&scene, &run(&scene, 1.8, &times, columns), "table.qw,table.qz,table.wz,block.wz");
        assert_near(&got, &[f64::cos(1.8), f64::sin(1.8), 2.0, 2.0], 1e-6, 0.0);
    }
}

#[test]
fn derivatives_by_a_followed_pose_match_differences() {
    let scene = with(table(), &[("block.z", 0.03), ("block.rx", 0.02), ("block.ry", 0.03)]);
    let columns: [(&str, &[f64]); 3] = [("table.x", &[0.0, 1.0]), ("table.z", &[0.0, 0.1]), ("table.rz", &[0.2, 2.0])];
    let (of, wrt) =
        ("block.vx,block.z,block.wz,table.rz", "table.x,table.y,table.z,table.rz,table.ry,table.qx,table.vx");
    let [of, wrt] = [of, wrt].map(|names| scene.quantities(names).unwrap());
    let report = GradientCheck::new().scene(&scene, &run(&scene, 0.08, &[0.0, 1.0], &columns), &of, &wrt).unwrap();
    assert!(report.passed, "{report}");
    let entry = report.entries.iter().find(|entry| entry.of == "table.rz" && entry.wrt == "table.rz").unwrap();
    assert_near(&[entry.derivative], &[1.0], 1e-9, 0.0);
}

#[test]
fn a_recording_moves_the_table_that_friction_is_fitted_on() {
    // The table leaves at 2 m/s, and the block gains 0.3 g.
    let (scene, times) = (table(), Vec::from_iter((0..30).map(|row| f64::from(row) / 100.0)));
    let column = |name| Quantity::parse(&scene.model, name).unwrap();
    let recording = Recording::new("pulled", times.iter().map(|time| 50.0 + time)).unwrap();
    let recording = recording.column(column("table.x"), times.iter().map(|time| 2.0 * time)).unwrap();
    let recording = recording.column(column("block.x"), times.iter().map(|time| 0.15 * G * time * time)).unwrap();
    let unknown = Unknown::parse(&scene.model, "friction").unwrap();
    let fit = identify(&scene, &[recording], &[unknown], &FitOptions::default()).unwrap();
    assert_near(&[fit.values()[0].1], &[0.3], 1e-4, 0.0);
}

#[test]
fn an_orientation_must_be_whole_and_controls_must_fit_their_model() {
    let scene = table();
    let zeros = |names: &str| {
        let columns = scene.quantities(names).unwrap().into_iter().map(|quantity| (quantity, vec![0.0]));
        Controls::new(&scene.model, [0.0], columns)
    };
    assert!(zeros("table.qw,table.qz").unwrap_err().to_string().contains("whole orientation"));
    assert!(zeros("table.qw,table.qx,table.qy,table.qz").unwrap_err().to_string().contains("row 1"));
    assert!(ball().simulate(&Run::steps(1).controls(zeros("table.x").unwrap())).is_err());
}

#[test]
fn the_command_replays_a_file_and_says_what_is_wrong_with_one() {
    let folder = tempfile::tempdir().unwrap();
    let scene =
        r#"<mujoco><worldbody><body name="ball"><freejoint/><geom size="0.1" mass="1"/></body></worldbody></mujoco>"#;
    fs::write(folder.path().join("scene.xml"), scene).unwrap();
    let call = |line: &str, controls: &str| {
        fs::write(folder.path().join("in.csv"), controls).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_stiction"));
        command.current_dir(folder.path()).args(line.split(' ')).args(["scene.xml", "--controls", "in.csv", "--json"]);
        let output = command.output().unwrap();
        let json = serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
        (output.status.code().unwrap(), json, String::from_utf8(output.stderr).unwrap())
    };
    let push = "time,ball.fx,ball.z\n0,2,5\n0.2501,0,\n";
    let (_, first, _) = call("simulate --of ball.fx,ball.x,ball.vx --out out.csv", push);
    assert_near(&[first["final"]["ball.vx"].as_f64().unwrap()], &[0.5002], 1e-12, 0.0);
    let written = fs::read_to_string(folder.path().join("out.csv")).unwrap();
    assert_eq!(call("simulate --of ball.fx,ball.x,ball.vx", &written).1["final"], first["final"]);
    assert_eq!(call("grad --of ball.x --wrt ball.mass", push).1["value"]["ball.x"], first["final"]["ball.x"]);
    assert_eq!(call("check --of ball.x --wrt ball.mass,ball.fx", push).1["passed"], true);

    for (line, controls, words) in [
        ("simulate", "time,bal.fx\n0,1\n", "did you mean"),
        ("simulate", "time,ball.fx\n1,1\n0,2\n", "in.csv:3"),
        ("simulate", "time,ball.fx\n0,strong\n", "in.csv:2"),
        ("simulate --out in.csv", push, "holds the controls"),
    ] {
        let (status, _, errors) = call(line, controls);
        assert!(status == 2 && errors.contains(words), "{errors}");
    }
    for (controls, words) in [
        ("time,ball.x\n0,1\n", "nothing is driven"),
        ("time,ball.fx\n100,1\n", "begin at 100 s"),
        ("time,ball.fx,ball.mass\n0,1,2\n", "`ball.mass` is fixed"),
    ] {
        let warnings = call("simulate", controls).1["warnings"].to_string();
        assert!(warnings.contains(words), "{warnings}");
    }
}
