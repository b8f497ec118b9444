//! A free body drifts about its centre of mass, so that its motion does not depend on where it has its origin.
//!
//! Its coordinates stay those of the origin. A drift swings the origin round the centre, and a kick leaves out the
//! centripetal acceleration that this has already given it.

use nalgebra::Vector3;

use super::drift;
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::vector::apply;
use crate::model::layout::Tree;
use crate::model::{Model, Params};

/// The centre of mass of a free body with all that is fixed to it, in its own frame, unless that is its origin.
#[inline]
pub(crate) fn pivot<T: Real>(model: &Model, params: &Params<T>, tree: &Tree) -> Option<Vector3<T>> {
    if !tree.is_free_body() {
        return None;
    }
    let center =
        if tree.bodies.len() == 1 { params.bodies[tree.bodies.start].center } else { center(model, params, tree) };
    center.iter().any(|x| !x.is_nothing()).then_some(center)
}

#[inline(never)]
fn center<T: Real>(model: &Model, params: &Params<T>, tree: &Tree) -> Vector3<T> {
    let (mut mass, mut moment) = (T::zero(), Vector3::zeros());
    for (mut body, own) in tree.bodies.clone().zip(&params.bodies[tree.bodies.clone()]) {
        let mut point = own.center;
        while body != tree.bodies.start {
            let layout = &model.bodies[body];
            point = params.bodies[body].place
                + params.bodies[body].orientation(layout).map_or(point, |turn| apply(&turn.matrix(), &point));
            body = layout.parent;
        }
        (mass, moment) = (mass + own.scaled_mass(), moment + point * own.scaled_mass());
    }
    if mass.value() > 0.0 { moment * mass.recip() } else { moment }
}

/// What a turn about `pivot` adds to the origin's straight displacement, and to its velocity, in the body's first frame.
#[inline(never)]
pub(crate) fn swing<T: Real>(pivot: &Vector3<T>, turn: &Vector3<T>, spin: &Vector3<T>) -> [Vector3<T>; 2] {
    let (rotation, velocity) = (Quat::exp(turn).matrix(), spin.cross(pivot));
    [turn.cross(pivot) + (pivot - apply(&rotation, pivot)), velocity - apply(&rotation, &velocity)]
}

/// The acceleration of the point at `arm` from the origin of a body with this spin.
#[inline(always)]
pub(crate) fn centripetal<T: Real>(spin: &Vector3<T>, arm: &Vector3<T>) -> Vector3<T> {
    spin.cross(&spin.cross(arm))
}

/// Moves a tree by `displacement(dof, qvel)`. A free body's centre of mass goes straight, and keeps its velocity.
#[inline]
pub(crate) fn displace<T: Real>(
    model: &Model,
    params: &Params<T>,
    tree: &Tree,
    [qpos, qvel]: [&mut [T]; 2],
    displacement: impl Fn(usize, &[T]) -> T,
) {
    let (q, v) = (tree.qpos.start, tree.dofs.start);
    let swung = pivot(model, params, tree).map(|pivot| {
        let (turn, spin) =
            (Vector3::from_fn(|k, _| displacement(v + 3 + k, qvel)), Vector3::from_fn(|k, _| qvel[v + 3 + k]));
        let rotation = Quat::read(&qpos[q + 3..]).matrix();
        swing(&pivot, &turn, &spin).map(|own| apply(&rotation, &own))
    });
    drift(model, tree, qpos, |dof| displacement(dof, qvel));
    if let Some([shift, velocity]) = swung {
        (0..3).for_each(|k| (qpos[q + k], qvel[v + k]) = (qpos[q + k] + shift[k], qvel[v + k] + velocity[k]));
    }
}
