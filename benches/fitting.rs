//! How the time and the memory of a fit grow with the length of its log and with its parameters.
//!
//! The log is synthetic: an arm of six joints under servos, at 1 kHz. Each case runs on one thread.

use std::time::Instant;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{FitOptions, Quantity, Recording, Result, Scene, Unknown, Workspace, identify, step};

const JOINTS: usize = 6;

fn arm() -> Result<Scene> {
    let link = |index: usize| {
        let axis = ["0 0 1", "0 1 0", "1 0 0"][index % 3];
        format!(
            r#"<body name="b{index}" pos="0.05 0 0.2"><joint name="j{index}" axis="{axis}" damping="2" frictionloss="0.5" armature="0.1"/>
            <inertial pos="0.02 0.01 0.1" mass="1" diaginertia="0.01 0.01 0.005"/>"#
        )
    };
    let servo = |index: usize| format!(r#"<position name="a{index}" joint="j{index}" kp="200" kv="5"/>"#);
    let (links, servos) = (String::from_iter((0..JOINTS).map(link)), String::from_iter((0..JOINTS).map(servo)));
    let ends = "</body>".repeat(JOINTS);
    Scene::from_xml(&format!(
        r#"<mujoco><option timestep="0.001"/><worldbody>{links}{ends}</worldbody><actuator>{servos}</actuator></mujoco>"#
    ))
}

fn log(Scene { model, params, state, .. }: &Scene, seconds: usize) -> Result<Recording> {
    let times = Vec::from_iter((0..1000 * seconds).map(|row| row as f64 / 1000.0));
    let (mut state, mut work, mut random) = (state.clone(), Workspace::new(model), ChaCha8Rng::seed_from_u64(0));
    let mut columns = vec![Vec::new(); 2 * JOINTS];
    for time in &times {
        let ctrl = Vec::from_iter(
            (1..=JOINTS).map(|k| 0.5 * (time * (1.0 + 0.37 * k as f64)).sin() + 0.1 * (time * 7.1).sin()),
        );
        let measured = state.qpos().iter().map(|q| q + random.random_range(-1e-4..1e-4));
        columns.iter_mut().zip(measured.chain(ctrl.iter().copied())).for_each(|(column, value)| column.push(value));
        state.set_ctrl(&ctrl)?;
        step(model, params, &mut state, &mut work)?;
    }
    let names = (0..JOINTS).map(|k| format!("j{k}.q")).chain((0..JOINTS).map(|k| format!("a{k}.u")));
    names
        .zip(columns)
        .try_fold(Recording::new("sines", times)?, |log, (name, own)| log.column(Quantity::parse(model, &name)?, own))
}

fn main() -> Result<()> {
    let (scene, pool) =
        (arm()?, rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can be started"));
    let of_joints =
        ["damping=1", "frictionloss=0.2", "armature=0.05"].map(|each| (0..JOINTS).map(move |k| format!("j{k}.{each}")));
    let names =
        Vec::from_iter(of_joints.into_iter().flatten().chain(["b2.mass=1.2", "b5.mass=0.8"].map(str::to_owned)));
    println!("seconds  parameters  iterations  time (s)  peak memory (MB)");
    for (seconds, count) in [(10, 2), (10, 20), (100, 2), (100, 20)] {
        let unknowns =
            names[..count].iter().map(|name| Unknown::parse(&scene.model, name)).collect::<Result<Vec<_>>>()?;
        let (logs, mut fit, began) = ([log(&scene, seconds)?], None, Instant::now());
        let memory = pool.install(|| {
            allocation_counter::measure(|| fit = Some(identify(&scene, &logs, &unknowns, &FitOptions::default())))
        });
        let (time, iterations) = (began.elapsed().as_secs_f64(), fit.transpose()?.map_or(0, |fit| fit.iterations));
        println!("{seconds:7}  {count:10}  {iterations:10}  {time:8.2}  {:16.0}", memory.bytes_max as f64 / 1e6);
    }
    Ok(())
}
