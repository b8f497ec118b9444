//! Seeded properties of every closed form, in general and in degenerate poses.

use std::f64::consts::FRAC_PI_4;

use nalgebra::{Matrix3, Rotation3, Vector3};
use num_dual::Dual64;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::box_vertex;
use crate::collision::feature::Kind;
use crate::collision::narrowphase::{collide_pieces, nearest_pieces};
use crate::collision::piece::{Core, Piece};
use crate::collision::{Frame, Point};
use crate::math::Real;

const CORES: [Core; 4] = [Core::Plane, Core::Point, Core::Segment, Core::Box];

#[derive(Clone, Copy, Debug)]
struct Case {
    cores: [Core<'static>; 2],
    frames: [Frame<f64>; 2],
}

impl Case {
    fn piece(&self, index: usize) -> Piece<'_> {
        Piece { core: self.cores[index], frame: &self.frames[index] }
    }

    fn manifold(&self, margin: f64) -> Vec<Point> {
        let mut points = Vec::new();
        collide_pieces(&self.piece(0), &self.piece(1), margin, &mut points);
        points
    }

    fn nearest(&self) -> Point {
        nearest_pieces(&self.piece(0), &self.piece(1)).unwrap_or_else(|| panic!("no point for {self:?}"))
    }

    fn moved(mut self, turn: Matrix3<f64>, shift: Vector3<f64>) -> Self {
        self.frames = self.frames.map(|frame| Frame { pos: turn * frame.pos + shift, rot: turn * frame.rot, ..frame });
        self
    }

    /// How far apart the shapes are along a unit direction.
    fn separation(&self, normal: &Vector3<f64>) -> f64 {
        let extent = |frame: &Frame<f64>| frame.rot.tr_mul(normal).abs().dot(&frame.stretch) + frame.radius;
        normal.dot(&(self.frames[1].pos - self.frames[0].pos)) - extent(&self.frames[0]) - extent(&self.frames[1])
    }

    /// The signed distance, as the best separation along every direction that any two features define.
    fn brute_force(&self) -> f64 {
        let [a, b] = &self.frames;
        if matches!(self.cores[0], Core::Plane) {
            return self.separation(&a.rot.column(2).into());
        }
        let axes: Vec<Vector3<f64>> = a.rot.column_iter().chain(b.rot.column_iter()).map(Into::into).collect();
        let mut directions: Vec<_> = axes.iter().flat_map(|u| axes.iter().map(|v| u.cross(v))).collect();
        for index in 0..64 {
            let line = b.pos - a.pos + b.arm(&box_vertex(index / 8)) - a.arm(&box_vertex(index % 8));
            directions.push(line);
            directions.extend(axes.iter().map(|axis| axis.cross(&line).cross(axis)));
        }
        let units = directions.iter().filter_map(|direction| direction.try_normalize(1e-100));
        units.map(|unit| self.separation(&unit).max(self.separation(&-unit))).fold(f64::NEG_INFINITY, f64::max)
    }
}

fn vector(rng: &mut ChaCha8Rng, size: f64) -> Vector3<f64> {
    Vector3::from_fn(|_, _| rng.random_range(-1.0..1.0) * size)
}

fn turn(angles: Vector3<f64>) -> Matrix3<f64> {
    Rotation3::new(angles).into_inner()
}

fn frame(core: Core, size: Vector3<f64>, pos: Vector3<f64>, rot: Matrix3<f64>) -> Frame<f64> {
    let (stretch, radius) = match core {
        Core::Plane => (Vector3::zeros(), 0.0),
        Core::Point => (Vector3::zeros(), size.x),
        Core::Segment => (Vector3::z() * size.z, size.x),
        _ => (size, if size.x > size.y { 0.25 * size.z } else { 0.0 }),
    };
    Frame { pos, rot, stretch, radius, ..Frame::unplaced() }
}

fn general(rng: &mut ChaCha8Rng, cores: [Core<'static>; 2]) -> Case {
    let range = *[0.05, 0.2, 0.5, 5.0].choose(rng).unwrap();
    let frames = cores.map(|core| {
        let size = Vector3::from_fn(|_, _| 0.5 * 0.02_f64.powf(rng.random()));
        frame(core, size, vector(rng, range), turn(vector(rng, 3.0)))
    });
    Case { cores, frames }
}

/// Sizes, places and angles on a grid, as in a scene built by hand, and then disturbed a little or not at all.
fn degenerate(rng: &mut ChaCha8Rng, cores: [Core<'static>; 2]) -> Case {
    let noise = |rng: &mut ChaCha8Rng| {
        let size = *[0.0, 0.0, 1e-12, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-3, 0.03].choose(rng).unwrap();
        vector(rng, size).map(|x| if rng.random_bool(0.7) { x } else { 0.0 })
    };
    let frames = cores.map(|core| {
        let size = Vector3::from_fn(|_, _| *[0.125, 0.125, 0.25].choose(rng).unwrap());
        let pos = Vector3::from_fn(|_, _| 0.125 * f64::from(rng.random_range(-2..=2))) + noise(rng);
        let eighths = *[0.0, 0.0, 1.0, 2.0, 2.0, 4.0].choose(rng).unwrap();
        frame(core, size, pos, turn(Vector3::ith(rng.random_range(0..3), eighths * FRAC_PI_4)) * turn(noise(rng)))
    });
    let case = Case { cores, frames };
    if rng.random() { case } else { case.moved(turn(vector(rng, 3.0)), vector(rng, 500.0)) }
}

/// Checks cases of every pair. A third of them are then slid along their normal until they about touch.
fn for_cases(
    count: usize,
    make: fn(&mut ChaCha8Rng, [Core<'static>; 2]) -> Case,
    check: impl Fn(Case, &mut ChaCha8Rng),
) {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for (index, &first) in CORES.iter().enumerate() {
        for &second in &CORES[index.max(1)..] {
            let weight = if index >= 2 { 8 } else { 1 };
            for _ in 0..count * weight {
                let mut case = make(rng, [first, second]);
                if rng.random_ratio(1, 3) {
                    let gap = *[0.0, 1e-12, -1e-12, -4e-11, 1e-8, -1e-8, 1e-5, -1e-5, 1e-3].choose(rng).unwrap();
                    let touch = case.nearest().touch;
                    case.frames[1].pos += touch.normal * (gap - touch.gap);
                }
                check(case, rng);
            }
        }
    }
}

/// The frames after a step along a direction in the space of both poses and both sizes.
fn nudged<T: Real>(case: &Case, direction: &[[Vector3<f64>; 3]; 2], step: T) -> [Frame<T>; 2] {
    [0, 1].map(|index| {
        let (frame, [shift, spin, growth]) = (&case.frames[index], &direction[index]);
        let moved = |value: f64, rate: f64| step * rate + value;
        Frame {
            form: frame.form,
            pos: frame.pos.zip_map(shift, moved),
            rot: frame.rot.zip_map(&(spin.cross_matrix() * frame.rot), moved),
            stretch: frame.stretch.zip_map(&growth.component_mul(&frame.stretch), moved),
            radius: moved(frame.radius, frame.radius * growth.x),
        }
    })
}

fn any_direction(rng: &mut ChaCha8Rng) -> [[Vector3<f64>; 3]; 2] {
    [(); 2].map(|()| [(); 3].map(|()| vector(rng, 1.0)))
}

#[test]
fn distances_match_a_brute_force_search() {
    for make in [general, degenerate] {
        for_cases(1000, make, |case, _| {
            let (expected, touch) = (case.brute_force(), case.nearest().touch);
            assert!((touch.gap - expected).abs() < 3e-8, "{} for {expected}: {case:?}", touch.gap);
            // A distance that is right to a tie fixes the normal only to the root of a tie over the line between the
            // cores, which is to nothing where round shapes overlap so far that their cores all but meet.
            let radii = case.frames[0].radius + case.frames[1].radius;
            if radii == 0.0 || (expected + radii).abs() > 1e-4 {
                assert!((case.separation(&touch.normal) - expected).abs() < 1e-3, "{:?}: {case:?}", case.nearest());
            }
            let least = case.manifold(expected + 1e-7).iter().map(|point| point.touch.gap).reduce(f64::min);
            assert!(least.is_some_and(|least| (least - touch.gap).abs() < 1e-13), "{case:?}");
            assert!(case.manifold(expected - 1e-7).is_empty(), "{case:?}");
        });
    }
}

#[test]
fn points_are_distinct_and_regular_and_match_their_features() {
    for make in [general, degenerate] {
        for_cases(1000, make, |case, rng| {
            let points = case.manifold(f64::INFINITY);
            let [a, b] = nudged(&case, &any_direction(rng), Dual64::new(0.0, 1.0));
            assert!(points.len() <= 9);
            for (index, Point { id, feature, touch }) in points.iter().enumerate() {
                let exact = feature.evaluate(&a, &b);
                assert!((exact.gap.re - touch.gap).abs() < 2e-8, "{feature:?} of {case:?}");
                assert!((exact.normal.map(|x| x.re) - touch.normal).norm() < 1e-12, "{feature:?} of {case:?}");
                assert!((exact.point.map(|x| x.re) - touch.point).norm() < 1e-7, "{feature:?} of {case:?}");
                let slopes = exact.normal.iter().chain(&exact.point).chain([&exact.gap]);
                assert!(slopes.into_iter().all(|x| x.eps.abs() < 1e7), "{feature:?} of {case:?}");
                assert!(points[..index].iter().all(|other| other.id != *id), "{points:?} of {case:?}");
            }
        });
    }
}

#[test]
fn swapping_and_moving_a_pair_change_nothing() {
    for_cases(300, general, |case, rng| {
        let touch = case.nearest().touch;
        let swapped = Case { cores: [case.cores[1], case.cores[0]], frames: [case.frames[1], case.frames[0]] };
        let (rot, shift) = (turn(vector(rng, 3.0)), vector(rng, 100.0));
        let (back, moved) = (swapped.nearest().touch, case.moved(rot, shift).nearest().touch);
        assert!((back.gap - touch.gap).abs() < 2e-9 && (moved.gap - touch.gap).abs() < 2e-9, "{case:?}");
        if touch.gap.abs() > 1e-6 {
            assert!((back.normal + touch.normal).norm() < 1e-6 && (back.point - touch.point).norm() < 1e-6, "{case:?}");
            assert!((moved.normal - rot * touch.normal).norm() < 1e-6, "{case:?}");
            assert!((moved.point - rot * touch.point - shift).norm() < 1e-6, "{case:?}");
        }
    });
}

#[test]
fn duals_match_finite_differences_by_pose_and_size() {
    for_cases(200, general, |case, rng| {
        let (Point { id, feature, touch }, direction, step) = (case.nearest(), any_direction(rng), 1e-7);
        let [up, down] = [step, -step].map(|step| Case { frames: nudged(&case, &direction, step), ..case }.nearest());
        // The distance has kinks where features change, and many of them meet where shapes just touch.
        if up.id != id || down.id != id || touch.gap.abs() < 1e-4 {
            return;
        }
        let [a, b] = nudged(&case, &direction, Dual64::new(0.0, 1.0));
        let (exact, up, down) = (feature.evaluate(&a, &b), up.touch, down.touch);
        let check = |exact: Dual64, change: f64| {
            assert!((exact.eps - change / (2.0 * step)).abs() < 1e-4 * (1.0 + exact.eps.abs()), "{feature:?} {case:?}");
        };
        assert_ne!(exact.gap.eps, 0.0);
        check(exact.gap, up.gap - down.gap);
        for axis in 0..3 {
            check(exact.normal[axis], up.normal[axis] - down.normal[axis]);
            check(exact.point[axis], up.point[axis] - down.point[axis]);
        }
    });
}

#[test]
fn flat_contacts_keep_their_whole_support_and_their_ids() {
    let (cube, slab, rod) = (Vector3::repeat(0.1), Vector3::new(1.0, 1.0, 0.1), Vector3::new(0.1, 0.0, 0.3));
    let (level, lying) = (Matrix3::identity(), turn(Vector3::y() * 2.0 * FRAC_PI_4));
    let on_top = |x: f64, y: f64| Vector3::new(x, y, 0.2);
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    // The lower shape, the upper one, and how many points they have, in all and of a vertex over a face.
    for (lower, upper, count, vertices) in [
        ((Core::Box, cube, level), (Core::Box, cube, on_top(0.0, 0.0), level), 4, 4),
        ((Core::Box, cube, level), (Core::Box, cube, on_top(0.05, 0.0), level), 4, 2),
        ((Core::Box, cube, level), (Core::Box, cube, on_top(0.05, 0.05), level), 4, 1),
        ((Core::Box, cube, level), (Core::Box, cube, on_top(0.0, 0.0), turn(Vector3::z() * 0.5)), 8, 0),
        ((Core::Box, cube, level), (Core::Box, slab, on_top(0.3, 0.2), turn(Vector3::z() * 0.5)), 4, 4),
        ((Core::Box, cube, level), (Core::Box, cube, Vector3::new(0.2005, 0.05, 0.2005), level), 2, 0),
        ((Core::Box, slab, level), (Core::Segment, rod, on_top(0.0, 0.0), lying), 2, 2),
        ((Core::Box, cube, level), (Core::Segment, rod, on_top(0.0, 0.0), lying), 2, 0),
        ((Core::Box, cube, level), (Core::Segment, rod, Vector3::new(0.0, 0.16, 0.18), lying), 2, 0),
        ((Core::Segment, rod, lying), (Core::Segment, rod, on_top(0.0, 0.0), lying), 2, 0),
        ((Core::Segment, rod, lying), (Core::Segment, rod, on_top(0.2, 0.0), lying), 2, 0),
    ] {
        let frames = [frame(lower.0, lower.1, Vector3::zeros(), lower.2), frame(upper.0, upper.1, upper.2, upper.3)];
        let case = Case { cores: [lower.0, upper.0], frames };
        let ids = |case: &Case| {
            let mut ids: Vec<_> = case.manifold(0.005).iter().map(|point| point.id).collect();
            ids.sort_unstable();
            ids
        };
        let points = case.manifold(0.005);
        let over_faces = points.iter().filter(|point| matches!(point.feature.kind, Kind::FaceVertex { .. })).count();
        assert_eq!((points.len(), over_faces), (count, vertices), "{case:?}");
        for _ in 0..100 {
            let jittered = Case { frames: nudged(&case, &any_direction(rng), 4e-11), ..case };
            assert_eq!(ids(&jittered.moved(turn(vector(rng, 3.0)), vector(rng, 500.0))), ids(&case), "{case:?}");
            let mut rocked = case;
            rocked.frames[1].rot = turn(vector(rng, 1e-4)) * rocked.frames[1].rot;
            assert!(ids(&rocked).len() >= count, "{rocked:?}");
        }
    }
}
