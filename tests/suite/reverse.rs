//! Reverse mode against forward mode, step Jacobians and closed forms.

use ndarray::Array1;
use stiction::{Controls, Error, Gradient, Mode, Quantity, Run, Scene, Term};

use crate::common::*;

/// An arm with a motor, a limit and a ball joint, which shoves a box. It is sprung vertically, since
/// a rigid one that stuck to the box would leave the load on the floor indeterminate.
const ARM: &str = r#"<mujoco><worldbody>
  <geom name="floor" type="plane" size="1 1 1"/>
  <body name="box" pos="0.2 0.01 0.05"><freejoint/><geom name="box" type="box" size=".05 .06 .05" mass="0.3"/></body>
  <body name="ram" pos="0.08 0 0.04">
    <joint name="slide" type="slide" axis="1 0 0" damping="1" range="-0.1 0.12"/><geom size="0.03" mass="1"/>
    <joint name="lift" type="slide" axis="0 0 1" stiffness="5000" damping="20"/>
    <body name="bob" pos="0 0 0.4">
      <joint name="swivel" type="ball" damping="0.01"/><geom pos="0.03 0.05 -0.1" size="0.02" mass="0.2"/>
    </body>
  </body>
</worldbody><actuator><motor name="motor" joint="slide"/></actuator></mujoco>"#;

/// A mocap paddle that pushes a ball, beside a pendulum whose motor has an activation.
const PADDLE: &str = r#"<mujoco><worldbody>
  <geom name="floor" type="plane" size="1 1 1"/>
  <body name="paddle" mocap="true" pos="-0.08 0 0.06"><geom type="box" size=".01 .2 .05"/></body>
  <body name="ball" pos="0 0.02 0.05"><freejoint/><geom size="0.05" mass="0.2"/></body>
  <body pos="0 1 1"><joint name="hinge" axis="0 1 0"/><geom pos="0 0 -0.3" size="0.05" mass="1"/></body>
</worldbody><actuator><general name="lag" joint="hinge" dyntype="filter" dynprm="0.05"/></actuator></mujoco>"#;

const DOUBLE_PENDULUM: &str = r#"<mujoco><worldbody>
  <body><joint name="upper" axis="0 1 0"/><geom pos="0 0 -0.1" size="0.01" mass="1"/>
    <body pos="0 0 -0.1"><joint name="lower" axis="0 1 0"/><geom pos="0 0 -0.1" size="0.01" mass="1"/></body>
  </body>
</worldbody></mujoco>"#;

fn load(xml: &str, values: &[(&str, f64)]) -> Scene {
    with(Scene::from_xml(xml).unwrap(), values)
}

fn named(scene: &Scene, name: &str) -> Quantity {
    Quantity::parse(&scene.model, name).unwrap()
}

fn driven(scene: &Scene, steps: usize, times: &[f64], columns: &[(&str, &[f64])]) -> Run {
    let columns = columns.iter().map(|(name, values)| (named(scene, name), values.to_vec()));
    Run::steps(steps).controls(Controls::new(&scene.model, times.to_vec(), columns).unwrap())
}

fn in_mode(mode: Mode, scene: &Scene, run: &Run, of: &str, wrt: &str) -> Gradient {
    scene.grad_in(mode, run, &scene.quantities(of).unwrap(), &scene.quantities(wrt).unwrap()).unwrap()
}

fn list<'a>(values: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
    values.into_iter().copied().collect()
}

/// Requires both modes to agree, and each of `wrt` to have some effect.
#[track_caller]
fn assert_modes_agree(scene: &Scene, run: &Run, of: &str, wrt: &str) {
    let [forward, reverse] = [Mode::Forward, Mode::Reverse].map(|mode| in_mode(mode, scene, run, of, wrt));
    assert_eq!(bits(&forward.values), bits(&reverse.values));
    assert_near(&list(&reverse.derivatives), &list(&forward.derivatives), 1e-7, 1e-9);
    let columns = forward.derivatives.columns().into_iter();
    assert!(columns.into_iter().all(|column| column.iter().any(|x| x.abs() > 1e-6)), "{}", forward.derivatives);
}

#[test]
fn modes_agree_on_an_arm_that_shoves_a_box() {
    let scene = load(ARM, &[("motor.u", 6.0), ("friction", 0.3)]);
    let run = driven(&scene, 200, &[0.051, 0.2], &[("motor.u", &[4.0, 7.0]), ("box.fy", &[0.1, -0.1])]);
    let (of, state) = ("box.x,box.rz,swivel.rx", "box.x,box.rz,slide.qd,swivel.ry,motor.u,box.fy,slide.tau,bob.tx");
    assert_modes_agree(&scene, &run, of, state);
    assert_modes_agree(&scene, &run, of, &format!("{state},friction,box.mass,box.hx,slide.damping,motor.gear"));
}

#[test]
fn modes_agree_through_frictional_bounces() {
    let start = [("ball.z", 0.6), ("ball.vx", 2.0), ("ball.wy", -15.0), ("restitution", 0.7), ("friction", 0.1)];
    for smoothing in [0.0, 1e-4] {
        let scene = smoothed(ball(&start), smoothing);
        assert_modes_agree(&scene, &Run::steps(500), "ball.x,energy", "ball.z,restitution,friction,ball.radius");
        assert_modes_agree(&scene, &Run::steps(500), "ball.x,ball.z", "ball.z,ball.vx,ball.fz");
    }
}

#[test]
fn modes_agree_on_mocap_bodies_and_activations() {
    let scene = load(PADDLE, &[("lag.u", 1.0), ("friction", 0.3)]);
    let (of, wrt) = ("ball.x,ball.y,hinge.q", "paddle.x,paddle.vx,paddle.rz,paddle.wz,lag.u,lag.act,ball.x");
    let course = [("paddle.x", &[-0.08, 0.05][..]), ("paddle.rz", &[0.0, 0.2])];
    assert_modes_agree(&scene, &driven(&scene, 150, &[0.0, 0.4], &course), of, wrt);
    assert_modes_agree(&scene, &driven(&scene, 150, &[0.011], &[("paddle.vx", &[0.3])]), of, wrt);
    assert_modes_agree(&with(scene, &[("paddle.vx", 0.3)]), &Run::steps(150), of, wrt);
}

#[test]
fn a_cost_over_several_steps_is_the_sum_of_its_terms() {
    let scene = load(ARM, &[("motor.u", 6.0), ("friction", 0.3), ("box.fz", 0.2)]);
    let terms = [
        (150, "box.x", 2.0),
        (0, "slide.q", 0.5),
        (120, "box+floor.force", 0.1),
        (120, "box+floor.fx", -0.3),
        (40, "kinetic_energy", 1.0),
        (70, "motor.force", 0.01),
        (150, "motor.u", 0.02),
    ];
    let cost = terms.map(|(step, of, weight)| Term::new(step, named(&scene, of), weight));
    for wrt in ["slide.q,box.fz,motor.u", "friction,box.mass,motor.gear"] {
        let got = scene.reverse(&Run::steps(160), &cost, &scene.quantities(wrt).unwrap()).unwrap();
        let (mut value, mut slopes) = (0.0, Array1::zeros(3));
        for (step, of, weight) in terms {
            let part = in_mode(Mode::Forward, &scene, &Run::steps(step), of, wrt);
            value += weight * part.values[0];
            slopes.scaled_add(weight, &part.derivatives.row(0));
        }
        assert_near(&[got.value], &[value], 1e-12, 0.0);
        assert_near(&list(&got.by_quantity), &list(&slopes), 1e-7, 1e-10);
    }
}

#[test]
fn a_sweep_is_the_product_of_the_jacobians() {
    let (start, steps) = (load(ARM, &[("motor.u", 6.0), ("friction", 0.3), ("swivel.rx", 0.4)]), 150);
    let got = start.reverse(&Run::steps(steps), &[Term::new(steps, named(&start, "box.x"), 1.0)], &[]).unwrap();
    let (mut scene, mut jacobians) = (start, Vec::new());
    for _ in 0..steps {
        let step = scene.jacobians(&[]).unwrap();
        scene.state = step.next.clone();
        jacobians.push(step);
    }
    let mut covector = Array1::zeros(got.by_state.len());
    covector[0] = 1.0;
    for (step, by_control) in jacobians.iter().zip(got.by_control.outer_iter()).rev() {
        assert_near(&list(by_control), &list(&covector.dot(&step.by_control)), 1e-6, 1e-10);
        covector = covector.dot(&step.by_state);
    }
    assert_near(&list(&got.by_state), &list(&covector), 1e-6, 1e-8);
    assert!(got.by_control.sum() > 1e-3);
}

#[test]
fn a_long_rest_does_not_change_the_gradient() {
    // Long enough to be checkpointed.
    let scene = block(&[("friction", 0.5), ("block.vx", 2.0)]);
    let (got, distance) = (in_mode(Mode::Reverse, &scene, &Run::steps(50_000), "block.x", "friction"), 4.0 / G);
    assert_near(&[got.values[0], got.derivatives[(0, 0)]], &[distance, -distance / 0.5], 6e-3, 0.0);
    assert_eq!(got.warnings, [""; 0]);
}

#[test]
fn chaos_is_warned_of_and_calm_motion_is_not() {
    let explosion = |mode, scene: &Scene, run: &Run, of, wrt| {
        let warnings = in_mode(mode, scene, run, of, wrt).warnings;
        let (_, rest) = warnings.iter().find_map(|text| text.split_once("growth began at about step "))?;
        rest.split(' ').next()?.parse::<usize>().ok()
    };
    let hanging = load(DOUBLE_PENDULUM, &[("upper.q", 0.05)]);
    let kicked = driven(&hanging, 8000, &[6.0, 6.05], &[("upper.tau", &[5.0, 0.0])]);
    let bouncing = ball(&[("ball.z", 1.0), ("ball.vx", 1.0), ("restitution", 0.9)]);
    for mode in [Mode::Forward, Mode::Reverse] {
        let onset = explosion(mode, &hanging, &kicked, "lower.q", "upper.q");
        assert!(onset.is_some_and(|step| (2800..4000).contains(&step)), "{mode:?}: {onset:?}");
        assert_eq!(explosion(mode, &hanging, &Run::steps(8000), "lower.q", "upper.q"), None);
        assert_eq!(explosion(mode, &bouncing, &Run::steps(3000), "ball.x", "ball.z,ball.fx"), None);
    }
}

#[test]
fn runs_of_no_steps_work_and_bad_costs_are_refused() {
    let scene = ball(&[]);
    let reverse =
        |step, weight| scene.reverse(&Run::steps(0), &[Term::new(step, named(&scene, "ball.z"), weight)], &[]);
    let got = reverse(0, 2.0).unwrap();
    assert_eq!((got.value, got.by_state[2], got.by_control.dim()), (0.2, 2.0, (0, 0)));
    assert!(reverse(1, 1.0).unwrap_err().to_string().contains("lengthen the run"));
    assert!(reverse(0, f64::NAN).unwrap_err().to_string().contains("weight"));
    let huge = [0, 0].map(|_| Term::new(5, named(&scene, "ball.z"), f64::MAX));
    assert!(matches!(scene.reverse(&Run::steps(5), &huge, &[]), Err(Error::Run(_))));
}

#[test]
fn checkpoints_change_no_bit() {
    let scene = Scene::from_xml(
        r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
          <body name="box" pos="0 0 0.15" euler="20 10 0"><freejoint/><geom type="box" size=".1 .08 .05"/></body>
          <body pos="-0.2 0 0.06"><joint name="j" type="slide" axis="1 0 0"/><geom size="0.05"/></body>
        </worldbody><actuator><motor name="m" joint="j"/></actuator></mujoco>"#,
    )
    .unwrap();
    let quantity = |name| Quantity::parse(&scene.model, name).unwrap();
    let push = Controls::new(&scene.model, [0.0, 0.101], [(quantity("m.u"), vec![1.0, 3.0])]).unwrap();
    let cost = [Term::new(203, quantity("box.x"), 1.0), Term::new(196, quantity("box+floor.force"), 0.1)];
    for wrt in ["box.vx", "friction,m.u"] {
        let bits = |memory| {
            let mut run = Run::steps(203).controls(push.clone());
            run.sweep_memory = Some(memory);
            let got = scene.reverse(&run, &cost, &scene.quantities(wrt).unwrap()).unwrap();
            assert!(got.by_quantity.iter().all(|&x| x != 0.0));
            let all = got.by_state.iter().chain(&got.by_control).chain(&got.by_quantity).chain([&got.value]);
            Vec::from_iter(all.map(|x| x.to_bits()))
        };
        assert_eq!(bits(0), bits(usize::MAX));
        assert_eq!(bits(30_000), bits(usize::MAX));
    }
}
