//! Differentiates a slide by calling `step` on num-dual numbers, then checks gradients against finite differences.

use num_dual::Dual64;
use stiction::{
    Blueprint, Body, BodyId, Geom, GradientCheck, Joint, Quantity, Result, Run, Scene, Workspace, perturb, step,
};

fn sliding_block() -> Result<Scene> {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(Geom::plane("floor"));
    let block = Geom::cuboid("block", [0.1, 0.1, 0.02]).mass(1.0);
    blueprint.add(BodyId::WORLD, Body::new("block").pos([0.0, 0.0, 0.02]).joint(Joint::free()).geom(block));
    let mut scene = blueprint.build()?;
    scene.set("friction", 0.3)?;
    scene.set("block.vx", 1.0)?;
    Ok(scene)
}

/// The block's final x, with its derivative by friction.
fn slide_in_dual_numbers(scene: &Scene, run: &Run) -> Result<Dual64> {
    let model = &scene.model;
    let (mut params, mut state) = (scene.params.cast::<Dual64>(), scene.state.cast::<Dual64>());
    // Adding a zero whose tangent is one makes friction the variable.
    let seed = (Quantity::parse(model, "friction")?, Dual64::new(0.0, 1.0));
    perturb(model, &mut params, &mut state, &[seed])?;
    let mut work = Workspace::new(model);
    for _ in 0..run.steps {
        step(model, &params, &mut state, &mut work)?;
    }
    Ok(state.qpos()[0])
}

fn main() -> Result<()> {
    let (mut scene, seconds) = (sliding_block()?, 0.2);
    let run = Run::seconds(&scene, seconds)?;

    // While the block slides, x = v t - friction g t² / 2.
    let (x, expected) = (slide_in_dual_numbers(&scene, &run)?, -9.81 * seconds * seconds / 2.0);
    println!("x is {:.6} m, and its derivative by friction {:.6}; the closed form gives {expected:.6}.\n", x.re, x.eps);
    assert!((x.eps - expected).abs() < 1e-6);

    // With spin there is no closed form, so compare with differences.
    scene.set("block.wz", 8.0)?;
    let (of, wrt) = (scene.quantities("block.x,block.rz")?, scene.quantities("friction,block.wz,block.hx")?);
    let report = GradientCheck::new().scene(&scene, &run, &of, &wrt)?;
    println!("{report}");
    assert!(report.passed);
    Ok(())
}
