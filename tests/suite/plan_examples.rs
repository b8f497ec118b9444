//! Solves each example task, replays its saved plan on the exact physics, and checks its goal.

use std::f64::consts::{FRAC_PI_2, PI};

use crate::common::assert_near;
use crate::folder::Folder;

/// The cost, and these quantities at the end of the replay.
fn replayed(name: &str, of: &str) -> (f64, Vec<f64>) {
    let read = |kind| std::fs::read(format!("{}/examples/tasks/{name}.{kind}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let folder = Folder::with("");
    folder.write(&format!("{name}.xml"), read("xml")).write("task.toml", read("toml"));
    let plan = folder.json("optimize task.toml --out plan.csv");
    let run = folder.json(&format!("simulate {name}.xml --steps {} --controls plan.csv --of {of}", plan["steps"]));
    assert_eq!(run["unconverged_steps"], 0);
    (plan["cost"].as_f64().unwrap(), of.split(',').map(|name| run["final"][name].as_f64().unwrap()).collect())
}

#[test]
fn two_balls_reach_the_known_optimum() {
    assert_near(&[replayed("two_balls", "b.x").0], &[1.396542], 1e-4, 0.0);
}

#[test]
fn the_pole_swings_up() {
    assert_near(&replayed("cartpole", "hinge.q,hinge.qd,slide.q,slide.qd").1, &[PI, 0.0, 0.0, 0.0], 0.0, 1e-4);
}

#[test]
fn the_red_ball_reaches_the_pocket() {
    assert_near(&replayed("billiard", "red.x,red.y").1, &[0.9, -0.3], 0.0, 1e-4);
}

#[test]
fn the_finger_places_the_box() {
    assert_near(&replayed("finger", "box.x,box.y,box.rz,box.vx,box.vy").1, &[0.25, 0.1, 0.6, 0.0, 0.0], 0.0, 5e-3);
}

#[test]
fn the_box_lies_on_its_side() {
    assert_near(&replayed("pivot", "box.ry,box.z,box.wy").1, &[FRAC_PI_2, 0.05, 0.0], 0.0, 1e-3);
}

#[test]
fn the_hopper_stands_on_the_step() {
    let (_, end) = replayed("hopper", "foot.x,trunk.x,foot+step.distance,foot+step.force");
    assert_near(&end[..3], &[0.55, 0.55, 0.0], 0.0, 0.03);
    assert!(end[3] > 10.0, "{end:?}");
}

#[test]
#[ignore = "is the slowest example by far"]
fn the_quadruped_moves_half_a_metre() {
    assert_near(&replayed("quadruped", "trunk.x,trunk.y,trunk.z,trunk.ry").1, &[0.5, 0.0, 0.3, 0.0], 0.0, 0.05);
}

#[test]
fn the_hoppers_stride_ends_as_it_began() {
    let folder = Folder::with("");
    let read = |name| std::fs::read(format!("{}/examples/tasks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let plan = folder
        .write("hopper.xml", read("hopper.xml"))
        .write("task.toml", read("gait.toml"))
        .json("optimize task.toml --out plan.csv");
    let state = |steps: &str| {
        let run = folder.json(&format!("simulate hopper.xml --controls plan.csv --steps {steps}"));
        Vec::from_iter(run["final"].as_object().unwrap().values().map(|own| own.as_f64().unwrap()))
    };
    let mut start = state("0");
    start[0] += 0.4;
    assert_near(&state(&plan["steps"].to_string()), &start, 0.0, 1e-4);
}
