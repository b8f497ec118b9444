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
    Screw, add, add_along, add_cross, add_cross_wrench, add_scaled, add_wrench, against_wrench, cross, cross_twist,
    minus, momentum, power, subtract_momentum, twist_at, zero,
};
use super::kick::{Contact, JointRow, Kick, Levers};
use crate::contact::Multipliers;
use crate::math::Linear;
use crate::math::block::Sign::{Minus, Plus};
use crate::math::block::add_transposed_times;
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
                add_along(&mut twist[0], &axis.angular, multiplier);
                add_along(&mut twist[1], &axis.linear, multiplier);
                covector.tau[dof] = covector.tau[dof].sub_scaled(multiplier, h);
                covector.position[dof] = covector.position[dof].add_scaled(multiplier, h * direct.stiffness);
                covector.velocity[dof] =
                    multiplier * (h * (0.5 * direct.damping - 0.25 * h * direct.stiffness) - direct.armature);
            }
            let own = &mut self.links[index];
            (own.twist, own.by_after, own.by_place) = (twist, zero(), zero());
            if link.has_body {
                let (inertia, motion) = (&forces.inertias[index], &kick.motions[index]);
                own.by_change = momentum(inertia, &twist);
                let mut by_mean = against_wrench(&twist, &motion.momentum);
                subtract_momentum(&mut by_mean, inertia, &cross_twist(&motion.twist, &twist));
                own.by_mean = by_mean;
            } else {
                (own.by_mean, own.by_change) = (zero(), zero());
            }
        }
        for body in tree.bodies.clone() {
            let (Some(link), [center, force, torque]) = (model.bodies[body].link, &kick.bodies[body]) else { continue };
            let link = &mut self.links[link];
            if let Some([on_force, on_torque]) = covector.applied.get_mut(body) {
                let [spin, velocity] = twist_at(&link.twist, center);
                add_scaled(on_force, Minus, &velocity, h);
                add_scaled(on_torque, Minus, &spin, h);
            }
            if *force != Vector3::zeros() || *torque != Vector3::zeros() {
                let [spin, velocity] = twist_at(&link.twist, center);
                add_cross(&mut link.by_place[0], Plus, &(torque * h), &spin);
                add_cross(&mut link.by_place[0], Plus, &(force * h), &velocity);
            }
        }
    }

    /// Adds a contact's terms to its links. Displacing both together changes nothing, so the first takes the
    /// opposite of what the second does.
    #[inline(always)]
    fn touch(&mut self, contact: &Contact, datum_slopes: &[f64], h: f64) {
        let Contact { first_row, rows, axes, impulse, relative, twist, sides: [first, second], .. } = contact;
        let weights = &self.multipliers.weights[*first_row..][..*rows];
        let mut weight = zero();
        add_along(&mut weight[1], &axes[0], weights[0]);
        if let [_, x, y, ..] = *weights {
            add_along(&mut weight[1], &axes[1], x);
            add_along(&mut weight[1], &axes[2], y);
        }
        for (axis, &own) in axes.iter().zip(weights.iter().skip(3)) {
            add_along(&mut weight[0], axis, own);
        }
        let mut by_gap = weights[0] * (1.0 / h);
        if contact.softening != 0.0 {
            for (&multiplier, slope) in
                self.multipliers.rows[*first_row..][..*rows].iter().zip(&datum_slopes[*first_row..])
            {
                by_gap = by_gap.add_scaled(multiplier, slope * contact.softening);
            }
        }
        let own = if let Some((link, arm)) = second { twist_at(&self.links[*link].twist, arm) } else { zero() };
        let mut between = own;
        if let Some((link, arm)) = first {
            let other = twist_at(&self.links[*link].twist, arm);
            between = [minus(&own[0], &other[0]), minus(&own[1], &other[1])];
        }
        // The contact frame turns with the normal. How it spins about the normal is of no account.
        let [by_turn, [x, y, z]] = turning(impulse, &between, relative, &weight, *rows > 3);
        let [i, j, k] = cross(&axes[0], &by_turn);
        let [[a, b, c], [d, e, f]] = turning(impulse, &own, twist, &weight, *rows > 3);
        let mut by_place = [a, b, c, d, e, f];
        add_transposed_times(&mut by_place, Plus, &contact.geometry, &[-x, -y, -z, i, j, k, by_gap]);
        let [a, b, c, d, e, f] = by_place;
        if let Some((link, arm)) = first {
            add_wrench(&mut self.links[*link].by_after, Minus, &weight, arm);
            add_wrench(&mut self.links[*link].by_place, Minus, &[[a, b, c], [d, e, f]], arm);
        }
        if let Some((link, arm)) = second {
            add_wrench(&mut self.links[*link].by_after, Plus, &weight, arm);
            add_wrench(&mut self.links[*link].by_place, Plus, &[[a, b, c], [d, e, f]], arm);
        }
    }

    /// Gathers the slopes towards the root, and reads off those by each joint.
    #[inline(always)]
    fn inward(&mut self, world: World<f64>, tree: &Tree, stage: &Stage<f64>, kick: &Kick, covector: &mut Covector<L>) {
        for index in tree.links.clone().rev() {
            let (layout, axes) = (&world.model.links[index], &stage.kinematics.axes);
            let (before, rest) = self.links.split_at_mut(index);
            let link = &mut rest[0];
            for dof in layout.dofs.clone() {
                let (axis, levers) = (&axes[dof], &kick.levers[dof]);
                covector.position[dof] += power(axis, &link.by_place) + power(&levers.change, &link.by_change);
                covector.velocity[dof] +=
                    power(&levers.change_by_velocity, &link.by_change).add_scaled(power(axis, &link.by_mean), 0.5);
            }
            let Some(parent) = layout.parent else { continue };
            let (above, mut by_mean) = (&mut before[parent], link.by_mean);
            add_cross_wrench(&mut by_mean, &kick.motions[index].own, &link.by_change);
            for dof in layout.dofs.clone() {
                let Levers { mean, after, load, .. } = &kick.levers[dof];
                covector.position[dof] +=
                    power(mean, &by_mean) + power(after, &link.by_after) + power(load, &above.twist);
            }
            add(&mut above.by_mean, &by_mean);
            add(&mut above.by_change, &link.by_change);
            add(&mut above.by_after, &link.by_after);
            add(&mut above.by_place, &link.by_place);
        }
    }
}

/// `twist ×* weight - multiplier ×* impulse`. Most contacts have no torque, in their impulse or their weight.
#[inline(always)]
fn turning<L: Linear>(
    impulse: &Spatial<f64>,
    multiplier: &Screw<L>,
    twist: &Spatial<f64>,
    weight: &Screw<L>,
    has_torque: bool,
) -> Screw<L> {
    let mut out = [cross(&impulse.linear, &multiplier[1]), cross(&impulse.linear, &multiplier[0])];
    add_cross(&mut out[0], Plus, &twist.linear, &weight[1]);
    add_cross(&mut out[1], Plus, &twist.angular, &weight[1]);
    if has_torque {
        add_cross(&mut out[0], Plus, &impulse.angular, &multiplier[0]);
        add_cross(&mut out[0], Plus, &twist.angular, &weight[0]);
    }
    out
}
