//! How the time of a rollout with its reverse sweep grows with the steps, and with the controls asked for.

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use stiction::{Controls, Quantity, Run, Scene, Term};

const MOTORS: usize = 8;

/// The period (s) of the wave that the motors follow.
const PERIOD: f64 = 0.5;

/// A chain of flat links that lies on the floor, with a motor at each hinge.
fn snake() -> Scene {
    let geom = r#"<geom type="sphere" size="0.03" mass="0.2" friction="0.3"/>"#;
    let link =
        |k| format!(r#"<body pos="0.1 0 0"><joint name="j{k}" pos="-0.05 0 0" stiffness="2" damping="0.1"/>{geom}"#);
    let motor = |k| format!(r#"<motor name="m{k}" joint="j{k}"/>"#);
    let (links, motors): (String, String) = (0..MOTORS).map(|k| (link(k), motor(k))).unzip();
    let xml = format!(
        r#"<mujoco><worldbody><geom type="plane" size="1 1 1" friction="0.3"/>
        <body name="head" pos="0 0 0.03"><freejoint/><geom type="box" size="0.04 0.1 0.03" mass="1" friction="0.3"/>
        {links}{}</body></worldbody><actuator>{motors}</actuator></mujoco>"#,
        "</body>".repeat(MOTORS)
    );
    Scene::from_xml(&xml).unwrap()
}

/// A run in which every control changes at every step, in a steady wave, so that long and short runs do like work.
fn wriggle(scene: &Scene, controls: &[Quantity], steps: usize) -> Run {
    let times = Vec::from_iter((0..steps).map(|index| index as f64 * scene.params.timestep()));
    let wave = |k: usize| times.iter().map(move |time| 0.3 * (std::f64::consts::TAU * time / PERIOD + k as f64).sin());
    let columns = controls.iter().enumerate().map(|(k, control)| (control.clone(), wave(k).collect::<Vec<f64>>()));
    Run::steps(steps).controls(Controls::new(&scene.model, times.clone(), columns).unwrap())
}

fn main() {
    let scene = snake();
    let quantity = |name: &str| Quantity::parse(&scene.model, name).unwrap();
    let controls = Vec::from_iter((0..MOTORS).map(|k| quantity(&format!("m{k}.u"))));
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    // Each case is a number of steps and of controls asked for.
    let by_steps = [1000, 10_000].map(|steps| (steps, steps, MOTORS));
    let by_controls = [1, MOTORS].map(|asked| (asked, 1000, asked));
    for (name, cases) in [("reverse/steps", by_steps), ("reverse/controls", by_controls)] {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        for (label, steps, asked) in cases {
            let (run, cost) = (wriggle(&scene, &controls, steps), [Term::new(steps, quantity("head.x"), 1.0)]);
            group.throughput(Throughput::Elements(steps as u64));
            group.bench_function(BenchmarkId::from_parameter(label), |bencher| {
                bencher.iter(|| scene.reverse(&run, &cost, &controls[..asked]).unwrap());
            });
        }
    }
    criterion.final_summary();
}
