//! Random scenes of every kind, held to the laws that must hold in all of them.
//!
//! `STRESS_SCENES=10000 cargo test --release --test suite stress -- --nocapture` runs more than the quick sample, and
//! `STRESS_SEEDS=17,402` only those scenes.

mod laws;
mod scenes;

use rayon::prelude::*;

use laws::Findings;

/// Derivatives take fifty runs each, so one scene in this many has them checked.
const DERIVATIVE_STRIDE: usize = 10;

/// Scenes beyond the quick sample, each of a kind that it lacks.
const PICKED: [usize; 16] = [
    240, 300, 830, // The length of a part that follows an impact or a false alarm has a derivative.
    3064, 4162, 6349, 8837, // Light bodies, wedges and long steps strain the shift and the search for impacts.
    3050, 3220, 9240, // A contact bears only a residue of load.
    4620, // A joint is at its limit between a light link and a heavy one.
    6420, // Two cylinders bear on each other, side by side and all but parallel.
    7013, // A light link is whipped into its limit.
    4770, 7170, // A wedge is at rest, or at a kink.
    9892, // A box skims a cylinder, and then turns into it.
];

#[test]
fn random_scenes_obey_the_laws_under_stress() {
    let count: usize = std::env::var("STRESS_SCENES").map_or(200, |text| text.parse().unwrap());
    let listed = |text: String| Vec::from_iter(text.split(',').map(|seed| seed.trim().parse().unwrap()));
    let sample = |_| (0..count).chain(PICKED.into_iter().filter(|&seed| seed >= count)).collect();
    let seeds: Vec<usize> = std::env::var("STRESS_SEEDS").map_or_else(sample, listed);
    let examine = |&seed: &usize| laws::examine(&scenes::generate(seed as u64), seed.is_multiple_of(DERIVATIVE_STRIDE));
    let all: Vec<Findings> = seeds.par_iter().with_max_len(1).map(examine).collect();
    let total = |of: fn(&Findings) -> usize| all.iter().map(of).sum::<usize>();
    let (steps, unconverged) = (total(|own| own.steps), total(|own| own.unconverged_steps));
    let (derivatives, kinks) = (total(|own| own.derivatives), total(|own| own.kinks));
    let inconclusive = total(|own| own.inconclusive);
    println!("{} scenes, {unconverged} of {steps} steps unconverged", seeds.len());
    println!("{derivatives} derivatives, {kinks} at a kink, {inconclusive} inconclusive");
    let describe = |(&seed, own): (&usize, &Findings)| {
        let (law, how) = own.fault.as_ref()?;
        let path = format!("{}/stress-{seed}.xml", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, scenes::generate(seed as u64).xml).unwrap();
        Some(format!("{path}: {law}: {how}"))
    };
    let faults = Vec::from_iter(seeds.iter().zip(&all).filter_map(describe));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(derivatives > kinks + inconclusive && 1000 * unconverged <= steps);
}
