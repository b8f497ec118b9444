//! Energy stored in height and in springs.

use super::Gauge;
use super::direct::spring_stretch;
use crate::math::Real;
use crate::math::vector::dot;
use crate::model::mechanism::Line;

/// The energy (J) of the springs of joints and tendons, and of the moving bodies' uncompensated weight, which is zero
/// at the world's origin.
pub(crate) fn potential_energy<T: Real>(gauge: &Gauge<T>) -> T {
    let (Gauge { model, params, kinematics, qpos }, mut energy) = (*gauge, T::zero());
    for body in model.trees.iter().flat_map(|tree| tree.bodies.clone()) {
        let (own, share) = (&params.bodies[body], 1.0 - model.bodies[body].gravcomp);
        energy -= own.mass * own.mass_scale * share * dot(&params.gravity, &kinematics.bodies[body].point(&own.center));
    }
    for (joint, own) in model.joints.iter().zip(&params.joints).filter(|(_, own)| !own.stiffness.is_nothing()) {
        for stretch in &spring_stretch(model, joint, &qpos[joint.qpos.clone()])[..joint.dofs.len()] {
            energy += own.stiffness * *stretch * *stretch * 0.5;
        }
    }
    for (index, tendon) in model.blueprint.tendons.iter().enumerate().filter(|(_, tendon)| tendon.stiffness > 0.0) {
        let (length, [short, long]) = (gauge.value(Line::Tendon(index)), model.tendons[index].spring_lengths);
        let stretch = length - length.larger(T::constant(short)).smaller(T::constant(long));
        energy += stretch * stretch * (0.5 * tendon.stiffness);
    }
    energy
}
