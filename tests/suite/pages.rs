//! What `--html` puts in a page. tests/python/test_pages.py checks what a browser makes of it.

use base64::Engine;
use serde_json::Value;
use stiction::{Blueprint, Body, BodyId, Geom, HeightField, Joint, Run};

use crate::folder::Folder;

const LIMIT: usize = 20_000_000;

const SLIDE: &str = r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1" friction="0.3"/>
    <body name="block" pos="0 0 0.05"><freejoint/>
    <geom name="block" type="box" size="0.1 0.1 0.05" mass="2" friction="0.3"/></body></worldbody></mujoco>"#;

const BALL: &str = r#"<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
    <body name="ball" pos="0 0 0.6"><freejoint/><geom name="ball" size="0.1" mass="1"/></body></worldbody></mujoco>"#;

fn data(html: &str) -> Value {
    let rest = html.split_once(r#"type="application/json">"#).unwrap().1;
    let mut data: Value = serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap();
    assert_eq!(data["format_version"], 1);
    data["page"].take()
}

fn unpack<const WIDTH: usize, T: Into<f64>>(text: &Value, read: fn([u8; WIDTH]) -> T) -> Vec<f64> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(text.as_str().unwrap()).unwrap();
    bytes.as_chunks().0.iter().map(|&chunk| read(chunk).into()).collect()
}

fn points(line: &Value) -> Vec<[f64; 2]> {
    unpack(&line["points"], f64::from_le_bytes).as_chunks().0.to_vec()
}

/// For each frame, its time and its contacts: the point, the force, the behaviour and the geoms.
fn contacts(page: &Value) -> Vec<(f64, Vec<[f64; 9]>)> {
    let film = &page["views"][0]["film"];
    let all = unpack(&film["contacts"], f32::from_le_bytes);
    let mut rows = all.as_chunks().0.iter().copied();
    let frames =
        unpack(&film["times"], f64::from_le_bytes).into_iter().zip(unpack(&film["counts"], u32::from_le_bytes));
    frames.map(|(time, count)| (time, rows.by_ref().take(count as usize).collect())).collect()
}

#[test]
fn a_sliding_block_slips_under_coulombs_force_and_then_sticks() {
    let folder = Folder::with(SLIDE);
    folder.json("simulate scene.xml --set block.vx=2 --html page.html");
    let (stop, weight) = (2.0 / (0.3 * 9.81), 2.0 * 9.81);
    let frames = contacts(&data(&folder.read("page.html")));
    assert_eq!(frames.len(), 501);
    for (time, rows) in frames[1..].iter().filter(|(time, _)| (time - stop).abs() > 0.005) {
        let (is_sliding, sum) = (*time < stop, |k: usize| rows.iter().map(|row| row[k]).sum::<f64>());
        let travelled = 2.0 * time.min(stop) - 0.15 * 9.81 * time.min(stop).powi(2);
        assert!((sum(5) - weight).abs() < 1e-3, "{time}: {rows:?}");
        assert!((sum(3) - if is_sliding { -0.3 * weight } else { 0.0 }).abs() < 1e-3, "{time}: {rows:?}");
        for row in rows {
            assert_eq!(row[6], f64::from(is_sliding), "{time}");
            assert!(((row[0] - travelled).abs() - 0.1).abs() < 1e-4 && row[2].abs() < 1e-5, "{time}: {row:?}");
        }
    }
}

#[test]
fn a_bounce_is_shown_with_its_impulse() {
    let folder = Folder::with(BALL);
    folder.json("simulate scene.xml --set restitution=0.5 --time 0.4 --html page.html");
    let mut frames = contacts(&data(&folder.read("page.html")));
    frames.retain(|(_, rows)| !rows.is_empty());
    let [(time, rows)] = &frames[..] else { panic!("{frames:?}") };
    let speed = f64::sqrt(2.0 * 9.81 * 0.5);
    assert!((0.0..0.002).contains(&(time - speed / 9.81)));
    assert_eq!((rows.len(), rows[0][6]), (1, 2.0));
    assert!((rows[0][5] * 0.002 - 1.5 * speed).abs() < 1e-4);
}

#[test]
fn shapes_have_the_sizes_that_were_set() {
    let folder = Folder::with(BALL);
    folder.json("simulate scene.xml --set ball.radius=0.25 --steps 0 --html page.html");
    let ball = &data(&folder.read("page.html"))["shapes"]["geoms"][1];
    assert_eq!((ball["kind"].as_str(), unpack(&ball["numbers"], f32::from_le_bytes)[10]), (Some("sphere"), 0.25));
}

#[test]
fn a_thinned_plot_keeps_the_force_of_a_single_step() {
    let folder = Folder::with(BALL);
    folder.json("simulate scene.xml --time 60 --of ball+floor.force --out all.csv --html page.html");
    let (csv, page) = (folder.read("all.csv"), data(&folder.read("page.html")));
    let row = |line: &str| line.split_once(',').map(|(a, b)| [a, b].map(|x| x.parse::<f64>().unwrap())).unwrap();
    let (all, kept) = (Vec::from_iter(csv.lines().skip(1).map(row)), points(&page["views"][0]["plots"][0]["lines"][0]));
    let peak = *all.iter().max_by(|a, b| a[1].total_cmp(&b[1])).unwrap();
    assert!(peak[1] > 1000.0 && kept.contains(&peak) && kept.len() < all.len() / 7);
    assert_eq!((kept.first(), kept.last()), (all.first(), all.last()));
    assert!(kept.is_sorted_by(|a, b| a[0] < b[0]));
    assert_eq!(contacts(&page).last().unwrap().0, all.last().unwrap()[0]);
}

#[test]
fn many_bodies_and_a_dense_terrain_stay_under_the_limit() {
    let mut blueprint = Blueprint::new();
    let heights = Vec::from_iter((0..700 * 700).map(|k| 0.1 * (f64::from(k % 700) / 50.0).sin()));
    let terrain = HeightField::new([3.0, 2.0], 0.5, 700, heights).unwrap();
    blueprint.world().geoms.push(Geom::height_field("terrain", terrain));
    for k in 0..150 {
        let ball = Body::new(&format!("ball{k}")).pos([f64::from(k), 0.0, 1.0]).joint(Joint::free());
        blueprint.add(BodyId::WORLD, ball.geom(Geom::sphere("", 0.1)));
    }
    blueprint.contact = false;
    let scene = blueprint.build().unwrap();
    let html = scene.simulate_to_html(&Run::steps(4001), &stiction::Quantity::whole_state(&scene.model)).unwrap();
    assert!(html.len() < LIMIT, "{}", html.len());

    let page = data(&html);
    assert_eq!(page["notes"].as_array().unwrap().len(), 3, "{}", page["notes"]);
    let film = &page["views"][0]["film"];
    let (times, poses) = (unpack(&film["times"], f64::from_le_bytes), unpack(&film["poses"], f32::from_le_bytes));
    assert!(times.len() > 700 && (times.last().unwrap() - 8.002).abs() < 1e-9);
    for (time, frame) in times.iter().zip(poses.chunks(150 * 7)) {
        assert!((frame[149 * 7 + 2] - (1.0 - 0.5 * 9.81 * time * time)).abs() < 1e-3);
    }
    let vertices = unpack(&page["shapes"]["meshes"][0]["vertices"], f32::from_le_bytes);
    let top = Vec::from_iter(vertices.chunks(3).filter(|vertex| vertex[2] > -0.2));
    assert!(top.len() > 20_000);
    assert!(top.iter().all(|vertex| (vertex[2] - 0.1 * ((vertex[0] + 3.0) / 6.0 * 699.0 / 50.0).sin()).abs() < 1e-3));
}

#[test]
fn an_infeasible_plan_has_a_page_with_its_bounds() {
    let folder = Folder::with(SLIDE);
    let task = "scene = 'scene.xml'\ntime = 0.1\n[controls]\n'block.fx' = { min = -20.0, max = 20.0, knots = 2 }\n\
                [[constraint]]\nof = 'block.x'\nmin = 5.0\n";
    assert_eq!(folder.write("task.toml", task).call("optimize task.toml --html page.html").0, 1);
    let page = data(&folder.read("page.html"));
    assert!(page["verdict"].as_str().unwrap().starts_with("Goal not met. Infeasible") && page["is_good"] == false);
    let control = &page["views"][0]["plots"][0];
    assert_eq!([0, 1].map(|k| control["guides"][k]["value"].as_f64()), [Some(-20.0), Some(20.0)]);
    assert_eq!((control["unit"].as_str(), points(&control["lines"][0])[0]), (Some("N"), [0.0, 20.0]));
    let farthest = 0.5 * (10.0 - 0.3 * 9.81) * 0.01;
    let missed_by = page["details"][0]["tables"][0]["rows"][0][6].as_f64().unwrap();
    assert!((missed_by - (5.0 - farthest)).abs() < 1e-4);
}

#[test]
fn a_page_replaces_no_other_file() {
    let folder = Folder::with(SLIDE);
    for (options, cause) in [
        ("--html scene.xml", "is the scene itself"),
        ("--html ./same --out same", "is also --out"),
        ("--html missing/page.html", "folder does not exist"),
    ] {
        let (status, _, errors) = folder.call(&format!("simulate scene.xml {options}"));
        assert!(status == 2 && errors.contains("--html") && errors.contains(cause), "{errors}");
    }
    assert_eq!((folder.read("scene.xml").as_str(), folder.0.path().read_dir().unwrap().count()), (SLIDE, 1));
}

#[test]
fn a_fit_shows_a_glitch_in_its_ghost_and_its_residuals() {
    let (folder, place) = (Folder::with(SLIDE), |time: f64| 2.0 * time - 0.5 * 0.25 * 9.81 * time * time);
    let rows = (0..60).map(|row| {
        let (time, error) = (0.01 * f64::from(row), if row == 30 { 0.05 } else { 1e-4 * f64::from(row * row).sin() });
        format!("{time},{}\n", place(time) + error)
    });
    folder.write("log.csv", format!("time,block.x\n{}", String::from_iter(rows)));
    assert_eq!(folder.call("identify scene.xml log.csv --fit friction --html log.csv").0, 2);
    folder.json("identify scene.xml log.csv --fit friction --html page.html");
    let page = data(&folder.read("page.html"));
    let view = &page["views"][0];
    let [predicted, ghost] = ["poses", "ghost"].map(|key| unpack(&view["film"][key], f32::from_le_bytes)[30 * 7]);
    assert!((predicted - place(0.3)).abs() < 1e-3 && (ghost - place(0.3) - 0.05).abs() < 1e-6, "{predicted} {ghost}");
    for (row, [_, residual]) in points(&view["plots"][1]["lines"][0]).into_iter().enumerate() {
        assert!((residual - if row == 30 { 0.05 } else { 0.0 }).abs() < 1e-3, "{row}: {residual}");
    }
    let profile = points(&page["details"][0]["plots"][0]["lines"][0]);
    let lowest = profile.iter().min_by(|a, b| a[1].total_cmp(&b[1])).unwrap();
    assert!((lowest[0] - 0.25).abs() < 1e-3 && profile[0][1] > 0.0 && profile.last().unwrap()[1] > 0.0);
}

#[test]
fn a_strip_has_a_slip_that_the_replay_skips() {
    // 40,000 steps are shown one in eight. The block slips for two of them.
    let scene = crate::common::block(&[("friction", 0.3), ("timestep", 1e-3), ("block.vx", 2.5e-3 * 0.3 * 9.81)]);
    let page = data(&scene.simulate_to_html(&Run::steps(40_000), &[]).unwrap());
    assert!(contacts(&page).iter().flat_map(|(_, rows)| rows).all(|row| row[6] == 0.0));
    let bits = unpack(&page["views"][0]["film"]["strips"]["pairs"][0][1], u8::from_le_bytes);
    assert_eq!((&bits[..3], bits.len()), (&[0.0, 3.0, 1.0][..], 5001));
    assert!(bits[2..].iter().all(|&own| own == 1.0));
}
