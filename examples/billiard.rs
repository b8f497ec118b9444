//! A bank shot: finds the cue ball's velocity that sends the red ball off the cushion to the pocket.

use stiction::{Cost, Decision, PlanOptions, Scene, Task};

fn main() -> stiction::Result<()> {
    let scene = Scene::from_xml(include_str!("tasks/billiard.xml"))?;
    let (x, y) = (scene.get("pocket.x")?, scene.get("pocket.y")?);
    let mut task = Task::new(scene, 1.5)?;
    for name in ["cue.vx", "cue.vy"] {
        task.add_variable(Decision::new(name).start(2.0).min(0.0).max(6.0))?;
    }
    task.add_cost(Cost::squared("red.x").target(x))?;
    task.add_cost(Cost::squared("red.y").target(y))?;
    let plan = task.optimize(&PlanOptions::default())?;

    let end = plan.scene.simulate(&plan.run)?.end;
    let miss = (end.get("red.x")? - x).hypot(end.get("red.y")? - y);
    plan.variables.iter().for_each(|(quantity, value)| println!("{quantity} = {value:.5} m/s"));
    println!("The red ball ends {miss:.1e} m from the pocket.");
    assert!(plan.converged() && miss < 1e-6);
    Ok(())
}
