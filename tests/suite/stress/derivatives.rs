//! Forward mode, reverse mode and central differences agree, over a run that is too short for chaos.

use stiction::{Gradient, GradientCheck, Mode, Quantity, Run, Scene, Verdict};

use super::laws::STEPS;
use super::scenes::Case;
use super::{Findings, Outcome, failed, require};

pub fn check(case: &Case, scene: &Scene, findings: &mut Findings) -> Outcome {
    let (run, last) = (Run::steps(STEPS / 4), case.bodies - 1);
    let of = scene.quantities(&format!("b0.z,b{last}.vx")).unwrap();
    let moved = case.free.last().map_or("gravity.x".to_owned(), |own| format!("{}.vx", own.name));
    // At a friction of zero there is only one side, so a kink cannot be told from an error.
    let other = if case.friction > 0.0 { "friction" } else { "gravity.y" };
    let wrt: Vec<Quantity> = scene.quantities(&format!("{other},{moved}")).unwrap();
    let Gradient { derivatives: forward, warnings, .. } =
        scene.grad_in(Mode::Forward, &run, &of, &wrt).map_err(failed)?;
    let reverse = scene.grad_in(Mode::Reverse, &run, &of, &wrt).map_err(failed)?.derivatives;
    let is_warned = |words: &str| warnings.iter().any(|warning| warning.contains(words));
    let is_rough = is_warned("without locating") || is_warned("did not converge") || is_warned("exploded");
    let report = GradientCheck::new().scene(scene, &run, &of, &wrt).map_err(failed)?;
    for (entry, (forward, reverse)) in report.entries.iter().zip(forward.iter().zip(&reverse)) {
        findings.derivatives += 1;
        if matches!(entry.verdict, Verdict::Kink { .. } | Verdict::Jump) {
            findings.kinks += 1;
            continue;
        }
        let agree = (forward - reverse).abs() <= GradientCheck::DEFAULT_TOLERANCE * forward.abs().max(1.0);
        require(agree || is_warned("exploded"), "modes", || {
            format!("forward {forward:e}, reverse {reverse:e}; {entry}")
        })?;
        if entry.verdict != Verdict::Agrees {
            require(is_rough || entry.verdict == Verdict::Inconclusive, "differences", || entry.to_string())?;
            findings.excused += 1;
        }
    }
    Ok(())
}
