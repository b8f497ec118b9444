//! Finds a robot arm's joint friction, its payload and the delay of its commands from logs of its encoders.
//!
//! The logs are synthetic: this simulator makes them from known values, and noise is added.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Controls, FitOptions, Recording, Run, Scene, Unknown, identify};

const TRUTH: [(&str, f64); 8] = [
    ("waist.frictionloss", 0.6),
    ("shoulder.frictionloss", 0.9),
    ("elbow.frictionloss", 0.35),
    ("waist.damping", 0.4),
    ("shoulder.damping", 0.7),
    ("elbow.damping", 0.25),
    ("payload.mass", 0.85),
    ("payload.cx", 0.02),
];
/// How late the arm acts on a command (s), and the largest error of an encoder (rad).
const DELAY: f64 = 0.013;
const NOISE: f64 = 1e-3;

/// Three seconds at 100 Hz, in which each joint follows two sine waves.
fn log(arm: &Scene, index: u64) -> stiction::Result<Recording> {
    let (mut random, times) =
        (ChaCha8Rng::seed_from_u64(index), Vec::from_iter((0..=300).map(|row| f64::from(row) / 100.0)));
    let commands = Vec::from_iter(arm.quantities("waist.u,shoulder.u,elbow.u")?.into_iter().map(|command| {
        let (slow, fast) = (random.random_range(1.0..3.0), random.random_range(5.0..9.0));
        (command, Vec::from_iter(times.iter().map(|time| 0.7 * (slow * time).sin() + 0.2 * (fast * time).sin())))
    }));
    let late = Controls::new(&arm.model, times.iter().map(|time| time + DELAY), commands.clone())?;
    let (angles, mut rows) = (arm.quantities("waist.q,shoulder.q,elbow.q")?, Vec::new());
    arm.simulate_with(&Run::seconds(arm, 3.0)?.controls(late), |sample| {
        sample.read(&angles).map(|row| rows.push(row))
    })?;

    let measured = angles.into_iter().enumerate().map(|(joint, angle)| {
        (angle, rows.iter().step_by(5).map(|row| row[joint] + random.random_range(-NOISE..NOISE)).collect())
    });
    let empty = Recording::new(&format!("log {index}"), times)?;
    commands.into_iter().chain(measured).try_fold(empty, |log, (quantity, values)| log.column(quantity, values))
}

fn main() -> stiction::Result<()> {
    let scene = Scene::from_xml(include_str!("data/payload.xml"))?;
    let mut arm = scene.clone();
    TRUTH.iter().try_for_each(|&(name, value)| arm.set(name, value))?;
    let logs = (0..4).map(|index| log(&arm, index)).collect::<Result<Vec<_>, _>>()?;

    let truth = Vec::from_iter(TRUTH.into_iter().chain([("delay", DELAY)]));
    let unknowns = truth.iter().map(|(name, _)| Unknown::parse(&scene.model, name)).collect::<Result<Vec<_>, _>>()?;
    let fit = identify(&scene, &logs, &unknowns, &FitOptions::default().holdout(0.25))?;

    for (found, (name, truth)) in fit.parameters.iter().zip(truth) {
        let [low, high] = found.interval.unwrap_or([f64::NAN; 2]);
        println!("{name:22} {:.4} in {low:.4} to {high:.4} {:10} truth {truth}", found.value, found.unit);
        assert!((found.value - truth).abs() < high - low && high - low < 0.2 * truth);
    }
    if let Some(holdout) = &fit.holdout {
        let (before, after) = (holdout.before[0].rms, holdout.after[0].rms);
        println!("On the log that was kept back, the error fell from {before:.1e} to {after:.1e} rad.");
    }
    fit.warnings.iter().for_each(|warning| println!("warning: {warning}"));
    Ok(())
}
