//! Task files and `optimize`: bad input, endings, and plans that are saved and resumed.

use crate::common::assert_near;
use crate::folder::Folder;

pub const SCENE: &str = r#"<mujoco><option timestep="0.01"/><worldbody><geom name="floor" type="plane" size="10 10 1"/>
<body name="block" pos="0 0 0.02"><freejoint/><geom name="block" type="box" size="0.1 0.1 0.02" mass="1"/></body>
</worldbody></mujoco>"#;

const PUSH: &str = r#"scene = "scene.xml"
time = 0.5
[set]
friction = 0.4
[controls]
"block.fx" = { start = 5.0, min = -8.0, max = 8.0, knots = 6 }
[variables]
"block.vx" = { start = 0.0, min = 0.0, max = 0.3 }
[[cost]]
of = "block.fx"
at = "running"
[[constraint]]
of = "block.x"
min = 0.25
max = 0.3
at = "end"
"#;

fn folder(task: &str) -> Folder {
    let folder = Folder::with(SCENE);
    folder.write("task.toml", task);
    folder
}

#[test]
fn bad_input_is_refused_with_its_line() {
    for (old, new, line, words) in [
        ("time", "tme", 2, "did you mean `time`"),
        ("time = 0.5", "time = -1", 2, "-1"),
        ("time = 0.5", "time = \"long\"", 2, "give a number"),
        ("time = 0.5", "time = 0.5 s", 2, "not valid TOML"),
        ("scene.xml", "none.xml", 1, "none.xml"),
        ("friction = 0.4", "frction = 0.4", 4, "friction"),
        ("friction = 0.4", "friction = -1", 4, "friction"),
        ("\"block.fx\" =", "\"block.mass\" =", 6, "make it a variable"),
        ("min = -8.0", "min = 9.0", 6, "above its `max`"),
        ("start = 5.0", "start = 50.0", 6, "starts at 50"),
        ("knots", "nots", 6, "did you mean `knots`"),
        ("knots = 6", "knots = 2.5", 6, "whole number"),
        ("of = \"block.fx\"", "of = \"blok.fx\"", 10, "did you mean `block`"),
        ("\"running\"", "\"often\"", 11, "\"running\""),
        ("min = 0.25", "min = 0.5", 14, "above its `max`"),
        ("\"end\"", "0.7", 16, "ends at 0.5"),
    ] {
        let (status, _, errors) = folder(&PUSH.replace(old, new)).call("optimize task.toml");
        assert!(status == 2 && errors.contains(&format!("task.toml:{line}:")) && errors.contains(words), "{errors}");
    }
}

#[test]
fn a_saved_plan_replays_and_resumes_to_the_same_result() {
    let folder = folder(PUSH);
    let plan = folder.json("optimize task.toml --out plan.csv");
    assert_eq!(plan["variables"]["block.vx"], 0.3);
    let run = folder.json("simulate scene.xml --time 0.5 --controls plan.csv --of block.x");
    assert_eq!(run["final"]["block.x"], plan["constraints"][0]["value"]);

    let (_, out, _) = folder.call("optimize task.toml --start-from plan.csv --max-iterations 0 --json");
    let resumed: serde_json::Value = serde_json::from_str(&out).unwrap();
    assert_near(&[resumed["cost"].as_f64().unwrap()], &[plan["cost"].as_f64().unwrap()], 1e-12, 0.0);
}

#[test]
fn an_infeasible_task_fails_but_writes_its_best_plan() {
    let folder = folder(&PUSH.replace("min = 0.25\nmax = 0.3", "min = 1.0"));
    let (status, _, errors) = folder.call("optimize task.toml --out plan.csv");
    // Flat out it covers 0.3 t + (8 - 0.4 g) t² / 2.
    assert!(status == 1 && errors.contains("`block.x`") && errors.contains("by 0.340"), "{errors}");
    assert_eq!(folder.read("plan.csv").lines().count(), 52);
}

#[test]
fn a_reference_file_is_tracked() {
    let folder = folder(
        "scene = 'scene.xml'\ntime = 0.5\nset.friction = 0.4\ncontrols.block.fx = { knots = 2 }\n\
         [[cost]]\nreference = 'wanted.csv'",
    );
    folder.json("simulate scene.xml --time 0.5 --set friction=0.4 --set block.fx=6 --of block.x --out wanted.csv");
    assert!(folder.json("optimize task.toml --out plan.csv")["cost"].as_f64().unwrap() < 1e-12);
    let force: f64 = folder.read("plan.csv").lines().nth(20).unwrap().split(',').nth(1).unwrap().parse().unwrap();
    assert_near(&[force], &[6.0], 1e-4, 0.0);
}

#[test]
#[cfg(unix)]
fn ctrl_c_writes_the_best_plan_so_far() {
    interrupt("kill -INT PID");
}

#[test]
#[cfg(unix)]
fn so_do_the_two_signals_of_timeout() {
    interrupt("kill -TERM PID; kill -TERM PID; true");
}

#[cfg(unix)]
fn interrupt(signals: &str) {
    let folder = folder(PUSH);
    let mut command = folder.command("optimize task.toml --out plan.csv --restarts 10000 --json");
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    // The output's temporary file appears once the signal is being caught.
    while std::fs::read_dir(folder.0.path()).unwrap().count() < 3 {
        std::thread::yield_now();
    }
    let kill = signals.replace("PID", &child.id().to_string());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), json["ending"].as_str()), (Some(1), Some("interrupted")));
    assert_eq!(folder.json("optimize task.toml --start-from plan.csv")["converged"], true);
}
