//! A fit is right or says that it is not, and logs are read as labs export them. All the data is synthetic.

use std::f64::consts::{PI, TAU};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use stiction::{Code, Fit, FitOptions, Recording, Run, Scene};

use crate::common::{G, assert_near, with};
use crate::folder::Folder;
use crate::identify::{assert_found, block, fit, record, slide, times, try_fit};

const BLOCK: &str = include_str!("../../examples/data/slide.xml");
const PENDULUM: &str = r#"<mujoco><worldbody><body><joint name="j" axis="0 1 0"/><site name="phone" pos="0 0 -.3"/>
  <inertial pos="0 0 -.3" mass=".2" diaginertia="5e-4 5e-4 5e-4"/></body></worldbody>
  <actuator><position name="s" joint="j" kp="0"/></actuator></mujoco>"#;

/// Even noise with this standard deviation.
fn noise(deviation: f64, seed: u64) -> impl FnMut() -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    move || deviation * 3.0_f64.sqrt() * random.random_range(-1.0..1.0)
}

fn slid(mut place: impl FnMut(f64) -> f64) -> Fit {
    let (scene, mut noise) = (block(), noise(1e-4, 0));
    let log = record(&scene, &times(70, 100.0), ["block.x"], |time| [place(time) + noise()]);
    try_fit(&scene, &[log], &["friction=0.5"], &FitOptions::default()).unwrap()
}

#[track_caller]
fn assert_says(fit: &Fit, code: Code, words: &str) {
    assert!(fit.diagnostics.iter().any(|own| own.code == code && own.message.contains(words)), "{:?}", fit.diagnostics);
    assert!(fit.diagnostics.iter().map(|own| &own.message).eq(&fit.warnings));
}

#[test]
fn a_poor_fit_names_its_column_and_its_cause() {
    assert_says(&slid(|time| 1000.0 * slide(time)), Code::PoorFit, "unit");
    assert_says(&slid(|time| if time < 0.4 { slide(time) + 0.5 } else { 0.0 }), Code::PoorFit, "tracking");
    assert_says(&slid(|time| slide((time - 0.25).max(0.0))), Code::PoorFit, "before the motion");
    let shaken = record(&block(), &times(18, 100.0), ["block.x"], |time| [0.3 * (40.0 * time).sin()]);
    assert_says(
        &try_fit(&block(), &[shaken], &["friction"], &FitOptions::default()).unwrap(),
        Code::PoorFit,
        "`block.x`",
    );
}

#[test]
fn a_quaternion_in_another_order_is_suspected() {
    let (scene, mut noise) = (block(), noise(1e-4, 0));
    let names = ["block.x", "block.z", "block.qw", "block.qx", "block.qy", "block.qz"];
    let log = record(&scene, &times(70, 100.0), names, |time| {
        let (sin, cos) = (0.4 + time * (1.4 - time)).sin_cos();
        [slide(time), 0.02, 0.0, 0.0, sin, cos].map(|own| own + noise())
    });
    assert_says(
        &try_fit(&scene, &[log], &["friction=0.5"], &FitOptions::default()).unwrap(),
        Code::PoorFit,
        "quaternion",
    );
}

#[test]
fn an_error_of_the_model_is_told_from_noise_and_from_a_poor_fit() {
    assert_eq!(slid(slide).diagnostics, []);
    // With a viscous drag of 2 /s as well.
    let dragged = |time: f64| (1.0 + 0.05 * G) * (1.0 - (-2.0 * time.min(0.5)).exp()) - 0.1 * G * time.min(0.5);
    assert_eq!(
        Vec::from_iter(slid(|time| dragged(0.7 * time)).diagnostics.iter().map(|own| own.code)),
        [Code::ModelError]
    );
}

#[test]
fn a_fit_that_makes_the_recordings_kept_back_worse_says_so() {
    let (scene, mut noise) = (block(), noise(1e-4, 0));
    let logs = [0.3, 0.2]
        .map(|mu| record(&scene, &times(60, 100.0), ["block.x"], |t| [2.0 * t - 0.5 * mu * G * t * t + noise()]));
    let found = try_fit(&scene, &logs, &["friction=0.21"], &FitOptions::default().holdout(0.5)).unwrap();
    assert_says(&found, Code::HoldoutWorse, "in m is larger");
}

#[test]
fn intervals_cover_the_truth_under_drifting_noise() {
    let (scene, mut covered, mut widths) = (block(), 0, Vec::new());
    for seed in 0..150 {
        let mut noise = noise(1e-3, seed);
        let mut drift = noise();
        let log = record(&scene, &times(70, 100.0), ["block.x"], |time| {
            drift = 0.9 * drift + 0.19_f64.sqrt() * noise();
            [slide(time) + drift + 0.5 * noise()]
        });
        let [low, high] = fit(&scene, &[log], &["friction=0.5"]).parameters[0].interval.unwrap();
        covered += usize::from((low..=high).contains(&0.3));
        widths.push(high - low);
    }
    widths.sort_by(f64::total_cmp);
    assert!(covered >= 134 && widths[75] < 0.02, "{covered}, {}", widths[75]);
}

/// Some quantities of a pendulum every 10 ms, with noise. `change` may alter it before each row.
fn swung<const N: usize>(
    start: &[(&str, f64)],
    names: [&str; N],
    rows: usize,
    change: impl Fn(f64, &mut Scene),
) -> Recording {
    let mut scene =
        with(with(Scene::from_xml(PENDULUM).unwrap(), &[("j.damping", 1e-3), ("j.frictionloss", 2e-3)]), start);
    let mut noise = noise(2e-4, 0);
    record(&scene.clone(), &times(rows, 100.0), names, |time| {
        change(time, &mut scene);
        let row = names.map(|name| scene.get(name).unwrap() + if name.starts_with("s.") { 0.0 } else { noise() });
        scene = scene.simulate(&Run::steps(5)).unwrap().end;
        row
    })
}

fn assert_finds_the_friction(log: Recording) -> Fit {
    let found = fit(&Scene::from_xml(PENDULUM).unwrap(), &[log], &["j.damping=5e-4", "j.frictionloss=1e-3"]);
    assert_found(&found, &[1e-3, 2e-3], 0.05);
    found
}

#[test]
fn rates_alone_give_a_pendulums_start() {
    for (angle, speed) in [(0.8, 0.0), (-2.4, 1.0), (0.1, -3.0)] {
        let found = assert_finds_the_friction(swung(&[("j.q", angle), ("j.qd", speed)], ["phone.wy"], 800, |_, _| ()));
        assert!(found.diagnostics.iter().all(|own| own.code == Code::Correlated), "{found:?}");
    }
}

#[test]
fn a_parameter_may_change_during_a_log() {
    let switch = |time: f64, scene: &mut Scene| scene.set("s.kp", if time < 2.0 { 1.0 } else { 0.0 }).unwrap();
    let log = swung(&[("s.u", 0.9)], ["s.u", "s.kp", "j.q"], 600, switch);
    assert_finds_the_friction(log.clone());
    let refused = try_fit(&Scene::from_xml(PENDULUM).unwrap(), &[log], &["s.kp"], &FitOptions::default());
    assert!(refused.unwrap_err().to_string().contains("a recording gives it"));
}

#[test]
fn an_encoder_that_wraps_is_unwrapped() {
    let scene = with(Scene::from_xml(PENDULUM).unwrap(), &[("gravity.z", 0.0)]);
    for low in [0.0, -PI] {
        let angle = |time: f64| -0.2 + 18.0 * time - 0.5 * 0.05 / 0.0185 * time * time;
        let log = record(&scene, &times(300, 100.0), ["j.q"], |time| [(angle(time) - low).rem_euclid(TAU) + low]);
        let found = fit(&scene, &[log], &["j.frictionloss=0.01"]);
        assert_found(&found, &[0.05], 1e-4);
        assert_says(&found, Code::Recording, "unwrapped");
    }
}

/// A folder with a block's slide, in rows that are made from their number and the place.
fn exported(head: &str, row: impl Fn(usize, f64) -> String) -> Folder {
    let folder = Folder::with(BLOCK);
    folder.write(
        "a.csv",
        format!("{head}\r\n") + &String::from_iter((0..70).map(|at| row(at, slide(at as f64 / 100.0)) + "\r\n")),
    );
    folder
}

#[track_caller]
fn assert_fits(folder: &Folder, options: &str) -> Value {
    let json = folder.json(&format!("identify scene.xml a.csv --fit friction {options}"));
    assert_near(&[json["parameters"]["friction"]["value"].as_f64().unwrap()], &[0.3], 1e-3, 0.0);
    json
}

#[test]
fn a_rate_stands_for_time() {
    let head = "Objects\r\n100\r\n,,puck,,\r\nFrame,Sub Frame,TX,TY,TZ\r\n,,mm,mm,mm";
    let frames =
        exported(head, |at, x| if at % 7 == 3 { String::new() } else { format!("{},0,{},0,20", at + 31, 1000.0 * x) });
    assert_fits(&frames, "--rate 100 --column Frame=frame --column TX=block.x");
    assert_fits(&frames, "--rate 100 --column TX=block.x");
    assert!(
        frames
            .call("identify scene.xml a.csv --fit friction --column Frame=frame --column TX=block.x")
            .2
            .contains("--rate")
    );
    let rows = exported("note,block.x", |at, x| if at % 7 == 3 { "lost,".to_owned() } else { format!("seen,{x}") });
    assert_fits(&rows, "--rate 100");
}

#[test]
fn a_column_can_be_negated_and_a_span_chosen() {
    let folder = exported("time,X,Z", |at, x| {
        format!("{},{},{}", at as f64 / 100.0, 0.6 * x, if at < 10 { 5.0 } else { -0.8 * x })
    });
    assert_eq!(
        assert_fits(&folder, "--column X=block.x --column Z=-block.y --span 0.1:")["diagnostics"],
        Value::Array(Vec::new())
    );
    let (status, _, errors) = folder.call("identify scene.xml a.csv --fit friction --column X=block.x --span 2:3");
    assert!(status == 2 && errors.contains("within 0 to 0.69 s"), "{errors}");
}

#[test]
fn a_topic_dump_with_repeated_stamps_is_read() {
    let stamp = |at: usize| 1_700_000_000_000_000_000 + 10_000_000 * at;
    let folder = exported("%time,field.header.stamp,field.x", |at, _| {
        let own = at - usize::from(at % 20 == 10);
        format!("{},{},{}", stamp(at) + 999, stamp(own), slide(own as f64 / 100.0))
    });
    for skip in ["--column %time=", ""] {
        let json = assert_fits(&folder, &format!("{skip} --column field.header.stamp=time --column field.x=block.x"));
        assert!(
            json["diagnostics"]
                .as_array()
                .unwrap()
                .iter()
                .any(|own| own["code"] == "recording" && own["message"].to_string().contains("a.csv:12"))
        );
    }
}

#[test]
fn times_that_are_absurd_for_the_scene_are_refused_with_the_remedy() {
    for (unit, time) in [("d", (|at| 45322.5 + at / 8.64e6) as fn(f64) -> f64), ("ms", |at| 10.0 * at)] {
        let row = |at: usize, x: f64| format!("{},{x}", time(at as f64));
        let (status, _, errors) = exported("time,block.x", row).call("identify scene.xml a.csv --fit friction");
        assert!(status == 2 && errors.contains(&format!("time [{unit}]")), "{errors}");
        assert_fits(&exported(&format!("time [{unit}],block.x"), row), "");
    }
}

#[test]
fn compact_dates_and_the_hour_after_midnight_are_times_of_day() {
    let (folder, scene) = (Folder::with(BLOCK), block());
    let pairs = [
        ("20240131140359.5", "20240131140400.25", 0.75),
        ("2024013114035950", "2024013114040025", 0.75),
        ("20240131T235959.5Z", "20240201T000000.25Z", 0.75),
        ("20240131 14:03:59.5", "20240131 14:04:00.25", 0.75),
        ("12:10:00.5 AM", "12:10:01.25 AM", 0.75),
        ("12:10 AM", "12:11 AM", 60.0),
        ("24:59:59.5", "25:00:00.25", 0.75),
    ];
    for (first, second, gap) in pairs {
        let path = folder.write("a.csv", format!("time,block.x\n{first},0\n{second},1\n")).0.path().join("a.csv");
        let log = Recording::load(&scene.model, path).unwrap();
        assert!(log.times() == [0.0, gap] && log.warnings().is_empty(), "{first}: {log:?}");
    }
}

#[test]
fn every_command_gives_each_warning_a_code() {
    let folder = Folder::with(BLOCK);
    let codes = |line: &str| {
        let json = folder.json(line);
        let [warnings, diagnostics] = ["warnings", "diagnostics"].map(|key| json[key].as_array().unwrap());
        assert!(diagnostics.iter().map(|own| &own["message"]).eq(warnings));
        Vec::from_iter(diagnostics.iter().map(|own| own["code"].as_str().unwrap().to_owned()))
    };
    assert_eq!(codes("simulate scene.xml --steps 1 --set block.z=0"), ["start_moved"]);
    for command in ["grad", "check"] {
        assert_eq!(codes(&format!("{command} scene.xml --steps 5 --of block.x --wrt friction")), ["zero_gradient"]);
    }
    assert!(folder.call("simulate scene.xml --steps 1 --set block.z=0").2.ends_with("[start_moved]\n"));
}
