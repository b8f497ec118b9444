//! Input that is past a limit, and output that cannot be written.

use std::fs;
use std::process::Stdio;

use crate::folder::Folder;

const BALL: &str = r#"<body><freejoint/><geom size="0.1"/></body>"#;

fn world(bodies: &str) -> String {
    format!("<mujoco><worldbody>{bodies}</worldbody></mujoco>")
}

#[track_caller]
fn assert_refused(folder: &Folder, line: &str, naming: &str) {
    let (status, _, errors) = folder.call(line);
    assert!(status == 2 && errors.contains(naming), "{status}: {errors}");
}

#[test]
fn a_scene_past_a_limit_is_refused() {
    let chain = format!(r#"<body><geom size="1"/>{}</body>"#, "<joint/>".repeat(2001));
    for (bodies, naming) in [
        ("<body>".repeat(1100) + &"</body>".repeat(1100), "more than 1000 deep"),
        ("<body/>".repeat(100_001), "more than 100000 bodies"),
        ("<a/>".repeat(2_000_000), "more than 2000000 tags"),
        (chain, "more than 2000 joints"),
        (BALL.repeat(2000), "over a hundred others"),
    ] {
        assert_refused(&Folder::with(&world(&bodies)), "simulate scene.xml --steps 1 --of energy", naming);
    }
    let folder = Folder::with(&world(&String::from_iter((0..1001).map(|k| format!(r#"<include file="{k}.xml"/>"#)))));
    (0..1001).for_each(|k| _ = folder.write(&format!("{k}.xml"), "<mujoco/>"));
    assert_refused(&folder, "info scene.xml", "more than 1000");
}

#[test]
fn a_run_or_a_table_past_a_limit_is_refused() {
    let folder = Folder::with(&world(BALL));
    assert_refused(&folder, "simulate scene.xml --steps 1000000001", "the most is 1e9");
    assert_refused(&folder, "grad scene.xml --time 1e12 --of energy --wrt gravity.z", "the most is 1e9");
    folder.write("wide.csv", format!("time{}\n", ",x".repeat(20_001)));
    assert_refused(&folder, "identify scene.xml wide.csv --fit friction", "wide.csv:1: there are more than 20000");
}

#[test]
fn no_dense_matrix_is_made_of_a_huge_scene() {
    let balls = (0..1001).map(|k| format!(r#"<body pos="{k} 0 0"><freejoint/><geom size="0.1"/></body>"#));
    let folder = Folder::with(&world(&String::from_iter(balls)));
    let info = folder.json("info scene.xml");
    assert!(info["mass_matrix"].is_null() && info["warnings"][0].as_str().unwrap().contains("left out"));
    assert_refused(&folder, "bench scene.xml --steps 1", "use reverse mode");
}

#[test]
fn a_bad_path_is_found_before_a_run_that_would_take_minutes() {
    for option in ["--out", "--html"] {
        let line = format!("simulate scene.xml --steps 1000000000 {option} missing/run");
        assert_refused(&Folder::with(&world(BALL)), &line, "folder does not exist");
    }
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_or_is_interrupted_leaves_the_old_file() {
    use std::process::Command;

    let folder = Folder::with(&world(BALL));
    let files = || fs::read_dir(folder.0.path()).unwrap().count();
    folder.write("run.csv", "old");

    // A cap on the size of files stands for a full disk.
    let script = r#"trap '' XFSZ; ulimit -f 8; exec "$0" simulate scene.xml --out run.csv"#;
    let mut capped = Command::new("sh");
    let full =
        capped.args(["-c", script, env!("CARGO_BIN_EXE_stiction")]).current_dir(folder.0.path()).output().unwrap();
    assert!(full.status.code() == Some(1) && String::from_utf8_lossy(&full.stderr).contains("writing failed"));
    assert_eq!((folder.read("run.csv").as_str(), files()), ("old", 2));

    let mut command = folder.command("simulate scene.xml --steps 1000000000 --of energy --out run.csv");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let written = || fs::read_dir(folder.0.path()).unwrap().any(|file| file.unwrap().metadata().unwrap().len() > 4000);
    while !written() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!((folder.read("run.csv").as_str(), files()), ("old", 2));
}
