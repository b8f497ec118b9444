//! Fits to synthetic logs that no run can follow from one start. The motions are closed forms.

use std::f64::consts::PI;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Fit, FitOptions, Recording, Scene};

use crate::identify::{assert_found, assert_warns, fit, record, times, try_fit};

/// An arm of 0.2 kg m² about its hinge, whose weight gives 0.6 g N m when it is level. `more` goes in its world.
fn arm(more: &str) -> Scene {
    let inertial = r#"<inertial pos="0 0 -0.3" mass="2" diaginertia="0.02 0.02 0.02"/>"#;
    let body = format!(r#"<body><joint name="j" axis="0 1 0"/>{inertial}</body>"#);
    Scene::from_xml(&format!("<mujoco><worldbody>{body}</worldbody>{more}</mujoco>")).unwrap()
}

/// The angle of a sway about the upright, and the torque that it takes with a damping of 0.3 and a dry friction of 0.5.
fn sway(time: f64) -> [f64; 2] {
    let wave = |order: i32, time: f64| {
        let phase = 0.5 * PI * f64::from(order);
        [(0.4, 2.0_f64), (0.2, 5.3)]
            .iter()
            .map(|(size, rate)| size * rate.powi(order) * (rate * time + phase).sin())
            .sum::<f64>()
    };
    // A step's dry friction opposes the speed at its end, half a row on.
    let (q, rubbing) = (PI + wave(0, time), 0.5 * wave(1, time + 1e-3).signum());
    [q, 0.2 * wave(2, time) + 0.3 * wave(1, time) + rubbing + 0.6 * 9.81 * q.sin()]
}

/// Ten seconds at 500 Hz, with noise on both columns. `input` makes the logged input from the torque over time.
fn log(scene: &Scene, seed: u64, column: &str, input: impl Fn(f64) -> f64) -> Recording {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut noise = |size: f64| size * (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
    record(scene, &times(5000, 500.0), ["j.q", column], |t| [sway(t)[0] + noise(1e-4), input(t + 1e-3) + noise(0.02)])
}

const UNKNOWNS: [&str; 2] = ["j.damping=0.1", "j.frictionloss=0.2"];

fn covers(fit: &Fit) -> usize {
    let each = fit.parameters.iter().zip([0.3, 0.5]);
    each.filter(|(own, truth)| own.interval.is_some_and(|[low, high]| (low..high).contains(truth))).count()
}

#[test]
fn an_upright_arm_is_cut_into_segments_and_its_intervals_cover() {
    let (scene, mut covered) = (arm(""), 0);
    for seed in 0..10 {
        let fit = fit(&scene, &[log(&scene, seed, "j.tau", |t| sway(t)[1])], &UNKNOWNS);
        assert_found(&fit, &[0.3, 0.5], 0.02);
        assert_warns(&fit, "segments");
        assert!(fit.recordings[0].segments >= 5 && fit.fast_share == 1.0, "{fit:?}");
        covered += covers(&fit);
    }
    assert!(covered >= 16, "{covered} of 20");
}

#[test]
fn ties_carry_a_state_that_is_not_measured() {
    let scene = arm(r#"<actuator><general name="m" joint="j" dyntype="filterexact" dynprm="0.05"/></actuator>"#);
    // The mean over a row of the control that gives this torque through the filter.
    let control = |t: f64| sway(t)[1] + 0.05 * (sway(t + 1e-3)[1] - sway(t - 1e-3)[1]) / 2e-3;
    let fit = fit(&scene, &[log(&scene, 1, "m.u", control)], &UNKNOWNS);
    assert_found(&fit, &[0.3, 0.5], 0.05);
    assert!(fit.recordings[0].segments > 1);
}

#[test]
fn segments_give_the_same_bits_on_any_number_of_threads_and_serve_a_holdout() {
    let scene = arm("");
    let logs = [2, 3].map(|seed| log(&scene, seed, "j.tau", |t| sway(t)[1]));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| try_fit(&scene, &logs, &UNKNOWNS, &FitOptions::default().holdout(0.5)).unwrap())
    });
    assert_eq!(one, three);
    assert!(one.holdout.unwrap().after[0].median < 1e-3);
}

#[test]
fn a_guess_of_the_wrong_frequency_is_left_and_the_recording_ends_whole() {
    let body = r#"<body><joint name="j"/><inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/></body>"#;
    let scene = Scene::from_xml(&format!("<mujoco><worldbody>{body}</worldbody></mujoco>")).unwrap();
    let swing = record(&scene, &times(400, 50.0), ["j.q"], |t| [0.8 * (-0.1 * t).exp() * (39.99_f64.sqrt() * t).cos()]);
    for guess in ["j.stiffness=4", "j.stiffness=0.03"] {
        let fit = fit(&scene, std::slice::from_ref(&swing), &[guess, "j.damping=0.02"]);
        assert_found(&fit, &[0.4, 0.002], 1e-3);
        assert_eq!(fit.recordings[0].segments, 1);
    }
}
