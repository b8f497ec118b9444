//! Deep trees, whose solves take another route than those of shallow ones.

use stiction::{GradientCheck, Mode, Run, Scene, Verdict};

use crate::common::{assert_near, with};

/// A rope of sixty links with a fork near its end, which lies level just above a table. Its tip has a box.
fn rope(height: f64, damping: f64, options: &str) -> Scene {
    let link = |index: usize| {
        let joint = match index {
            7 => r#"type="ball""#.to_owned(),
            20 => r#"name="stiff" axis="0 1 0" frictionloss="0.001" range="-1 1""#.to_owned(),
            _ => format!(r#"axis="0 {} {}""#, index % 2, 1 - index % 2),
        };
        let twig =
            r#"<body pos="0 0.03 0.02"><joint axis="1 0 0"/><geom size="0.005" contype="0" conaffinity="0"/></body>"#;
        format!(
            r#"<body pos="0.02 0 0"><joint {joint} damping="{damping}"/><geom size="0.008" pos="0.01 0 0"/>{}"#,
            if index == 50 { twig } else { "" }
        )
    };
    let xml = format!(
        r#"<mujoco><option timestep="0.001" {options}/><worldbody><geom name="table" type="plane" size="2 2 1"/>
        <body pos="0 0 {height}">{}<body name="tip" pos="0.05 0 0"><joint name="last" axis="0 1 0"/>
        <geom name="tip" type="box" size="0.02 0.02 0.03" friction="0.3"/></body>{}</body></worldbody></mujoco>"#,
        String::from_iter((0..60).map(link)),
        "</body>".repeat(60),
    );
    Scene::from_xml(&xml).unwrap()
}

#[test]
fn a_long_rope_keeps_its_energy_when_nothing_damps_it() {
    let scene = rope(5.0, 0.0, "");
    let summary = with(scene, &[("stiff.frictionloss", 0.0)]).simulate(&Run::steps(100)).unwrap();
    let fallen = summary.end.get("kinetic_energy").unwrap();
    assert_eq!(summary.unconverged_steps, 0);
    assert!(fallen > 0.01 && (summary.energy.last - summary.energy.initial).abs() < 1e-3 * fallen);
}

#[test]
fn the_derivatives_of_a_long_rope_agree_with_differences() {
    for (height, options) in [(0.03, ""), (0.03, r#"density="300" viscosity="0.1""#), (5.0, "")] {
        let (scene, run) = (with(rope(height, 0.002, options), &[("stiff.qd", 0.01)]), Run::steps(12));
        let of = scene.quantities("tip.y,tip.vy,tip.vx,stiff.q").unwrap();
        let wrt = scene.quantities("stiff.qd,tip.mass,friction,gravity.y").unwrap();
        let report = GradientCheck::new().scene(&scene, &run, &of, &wrt).unwrap();
        assert!(report.entries.iter().all(|entry| entry.verdict != Verdict::Wrong), "{report}");
        assert!(report.entries.iter().filter(|entry| entry.verdict == Verdict::Agrees).count() >= 12, "{report}");
        // By the state alone, reverse mode takes the hand-written path with its transposed solves.
        let wrt = scene.quantities("stiff.qd,stiff.q,last.qd").unwrap();
        let [forward, reverse] =
            [Mode::Forward, Mode::Reverse].map(|mode| scene.grad_in(mode, &run, &of, &wrt).unwrap());
        let [forward, reverse] = [forward, reverse].map(|own| Vec::from_iter(own.derivatives));
        assert_near(&reverse, &forward, 1e-6, 1e-9);
    }
}
