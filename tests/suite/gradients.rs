//! Derivatives against closed forms, the reasons for zeros, step Jacobians, and the gradient check itself.

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use ndarray::{Array2, array, concatenate};
use stiction::{CheckReport, Error, Geom, GradientCheck, Quantity, Run, Scene, Variable, Verdict};

use crate::common::*;

fn check(scene: &Scene, seconds: f64, of: &str, wrt: &str) -> CheckReport {
    let (of, wrt) = (scene.quantities(of).unwrap(), scene.quantities(wrt).unwrap());
    GradientCheck::new().scene(scene, &Run::seconds(scene, seconds).unwrap(), &of, &wrt).unwrap()
}

#[track_caller]
fn assert_passes(scene: &Scene, seconds: f64, of: &str, wrt: &str) {
    let report = check(scene, seconds, of, wrt);
    assert!(report.passed && report.max_error < 1e-5, "{report}");
}

/// Checks a claimed slope of a function of one variable.
fn check_slope(function: fn(f64) -> f64, at: Variable, claimed: f64) -> (bool, Verdict) {
    let report = GradientCheck::new().function(|x| vec![function(x[0])], &[at], &array![[claimed]]).unwrap();
    (report.passed, report.entries[0].verdict)
}

fn two_balls(a: [f64; 3], b: [f64; 3]) -> Scene {
    let balls = in_space([free(Geom::sphere("a", 0.1), a), free(Geom::sphere("b", 0.1), b)]);
    with(balls, &[("a.vx", 1.0), ("restitution", 1.0)])
}

fn spinning_block() -> Scene {
    block(&[("friction", 0.3), ("block.vx", 1.0), ("block.vy", 0.3), ("block.wz", 8.0)])
}

fn tossed_box() -> Scene {
    let start = [("block.z", 0.25), ("block.rx", 0.4), ("block.ry", 0.7), ("block.vx", 1.0), ("block.wy", 3.0)];
    with(block(&[("friction", 0.3), ("restitution", 0.5)]), &start)
}

#[test]
fn gradient_of_the_stopping_distance() {
    let distance = 4.0 / (2.0 * 0.5 * G);
    let got = value_and_slopes(&block(&[("friction", 0.5), ("block.vx", 2.0)]), 1.0, "block.x", "friction,block.vx");
    assert_near(&got, &[distance, -distance / 0.5, distance], 6e-3, 0.0);
}

#[test]
fn the_gradient_at_zero_friction_is_one_sided() {
    let scene = block(&[("friction", 0.0), ("block.vx", 1.0)]);
    assert_near(&value_and_slopes(&scene, 0.1, "block.vx", "friction"), &[1.0, -G * 0.1], 1e-5, 0.0);
    assert_passes(&scene, 0.1, "block.vx", "friction");
}

#[test]
fn a_skidding_ball_rolls_on_at_five_sevenths() {
    let got = value_and_slopes(&ball(&[("friction", 0.3), ("ball.vx", 2.0)]), 1.0, "ball.vx", "ball.vx,friction");
    assert_near(&got, &[10.0 / 7.0, 5.0 / 7.0, 0.0], 0.0, 1e-5);
}

#[test]
fn gradient_of_free_flight_by_force_mass_and_gravity() {
    // After 1 s from rest, z = z0 + (g + f / m) / 2.
    let scene = ball(&[("ball.z", 10.0), ("ball.mass", 2.0), ("ball.fz", 3.0)]);
    let got = value_and_slopes(&scene, 1.0, "ball.z", "ball.fz,ball.mass,gravity.z,ball.vz");
    assert_near(&got, &[10.0 + (1.5 - G) / 2.0, 0.25, -0.375, 0.5, 1.0], 1e-10, 0.0);
}

#[test]
fn gradient_through_a_bounce() {
    for height in [0.49, 0.4973, 0.5, 0.5061] {
        let (e, fall) = (0.8, f64::sqrt(2.0 * height / G));
        let rise = 0.4 - fall;
        let z = 0.1 + e * G * fall * rise - G * rise * rise / 2.0;
        let scene = ball(&[("ball.z", 0.1 + height), ("restitution", e)]);
        let got = value_and_slopes(&scene, 0.4, "ball.z", "ball.z,restitution");
        assert_near(&got, &[z, e * rise / fall - e + rise / fall, G * fall * rise], 1e-4, 0.0);
    }
}

#[test]
fn gradient_through_a_landing_with_no_bounce() {
    for height in [0.49, 0.5] {
        let scene = ball(&[("ball.z", 0.1 + height), ("ball.vx", 1.0), ("friction", 0.3)]);
        let got = value_and_slopes(&scene, 0.5, "ball.x", "ball.z");
        assert_near(&got[1..], &[2.0 / 7.0 / (2.0 * G * height).sqrt()], 1e-4, 0.0);
    }
}

#[test]
fn gradient_through_a_collision_of_two_balls() {
    let got = value_and_slopes(&two_balls([0.0; 3], [0.5213, 0.0, 0.0]), 1.0, "b.x", "a.x,b.x,a.vx,b.vx,a.radius");
    assert_near(&got, &[1.2, 1.0, 0.0, 1.0, 0.0, 1.0], 0.0, 1e-5);
}

#[test]
fn gradient_of_a_glancing_collision() {
    // b.vx = 1 - (a.y / 0.2)²
    let scene = with(two_balls([0.0, 0.1, 0.0], [0.5, 0.0, 0.0]), &[("friction", 0.0)]);
    assert_near(&value_and_slopes(&scene, 1.0, "b.vx", "a.y"), &[0.75, -5.0], 1e-4, 0.0);
}

#[test]
fn rotation_has_a_gradient_at_rest() {
    let brick = in_space([free(Geom::cuboid("brick", [0.02, 0.06, 0.1]), [0.0; 3])]);
    assert_near(&value_and_slopes(&brick, 1.0, "brick.rx", "brick.wx,brick.rx"), &[0.0, 1.0, 1.0], 0.0, 1e-9);
}

#[test]
fn sliding_with_spin_passes_the_check() {
    assert_passes(&spinning_block(), 0.2, "block.x,block.y,block.rz", "friction,block.vx,block.wz,block.hx,block.izz");
}

#[test]
fn a_bouncing_box_passes_the_check() {
    let wrt =
        "friction,restitution,block.z,block.ry,block.wy,block.mass,block.iyy,block.ixy,block.cx,block.hx,gravity.z";
    assert_passes(&tossed_box(), 0.25, "block.x,block.z,block.wy,energy", wrt);
}

#[test]
fn smoothing_gives_a_stuck_block_a_gradient() {
    let pushed = |smoothing| smoothed(block(&[("friction", 0.5), ("block.fx", 4.0)]), smoothing);
    let got = value_and_slopes(&pushed(1e-4), 0.5, "block.x", "friction");
    assert!(got[1] < -1e-4, "{got:?}");
    assert!(final_values(&pushed(1e-7), 0.5, "block.x")[0].abs() < got[0] / 10.0);
    assert_passes(&pushed(1e-4), 0.5, "block.x", "friction,block.fx");
}

#[test]
fn gradient_and_simulate_give_the_same_bits() {
    let scene = tossed_box();
    let names: Vec<String> = Quantity::whole_state(&scene.model).iter().map(Quantity::to_string).collect();
    let of = names.join(",") + ",energy";
    assert_eq!(bits(&gradient(&scene, 1.0, &of, "friction,block.rx").values), bits(&final_values(&scene, 1.0, &of)));
}

#[test]
fn dual_steps_have_the_values_of_plain_ones() {
    use num_dual::DualSVec64;
    use stiction::{Real, Workspace, perturb, step};

    let scene = tossed_box();
    let (mut params, mut state) = (scene.params.cast::<DualSVec64<2>>(), scene.state.cast());
    let seeds = (0..2).map(|lane| DualSVec64::from_re(0.0).derivative(lane));
    let amounts: Vec<_> = scene.quantities("friction,block.rx").unwrap().into_iter().zip(seeds).collect();
    perturb(&scene.model, &mut params, &mut state, &amounts).unwrap();
    let mut work = Workspace::new(&scene.model);
    for _ in 0..250 {
        step(&scene.model, &params, &mut state, &mut work).unwrap();
    }
    let values: Vec<f64> = state.qpos().iter().map(|x| x.value()).collect();
    assert_eq!(bits(&values), bits(simulate(&scene, 0.5).end.state.qpos()));
    let slopes: Vec<f64> = state.qpos()[0].eps.0.unwrap().iter().copied().collect();
    assert_near(&slopes, &value_and_slopes(&scene, 0.5, "block.x", "friction,block.rx")[1..], 1e-8, 0.0);
}

#[test]
fn a_derivative_does_not_depend_on_its_company() {
    let words = "x y z rx ry rz vx vy vz wx wy wz mass ixx iyy izz hx hy hz";
    let names: Vec<String> = words.split(' ').map(|word| format!("block.{word}")).collect();
    let slopes = |wrt: &str| gradient(&tossed_box(), 0.25, "block.x", wrt).derivatives.row(0).to_vec();
    let singly: Vec<f64> = names.iter().flat_map(|name| slopes(name)).collect();
    assert_near(&slopes(&names.join(",")), &singly, 1e-9, 1e-12);
}

#[test]
fn every_zero_comes_with_its_reason() {
    let sliding = || block(&[("friction", 0.3), ("block.vx", 1.0)]);
    let pushed = || block(&[("friction", 0.5), ("block.fx", 2.0)]);
    let flying = || ball(&[("ball.z", 5.0)]);
    let slippery = Scene::from_xml(
        r#"<mujoco><default><geom condim="1"/></default><worldbody><geom type="plane" size="1 1 1"/>
           <body name="ball" pos="0 0 0.1"><freejoint/><geom size="0.1"/></body></worldbody></mujoco>"#,
    );
    let cases = [
        (pushed(), "block.x", "friction", "the block is stuck; try --smoothing"),
        (pushed(), "block.x", "block.fx", "the block is stuck; try --smoothing"),
        (flying(), "ball.z", "friction", "touched nothing"),
        (flying(), "ball.z", "ball.radius", "touched nothing"),
        (flying(), "ball.z", "ball.mass", "cancels"),
        (flying(), "ball.z", "ball.vx", "no first-order effect"),
        (sliding(), "block.x", "restitution", "no impact happened"),
        (sliding(), "block.x", "contact_damping", "rigid"),
        (with(sliding(), &[("block.friction", 0.1), ("floor.friction", 0.2)]), "block.x", "block.friction", "masked"),
        (with(slippery.unwrap(), &[("ball.vx", 1.0)]), "ball.x", "friction", "condim"),
        (smoothed(with(sliding(), &[("friction", 0.0)]), 1e-4), "block.x", "friction", "vanishes at friction 0"),
        (ball(&[("ball.fx", 1.0)]), "ball.x", "friction", "no contact slipped"),
        (two_balls([0.0; 3], [5.0, 0.0, 0.0]), "b.x", "a.vx", "never touched"),
    ];
    for (scene, of, wrt, reason) in cases {
        let warnings = gradient(&scene, 0.2, of, wrt).warnings;
        let start = format!("{of} does not depend on {wrt}: ");
        assert!(warnings.iter().any(|it| it.starts_with(&start) && it.contains(reason)), "{reason}: {warnings:?}");
    }
    assert_eq!(gradient(&sliding(), 0.2, "block.x", "friction,block.vx").warnings, [""; 0]);
}

#[test]
fn nothing_is_differentiated_by_an_output_or_the_timestep() {
    let scene = ball(&[]);
    for name in ["energy", "timestep"] {
        let wrt = scene.quantities(name).unwrap();
        let outcome = scene.grad(&Run::steps(1), &scene.quantities("ball.z").unwrap(), &wrt);
        assert!(matches!(outcome, Err(Error::Input(text)) if text.contains(name)));
    }
}

#[test]
fn jacobians_of_free_flight_are_those_of_a_parabola() {
    let (scene, h) = (ball(&[("ball.z", 1.0), ("ball.rx", 0.7), ("ball.mass", 2.0)]), 0.002);
    let jacobians = scene.jacobians(&scene.quantities("ball.fz").unwrap()).unwrap();
    let expected = Array2::from_shape_fn((12, 12), |(i, j)| f64::from(i == j) + h * f64::from(i + 6 == j));
    assert_near(&Vec::from_iter(jacobians.by_state), &Vec::from_iter(expected), 0.0, 1e-12);
    let mut by_force = [0.0; 12];
    (by_force[2], by_force[8]) = (h * h / 4.0, h / 2.0);
    assert_near(&Vec::from_iter(jacobians.by_quantity), &by_force, 0.0, 1e-15);
    assert_eq!(jacobians.by_control.dim(), (12, 0));
    assert_eq!(jacobians.next, simulate(&scene, h).end.state);
}

#[test]
fn jacobians_through_an_impact_turn_on_the_right_like_differences() {
    let mut scene = tossed_box();
    while simulate(&scene, 0.002).impacts == 0 {
        scene = simulate(&scene, 0.002).end;
    }
    let jacobians = scene.jacobians(&scene.quantities("friction").unwrap()).unwrap();
    let orientation = |q: &[f64]| UnitQuaternion::new_normalize(Quaternion::new(q[3], q[4], q[5], q[6]));
    let next_state = |x: &[f64]| {
        let (q, v) = (scene.state.qpos(), scene.state.qvel());
        let turned = orientation(q) * UnitQuaternion::from_scaled_axis(Vector3::new(x[3], x[4], x[5]));
        let mut moved = with(scene.clone(), &[("friction", x[12])]);
        let qpos = [q[0] + x[0], q[1] + x[1], q[2] + x[2], turned.w, turned.i, turned.j, turned.k];
        moved.state.set_qpos(&scene.model, &qpos).unwrap();
        moved.state.set_qvel(&Vec::from_iter((0..6).map(|i| v[i] + x[6 + i]))).unwrap();
        let next = simulate(&moved, 0.002).end.state;
        let turn = (orientation(jacobians.next.qpos()).inverse() * orientation(next.qpos())).imag() * 2.0;
        [&next.qpos()[..3], turn.as_slice(), next.qvel()].concat()
    };
    let mut at = vec![Variable::new("state", 0.0); 12];
    at.push(Variable::new("friction", 0.3));
    let claimed = concatenate![ndarray::Axis(1), jacobians.by_state, jacobians.by_quantity];
    let report = GradientCheck::new().function(next_state, &at, &claimed).unwrap();
    assert!(report.passed, "{:?}", report.warnings);
}

#[test]
fn jacobians_multiply_to_the_gradient_of_a_run() {
    let (start, mut product) = (spinning_block(), Array2::eye(12));
    let mut scene = start.clone();
    for _ in 0..20 {
        let jacobians = scene.jacobians(&[]).unwrap();
        (product, scene.state) = (jacobians.by_state.dot(&product), jacobians.next);
    }
    let expected = value_and_slopes(&start, 0.04, "block.x", "block.vx,block.vy,block.wz");
    assert_near(&[product[(0, 6)], product[(0, 7)], product[(0, 11)]], &expected[1..], 1e-7, 1e-12);
}

#[test]
fn the_check_fails_when_it_is_fed_a_wrong_derivative() {
    let slide = |x: &[f64]| final_values(&block(&[("friction", x[0]), ("block.vx", 2.0)]), 0.2, "block.x");
    let right = gradient(&block(&[("friction", 0.3), ("block.vx", 2.0)]), 0.2, "block.x", "friction").derivatives;
    let check = |claimed| GradientCheck::new().function(slide, &[Variable::new("friction", 0.3)], &claimed).unwrap();
    assert!(check(right.clone()).passed);
    for factor in [1.001, 0.0, -1.0] {
        let report = check(&right * factor);
        assert_eq!((report.passed, report.entries[0].verdict), (false, Verdict::Wrong), "{report}");
        // The check takes the difference that is nearest to the claim, so it resolves only its own tolerance.
        let injected = (right[(0, 0)] * (factor - 1.0)).abs();
        assert_near(&[report.max_error], &[injected], 0.0, GradientCheck::DEFAULT_TOLERANCE);
    }
}

#[test]
fn the_check_fails_on_a_nan() {
    let at = || Variable::new("x", 1.0);
    assert_eq!(check_slope(f64::exp, at(), f64::NAN), (false, Verdict::NotFinite));
    assert_eq!(check_slope(|_| f64::NAN, at(), 0.0), (false, Verdict::NotFinite));
    assert_eq!(check_slope(|x| if x == 1.0 { f64::NAN } else { x }, at(), 1.0), (false, Verdict::NotFinite));
    // A good entry after a bad one must not hide it.
    let report = GradientCheck::new().function(|x| vec![x[0]; 2], &[at()], &array![[f64::NAN], [1.0]]).unwrap();
    assert!(!report.passed && report.max_error.is_nan());
}

#[test]
fn the_check_tells_a_kink_and_a_jump_from_a_wrong_derivative() {
    let (bent, at): (fn(f64) -> f64, _) = (|x| x.abs() + x.exp(), || Variable::new("x", 0.0));
    for (claimed, passes) in [(0.0, false), (0.5, false), (1.0, true), (2.0, false)] {
        let (passed, Verdict::Kink { below, above, .. }) = check_slope(bent, at(), claimed) else {
            panic!("{claimed}")
        };
        assert_eq!(passed, passes);
        assert_near(&[below, above], &[0.0, 2.0], 0.0, 1e-6);
    }
    assert_eq!(check_slope(bent, at(), 2.01), (false, Verdict::Wrong));
    assert_eq!(check_slope(|x| (50.0 * x).exp(), at(), 50.01), (false, Verdict::Wrong));
    assert_eq!(check_slope(bent, Variable::new("x", 1e-5), 1.0 + 1e-5f64.exp()), (true, Verdict::Agrees));
    assert_eq!(check_slope(|x| x + x.floor(), at(), 1.0), (false, Verdict::Jump));
    assert_eq!(check_slope(|x| x + x.floor(), at(), 3.0), (false, Verdict::Wrong));
}

#[test]
fn the_check_does_not_blame_a_derivative_for_noisy_differences() {
    let (noisy, at): (fn(f64) -> f64, _) = (|x| x + 4e-8 * (2e13 * x).sin(), || Variable::new("x", 0.7));
    assert_eq!(check_slope(noisy, at(), 1.0), (false, Verdict::Inconclusive));
    let faint: fn(f64) -> f64 = |x| x + 1e-10 * (1e13 * x).sin();
    assert_eq!(check_slope(faint, at(), 1.0), (true, Verdict::Agrees));
    assert_eq!(check_slope(faint, at(), 1.001), (false, Verdict::Wrong));
    // Beside a jump only one side has a slope, and here it swings by a hundredth from one size of step to the next.
    let beside_a_jump: fn(f64) -> f64 = |x| match x {
        ..0.0 => -1.0,
        0.0 => 0.0,
        _ => x * (1.0 + 0.01 * (std::f64::consts::PI * x.log10()).cos()),
    };
    for (claimed, verdict) in [(1.0, Verdict::Jump), (1.05, Verdict::Inconclusive), (1.5, Verdict::Wrong)] {
        assert_eq!(check_slope(beside_a_jump, Variable::new("x", 0.0), claimed), (false, verdict));
    }
}

#[test]
fn the_check_stays_within_bounds() {
    let guarded: fn(f64) -> f64 = |x| {
        assert!((0.0..=1.0).contains(&x));
        (3.0 * x).exp()
    };
    for x in [0.0, 1e-12, 1.0] {
        let at = || Variable::new("x", x).bounds(0.0, 1.0);
        assert_eq!(check_slope(guarded, at(), 3.0 * guarded(x)), (true, Verdict::Agrees));
        assert_eq!(check_slope(guarded, at(), 3.001 * guarded(x)), (false, Verdict::Wrong));
    }
    assert_passes(&ball(&[("ball.z", 0.6), ("restitution", 1.0)]), 0.4, "ball.z", "restitution");
}

#[test]
fn the_check_refuses_a_derivative_of_the_wrong_shape() {
    let outcome = GradientCheck::new().function(<[f64]>::to_vec, &[Variable::new("x", 0.0)], &array![[1.0, 0.0]]);
    assert!(matches!(outcome, Err(Error::Input(text)) if text.contains("1 by 2")));
}
