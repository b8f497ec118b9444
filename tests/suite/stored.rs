//! The files in `tests/data/format-1` stand for what users have stored, so they are never written anew.
//!
//! They are synthetic: a block with a friction of 0.3, its slide from 2 m/s, and a plan that pushes it to 0.1 m.

use stiction::{Controls, FitOptions, Gains, PlanOptions, Recording, Run, Scene, Task, Unknown, identify};

use crate::common::{G, assert_near, with};

fn path(name: &str) -> String {
    format!("{}/tests/data/format-1/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn a_fitted_scene_and_a_recording_still_open() {
    let scene = Scene::load(path("fitted.xml")).unwrap();
    assert!(scene.warnings.is_empty());
    assert_near(&[scene.get("friction").unwrap()], &[0.3], 1e-4, 0.0);
    let recording = Recording::load(&scene.model, path("recording.csv")).unwrap();
    assert!(recording.warnings().is_empty() && recording.times().len() == 21);
    let unknown = Unknown::parse(&scene.model, "friction=0.5").unwrap();
    let fit = identify(&scene, &[recording], &[unknown], &FitOptions::default()).unwrap();
    assert_near(&[fit.parameters[0].value], &[0.3], 1e-4, 0.0);
}

#[test]
fn a_task_and_its_plan_still_open() {
    let (task, options): (Task, PlanOptions) = Task::load(path("task.toml")).unwrap();
    assert!(task.optimize(&options).unwrap().converged());
    let scene = Scene::load(path("fitted.xml")).unwrap();
    let run = Run::seconds(&scene, 0.4).unwrap().controls(Controls::load(&scene.model, path("plan.csv")).unwrap());
    assert_near(&[scene.simulate(&run).unwrap().end.get("block.x").unwrap()], &[0.1], 0.0, 1e-3);
}

#[test]
fn a_serialised_scene_still_opens() {
    let scene: Scene = serde_json::from_str(&std::fs::read_to_string(path("scene.json")).unwrap()).unwrap();
    let end = scene.simulate(&Run::seconds(&scene, 1.0).unwrap()).unwrap().end;
    assert_near(&[end.get("block.x").unwrap()], &[2.0 / (0.3 * G)], 1e-3, 0.0);
}

/// That of `format-2` is the same block after five steps, with a static friction and two sensors.
#[test]
fn a_serialised_scene_with_richer_laws_and_sensors_still_opens() {
    let text = std::fs::read_to_string(path("../format-2/scene.json")).unwrap();
    let scene: Scene = serde_json::from_str(&text).unwrap();
    let of = scene.quantities("imu.0,skin.0,static_friction").unwrap();
    for own in [&scene, &scene.simulate(&Run::steps(5)).unwrap().end] {
        assert_near(&own.values(&of).unwrap(), &[-0.3 * G, G, 0.5], 1e-5, 0.0);
    }
}

/// They are those of the task, at steps of 0.02 s. The block then meets more friction than its plan assumed,
/// which without feedback would leave it 0.02 m short.
#[test]
fn gains_still_open() {
    let scene = with(Scene::load(path("fitted.xml")).unwrap(), &[("timestep", 0.02), ("friction", 0.33)]);
    let run = Run::steps(20).gains(Gains::load(&scene.model, path("../format-2/gains.json")).unwrap());
    assert_near(&[scene.simulate(&run).unwrap().end.get("block.x").unwrap()], &[0.1], 0.0, 5e-3);
}
