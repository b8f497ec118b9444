//! How a contact's point, normal and gap follow a displacement of its second body.

use nalgebra::{Matrix3, Vector3};

use crate::collision::{Feature, FeatureKind, Frame, Touch};
use crate::math::Lanes;
use crate::math::vector::apply;

/// A row for each coordinate of the point and the normal, and for the gap. The columns are a turn about the point,
/// and then a shift.
pub(in crate::diff::fast) type Slopes = [[f64; 6]; 7];

pub(super) fn slopes(feature: &Feature, frames: [&Frame<f64>; 2], touch: &Touch<f64>) -> Slopes {
    on_face(feature, frames, touch).unwrap_or_else(|| by_dual_numbers(feature, frames, &touch.point))
}

/// The closed form for the usual features, whose normal is that of a face.
fn on_face(feature: &Feature, [first, second]: [&Frame<f64>; 2], touch: &Touch<f64>) -> Option<Slopes> {
    let (sign, [owner, other]) = if feature.swapped { (-1.0, [second, first]) } else { (1.0, [first, second]) };
    let outward = touch.normal * sign;
    // How the other core's point follows a shift of that core.
    let follows = match &feature.kind {
        FeatureKind::FaceVertex { .. } => Matrix3::identity(),
        FeatureKind::Crossing { side, edge, .. } => {
            let (side, along) = (apply(&owner.rot, side), apply(&other.rot, &edge.direction));
            Matrix3::identity() - along * (side * side.dot(&along).recip()).transpose()
        }
        FeatureKind::Corner { face, .. } => {
            let facing = apply(&other.rot, &face.direction);
            outward * (facing * facing.dot(&outward).recip()).transpose()
        }
        _ => return None,
    };
    let (arm, of_gap) = (outward * (other.radius + touch.gap), follows.tr_mul(&outward) * sign);
    let row = |by_shift: Vector3<f64>| {
        let by_turn = arm.cross(&by_shift);
        [by_turn.x, by_turn.y, by_turn.z, by_shift.x, by_shift.y, by_shift.z]
    };
    let mut slopes = [[0.0; 6]; 7];
    slopes[6] = row(of_gap);
    for i in 0..3 {
        slopes[i] = row(follows.row(i).transpose() * sign - of_gap * outward[i]);
        if feature.swapped {
            // Displacing the face's owner is displacing both, and the other back.
            slopes[i][3 + i] += 1.0;
            slopes[3 + i] = turned(&touch.normal, i);
        }
    }
    Some(slopes)
}

/// The slopes of one coordinate of a vector that turns with the second body.
fn turned(vector: &Vector3<f64>, i: usize) -> [f64; 6] {
    let mut slopes = [0.0; 6];
    (slopes[(i + 1) % 3], slopes[(i + 2) % 3]) = (vector[(i + 2) % 3], -vector[(i + 1) % 3]);
    slopes
}

fn by_dual_numbers(feature: &Feature, [first, second]: [&Frame<f64>; 2], point: &Vector3<f64>) -> Slopes {
    let turning = |value: f64, arm: &Vector3<f64>, i: usize| Lanes { value, tangent: turned(arm, i) };
    let rot = Matrix3::from_fn(|i, j| turning(second.rot[(i, j)], &second.rot.column(j).into(), i));
    let pos = Vector3::from_fn(|i, _| turning(second.pos[i], &(second.pos - point), i) + Lanes::variable(0.0, 3 + i));
    let Touch { gap, normal: n, point: x } =
        feature.contact(&Frame::lift(first), &Frame { pos, rot, ..Frame::lift(second) });
    [x.x, x.y, x.z, n.x, n.y, n.z, gap].map(|x| x.tangent)
}

#[cfg(test)]
mod tests {
    use nalgebra::Rotation3;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::collision::Ray;

    #[test]
    fn closed_forms_agree_with_dual_numbers() {
        let mut random = ChaCha8Rng::seed_from_u64(3);
        let mut vector = || Vector3::from_fn(|_, _| random.random_range(-1.0..1.0));
        for round in 0..60 {
            let [first, second] = [0.1, 0.3].map(|radius| Frame {
                pos: vector(),
                rot: *Rotation3::new(vector() * 0.3).matrix(),
                stretch: vector().abs(),
                radius,
                ..Frame::unplaced()
            });
            let face = Ray { point: vector(), direction: Vector3::z() };
            let kind = match round % 3 {
                0 => FeatureKind::FaceVertex { face, vertex: vector() },
                1 => FeatureKind::Crossing { face, side: Vector3::x(), edge: Ray { direction: Vector3::x(), ..face } },
                _ => FeatureKind::Corner { corner: face, face: Ray { point: vector(), direction: -Vector3::z() } },
            };
            let (feature, frames) = (Feature { kind, swapped: round % 2 == 0 }, [&first, &second]);
            let touch = feature.contact(&first, &second);
            let (found, wanted) = (on_face(&feature, frames, &touch), by_dual_numbers(&feature, frames, &touch.point));
            let errors = found.unwrap().into_iter().flatten().zip(wanted.as_flattened()).map(|(a, b)| (a - b).abs());
            assert!(errors.into_iter().all(|error| error < 1e-12), "{feature:?}");
        }
    }
}
