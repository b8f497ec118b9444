//! Meshes, height fields, and the pairs and excludes of MJCF. Every shape here is generated.

use std::f64::consts::{PI, SQRT_2, TAU};

use nalgebra::Vector3;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Blueprint, Body, BodyId, Geom, HeightField, Mesh, MeshInertia, Model, Scene};

use crate::common::{G, assert_near, final_values, free, in_space, on_floor, value_and_slopes, with};

type Surface = (Vec<[f64; 3]>, Vec<[u32; 3]>);

fn split(quads: impl IntoIterator<Item = [u32; 4]>) -> Vec<[u32; 3]> {
    quads.into_iter().flat_map(|[a, b, c, d]| [[a, b, c], [a, c, d]]).collect()
}

/// A section in x and z, drawn out along y. It runs clockwise, and its first corner sees all the others.
fn prism(section: &[[f64; 2]], half: f64) -> Surface {
    let n = section.len() as u32;
    let vertices = [-half, half].into_iter().flat_map(|y| section.iter().map(move |&[x, z]| [x, y, z]));
    let mut triangles = split((0..n).map(|k| [k, (k + 1) % n, (k + 1) % n + n, k + n]));
    triangles.extend((1..n - 1).flat_map(|k| [[0, k + 1, k], [n, n + k, n + k + 1]]));
    (vertices.collect(), triangles)
}

fn brick([x, y, z]: [f64; 3]) -> Surface {
    prism(&[[-x, -z], [-x, z], [x, z], [x, -z]], y)
}

fn trough() -> Surface {
    prism(&[[0.0, 0.0], [0.5, 0.5], [0.5, -0.1], [0.0, -0.1], [-0.5, -0.1], [-0.5, 0.5]], 0.5)
}

/// Two arms, 0.3 long and 0.1 thick, along x and z from the origin.
fn ell() -> Surface {
    prism(&[[0.0, 0.0], [0.0, 0.3], [0.1, 0.3], [0.1, 0.1], [0.3, 0.1], [0.3, 0.0]], 0.05)
}

/// A loop of radii and heights, turned about z.
fn lathe(profile: &[[f64; 2]], steps: u32) -> Surface {
    let n = profile.len() as u32;
    let angles = (0..steps).map(|k| TAU * f64::from(k) / f64::from(steps));
    let vertices = angles.flat_map(|angle| profile.iter().map(move |&[r, z]| [r * angle.cos(), r * angle.sin(), z]));
    let at = |step: u32, k: u32| step % steps * n + k % n;
    let quads = (0..steps).flat_map(|i| (0..n).map(move |k| [at(i, k), at(i + 1, k), at(i + 1, k + 1), at(i, k + 1)]));
    (vertices.collect(), split(quads))
}

fn cup() -> Surface {
    lathe(&[[0.0, 0.0], [0.1, 0.0], [0.1, 0.15], [0.09, 0.15], [0.09, 0.01], [0.0, 0.01]], 24)
}

fn torus() -> Surface {
    let ring = (0..12).map(|k| TAU * f64::from(k) / 12.0).map(|angle| [0.1 + 0.03 * angle.cos(), 0.03 * angle.sin()]);
    lathe(&Vec::from_iter(ring), 24)
}

/// An open sheet from -2 to 2 along x and y.
fn sheet(cells: u32, height: impl Fn(f64) -> f64) -> Surface {
    let (n, at) = (cells + 1, |k: u32| 4.0 * f64::from(k) / f64::from(cells) - 2.0);
    let quads = (0..n * cells).filter(|k| k % n < cells).map(|k| [k, k + 1, k + n + 1, k + n]);
    ((0..n * n).map(|k| [at(k % n), at(k / n), height(at(k % n))]).collect(), split(quads))
}

fn mesh((vertices, triangles): Surface) -> Mesh {
    Mesh::new(&vertices, &triangles).unwrap()
}

fn concave(name: &str, surface: Surface) -> Geom {
    Geom::mesh(name, mesh(surface)).concave(true)
}

fn on(ground: Geom, body: Body) -> Scene {
    let mut blueprint = Blueprint::new();
    blueprint.world().geoms.push(ground);
    blueprint.add(BodyId::WORLD, body);
    blueprint.build().unwrap()
}

fn values(scene: &Scene, of: &str) -> Vec<f64> {
    scene.values(&scene.quantities(of).unwrap()).unwrap()
}

fn words<T: ToString>(numbers: &[T]) -> String {
    Vec::from_iter(numbers.iter().map(T::to_string)).join(" ")
}

fn obj((vertices, triangles): &Surface) -> String {
    let faces = triangles.iter().map(|corners| format!("f {}\n", words(&corners.map(|k| k + 1))));
    vertices.iter().map(|vertex| format!("v {}\n", words(vertex))).chain(faces).collect()
}

fn collada((vertices, triangles): &Surface, asset: &str) -> String {
    let (points, count, faces) = (words(vertices.as_flattened()), vertices.len(), words(triangles.as_flattened()));
    format!(
        r##"<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1"><asset>{asset}</asset>
        <library_geometries><geometry id="g"><mesh><source id="p"><float_array id="a" count="{}">{points}</float_array>
        <technique_common><accessor source="#a" count="{count}" stride="3"><param name="X" type="float"/>
        <param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common></source>
        <vertices id="v"><input semantic="POSITION" source="#p"/></vertices><triangles count="{}">
        <input semantic="VERTEX" source="#v" offset="0"/><p>{faces}</p></triangles></mesh></geometry></library_geometries>
        <library_visual_scenes><visual_scene id="s"><node id="n"><instance_geometry url="#g"/></node></visual_scene>
        </library_visual_scenes><scene><instance_visual_scene url="#s"/></scene></COLLADA>"##,
        3 * count,
        triangles.len()
    )
}

/// Loads a scene whose asset folder holds one file.
fn load(assets: &str, world: &str, file: &str, bytes: &[u8]) -> stiction::Result<Scene> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    std::fs::write(folder.path().join("parts").join(file), bytes).unwrap();
    let text =
        format!(r#"<mujoco><compiler meshdir="parts"/><asset>{assets}</asset><worldbody>{world}</worldbody></mujoco>"#);
    std::fs::write(folder.path().join("scene.xml"), text).unwrap();
    Scene::load(folder.path().join("scene.xml"))
}

const PART: &str = r#"<body name="a"><freejoint/><geom type="mesh" mesh="part"/></body>"#;

#[test]
fn every_format_gives_the_same_brick() {
    let surface = brick([0.1, 0.2, 0.3]);
    let facets = Vec::from_iter(surface.1.iter().map(|corners| corners.map(|k| surface.0[k as usize])));
    let (mut text, mut binary) = ("solid brick\n".to_owned(), [&[0; 80][..], &12_u32.to_le_bytes()].concat());
    for corners in facets {
        let lines = corners.map(|corner| format!("vertex {}\n", words(&corner))).concat();
        text += &format!("facet normal 0 0 0\nouter loop\n{lines}endloop\nendfacet\n");
        binary.extend(
            [0.0; 3].iter().chain(corners.as_flattened()).flat_map(|&x| (x as f32).to_le_bytes()).chain([0; 2]),
        );
    }
    let lying = collada(&brick([10.0, 30.0, 20.0]), r#"<unit meter="0.01"/><up_axis>Y_UP</up_axis>"#);
    let files = [
        ("part.obj", obj(&surface).into()),
        ("part.stl", (text + "endsolid brick\n").into()),
        ("part.STL", binary),
        ("part.dae", lying.into()),
    ];
    for (file, bytes) in files {
        let scene = load(&format!(r#"<mesh file="{file}" inertia="exact"/>"#), PART, file, &bytes).unwrap();
        assert_near(&values(&scene, "a.mass,a.ixx,a.iyy,a.izz,a.cx"), &[48.0, 2.08, 1.6, 0.8, 0.0], 1e-12, 1e-12);
        assert_eq!(scene.warnings, [""; 0]);
    }
}

#[test]
fn masses_are_those_of_mujoco() {
    let of = |attributes: &str| {
        let assets = format!(r#"<mesh file="part.obj" {attributes}/>"#);
        values(&load(&assets, PART, "part.obj", obj(&trough()).as_bytes()).unwrap(), "a.mass,a.cx,a.cy,a.cz,a.iyy")
    };
    assert_near(&of(r#"inertia="exact""#), &[350.0, 0.0, 0.0, 0.104761904, 46.4920637], 1e-6, 1e-9);
    assert_near(&of(r#"inertia="convex""#), &[600.0, 0.0, 0.0, 0.2, 68.0], 1e-6, 1e-9);
    assert_near(&of(r#"inertia="shell""#)[..4], &[4314.213568, 0.0, 0.0, 0.131399782], 1e-6, 1e-9);
    assert_near(&of("")[..4], &[435.2670766, 0.0, 0.0, 0.127900613], 1e-6, 1e-9);
    let moved = of(r#"inertia="exact" refpos="1 2 3" refquat="1 0 0 1" scale="1 2 -3""#);
    assert_near(&moved[..4], &[2100.0, -2.0, 2.0, 3.0 * (3.0 - 0.104761904)], 1e-6, 0.0);
}

#[test]
fn an_ell_has_the_inertia_of_its_two_boxes() {
    let arms = [([0.05, 0.05, 0.15], [0.05, 0.0, 0.15]), ([0.1, 0.05, 0.05], [0.2, 0.0, 0.05])];
    let boxes = arms.into_iter().fold(Body::new("a"), |body, (size, pos)| body.geom(Geom::cuboid("", size).pos(pos)));
    let [got, expected] = [Body::new("a").geom(concave("", ell())), boxes]
        .map(|body| values(&in_space([body]), "a.mass,a.cx,a.cz,a.ixx,a.iyy,a.izz,a.ixz"));
    assert_near(&got, &expected, 1e-12, 0.0);
}

#[test]
fn bad_meshes_are_refused_with_their_file_and_cause() {
    let mut open = brick([0.1; 3]);
    open.1.pop();
    let mut beyond = brick([0.1; 3]);
    beyond.1[3][1] = 99;
    let cases = [
        ("part.obj", String::new(), "empty"),
        ("part.obj", "v 0 0 0\n".to_owned(), "empty"),
        ("part.obj", obj(&sheet(2, |_| 0.0)), "flat"),
        ("part.obj", obj(&open), "open"),
        ("part.obj", obj(&beyond), "not valid OBJ"),
        ("part.obj", obj(&brick([0.1, 0.1, 1e39])), "finite"),
        ("part.dae", collada(&beyond, ""), "index 99"),
        ("part.stl", "solid\nfacet".to_owned(), "not valid STL"),
        ("part.ply", "ply".to_owned(), "not supported"),
    ];
    for (file, text, cause) in cases {
        let message = load(&format!(r#"<mesh file="{file}" inertia="exact"/>"#), PART, file, text.as_bytes())
            .unwrap_err()
            .to_string();
        assert!(message.contains(file) && message.contains(cause), "{message}");
    }
    let missing = r#"<mesh name="part" file="gone.obj"/>"#;
    assert!(load(missing, PART, "other", b"").unwrap_err().to_string().contains("gone.obj: there is no such file"));
    let for_show = r#"<geom type="mesh" mesh="part" contype="0" conaffinity="0"/>"#;
    assert!(load(missing, for_show, "other", b"").unwrap().warnings[0].contains("gone.obj"));
    assert_eq!(load(missing, "", "other", b"").unwrap().warnings, [""; 0]);
    assert!(Mesh::new(&beyond.0, &beyond.1).unwrap_err().to_string().contains("index 99"));
}

#[test]
fn a_model_with_meshes_survives_storage() {
    let field = HeightField::new([1.0, 2.0], 0.5, 2, vec![0.0, 0.1, 0.2, 0.4]).unwrap();
    let part = Geom::mesh("a", mesh(ell()).inertia(MeshInertia::Convex)).concave(true);
    let scene = on(Geom::height_field("ground", field), free(part, [0.0, 0.0, 1.0]));
    let text = serde_json::to_string(&scene.model).unwrap();
    let model: Model = serde_json::from_str(&text).unwrap();
    assert_eq!((serde_json::to_string(&model).unwrap(), stiction::Params::new(&model)), (text, scene.params));
}

#[test]
fn a_ball_settles_in_a_trough_or_on_its_hull() {
    let scene = on(Geom::mesh("trough", mesh(trough())), free(Geom::sphere("a", 0.1), [0.1, 0.0, 0.65]));
    assert_near(&value_and_slopes(&scene, 1.0, "a.z", "trough.scale"), &[0.6, 0.5], 1e-6, 0.0);
    let scene = with(scene, &[("trough.concave", 1.0), ("friction", 0.3), ("a.z", 0.4)]);
    assert_near(&value_and_slopes(&scene, 5.0, "a.z", "a.radius"), &[0.1 * SQRT_2, SQRT_2], 1e-4, 0.0);
}

/// Each convex shape, with the height at which it rests.
fn sliders() -> [(Geom, f64); 6] {
    [
        (Geom::sphere("a", 0.1), 0.1),
        (Geom::cuboid("a", [0.15, 0.1, 0.05]), 0.05),
        (Geom::capsule("a", 0.05, 0.2).quat([1.0, 1.0, 0.0, 0.0]), 0.05),
        (Geom::cylinder("a", 0.15, 0.05), 0.05),
        (Geom::ellipsoid("a", [0.15, 0.1, 0.05]), 0.05),
        (Geom::mesh("a", mesh(brick([0.15, 0.1, 0.05]))), 0.05),
    ]
}

#[test]
fn nothing_trips_on_the_seams_of_triangles() {
    // Tiles that abut without sharing a vertex.
    let mut tiles = Surface::default();
    for k in 0..16 {
        let (vertices, triangles) = brick([0.125, 2.0 + 0.01 * f64::from(k), 0.125]);
        tiles.0.extend(vertices.iter().map(|[x, y, z]| [x + 0.25 * f64::from(k) - 1.875, *y, z - 0.125]));
        tiles.1.extend(triangles.iter().map(|corners| corners.map(|corner| corner + 8 * k)));
    }
    let field = Geom::height_field("field", HeightField::new([2.0, 2.0], 0.1, 41, vec![0.0; 41 * 41]).unwrap());
    for ground in [concave("sheet", sheet(32, |_| 0.0)), field, concave("tiles", tiles)] {
        for (geom, height) in sliders().into_iter().chain([(concave("a", ell()), 0.0)]) {
            for (speed, slant) in [(2.0, 0.0), (2.0, 0.4), (100.0, 0.4)] {
                println!("{} under {:?} at {speed}, {slant}", ground.name, geom.shape);
                let scene = on(ground.clone(), free(geom.clone(), [-1.0, 0.0, height]));
                let scene = with(scene, &[("friction", 0.0), ("a.vx", speed), ("a.vy", speed * slant)]);
                let end = final_values(&scene, 1.0 / speed, "a.vx,a.vy,a.z,a.wy");
                assert_near(&end, &[speed, speed * slant, height, 0.0], 0.0, 1e-6);
            }
        }
    }
}

#[test]
fn a_ball_rolls_down_terrain_at_five_sevenths() {
    let heights = Vec::from_iter((0..441).map(|k| 0.02 * f64::from(k % 21)));
    let ground = Geom::height_field("ground", HeightField::new([2.0, 2.0], 0.1, 21, heights).unwrap());
    let angle = 0.1_f64.atan();
    let scene = on(ground, free(Geom::sphere("a", 0.1), [1.0, 0.03, 0.3 + 0.1 / angle.cos()]));
    assert_near(
        &final_values(&scene, 2.0, "a.vx,a.vy"),
        &[-2.0 * 5.0 / 7.0 * G * angle.sin() * angle.cos(), 0.0],
        1e-6,
        1e-8,
    );
}

#[test]
fn a_ramp_is_met_without_sinking_in() {
    for (geom, height) in sliders() {
        let scene = on(concave("ground", sheet(8, |x| 0.2 * x.max(0.0))), free(geom, [-0.5, 0.1, height]));
        let summary = crate::common::simulate(&with(scene, &[("friction", 0.0), ("a.vx", 2.0)]), 0.6);
        assert!(
            summary.max_penetration < 1e-4 && values(&summary.end, "a.z")[0] > height + 0.05,
            "{}",
            summary.max_penetration
        );
    }
}

#[test]
fn shapes_rest_across_ridges_and_rims() {
    for (geom, height) in [(Geom::cuboid("a", [0.2, 0.2, 0.05]), 0.05), (Geom::cylinder("a", 0.2, 0.05), 0.05)] {
        for (ground, top) in [(cup(), 0.15), (torus(), 0.03)] {
            let scene = on(concave("ground", ground), free(geom.clone(), [0.01, 0.02, top + height + 0.01]));
            assert_near(&final_values(&scene, 0.3, "a.x,a.z,a.rx,a.vz"), &[0.01, top + height, 0.0, 0.0], 0.0, 1e-6);
        }
    }
}

#[test]
fn what_starts_sunk_comes_out_on_top() {
    let ground = Geom::height_field("ground", HeightField::new([2.0, 2.0], 2.0, 21, vec![0.0; 441]).unwrap());
    for (geom, height) in sliders() {
        for depth in [0.01, 0.12, 0.5] {
            let scene = on(ground.clone(), free(geom.clone(), [0.03, 0.01, height - depth]));
            assert_near(&values(&scene, "a+ground.distance"), &[-depth], 0.0, 1e-9);
            assert_near(&final_values(&scene, 0.1, "a.x,a.z"), &[0.03, height], 0.0, 1e-5);
        }
    }
}

#[test]
fn a_bullet_stops_at_a_sheet_from_either_side() {
    for side in [-1.0, 1.0] {
        for geom in [Geom::sphere("a", 0.01), Geom::cuboid("a", [0.01; 3])] {
            let mut scene = on(concave("wall", sheet(16, |_| 0.0)), free(geom, [0.25, 0.0, 1.3 * side]));
            scene = with(scene, &[("gravity.z", 0.0), ("timestep", 0.01), ("a.vz", -200.0 * side)]);
            assert_near(&final_values(&scene, 0.1, "a.z"), &[0.01 * side], 0.0, 1e-6);
        }
    }
}

#[test]
fn the_distance_to_an_ell_is_that_to_its_nearer_box() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let arms = [([0.05, 0.05, 0.15], [0.05, 0.0, 0.15]), ([0.15, 0.05, 0.05], [0.15, 0.0, 0.05])];
    let boxes =
        arms.into_iter().fold(Body::new("boxes"), |body, (size, pos)| body.geom(Geom::cuboid("", size).pos(pos)));
    let mut apart = 0;
    for (geom, _) in sliders() {
        for reach in [0.4, 0.4, 0.6, 50.0].repeat(10) {
            let body = free(geom.clone(), [(); 3].map(|()| rng.random_range(-reach..reach)));
            let body = body.quat([(); 4].map(|()| rng.random_range(-1.0..1.0)));
            let scene = in_space([Body::new("").geom(concave("ell", ell())), boxes.clone(), body]);
            let [got, expected] =
                ["a+ell.distance", "a+boxes.distance"].map(|of| value_and_slopes(&scene, 0.0, of, "a.x,a.ry"));
            if expected[0] > 0.0 {
                assert_near(&got[..1], &expected[..1], 0.0, 1e-9);
                assert_near(&got, &expected, 0.0, 1e-6);
                apart += 1;
            } else {
                assert!(got[0] < 0.0, "{got:?} is not an overlap like {expected:?}");
            }
        }
    }
    assert!((100..240).contains(&apart));
}

#[test]
fn height_fields_are_read_from_every_source() {
    let mut image = Vec::new();
    png::Encoder::new(&mut image, 3, 2).write_header().unwrap().write_image_data(&[1, 2, 3, 4, 5, 9]).unwrap();
    let heights = [4.0_f32, 5.0, 9.0, 1.0, 2.0, 3.0].map(f32::to_le_bytes);
    let binary = [&[2_u32, 3].map(u32::to_le_bytes)[..], &heights].concat().concat();
    let inline = r#"nrow="2" ncol="3" elevation="1 2 3 4 5 9""#;
    let world = r#"<geom name="g" type="hfield" hfield="h"/><body name="a" pos="0.6 0.4 2"><joint type="slide"/><geom size="1e-3"/></body>"#;
    let of = |source: &str, bytes: &[u8]| {
        load(&format!(r#"<hfield name="h" size="1 2 0.008 1" {source}/>"#), world, "data", bytes)
    };
    for (source, bytes) in [(inline, &[][..]), (r#"file="data""#, &image), (r#"file="data""#, &binary)] {
        // On the diagonal of a cell, from a height of 4 mm to one of 2 mm.
        assert_near(&final_values(&of(source, bytes).unwrap(), 1.0, "a.z"), &[0.0028 + 1e-3], 0.0, 1e-7);
    }
    assert_near(&values(&of(r#"nrow="2" ncol="2""#, b"").unwrap(), "a+g.distance"), &[1.999], 0.0, 1e-12);
    assert!(of(r#"file="data""#, &binary[..20]).unwrap_err().to_string().contains("data: this is neither"));
    assert!(of(r#"nrow="100000" ncol="100000""#, b"").unwrap_err().to_string().contains("at most"));
}

#[test]
fn moving_concave_meshes_hold_things_and_each_other() {
    let scene = on_floor([free(concave("cup", cup()), [0.0; 3]), free(Geom::sphere("a", 0.03), [0.0, 0.0, 0.1])]);
    assert_near(&final_values(&scene, 0.4, "a.z,cup.z"), &[0.04, 0.0], 0.0, 1e-7);
    let small = Geom::mesh("a", mesh(ell()).scaled([0.2; 3]).unwrap()).concave(true);
    let scene = on_floor([free(concave("cup", cup()), [0.0; 3]), free(small, [-0.02, 0.0, 0.05])]);
    assert_near(&final_values(&scene, 0.4, "a.z,a.ry,a+cup.force"), &[0.01, 0.0, G], 1e-5, 1e-6);
}

/// The pieces' error is how much nearer they are to a probe than the mesh itself. The probe is a tiny fixed concave
/// mesh, against which a moving one is decomposed. `--nocapture` prints the figures.
#[test]
fn convex_pieces_lie_close_to_the_surface() {
    for (name, surface, allowed) in [("L", ell(), 1e-9), ("cup", cup(), 1e-3), ("torus", torus(), 1e-3)] {
        let (part, mut rng) = (mesh(surface), ChaCha8Rng::seed_from_u64(2));
        let probe = |name: &str| Geom::mesh(name, mesh(brick([1e-6; 3])));
        let probes = Body::new("probes").geom(probe("coarse").concave(true)).geom(probe("exact"));
        let scene = in_space([probes, free(Geom::mesh("part", part.clone()).concave(true), [0.0; 3])]);
        let errors = Vec::from_iter((0..300).map(|_| {
            let corners = part.triangles()[rng.random_range(0..part.triangles().len())];
            let [a, b, c] = corners.map(|k| Vector3::from(part.vertices()[k as usize]));
            let place = a.lerp(&b.lerp(&c, rng.random()), rng.random::<f64>().sqrt())
                + (b - a).cross(&(c - a)).normalize() * 0.005;
            let moved = with(scene.clone(), &[("part.x", -place.x), ("part.y", -place.y), ("part.z", -place.z)]);
            let distances = values(&moved, "part+exact.distance,part+coarse.distance");
            (distances[0] - distances[1]).abs()
        }));
        let worst = errors.iter().copied().fold(0.0, f64::max);
        println!("{name}: worst {worst:.1e} m, mean {:.1e} m", errors.iter().sum::<f64>() / 300.0);
        assert!(worst < allowed);
    }
}

#[test]
fn round_shapes_are_read_with_fromto() {
    for (kind, volume) in [("capsule", 0.004 + 0.004 / 3.0), ("cylinder", 0.004), ("ellipsoid", 0.008 / 3.0)] {
        let world = format!(r#"<body name="a"><geom type="{kind}" size="0.1" fromto="0 0 0 0.4 0 0"/></body>"#);
        assert_near(
            &values(&load("", &world, "none", b"").unwrap(), "a.mass,a.cx"),
            &[1000.0 * PI * volume, 0.2],
            1e-12,
            0.0,
        );
    }
}

#[test]
fn pairs_excludes_and_flags_decide_what_collides() {
    let of = |extra: &str, masks: &str| {
        Scene::from_xml(&format!(
            r#"<mujoco>{extra}<worldbody><geom name="floor" type="plane" size="1 1 1"/><body name="a" pos="0 0 0.02">
               <freejoint/><geom name="a" type="box" size="0.1 0.1 0.02" {masks}/></body></worldbody></mujoco>"#
        ))
    };
    let slide =
        |extra: &str, masks: &str| final_values(&with(of(extra, masks).unwrap(), &[("a.vx", 2.0)]), 0.1, "a.vx,a.vz");
    let (exclude, pair) = (r#"<exclude body1="a" body2="world"/>"#, r#"<pair geom1="a" geom2="floor" class="icy"/>"#);
    let classes = r#"<default><default class="icy"><pair friction="0.1 0.1"/></default></default>"#;
    assert_near(&slide(&format!("<contact>{exclude}</contact>"), ""), &[2.0, -0.1 * G], 1e-9, 0.0);
    assert_near(&slide(r#"<option><flag contact="disable"/></option>"#, ""), &[2.0, -0.1 * G], 1e-9, 0.0);
    let paired = slide(&format!("{classes}<contact>{exclude}{pair}</contact>"), r#"contype="0" conaffinity="0""#);
    assert_near(&paired, &[2.0 - 0.01 * G, 0.0], 0.0, 1e-6);
    assert_near(&slide(r#"<contact><pair geom1="a" geom2="floor" condim="1"/></contact>"#, ""), &[2.0, 0.0], 0.0, 1e-6);
    let misspelt = of(r#"<contact><pair geom1="a" geom2="flor"/></contact>"#, "").unwrap_err().to_string();
    assert!(misspelt.contains("<xml>:1") && misspelt.contains("did you mean `floor`"), "{misspelt}");

    let child = |flag: &str| {
        let text = format!(
            r#"<mujoco><option><flag filterparent="{flag}"/></option><worldbody><body><joint/><geom size="0.1"/>
               <body name="a" pos="0 0 0.2"><joint type="slide"/><geom size="0.1"/></body></body></worldbody></mujoco>"#
        );
        final_values(&Scene::from_xml(&text).unwrap(), 0.1, "a.z")[0]
    };
    assert_near(&[child("disable"), child("enable")], &[0.2, 0.2 - 0.005 * G], 0.0, 1e-6);
}
