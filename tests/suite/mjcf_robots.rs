//! MJCF's frames, mass settings, flags, actuators, tendons and equalities, against closed forms.

use std::f64::consts::PI;

use stiction::{Scene, Workspace, step};

/// A rotor of inertia 0.5 about the vertical, on line 3.
const ROTOR: &str = r#"<body name="rotor"><joint name="j"/><inertial pos="0 0 0" mass="2" diaginertia="0.5 0.5 0.5"/>
                       <site name="hub"/><site name="rim" pos="1 0 0"/></body><site name="post" pos="1 2 0"/>"#;

fn try_load(head: &str, world: &str) -> stiction::Result<Scene> {
    Scene::from_xml(&format!("<mujoco>\n{head}\n<worldbody>{world}</worldbody>\n</mujoco>"))
}

fn load(head: &str, world: &str, values: &[(&str, f64)]) -> Scene {
    let mut scene = try_load(head, world).unwrap();
    values.iter().for_each(|&(name, value)| scene.set(name, value).unwrap());
    scene
}

fn after(mut scene: Scene, steps: usize) -> Scene {
    let mut work = Workspace::new(&scene.model);
    (0..steps).for_each(|_| _ = step(&scene.model, &scene.params, &mut scene.state, &mut work).unwrap());
    scene
}

#[track_caller]
fn assert_values(scene: &Scene, expected: &[(&str, f64)]) {
    for &(name, value) in expected {
        let found = scene.get(name).unwrap();
        assert!((found - value).abs() < 1e-6, "{name} is {found}, not {value}");
    }
}

#[test]
fn frames_nest_and_pass_on_their_class() {
    let scene = load(
        r#"<default><default class="c"><joint damping="3"/></default></default>"#,
        r#"<frame pos="1 0 0" euler="0 0 90" childclass="c"><frame pos="1 0 0"><site name="s" pos="0 1 0"/></frame>
           <body name="b" pos="2 0 0"><frame euler="0 0 90"><joint name="j" type="slide" axis="1 0 0"/>
           <inertial pos="1 0 0" mass="1" diaginertia="2 3 4"/></frame></body></frame>"#,
        &[("j.q", 5.0)],
    );
    assert_values(&scene, &[("s.x", 0.0), ("s.y", 1.0), ("b.x", -4.0), ("b.y", 2.0), ("j.damping", 3.0)]);
    assert_values(&scene, &[("b.cy", 1.0), ("b.ixx", 3.0), ("b.iyy", 2.0)]);
}

#[test]
fn the_compiler_bounds_balances_and_then_scales_masses() {
    let scene = load(
        r#"<compiler boundmass="1" boundinertia="2" balanceinertia="true" settotalmass="8"/>"#,
        r#"<body name="a"><geom size="0.001"/></body><body name="b"><inertial pos="0 0 0" mass="3" diaginertia="1 3 7"/></body>"#,
        &[],
    );
    assert_values(&scene, &[("a.mass", 2.0), ("a.ixx", 4.0), ("b.mass", 6.0), ("b.ixx", 8.0), ("b.izz", 8.0)]);
}

#[test]
fn springs_and_servos_are_tuned_to_the_inertia() {
    let scene = load(
        r#"<default><joint springdamper="0.1 2"/></default>
           <actuator><position name="p" joint="j" kp="8" gear="2" dampratio="3"/></actuator>"#,
        ROTOR,
        &[],
    );
    assert_values(&scene, &[("j.stiffness", 12.5), ("j.damping", 10.0), ("p.kv", 6.0)]);
}

#[test]
fn each_actuator_gives_its_force() {
    for (default, actuator, torque) in [
        ("", r#"motor joint="j" gear="3""#, 6.0),
        ("", r#"motor joint="j" ctrlrange="-1 1""#, 1.0),
        ("", r#"motor joint="j" ctrlrange="-1 1" ctrllimited="false""#, 2.0),
        ("", r#"motor joint="j" gear="3" forcerange="0 0.5""#, 1.5),
        (r#"<joint actuatorfrcrange="-1 4"/>"#, r#"motor joint="j" gear="-3""#, -1.0),
        ("", r#"motor site="rim" gear="0 2 0 0 0 1""#, 6.0),
        ("", r#"position joint="j" kp="4" kv="3""#, 4.5),
        (r#"<joint range="-90 90"/>"#, r#"position joint="j" inheritrange="0.5""#, PI / 4.0 - 0.5),
        ("", r#"position joint="j" timeconst="1""#, -0.5),
        ("", r#"velocity joint="j" kv="4""#, 6.0),
        ("", r#"intvelocity joint="j" kp="4""#, -2.0),
        ("", r#"damper joint="j" kv="3" ctrlrange="0 5""#, -3.0),
        ("", r#"cylinder joint="j" bias="1 2 4""#, 4.0),
        ("", r#"general joint="j" gaintype="affine" gainprm="1 2 4" biasprm="9""#, 8.0),
        (r#"<position kp="4" gear="2"/>"#, r#"general joint="j""#, 8.0),
        (r#"<position kp="4" gear="2"/>"#, r#"motor joint="j""#, 4.0),
        (r#"<position kp="4"/>"#, r#"velocity joint="j""#, 1.5),
        (r#"<general gainprm="4"/>"#, r#"velocity joint="j""#, 6.0),
    ] {
        let head = format!(r#"<default>{default}</default><actuator><{actuator} name="a"/></actuator>"#);
        let scene = load(&head, ROTOR, &[("a.u", 2.0), ("j.q", 0.5), ("j.qd", 0.5)]);
        assert!((scene.smooth_force()[0] - torque).abs() < 1e-12, "{head}: {}", scene.smooth_force());
        assert_eq!(scene.warnings, [""; 0]);
    }
}

#[test]
fn an_unsupported_actuator_keeps_its_control() {
    let head = r#"<actuator><muscle joint="j"/><adhesion body="rotor" ctrlrange="0 1"/><motor site="rim" refsite="post"/>
                  <motor joint="j"/></actuator><keyframe><key name="k" ctrl="1 1 1 5" act="1"/></keyframe>"#;
    let mut scene = load(head, ROTOR, &[]);
    scene.state.set_keyframe(&scene.model, "k").unwrap();
    assert_eq!((scene.smooth_force()[0], scene.warnings.len()), (5.0, 3));
    assert!(scene.warnings.iter().zip(["muscle", "adhesion", "refsite"]).all(|(warning, word)| warning.contains(word)));
}

#[test]
fn a_force_range_that_several_actuators_share_is_warned() {
    for second in [r#"joint="j""#, r#"site="rim""#, r#"tendon="t""#] {
        let head = format!(
            r#"<default><joint actuatorfrcrange="-1 1"/></default><actuator><motor joint="j"/><motor {second}/></actuator>
               <tendon><spatial name="t"><site site="rim"/><site site="post"/></spatial></tendon>"#
        );
        assert!(matches!(&load(&head, ROTOR, &[]).warnings[..], [only] if only.contains("actuatorfrcrange")));
    }
}

#[test]
fn tendons_add_up_their_strands() {
    let head = r#"<default><tendon stiffness="2"/></default>
        <tendon><fixed name="f" springlength="1"><joint joint="j" coef="3"/></fixed>
        <spatial name="s"><site site="hub"/><site site="rim"/><pulley divisor="4"/><site site="rim"/><geom geom="g"/>
        <site site="post"/></spatial></tendon>"#;
    let scene = load(head, &format!(r#"{ROTOR}<geom name="g" size="0.1"/>"#), &[]);
    assert_values(&scene, &[("f.length", 0.0), ("s.length", 1.5)]);
    assert!((scene.smooth_force()[0] - 6.0).abs() < 1e-12);
    assert!(matches!(&scene.warnings[..], [only] if only.contains("geom `g`")));
}

#[test]
fn limits_and_equalities_hold_unless_they_are_turned_off() {
    let limit = r#"<default><joint range="-1 18"/></default>"#;
    let lock = |active| format!(r#"<equality><joint joint1="j" active="{active}"/></equality>"#);
    let flag = |name| format!(r#"<option><flag {name}="disable"/></option>"#);
    let friction = r#"<default><joint frictionloss="2"/></default>"#;
    for (head, angle) in [
        (limit.to_owned(), PI / 10.0),
        (flag("limit") + limit, 1.0),
        (flag("constraint") + limit, 1.0),
        (lock(true), 0.0),
        (lock(false), 1.0),
        (flag("equality") + &lock(true), 1.0),
        (r#"<equality><weld body1="rotor"/></equality>"#.to_owned(), 0.0),
        (r#"<equality><connect body1="rotor" anchor="1 0 0"/></equality>"#.to_owned(), 0.0),
        (friction.to_owned(), 0.0),
        (flag("frictionloss") + friction, 1.0),
        (flag("spring") + r#"<default><joint stiffness="9"/></default>"#, 1.0),
        (flag("damper") + r#"<default><joint damping="9"/></default>"#, 1.0),
    ] {
        let found = after(load(&head, ROTOR, &[("j.tau", 1.0)]), 500).get("j.q").unwrap();
        assert!((found - angle).abs() < 1e-6, "{head}: {found}");
    }
}

#[test]
fn weight_fluid_and_mocap_poses_are_read() {
    let head = r#"<option viscosity="2" wind="1 0 0"/><keyframe><key name="k" mpos="1 2 3"/></keyframe>"#;
    let world = r#"<body gravcomp="0.25"><freejoint/><geom type="box" size="0.5 0.5 0.5" mass="4"/></body>
                   <body name="hand" mocap="true"/>"#;
    let mut scene = load(head, world, &[]);
    let force = scene.smooth_force();
    assert!((force[0] - 6.0 * PI).abs() < 1e-9 && (force[2] + 3.0 * 9.81).abs() < 1e-9, "{force}");
    scene.state.set_keyframe(&scene.model, "k").unwrap();
    assert_values(&scene, &[("hand.y", 2.0)]);
}

#[test]
fn a_bad_mechanism_is_refused_with_its_line() {
    for (head, words) in [
        (r#"<actuator><motor/></actuator>"#, "drives nothing"),
        (r#"<actuator><motor joint="k"/></actuator>"#, "`k`"),
        (r#"<actuator><motor joint="j" site="rim"/></actuator>"#, "keep one"),
        (r#"<actuator><motor joint="j" ctrllimited="true"/></actuator>"#, "smaller first"),
        (r#"<compiler autolimits="false"/><actuator><motor joint="j" ctrlrange="0 1"/></actuator>"#, "autolimits"),
        (r#"<actuator><position joint="j" inheritrange="1"/></actuator>"#, "no range to inherit"),
        (r#"<actuator><general joint="j" dyntype="filtre"/></actuator>"#, "`filter`"),
        (r#"<actuator><pid joint="j"/></actuator>"#, "not supported"),
        (r#"<tendon><spatial><site site="rim"/></spatial></tendon>"#, "two sites"),
        (r#"<tendon><fixed><joint joint="j" cof="1"/></fixed></tendon>"#, "`coef`"),
        (r#"<equality><connect site1="rim" body2="rotor"/></equality>"#, "either"),
        (r#"<equality><weld body1="roter"/></equality>"#, "`roter`"),
    ] {
        let message = try_load(head, ROTOR).unwrap_err().to_string();
        assert!(message.contains("<xml>:2") && message.contains(words), "{message}");
    }
}
