//! What each fuzz target does with its input. Any of it may be refused; none of it may panic or hang.

use std::path::PathBuf;
use std::sync::LazyLock;

use stiction::{
    Controls, Cost, Decision, Gains, LoadOptions, Measure, Mesh, PlanOptions, Quantity, Recording, Run, Scene, Task, Unknown,
};
use tempfile::TempDir;

/// It has a block, as the sample recordings do, and something of each other kind that has a name.
const SCENE: &str = r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
<body name="block" pos="0 0 0.02"><freejoint/><geom name="block" type="box" size="0.1 0.1 0.02"/><site name="tip"/></body>
<body name="arm" pos="1 0 1"><joint name="hinge" range="-30 30"/><geom size="0.1"/>
<body name="hand" pos="0.3 0 0"><joint name="ball" type="ball"/><geom size="0.1"/></body></body>
<body name="table" mocap="true" pos="0 2 0"><geom size="0.1"/></body></worldbody>
<actuator><position name="servo" joint="hinge" timeconst="0.1"/></actuator>
<keyframe><key name="start"/></keyframe></mujoco>"#;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scene.xml"), SCENE).unwrap();
    std::fs::write(folder.path().join("reference.csv"), "time,block.x\n0,0\n1,1\n").unwrap();
    folder
});

static LOADED: LazyLock<Scene> = LazyLock::new(|| Scene::from_xml(SCENE).unwrap());

fn saved(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Whatever loads must also run.
fn run(scene: stiction::Result<Scene>) {
    if let Ok(scene) = scene {
        let _ = (scene.contacts(), scene.smooth_force(), scene.simulate(&Run::steps(2)));
    }
}

pub fn mjcf(bytes: &[u8]) {
    run(Scene::load(saved("input.xml", bytes)));
}

pub fn urdf(bytes: &[u8]) {
    let is_free = bytes.len().is_multiple_of(2);
    run(Scene::load_with(saved("input.urdf", bytes), &LoadOptions::default().floating(is_free).floor(is_free)));
}

pub fn csv(bytes: &[u8]) {
    let path = saved("input.csv", bytes);
    let _ = Recording::load(&LOADED.model, &path);
    let _ = Controls::load(&LOADED.model, &path).map(|controls| LOADED.simulate(&Run::steps(2).controls(controls)));
}

pub fn task(bytes: &[u8]) {
    let _ = Task::load(saved("input.toml", bytes));
}

pub fn names(bytes: &[u8]) {
    let (text, mut scene) = (String::from_utf8_lossy(bytes), LOADED.clone());
    let _ = Unknown::parse(&scene.model, &text);
    for quantity in Quantity::parse_list(&scene.model, &text).unwrap_or_default() {
        assert!(Quantity::parse(&scene.model, quantity.name()).is_ok());
        let _ = (scene.get(quantity.name()), scene.set(quantity.name(), 0.5));
    }
}

/// Whatever is read must also be evaluated and differentiated.
pub fn formula(bytes: &[u8]) {
    let mut task = Task::new(LOADED.clone(), 0.004).unwrap();
    task.add_control(Decision::new("servo.u")).unwrap();
    if task.add_cost(Cost::squared(Measure::formula(&String::from_utf8_lossy(bytes)))).is_ok() {
        let _ = task.optimize(&PlanOptions::default().max_iterations(1).smoothing(0.0).samples(0));
    }
}

pub fn mesh(bytes: &[u8]) {
    for name in ["input.obj", "input.stl", "input.dae", "input.msh"] {
        let _ = Mesh::load(saved(name, bytes));
    }
}

/// The sample of stored gains is for this scene.
pub fn gains(bytes: &[u8]) {
    static BLOCK: LazyLock<Scene> = LazyLock::new(|| Scene::from_xml(include_str!("../data/format-1/fitted.xml")).unwrap());
    let _ = Gains::load(&BLOCK.model, saved("input.json", bytes)).map(|gains| BLOCK.simulate(&Run::steps(2).gains(gains)));
}
