//! Light bodies that bear heavy ones, at a mass ratio of a million.

use stiction::{Geom, GradientCheck, Mode, Run, Scene, Verdict, Workspace, step};

use crate::common::{G, assert_near, final_values, free, on_floor, with};

/// A bob of 1 kg on two rods of 1 mg, which start folded. As they straighten, the rods are whipped round.
fn flail(timestep: f64) -> Scene {
    let xml = format!(
        r#"<mujoco><option timestep="{timestep}"/><default><geom contype="0" conaffinity="0"/></default><worldbody>
        <body name="upper"><joint name="shoulder" axis="0 1 0"/><geom size="0.05" pos="0.1 0 0" mass="1e-6"/>
        <body pos="0.2 0 0"><joint name="elbow" axis="0 1 0"/><geom size="0.05" pos="-0.05 0 0.1" mass="1e-6"/>
        <body name="bob" pos="-0.1 0 0.2"><geom size="0.05" mass="1"/></body></body></body></worldbody></mujoco>"#
    );
    Scene::from_xml(&xml).unwrap()
}

/// Two heavy bodies in space, which tumble and part until the light link between them is straight.
fn dumbbell() -> Scene {
    let xml = r#"<mujoco><option timestep="0.005" gravity="0 0 0"/>
        <default><geom size="0.05" contype="0" conaffinity="0"/></default><worldbody>
        <body name="first"><freejoint/><geom mass="1"/>
        <body><joint name="near" type="ball"/><geom pos="0.1 0 0" mass="1e-6"/>
        <body pos="0.2 0 0"><joint name="far" axis="0 0 1"/><geom pos="0 0.1 0" mass="1e-6"/>
        <body name="second" pos="0 0.2 0"><geom mass="1"/></body></body></body></body></worldbody></mujoco>"#;
    with(Scene::from_xml(xml).unwrap(), &[("far.qd", -10.0), ("first.vz", 0.3)])
}

/// The largest rise of the energy above its start, at the end of any step.
fn largest_gain(mut scene: Scene, steps: usize) -> f64 {
    let (start, mut work) = (scene.get("energy").unwrap(), Workspace::new(&scene.model));
    let gain = |_| {
        step(&scene.model, &scene.params, &mut scene.state, &mut work).unwrap();
        scene.get("energy").unwrap() - start
    };
    (0..steps).map(gain).fold(0.0, f64::max)
}

#[test]
fn a_whipped_link_does_not_pump_energy_into_what_it_carries() {
    for timestep in [0.002, 0.01, 0.03] {
        let gain = largest_gain(flail(timestep), (3.0 / timestep) as usize);
        assert!(gain < 0.02 * G * 0.6, "{gain} J at {timestep} s");
    }
    let gain = largest_gain(dumbbell(), 200) / dumbbell().get("energy").unwrap();
    assert!(gain < 0.02, "{gain}");
}

#[test]
fn a_whipped_link_keeps_the_momentum_of_its_chain() {
    let momentum = |scene: &Scene| scene.mass_matrix().dot(&ndarray::aview1(scene.state.qvel())).to_vec()[..3].to_vec();
    let end = dumbbell().simulate(&Run::steps(200)).unwrap().end;
    assert_near(&momentum(&end), &momentum(&dumbbell()), 0.0, 0.02);
}

#[test]
fn derivatives_pass_through_the_whip_of_a_link() {
    let (scene, run) = (flail(0.01), Run::steps(40));
    let of = scene.quantities("bob.x,bob.z,bob.vz").unwrap();
    let wrt = scene.quantities("elbow.q,shoulder.qd,gravity.z").unwrap();
    let report = GradientCheck::new().scene(&scene, &run, &of, &wrt).unwrap();
    assert!(report.entries.iter().all(|entry| entry.verdict == Verdict::Agrees), "{report}");
    let reverse = scene.grad_in(Mode::Reverse, &run, &of, &wrt).unwrap().derivatives;
    let forward = Vec::from_iter(report.entries.iter().map(|entry| entry.derivative));
    assert_near(&Vec::from_iter(reverse), &forward, 1e-6, 1e-8);
}

#[test]
fn a_heavy_box_hardly_sinks_into_a_light_one() {
    let boxes = [("light", 0.05), ("heavy", 0.15)].map(|(name, z)| free(Geom::cuboid(name, [0.05; 3]), [0.0, 0.0, z]));
    let scene = with(on_floor(boxes), &[("heavy.mass", 1e6), ("timestep", 0.01)]);
    assert_near(&final_values(&scene, 1.0, "heavy.z,heavy.vz"), &[0.15, 0.0], 0.0, 2e-3 * G * 0.01 * 0.01);
}
