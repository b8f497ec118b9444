//! Joints, tendons, equalities, actuators and fluids, against closed forms.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use stiction::{
    Activation, Actuator, Blueprint, Body, BodyId, Equality, Geom, GradientCheck, Inertial, Joint, Run, Scene, Site,
    Tendon, Tie, Transmission,
};

use crate::common::{G, assert_near, final_values, free, gradient, simulate, value_and_slopes, with};

/// The moment of inertia of a rotor (kg m²).
const INERTIA: f64 = 0.01;

const Y: [f64; 3] = [0.0, 1.0, 0.0];
const Z: [f64; 3] = [0.0, 0.0, 1.0];
/// The turn that lays a capsule along x.
const ALONG_X: [f64; 4] = [FRAC_1_SQRT_2, 0.0, FRAC_1_SQRT_2, 0.0];

fn hinge() -> Joint {
    Joint::hinge("j", Z)
}

fn on(joint: &str) -> Transmission {
    Transmission::Joint(joint.to_owned())
}

/// Balanced bodies of 1 kg, one on each joint, with a motor `m` on the joint `j`.
fn rotors(joints: impl IntoIterator<Item = Joint>) -> Blueprint {
    let mut blueprint = Blueprint::new();
    for joint in joints {
        blueprint.add(BodyId::WORLD, Body::new("").joint(joint).inertial(Inertial::new(1.0, [INERTIA; 3])));
    }
    blueprint.actuators.push(Actuator::motor("m", on("j")));
    blueprint
}

fn built(blueprint: Blueprint, values: &[(&str, f64)]) -> Scene {
    with(blueprint.build().unwrap(), values)
}

fn rotor(joint: Joint, values: &[(&str, f64)]) -> Scene {
    built(rotors([joint]), values)
}

/// A rotor with this actuator in place of its motor.
fn driven(actuator: Actuator, values: &[(&str, f64)]) -> Scene {
    let mut blueprint = rotors([hinge()]);
    blueprint.actuators = vec![actuator];
    built(blueprint, values)
}

/// A ball of 1 kg and radius 0.1 m named `bob`, with a site `end` at its centre, below a site `top` at the origin.
fn bob(depth: f64) -> Blueprint {
    let mut blueprint = Blueprint::new();
    blueprint.world().sites.push(Site::new("top", [0.0; 3]));
    blueprint.add(BodyId::WORLD, free(Geom::sphere("bob", 0.1), [0.0, 0.0, -depth]).site(Site::new("end", [0.0; 3])));
    blueprint
}

#[track_caller]
fn assert_checks(scene: &Scene, seconds: f64, of: &str, wrt: &str) {
    let (of, wrt) = (scene.quantities(of).unwrap(), scene.quantities(wrt).unwrap());
    let report = GradientCheck::new().scene(scene, &Run::seconds(scene, seconds).unwrap(), &of, &wrt).unwrap();
    assert!(report.passed && report.entries.iter().any(|entry| entry.derivative.abs() > 1e-3), "{report}");
}

#[test]
fn dry_friction_holds_then_yields_and_stops_a_coasting_joint() {
    let rough = |values| rotor(hinge().frictionloss(0.02), values);
    assert_near(&final_values(&rough(&[("m.u", 0.019)]), 60.0, "j.q"), &[0.0], 0.0, 1e-7);
    let slopes = value_and_slopes(&rough(&[("m.u", 0.05)]), 1.0, "j.q", "j.frictionloss,m.u");
    assert_near(&slopes, &[1.5, -50.0, 50.0], 1e-5, 0.0);
    assert_near(&final_values(&rough(&[("j.qd", -1.0)]), 1.0, "j.q,j.qd"), &[-0.25, 0.0], 0.0, 1e-7);
}

#[test]
fn limits_are_hard_at_both_ends_and_let_go() {
    for sign in [-1.0, 1.0] {
        let pressed = rotor(hinge().range([-0.5, 0.5]), &[("m.u", 5.0 * sign)]);
        assert_near(&final_values(&pressed, 1.0, "j.q,j.qd"), &[0.5 * sign, 0.0], 0.0, 1e-6);
        let released = with(simulate(&pressed, 1.0).end, &[("m.u", -0.01 * sign)]);
        assert_near(&final_values(&released, 1.0, "j.q"), &[0.0], 0.0, 1e-6);
    }
    let dropped = rotor(Joint::slide("j", Z).range([-0.3, 0.0]), &[]);
    assert_near(&final_values(&dropped, 1.0, "j.q,j.qd"), &[-0.3, 0.0], 0.0, 1e-6);
}

#[test]
fn a_ball_joint_stays_within_its_cone() {
    let mut blueprint = Blueprint::new();
    let limb = Body::new("limb").joint(Joint::ball("j").range([0.0, 0.6]));
    blueprint.add(BodyId::WORLD, limb.inertial(Inertial::new(1.0, [INERTIA; 3])));
    let pressed = built(blueprint, &[("limb.tx", 0.03), ("limb.ty", -0.04)]);
    assert_near(&final_values(&pressed, 1.5, "j.rx,j.ry,j.rz,j.wx,j.wy"), &[0.36, -0.48, 0.0, 0.0, 0.0], 0.0, 1e-6);

    let whirled = with(pressed, &[("j.wz", 3.0), ("j.wx", 1.0)]);
    let (angles, mut widest) = (whirled.quantities("j.rx,j.ry,j.rz").unwrap(), 0.0_f64);
    let summary = whirled.simulate_with(&Run::steps(1000), |sample| {
        widest = widest.max(sample.read(&angles)?.iter().map(|angle| angle * angle).sum::<f64>().sqrt());
        Ok(())
    });
    assert_eq!(summary.unwrap().unconverged_steps, 0);
    assert_near(&[widest], &[0.6], 0.0, 1e-4);
}

#[test]
fn damping_decays_exponentially_and_armature_slows_it() {
    let (damped, decay) = (rotor(hinge().damping(0.02), &[("j.qd", 1.0)]), f64::exp(-2.0));
    let slopes = value_and_slopes(&damped, 1.0, "j.qd", "j.damping,j.armature");
    assert_near(&slopes, &[decay, -100.0 * decay, 200.0 * decay], 1e-4, 0.0);
}

#[test]
fn a_spring_keeps_its_amplitude_and_a_stiff_one_stays_stable() {
    let soft = rotor(hinge().stiffness(1.0).spring_reference(0.1), &[("j.q", 0.4)]);
    assert_near(&final_values(&soft, 2.0, "j.q"), &[0.1 + 0.3 * f64::cos(20.0)], 0.0, 1e-3);
    let stiff = rotor(hinge().stiffness(1e7).damping(1.0), &[("j.q", 0.3)]);
    assert!(final_values(&stiff, 2.0, "j.q")[0].abs() <= 0.3);
}

#[test]
fn a_double_pendulum_keeps_its_energy() {
    let link = |name| {
        Body::new("").joint(Joint::hinge(name, Y)).geom(Geom::capsule("", 0.02, 0.25).pos([0.0, 0.0, -0.25]).mass(1.0))
    };
    let mut blueprint = Blueprint::new();
    let upper = blueprint.add(BodyId::WORLD, link("a"));
    blueprint.add(upper, link("b").pos([0.0, 0.0, -0.5]));
    let energy = simulate(&built(blueprint, &[("timestep", 0.001), ("a.q", 1.5), ("b.q", 0.5)]), 10.0).energy;
    assert_near(&[energy.last], &[energy.initial], 0.0, 0.02);
}

#[test]
fn a_rope_is_slack_then_taut() {
    let mut blueprint = bob(0.2);
    blueprint.tendons.push(Tendon::spatial("rope", &["top", "end"]).range([0.0, 1.0]));
    let scene = built(blueprint, &[]);
    assert_near(&final_values(&scene, 0.2, "bob.z"), &[-0.2 - G * 0.02], 0.0, 1e-6);
    assert_near(&final_values(&scene, 2.0, "bob.z,rope.length"), &[-1.0, 1.0], 0.0, 1e-6);
    assert_checks(&with(scene, &[("bob.vx", 0.7)]), 0.6, "bob.x,bob.vx", "bob.vx,bob.z,gravity.z");
}

#[test]
fn a_tendon_carries_a_spring_and_dry_friction() {
    let mut blueprint = bob(0.5);
    blueprint.tendons.push(Tendon::spatial("bungee", &["top", "end"]).stiffness(100.0).damping(20.0));
    assert_near(&final_values(&built(blueprint, &[]), 3.0, "bob.z"), &[-0.5 - G / 100.0], 0.0, 1e-6);

    let mut blueprint = rotors([hinge()]);
    blueprint.tendons.push(Tendon::fixed("belt", &[("j", 2.0)]).frictionloss(0.01));
    assert_near(&final_values(&built(blueprint.clone(), &[("m.u", 0.019)]), 1.0, "j.q"), &[0.0], 0.0, 1e-7);
    assert_near(&final_values(&built(blueprint, &[("m.u", 0.05)]), 1.0, "j.q"), &[1.5], 1e-5, 0.0);
}

#[test]
fn a_pinned_body_swings_as_a_pendulum() {
    let mut blueprint = bob(1.0);
    blueprint.equalities.push(Equality::new("pin", Tie::Connect(["bob".into(), "world".into()], Z)));
    let (scene, rate) = (built(blueprint, &[("bob.vx", 0.01), ("bob.wy", -0.01)]), (G / 1.004).sqrt());
    assert_near(&final_values(&scene, 2.5, "bob.x"), &[0.01 / rate * (2.5 * rate).sin()], 2e-3, 0.0);
    assert_checks(&scene, 0.2, "bob.vx,bob.wy", "bob.vx,bob.mass,bob.iyy,bob.fx");
}

#[test]
fn a_four_bar_does_not_drift() {
    // A crank of 0.1 m turns right round, and swings a rocker of 0.25 m, on a base of 0.4 m.
    let bar = |joint: &str, end: [f64; 3]| {
        let inertial = Inertial::new(0.5, [0.004; 3]).center(end.map(|x| 0.5 * x));
        Body::new(joint).joint(Joint::hinge(joint, Y)).inertial(inertial).site(Site::new(&format!("{joint}_end"), end))
    };
    let mut blueprint = Blueprint::new();
    let crank = blueprint.add(BodyId::WORLD, bar("crank", [0.0, 0.0, 0.1]));
    blueprint.add(crank, bar("coupler", [0.4, 0.0, 0.15]).pos([0.0, 0.0, 0.1]));
    blueprint.add(BodyId::WORLD, bar("rocker", [0.0, 0.0, 0.25]).pos([0.4, 0.0, 0.0]));
    blueprint.equalities.push(Equality::new("", Tie::ConnectSites(["coupler_end".into(), "rocker_end".into()])));
    blueprint.actuators.push(Actuator::velocity("m", on("crank"), 2.0));
    let scene = built(blueprint, &[("m.u", 3.0)]);

    let ends = scene.quantities("coupler_end.x,coupler_end.z,rocker_end.x,rocker_end.z").unwrap();
    let mut gaps = Vec::new();
    let summary = scene.simulate_with(&Run::steps(10_000), |sample| {
        let at = sample.read(&ends)?;
        gaps.push((at[0] - at[2]).hypot(at[1] - at[3]));
        Ok(())
    });
    let summary = summary.unwrap();
    assert!(summary.unconverged_steps == 0 && summary.end.get("crank.q").unwrap() > 16.0 * PI);
    let [early, late] = [&gaps[..5000], &gaps[5000..]].map(|half| half.iter().copied().fold(0.0, f64::max));
    assert!(early < 1e-5 && late < 1.1 * early + 1e-9, "the loop opens by {early:e} m and then {late:e} m");
}

#[test]
fn welded_bodies_move_as_one_body_of_their_shape() {
    let (mut welded, mut whole) = (Blueprint::new(), Blueprint::new());
    let [a, b] = [Geom::cuboid("a", [0.1, 0.05, 0.02]), Geom::sphere("b", 0.05)];
    welded.add(BodyId::WORLD, free(a.clone(), [0.0; 3]));
    welded.add(BodyId::WORLD, free(b.clone(), [0.3, 0.1, 0.0]));
    let tie = Tie::Weld { bodies: ["a".into(), "b".into()], anchor: [0.0; 3], pose: None };
    welded.equalities.push(Equality::new("weld", tie));
    whole.add(BodyId::WORLD, free(a, [0.0; 3]).geom(b.pos([0.3, 0.1, 0.0]).mass(1.0)));
    let twist = [("a.tx", 0.02), ("a.tz", 0.05), ("a.ty", -0.03)];
    let [welded, whole] = [welded, whole].map(|blueprint| built(blueprint, &twist));
    let expected = final_values(&whole, 1.0, "a.x,a.y,a.z,a.rx,a.ry,a.rz,a.rx,a.ry,a.rz");
    assert_near(&final_values(&welded, 1.0, "a.x,a.y,a.z,a.rx,a.ry,a.rz,b.rx,b.ry,b.rz"), &expected, 0.0, 1e-4);
    assert_checks(&welded, 0.1, "b.vy,b.wx", "a.tz,a.tx,b.mass");
}

#[test]
fn joint_and_tendon_equalities_act_as_gears() {
    let ratio = [0.0, 2.0, 0.0, 0.0, 0.0];
    for tie in [Tie::Joints("k".into(), Some("j".into()), ratio), Tie::Tendons("tk".into(), Some("tj".into()), ratio)] {
        let mut blueprint = rotors([hinge(), Joint::hinge("k", Z)]);
        blueprint.tendons = vec![Tendon::fixed("tj", &[("j", 3.0)]), Tendon::fixed("tk", &[("k", 3.0)])];
        blueprint.equalities.push(Equality::new("gears", tie));
        // The motor feels five times the inertia of one rotor.
        let scene = built(blueprint, &[("m.u", 0.1)]);
        assert_near(&final_values(&scene, 1.0, "j.q,k.q"), &[1.0, 2.0], 1e-5, 0.0);
        assert_near(&value_and_slopes(&scene, 1.0, "j.q", "m.u,k.armature"), &[1.0, 10.0, -80.0], 1e-5, 0.0);
    }
    let mut cam = rotors([hinge(), Joint::hinge("k", Z)]);
    cam.equalities.push(Equality::new("", Tie::Joints("k".into(), Some("j".into()), [0.0, 0.5, 1.0, 0.0, 0.0])));
    let [j, k] = final_values(&built(cam, &[("m.u", 0.02)]), 1.0, "j.q,k.q")[..] else { unreachable!() };
    assert!(j > 0.3 && (k - 0.5 * j - j * j).abs() < 1e-5, "{j} and {k}");
}

#[test]
fn a_motor_clamps_its_control_and_its_force_before_the_gear() {
    let motor = || Actuator::motor("m", on("j")).gear([3.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    for (actuator, force) in
        [(motor(), 0.05), (motor().ctrl_range([-1.0, 0.02]), 0.02), (motor().force_range([-0.01, 0.01]), 0.01)]
    {
        let scene = driven(actuator, &[("m.u", 0.05)]);
        assert_near(&final_values(&scene, 1.0, "j.qd,m.force"), &[3.0 * force / INERTIA, force], 1e-9, 0.0);
    }
    let limited = driven(motor().force_range([-0.01, 0.01]), &[("m.u", 0.05)]);
    let slopes = value_and_slopes(&limited, 1.0, "j.qd", "m.u,m.force_limit,m.gear");
    assert_near(&slopes, &[3.0, 0.0, 300.0, 1.0], 1e-9, 1e-12);
}

#[test]
fn servos_follow_their_closed_forms_and_are_stable_when_stiff() {
    // Critically damped, at 10 rad/s.
    let position = driven(Actuator::position("m", on("j"), 1.0, 0.2), &[("m.u", 0.5)]);
    assert_near(&final_values(&position, 0.3, "j.q"), &[0.5 * (1.0 - 4.0 * f64::exp(-3.0))], 1e-4, 0.0);
    let velocity = driven(Actuator::velocity("m", on("j"), 0.02), &[("m.u", 2.0)]);
    assert_near(&final_values(&velocity, 1.0, "j.qd"), &[2.0 * (1.0 - f64::exp(-2.0))], 1e-5, 0.0);
    let stiff = driven(Actuator::position("m", on("j"), 1e5, 100.0), &[("m.u", 0.5)]);
    assert_near(&final_values(&stiff, 1.0, "j.q"), &[0.5], 1e-6, 0.0);
    // A gain that falls with speed, as a DC motor's does, has the same law as the velocity servo.
    let affine = driven(Actuator::motor("m", on("j")).gain([0.02, 0.0, -0.01]), &[("m.u", 2.0)]);
    assert_near(&final_values(&affine, 1.0, "j.qd"), &[2.0 * (1.0 - f64::exp(-2.0))], 1e-5, 0.0);
}

#[test]
fn activations_integrate_and_filter_their_controls() {
    let with_dynamics = |activation| Actuator::motor("m", on("j")).activation(activation);
    let integrator = driven(with_dynamics(Activation::Integrator), &[("m.u", 0.02)]);
    assert_near(&final_values(&integrator, 1.0, "m.act,j.qd"), &[0.02, 1.0], 1e-5, 0.0);
    let capped = driven(with_dynamics(Activation::Integrator).act_range([0.0, 0.01]), &[("m.u", 0.02)]);
    assert_near(&final_values(&capped, 1.0, "m.act,j.qd"), &[0.01, 0.75], 1e-5, 0.0);
    let (filter, risen) = (driven(with_dynamics(Activation::Filter(0.5)), &[("m.u", 0.02)]), 1.0 - f64::exp(-2.0));
    assert_near(&final_values(&filter, 1.0, "m.act,j.qd"), &[0.02 * risen, 2.0 - risen], 1e-5, 0.0);
}

#[test]
fn actuators_pull_on_tendons_and_push_on_sites() {
    let mut blueprint = bob(1.0);
    blueprint.tendons.push(Tendon::spatial("rope", &["top", "end"]));
    blueprint.actuators = vec![
        Actuator::motor("winch", Transmission::Tendon("rope".into())),
        Actuator::motor("jet", Transmission::Site("end".into())).gear([0.0, 0.0, 2.0, 0.0, 0.0, 0.004]),
    ];
    let scene = built(blueprint, &[]);
    assert_near(&final_values(&with(scene.clone(), &[("winch.u", -G - 1.0)]), 1.0, "bob.z"), &[-0.5], 1e-9, 0.0);
    // Tipped over, the jet pushes along the world's x and spins the ball about its own z.
    let tipped = with(scene, &[("jet.u", 1.5), ("bob.ry", PI / 2.0)]);
    assert_near(&final_values(&tipped, 1.0, "bob.vx,bob.vz,bob.wz"), &[3.0, -G, 1.5], 1e-9, 0.0);
}

#[test]
fn a_grasp_holds_exactly_above_its_threshold() {
    let mut blueprint = Blueprint::new();
    for (name, x) in [("left", -0.009), ("right", 0.009)] {
        let pad = Body::new(name).pos([x, 0.0, 0.0]).joint(Joint::slide("", [1.0, 0.0, 0.0]));
        blueprint.add(BodyId::WORLD, pad.geom(Geom::cuboid("", [0.005, 0.05, 1.0]).mass(0.1)));
    }
    let rod = Body::new("rod").joint(Joint::free()).geom(Geom::capsule("rod", 0.004, 0.03).mass(0.045));
    blueprint.add(BodyId::WORLD, rod);
    for (squeeze, fall) in [(0.33, 0.0), (0.30, (G - 1.4 * 0.30 / 0.045) / 2.0)] {
        let scene = built(blueprint.clone(), &[("friction", 0.7), ("left.fx", squeeze), ("right.fx", -squeeze)]);
        assert_near(&final_values(&scene, 1.0, "rod.z"), &[-fall], 1e-4, 1e-7);
    }
}

#[test]
fn a_cantilever_bends_against_a_peg_then_snaps_past() {
    let mut blueprint = Blueprint::new();
    (blueprint.timestep, blueprint.gravity) = (0.001, [0.0; 3]);
    blueprint.world().geoms.push(Geom::capsule("peg", 0.005, 0.05).pos([0.25, 0.01, 0.0]));
    let base = Body::new("").joint(Joint::slide("base", Y)).inertial(Inertial::new(1e5, [1.0; 3]));
    let mut last = blueprint.add(BodyId::WORLD, base);
    for index in 0..15 {
        let (x, stiffness) = if index == 0 { (0.0, 0.5) } else { (0.02, 0.25) };
        let geom = Geom::capsule(&format!("link{index}"), 0.002, 0.01).pos([0.01, 0.0, 0.0]).quat(ALONG_X);
        let link = Body::new("").pos([x, 0.0, 0.0]).joint(Joint::hinge("", Z).stiffness(stiffness).damping(0.002));
        last = blueprint.add(last, link.geom(geom.mass(0.002).conaffinity(0)));
    }
    blueprint.body(last).sites.push(Site::new("tip", [0.02, 0.0, 0.0]));
    let mut scene = built(blueprint, &[("base.qd", 0.02), ("friction", 0.0)]);

    // The forces are those at the least spring energy of this chain, with its base at 0.1 m and then 0.14 m.
    for (seconds, force) in [(5.0, 0.0783), (2.0, 0.0935)] {
        scene = simulate(&scene, seconds).end;
        let total: f64 = (11..15).map(|index| scene.get(&format!("link{index}+peg.force")).unwrap()).sum();
        assert_near(&[total], &[force], 0.02, 0.0);
    }
    assert!(final_values(&scene, 0.7, "tip.y")[0] < 0.01 && final_values(&scene, 2.0, "tip.y")[0] > 0.01);
}

#[test]
fn a_cube_sinks_to_its_terminal_velocity_and_drifts_with_the_wind() {
    let mut blueprint = Blueprint::new();
    blueprint.add(BodyId::WORLD, free(Geom::cuboid("cube", [0.05; 3]), [0.0; 3]));
    let (mut water, mut syrup) = (blueprint.clone(), blueprint);
    // Drag on the face, with a coefficient of one.
    water.density = 1000.0;
    assert_near(&final_values(&built(water, &[]), 2.0, "cube.vz"), &[-(G / (0.5 * 1000.0 * 0.01)).sqrt()], 1e-6, 0.0);
    // Stokes's drag on a ball as wide as the cube.
    (syrup.viscosity, syrup.wind) = (20.0, [0.3, 0.0, 0.0]);
    let expected = [-G / (3.0 * PI * 20.0 * 0.1), 0.3];
    assert_near(&final_values(&built(syrup, &[]), 2.0, "cube.vz,cube.vx"), &expected, 1e-6, 0.0);
}

#[test]
fn gravity_compensation_carries_its_share_of_the_weight() {
    let mut blueprint = Blueprint::new();
    blueprint.add(BodyId::WORLD, free(Geom::sphere("balloon", 0.1), [1.0, 0.0, 0.0]).gravcomp(0.75));
    let arm = Body::new("").joint(Joint::hinge("j", Y)).inertial(Inertial::new(2.0, [0.1; 3]).center([0.3, 0.0, 0.0]));
    blueprint.add(BodyId::WORLD, arm.gravcomp(1.0));
    assert_near(&final_values(&built(blueprint, &[]), 1.0, "balloon.vz,j.q"), &[-0.25 * G, 0.0], 1e-9, 1e-12);
}

#[test]
fn a_zero_derivative_of_a_robot_is_explained() {
    let clamped = Actuator::motor("m", on("j")).ctrl_range([-1.0, 1.0]);
    for (scene, wrt, words) in [
        (rotor(hinge().frictionloss(0.02), &[("m.u", 0.01)]), "m.u", "is stuck"),
        (driven(clamped, &[("m.u", 2.0)]), "m.u", "range"),
        (rotor(hinge(), &[("m.u", 0.01)]), "m.force_limit", "never reached"),
    ] {
        let warnings = gradient(&scene, 0.1, "j.q", wrt).warnings;
        assert!(warnings.iter().any(|warning| warning.contains(words)), "{warnings:?}");
    }
}

#[test]
fn a_spatial_tendon_is_relaxed_where_the_springs_of_the_joints_are() {
    let scene = stiction::Scene::from_xml(
        r#"<mujoco><option gravity="0 0 0"/><worldbody><site name="wall"/>
        <body pos="1 0 0"><joint type="slide" axis="1 0 0" springref="0.5"/><geom size="0.1"/><site name="end"/></body>
        </worldbody><tendon><spatial stiffness="2"><site site="wall"/><site site="end"/></spatial></tendon></mujoco>"#,
    );
    assert_near(&scene.unwrap().smooth_force().to_vec(), &[1.0], 1e-12, 0.0);
}
