//! Energy stored in height and in springs.

use super::Kinematics;
use super::forces::spring_stretch;
use crate::math::Real;
use crate::math::vector::dot;
use crate::model::{Model, Params};

/// The potential energy of the moving bodies (J), which is zero at the world's origin, and of the joints' springs.
pub(crate) fn potential_energy<T: Real>(
    model: &Model,
    params: &Params<T>,
    kinematics: &Kinematics<T>,
    qpos: &[T],
) -> T {
    let mut energy = T::zero();
    for body in model.trees.iter().flat_map(|tree| tree.bodies.clone()) {
        let own = &params.bodies[body];
        energy -= own.mass * own.mass_scale * dot(&params.gravity, &kinematics.bodies[body].point(&own.center));
    }
    for (joint, own) in model.joints.iter().zip(&params.joints).filter(|(_, own)| !own.stiffness.is_nothing()) {
        for stretch in &spring_stretch(model, joint, qpos)[..joint.dofs.len()] {
            energy += own.stiffness * *stretch * *stretch * 0.5;
        }
    }
    energy
}
