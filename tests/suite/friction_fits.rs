//! Patterns, ties and candidates, on synthetic logs from an integrator of the tests' own.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Cost, Decision, FitOptions, PlanOptions, Recording, Scene, Task, Unknown, identify, save_fitted};

use crate::common::{assert_near, with};
use crate::friction::{rotor, rotor_xml};
use crate::identify::{assert_found, assert_warns, record, times, try_fit};

/// The rotor under a sine, with a damping of 0.01, a kinetic friction of 0.02 and this static one.
fn swings(scene: &Scene, at_rest: f64, rates: &[f64], seconds: usize) -> Vec<Recording> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let swing = |rate: &f64| {
        let (mut q, mut v, h) = (0.0, 0.0_f64, 1e-4);
        record(scene, &times(200 * seconds, 200.0), ["j.tau", "j.q"], |time| {
            let row = [0.045 * (3.0 * rate * time).sin(), q + random.random_range(-3e-4..3e-4)];
            for _ in 0..50 {
                let bound = h * (0.02 + (at_rest - 0.02) * (-(v / 0.3).powi(2)).exp()) / 0.01;
                let free = v + h * (row[0] - 0.01 * v) / 0.01;
                let next = free - free.clamp(-bound, bound);
                (q, v) = (q + h * (v + next) / 2.0, next);
            }
            row
        })
    };
    rates.iter().map(swing).collect()
}

fn sticky_rotor() -> Scene {
    with(rotor("", ""), &[("j.frictionloss_speed", 0.3), ("timestep", 5e-4)])
}

#[test]
fn the_data_chooses_the_law() {
    let scene = sticky_rotor();
    let candidates = Unknown::parse_all(&scene.model, "j.drag,j.static_frictionloss").unwrap();
    let options = candidates.into_iter().fold(FitOptions::default(), FitOptions::candidate);
    for (at_rest, rates, seconds) in
        [(0.035, &[0.7, 1.1, 1.6, 2.3][..], 3), (0.02, &[0.7, 1.1, 1.6, 2.3], 3), (0.035, &[1.1], 6)]
    {
        let (logs, is_sticky) = (swings(&scene, at_rest, rates, seconds), at_rest > 0.02);
        let fit = try_fit(&scene, &logs, &["j.frictionloss=0.01", "j.damping=0.02"], &options).unwrap();
        assert_eq!(Vec::from_iter(fit.candidates.iter().map(|own| own.supported)), [false, is_sticky], "{fit:?}");
        assert_found(&fit, &[0.02, 0.01, at_rest][..2 + usize::from(is_sticky)], 0.05);
        assert!(fit.candidates[0].verdict().contains("`j.drag` is not kept"));
        assert!(fit.to_html(&scene, &logs).unwrap().contains("j: against speed"));
    }
}

#[test]
fn a_fit_keeps_static_friction_above_kinetic() {
    let scene = sticky_rotor();
    let logs = swings(&scene, 0.012, &[0.7, 1.6], 3);
    let fit = try_fit(
        &scene,
        &logs,
        &["j.frictionloss=0.01", "j.static_frictionloss=0.03", "j.damping=0.02"],
        &FitOptions::default(),
    )
    .unwrap();
    assert_near(&[fit.parameters[1].value], &[fit.parameters[0].value], 1e-3, 0.0);
    assert_warns(&fit, "as large as `j.static_frictionloss`");
}

fn three_rotors() -> Scene {
    let body = |name: &str| {
        format!(r#"<body><joint name="{name}"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body>"#)
    };
    Scene::from_xml(&format!(
        "<mujoco><worldbody>{}</worldbody></mujoco>",
        ["left_hip", "knee", "right_hip"].map(body).concat()
    ))
    .unwrap()
}

#[test]
fn a_tie_is_one_value_under_each_name() {
    let scene = three_rotors();
    let coast = |damping: f64, time: f64| (1.0 - (-damping * time).exp()) / damping;
    let log = record(&scene, &times(50, 50.0), ["left_hip.q", "knee.q"], |time| [coast(0.7, time), coast(2.0, time)]);
    let unknowns = [
        Unknown::parse(&scene.model, "k*.damping").unwrap(),
        Unknown::parse_tie(&scene.model, "*_hip.damping=0.2").unwrap(),
    ];
    let fit = identify(&scene, std::slice::from_ref(&log), &unknowns, &FitOptions::default()).unwrap();
    let names = Vec::from_iter(fit.parameters.iter().map(|own| own.name.as_str()));
    assert_eq!(names, ["knee.damping", "left_hip.damping", "right_hip.damping"]);
    assert_found(&fit, &[2.0, 0.7, 0.7], 1e-4);
    assert!(fit.correlations[1][2] == Some(1.0) && fit.warnings.is_empty() && fit.values().len() == 3, "{fit:?}");
    let mixed = [Unknown::parse_tie(&scene.model, "knee.damping,knee.armature").unwrap()];
    assert!(
        identify(&scene, &[log], &mixed, &FitOptions::default()).unwrap_err().to_string().contains("different units")
    );
}

#[test]
fn a_task_takes_patterns() {
    let mut task = Task::new(three_rotors(), 0.1).unwrap();
    task.add_variable(Decision::new("*_hip.qd")).unwrap();
    task.add_cost(Cost::squared("*.q").target(1.0)).unwrap();
    let plan = task.optimize(&PlanOptions::default()).unwrap();
    assert_near(&plan.scene.values(&plan.scene.quantities("*.qd").unwrap()).unwrap(), &[10.0, 0.0, 10.0], 1e-3, 0.0);
}

#[test]
fn every_law_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (source, out) = (folder.path().join("scene.xml"), folder.path().join("fitted.xml"));
    let rest = r#"<worldbody><geom name="wall" type="box" size="1 1 1"/></worldbody>
        <tendon><fixed name="t"><joint joint="j" coef="1"/></fixed></tendon>
        <actuator><position name="m" joint="j" timeconst="1" damping="0.1"/></actuator>"#;
    std::fs::write(&source, rotor_xml("", rest)).unwrap();
    let names = "friction,static_friction,stribeck_speed,viscous_friction,wall.cross_friction,wall.rounding,j.damping,j.drag,\
        j.static_frictionloss,j.frictionloss_speed,j.load_friction,j.reverse_frictionloss,j.reverse_damping,j.lower,j.upper,\
        j.ref,rotor.prx,m.time_constant,t.stiffness,t.damping,t.rest_length";
    let quantities = Scene::load(&source).unwrap().quantities(names).unwrap();
    let values = Vec::from_iter((0..quantities.len()).map(|index| 0.3 + 0.01 * index as f64));
    save_fitted(&source, &Vec::from_iter(quantities.iter().cloned().zip(values.clone())), &out).unwrap();
    let fitted = Scene::load(&out).unwrap();
    let stored: Scene = serde_json::from_str(&serde_json::to_string(&fitted).unwrap()).unwrap();
    assert!([fitted, stored].iter().all(|scene| scene.values(&quantities).unwrap() == values));
}
