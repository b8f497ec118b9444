//! The parts of the impact law that are not solves.
//!
//! An impact first compresses: an inelastic frictional solve gives impulses `c`. It then expands by the normal
//! impulses `e c_n`, and friction within the radii `mu e c_n` takes out as much kinetic energy as it can, jointly
//! over all the contacts. For one `e <= 1` that cannot gain energy.

use crate::math::Real;

/// The approach speed (m/s) up to which a touch is no impact, and restitution is zero.
pub(crate) const SLOW: f64 = 0.01;

/// The approach speed (m/s) from which restitution acts in full.
const BRISK: f64 = 0.05;

/// The factor on every restitution of an impact, from its fastest approach. It lets a bouncing body come to rest.
pub(crate) fn fade<T: Real>(approach: T) -> T {
    let x = ((approach - SLOW) / (BRISK - SLOW)).larger(T::zero()).smaller(T::one());
    x * x * (x * -2.0 + 3.0)
}

/// The share of the expansion that compression has the energy for. It is below one only where restitutions differ.
///
/// `impulses` are those of the two stages, and `speeds` the rows' velocities before, between and after them.
pub(crate) fn affordable_share<T: Real>(
    [compress, expand]: [&[T]; 2],
    [before, between, after]: [&[T]; 3],
) -> Option<T> {
    /// A gain below this share of the absorbed energy is rounding.
    const ROUNDING: f64 = 1e-9;

    let work = |p: &[T], u: &[T]| p.iter().zip(u).fold(T::zero(), |sum, (&p, &u)| sum + p * u);
    let absorbed = (work(compress, before) + work(compress, between)) * -0.5;
    // A share `s` of the expansion returns `linear s + quadratic s²`.
    let linear = work(expand, between);
    let quadratic = (work(expand, after) - linear) * 0.5;
    let gains = (linear + quadratic).value() > absorbed.value() * (1.0 + ROUNDING) && absorbed.value() > 0.0;
    gains.then(|| absorbed * 2.0 / (linear + (linear * linear + quadratic * absorbed * 4.0).sqrt()))
}
