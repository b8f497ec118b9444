//! Friction by speed, direction and load, rounded edges and the other laws of joints, against closed forms.

use nalgebra::{Rotation3, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Geom, GradientCheck, Mode, Run, Scene};

use crate::common::{G, assert_near, block, final_values, free, on_floor, simulate, smoothed, value_and_slopes, with};

const STICKY: [(&str, f64); 3] = [("friction", 0.3), ("static_friction", 0.5), ("stribeck_speed", 0.05)];

/// A hinge `j` of inertia 0.01 that gravity does not turn. `joint` has more of its attributes, and `rest` more sections.
pub fn rotor(joint: &str, rest: &str) -> Scene {
    Scene::from_xml(&rotor_xml(joint, rest)).unwrap()
}

pub fn rotor_xml(joint: &str, rest: &str) -> String {
    format!(
        r#"<mujoco><compiler angle="radian"/><worldbody><body name="rotor"><joint name="j" {joint}/>
        <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/><site name="tip" pos="1 0 0"/></body></worldbody>
        {rest}</mujoco>"#
    )
}

fn speed_after_a_second(values: &[(&str, f64)]) -> f64 {
    final_values(&with(rotor("", ""), values), 1.0, "j.qd")[0]
}

#[test]
fn a_block_between_its_two_angles_rests_or_slides_on() {
    let (sin, cos) = 22_f64.to_radians().sin_cos();
    let slope = with(block(&STICKY), &[("gravity.x", G * sin), ("gravity.z", -G * cos)]);
    assert_near(&final_values(&slope, 2.0, "block.x"), &[0.0], 0.0, 1e-9);
    let sliding = with(slope, &[("block.vx", 0.5)]);
    assert_near(&final_values(&sliding, 1.0, "block.vx"), &[0.5 + G * (sin - 0.3 * cos)], 1e-5, 0.0);
}

#[test]
fn a_push_breaks_loose_at_the_static_value() {
    let moved = |share: f64| final_values(&with(block(&STICKY), &[("block.fx", share * 0.5 * G)]), 0.5, "block.x")[0];
    assert!(moved(0.999).abs() < 1e-9 && moved(1.01) > 1e-2);
}

#[test]
fn the_stopping_distance_and_its_gradient_follow_the_curve() {
    let scene = with(block(&STICKY), &[("viscous_friction", 0.4), ("block.vx", 0.1), ("timestep", 2e-4)]);
    let integral = |f: &dyn Fn(f64, f64, f64) -> f64| {
        let speeds = (0..10_000).map(|i| (f64::from(i) + 0.5) * 1e-5);
        let curve = |v: f64| (-(v / 0.05).powi(2)).exp();
        speeds.map(|v| f(v, curve(v), 0.3 + 0.2 * curve(v) + 0.4 * v) * 1e-5 / G).sum::<f64>()
    };
    let expected = [
        integral(&|v, _, mu| v / mu),
        integral(&|v, curve, mu| -v * curve / (mu * mu)),
        integral(&|v, _, mu| -(v / mu).powi(2)),
    ];
    let (of, wrt) =
        (scene.quantities("block.x").unwrap(), scene.quantities("static_friction,viscous_friction").unwrap());
    for mode in [Mode::Forward, Mode::Reverse] {
        let got = scene.grad_in(mode, &Run::seconds(&scene, 0.1).unwrap(), &of, &wrt).unwrap();
        assert!(got.fast_steps > 490);
        assert_near(&Vec::from_iter(got.values.into_iter().chain(got.derivatives)), &expected, 0.03, 0.0);
    }
}

#[test]
fn a_skate_slides_with_the_most_dissipation_that_its_ellipse_allows() {
    for (heading, way) in [(0.0, 0.0), (0.5, 0.0), (0.5, std::f64::consts::FRAC_PI_2), (-1.0, 0.7)] {
        let skate = on_floor([free(Geom::cuboid("s", [0.2, 0.1, 1e-4]), [0.0, 0.0, 1e-4])]);
        let turn = Rotation3::from_axis_angle(&Vector3::z_axis(), heading);
        let (own, h) = (Vector3::new(f64::cos(way), f64::sin(way), 0.0) * 2.0, 1e-5);
        let start = [("s.rz", heading), ("s.vx", (turn * own).x), ("s.vy", (turn * own).y), ("timestep", h)];
        let scene = with(with(skate, &[("friction", 0.1), ("s.cross_friction", 0.6)]), &start);
        let force = Vector3::new(0.01 * own.x, 0.36 * own.y, 0.0) * (-G / (0.1 * own.x).hypot(0.6 * own.y));
        assert_near(
            &final_values(&scene, 3.0 * h, "floor+s.fx,floor+s.fy"),
            &(turn * force).as_slice()[..2],
            0.0,
            1e-3,
        );
    }
}

#[test]
fn a_pair_gives_its_second_coefficient() {
    let scene = Scene::from_xml(
        r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/><body name="s" pos="0 0 0.005"><freejoint/>
        <geom name="s" type="box" size="0.2 0.1 0.005"/></body></worldbody>
        <contact><pair geom1="floor" geom2="s" friction="0.1 0.6"/></contact></mujoco>"#,
    )
    .unwrap();
    assert!(scene.warnings.is_empty());
    for (speed, mu) in [("s.vx", 0.1), ("s.vy", 0.6)] {
        assert_near(&final_values(&with(scene.clone(), &[(speed, 2.0)]), 0.2, speed), &[2.0 - 0.2 * mu * G], 0.0, 1e-5);
    }
}

#[test]
fn a_rounded_shape_is_its_core_grown_by_the_radius() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let shapes = [r#"type="box" size="0.1 0.2 0.3""#, r#"type="mesh" mesh="box""#, r#"type="cylinder" size="0.1 0.3""#];
    for (index, shape) in shapes.iter().enumerate() {
        let scene = Scene::from_xml(&format!(
            r#"<mujoco><asset><mesh name="box" scale="0.1 0.2 0.3"
              vertex="1 1 1  1 1 -1  1 -1 1  1 -1 -1  -1 1 1  -1 1 -1  -1 -1 1  -1 -1 -1"/></asset>
            <worldbody><geom name="floor" type="plane" size="1 1 1" pos="0 0 -1"/><geom name="ball" size="0.1" pos="0 0 1"/>
            <body name="b"><freejoint/><geom name="b" {shape}/></body></worldbody></mujoco>"#
        ))
        .unwrap();
        for _ in 0..50 {
            let (turn, r) = (Vector3::from_fn(|_, _| random.random_range(-1.5..1.5)), random.random_range(0.001..0.09));
            let scene = with(scene.clone(), &[("b.rx", turn.x), ("b.ry", turn.y), ("b.rz", turn.z), ("b.rounding", r)]);
            let up = (Rotation3::new(turn).inverse() * Vector3::z()).abs();
            let (up, core) = match index {
                2 => (Vector3::new(up.xy().norm(), 0.0, up.z), Vector3::new(0.1 - r, 0.0, 0.3 - r)),
                _ => (up, Vector3::new(0.1, 0.2, 0.3).add_scalar(-r)),
            };
            let expected =
                [1.0 - up.dot(&core) - r, up.sum() - 1.0, (up - core).sup(&Vector3::zeros()).norm() - r - 0.1];
            let mut got = value_and_slopes(&scene, 0.0, "floor+b.distance", "b.rounding");
            got.push(scene.get("ball+b.distance").unwrap());
            assert_near(&got, &expected, 0.0, 1e-6);
        }
    }
}

#[test]
fn a_joint_holds_to_its_static_friction_and_runs_at_its_kinetic() {
    let law = [("j.frictionloss", 0.02), ("j.static_frictionloss", 0.04), ("j.tau", 0.039)];
    assert_near(&final_values(&with(rotor("", ""), &law), 2.0, "j.q"), &[0.0], 0.0, 1e-9);
    assert_near(&[speed_after_a_second(&[&law[..], &[("j.qd", 1.0)]].concat())], &[2.9], 1e-6, 0.0);
}

#[test]
fn a_joint_differs_by_direction_and_drags_by_the_square() {
    let driven =
        |tau| speed_after_a_second(&[("j.frictionloss", 0.02), ("j.reverse_frictionloss", 0.03), ("j.tau", tau)]);
    assert_near(&[0.05, -0.05, -0.025].map(driven), &[3.0, -2.0, 0.0], 0.0, 1e-6);
    let damped = |speed| speed_after_a_second(&[("j.reverse_damping", 0.02), ("j.qd", speed)]);
    assert_near(&[-1.0, 1.0].map(damped), &[-f64::exp(-2.0), 1.0], 1e-4, 0.0);
    let dragged = with(rotor(r#"damping="0 0.002""#, ""), &[("j.qd", -5.0)]);
    assert_near(&value_and_slopes(&dragged, 1.0, "j.qd", "j.drag"), &[-2.5, 625.0], 1e-4, 0.0);
}

#[test]
fn a_cubic_spring_keeps_its_energy() {
    let scene = with(rotor(r#"stiffness="0.1 0.05 0.8""#, ""), &[("j.q", 1.0)]);
    let energy = 0.1 / 2.0 + 0.05 / 3.0 + 0.8 / 4.0;
    assert!(scene.warnings.is_empty());
    assert_near(&[scene.get("energy").unwrap(), final_values(&scene, 1.0, "energy")[0]], &[energy; 2], 1e-3, 0.0);
}

#[test]
fn a_geared_lift_holds_within_its_load_friction() {
    let lift = Scene::from_xml(
        r#"<mujoco><worldbody><body><joint name="j" type="slide" armature="5"/><geom size="0.1" mass="2"/></body>
        </worldbody></mujoco>"#,
    )
    .unwrap();
    // While it slides, `tau - 5 a = (1 ± 0.3) 2 (g + a)`.
    for (share, factor) in [(1.5, 1.3), (1.29, 1.29), (0.71, 0.71), (0.5, 0.7)] {
        let scene = with(lift.clone(), &[("j.load_friction", 0.3), ("j.tau", share * 2.0 * G)]);
        assert_near(
            &final_values(&scene, 1.0, "j.qd"),
            &[2.0 * G * (share - factor) / (5.0 + 2.0 * factor)],
            1e-6,
            1e-9,
        );
    }
}

#[test]
fn limits_references_and_orientations_have_their_gradients() {
    let limited = with(rotor(r#"range="-0.04 0.04""#, ""), &[("j.tau", 0.1)]);
    assert_near(&value_and_slopes(&limited, 1.0, "j.q", "j.upper,j.lower"), &[0.04, 1.0, 0.0], 0.0, 1e-6);
    let turned = with(rotor("", ""), &[("j.q", 0.5), ("j.ref", 0.2), ("rotor.prz", 0.1)]);
    assert_near(
        &value_and_slopes(&turned, 0.1, "tip.y", "j.ref,rotor.prz"),
        &[0.4_f64.sin(), -0.4_f64.cos(), 0.4_f64.cos()],
        1e-9,
        0.0,
    );
}

#[test]
fn a_filter_and_a_tendon_have_their_gradients() {
    let filter = rotor("", r#"<actuator><general name="m" joint="j" dyntype="filter" dynprm="1"/></actuator>"#);
    let filter = with(filter, &[("m.time_constant", 0.2), ("m.u", 1.0)]);
    assert_near(
        &value_and_slopes(&filter, 0.2, "m.act", "m.time_constant"),
        &[1.0 - f64::exp(-1.0), -5.0 * f64::exp(-1.0)],
        1e-9,
        0.0,
    );
    let sprung = rotor(
        "",
        r#"<tendon><fixed name="t" stiffness="1" damping="0.05"><joint joint="j" coef="2"/></fixed></tendon>"#,
    );
    let sprung = with(sprung, &[("t.stiffness", 2.0), ("t.rest_length", 0.4), ("j.tau", 0.8)]);
    assert_near(&value_and_slopes(&sprung, 3.0, "j.q", "t.rest_length,t.stiffness"), &[0.3, 0.5, -0.05], 1e-6, 0.0);
}

#[test]
fn a_dc_motor_nears_its_idle_speed_with_its_rotor() {
    let motor = r#"<actuator><dcmotor name="m" joint="j" gear="2" nominal="12 0.6 100" armature="0.0025" damping="0.001"/></actuator>"#;
    let scene = with(rotor("", motor), &[("m.u", 12.0)]);
    assert!(scene.warnings.is_empty(), "{:?}", scene.warnings);
    let (torque, damping, inertia) = (2.0 * 0.6, 4.0 * (0.006 + 0.001), 0.02);
    assert_near(
        &final_values(&scene, 1.0, "j.qd"),
        &[torque / damping * (1.0 - f64::exp(-damping / inertia))],
        1e-5,
        0.0,
    );
    let lagging = rotor("", &motor.replace("gear", r#"inductance="0.1" delay="0.1" gear"#));
    assert!(["inductance", "delay"].iter().all(|word| lagging.warnings.iter().any(|own| own.contains(word))));
}

#[test]
fn smoothing_gives_a_stuck_body_a_slope_by_its_static_friction() {
    let rich =
        [("block.fx", 0.45 * G), ("block.fy", 0.1 * G), ("block.cross_friction", 0.4), ("block.rounding", 0.005)];
    let scene = smoothed(with(block(&STICKY), &rich), 1e-5);
    let (of, wrt) =
        (scene.quantities("block.x").unwrap(), scene.quantities("static_friction,block.cross_friction").unwrap());
    let report = GradientCheck::new().scene(&scene, &Run::steps(20), &of, &wrt).unwrap();
    assert!(report.passed && report.entries[0].derivative < 0.0, "{report:?}");
    assert!(simulate(&scene, 0.04).end.get("block.x").unwrap() > 0.0);
}

#[test]
fn values_that_cannot_go_together_are_refused() {
    let refusal = |mut scene: Scene, name: &str, value: f64| scene.set(name, value).unwrap_err().to_string();
    assert!(refusal(block(&STICKY), "static_friction", 0.2).contains("below `friction`"));
    assert!(refusal(block(&STICKY), "friction", 0.6).contains("below `friction`"));
    assert!(refusal(block(&[]), "block.rounding", 0.03).contains("larger than the shape"));
    assert!(refusal(rotor(r#"frictionloss="1""#, ""), "j.static_frictionloss", 0.5).contains("below `j.frictionloss`"));
    assert!(refusal(rotor(r#"range="0 1""#, ""), "j.lower", 2.0).contains("above `j.upper`"));
    assert!(refusal(rotor("", ""), "knee*.damping", 1.0).contains("matches nothing"));
}
