//! Features with a curved side, and the implicit derivative of their closest points.
//!
//! Each side is a patch with up to two parameters. At the closest points `a` and `b` the line between them is along
//! the normal, and the normal is across every tangent `tᵢ`:
//!
//! ```text
//! u · (b - a) = 0,   v · (b - a) = 0,   n · tᵢ = 0,
//! ```
//!
//! where `u` and `v` complete `n` to a basis. The six unknowns are the turn of `n` towards `u` and `v`, and the
//! travel along each tangent. Newton's method solves them in `f64`; one more step in any scalar gives the
//! derivatives.

use nalgebra::{Matrix6, Vector3, Vector6};

use super::body::around;
use super::{Vector, tangents};
use crate::collision::feature::Ray;
use crate::collision::{Frame, Touch};
use crate::math::Real;
use crate::math::vector::{apply, apply_to_constant, apply_transposed, dot, lift, norm, scaled};

/// Newton's method takes two or three steps from a good estimate, and these many from a poor one.
const MAX_STEPS: usize = 16;

/// A step (rad) so small that the error left after it is rounding.
const CONVERGED: f64 = 1e-9;

/// The longest step (rad) over which a curved patch resembles its tangent plane.
const MAX_TURN: f64 = 0.5;

/// An unbounded piece of a unit core's surface, at one of its points.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Patch {
    Vertex(Vector),
    Edge(Ray),
    /// The circle round a cylinder's cap.
    Rim(Vector),
    /// A cylinder's side.
    Side(Vector),
    Ball(Vector),
}

/// Two features, of which at least one is curved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Curved {
    /// A face against the lowest point of a ball.
    FaceBall { face: Ray },
    /// A face against the lowest point of the rim at height `z`, which must not be parallel to it.
    FaceRim { face: Ray, z: f64 },
    /// Two patches at their closest points, with the normal in the first one's frame.
    Patches { patches: [Patch; 2], normal: Vector },
}

/// One way to move on a patch, on the unit core.
#[derive(Clone, Copy)]
struct Path {
    tangent: Vector,
    /// The second derivative: zero on a straight line.
    bend: Vector,
}

impl Patch {
    fn point(&self) -> &Vector {
        match self {
            Self::Vertex(point)
            | Self::Edge(Ray { point, .. })
            | Self::Rim(point)
            | Self::Side(point)
            | Self::Ball(point) => point,
        }
    }

    fn paths(&self) -> [Option<Path>; 2] {
        let straight = |tangent| Some(Path { tangent, bend: Vector::zeros() });
        let circle =
            |p: &Vector| Some(Path { tangent: Vector::new(-p.y, p.x, 0.0), bend: Vector::new(-p.x, -p.y, 0.0) });
        match self {
            Self::Vertex(_) => [None, None],
            Self::Edge(edge) => [straight(edge.direction), None],
            Self::Rim(point) => [circle(point), None],
            Self::Side(point) => [circle(point), straight(Vector::z())],
            Self::Ball(point) => tangents(point).map(|tangent| Some(Path { tangent, bend: -point })),
        }
    }

    /// Moves the point by a tangent vector, and back onto the patch.
    fn advance(&mut self, step: &Vector) {
        match self {
            Self::Vertex(_) => {}
            Self::Edge(edge) => edge.point += step,
            Self::Rim(point) | Self::Side(point) => *point = around(&(*point + step), point.z + step.z),
            Self::Ball(point) => *point = (*point + step).normalize(),
        }
    }
}

/// The equations of two patches, linearised. Lengths are in units of `scale`.
struct System {
    normal: Vector,
    across: [Vector; 2],
    /// Two for each patch: the vector of the unit core that is placed as a unit tangent.
    tangents: [Option<Vector>; 4],
    is_bent: [bool; 4],
    /// The size of the smaller curved shape (m).
    scale: f64,
    jacobian: Matrix6<f64>,
}

impl System {
    fn new(patches: &[Patch; 2], normal: Vector, frames: [&Frame<f64>; 2]) -> Self {
        let is_curved = |side: &usize| !matches!(patches[*side], Patch::Vertex(_) | Patch::Edge(_));
        let scale = (0..2).filter(is_curved).map(|side| frames[side].stretch.max()).fold(f64::INFINITY, f64::min);
        let line =
            frames[1].pos - frames[0].pos + frames[1].arm(patches[1].point()) - frames[0].arm(patches[0].point());
        let (across, jacobian) = (tangents(&normal), Matrix6::identity());
        let mut system = Self { normal, across, tangents: [None; 4], is_bent: [false; 4], scale, jacobian };
        for k in 0..2 {
            system.jacobian[(k, k)] = -normal.dot(&line) / scale;
        }
        for (slot, path) in patches.iter().flat_map(Patch::paths).enumerate() {
            let Some(Path { tangent, bend }) = path else { continue };
            let (frame, sign) = (frames[slot / 2], if slot < 2 { -1.0 } else { 1.0 });
            let placed = frame.arm(&tangent);
            let length = placed.norm();
            for (k, across) in across.iter().enumerate() {
                let slope = across.dot(&placed) / length;
                (system.jacobian[(k, 2 + slot)], system.jacobian[(2 + slot, k)]) = (sign * slope, slope);
            }
            system.jacobian[(2 + slot, 2 + slot)] = normal.dot(&frame.arm(&bend)) * scale / (length * length);
            (system.tangents[slot], system.is_bent[slot]) = (Some(tangent / length), bend != Vector::zeros());
        }
        system
    }

    /// The six equations' residuals, given the line from the first point to the second.
    fn residual<T: Real>(&self, line: &Vector3<T>, frames: [&Frame<T>; 2]) -> [T; 6] {
        let along = |v: &Vector3<T>, fixed: &Vector| v.x * fixed.x + v.y * fixed.y + v.z * fixed.z;
        let mut residual = [T::zero(); 6];
        for (residual, across) in residual.iter_mut().zip(&self.across) {
            *residual = along(line, across) / self.scale;
        }
        for (slot, tangent) in self.tangents.iter().enumerate() {
            if let Some(tangent) = tangent {
                residual[2 + slot] = along(&frames[slot / 2].arm(tangent), &self.normal);
            }
        }
        residual
    }

    fn inverse(&self) -> Option<Matrix6<f64>> {
        self.jacobian.lu().try_inverse()
    }
}

impl Curved {
    /// For each of the two features that is flat, a point of it.
    pub fn anchors(&self) -> [Option<Vector>; 2] {
        match self {
            Self::FaceBall { face } | Self::FaceRim { face, .. } => [Some(face.point), None],
            Self::Patches { patches, .. } => patches.map(|patch| match patch {
                Patch::Vertex(point) | Patch::Edge(Ray { point, .. }) => Some(point),
                Patch::Rim(_) | Patch::Side(_) | Patch::Ball(_) => None,
            }),
        }
    }

    /// The closest points of two patches, from an estimate of them and of the normal.
    ///
    /// There are none if they, or the normal, would move more than `max_gain` times as fast as the shapes.
    pub(super) fn solve(
        mut patches: [Patch; 2],
        mut normal: Vector,
        frames @ [a, b]: [&Frame<f64>; 2],
        max_gain: f64,
    ) -> Option<Self> {
        for _ in 0..MAX_STEPS {
            let system = System::new(&patches, normal, frames);
            let line = b.pos - a.pos + b.arm(patches[1].point()) - a.arm(patches[0].point());
            let factors = system.jacobian.lu();
            let step = -factors.solve(&Vector6::from(system.residual(&line, frames)))?;
            let moves: [Vector; 4] =
                std::array::from_fn(|slot| system.tangents[slot].unwrap_or_default() * (step[2 + slot] * system.scale));
            let turns = (0..4).filter(|&slot| system.is_bent[slot]).map(|slot| moves[slot].norm());
            let turn = turns.fold(step.xy().norm(), f64::max);
            if !step.sum().is_finite() {
                return None;
            }
            let share = (MAX_TURN / turn).min(1.0);
            normal = (normal + (system.across[0] * step[0] + system.across[1] * step[1]) * share).normalize();
            patches[0].advance(&((moves[0] + moves[1]) * share));
            patches[1].advance(&((moves[2] + moves[3]) * share));
            if turn < CONVERGED {
                let normal = apply_transposed(&a.rot, &normal);
                return (factors.try_inverse()?.amax() <= max_gain).then_some(Self::Patches { patches, normal });
            }
        }
        None
    }

    /// The distance, normal and point at these frames of the first and the second shape.
    #[inline(never)]
    pub fn evaluate<T: Real>(&self, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
        match self {
            Self::FaceBall { face } => lowest(face, None, a, b),
            Self::FaceRim { face, z } => lowest(face, Some(*z), a, b),
            Self::Patches { patches, normal } => closest(patches, normal, a, b),
        }
    }
}

/// A face against the lowest point of a ball, or of the rim at a height.
fn lowest<T: Real>(face: &Ray, rim: Option<f64>, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
    let normal = apply_to_constant(&a.rot, &face.direction);
    let mut slopes = apply_transposed(&b.rot, &normal).component_mul(&b.stretch);
    if rim.is_some() {
        slopes.z = T::zero();
    }
    let length = norm(&slopes);
    let mut unit = if length.value() > 0.0 { slopes * -length.recip() } else { Vector3::ith(0, T::one()) };
    if let Some(z) = rim {
        unit.z = T::constant(z);
    }
    let arm = apply(&b.rot, &unit.component_mul(&b.stretch));
    let height = dot(&a.local(&face.point), &lift(&face.direction));
    let gap = dot(&normal, &(b.pos - a.pos)) - height + dot(&normal, &arm) - a.radius - b.radius;
    Touch { gap, normal, point: b.pos + arm - normal * (b.radius + gap * 0.5) }
}

/// One Newton step from the stored points. The gap is stationary in them, so it needs no correction.
fn closest<T: Real>(patches: &[Patch; 2], normal: &Vector, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
    let frames = [&a.values(), &b.values()];
    let system = System::new(patches, apply(&frames[0].rot, normal), frames);
    let inverse = system.inverse().unwrap_or_default();
    let arm = b.arm(patches[1].point());
    let line = b.pos - a.pos + arm - a.arm(patches[0].point());
    let residual = system.residual(&line, [a, b]);
    let (mut normal, mut point) = (lift::<T>(&system.normal), b.pos + arm - scaled(&line, 0.5));
    let gap = dot(&normal, &line) - a.radius - b.radius;
    for (row, weights) in inverse.row_iter().enumerate() {
        let (target, direction) = match row.checked_sub(2).map(|slot| (slot / 2, system.tangents[slot])) {
            None => (&mut normal, system.across[row]),
            Some((side, Some(tangent))) => (&mut point, frames[side].arm(&tangent) * (0.5 * system.scale)),
            Some((_, None)) => continue,
        };
        let step = residual.iter().zip(&weights).fold(T::zero(), |sum, (&term, &weight)| sum - term * weight);
        *target += direction.map(|x| step * x);
    }
    let normal = normal * norm(&normal).recip();
    Touch { gap, normal, point: point + normal * ((a.radius - b.radius) * 0.5) }
}
