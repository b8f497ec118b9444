//! The slopes of a body's inertia, and of the forces on it from outside.

use nalgebra::Vector3;
use num_dual::Dual64;

use super::Solution;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::tangents::{BodyTangent, seeded};
use crate::diff::fast::terms::Sink;
use crate::dynamics::{PlacedBody, Pose, centripetal, own_impulse};
use crate::math::Real;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_transposed, lift};
use crate::model::layout::Tree;
use crate::sim::World;

impl Kick {
    /// Adds the acceleration that a free body's kick leaves out, since its drifts give it.
    pub(in crate::diff::fast) fn add_pivot(&mut self, solution: &Solution, tree: &Tree) {
        let (Solution { stage, tangents, .. }, link) = (solution, tree.links.start + 1);
        let (arm, moved) = (stage.forces.pivot_arm(tree), tangents.pivots.of(tree.bodies.start));
        let mut add = |sink: Sink, spin_axis: usize, shift: Vector3<f64>| {
            let spin = Vector3::from_fn(|k, _| seeded(stage.forces.twists[link].angular[k], k == spin_axis));
            let arm = arm.unwrap_or_else(Vector3::zeros).zip_map(&shift, Dual64::new);
            let linear = centripetal(&spin, &arm).map(|x| -solution.time() * x.eps);
            self.terms.add_link(
                link,
                sink,
                stage.forces.inertias[link].times(&Spatial { angular: Vector3::zeros(), linear }),
            );
        };
        (0..3).filter(|_| arm.is_some()).for_each(|k| add(Sink::Mean(link, k), k, Vector3::zeros()));
        for (column, shift) in moved {
            add(Sink::parameter(*column), usize::MAX, stage.kinematics.bodies[tree.bodies.start].rot * shift);
        }
    }

    pub(in crate::diff::fast) fn add_body(&mut self, solution: &Solution, tree: &Tree, body: usize) {
        let (World { model, params, start }, stage) = (solution.world, solution.stage);
        let (layout, pose, origin) =
            (&model.bodies[body], &stage.kinematics.bodies[body], stage.kinematics.origin(tree));
        let Some(link) = layout.link else { return };
        let (placed, [force, torque]) = (PlacedBody::new(&params.bodies[body], pose, origin), start.applied[body]);
        self.bodies[body] = [placed.center, placed.force(force, &params.gravity, layout.gravcomp), torque];
        let (h, twist) = (solution.time(), &stage.forces.twists[link]);
        if let Some(Some(drag)) = stage.forces.drags.get(body) {
            for k in 0..6 {
                self.terms.add_link(link, Sink::Mean(link, k), drag.slope(twist, &Spatial::unit(k)) * h);
            }
            // Turning the body and all that it inherits is turning the wind the other way.
            for k in 0..3 {
                let linear = Vector3::ith(k, 1.0).cross(&Vector3::from(model.blueprint.wind));
                let slope = drag.slope(twist, &Spatial { angular: Vector3::zeros(), linear }) * h;
                self.terms.add_link(link, Sink::Place(link, k), slope);
            }
        }

        let tangents = solution.tangents.bodies.of(body);
        if tangents.is_empty() {
            return;
        }
        // The impulse is linear in the inertia, whose change is constant in the body's own frame.
        let arm = pose.pos - origin;
        let [own_twist, own_change] = [twist, &stage.forces.changes[link]].map(|screw| {
            let Spatial { angular, linear } = screw.about(&arm);
            Spatial { angular: apply_transposed(&pose.rot, &angular), linear: apply_transposed(&pose.rot, &linear) }
        });
        let is_pushed = layout.gravcomp != 0.0 || layout.drag_axes.is_some() || force != Vector3::zeros();
        for (column, tangent) in tangents {
            let own = own_impulse(&tangent.inertia, &Spatial::zero(), &own_twist, &own_change, [Some(h); 2]);
            let turned = Spatial { angular: apply(&pose.rot, &own.angular), linear: apply(&pose.rot, &own.linear) };
            let mut slope = turned.acting_at(&arm);
            if is_pushed {
                slope += outer_slope(solution, origin, body, twist, tangent) * h;
            }
            self.terms.add_link(link, Sink::parameter(*column), slope);
        }
    }
}

/// The slope of the wrench that a body needs against the applied forces and the fluid.
fn outer_slope(
    Solution { world, stage, .. }: &Solution,
    origin: &Vector3<f64>,
    body: usize,
    twist: &Spatial<f64>,
    BodyTangent { own, gravity, shift, .. }: &BodyTangent,
) -> Spatial<f64> {
    let (pose, [force, torque]) = (Pose::nudged(&stage.kinematics.bodies[body], shift), &world.start.applied[body]);
    let placed = PlacedBody::new(own, &pose, &lift(origin));
    let applied = placed.wrench(placed.force(lift(force), gravity, world.model.bodies[body].gravcomp), lift(torque));
    let drag =
        placed.drag(world.model, body).map_or_else(Spatial::zero, |drag| drag.wrench(&twist.map(Dual64::constant)));
    (drag - applied).map(|x| x.eps)
}
