//! What must hold in any scene.

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use stiction::{Gradient, GradientCheck, Mode, Quantity, Run, Scene, Verdict, Workspace, remove_overlap, step};

use super::scenes::{Case, GROUND, Start};
use crate::common::G;

pub const STEPS: usize = 40;

/// What was seen in one scene.
#[derive(Default)]
pub struct Findings {
    pub steps: usize,
    pub unconverged_steps: usize,
    /// The derivatives that were compared with differences, and those of them at a kink or jump.
    pub derivatives: usize,
    pub kinks: usize,
    /// Those whose differences disagree among themselves, or whose run the gradient warns of.
    pub inconclusive: usize,
    /// The law that was broken, and how.
    pub fault: Option<(&'static str, String)>,
}

type Outcome<T = ()> = Result<T, (&'static str, String)>;

fn require(holds: bool, law: &'static str, how: impl Fn() -> String) -> Outcome {
    if holds { Ok(()) } else { Err((law, how())) }
}

fn failed(error: stiction::Error) -> (&'static str, String) {
    ("error", error.to_string())
}

fn read(scene: &Scene, names: &str) -> Outcome<Vec<f64>> {
    scene.values(&scene.quantities(names).unwrap()).map_err(failed)
}

fn vector(scene: &Scene, of: &str) -> Outcome<Vector3<f64>> {
    Ok(Vector3::from_vec(read(scene, &format!("{of}x,{of}y,{of}z"))?))
}

/// What the laws compare from one step to the next.
struct Totals {
    energy: f64,
    kinetic: f64,
    /// The fastest that the mass matrix can change: by a turn, or by a slide of one size (1/s).
    spin: f64,
    /// Linear, and angular about the origin.
    momentum: [Vector3<f64>; 2],
}

fn totals(case: &Case, scene: &Scene) -> Outcome<Totals> {
    let (energies, mut spin, mut momentum) = (read(scene, "energy,kinetic_energy")?, 0.0_f64, [Vector3::zeros(); 2]);
    for body in 0..case.bodies {
        let sliding =
            if case.bodies > case.free.len() { vector(scene, &format!("b{body}.v"))?.norm() / case.size } else { 0.0 };
        spin = spin.max(vector(scene, &format!("b{body}.w"))?.norm()).max(sliding);
    }
    let generalised = scene.mass_matrix().dot(&ndarray::aview1(scene.state.qvel()));
    for (name, first) in &case.free {
        let [linear, angular] = [0, 3].map(|part| Vector3::from_fn(|k, _| generalised[first + part + k]));
        let quat = Quaternion::from_parts(read(scene, &format!("{name}.qw"))?[0], vector(scene, &format!("{name}.q"))?);
        momentum[0] += linear;
        momentum[1] +=
            vector(scene, &format!("{name}."))?.cross(&linear) + UnitQuaternion::new_normalize(quat) * angular;
    }
    Ok(Totals { energy: energies[0], kinetic: energies[1], spin, momentum })
}

/// The force between two geoms is a sum of forces in cones.
fn check_cones(case: &Case, scene: &Scene, pairs: &[String], mass: f64) -> Outcome {
    for pair in pairs {
        let (normal, whole) = (read(scene, &format!("{pair}.force"))?[0], vector(scene, &format!("{pair}.f"))?.norm());
        let most = normal * case.friction.hypot(1.0) * (1.0 + 1e-9) + 1e-8 * mass / scene.params.timestep();
        require(whole <= most, "cone", || format!("{pair} has {whole:e} N on {normal:e} N"))?;
    }
    Ok(())
}

/// Nothing is under the ground, and no two shapes are so deep in each other that they could come out on the far side.
fn check_solid(case: &Case, scene: &Scene, pairs: &[String]) -> Outcome {
    for pair in pairs {
        let distance = read(scene, &format!("{pair}.distance"))?[0] / case.size;
        // The least half-thickness is 0.2 sizes for a body, and 0.05 for the ground.
        require(-distance < 0.2 + if pair.starts_with("ground") { 0.05 } else { 0.2 }, "overlap", || {
            format!("{pair} are {:.2} sizes deep", -distance)
        })?;
    }
    for (name, _) in case.free.iter().filter(|_| case.start != Start::Space) {
        let place = vector(scene, &format!("{name}."))? / case.size;
        require(place.z > -1.5 || place.xy().amax() > 0.9 * GROUND, "through", || format!("{name} is at {place:?}"))?;
    }
    Ok(())
}

fn check_motion(case: &Case, start: &Scene, findings: &mut Findings) -> Outcome {
    let (mut scene, mut work, h) = (start.clone(), Workspace::new(&start.model), start.params.timestep());
    remove_overlap(&scene.model, &scene.params, &mut scene.state, &mut work).map_err(failed)?;
    // A start that cannot be cleared is warned of, and the first step goes on lifting it.
    let is_clear =
        remove_overlap(&scene.model, &scene.params, &mut scene.state.clone(), &mut work).map_err(failed)? <= 0.0;
    let mut pairs =
        Vec::from_iter((0..case.bodies).filter(|_| case.start != Start::Space).map(|a| format!("ground+b{a}")));
    // The links of a chain may pass through their neighbours.
    for (index, (a, _)) in case.free.iter().enumerate() {
        pairs.extend(case.free[..index].iter().map(|(b, _)| format!("{a}+{b}")));
    }
    let mass: f64 = (0..case.bodies).map(|body| scene.get(&format!("b{body}.mass")).unwrap()).sum();
    let (gravity, mut before) = (if case.start == Start::Space { 0.0 } else { G }, totals(case, &scene)?);
    for index in 0..STEPS {
        let report = step(&scene.model, &scene.params, &mut scene.state, &mut work).map_err(failed)?;
        findings.steps += 1;
        findings.unconverged_steps += usize::from(!report.converged);
        let at = |(law, how)| (law, format!("step {index}, converged {}: {how}", report.converged));
        require(report.converged || report.residual >= 1e-10, "report", || format!("{report:?}")).map_err(at)?;
        let after = totals(case, &scene)?;
        // The bound of the physics page: straight drifts, what a shift lifts, and the error of the midpoint rule.
        let (turn, kinetic) = (2.0 * h * before.spin.max(after.spin), before.kinetic.max(after.kinetic));
        let share = turn * turn + report.penetration / case.size;
        let rounding = 1e-9 * (kinetic + mass * gravity * case.size);
        let bound = mass * gravity * (gravity * h * h / 8.0 + report.penetration) + share * kinetic + rounding;
        let rise = after.energy - before.energy;
        let how = || format!("{:.1e} times the bound, and {:.1e} of the kinetic", rise / bound, rise / kinetic);
        require(rise <= bound || index == 0 && !is_clear, "energy", how).map_err(at)?;
        if case.start == Start::Space {
            let scale = (2.0 * mass * kinetic).sqrt();
            let arm = 10.0 * case.size + STEPS as f64 * h * case.speed;
            for (part, scale) in [scale, scale * arm].into_iter().enumerate() {
                let change = (after.momentum[part] - before.momentum[part]).norm() / scale;
                let how = || format!("part {part} changed by {change:.1e}, in a turn of {turn:.1e}");
                require(change <= 1e-9 + share, "momentum", how).map_err(at)?;
            }
        }
        check_cones(case, &scene, &pairs, mass).and_then(|()| check_solid(case, &scene, &pairs)).map_err(at)?;
        before = after;
    }
    Ok(())
}

/// Forward mode, reverse mode and central differences agree, over a run that is too short for chaos.
fn check_derivatives(case: &Case, scene: &Scene, findings: &mut Findings) -> Outcome {
    let (run, last) = (Run::steps(STEPS / 4), case.bodies - 1);
    let of = scene.quantities(&format!("b0.z,b{last}.vx")).unwrap();
    let moved = case.free.last().map_or("gravity.x".to_owned(), |(name, _)| format!("{name}.vx"));
    // At a friction of zero there is only one side, so a kink cannot be told from an error.
    let other = if case.friction > 0.0 { "friction" } else { "gravity.y" };
    let wrt: Vec<Quantity> = scene.quantities(&format!("{other},{moved}")).unwrap();
    // A gradient through an untimed impact or an unconverged step comes with a warning that it is rough.
    let summary = scene.simulate(&run).map_err(failed)?;
    let is_exact = summary.unconverged_steps + summary.untimed_steps == 0;
    let Gradient { derivatives: forward, warnings, .. } =
        scene.grad_in(Mode::Forward, &run, &of, &wrt).map_err(failed)?;
    let has_exploded = warnings.iter().any(|warning| warning.contains("exploded"));
    let reverse = scene.grad_in(Mode::Reverse, &run, &of, &wrt).map_err(failed)?.derivatives;
    if !is_exact {
        return Ok(());
    }
    let report = GradientCheck::new().scene(scene, &run, &of, &wrt).map_err(failed)?;
    for (entry, (forward, reverse)) in report.entries.iter().zip(forward.iter().zip(&reverse)) {
        findings.derivatives += 1;
        if matches!(entry.verdict, Verdict::Kink { .. } | Verdict::Jump) {
            findings.kinks += 1;
            continue;
        }
        if has_exploded && entry.verdict != Verdict::Agrees {
            findings.inconclusive += 1;
            continue;
        }
        let agree = (forward - reverse).abs() <= GradientCheck::DEFAULT_TOLERANCE * forward.abs().max(1.0);
        require(agree, "modes", || format!("forward {forward:e}, reverse {reverse:e}; {entry}"))?;
        findings.inconclusive += usize::from(entry.verdict == Verdict::Inconclusive);
        require(matches!(entry.verdict, Verdict::Agrees | Verdict::Inconclusive), "differences", || entry.to_string())?;
    }
    Ok(())
}

pub fn examine(case: &Case, with_derivatives: bool) -> Findings {
    let (mut scene, mut findings) = (Scene::from_xml(&case.xml).unwrap(), Findings::default());
    scene.state.set_keyframe(&scene.model, "start").unwrap();
    let mut outcome = check_motion(case, &scene, &mut findings);
    if with_derivatives && outcome.is_ok() {
        outcome = check_derivatives(case, &scene, &mut findings);
    }
    Findings { fault: outcome.err(), ..findings }
}
