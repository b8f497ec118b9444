//! Seeded properties of every pair, in general and in degenerate poses.

use std::f64::consts::{FRAC_PI_4, TAU};
use std::sync::LazyLock;

use nalgebra::{Matrix3, Rotation3, Vector3};
use num_dual::Dual64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Vector, collide, handles, nearest, tangents};
use crate::collision::piece::{Core, Piece};
use crate::collision::{Frame, Point, Touch};
use crate::math::hull::Hull;

const TRIALS: usize = 240;

static TRIANGLE: [Vector; 3] = [Vector::new(-1.0, -1.0, 0.0), Vector::new(1.0, -1.0, 0.0), Vector::new(0.0, 1.0, 0.0)];

/// A pebble, and a prism of twelve sides.
static HULLS: LazyLock<[Hull; 2]> = LazyLock::new(|| {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let pebble: Vec<_> = (0..40).map(|_| random(&mut rng).normalize() + Vector::x() * 0.25).collect();
    let corner = |k: i32| Rotation3::new(Vector::z() * f64::from(k / 2) * TAU / 12.0) * Vector::x();
    let prism: Vec<_> = (0..24).map(|k| corner(k) + Vector::z() * (f64::from(k % 2) - 0.5)).collect();
    [pebble, prism].map(|points| Hull::new(&points).unwrap())
});

fn cores() -> [(&'static str, Core<'static>); 9] {
    [
        ("plane", Core::Plane),
        ("sphere", Core::Point),
        ("capsule", Core::Segment),
        ("box", Core::Box),
        ("cylinder", Core::Cylinder),
        ("ellipsoid", Core::Ball),
        ("pebble", Core::Hull(&HULLS[0])),
        ("prism", Core::Hull(&HULLS[1])),
        ("triangle", Core::Triangle(&TRIANGLE)),
    ]
}

fn random(rng: &mut ChaCha8Rng) -> Vector {
    Vector::from_fn(|_, _| rng.random_range(-1.0..1.0))
}

fn turn(by: Vector) -> Matrix3<f64> {
    Rotation3::new(by).into_inner()
}

/// The frame of a core with sizes taken from `size`.
fn sized(core: Core, size: Vector, pos: Vector, rot: Matrix3<f64>) -> Frame<f64> {
    let (stretch, radius) = match core {
        Core::Plane => (Vector::zeros(), 0.0),
        Core::Point => (Vector::zeros(), size.x),
        Core::Segment => (Vector::z() * size.z, size.x * 0.5),
        Core::Cylinder => (size.xxz(), 0.0),
        Core::Box | Core::Ball => (size, 0.0),
        Core::Hull(_) | Core::Triangle(_) => (size.xxx(), 0.0),
    };
    Frame { pos, rot, stretch, radius, ..Frame::unplaced() }
}

#[derive(Clone, Copy)]
struct Case {
    cores: [Core<'static>; 2],
    frames: [Frame<f64>; 2],
}

impl Case {
    fn pieces(&self) -> [Piece<'_>; 2] {
        [0, 1].map(|side| Piece { core: self.cores[side], frame: &self.frames[side] })
    }

    fn nearest(&self) -> Point {
        let [a, b] = self.pieces();
        nearest(&a, &b).unwrap()
    }

    fn manifold(&self, margin: f64) -> Vec<Point> {
        let ([a, b], mut points) = (self.pieces(), Vec::new());
        collide(&a, &b, margin, &mut points);
        points
    }

    fn separation(&self, normal: &Vector) -> f64 {
        let [a, b] = self.pieces();
        normal.dot(&(b.support(&-normal) - a.support(normal)))
    }

    /// The greatest separation that a random search over support planes finds.
    fn search(&self, rng: &mut ChaCha8Rng) -> f64 {
        if matches!(self.cores[0], Core::Plane) {
            return self.separation(&self.frames[0].rot.column(2).into());
        }
        let mut best = (f64::MIN, Vector::zeros());
        for step in 0..1500 {
            let normal = (best.1 + random(rng) * 10.0 * 0.985_f64.powi((step - 300).max(0))).normalize();
            let separation = self.separation(&normal);
            best = if separation > best.0 { (separation, normal) } else { best };
        }
        best.0
    }
}

/// Checks each pair in general poses, and unless `general_only` in aligned, nearly aligned and touching ones.
fn for_each_case(general_only: bool, mut check: impl FnMut(&Case, &mut ChaCha8Rng) -> Vec<(&'static str, f64, f64)>) {
    let (mut rng, mut failures) = (ChaCha8Rng::seed_from_u64(3), Vec::new());
    let mut worst = std::collections::BTreeMap::new();
    for (index, (first, a)) in cores().into_iter().enumerate() {
        for (second, b) in cores().into_iter().skip(index) {
            for trial in 0..TRIALS {
                let style = if general_only { 0 } else { trial % 4 };
                let frames = [a, b].map(|core| {
                    let [size, pos, axis] = [(); 3].map(|()| random(&mut rng));
                    if style == 0 {
                        return sized(core, size.add_scalar(1.3) * 0.1, pos * 0.2, turn(axis * 3.0));
                    }
                    let eighths = Vector::ith(rng.random_range(0..3), FRAC_PI_4 * (axis.x * 2.5).round());
                    let wobble = if style == 3 { 10.0_f64.powf(rng.random_range(-13.0..-2.0)) } else { 0.0 };
                    let pos = (pos * 1.5).map(f64::round) * 0.125 + random(&mut rng) * wobble;
                    sized(
                        core,
                        size.map(|x| if x < 0.0 { 0.125 } else { 0.25 }),
                        pos,
                        turn(axis * wobble) * turn(eighths),
                    )
                });
                let mut case = Case { cores: [a, b], frames };
                for (frame, core) in case.frames.iter_mut().zip(case.cores).filter(|_| trial % 5 == 4) {
                    frame.radius +=
                        if matches!(core, Core::Box | Core::Cylinder | Core::Hull(_)) { 0.03125 } else { 0.0 };
                }
                if !handles(&case.pieces()[0], &case.pieces()[1]) {
                    break;
                }
                if !general_only && trial % 3 > 0 {
                    let (touch, gap) =
                        (case.nearest().touch, [0.0, -4e-11, 1e-12, 1e-8, -1e-5][rng.random_range(0..5)]);
                    case.frames[1].pos += touch.normal * (gap - touch.gap);
                }
                if style >= 2 {
                    let rot = turn(random(&mut rng) * 3.0);
                    case.frames =
                        case.frames.map(|frame| Frame { pos: rot * frame.pos, rot: rot * frame.rot, ..frame });
                }
                for (what, error, limit) in check(&case, &mut rng) {
                    let entry = worst.entry((what, style)).or_insert(0.0);
                    *entry = error.max(*entry);
                    if error.is_nan() || error > limit {
                        let gap = case.nearest().touch.gap;
                        failures
                            .push(format!("{first} {second} {trial} style {style}, gap {gap:.2e}: {what} {error:.2e}"));
                    }
                }
            }
        }
    }
    println!("worst errors by style: {worst:?}");
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

/// A gap that equals the separation along its normal, which no other normal beats, is the signed distance.
#[test]
fn distances_match_a_search_over_support_planes() {
    for_each_case(false, |case, rng| {
        let Touch { gap, normal, .. } = case.nearest().touch;
        vec![("own plane", (case.separation(&normal) - gap).abs(), 1e-7), ("search", case.search(rng) - gap, 1e-7)]
    });
}

#[test]
fn swapping_or_moving_a_pair_keeps_its_distance() {
    for_each_case(false, |case, rng| {
        let Case { cores: [a, b], frames: [first, second] } = *case;
        let (rot, shift) = (turn(random(rng) * 3.0), random(rng) * 1e3);
        let frames = case.frames.map(|frame| Frame { pos: rot * frame.pos + shift, rot: rot * frame.rot, ..frame });
        let (gap, swapped) =
            (case.nearest().touch.gap, Case { cores: [b, a], frames: [second, first] }.nearest().touch);
        vec![
            ("swapped", (swapped.gap - gap).abs(), 1e-7),
            ("swapped normal", (case.separation(&-swapped.normal) - gap).abs(), 1e-7),
            ("moved", (Case { frames, ..*case }.nearest().touch.gap - gap).abs(), 1e-7),
        ]
    });
}

/// The frames moving and growing at random rates.
fn moving(case: &Case, rng: &mut ChaCha8Rng) -> [Frame<Dual64>; 2] {
    [0, 1].map(|side| {
        let frame = &case.frames[side];
        let spin = random(rng).cross_matrix() * frame.rot;
        let rate = sized(case.cores[side], random(rng) * 0.1, random(rng) * 0.1, spin);
        Frame {
            form: frame.form,
            pos: frame.pos.zip_map(&rate.pos, Dual64::new),
            rot: frame.rot.zip_map(&rate.rot, Dual64::new),
            stretch: frame.stretch.zip_map(&rate.stretch, Dual64::new),
            radius: Dual64::new(frame.radius, rate.radius),
        }
    })
}

fn after(frames: &[Frame<Dual64>; 2], time: f64) -> [Frame<f64>; 2] {
    let at = |x: Dual64| x.re + x.eps * time;
    frames.map(|f| Frame {
        pos: f.pos.map(at),
        rot: f.rot.map(at),
        stretch: f.stretch.map(at),
        radius: at(f.radius),
        form: f.form,
    })
}

fn numbers<T: crate::math::Real>(Touch { gap, normal, point }: Touch<T>) -> [T; 7] {
    [gap, normal.x, normal.y, normal.z, point.x, point.y, point.z]
}

/// The differences are of whole searches, so a feature that froze something would fail.
#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-7;
    for_each_case(true, |case, rng| {
        let frames = moving(case, rng);
        let margin = case.nearest().touch.gap + 0.05;
        let [ahead, behind] = [STEP, -STEP].map(|time| Case { frames: after(&frames, time), ..*case });
        let ends = [ahead, behind].map(|case| case.manifold(margin));
        let mut triples = vec![("nearest", [case, &ahead, &behind].map(Case::nearest))];
        for point in case.manifold(margin) {
            if let [Some(&ahead), Some(&behind)] = ends.each_ref().map(|end| end.iter().find(|end| end.id == point.id))
            {
                triples.push(("manifold", [point, ahead, behind]));
            }
        }
        let mut errors = vec![("lost ids", f64::from(triples.len() == 1), 0.0)];
        for (what, [point, ahead, behind]) in triples {
            let dual = numbers(point.feature.evaluate(&frames[0], &frames[1]));
            let (ahead, behind) = (numbers(ahead.touch), numbers(behind.touch));
            let error =
                |k: usize| ((ahead[k] - behind[k]) / (2.0 * STEP) - dual[k].eps).abs() / (1.0 + dual[k].eps.abs());
            errors.push((what, (0..7).map(error).fold(0.0, f64::max), 1e-5));
            let [a, b] = after(&frames, STEP);
            errors.push(("moved gap", (point.feature.evaluate(&a, &b).gap - ahead[0]).abs(), 1e-10));
        }
        errors
    });
}

#[test]
fn manifolds_hold_the_distance_and_regular_points_on_both_shapes() {
    for_each_case(false, |case, rng| {
        let gap = case.nearest().touch.gap;
        let (points, frames) = (case.manifold(gap + 0.01), moving(case, rng));
        let least = points.iter().map(|point| point.touch.gap).fold(f64::INFINITY, f64::min);
        assert!(points.len() <= 9 && case.manifold(gap - 1e-7).is_empty());
        let mut errors = vec![("least gap", (least - gap).abs(), 2e-9)];
        for (index, point) in points.iter().enumerate() {
            assert!(point.id >> 32 == 0 && points[..index].iter().all(|other| other.id != point.id));
            let dual = numbers(point.feature.evaluate(&frames[0], &frames[1]));
            for (dual, stored) in dual.iter().zip(numbers(point.touch)) {
                errors.extend([("stored", (dual.re - stored).abs(), 1e-9), ("rate", dual.eps.abs(), 1e7)]);
            }
            for (piece, sign) in case.pieces().iter().zip([-0.5, 0.5]).filter(|_| gap > -1e-4) {
                let pos = point.touch.point + point.touch.normal * (sign * point.touch.gap);
                let dot = Piece { core: Core::Point, frame: &Frame { pos, ..Frame::unplaced() } };
                errors.push((
                    "off the shape",
                    crate::collision::narrowphase::nearest_pieces(piece, &dot).unwrap().touch.gap,
                    1e-6,
                ));
            }
        }
        errors
    });
}

/// However a resting shape tips, one of its points is lower than the middle of what touches.
#[test]
fn flat_contacts_are_supported_all_round_and_keep_their_ids() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let [plane, _, _, cuboid, cylinder, _, _, prism, triangle] = cores();
    for (below, above) in
        [plane, cuboid, cylinder, prism, triangle].into_iter().flat_map(|a| [(a, cylinder), (a, prism)])
    {
        for (width, shift) in [(0.1, 0.0), (0.1, 0.04), (0.5, 0.1), (0.03, 0.0)] {
            let mut ids = Vec::new();
            for _ in 0..20 {
                let pos = Vector::new(shift, 0.0, 0.0);
                let frames = [(below.1, width, Vector::zeros()), (above.1, 0.1, pos)]
                    .map(|(core, size, pos)| sized(core, Vector::repeat(size), pos, turn(random(&mut rng) * 1e-12)));
                let mut case = Case { cores: [below.1, above.1], frames };
                case.frames[1].pos.z -= case.separation(&Vector::z()) + 4e-11;
                let (points, name) = (case.manifold(1e-3), format!("{} on {} of {width}", above.0, below.0));
                assert!(points.iter().all(|point| (point.touch.gap + 4e-11).abs() < 1e-11), "{name}");
                assert!(points.iter().all(|point| (point.touch.normal - Vector::z()).norm() < 1e-8), "{name}");
                for tip in (0..16).map(|k| turn(Vector::z() * f64::from(k) * 0.4) * tangents(&Vector::z())[0]) {
                    let reach =
                        points.iter().map(|point| tip.dot(&(point.touch.point - pos * 0.5))).fold(0.0, f64::max);
                    assert!(reach > 0.3 * f64::min(width, 0.1), "{name}");
                }
                ids.push(points.iter().map(|point| point.id).collect::<std::collections::BTreeSet<_>>());
                assert_eq!(ids.first(), ids.last(), "{name}");
            }
        }
    }
}

#[test]
fn a_lying_cylinder_rests_on_the_two_ends_of_what_is_under_it() {
    let [plane, _, capsule, cuboid, cylinder, _, _, prism, _] = cores();
    let lying = turn(Vector::y() * 2.0 * FRAC_PI_4);
    for ((name, core), rot, half) in [
        (plane, Matrix3::identity(), 0.2),
        (cuboid, Matrix3::identity(), 0.1),
        (cylinder, Matrix3::identity(), 0.1),
        (cylinder, lying, 0.1),
        (capsule, lying, 0.1),
        (prism, lying, 0.05),
    ] {
        for roll in (0..50).map(|k| turn(Vector::x() * f64::from(k) * 0.13)) {
            let roller = sized(Core::Cylinder, Vector::new(0.05, 0.0, 0.2), Vector::zeros(), roll * lying);
            let frames = [sized(core, Vector::repeat(0.1), Vector::zeros(), rot), roller];
            let mut case = Case { cores: [core, Core::Cylinder], frames };
            case.frames[1].pos.z -= case.separation(&Vector::z()) + 4e-11;
            let mut places: Vec<Vector3<f64>> = case.manifold(1e-3).iter().map(|point| point.touch.point).collect();
            places.sort_by(|a, b| a.x.total_cmp(&b.x));
            assert_eq!(places.len(), 2, "{name}");
            assert!((places[0].xy() + places[1].xy()).norm() < 1e-9 && (places[1].x - half).abs() < 1e-9, "{name}");
        }
    }
}
