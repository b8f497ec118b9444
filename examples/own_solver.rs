//! Hands a fit to argmin's Gauss-Newton, and a task to its L-BFGS.

use stiction::argmin::core::{Error, Executor, State};
use stiction::argmin::solver::gaussnewton::GaussNewton;
use stiction::argmin::solver::linesearch::MoreThuenteLineSearch;
use stiction::argmin::solver::quasinewton::LBFGS;
use stiction::{Cost, Decision, FitOptions, FitProblem, Quantity, Recording, Scene, Task, TaskProblem, Unknown, When};

/// A mass of 1 kg on a rail, with a spring whose stiffness is a guess.
const CART: &str = r#"<mujoco><worldbody><body>
    <joint name="rail" type="slide" axis="1 0 0" stiffness="7"/><geom size="0.1" mass="1"/>
</body></worldbody></mujoco>"#;

fn main() -> Result<(), Error> {
    let mut scene = Scene::from_xml(CART)?;

    // A synthetic swing at 3 rad/s, so of a stiffness of 9 N/m.
    let times = || (0..100).map(|row| f64::from(row) / 100.0);
    let places = times().map(|t| 0.1 * (3.0 * t).cos());
    let recordings = [Recording::new("swing", times())?.column(Quantity::parse(&scene.model, "rail.q")?, places)?];
    let (guess, unknowns, options) =
        (scene.clone(), [Unknown::parse(&scene.model, "rail.stiffness")?], FitOptions::default());
    let fit = FitProblem::new(&guess, &recordings, &unknowns, &options)?.free_starts();
    let found = Executor::new(&fit, GaussNewton::<f64>::new())
        .configure(|state| state.param(fit.guess()).max_iters(10))
        .run()?;
    fit.assign(found.state.get_param().ok_or_else(|| Error::msg("the solver made no step"))?, &mut scene)?;
    let stiffness = scene.get("rail.stiffness")?;
    println!("Gauss-Newton: a stiffness of {stiffness:.4} N/m");
    assert!((stiffness - 9.0).abs() < 1e-3);

    // Push it to 0.2 m in a second, with little force.
    let mut task = Task::new(scene, 1.0)?;
    task.add_control(Decision::new("rail.tau").knots(4))?;
    task.add_cost(Cost::squared("rail.q").target(0.2).weight(1e4))?;
    task.add_cost(Cost::squared("rail.tau").at(When::Throughout))?;
    let push = TaskProblem::new(&task)?;
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 5).with_tolerance_cost(1e-9)?;
    let found = Executor::new(&push, solver).configure(|state| state.param(push.guess()).max_iters(30)).run()?;
    let (scene, run) =
        push.run_of(found.state.get_best_param().ok_or_else(|| Error::msg("the solver made no step"))?)?;
    let end = scene.simulate(&run)?.end.get("rail.q")?;
    println!("L-BFGS: it ends at {end:.4} m");
    assert!((end - 0.2).abs() < 1e-3);
    Ok(())
}
