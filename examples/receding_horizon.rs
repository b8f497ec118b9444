//! Balances a pole by planning again every 50 ms, on a cart that is heavier than the model's and gets shoved.

use stiction::{Cost, Decision, PlanOptions, Run, Scene, Task, When};

const UPRIGHT: f64 = std::f64::consts::PI;

/// The steps of each plan that are carried out.
const STEPS_PER_TURN: usize = 5;

fn main() -> stiction::Result<()> {
    let mut model = Scene::from_xml(include_str!("tasks/cartpole.xml"))?;
    model.set("hinge.q", UPRIGHT + 0.2)?;
    let mut world = model.clone();
    world.set("cart.mass", 1.2)?;

    let mut task = Task::new(model, 1.5)?;
    task.add_control(Decision::new("motor.u"))?;
    for (name, target, weight) in [("hinge.q", UPRIGHT, 20.0), ("slide.q", 0.0, 10.0), ("motor.u", 0.0, 0.02)] {
        task.add_cost(Cost::squared(name).target(target).weight(weight).at(When::Throughout))?;
    }
    task.add_cost(Cost::squared("hinge.q").target(UPRIGHT).weight(100.0))?;
    let mut plan = task.optimize(&PlanOptions::default().restarts(4))?;

    let quick = PlanOptions::default().max_iterations(3).smoothing(0.0);
    for turn in 1..=120 {
        world = world.simulate(&Run::steps(STEPS_PER_TURN).controls(plan.run.controls.clone()))?.end;
        if turn == 40 {
            world.set("hinge.qd", world.get("hinge.qd")? + 1.0)?;
        }
        plan = task.replan(&world.state, &plan, &quick)?;
    }

    let (tilt, place) = (world.get("hinge.q")? - UPRIGHT, world.get("slide.q")?);
    println!("After {:.1} s the pole leans by {tilt:.1e} rad, with the cart at {place:.1e} m.", world.state.time());
    assert!(tilt.abs() < 1e-2 && place.abs() < 1e-2);
    Ok(())
}
