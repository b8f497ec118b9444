//! Random scenes of every kind, held to the laws that must hold in all of them.
//!
//! `STRESS_SEEDS=20000..30000 cargo test --release --test suite stress -- --nocapture` runs those scenes in place of the
//! quick sample, and so does a list such as `17,402`.

mod derivatives;
mod invariance;
mod laws;
mod scenes;

use rayon::prelude::*;
use stiction::Scene;

use scenes::{Case, Writing};

const QUICK_SAMPLE: usize = 200;

/// Derivatives take fifty runs each, so one scene in this many has them checked.
const DERIVATIVE_STRIDE: usize = 10;

/// The share of the derivatives that may be at a kink, too rough for differences, or warned of and wrong.
const MOST_EXCUSED: f64 = 0.04;

/// What was seen in one scene.
#[derive(Default)]
struct Findings {
    steps: usize,
    unconverged_steps: usize,
    /// The forces that were held to the law of friction, and the steps that were compared with another writing's.
    frictions: usize,
    compared_steps: usize,
    /// The derivatives that were compared with differences, and those of them at a kink or jump.
    derivatives: usize,
    kinks: usize,
    /// Those whose differences disagree among themselves, or that are wrong in a run whose gradient is warned of.
    excused: usize,
    /// The law that was broken, and how.
    fault: Option<(&'static str, String)>,
}

type Outcome<T = ()> = Result<T, (&'static str, String)>;

fn require(holds: bool, law: &'static str, how: impl Fn() -> String) -> Outcome {
    if holds { Ok(()) } else { Err((law, how())) }
}

fn failed(error: stiction::Error) -> (&'static str, String) {
    ("error", error.to_string())
}

fn load(case: &Case, writing: Writing) -> Scene {
    let mut scene = Scene::from_xml(&case.xml(writing)).unwrap();
    scene.state.set_keyframe(&scene.model, "start").unwrap();
    scene
}

fn examine(seed: usize) -> Findings {
    let (case, mut findings) = (scenes::generate(seed as u64), Findings::default());
    let (scene, writing) =
        (load(&case, Writing::Plain), [Writing::Shifted, Writing::Reversed, Writing::Watched][seed % 3]);
    let mut outcome = laws::check_motion(&case, &scene, &mut findings)
        .and_then(|()| invariance::check(&case, writing, &mut findings));
    if seed.is_multiple_of(DERIVATIVE_STRIDE) && outcome.is_ok() {
        outcome = derivatives::check(&case, &scene, &mut findings);
    }
    Findings { fault: outcome.err(), ..findings }
}

fn seeds() -> Vec<usize> {
    let number = |text: &str| text.trim().parse::<usize>().unwrap();
    let Ok(text) = std::env::var("STRESS_SEEDS") else { return (0..QUICK_SAMPLE).collect() };
    match text.split_once("..") {
        Some((first, end)) => (number(first)..number(end)).collect(),
        None => text.split(',').map(number).collect(),
    }
}

#[test]
fn random_scenes_obey_the_laws_under_stress() {
    let seeds = seeds();
    let all: Vec<Findings> = seeds.par_iter().with_max_len(1).map(|&seed| examine(seed)).collect();
    let total = |of: fn(&Findings) -> usize| all.iter().map(of).sum::<usize>();
    let (steps, unconverged) = (total(|own| own.steps), total(|own| own.unconverged_steps));
    let (frictions, compared) = (total(|own| own.frictions), total(|own| own.compared_steps));
    let (derivatives, kinks, excused) =
        (total(|own| own.derivatives), total(|own| own.kinks), total(|own| own.excused));
    println!("{} scenes, {unconverged} of {steps} steps unconverged", seeds.len());
    println!("{frictions} friction forces checked, {compared} steps compared with another writing");
    println!("{derivatives} derivatives, {kinks} at a kink, {excused} excused");
    let describe = |(&seed, own): (&usize, &Findings)| {
        let (law, how) = own.fault.as_ref()?;
        let path = format!("{}/stress-{seed}.xml", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, scenes::generate(seed as u64).xml(Writing::Plain)).unwrap();
        Some(format!("{path}: {law}: {how}"))
    };
    let faults = Vec::from_iter(seeds.iter().zip(&all).filter_map(describe));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    if seeds.len() >= QUICK_SAMPLE {
        assert!(frictions > 0 && compared > 0 && 1000 * unconverged <= steps);
        assert!(((kinks + excused) as f64) < MOST_EXCUSED * derivatives as f64);
    }
}
