//! What a fit says of its own worth, and the kinds of data that it takes.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Fit, FitOptions, Quantity, Recording, Run, Scene, Unknown, identify};

use crate::common::{G, assert_near, with};
use crate::folder::Folder;
use crate::identify::{assert_found, assert_refused, assert_warns, block, fit, record, slide, times, try_fit};

fn normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0
}

fn slide_at(friction: f64, time: f64) -> f64 {
    let moving = time.min(2.0 / (friction * G));
    2.0 * moving - 0.5 * friction * G * moving * moving
}

/// A slide seen with 2 mm of noise, of which this share carries over from row to row.
fn noisy_slide(scene: &Scene, friction: f64, memory: f64, random: &mut ChaCha8Rng) -> Recording {
    let mut error = normal(random);
    record(scene, &times(100, 100.0), ["block.x"], |t| {
        error = memory * error + (1.0 - memory * memory).sqrt() * normal(random);
        [slide_at(friction, t) + 0.002 * error]
    })
}

fn quick_block() -> Scene {
    with(block(), &[("timestep", 0.01)])
}

fn width(fit: &Fit, index: usize) -> f64 {
    fit.parameters[index].interval.map(|[low, high]| high - low).unwrap()
}

/// In how many of the trials the interval holds 0.3, and its mean width over that of the spread of the values.
fn coverage(trials: usize, mut recordings: impl FnMut() -> Vec<Recording>) -> (usize, f64) {
    let fits = Vec::from_iter((0..trials).map(|_| fit(&quick_block(), &recordings(), &["friction=0.4"])));
    let covers = |fit: &&Fit| fit.parameters[0].interval.is_some_and(|[low, high]| (low..=high).contains(&0.3));
    let spread = (fits.iter().map(|fit| (fit.parameters[0].value - 0.3).powi(2)).sum::<f64>() / trials as f64).sqrt();
    (
        fits.iter().filter(covers).count(),
        fits.iter().map(|fit| width(fit, 0)).sum::<f64>() / trials as f64 / (3.92 * spread),
    )
}

#[test]
fn intervals_cover_the_truth_under_white_and_correlated_noise() {
    let (scene, mut random) = (block(), ChaCha8Rng::seed_from_u64(0));
    for memory in [0.0, 0.7] {
        let (covered, slack) = coverage(100, || vec![noisy_slide(&scene, 0.3, memory, &mut random)]);
        assert!(covered >= 88 && slack < 1.6, "{memory}: {covered} {slack}");
    }
}

#[test]
fn intervals_allow_for_recordings_that_disagree() {
    let (scene, mut random) = (block(), ChaCha8Rng::seed_from_u64(1));
    for count in [5, 15] {
        let mut one = || noisy_slide(&scene, 0.3 + 0.01 * normal(&mut random), 0.0, &mut random);
        let (covered, slack) = coverage(30, || (0..count).map(|_| one()).collect());
        assert!(covered >= 25 && slack < 2.0, "{count}: {covered} {slack}");
    }
}

#[test]
fn what_is_confounded_is_said_in_words() {
    let scene = block();
    let slid = [record(&scene, &times(100, 100.0), ["block.x"], |t| [slide(t)])];
    assert_warns(
        &fit(&scene, &slid, &["friction=0.5", "gravity.z"]),
        "only `friction` times `gravity.z` is determined",
    );
    let pushed = [record(&scene, &times(50, 100.0), ["block.fx", "block.x"], |t| [9.0, (4.5 - 0.3 * G) * t * t / 2.0])];
    assert_warns(
        &fit(&scene, &pushed, &["friction=0.2", "block.mass"]),
        "changing `friction` by +0.01 and `block.mass` by -",
    );
}

#[test]
fn a_prior_joins_the_data_by_their_precisions() {
    let (scene, mut random) = (quick_block(), ChaCha8Rng::seed_from_u64(2));
    let recordings = [noisy_slide(&scene, 0.3, 0.0, &mut random)];
    let alone = fit(&scene, &recordings, &["friction=0.4"]);
    let (value, deviation) = (alone.parameters[0].value, width(&alone, 0) / 3.92);
    let unknown = Unknown::parse(&scene.model, "friction=0.4").unwrap().prior(value + 2.0 * deviation, deviation);
    let joined = identify(&scene, &recordings, &[unknown], &FitOptions::default()).unwrap();
    assert_near(&[joined.parameters[0].value], &[value + deviation], 0.0, 0.3 * deviation);
    assert_near(&[width(&joined, 0)], &[width(&alone, 0) / 2.0_f64.sqrt()], 0.15, 0.0);
}

#[test]
fn a_prior_settles_what_the_data_cannot() {
    let scene = block();
    let pushed = [record(&scene, &times(50, 100.0), ["block.fx", "block.x"], |t| [9.0, (4.5 - 0.3 * G) * t * t / 2.0])];
    let [friction, mass] = ["friction=0.2", "block.mass"].map(|name| Unknown::parse(&scene.model, name).unwrap());
    let found = identify(&scene, &pushed, &[friction, mass.prior(2.0, 0.01)], &FitOptions::default()).unwrap();
    assert_found(&found, &[0.3, 2.0], 1e-3);
    // The friction is 9 / (mass g) less a constant.
    assert_near(&[width(&found, 0), width(&found, 1)], &[0.0392 * 9.0 / (4.0 * G), 0.0392], 0.02, 0.0);
    assert!(found.correlations[0][1].unwrap() < -0.99);
    assert_warns(&found, "`block.mass` is decided by its prior");
}

#[test]
fn stated_noise_weighs_the_columns() {
    let (scene, mut random) = (quick_block(), ChaCha8Rng::seed_from_u64(3));
    let row = |t| [0.6 * slide(t) + 1e-4 * normal(&mut random), 0.8 * slide(t) + 1e-2 * normal(&mut random)];
    let recordings = [record(&scene, &times(100, 100.0), ["block.x", "block.y"], row)];
    let column = |name| Quantity::parse(&scene.model, name).unwrap();
    let options = FitOptions::default().noise(column("block.x"), 1e-4).noise(column("block.y"), 1e-2);
    assert_found(&try_fit(&scene, &recordings, &["friction=0.5"], &options).unwrap(), &[0.3], 0.005);
    assert_refused(
        try_fit(&scene, &recordings, &["friction"], &options.noise(column("block.z"), 1.0)),
        "`block.z` has a noise",
    );
}

#[test]
fn offsets_and_a_delay_are_fitted() {
    let scene = with(block(), &[("friction", 0.3)]);
    // The force sensor reads 0.5 N high, the height 4 mm high, and the push begins 23 ms after it was logged.
    let row = |t: f64| [if t < 0.2 { 0.5 } else { 6.5 }, (6.0 - 0.3 * G) * (t - 0.223).max(0.0).powi(2) / 2.0, 0.024];
    let recordings = [record(&scene, &times(100, 100.0), ["block.fx", "block.x", "block.z"], row)];
    let found = fit(&scene, &recordings, &["delay", "block.fx.offset", "block.z.offset"]);
    assert_near(&Vec::from_iter(found.parameters.iter().map(|own| own.value)), &[0.023, 0.5, 0.004], 0.03, 0.0);
    assert!(found.values().is_empty());
    assert_refused(try_fit(&scene, &recordings, &["block.y.offset"], &FitOptions::default()), "no recording has");
}

#[test]
fn a_guess_on_a_plateau_is_left() {
    let scene = block();
    // So slow that most moving guesses predict it worse than rest does.
    let crept = record(&scene, &times(100, 100.0), ["block.fx", "block.x"], |t| [3.0, (3.0 - 0.3 * G) * t * t / 2.0]);
    assert_found(&fit(&scene, &[crept], &["friction=2"]), &[0.3], 1e-4);
}

/// What a scene does, at every fifth step.
fn simulated(scene: &Scene, names: &str, rows: usize) -> Recording {
    let (columns, mut all) = (scene.quantities(names).unwrap(), Vec::new());
    scene.simulate_with(&Run::steps(5 * (rows - 1)), |sample| sample.read(&columns).map(|row| all.push(row))).unwrap();
    columns
        .into_iter()
        .enumerate()
        .fold(Recording::new("run", times(rows, 100.0)).unwrap(), |recording, (index, own)| {
            recording.column(own, all.iter().step_by(5).map(|row| row[index])).unwrap()
        })
}

#[test]
fn markers_alone_give_the_start_of_a_body_and_of_an_arm() {
    let slider = Scene::from_xml(
        r#"<mujoco><worldbody><geom type="plane" size="1 1 1"/><body name="b" pos="0 0 0.02"><freejoint/>
        <geom type="box" size="0.1 0.1 0.02"/><site name="p" pos="0.1 0 0.02"/><site name="q" pos="0 0.1 0.02"/>
        </body></worldbody></mujoco>"#,
    )
    .unwrap();
    let truth = with(slider.clone(), &[("friction", 0.3), ("b.x", 1.0), ("b.rz", 2.5), ("b.vy", 2.0), ("b.wz", 3.0)]);
    assert_found(&fit(&slider, &[simulated(&truth, "p.x,p.y,q.x,q.y", 60)], &["friction"]), &[0.3], 1e-3);

    let arm = Scene::from_xml(
        r#"<mujoco><worldbody><body><joint name="a" axis="0 1 0" damping="0.1"/><geom size="0.05" pos="0.3 0 0"/>
        <body pos="0.3 0 0"><joint name="b" axis="0 1 0" damping="0.1"/><geom size="0.05" pos="0.2 0 0"/>
        <site name="tip" pos="0.2 0 0"/><site name="side" pos="0.1 0 0.03"/></body></body></worldbody></mujoco>"#,
    )
    .unwrap();
    let truth =
        with(arm.clone(), &[("a.q", 0.8), ("b.q", -1.2), ("a.qd", 1.0), ("a.damping", 0.05), ("b.damping", 0.02)]);
    let seen = simulated(&truth, "tip.x,tip.z,side.x,side.z", 100);
    assert_found(&fit(&arm, &[seen], &["a.damping", "b.damping"]), &[0.05, 0.02], 1e-3);
}

#[test]
fn an_inertia_stays_possible() {
    let scene = with(block(), &[("gravity.z", 0.0), ("block.z", 1.0), ("block.tz", 0.1)]);
    // This turn asks for 0.02 kg m², above the sum of the other two moments.
    let turned = [record(&scene, &times(50, 100.0), ["block.rz"], |t| [0.1 / 0.02 * t * t / 2.0])];
    let found = fit(&scene, &turned, &["block.izz"]);
    let most = scene.get("block.ixx").unwrap() + scene.get("block.iyy").unwrap();
    assert!((0.9999 * most..=most).contains(&found.parameters[0].value), "{found:?}");
    assert_warns(&found, "at the limit of what a body can have");

    let mut fitted = scene.clone();
    fit(&scene, &turned, &["block.izz", "block.ixx"]).apply(&mut fitted).unwrap();
    let [x, y, z] = ["block.ixx", "block.iyy", "block.izz"].map(|name| fitted.get(name).unwrap());
    assert!((z / 0.02 - 1.0).abs() < 1e-3 && z <= x + y && x <= y + z, "{x} {y} {z}");
}

#[test]
fn the_command_tests_on_a_holdout_and_names_the_worst_recording() {
    let folder = Folder::with(include_str!("../../examples/data/slide.xml"));
    let mut random = ChaCha8Rng::seed_from_u64(4);
    for index in 0..8 {
        let friction = if index == 5 { 0.36 } else { 0.3 };
        let rows = times(100, 100.0)
            .into_iter()
            .map(|t| format!("{t},{}\n", slide_at(friction, t) + 1e-4 * normal(&mut random)));
        folder.write(&format!("{index}.csv"), format!("time,block.x\n{}", String::from_iter(rows)));
    }
    let fit =
        folder.json("identify scene.xml . --fit friction --holdout 25% --prior friction=0.5:1 --noise block.x=1e-4");
    let recordings = fit["recordings"].as_array().unwrap();
    assert!(
        recordings[0]["name"].as_str().unwrap().ends_with("5.csv") && fit["warnings"].to_string().contains("5.csv")
    );
    assert_eq!(recordings.iter().filter(|own| own["held_out"] == true).count(), 2);
    let error = |when: &str| fit["holdout"][when]["m"]["rms"].as_f64().unwrap();
    assert!(error("after") < 3e-4 && error("before") > 1e-2, "{fit}");
    for (options, words) in
        [("--holdout 1.5", "share"), ("--prior restitution=0:1", "--fit"), ("--prior friction=1", "MEAN:SD")]
    {
        let (status, _, errors) = folder.call(&format!("identify scene.xml . --fit friction {options}"));
        assert!(status == 2 && errors.contains(words), "{errors}");
    }
}
