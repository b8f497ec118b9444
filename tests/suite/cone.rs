//! The friction cone's projections and frame.

use nalgebra::{Matrix3, Rotation3, Vector3};
use num_dual::Dual64;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use stiction::cone::{
    contact_frame, contains, is_interior, project, project_elliptic, project_elliptic_smoothed, project_smoothed,
};

fn samples(count: usize) -> impl Iterator<Item = (Vector3<f64>, f64)> {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    (0..count).map(move |_| (Vector3::from_fn(|_, _| random.random_range(-2.0..2.0)), random.random_range(0.0..3.0)))
}

#[test]
fn no_point_of_the_cone_is_nearer_than_the_projection() {
    for (z, mu) in samples(300) {
        let nearest = project(&z, mu);
        assert!(contains(&nearest, mu * (1.0 + 1e-12)));
        for (other, _) in samples(300) {
            let length = other.x.abs() * mu * (other.y.abs() / 1.5).min(1.0);
            let inside = Vector3::new(other.x.abs(), length * (2.0 * other.z).cos(), length * (2.0 * other.z).sin());
            assert!((z - nearest).dot(&(inside - nearest)) <= 1e-12, "{z} at {mu}");
        }
    }
}

#[test]
fn the_projection_is_idempotent_and_isotropic() {
    for (z, mu) in samples(2000) {
        let (once, turn) = (project(&z, mu), Rotation3::from_axis_angle(&Vector3::x_axis(), 5.0 * mu));
        assert!((project(&once, mu) - once).amax() < 1e-14);
        assert!((project(&(turn * z), mu) - turn * once).amax() < 1e-14);
    }
}

#[test]
fn the_polar_cone_goes_to_the_apex_and_the_interior_stays() {
    let (mut polar, mut interior) = (0, 0);
    for (z, mu) in samples(2000) {
        if mu * z.yz().norm() <= -z.x {
            assert_eq!(project(&z, mu), Vector3::zeros());
            polar += 1;
        } else if is_interior(&z, mu) {
            assert_eq!(project(&z, mu), z);
            interior += 1;
        }
    }
    assert!(polar > 100 && interior > 100);
    let boundary = Vector3::new(10.0, 3.0, 4.0);
    assert!(contains(&boundary, 0.5) && !is_interior(&boundary, 0.5));
    assert!(contains(&Vector3::zeros(), 0.5) && !contains(&-Vector3::<f64>::x(), 0.0));
}

#[test]
fn zero_friction_clamps_the_normal_and_keeps_a_one_sided_slope() {
    for (z, _) in samples(100).chain([(Vector3::x(), 0.0), (-Vector3::x(), 0.0), (Vector3::zeros(), 0.0)]) {
        assert_eq!(project(&z, 0.0), Vector3::new(z.x.max(0.0), 0.0, 0.0));
    }
    let sloped = project(&Vector3::new(2.0, 3.0, 0.0).map(Dual64::from), Dual64::new(0.0, 1.0));
    assert_eq!([sloped.x.eps, sloped.y.eps], [3.0, 2.0]);
}

#[test]
fn the_smoothed_projection_tends_to_the_exact_one() {
    let edges = [(Vector3::zeros(), 0.5), (Vector3::x(), 0.0), (Vector3::new(1.0, 2.0, 0.0), 0.0)];
    for (z, mu) in samples(1000).chain(edges) {
        for k in [1.0, 1e-2, 1e-6, 1e-12, 0.0] {
            let smooth = project_smoothed(&z, mu, k);
            assert!((smooth - project(&z, mu)).norm() <= f64::sqrt(2.0 * k) + 1e-14, "{z} at {mu}, {k}");
            assert!(contains(&smooth, mu * (1.0 + 1e-12)));
        }
    }
}

#[test]
fn the_smoothed_projection_has_the_slope_of_its_differences_even_on_the_axis() {
    let direction = Vector3::new(0.3, -0.5, 0.8);
    for (z, mu) in samples(200).chain([(Vector3::zeros(), 1.0), (Vector3::x(), 0.4)]) {
        let dual = project_smoothed(&z.zip_map(&direction, Dual64::new), mu.into(), 0.01.into());
        let at = |step: f64| project_smoothed(&(z + direction * step), mu, 0.01);
        assert!((dual.map(|x| x.eps) - (at(1e-7) - at(-1e-7)) / 2e-7).amax() < 1e-6);
    }
}

#[test]
fn no_point_of_an_elliptic_cone_is_nearer_than_its_projection() {
    for ((z, a), (_, b)) in samples(300).zip(samples(301).skip(1)) {
        let nearest = project_elliptic(&z, [a, b]);
        assert!((nearest.y / a).hypot(nearest.z / b) <= nearest.x * (1.0 + 1e-12), "{z} at {a}, {b}");
        for (other, _) in samples(100) {
            let inside = Vector3::new(1.0, a * (2.0 * other.z).cos(), b * (2.0 * other.z).sin()) * other.x.abs();
            assert!((z - nearest).dot(&(inside - nearest)) <= 1e-10, "{z} at {a}, {b}");
        }
        assert!((project_elliptic(&z, [a, a]) - project(&z, a)).amax() < 1e-12);
        assert!((project_elliptic_smoothed(&z, [a, b], 1e-14) - nearest).amax() < 1e-6);
    }
}

#[test]
fn the_elliptic_projections_have_the_slopes_of_their_differences() {
    let direction = Vector3::new(0.3, -0.5, 0.8);
    for ((z, mu), k) in samples(200).flat_map(|sample| [(sample, 0.0), (sample, 0.01)]) {
        let dual = project_elliptic_smoothed(
            &z.zip_map(&direction, Dual64::new),
            [Dual64::new(mu, 1.0), 0.4.into()],
            k.into(),
        );
        let at = |step: f64| project_elliptic_smoothed(&(z + direction * step), [mu + step, 0.4], k);
        assert!((dual.map(|x| x.eps) - (at(1e-7) - at(-1e-7)) / 2e-7).amax() < 1e-6, "{z} at {mu}, {k}");
    }
}

#[test]
fn the_frame_is_orthonormal_and_right_handed() {
    let axes = (0..6).map(|i| Vector3::ith(i % 3, if i < 3 { 1.0 } else { -1.0 }));
    for normal in samples(1000).map(|(z, _)| z.normalize()).chain(axes) {
        let frame = contact_frame(&normal);
        assert_eq!(frame.column(0), normal);
        assert!((frame.transpose() * frame - Matrix3::identity()).amax() < 1e-14);
        assert!((frame.determinant() - 1.0).abs() < 1e-14);
    }
}
