//! Energy stored in height and in springs.

use super::Gauge;
use super::direct::{has_spring, spring_energy, spring_stretch, stretch_size};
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
    for (joint, own) in model.joints.iter().zip(&params.joints).filter(|(_, own)| has_spring(own)) {
        let higher = own.laws.map_or([T::zero(); 2], |laws| laws.higher_stiffness);
        for part in spring_stretch(model, joint, &qpos[joint.qpos.clone()])[..joint.dofs.len()].chunks(3) {
            energy += spring_energy(own.stiffness, higher, stretch_size(part));
        }
    }
    for (index, written) in model.blueprint.tendons.iter().enumerate() {
        let (length, own) = (gauge.value(Line::Tendon(index)), params.tendon(model, index));
        let [short, long] = own.spring_lengths(model, index);
        let stretch = length - length.larger(short).smaller(long);
        energy += spring_energy(own.stiffness, written.higher_stiffness.map(T::constant), stretch);
    }
    energy
}
