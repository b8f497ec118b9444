//! The cost of a manifold for every pair of shapes, and of box against box beside parry's.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use nalgebra::{Isometry3, Vector3};
use parry3d_f64::math::{Pose, Rotation, Vector};
use parry3d_f64::query::ContactManifold;
use parry3d_f64::query::details::contact_manifold_cuboid_cuboid;
use parry3d_f64::shape::Cuboid;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::{Scene, bench_manifolds};

/// Each sample is this many poses, so that it sees many features.
const POSES: usize = 256;

/// The gap (m) up to which points are wanted.
const MARGIN: f64 = 2e-3;

const HALF_SIZES: [f64; 3] = [0.1, 0.08, 0.06];

/// Names and MJCF attributes.
const SHAPES: &[(&str, &str)] = &[
    ("plane", r#"type="plane" size="1 1 1""#),
    ("hfield", r#"type="hfield" hfield="hills""#),
    ("sphere", r#"type="sphere" size="0.06""#),
    ("capsule", r#"type="capsule" size="0.03 0.03""#),
    ("box", r#"type="box" size="0.1 0.08 0.06""#),
    ("cylinder", r#"type="cylinder" size="0.07 0.06""#),
    ("ellipsoid", r#"type="ellipsoid" size="0.1 0.08 0.06""#),
    ("hull", r#"type="mesh" mesh="gem""#),
];

/// How many of the shapes, from the first on, cannot move.
const FIXED_ONLY: usize = 2;

const ASSETS: &str = r#"<asset>
    <hfield name="hills" nrow="4" ncol="4" size="0.3 0.3 0.05 0.1" elevation="0 1 2 1 2 3 1 0 1 2 4 2 0 1 2 1"/>
    <mesh name="gem" scale="0.02 0.02 0.02" vertex="0 3 5  0 3 -5  0 -3 5  0 -3 -5  3 5 0  3 -5 0  -3 5 0  -3 -5 0
        5 0 3  -5 0 3  5 0 -3  -5 0 -3"/>
</asset>"#;

type Poses = Vec<[Isometry3<f64>; 2]>;

/// The first shape fixed and the second free.
fn pair(first: &str, second: &str) -> Scene {
    let bodies = format!("<worldbody><geom {first}/><body><freejoint/><geom {second}/></body></worldbody>");
    Scene::from_xml(&format!("<mujoco>{ASSETS}{bodies}</mujoco>")).unwrap()
}

fn vector(rng: &mut ChaCha8Rng, size: f64) -> Vector3<f64> {
    Vector3::from_fn(|_, _| rng.random_range(-size..size))
}

/// Seeded poses, from a rule for the second shape's in the frame of the first.
fn poses(relative: impl Fn(&mut ChaCha8Rng) -> Isometry3<f64>) -> Poses {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let place = |_| {
        let first = Isometry3::new(vector(rng, 1.0), vector(rng, 3.0));
        [first, first * relative(rng)]
    };
    (0..POSES).map(place).collect()
}

/// Any attitude, brought in from any side until the shapes touch.
fn touching(scene: &Scene) -> Poses {
    poses(|rng| {
        let (mut direction, angles) = (vector(rng, 1.0).normalize(), vector(rng, 3.0));
        direction.z = direction.z.abs();
        let at = |range: f64| Isometry3::new(direction * range, angles);
        let (mut near, mut far) = (0.0, 10.0);
        for _ in 0..24 {
            let range = 0.5 * (near + far);
            let is_near = bench_manifolds(scene, &[[Isometry3::identity(), at(range)]], 0.0)() > 0;
            *(if is_near { &mut near } else { &mut far }) = range;
        }
        at(near)
    })
}

fn every_pair(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("touching");
    group.throughput(Throughput::Elements(POSES as u64));
    for (index, (first, attributes)) in SHAPES.iter().enumerate() {
        for (second, others) in &SHAPES[index.max(FIXED_ONLY)..] {
            let scene = pair(attributes, others);
            let mut job = bench_manifolds(&scene, &touching(&scene), MARGIN);
            group.bench_function(format!("{first}_{second}"), |bencher| bencher.iter(&mut job));
        }
    }
}

/// Both start from world poses and an empty manifold, whose storage they reuse.
fn boxes_beside_parry(criterion: &mut Criterion) {
    let (scene, cuboid) = (pair(SHAPES[4].1, SHAPES[4].1), Cuboid::new(Vector::from_array(HALF_SIZES)));
    let top = Vector3::z() * 2.0 * HALF_SIZES[2];
    let twisted = |rng: &mut ChaCha8Rng| {
        Isometry3::new(top + vector(rng, 0.05).xy().push(0.0), Vector3::z() * rng.random_range(-3.0..3.0))
    };
    for (name, poses) in [
        ("aligned", poses(|_| Isometry3::new(top, Vector3::zeros()))),
        ("twisted", poses(twisted)),
        ("rocking", poses(|rng| twisted(rng) * Isometry3::rotation(vector(rng, 5e-3)))),
        ("touching", touching(&scene)),
        ("overlapping", poses(|rng| Isometry3::new(vector(rng, 0.1), vector(rng, 3.0)))),
        ("apart", poses(|rng| Isometry3::new(vector(rng, 1.0).normalize() * 0.28, vector(rng, 3.0)))),
    ] {
        let mut group = criterion.benchmark_group(format!("box_box/{name}"));
        group.throughput(Throughput::Elements(POSES as u64));
        let mut job = bench_manifolds(&scene, &poses, MARGIN);
        group.bench_function("stiction", |bencher| bencher.iter(&mut job));

        let convert = |pose: Isometry3<f64>| {
            Pose::from_parts(
                Vector::from_array(pose.translation.into()),
                Rotation::from_array(pose.rotation.coords.into()),
            )
        };
        let poses: Vec<_> = poses.iter().map(|pair| pair.map(convert)).collect();
        let mut manifold = ContactManifold::<(), ()>::new();
        let mut count = |[a, b]: &[Pose; 2]| {
            manifold.clear();
            contact_manifold_cuboid_cuboid(&a.inv_mul(b), &cuboid, &cuboid, MARGIN, &mut manifold);
            black_box(&manifold).points.len()
        };
        group.bench_function("parry", |bencher| bencher.iter(|| poses.iter().map(&mut count).sum::<usize>()));
    }
}

fn main() {
    let brief = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let mut criterion = brief.configure_from_args();
    every_pair(&mut criterion);
    boxes_beside_parry(&mut criterion);
    criterion.final_summary();
}
