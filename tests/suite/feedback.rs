//! Gains about a plan.

use stiction::{Cost, Decision, Gains, Method, PlanOptions, Task, When};

use crate::common::{assert_near, with};
use crate::folder::Folder;
use crate::plan::{METHODS, equal, mass, solved};

#[test]
fn the_gains_of_a_mass_are_those_of_the_riccati_equation() {
    let mut task = Task::new(with(mass(), &[("timestep", 0.001), ("m.mass", 2.0)]), 3.0).unwrap();
    task.add_control(Decision::new("m.fx").knots(3)).unwrap();
    task.add_cost(Cost::squared("m.fx").at(When::Throughout)).unwrap();
    task.add_constraint(equal("m.x", 1.0)).unwrap();
    for method in METHODS {
        let plan = solved(&task, method);
        // Far from the end they are sqrt(q / r) and sqrt(2 m sqrt(q / r) + s / r).
        let gains = plan.gains(&[("m.x", 400.0), ("m.vx", 1.0), ("m.fx", 0.25)]).unwrap();
        assert_near(&[gains.gains[(0, 0, 0)], gains.gains[(0, 0, 6)]], &[-40.0, -164.0_f64.sqrt()], 5e-3, 0.0);
        // By default a force alone would correct the mass at 15 rad/s.
        assert_near(&[plan.gains(&[]).unwrap().gains[(0, 0, 0)]], &[-2.0 * 15.0 * 15.0], 2e-2, 0.0);

        let (file, mut heavier) =
            (tempfile::NamedTempFile::new().unwrap(), with(plan.scene.clone(), &[("m.mass", 3.0)]));
        gains.save(file.path()).unwrap();
        assert_eq!(Gains::load(&heavier.model, file.path()).unwrap(), gains);
        heavier.set("timestep", 0.0004).unwrap();
        let run = stiction::Run::seconds(&heavier, 3.0).unwrap().gains(plan.gains(&[]).unwrap());
        assert_near(&[heavier.simulate(&run).unwrap().end.get("m.x").unwrap()], &[1.0], 0.0, 1e-3);
        assert!(heavier.reverse(&run, &[], &[]).unwrap_err().to_string().contains("feedback"));
    }
    let plan = task.optimize(&PlanOptions::default().method(Method::Lbfgs).max_iterations(0)).unwrap();
    assert!(plan.gains(&[("m.mass", 1.0)]).is_err() && plan.gains(&[("m.fx", 0.0)]).is_err());
}

#[test]
fn a_pole_swings_up_under_its_gains_in_a_scene_that_differs() {
    let read = |kind| std::fs::read(format!("{}/examples/tasks/cartpole.{kind}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let folder = Folder::with("");
    folder.write("cartpole.xml", read("xml")).write("task.toml", read("toml"));
    let plan = folder.json("optimize task.toml --out plan.csv --gains gains.json");
    let miss = |options: &str| {
        let run = folder.json(&format!("simulate cartpole.xml --steps {} --of hinge.q {options}", plan["steps"]));
        (run["final"]["hinge.q"].as_f64().unwrap() - std::f64::consts::PI).abs()
    };
    let changed = "--set pole.mass_scale=1.15 --set hinge.q=0.05";
    let [same, open, closed] = [
        "--gains gains.json".to_owned(),
        format!("--controls plan.csv {changed}"),
        format!("--gains gains.json {changed}"),
    ];
    let misses = [same, open, closed].map(|options| miss(&options));
    assert!(misses[0] < 1e-4 && misses[1] > 0.3 && misses[2] < 0.03, "{misses:?}");

    folder.write("short.json", folder.read("gains.json").replacen("\"time\":[0.0,", "\"time\":[", 1));
    for (line, words) in [
        ("simulate cartpole.xml --gains short.json", "has the shape"),
        ("simulate cartpole.xml --gains plan.csv", "not gains"),
        ("simulate cartpole.xml --gains gains.json --out gains.json", "holds the gains"),
        ("optimize task.toml --gains same --out same", "another output"),
        ("optimize task.toml --gains new.json --gain-weight pole.mass=1", "no weight"),
    ] {
        let (status, _, errors) = folder.call(line);
        assert!(status == 2 && errors.contains(words), "{errors}");
    }
}
