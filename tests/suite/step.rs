//! The motion belongs to the physics, and not to how a scene is written or how many bodies it has.

use std::f64::consts::PI;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Controls, Geom, Run, Scene};

use crate::common::*;

const FLOOR: &str = r#"<geom name="floor" type="plane" size="1 1 1"/>"#;

fn scene(world: &str, rest: &str) -> Scene {
    Scene::from_xml(&format!("<mujoco><worldbody>{FLOOR}{world}</worldbody>{rest}</mujoco>")).unwrap()
}

fn warnings(scene: &Scene, steps: usize) -> String {
    scene.simulate(&Run::steps(steps)).unwrap().warnings.join(" ")
}

#[test]
fn bystanders_change_neither_a_collision_nor_its_gradient() {
    for (count, levels) in [(7, 1), (29, 1), (2, 12)] {
        let cube = |name: &str, pos| free(Geom::cuboid(name, [0.05; 3]), pos);
        let places = (1..=count).flat_map(|row| (0..levels).map(move |level| (row, level)));
        let others = places.map(|(row, level)| {
            cube(&format!("c{row}_{level}"), [0.0, 0.1001 * row as f64, 0.05 + 0.1 * level as f64])
        });
        let bodies = [cube("a", [-0.3, 0.0, 0.05]), cube("b", [0.0, 0.0, 0.05])].into_iter().chain(others);
        let scene = with(on_floor(bodies), &[("friction", 0.3), ("a.vx", 2.0)]);
        let found = value_and_slopes(&scene, 0.6, "b.x", "a.vx");
        assert_near(&found[..1], &[(4.0 - 0.12 * G) / (2.4 * G)], 1e-4, 0.0);
        assert_near(&found[1..], &[4.0 / (2.4 * G)], 0.01, 0.0);
    }
}

#[test]
fn a_ball_rolls_alike_wherever_its_body_has_its_origin() {
    for offset in [0.0, 0.01, 0.1] {
        let ball = format!(r#"<body pos="{offset} 0 0"><geom size="0.01"/><site name="centre"/></body>"#);
        let scene = scene(&format!(r#"<body name="b" pos="{} 0 0.01"><freejoint/>{ball}</body>"#, -offset), "");
        let summary = simulate(&with(scene, &[("b.vx", 0.5), ("b.wy", 50.0), ("b.vz", 50.0 * offset)]), 1.0);
        assert_near(
            &[summary.end.get("centre.vx").unwrap(), summary.end.get("centre.x").unwrap()],
            &[0.5; 2],
            1e-8,
            0.0,
        );
        assert_eq!(summary.impacts, 0);
    }
}

#[test]
fn a_compliant_bounce_has_the_same_gradient_wherever_in_a_step_it_begins() {
    // The force cannot pull, so the contact ends when it reaches zero. Only `c / sqrt(k)` matters.
    let rebound = (-0.1 / 0.99_f64.sqrt() * (PI - 2.0 * 0.1_f64.asin())).exp();
    for phase in 0..6 {
        let height = 0.15 + f64::from(phase) / 6e3;
        let softness = [("contact_stiffness", 1e4), ("contact_damping", 20.0), ("timestep", 1e-3), ("gravity.z", 0.0)];
        let scene = with(ball(&softness), &[("ball.z", height), ("ball.vz", -1.0)]);
        let found = value_and_slopes(&scene, 0.15, "ball.vz", "ball.vz,ball.z,contact_stiffness,contact_damping");
        assert_near(&found[..2], &[rebound, -rebound], 0.02, 0.0);
        assert!(found[2].abs() < 0.3);
        assert_near(&[2e4 * found[3]], &[-20.0 * found[4]], 0.1, 0.0);
    }
}

#[test]
fn a_weld_yields_to_the_floor_and_holds_again_once_it_can() {
    let block = r#"<body name="block" pos="0 0 0.12"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>"#;
    let weld = r#"<equality><weld body1="target" body2="block"/></equality>"#;
    let scene = scene(&format!(r#"<body name="target" mocap="true" pos="0 0 0.12"/>{block}"#), weld);
    let course = [(scene.quantities("target.z").unwrap().remove(0), vec![0.12, -0.2, -0.2, 0.3])];
    for (steps, height) in [(150, 0.1), (500, 0.3)] {
        let controls = Controls::new(&scene.model, [0.0, 0.2, 0.4, 0.6], course.clone()).unwrap();
        let summary = scene.simulate(&Run::steps(steps).controls(controls)).unwrap();
        assert_near(&[summary.end.get("block.z").unwrap()], &[height], 0.0, 1e-6);
        assert!(summary.warnings.iter().any(|warning| warning.contains("yielded")) && summary.max_penetration < 1e-6);
    }
}

#[test]
fn tumbling_bodies_overlap_little_and_gain_no_energy() {
    let is_wrong = |&seed: &u64| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut between = |low: f64, high: f64| random.random_range(low..high);
        let bodies = String::from_iter((0..3).map(|index| {
            let kind = ["capsule", "cylinder", "box", "ellipsoid"][between(0.0, 4.0) as usize];
            let ([a, b, c], mass) = ([(); 3].map(|()| between(0.015, 0.07)), 10_f64.powf(between(-1.0, 1.0)));
            let geom = format!(r#"<geom type="{kind}" size="{a} {b} {c}" mass="{mass}"/>"#);
            format!(
                r#"<body name="b{index}" pos="0.0{index} 0 {}"><freejoint/>{geom}</body>"#,
                0.3 + 0.5 * f64::from(index)
            )
        }));
        let mut scene =
            with(scene(&bodies, ""), &[("friction", between(0.0, 0.8)), ("restitution", between(0.0, 0.4))]);
        for (index, axis) in (0..3).flat_map(|index| ["x", "y", "z"].map(|axis| (index, axis))) {
            scene.set(&format!("b{index}.r{axis}"), between(-1.5, 1.5)).unwrap();
            scene.set(&format!("b{index}.w{axis}"), between(-9.0, 9.0)).unwrap();
        }
        let summary = scene.simulate(&Run::steps(750)).unwrap();
        summary.max_penetration > 1e-3 || summary.energy.max_rise > 2e-4 * summary.energy.initial
    };
    assert_eq!(Vec::from_iter((0..30).filter(is_wrong)), [0; 0]);
}

#[test]
fn a_start_is_faulted_for_what_it_breaks_in_that_unit() {
    let link = |name: &str, kind: &str| {
        format!(
            r#"<body pos="0 0 1"><joint name="{name}" type="{kind}" range="-1 1"/><geom size="0.1" contype="0" conaffinity="0"/></body>"#
        )
    };
    let bodies = link("elbow", "hinge") + &link("left", "slide") + &link("right", "slide");
    let scene = scene(
        &bodies,
        r#"<compiler angle="radian"/><equality><joint name="pair" joint1="left" joint2="right"/></equality>"#,
    );
    let said = warnings(&with(scene, &[("elbow.q", 1.25), ("left.q", 0.5)]), 1);
    assert!(said.contains("joint `elbow` starts 2.50e-1 rad past its limit") && !said.contains("overlap"), "{said}");
    assert!(said.contains("equality `pair` is off by 5.00e-1 m"), "{said}");
}

#[test]
fn deep_overlaps_and_untimed_impacts_are_warned_of() {
    let lid =
        r#"<geom type="box" size="1 1 0.1" pos="0 0 0.24"/><body pos="0 0 0.07"><freejoint/><geom size="0.1"/></body>"#;
    assert!(warnings(&scene(lid, ""), 5).contains("overlapped deeply"));
    let level = |index: usize| {
        free(Geom::cuboid(&format!("b{index}"), [0.2, 0.2, 0.01]), [0.0, 0.0, 0.01 + 0.02 * index as f64])
    };
    let tower = on_floor((0..30).map(level).chain([free(Geom::sphere("ball", 0.1), [0.0, 0.0, 0.701])]));
    assert!(warnings(&tower, 20).contains("without locating"));
}

#[test]
fn the_tolerance_and_the_budget_of_a_solve_can_be_set() {
    let sliding = |values: &[(&str, f64)]| {
        let (mut iterations, scene) = (0, with(block(&[("block.vx", 2.0), ("block.wz", 20.0)]), values));
        let summary = scene.simulate_with(&Run::steps(50), |sample| {
            iterations += sample.report().map_or(0, |report| report.iterations);
            Ok(())
        });
        (iterations, summary.unwrap())
    };
    let [(all, exact), (fewer, rough)] = [1e-10, 1e-4].map(|tolerance| sliding(&[("solver_tolerance", tolerance)]));
    assert!(fewer < all && rough.unconverged_steps == 0);
    assert_near(rough.end.state.qvel(), exact.end.state.qvel(), 0.0, 1e-2);
    assert!(sliding(&[("solver_iterations", 1.0)]).1.warnings[0].contains("solver_iterations"));
    assert!(block(&[]).set("solver_iterations", 2.5).is_err() && block(&[]).set("solver_tolerance", 0.0).is_err());
}
