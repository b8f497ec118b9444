//! How often the 95% intervals of fits cover the truth, over problems, kinds of noise and numbers of recordings.
//!
//! The data is synthetic. Each cell has the share that was covered, and the median width over that of the middle 95% of the errors.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use stiction::{FitOptions, Recording, Run, Scene, Unknown, identify};

const SEEDS: u64 = 200;
/// The standard deviation of the noise (m or rad), and the steps from one row to the next.
const NOISE: f64 = 1e-3;
const STRIDE: usize = 5;

/// A name, the share of the variance that drifts, the drift's correlation from row to row, and the share of rows that are glitches.
const NOISES: [(&str, f64, f64, f64); 4] = [
    ("White", 0.0, 0.0, 0.0),
    ("With glitches", 0.0, 0.0, 0.03),
    ("Filtered", 1.0, 0.6, 0.0),
    ("Drifting", 0.8, 0.9, 0.0),
];

/// A name, a body, its start, the column that is measured, its rows, and the truth of what is fitted.
type Problem = (&'static str, &'static str, (&'static str, f64), &'static str, usize, &'static [(&'static str, f64)]);

const PROBLEMS: [Problem; 3] = [
    (
        "Sliding block",
        r#"<freejoint/><geom type="box" size=".1 .1 .1"/>"#,
        ("b.vx", 2.0),
        "b.x",
        70,
        &[("friction", 0.3)],
    ),
    ("Bouncing ball", r#"<freejoint/><geom size=".1"/>"#, ("b.z", 0.6), "b.z", 110, &[("restitution", 0.7)]),
    (
        "Pendulum",
        r#"<joint name="j" axis="0 1 0"/><inertial pos="0 0 -.3" mass=".2" diaginertia="5e-4 5e-4 5e-4"/>"#,
        ("j.q", 0.8),
        "j.q",
        300,
        &[("j.damping", 2e-3), ("j.frictionloss", 4e-3)],
    ),
];

/// By Box and Muller's method.
fn normal(random: &mut ChaCha8Rng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

fn noisy(clean: &[f64], (_, share, decay, glitches): (&str, f64, f64, f64), random: &mut ChaCha8Rng) -> Vec<f64> {
    let mut drift = normal(random);
    Vec::from_iter(clean.iter().map(|value| {
        drift = decay * drift + (1.0 - decay * decay).sqrt() * normal(random);
        let white = if random.random_bool(glitches) { 20.0 } else { (1.0 - share).sqrt() } * normal(random);
        value + NOISE * (share.sqrt() * drift + white)
    }))
}

fn main() -> stiction::Result<()> {
    println!(
        "| Problem | Recordings | {} |\n|---|---|{}",
        NOISES.map(|own| own.0).join(" | "),
        "---|".repeat(NOISES.len())
    );
    for (name, body, start, column, rows, truths) in PROBLEMS {
        let floor = r#"<geom type="plane" size="1 1 1"/>"#;
        let mut scene = Scene::from_xml(&format!(
            r#"<mujoco><worldbody>{floor}<body name="b" pos="0 0 .1">{body}</body></worldbody></mujoco>"#
        ))?;
        truths.iter().chain([&start]).try_for_each(|&(name, value)| scene.set(name, value))?;
        let (column, mut clean) = (scene.quantities(column)?, Vec::new());
        scene.simulate_with(&Run::steps(STRIDE * (rows - 1)), |sample| {
            sample.read(&column).map(|row| clean.push(row[0]))
        })?;
        let clean = Vec::from_iter(clean.into_iter().step_by(STRIDE));
        let times = Vec::from_iter((0..rows).map(|row| (row * STRIDE) as f64 * scene.params.timestep()));
        let guess = |(name, truth): &(&str, f64)| Unknown::parse(&scene.model, &format!("{name}={}", 1.1 * truth));
        let unknowns = truths.iter().map(guess).collect::<Result<Vec<_>, _>>()?;
        for count in [1, 3, 12] {
            print!("| {name} | {count} |");
            for noise in NOISES {
                let fit = |seed: u64| {
                    let mut random = ChaCha8Rng::seed_from_u64(100 * seed + count);
                    let record = |_| {
                        Recording::new(name, times.clone())?
                            .column(column[0].clone(), noisy(&clean, noise, &mut random))
                    };
                    identify(
                        &scene,
                        &(0..count).map(record).collect::<Result<Vec<_>, _>>()?,
                        &unknowns,
                        &FitOptions::default(),
                    )
                };
                let fits = (0..SEEDS).into_par_iter().map(fit).collect::<Result<Vec<_>, _>>()?;
                let (found, truth) = (|| fits.iter().map(|own| &own.parameters[0]), truths[0].1);
                let intervals = || found().map(|own| own.interval.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]));
                let quantile = |mut all: Vec<f64>, share: f64| {
                    *all.select_nth_unstable_by((share * SEEDS as f64) as usize, f64::total_cmp).1
                };
                let covered = intervals().filter(|[low, high]| (*low..=*high).contains(&truth)).count();
                let width = quantile(intervals().map(|[low, high]| high - low).collect(), 0.5);
                let needed = 2.0 * quantile(found().map(|own| (own.value - truth).abs()).collect(), 0.95);
                print!(" {:.0}%, {:.1} |", 100.0 * covered as f64 / SEEDS as f64, width / needed);
            }
            println!();
        }
    }
    Ok(())
}
