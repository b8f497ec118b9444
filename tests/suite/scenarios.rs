//! One plan for several versions of a scene, and scenarios that are drawn from a fit.

use stiction::{
    Constraint, Cost, Decision, FitOptions, PlanOptions, Quantity, Recording, Task, Unknown, When, identify,
};

use crate::common::{G, assert_near, bits, block};
use crate::folder::Folder;
use crate::plan::{METHODS, mass, solved};
use crate::tasks::SCENE;

fn with_scenarios(mut task: Task, name: &str, values: &[f64]) -> Task {
    let quantity = Quantity::parse(&task.scene().model, name).unwrap();
    values.iter().for_each(|&value| task.add_scenario(&[(quantity.clone(), value)]).unwrap());
    task
}

#[test]
fn one_throw_serves_three_frictions() {
    let mut task = Task::new(block(&[("timestep", 0.005)]), 1.0).unwrap();
    task.add_variable(Decision::new("block.vx").start(1.0)).unwrap();
    task.add_cost(Cost::squared("block.x").target(0.5).tolerance(0.4)).unwrap();
    let (task, reaches) =
        (with_scenarios(task, "friction", &[0.2, 0.3, 0.6]), [0.2, 0.3, 0.6].map(|mu| 0.5 / (mu * G)));
    let squared = 0.5 * reaches.iter().sum::<f64>() / reaches.iter().map(|own| own * own).sum::<f64>();
    for method in METHODS {
        let plan = solved(&task, method);
        assert_near(&[plan.variables[0].1], &[squared.sqrt()], 1e-3, 0.0);
        let costs = Vec::from_iter(plan.scenarios.iter().map(|own| own.cost));
        assert_near(&costs, &reaches.map(|own| (own * squared - 0.5).powi(2)), 0.0, 3e-4);
        assert_near(&[plan.cost], &[costs.iter().sum::<f64>() / 3.0], 1e-12, 0.0);
    }
}

#[test]
fn a_constraint_holds_in_each_scenario_on_any_number_of_threads() {
    // The heaviest decides. The least effort that moves m by 1 m in 1 s is 3 m².
    let mut task = Task::new(mass(), 1.0).unwrap();
    task.add_control(Decision::new("m.fx")).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    task.add_constraint(Constraint::new("m.x").min(1.0)).unwrap();
    let task = with_scenarios(task, "m.mass", &[0.5, 2.0, 1.5]);
    for method in METHODS {
        assert_near(&[solved(&task, method).cost], &[12.0], 1e-3, 0.0);
    }
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        bits(&pool.install(|| task.optimize(&PlanOptions::default())).unwrap().controls[0].values)
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn draws_have_the_spread_and_the_correlation_of_their_fit() {
    // A stiffness and a damping, from part of one swing with a noise that alternates.
    let scene = stiction::Scene::from_xml(
        "<mujoco><worldbody><body><joint name='j' type='slide' axis='1 0 0' stiffness='9' damping='1'/>\
         <geom size='0.1' mass='1'/></body></worldbody></mujoco>",
    )
    .unwrap();
    let [place, stiffness, damping] =
        ["j.q", "j.stiffness", "j.damping"].map(|own| Quantity::parse(&scene.model, own).unwrap());
    let times = || (0..60).map(|row| 0.012 * f64::from(row));
    let swing = times().map(|t| (-0.5 * t).exp() * (8.75_f64.sqrt() * t).cos() + 0.01 * (7919.0 * t * t).sin());
    let recording = Recording::new("swing", times()).unwrap().column(place, swing).unwrap();
    let fit = identify(&scene, &[recording], &[stiffness, damping].map(Unknown::new), &FitOptions::default()).unwrap();
    let scores = Vec::from_iter(fit.draw(9, 3).into_iter().map(|draw| {
        [0, 1].map(|index| {
            let (own, change) = (&fit.parameters[index], draw[index].1 - fit.parameters[index].value);
            1.959964 * change / (own.interval.unwrap()[usize::from(change > 0.0)] - own.value).abs()
        })
    }));
    let mean = |of: fn(&[f64; 2]) -> f64| scores.iter().map(of).sum::<f64>() / 9.0;
    let moments = [mean(|z| z[0]), mean(|z| z[0] * z[0]), mean(|z| z[1] * z[1]), mean(|z| z[0] * z[1])];
    assert_near(&moments, &[0.0, 1.0, 1.0, fit.correlations[0][1].unwrap()], 0.0, 1e-9);
    assert!(moments[3].abs() > 0.05);
}

#[test]
fn a_task_file_draws_from_the_json_of_a_fit() {
    let folder = Folder::with(SCENE);
    let rows = (0..40)
        .map(|row| 0.01 * f64::from(row))
        .map(|t| (t, 2.0 * t - 0.15 * G * t * t + 2e-3 * (7919.0 * t * t).sin()));
    folder.write(
        "slide.csv",
        String::from_iter(["time,block.x\n".to_owned()].into_iter().chain(rows.map(|(t, x)| format!("{t},{x}\n")))),
    );
    let fit = folder.json("identify scene.xml slide.csv --fit friction=0.4");
    let task = "scene = 'scene.xml'\ntime = 1.0\nvariables = { 'block.vx' = 1.0 }\n\
        cost = [{ of = 'block.x', target = 0.5 }]\nscenario = [{ fit = 'fit.json', count = 2, set.block.mass = 2.0 }]";
    let plan = folder.write("fit.json", fit.to_string()).write("task.toml", task).json("optimize task.toml");
    let mut drawn = [0, 1].map(|index| plan["scenarios"][index]["set"]["friction"].as_f64().unwrap());
    drawn.sort_by(f64::total_cmp);
    let (own, value) = (&fit["parameters"]["friction"], fit["parameters"]["friction"]["value"].as_f64().unwrap());
    assert_near(
        &drawn,
        &[0, 1].map(|end| value + (own["interval"][end].as_f64().unwrap() - value) / 1.959964),
        1e-9,
        0.0,
    );
    for (old, new, words) in [
        ("fit.json", "slide.csv", "not the result of a fit"),
        ("count = 2", "count = 0", "draw from 1"),
        ("block.mass", "block.vx", "chosen by the plan"),
        ("block.mass", "timestep", "share their steps"),
    ] {
        let (status, _, errors) = folder.write("task.toml", task.replace(old, new)).call("optimize task.toml");
        assert!(status == 2 && errors.contains("task.toml:5:") && errors.contains(words), "{errors}");
    }
}
