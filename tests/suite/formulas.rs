//! Formulas as costs and constraints.

use argmin::core::{Gradient, Jacobian, Operator};
use rand::{Rng, SeedableRng};
use stiction::{Cost, Decision, Geom, GradientCheck, Measure, PlanOptions, Scene, Task, TaskProblem, When};

use crate::common::{assert_near, free, in_space, with};
use crate::folder::Folder;
use crate::plan::{METHODS, end, equal, mass, solved};
use crate::tasks::SCENE;

fn two_bodies() -> Scene {
    let scene =
        in_space([free(Geom::sphere("a", 0.1), [1.0, 2.0, 2.0]), free(Geom::sphere("left/b-1", 0.1), [4.0, 6.0, 2.0])]);
    with(scene, &[("a.rz", 0.7), ("left/b-1.rz", 0.2), ("left/b-1.mass", 3.0), ("a.vx", 2.0)])
}

/// The values of a formula after a step, in which `a` moves by 4 mm.
fn values(formula: &str) -> stiction::Result<Vec<f64>> {
    let mut task = Task::new(two_bodies(), 0.002)?;
    task.add_variable(Decision::new("a.fz").min(0.0).max(0.0))?;
    task.add_cost(Cost::linear(Measure::formula(formula)))?;
    let plan = task.optimize(&PlanOptions::default().max_iterations(0).smoothing(0.0).samples(0))?;
    Ok(plan.costs.iter().map(|own| own.value).collect())
}

#[test]
fn formulas_have_their_closed_forms() {
    let distance = 2.996_f64.hypot(4.0);
    let cases: [(&str, &[f64]); 13] = [
        ("a.y+a.z*3-1/4", &[7.75]),
        ("-a.y^2 + 2**-1 + 2^3^0", &[-1.5]),
        ("(-a.y)^3 + a.y^a.z", &[-4.0]),
        ("left/b-1.y-a.y/2e-1", &[-4.0]),
        ("a.x - start(a.x) + time", &[0.006]),
        ("distance(a, left/b-1) - a+left/b-1.distance", &[0.2]),
        ("distance(a, [4, 6, 2])", &[distance]),
        ("position(a) - start(position(a))", &[0.004, 0.0, 0.0]),
        ("2 * *.y + sum(*.z)", &[8.0, 16.0]),
        ("com()[1] + com(a)[2]", &[7.0]),
        ("orientation_error(a, left/b-1)", &[0.0, 0.0, 0.5]),
        ("angle(a, [-2, 0, 0, 0]) + dot(velocity(a), [1, 5, 5])", &[2.7]),
        ("max(sin(pi / a.y), abs(atan2(-a.y, 0))) * norm([3, a.y^2])", &[2.5 * std::f64::consts::PI]),
    ];
    for (formula, expected) in cases {
        assert_near(&values(formula).unwrap(), expected, 0.0, 1e-9);
    }
}

#[test]
fn an_error_points_at_its_place() {
    for (formula, column, words) in [
        ("a.x - start(c.x)", 13, "no body or site `c`"),
        ("a.x + ", 6, "expected a quantity"),
        ("sine(a.x)", 1, "did you mean `sin`"),
        ("(a.x + 1", 9, "expected `)`"),
        ("a.x a.y", 5, "or the end"),
        ("position(a) + [1, 2]", 13, "3 numbers with 2"),
        ("rate(a.x)", 1, "not a control"),
        ("position(a)[3]", 13, "from 0 to 2"),
        ("distance(a, c)", 13, "no body or site `c`"),
        ("1 + 2", 1, "name a quantity"),
    ] {
        let error = values(formula).unwrap_err().to_string();
        let mark = format!("\n  {}^", " ".repeat(column - 1));
        assert!(error.contains(words) && error.ends_with(&mark), "{error}");
    }
    assert!(values(&"(".repeat(3000)).unwrap_err().to_string().contains("too deeply"));
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces = [
        "a.x", "*", ".q", "(", ")", "[", "]", ",", "^", "-", "+", "\"", "é", " ", "1", "start(", "rate(", "a.fx",
        "com(", "angle(",
    ];
    let (mut random, mut accepted) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), 0);
    let task = Task::new(two_bodies(), 0.01).unwrap();
    for _ in 0..5000 {
        let text =
            String::from_iter((0..random.random_range(1..8)).map(|_| pieces[random.random_range(0..pieces.len())]));
        accepted += usize::from(task.clone().add_cost(Cost::squared(Measure::formula(&text))).is_ok());
    }
    assert!((50..2500).contains(&accepted), "{accepted}");
}

#[test]
fn the_least_rate_of_a_force_has_its_closed_form() {
    // With its ends free, the force of least squared rate that moves 1 kg by 1 m, from rest to rest, is
    // 60 (t³/3 - t²/2) + 5. The integral is 120.
    for force in [Decision::new("m.fx"), Decision::new("m.fx").knots(20)] {
        let mut task = Task::new(with(mass(), &[("timestep", 0.01)]), 1.0).unwrap();
        task.add_control(force).unwrap();
        task.add_cost(Cost::squared(Measure::formula("rate(m.fx)")).at(When::Throughout)).unwrap();
        task.add_constraint(equal(Measure::formula("[m.x - 1, m.vx]"), 0.0)).unwrap();
        let plan = solved(&task, stiction::Method::Ilqr);
        assert_near(&[plan.cost], &[120.0], 5e-3, 0.0);
        assert!(plan.history.len() < 100, "{}", plan.history.len());
    }
}

#[test]
fn a_periodic_motion_chooses_its_own_start() {
    // To end at the speed that it began with, under gravity and 1 m on, it needs its weight and a speed of 1 m/s.
    let mut task = Task::new(with(mass(), &[("gravity.x", -2.0), ("m.x", 3.0)]), 1.0).unwrap();
    task.add_control(Decision::new("m.fx").knots(5)).unwrap();
    task.add_variable(Decision::new("m.vx")).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    task.add_constraint(equal(Measure::formula("[m.comx - 1, m.vx, m.fx] - start([m.comx, m.vx, m.fx])"), 0.0))
        .unwrap();
    for method in METHODS {
        let plan = solved(&task, method);
        assert_near(&[plan.cost, plan.variables[0].1, end(&plan, "m.x")], &[4.0, 1.0, 4.0], 1e-3, 0.0);
    }
}

#[test]
fn every_way_to_differentiate_a_task_agrees() {
    let mut task = Task::new(with(two_bodies(), &[("timestep", 0.02), ("a.wx", 1.0)]), 0.2).unwrap();
    task.add_control(Decision::new("a.fy").start(1.0)).unwrap();
    task.add_control(Decision::new("a.tz").start(0.01).knots(3)).unwrap();
    task.add_variable(Decision::new("a.vy").start(0.5)).unwrap();
    for formula in ["rate(a.fy * a.tz) + a.y", "angle(a, start(orientation(a))) + start(a.vy * a.fy)", "com()"] {
        task.add_cost(Cost::squared(Measure::formula(formula)).at(When::Throughout)).unwrap();
    }
    for mass in [1.0, 2.0] {
        task.add_scenario(&[(task.scene().quantities("a.mass").unwrap().remove(0), mass)]).unwrap();
    }
    let report = task.check(&GradientCheck::new()).unwrap();
    assert!(
        report.passed && report.entries.len() == 10 && report.entries.iter().all(|own| own.derivative != 0.0),
        "{report}"
    );

    let problem = TaskProblem::new(&task).unwrap();
    let point = Vec::from_iter(problem.guess().iter().enumerate().map(|(index, x)| x * (1.0 + 0.1 * index as f64)));
    let (residuals, jacobian) = (problem.apply(&point).unwrap(), problem.jacobian(&point).unwrap());
    let forwards: Vec<f64> = argmin_math::ArgminDot::dot(&argmin_math::ArgminTranspose::t(jacobian), &residuals);
    assert_near(&forwards, &problem.gradient(&point).unwrap(), 1e-8, 1e-10);
}

#[test]
fn a_task_file_has_formulas_and_can_be_checked() {
    let task = "scene = 'scene.xml'\ntime = 1.0\nset = { friction = 0.2, 'block.x' = 0.3 }\n\
        controls = { 'block.fx' = { start = 3.0, min = -15.0, max = 15.0, knots = 12 } }\n\
        cost = [{ formula = 'rate(block.fx)', at = 'running', weight = 1e-4 }]\n\
        constraint = [{ formula = 'block.x - start(block.x)', target = 0.2, at = 0.5 },\n\
        { formula = 'block.x - start(block.x)', target = 0.0 }]";
    let folder = Folder::with(SCENE);
    assert_eq!(folder.write("task.toml", task).json("check task.toml")["passed"], true);
    assert_eq!(folder.json("optimize task.toml --out plan.csv")["goals_met"], true);
    let at = |time| folder.json(&format!("simulate scene.xml --controls plan.csv --of block.x --time {time}"));
    assert_near(&[0.5, 1.0].map(|time| at(time)["final"]["block.x"].as_f64().unwrap()), &[0.5, 0.3], 0.0, 1e-4);
    let (status, _, errors) =
        folder.write("task.toml", task.replace("rate(block", "rate(blok")).call("optimize task.toml");
    assert!(status == 2 && errors.contains("task.toml:5: at character 6") && errors.contains("`block`"), "{errors}");
}
