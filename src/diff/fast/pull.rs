//! Differentiates the equations of a kick, weighted by their multipliers, by the state and the inputs.
//!
//! Write `Λ` for a link's twist at the multipliers of the momentum balance, `V` for that at the mean velocity, `V'`
//! for that after the kick, and `C` for its change. The weighted equations are
//!
//! ```text
//! Σ Λ · (I C + h V ×* I V - h applied)  +  Σ contacts (w · u + γ gap - p · J Λ)  +  terms of single joints
//! ```
//!
//! Moving a joint displaces all that is behind it rigidly. That changes nothing among those links, so it acts only
//! where they meet the rest: on the four twists that they inherit, and on their contacts and applied forces.

use nalgebra::Vector3;

use super::Covector;
use super::algebra::{
    Screw, against_wrench, along, cross, cross_twist, cross_wrench, difference, minus, momentum, plus, power, scaled,
    sum, twist_at, wrench_from, zero,
};
use super::kick::{Contact, JointRow, Kick};
use crate::contact::Multipliers;
use crate::math::Linear;
use crate::math::block::transposed_times;
use crate::math::spatial::Spatial;
use crate::model::Model;
use crate::model::layout::{Dof, Tree};
use crate::sim::{Stage, World};

/// For one link: `Λ`, and the slopes of the weighted equations by its `V`, `C` and `V'`, and by its displacement.
#[derive(Clone, Copy, Debug)]
struct Link<L> {
    twist: Screw<L>,
    by_mean: Screw<L>,
    by_change: Screw<L>,
    by_after: Screw<L>,
    by_place: Screw<L>,
}

/// Scratch for pulling back covectors whose entries are of type `L`.
#[derive(Clone, Debug)]
pub(crate) struct Pull<L> {
    pub(super) multipliers: Multipliers<L>,
    links: Vec<Link<L>>,
}

impl<L: Linear> Pull<L> {
    pub fn new(model: &Model) -> Self {
        let link = Link { twist: zero(), by_mean: zero(), by_change: zero(), by_after: zero(), by_place: zero() };
        Self { multipliers: Multipliers::default(), links: vec![link; model.links.len()] }
    }

    /// Adds to the covector on the positions and inputs, and replaces that on the velocities.
    #[inline(always)]
    pub(super) fn through_kick(
        &mut self,
        world: World<f64>,
        trees: &[usize],
        stage: &Stage<f64>,
        kick: &Kick,
        covector: &mut Covector<L>,
    ) {
        let (model, h) = (world.model, world.params.timestep);
        for &tree in trees {
            self.outward(world, &model.trees[tree], stage.first_nodes[tree], stage, kick, covector);
        }
        for contact in &kick.contacts {
            self.touch(contact, &kick.datum_slopes, h);
        }
        for &tree in trees {
            self.inward(world, &model.trees[tree], stage, kick, covector);
        }
        for &(actuator, dof, slope) in &kick.motors {
            let Dof { tree, padded, .. } = model.dofs[dof];
            covector.ctrl[actuator] +=
                self.multipliers.nodes[stage.first_nodes[tree]..].as_flattened()[padded] * (-h * slope);
        }
        for row in &kick.joint_rows {
            match *row {
                JointRow::Limit { row, dof, sign } => {
                    covector.position[dof] += self.multipliers.weights[row] * (sign / h)
                }
                JointRow::Servo { row, dof, actuator, slopes } => {
                    let multiplier = self.multipliers.rows[row];
                    covector.position[dof] += multiplier * slopes[0];
                    covector.velocity[dof] += multiplier * slopes[1];
                    covector.ctrl[actuator] += multiplier * slopes[2];
                }
            }
        }
    }

    /// Finds `Λ`, and the terms of each link, body and joint on its own.
    #[inline(always)]
    fn outward(
        &mut self,
        world: World<f64>,
        tree: &Tree,
        first_node: usize,
        stage: &Stage<f64>,
        kick: &Kick,
        covector: &mut Covector<L>,
    ) {
        let (model, h, forces) = (world.model, world.params.timestep, &stage.forces);
        let multipliers = self.multipliers.nodes[first_node..].as_flattened();
        for index in tree.links.clone() {
            let link = &model.links[index];
            let mut twist = if let Some(parent) = link.parent { self.links[parent].twist } else { zero() };
            for dof in link.dofs.clone() {
                let (multiplier, axis, direct) =
                    (multipliers[model.dofs[dof].padded], &stage.kinematics.axes[dof], &forces.direct[dof]);
                twist = sum(&twist, &[along(&axis.angular, multiplier), along(&axis.linear, multiplier)]);
                covector.tau[dof] += multiplier * -h;
                covector.position[dof] += multiplier * (h * direct.stiffness);
                covector.velocity[dof] =
                    multiplier * (h * (0.5 * direct.damping - 0.25 * h * direct.stiffness) - direct.armature);
            }
            let (mut by_mean, mut by_change) = (zero(), zero());
            if link.has_body {
                let (inertia, mean) = (&forces.inertias[index], forces.twists[index] * h);
                by_change = momentum(inertia, &twist);
                by_mean = difference(
                    &against_wrench(&twist, &inertia.times(&mean)),
                    &momentum(inertia, &cross_twist(&mean, &twist)),
                );
            }
            self.links[index] = Link { twist, by_mean, by_change, by_after: zero(), by_place: zero() };
        }
        for body in tree.bodies.clone() {
            let (Some(link), [center, force, torque]) = (model.bodies[body].link, &kick.bodies[body]) else { continue };
            let link = &mut self.links[link];
            let [spin, velocity] = twist_at(&link.twist, center);
            let [spin, velocity] = [scaled(&spin, h), scaled(&velocity, h)];
            covector.applied[body] = difference(&covector.applied[body], &[velocity, spin]);
            if *force != Vector3::zeros() || *torque != Vector3::zeros() {
                link.by_place[0] = plus(&link.by_place[0], &plus(&cross(torque, &spin), &cross(force, &velocity)));
            }
        }
    }

    /// Adds a contact's terms to its links. Displacing both together changes nothing, so the first takes the
    /// opposite of what the second does.
    #[inline(always)]
    fn touch(&mut self, contact: &Contact, datum_slopes: &[f64], h: f64) {
        let Contact { first_row, rows, axes, impulse, relative, .. } = contact;
        let (mut twists, mut weight) = ([zero(); 2], zero());
        for (twist, side) in twists.iter_mut().zip(&contact.sides) {
            if let Some((link, arm)) = side {
                *twist = twist_at(&self.links[*link].twist, arm);
            }
        }
        let (between, weights) = (difference(&twists[1], &twists[0]), &self.multipliers.weights[*first_row..][..*rows]);
        for (row, &own) in weights.iter().enumerate() {
            weight[1 - row / 3] = plus(&weight[1 - row / 3], &along(&axes[row % 3], own));
        }
        let mut by_gap = weights[0] * (1.0 / h);
        if contact.softening != 0.0 {
            for (&multiplier, slope) in
                self.multipliers.rows[*first_row..][..*rows].iter().zip(&datum_slopes[*first_row..])
            {
                by_gap += multiplier * (slope * contact.softening);
            }
        }
        // The contact frame turns with the normal. How it spins about the normal is of no account.
        let [by_turn, by_point] = sum(&against_wrench(&between, impulse), &cross_wrench(relative, &weight));
        let by_normal = cross(&axes[0], &by_turn);
        let slopes = [-by_point[0], -by_point[1], -by_point[2], by_normal[0], by_normal[1], by_normal[2], by_gap];
        let [a, b, c, x, y, z] = transposed_times(&contact.geometry, &slopes);
        let carried = sum(&against_wrench(&twists[1], impulse), &cross_wrench(&contact.twist, &weight));
        let by_place = sum(&carried, &[[a, b, c], [x, y, z]]);
        for (side, combine) in contact.sides.iter().zip([false, true]) {
            let Some((link, arm)) = side else { continue };
            let (link, after, place) = (&mut self.links[*link], wrench_from(&weight, arm), wrench_from(&by_place, arm));
            (link.by_after, link.by_place) = match combine {
                true => (sum(&link.by_after, &after), sum(&link.by_place, &place)),
                false => (difference(&link.by_after, &after), difference(&link.by_place, &place)),
            };
        }
    }

    /// Gathers the slopes towards the root, and reads off those by each joint.
    #[inline(always)]
    fn inward(&mut self, world: World<f64>, tree: &Tree, stage: &Stage<f64>, kick: &Kick, covector: &mut Covector<L>) {
        let (model, h, forces) = (world.model, world.params.timestep, &stage.forces);
        for index in tree.links.clone().rev() {
            let (layout, link) = (&model.links[index], self.links[index]);
            let (by_own, by_place) = match layout.parent {
                None => (
                    link.by_mean,
                    [
                        minus(&link.by_place[0], &cross(&(world.params.gravity * -h), &link.by_change[1])),
                        link.by_place[1],
                    ],
                ),
                Some(parent) => {
                    let (mean, own): (Spatial<f64>, _) =
                        (forces.twists[parent], forces.twists[index] - forces.twists[parent]);
                    let by_mean = sum(&link.by_mean, &cross_wrench(&(own * h), &link.by_change));
                    let inherited = sum(
                        &sum(&cross_wrench(&mean, &by_mean), &cross_wrench(&forces.changes[parent], &link.by_change)),
                        &difference(
                            &cross_wrench(&stage.kinematics.twists[parent], &link.by_after),
                            &against_wrench(&self.links[parent].twist, &kick.loads[index]),
                        ),
                    );
                    let above = &mut self.links[parent];
                    above.by_mean = sum(&above.by_mean, &by_mean);
                    above.by_change = sum(&above.by_change, &link.by_change);
                    above.by_after = sum(&above.by_after, &link.by_after);
                    above.by_place = sum(&above.by_place, &link.by_place);
                    (
                        difference(&link.by_mean, &cross_wrench(&(mean * h), &link.by_change)),
                        difference(&link.by_place, &inherited),
                    )
                }
            };
            let by_velocity = difference(&[scaled(&by_own[0], 0.5), scaled(&by_own[1], 0.5)], &link.by_change);
            for dof in layout.dofs.clone() {
                covector.position[dof] += power(&stage.kinematics.axes[dof], &by_place);
                covector.velocity[dof] += power(&stage.kinematics.axes[dof], &by_velocity);
            }
        }
    }
}
