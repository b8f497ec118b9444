//! Fits to closed forms, and to tosses whose parameters are known.

use std::fs;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{
    Blueprint, Body, BodyId, Error, Fit, FitOptions, FitStage, Geom, Joint, Quantity, Recording, Scene, Unknown,
    Workspace, identify, step,
};

const G: f64 = 9.81;
const POSE: [&str; 7] = ["block.x", "block.y", "block.z", "block.qw", "block.qx", "block.qy", "block.qz"];

fn on_floor(geom: Geom, height: f64) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor"));
    blueprint.add(BodyId::WORLD, Body::new(&geom.name.clone()).pos([0.0, 0.0, height]).joint(Joint::free()).geom(geom));
    blueprint.build().unwrap()
}

pub fn block() -> Scene {
    on_floor(Geom::cuboid("block", [0.1, 0.1, 0.02]).mass(1.0), 0.02)
}

fn ball() -> Scene {
    on_floor(Geom::sphere("ball", 0.1).mass(1.0), 0.1)
}

pub fn times(count: usize, rate: f64) -> Vec<f64> {
    (0..count).map(|row| row as f64 / rate).collect()
}

/// A recording with the row that `row` gives for each time.
pub fn record<const N: usize>(
    scene: &Scene,
    times: &[f64],
    names: [&str; N],
    row: impl FnMut(f64) -> [f64; N],
) -> Recording {
    let rows: Vec<[f64; N]> = times.iter().copied().map(row).collect();
    names.iter().enumerate().fold(Recording::new("test", times.to_vec()).unwrap(), |recording, (index, name)| {
        recording.column(Quantity::parse(&scene.model, name).unwrap(), rows.iter().map(|row| row[index])).unwrap()
    })
}

pub fn try_fit(scene: &Scene, recordings: &[Recording], names: &[&str], options: &FitOptions) -> Result<Fit, Error> {
    let unknowns = names.iter().map(|name| Unknown::parse(&scene.model, name)).collect::<Result<Vec<_>, _>>()?;
    identify(scene, recordings, &unknowns, options)
}

pub fn fit(scene: &Scene, recordings: &[Recording], names: &[&str]) -> Fit {
    let fit = try_fit(scene, recordings, names, &FitOptions::default()).unwrap();
    assert!(fit.converged, "{fit:?}");
    fit
}

#[track_caller]
pub fn assert_found(fit: &Fit, truth: &[f64], relative: f64) {
    assert_eq!(fit.parameters.len(), truth.len());
    for (estimate, truth) in fit.parameters.iter().zip(truth) {
        assert!(estimate.identifiable && (estimate.value / truth - 1.0).abs() < relative, "{truth} in {fit:?}");
    }
}

#[track_caller]
pub fn assert_warns(fit: &Fit, words: &str) {
    assert!(fit.warnings.iter().any(|warning| warning.contains(words)), "{:?}", fit.warnings);
}

/// How far a block with a friction of 0.3 has slid from 2 m/s.
pub fn slide(time: f64) -> f64 {
    let moving = time.min(2.0 / (0.3 * G));
    2.0 * moving - 0.15 * G * moving * moving
}

fn clean_slide(scene: &Scene) -> Recording {
    record(scene, &times(100, 100.0), ["block.x"], |t| [slide(t)])
}

#[test]
fn friction_is_recovered_from_any_guess() {
    let scene = block();
    for guess in ["friction=0.05", "friction=0.9", "friction=0:0:1", "friction"] {
        let found = fit(&scene, &[clean_slide(&scene)], &[guess]);
        assert_found(&found, &[0.3], 1e-4);
        assert!(found.warnings.is_empty(), "{:?}", found.warnings);
    }
}

#[test]
fn rows_may_be_uneven_missing_and_late() {
    let (scene, mut random) = (block(), ChaCha8Rng::seed_from_u64(1));
    let uneven: Vec<f64> =
        (0..70).map(|row| 500.0 + 0.0137 * (f64::from(row) + random.random_range(0.0..0.8))).collect();
    let row = |t: f64| [if random.random_bool(0.2) { f64::NAN } else { 3.0 + slide(t - 500.0) }];
    assert_found(&fit(&scene, &[record(&scene, &uneven, ["block.x"], row)], &["friction=0.6"]), &[0.3], 1e-4);
}

#[test]
fn noise_is_measured_and_glitches_do_not_move_the_fit() {
    let scene = block();
    for glitches in [&[][..], &[0], &[7, 23, 24, 60]] {
        let mut random = ChaCha8Rng::seed_from_u64(2);
        let glitch = |t: f64| if glitches.contains(&((t * 100.0).round() as i32)) { 0.3 } else { 0.0 };
        let row = |t| [slide(t) + random.random_range(-0.002..0.002) + glitch(t)];
        let found = fit(&scene, &[record(&scene, &times(100, 100.0), ["block.x"], row)], &["friction=0.6"]);
        assert_found(&found, &[0.3], 0.01);
        assert!((0.0006..0.0014).contains(&found.misfits[0].noise), "{found:?}");
    }
}

#[test]
fn a_noisy_pose_that_starts_in_contact_gives_the_friction() {
    let scene = block();
    for seed in 0..4 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let row = |t| {
            [0.6 * slide(t), 0.8 * slide(t), 0.02, 1.0, 0.0, 0.0, 0.0].map(|x| x + random.random_range(-0.001..0.001))
        };
        assert_found(&fit(&scene, &[record(&scene, &times(100, 100.0), POSE, row)], &["friction=0.6"]), &[0.3], 0.01);
    }
}

#[test]
fn restitution_is_recovered_from_heights_alone() {
    let height = |t: f64| {
        let (mut landing, mut speed, mut z) = ((2.0 / G).sqrt(), (2.0 * G).sqrt(), 1.0 - G * t * t / 2.0);
        while t > landing {
            speed *= 0.75;
            z = speed * (t - landing) - G * (t - landing).powi(2) / 2.0;
            landing += 2.0 * speed / G;
        }
        [z + 0.1]
    };
    let scene = ball();
    assert_found(
        &fit(&scene, &[record(&scene, &times(180, 120.0), ["ball.z"], height)], &["restitution=0.2"]),
        &[0.75],
        1e-4,
    );
}

#[test]
fn one_push_cannot_tell_mass_from_friction_but_two_can() {
    let (scene, names) = (block(), ["friction=0.2", "block.mass=1"]);
    let pushed = |force: f64| {
        record(&scene, &times(100, 100.0), ["block.fx", "block.x"], |t| [force, (force / 2.0 - 0.3 * G) * t * t / 2.0])
    };
    let one = fit(&scene, &[pushed(10.0)], &names);
    assert!(one.parameters.iter().all(|estimate| !estimate.identifiable));
    assert_warns(&one, "cannot tell `friction` and `block.mass` apart");
    assert_found(&fit(&scene, &[pushed(10.0), pushed(15.0)], &names), &[0.3, 2.0], 1e-4);
}

#[test]
fn an_input_holds_until_its_next_value() {
    let scene = block();
    let (early, late) = (10.0 / 2.0 - 0.3 * G, 16.0 / 2.0 - 0.3 * G);
    let row = |t: f64| {
        let force =
            [(0.0, 10.0), (0.5, 16.0)].iter().find(|(time, _)| *time == t).map_or(f64::NAN, |(_, force)| *force);
        [force, early * t * t / 2.0 + (late - early) * (t - 0.5).max(0.0).powi(2) / 2.0]
    };
    let recording = record(&scene, &times(100, 100.0), ["block.fx", "block.x"], row);
    assert_found(&fit(&scene, &[recording], &["friction=0.9", "block.mass"]), &[0.3, 2.0], 1e-4);
}

#[test]
fn a_contact_force_gives_the_mass() {
    let scene = block();
    let weighed = record(&scene, &times(20, 100.0), ["block+floor.force"], |_| [2.5 * G]);
    assert_found(&fit(&scene, &[weighed], &["block.mass"]), &[2.5], 1e-4);
}

#[test]
fn velocities_count_only_without_their_positions_or_when_asked_for() {
    let scene = block();
    let speed = |t: f64, friction: f64| (2.0 - friction * G * t).max(0.0);
    let alone = record(&scene, &times(100, 100.0), ["block.vx"], |t| [speed(t, 0.4)]);
    assert_found(&fit(&scene, &[alone], &["friction"]), &[0.4], 1e-4);

    let both = [record(&scene, &times(100, 100.0), ["block.x", "block.vx"], |t| [slide(t), speed(t, 0.4)])];
    assert_eq!(fit(&scene, &both, &["friction"]), fit(&scene, &[clean_slide(&scene)], &["friction"]));
    let used = try_fit(&scene, &both, &["friction"], &FitOptions::default().use_velocities(true)).unwrap();
    assert_eq!(Vec::from_iter(used.misfits.iter().map(|misfit| misfit.unit)), ["m", "m/s"]);
}

#[test]
fn a_rotation_is_the_same_however_it_is_written() {
    // A torque about a principal axis turns a body through several turns, at a rate that gives its inertia.
    let mut scene = block();
    scene.set("gravity.z", 0.0).unwrap();
    scene.set("block.z", 1.0).unwrap();
    scene.set("block.tz", 0.1).unwrap();
    let turn = |t: f64| UnitQuaternion::from_scaled_axis(Vector3::z() * (3.0 + 8.0 * t + 0.1 / 0.005 * t * t / 2.0));
    let (times, mut sign) = (times(60, 60.0), 1.0);
    let flipping = record(&scene, &times, ["block.qx", "block.qy", "block.qz", "block.qw"], |t| {
        sign = -sign;
        (turn(t).coords * sign).into()
    });
    let vector = record(&scene, &times, ["block.rx", "block.ry", "block.rz"], |t| turn(t).scaled_axis().into());
    let heading = record(&scene, &times, ["block.rz"], |t| [turn(t).scaled_axis().z]);
    for recording in [flipping, vector, heading] {
        assert_found(&fit(&scene, &[recording], &["block.izz"]), &[0.005], 1e-4);
    }
}

#[test]
fn a_joint_on_a_spring_gives_its_stiffness_and_damping() {
    let mut blueprint = Blueprint::new();
    let rail = Joint::slide("rail", [1.0, 0.0, 0.0]).stiffness(30.0);
    blueprint.add(BodyId::WORLD, Body::new("cart").joint(rail).geom(Geom::sphere("cart", 0.1).mass(2.0)));
    let scene = blueprint.build().unwrap();
    let (decay, frequency) = (1.2 / (2.0 * 2.0), (50.0_f64 / 2.0 - 0.09).sqrt());
    let swing =
        record(&scene, &times(150, 50.0), ["rail.q"], |t| [0.2 * (-decay * t).exp() * (frequency * t + 1.0).cos()]);
    assert_found(&fit(&scene, &[swing], &["rail.stiffness", "rail.damping"]), &[50.0, 1.2], 1e-3);
}

/// Noisy poses of a brick that is tossed on the floor, with a friction of 0.25 and a restitution of 0.3.
fn tosses(count: u64) -> (Scene, Vec<Recording>) {
    let scene = on_floor(Geom::cuboid("block", [0.06, 0.05, 0.04]).mass(0.4), 0.2);
    let toss = |seed: u64| {
        let (mut truth, mut random) = (scene.clone(), ChaCha8Rng::seed_from_u64(seed));
        for (name, value) in [("friction", 0.25), ("restitution", 0.3), ("block.vx", 1.2)] {
            truth.set(name, value).unwrap();
        }
        for (name, most) in [("rx", 1.5), ("ry", 1.5), ("vy", 0.5), ("wx", 5.0), ("wy", 5.0), ("wz", 5.0)] {
            truth.set(&format!("block.{name}"), random.random_range(-most..most)).unwrap();
        }
        let mut work = Workspace::new(&truth.model);
        record(&scene, &times(70, 100.0), POSE, |_| {
            let q: [f64; 7] = std::array::from_fn(|i| truth.state.qpos()[i] + random.random_range(-2e-4..2e-4));
            for _ in 0..5 {
                step(&truth.model, &truth.params, &mut truth.state, &mut work).unwrap();
            }
            let turn = Quaternion::new(q[3], q[4], q[5], q[6]).normalize();
            [q[0], q[1], q[2], turn.w, turn.i, turn.j, turn.k]
        })
    };
    let recordings = (0..count).map(toss).collect();
    (scene, recordings)
}

#[test]
fn tosses_give_friction_and_restitution_with_the_same_bits_on_any_number_of_threads() {
    let (scene, recordings) = tosses(12);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit(&scene, &recordings, &["friction=0.5", "restitution=0.05"]))
    });
    assert_found(&one, &[0.25, 0.3], 0.01);
    assert_eq!(one, three);
}

#[test]
fn what_cannot_be_trusted_is_warned_of() {
    let scene = ball();
    let flight = record(&scene, &times(100, 100.0), ["ball.z"], |t| [10.0 - G * t * t / 2.0]);
    let idle = fit(&scene, &[flight], &["friction=0.4"]);
    assert!(!idle.parameters[0].identifiable && idle.parameters[0].value == 0.4);
    assert_warns(&idle, "`friction` has no influence");

    let two_rows = record(&scene, &[0.0, 0.5], ["ball.z"], |t| [10.0 - t]);
    assert_warns(&fit(&scene, &[two_rows], &["gravity.z"]), "cannot be told apart from the start states");

    let scene = block();
    let bounded = fit(&scene, &[clean_slide(&scene)], &["friction=0.6:0.4:1"]);
    assert_eq!(bounded.parameters[0].value, 0.4);
    assert_warns(&bounded, "ended on its bound");

    // The floor's larger friction counts.
    let masked = fit(&scene, &[clean_slide(&scene)], &["block.friction=0.5"]);
    assert!(!masked.parameters[0].identifiable);
    assert_warns(&masked, "block.friction");

    let (scene, recordings) = tosses(2);
    let hurried = try_fit(&scene, &recordings, &["friction"], &FitOptions::default().max_iterations(1)).unwrap();
    assert!(!hurried.converged);
    assert_warns(&hurried, "had not settled");
}

#[test]
fn progress_runs_from_the_guess_to_the_result() {
    let (scene, seen) = (block(), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    let options = FitOptions::default().on_progress(move |now| log.lock().unwrap().push((now.stage, now.values[0])));
    let found = try_fit(&scene, &[clean_slide(&scene)], &["friction=0.6"], &options).unwrap();
    let seen = seen.lock().unwrap();
    assert_eq!(
        [seen[0], seen[seen.len() - 1]],
        [(FitStage::WarmUp, 0.6), (FitStage::Final, found.parameters[0].value)]
    );
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    assert!(matches!(&result, Err(Error::Input(text)) if text.contains(words)), "{words}: {result:?}");
}

#[test]
fn bad_unknowns_are_named() {
    let scene = block();
    for (names, words) in [
        (&["frction"][..], "did you mean `friction`"),
        (&["block.vx"], "start state"),
        (&["timestep"], "can only be set"),
        (&["friction=-1"], "`friction`"),
        (&["friction=nan"], "`friction`"),
        (&["friction=big"], "`big` is not a number"),
        (&["friction=0.3:1"], "NAME=START:MIN:MAX"),
        (&["friction=0.3:1:0"], "bounds"),
        (&["restitution=0.3:0:2"], "from 0 to 1"),
        (&["friction=2:0:1"], "within its bounds"),
        (&["friction", "friction=1"], "twice"),
        (&[], "nothing to fit"),
    ] {
        assert_refused(try_fit(&scene, &[clean_slide(&scene)], names, &FitOptions::default()), words);
    }
}

#[test]
fn the_command_fits_the_shipped_recording_and_saves_the_scene() {
    let [scene, data] = ["slide.xml", ""].map(|name| format!("{}/examples/data/{name}", env!("CARGO_MANIFEST_DIR")));
    let folder = tempfile::tempdir().unwrap();
    let run = |data: &str, out: &str| -> Output {
        let arguments = ["identify", &scene, data, "--fit", "friction", "--json", "--out", out];
        Command::new(env!("CARGO_BIN_EXE_stiction")).current_dir(&folder).args(arguments).output().unwrap()
    };
    let done = run(&data, "fitted.xml");
    assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
    let json: serde_json::Value = serde_json::from_slice(&done.stdout).unwrap();
    let value = json["parameters"]["friction"]["value"].as_f64().unwrap();
    assert!((value - 0.3).abs() < 0.003 && json["converged"] == true, "{json}");
    assert_eq!(Scene::load(folder.path().join("fitted.xml")).unwrap().get("friction").unwrap(), value);

    fs::copy(format!("{data}slide.csv"), folder.path().join("mine.csv")).unwrap();
    assert_eq!(run("mine.csv", "mine.csv").status.code(), Some(2));
}
