//! Storing models, parameters and states.

use serde::Serialize;
use serde::de::DeserializeOwned;
use stiction::{Model, Params, Scene, State, Workspace, step};

/// A block that slides and spins, a ball that bounces, and an arm that swings.
const SCENE: &str = r#"<mujoco model="stored">
  <custom>
    <numeric name="ball+floor.restitution" data="0.6"/> <numeric name="block.friction" data="0.3"/>
    <numeric name="block.vx" data="1"/> <numeric name="block.wz" data="3"/> <numeric name="block.fy" data="0.5"/>
  </custom>
  <worldbody>
    <geom name="floor" type="plane" friction="0.1"/>
    <body name="block" pos="0 0 0.05"><freejoint/><geom name="block" type="box" size="0.1 0.07 0.05" mass="1"/></body>
    <body name="ball" pos="1 1 0.2" euler="10 20 30"><freejoint/><geom name="ball" size="0.1"/></body>
    <body name="arm" pos="-1 0 1">
      <joint name="shoulder" axis="0 1 0" damping="0.1"/> <site name="tip" pos="0.3 0 0"/>
      <inertial pos="0.2 0 0" mass="1" diaginertia="0.01 0.02 0.02"/>
    </body>
  </worldbody>
  <keyframe><key name="later" time="1"/></keyframe>
</mujoco>"#;

fn advance(model: &Model, params: &Params, state: &mut State, steps: usize) {
    let mut work = Workspace::new(model);
    for _ in 0..steps {
        step(model, params, state, &mut work).unwrap();
    }
}

fn round_trip<V: Serialize + DeserializeOwned>(value: &V) -> V {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn a_run_resumed_from_storage_gives_the_same_bits() {
    let Scene { model, params, state: start, .. } = Scene::from_xml(SCENE).unwrap();
    let mut unbroken = start.clone();
    advance(&model, &params, &mut unbroken, 200);
    assert_ne!(unbroken.qpos(), start.qpos());

    let (stored_model, stored_params, mut state) = (round_trip(&model), round_trip(&params), start);
    assert_eq!(stored_params, params);
    for _ in 0..20 {
        state = round_trip(&state);
        advance(&stored_model, &stored_params, &mut state, 10);
    }
    assert_eq!(state, unbroken);
}

#[test]
fn a_later_format_is_refused() {
    fn check<V: Serialize + DeserializeOwned>(value: &V) {
        let mut stored = serde_json::to_value(value).unwrap();
        stored["format_version"] = (stored["format_version"].as_u64().unwrap() + 1).into();
        let message = serde_json::from_value::<V>(stored).err().unwrap().to_string();
        assert!(message.contains("format version") && message.contains("upgrade"), "{message}");
    }
    let scene = Scene::from_xml(SCENE).unwrap();
    check(&scene.model);
    check(&scene.params);
    check(&scene.state);
}

#[test]
fn a_stored_model_is_checked_again() {
    let text = serde_json::to_string(&Scene::from_xml(SCENE).unwrap().model).unwrap();
    let error = serde_json::from_str::<Model>(&text.replace(r#""radius":0.1"#, r#""radius":-0.1"#)).unwrap_err();
    assert!(error.to_string().contains("geom `ball`"), "{error}");
}

#[test]
fn a_state_of_another_model_is_refused() {
    let (scene, mut other) = (Scene::from_xml(SCENE).unwrap(), Scene::from_xml("<mujoco/>").unwrap());
    assert!(step(&scene.model, &scene.params, &mut other.state, &mut Workspace::new(&scene.model)).is_err());
}

/// The files hold [`SCENE`] after 50 steps. They stand for what users have stored, so they are never written anew:
/// a new format gets a folder of its own.
#[test]
fn files_of_the_first_format_still_open() {
    let model: Model = serde_json::from_str(include_str!("../data/format-1/model.json")).unwrap();
    let params: Params = serde_json::from_str(include_str!("../data/format-1/params.json")).unwrap();
    let mut state: State = serde_json::from_str(include_str!("../data/format-1/state.json")).unwrap();
    advance(&model, &params, &mut state, 100);

    let mut fresh = Scene::from_xml(SCENE).unwrap();
    advance(&fresh.model, &fresh.params, &mut fresh.state, 150);
    let [resumed, expected] =
        [&state, &fresh.state].map(|state| [state.qpos(), state.qvel(), &[state.time()]].concat());
    assert_eq!(resumed.len(), expected.len());
    // Not bit for bit, since a later solver may round otherwise.
    assert!(resumed.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{resumed:?} is not {expected:?}");
}
