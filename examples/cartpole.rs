//! Swings a pole up. The goal is a function of its angle, written once for any scalar.

use stiction::{Constraint, Cost, Decision, Function, Measure, PlanOptions, Real, Scene, Task, When};

/// How far the tip is below its highest point, in lengths of the pole. It is zero for a swing either way round.
struct Drop;

impl Function for Drop {
    fn evaluate<T: Real>(&self, _time: f64, angle: &[T]) -> T {
        angle[0].sin_cos().1 + 1.0
    }
}

fn main() -> stiction::Result<()> {
    let mut task = Task::new(Scene::from_xml(include_str!("tasks/cartpole.xml"))?, 2.5)?;
    task.add_control(Decision::new("motor.u").start(0.1))?;
    task.add_cost(Cost::squared("motor.u").at(When::Throughout))?;
    task.add_cost(Cost::linear(Measure::function("drop", ["hinge.q"], Drop)).weight(1e4))?;
    for name in ["slide.q", "slide.qd", "hinge.qd"] {
        task.add_constraint(Constraint::new(name).min(0.0).max(0.0))?;
    }
    task.add_constraint(Constraint::new("slide.q").min(-0.5).max(0.5).at(When::Throughout))?;
    let plan = task.optimize(&PlanOptions::default())?;

    let angle = plan.scene.simulate(&plan.run)?.end.get("hinge.q")?;
    println!("After {} iterations {}. The pole ends at {angle:.4} rad.", plan.history.len(), plan.reason());
    assert!(plan.converged() && angle.cos() < -0.999);
    Ok(())
}
