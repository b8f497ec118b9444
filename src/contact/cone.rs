//! The Coulomb cone `|f_t| <= mu f_n`, `f_n >= 0`.
//!
//! Vectors are in the [contact frame](contact_frame): the normal component first, then the two tangent ones.
//!
//! ```
//! use nalgebra::Vector3;
//! use stiction::cone;
//!
//! let force = cone::project(&Vector3::new(1.0, 3.0, 0.0), 1.0);
//! assert_eq!(force, Vector3::new(2.0, 2.0, 0.0));
//! assert!(cone::contains(&force, 1.0) && !cone::is_interior(&force, 1.0));
//! ```

use nalgebra::{Matrix3, Vector3};
use num_dual::Dual64;

use crate::math::Real;
use crate::math::vector::from_columns;

#[inline(always)]
fn tangent_length<T: Real>(z: &Vector3<T>) -> T {
    (z.y * z.y + z.z * z.z).sqrt()
}

/// Whether `force` is in the cone, its boundary included.
pub fn contains<T: Real>(force: &Vector3<T>, mu: T) -> bool {
    force.x.value() >= 0.0 && tangent_length(force).value() <= mu.value() * force.x.value()
}

/// Whether `force` is strictly inside the cone, where a contact sticks.
pub fn is_interior<T: Real>(force: &Vector3<T>, mu: T) -> bool {
    tangent_length(force).value() < mu.value() * force.x.value()
}

/// The point of the cone that is nearest to `z`.
///
/// A point inside is unchanged, one in the polar cone goes to the apex, and any other to the boundary. At zero
/// friction this clamps the normal component, and the derivative by `mu` is that from above.
#[inline]
pub fn project<T: Real>(z: &Vector3<T>, mu: T) -> Vector3<T> {
    let length = tangent_length(z);
    if length.value() < mu.value() * z.x.value() {
        return *z;
    }
    let normal = (z.x + mu * length) / (mu * mu + 1.0);
    if normal.value() <= 0.0 {
        return Vector3::zeros();
    }
    let scale = if length.value() > 0.0 { mu * normal / length } else { T::zero() };
    Vector3::new(normal, z.y * scale, z.z * scale)
}

/// The Jacobian of [`project`] by `z`, which is symmetric.
#[inline]
pub(super) fn projection_jacobian(z: &Vector3<f64>, mu: f64) -> Matrix3<f64> {
    let length = tangent_length(z);
    let normal = (z.x + mu * length) / (mu * mu + 1.0);
    if length < mu * z.x {
        return Matrix3::identity();
    } else if normal <= 0.0 {
        return Matrix3::zeros();
    }
    let inverse = if length > 0.0 { 1.0 / length } else { 0.0 };
    let (along, across) =
        (Vector3::new(1.0, mu * z.y * inverse, mu * z.z * inverse), Vector3::new(0.0, -z.z, z.y) * inverse);
    along * along.transpose() / (mu * mu + 1.0) + across * across.transpose() * (mu * normal * inverse)
}

/// `(x + root) / 2` and `root = sqrt(x² + 4k)`, without cancellation for negative `x`.
#[inline(always)]
pub(super) fn soft_positive_part<T: Real>(x: T, k: T) -> (T, T) {
    let root = (x * x + k * 4.0).sqrt();
    (if x.value() < 0.0 { k * 2.0 / (root - x) } else { (x + root) * 0.5 }, root)
}

/// A projection with no kinks, which tends to [`project`] as `k` goes to zero.
///
/// The exact projection applies `max(0, x)` to the two spectral values of `z`, `z_n - |z_t| / mu` and
/// `z_n + mu |z_t|`. This applies `(x + sqrt(x² + 4k)) / 2` instead, so `k` has the units of `z` squared and the
/// result is within `sqrt(2k)` of the exact one.
#[inline]
pub fn project_smoothed<T: Real>(z: &Vector3<T>, mu: T, k: T) -> Vector3<T> {
    let length = tangent_length(z);
    // The lower value is kept multiplied by `mu`, so that nothing divides by it.
    let (lower, lower_root) = soft_positive_part(mu * z.x - length, mu * mu * k);
    let (upper, upper_root) = soft_positive_part(z.x + mu * length, k);
    let roots = lower_root + mu * upper_root;
    let scale = if roots.value() > 0.0 { (lower + mu * upper) / roots } else { T::zero() };
    Vector3::new((mu * lower + upper) / (mu * mu + 1.0), z.y * scale, z.z * scale)
}

/// The point nearest to `z` of the elliptic cone `hypot(f_1 / mu[0], f_2 / mu[1]) <= f_n`.
///
/// ```
/// use nalgebra::Vector3;
///
/// let force = stiction::cone::project_elliptic(&Vector3::new(1.0, 0.0, 3.0), [0.1, 1.0]);
/// assert!((force - Vector3::new(2.0, 0.0, 2.0)).norm() < 1e-12);
/// ```
pub fn project_elliptic<T: Real>(z: &Vector3<T>, mu: [T; 2]) -> Vector3<T> {
    project_elliptic_smoothed(z, mu, T::zero())
}

/// A projection with no kinks, which tends to [`project_elliptic`] as `k` goes to zero. `k` has the units of `z` squared.
///
/// It minimises `|f - z|² - k ln(f_n² - (f_1 / mu[0])² - (f_2 / mu[1])²)`. With `f_n = z_n + λ`, each tangent component is
/// `z_i mu_i² f_n / (mu_i² f_n + λ)`, which leaves one monotone equation in `λ`.
pub fn project_elliptic_smoothed<T: Real>(z: &Vector3<T>, mu: [T; 2], k: T) -> Vector3<T> {
    /// The point and the equation's error, where the lesser of `λ` and `f_n` is `t`.
    fn at<T: Real>(z: &Vector3<T>, mu: [T; 2], k: T, t: T) -> (Vector3<T>, T) {
        let (normal, multiplier) = if z.x.value() < 0.0 { (t, t - z.x) } else { (t + z.x, t) };
        let [a, b] = [(z.y, mu[0]), (z.z, mu[1])].map(|(z, mu)| z * mu / (mu * mu * normal + multiplier));
        (Vector3::new(normal, a * mu[0] * normal, b * mu[1] * normal), -a * a - b * b - k / normal / multiplier + 1.0)
    }

    let plain = (z.map(T::value), mu.map(T::value), k.value());
    // Positive numbers are ordered as their bits are.
    let (least, mut high) = (1e-100 * (plain.0.amax() + plain.2.sqrt() + 1e-100), f64::MAX.sqrt().to_bits());
    let (mut low, is_past) = (least.to_bits(), |t: f64| at(&plain.0, plain.1, plain.2, t).1 >= 0.0);
    if is_past(least) {
        return at(z, mu, k, T::constant(least))
            .0
            .map(|x| if x.value().abs() > 1e50 * least { x } else { x.with_value(0.0) });
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if is_past(f64::from_bits(middle)) { &mut high } else { &mut low }) = middle;
    }
    let (t, dual) = (f64::from_bits(high), Dual64::constant);
    let slope = at(&plain.0.map(dual), plain.1.map(dual), dual(plain.2), Dual64::new(t, 1.0)).1.eps;
    at(z, mu, k, at(z, mu, k, T::constant(t)).1.chain(t, -1.0 / slope)).0
}

/// A right-handed orthonormal frame whose columns are the unit `normal` and two tangents.
///
/// It depends on the normal alone. Like any such frame it jumps somewhere: where the normal's z changes sign.
/// Friction is the same at every heading, so the motion does not. The construction is that of Duff and others,
/// *Building an Orthonormal Basis, Revisited* (2017).
#[inline]
pub fn contact_frame<T: Real>(normal: &Vector3<T>) -> Matrix3<T> {
    from_columns(contact_axes(normal, normal.z.value() < 0.0))
}

/// The columns of [`contact_frame`], on the given side of its jump. Each side is valid well past the jump.
#[inline(always)]
pub(crate) fn contact_axes<T: Real>(normal: &Vector3<T>, downward: bool) -> [Vector3<T>; 3] {
    let (x, y, sign) = (normal.x, normal.y, if downward { -1.0 } else { 1.0 });
    let a = -(normal.z + sign).recip();
    let b = x * y * a;
    [*normal, Vector3::new(x * x * a * sign + 1.0, b * sign, x * -sign), Vector3::new(b, y * y * a + sign, -y)]
}
