//! Differentiates the equations of a kick, weighted by their multipliers, by all that it starts from.
//!
//! Write `Λ` for a link's twist at the multipliers of the momentum balance, `V` for that at the mean velocity, `V'`
//! for that after the kick, and `C` for its change. The weighted equations are
//!
//! ```text
//! Σ Λ · (I C + h V ×* I V - h outer forces)  +  Σ constraints (ρ · F - p · J Λ)  +  terms of single joints
//! ```
//!
//! Moving a joint displaces all that is behind it rigidly. That changes nothing among those links, so it acts only
//! where they meet the rest: on the four twists that they inherit, and on their constraints and outer forces. A mocap
//! body counts as one more link, which has no velocity to solve for.

use nalgebra::Vector3;

use super::algebra::{
    Screw, Triple, add, add_along, add_cross, add_cross_wrench, add_scaled, add_screw, add_wrench, against_wrench,
    cross, cross_twist, minus, momentum, plus, power, subtract_momentum, twist_at, zero,
};
use super::kick::{Kick, Levers};
use super::local::{Contact, Ellipse, Reading, Twists};
use super::terms::Sink;
use super::{Covector, FastStep};
use crate::contact::Multipliers;
use crate::math::Linear;
use crate::math::block::Sign::{Minus, Plus};
use crate::math::block::{add_transposed_times, times};
use crate::math::sparse::refill;
use crate::math::spatial::Spatial;
use crate::model::Model;
use crate::model::layout::Tree;
use crate::model::outputs::Source;
use crate::sim::{Purpose, Stage, World};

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
pub(super) struct Pull<L> {
    multipliers: Multipliers<L>,
    links: Vec<Link<L>>,
}

impl<L: Linear> Link<L> {
    #[inline(always)]
    fn zero() -> Self {
        Self { twist: zero(), by_mean: zero(), by_change: zero(), by_after: zero(), by_place: zero() }
    }

    /// The slope by the mean twist that it inherits, once those behind it have been gathered.
    #[inline(always)]
    fn by_inherited(&self, own: &Spatial<f64>) -> Screw<L> {
        let mut by_mean = self.by_mean;
        add_cross_wrench(&mut by_mean, own, &self.by_change);
        by_mean
    }

    /// The slope by a displacement of it along an axis. `inherited` has that slope, and its parent's `Λ`.
    #[inline(always)]
    fn by_displacement(&self, axis: &Spatial<f64>, levers: &Levers, inherited: Option<(&Screw<L>, &Screw<L>)>) -> L {
        let own = power(axis, &self.by_place) + power(&levers.change, &self.by_change);
        let Some((by_mean, above)) = inherited else { return own };
        own + power(&levers.mean, by_mean) + power(&levers.after, &self.by_after) + power(&levers.load, above)
    }
}

impl<L: Linear> Pull<L> {
    pub fn new(model: &Model) -> Self {
        Self { multipliers: Multipliers::default(), links: vec![Link::zero(); model.links.len() + model.mocaps.len()] }
    }

    /// Pulls a covector on the velocities and impulses of the linearised kick back to before it. It replaces the
    /// entries on the velocities of `trees`, and adds to the others.
    #[inline(always)]
    pub fn through_kick(&mut self, world: World<f64>, fast: &FastStep, trees: &[usize], covector: &mut Covector<L>) {
        let (model, stage, kick) = (world.model, &fast.shadow.stage, &fast.kick);
        self.seed(model, trees, stage, kick, covector);
        if kick.reading == Reading::Laws {
            fast.shadow.solver.pull_back(&stage.problem, &mut self.multipliers);
        }
        let has_rows =
            kick.reading == Reading::Laws && (kick.purpose == Purpose::Project || kick.purpose.follows_another());
        refill(&mut covector.rows, if has_rows { stage.problem.rows } else { 0 }, L::zero());
        self.links[model.links.len()..].fill(Link::zero());
        for &tree in trees {
            self.outward(world, &model.trees[tree], stage.first_nodes[tree], stage, kick, covector);
        }
        for contact in &kick.contacts {
            self.touch(contact, kick, covector);
        }
        self.add_terms(kick, covector);
        for &tree in trees {
            self.inward(world, &model.trees[tree], stage, kick, covector);
            self.leave_root(world, &model.trees[tree], fast, covector);
        }
        for mount in &kick.mounts {
            let (link, parent) = (&self.links[mount.link], model.links[mount.link].parent);
            let by_mean = link.by_inherited(&kick.motions[mount.link].own);
            let inherited = parent.map(|parent| (&by_mean, &self.links[parent].twist));
            covector.parameters[mount.column] += link.by_displacement(&mount.axis, &mount.levers, inherited);
        }
        for ((slopes, link), on) in fast.mocaps.iter().zip(&self.links[model.links.len()..]).zip(&mut covector.mocaps) {
            let by_twist =
                if kick.purpose == Purpose::Project && kick.reading == Reading::Laws { zero() } else { link.by_after };
            let mut by_clock = L::zero();
            for ([displacement, twist], on) in slopes.iter().zip(on.iter_mut().chain([&mut by_clock])) {
                *on += power(displacement, &link.by_place) + power(twist, &by_twist);
            }
            // The clock stands at what has passed of the step, which within a substep includes half of that.
            covector.remaining -= by_clock;
            if matches!(kick.purpose, Purpose::Kick | Purpose::Project) {
                covector.duration += by_clock * 0.5;
            }
        }
    }

    /// Hands the covector to the solve.
    #[inline(always)]
    fn seed(&mut self, model: &Model, trees: &[usize], stage: &Stage<f64>, kick: &Kick, covector: &Covector<L>) {
        let Multipliers { nodes, on_impulses, rows, weights, .. } = &mut self.multipliers;
        refill(nodes, stage.before.len(), [L::zero(); 6]);
        for &tree in trees {
            let own = nodes[stage.first_nodes[tree]..].as_flattened_mut();
            model.trees[tree].dofs.clone().for_each(|dof| own[model.dofs[dof].padded] = covector.velocity[dof]);
        }
        if kick.reading != Reading::Laws {
            rows.clone_from(&covector.rows);
            return refill(weights, rows.len(), L::zero());
        }
        on_impulses.clear();
        if matches!(kick.purpose, Purpose::Rehearse | Purpose::Compress) {
            on_impulses.extend_from_slice(&covector.rows);
        }
        if covector.impulses.is_empty() || !kick.changes_velocities() {
            return;
        }
        on_impulses.resize(stage.problem.rows, L::zero());
        for contact in &kick.contacts {
            let Some((normal, [on_torque, on_force])) = covector.on_contact(contact) else { continue };
            let along = times(&kick.row_axes(contact).map(<[f64; 3]>::from), &on_force);
            let about = times(&contact.axes.map(<[f64; 3]>::from), &on_torque);
            let rows = on_impulses[contact.first_row..].iter_mut().take(contact.rows);
            rows.zip(along.into_iter().chain(about)).for_each(|(on, own)| *on += own);
            on_impulses[contact.first_row] += normal;
        }
        for &(source, row) in &kick.taps {
            covector.impulse(source).into_iter().for_each(|own| on_impulses[row] += own[0]);
        }
    }

    #[inline(always)]
    fn add_terms(&mut self, Kick { terms, .. }: &Kick, covector: &mut Covector<L>) {
        let Self { multipliers, links } = self;
        for &(row, sink, slope) in &terms.rows {
            let sum = sink_of(links, covector, sink);
            *sum = sum.add_scaled(multipliers.rows[row], slope);
        }
        for &(place, sink, slope) in &terms.dofs {
            let sum = sink_of(links, covector, sink);
            *sum = sum.add_scaled(multipliers.nodes.as_flattened()[place], slope);
        }
        for (link, sink, slope) in &terms.links {
            let term = power(slope, &links[*link].twist);
            *sink_of(links, covector, *sink) += term;
        }
        for term in &terms.rows_on_links {
            let (link, multiplier) = (&mut links[term.link], multipliers.rows[term.row]);
            add_screw(&mut link.by_mean, &term.by_mean, multiplier);
            add_screw(&mut link.by_after, &term.by_after, multiplier);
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
        let (model, h, forces) = (world.model, kick.time, &stage.forces);
        let multipliers = self.multipliers.nodes[first_node..].as_flattened();
        for index in tree.links.clone() {
            let link = &model.links[index];
            let mut twist = if let Some(parent) = link.parent { self.links[parent].twist } else { zero() };
            for dof in link.dofs.clone() {
                let (multiplier, axis) = (multipliers[model.dofs[dof].padded], &stage.kinematics.axes[dof]);
                add_screw(&mut twist, axis, multiplier);
                covector.tau[dof] = covector.tau[dof].sub_scaled(multiplier, h);
                covector.velocity[dof] = multiplier * kick.by_before[dof];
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

    /// Adds a contact's terms to what holds its two sides. Displacing both together changes nothing, so the first takes
    /// the opposite of what the second does.
    #[inline(always)]
    fn touch(&mut self, contact: &Contact, kick: &Kick, covector: &mut Covector<L>) {
        let Contact { first_row, rows, axes, impulse, after, sides, .. } = contact;
        let (weights, multipliers) =
            (&self.multipliers.weights[*first_row..][..*rows], &self.multipliers.rows[*first_row..][..*rows]);
        let mut weight = zero();
        add_along(&mut weight[1], &axes[0], weights[0]);
        if let [_, x, y, ..] = *weights {
            let axes = kick.row_axes(contact);
            add_along(&mut weight[1], &axes[1], x);
            add_along(&mut weight[1], &axes[2], y);
        }
        for (axis, &own) in axes.iter().zip(weights.iter().skip(3)) {
            add_along(&mut weight[0], axis, own);
        }
        let own = if let Some((link, arm)) = &sides[1].link { twist_at(&self.links[*link].twist, arm) } else { zero() };
        let mut between = own;
        if let Some((link, arm)) = &sides[0].link {
            let other = twist_at(&self.links[*link].twist, arm);
            between = [minus(&own[0], &other[0]), minus(&own[1], &other[1])];
        }
        // By turning the contact frame and by shifting its point against the two bodies, and by displacing the second.
        let mut by_frame = turning(impulse, &between, &after.relative, &weight, *rows > 3);
        let mut by_second = turning(impulse, &own, &after.second, &weight, *rows > 3);
        let on_pair = (!covector.impulses.is_empty())
            .then(|| covector.on_contact(contact).filter(|_| kick.changes_velocities()).map(|own| own.1));
        let mut before = contact.before.as_ref().map(|(twists, by_speed)| {
            let mut weight = zero();
            add_along(&mut weight[1], &axes[0], weighted(multipliers, by_speed));
            (twists, weight)
        });
        let slid = contact.ellipse.map(|at| {
            let ellipse = &kick.ellipses[at];
            let (by_slip, by_axis) =
                ellipse.pull(contact, [weights, multipliers], &between[1], on_pair.flatten(), kick, covector);
            add_along(&mut before.get_or_insert((&ellipse.before, zero())).1[1], &ellipse.heading, by_slip);
            (ellipse, by_axis)
        });
        if let Some((Twists { second, relative }, weight)) = &before {
            add_cross_wrench(&mut by_frame, relative, weight);
            add_cross_wrench(&mut by_second, second, weight);
        }
        let weight_before = before.map(|(_, weight)| weight);
        // The frame turns with the normal. How it spins about the normal is of no account to the motion.
        let (mut by_point, mut by_normal, mut against) =
            (minus(&[L::zero(); 3], &by_frame[1]), cross(&axes[0], &by_frame[0]), by_frame[0]);
        if let Some((Ellipse { axis, is_second, .. }, by_axis)) = &slid {
            // The geom's axis does not turn with the frame, and the second body's turns with that body.
            add_scaled(&mut by_normal, Minus, by_axis, axis.dot(&axes[0]));
            add_cross(&mut against, Plus, axis, by_axis);
            if *is_second {
                add_cross(&mut by_second[0], Plus, axis, by_axis);
            }
        }
        if let Some(on_pair) = &on_pair {
            self.move_impulse(contact, &on_pair.unwrap_or(zero()), &against, [&mut by_point, &mut by_normal]);
        }
        let ([x, y, z], [i, j, k], multipliers) = (by_point, by_normal, &self.multipliers.rows[*first_row..][..*rows]);
        let by_touch = [x, y, z, i, j, k, weighted(multipliers, &contact.by_gap)];
        for (column, slopes) in &kick.shapes[contact.shapes.clone()] {
            covector.parameters[*column] += weighted(&by_touch, slopes);
        }
        let [[a, b, c], [d, e, f]] = by_second;
        let mut by_place = [a, b, c, d, e, f];
        add_transposed_times(&mut by_place, Plus, &contact.geometry, &by_touch);
        let [a, b, c, d, e, f] = by_place;
        for (side, sign) in sides.iter().zip([Minus, Plus]) {
            let mut by_place = [[a, b, c], [d, e, f]];
            if let Some(((mocap, arm), twist)) = &side.carrier {
                // The twist of a mocap body stays as it is under a displacement, and is the same before the kick.
                let mut both = weight;
                weight_before.iter().for_each(|before| add(&mut both, before));
                add_cross_wrench(&mut by_place, &(*twist * -1.0), &both);
                add_wrench(&mut self.links[*mocap].by_after, sign, &both, arm);
            }
            if let Some((holder, arm)) = &side.holder() {
                add_wrench(&mut self.links[*holder].by_place, sign, &by_place, arm);
            }
            let Some((link, arm)) = &side.link else { continue };
            add_wrench(&mut self.links[*link].by_after, sign, &weight, arm);
            if let Some(before @ [angular, linear]) = &weight_before {
                // The twist before the kick is twice the mean, less that after.
                add_wrench(&mut self.links[*link].by_mean, sign, &[plus(angular, angular), plus(linear, linear)], arm);
                add_wrench(&mut self.links[*link].by_after, sign.opposite(), before, arm);
            }
        }
    }

    /// Adds what a covector on impulses makes of moving a contact's point and frame. A total impulse lies along the world's axes,
    /// and the shares of stuck contacts that are redundant follow their frames, so moving both sides does change them.
    #[inline(always)]
    fn move_impulse(
        &mut self,
        contact: &Contact,
        [on_torque, on_force]: &Screw<L>,
        against: &Triple<L>,
        [by_point, by_normal]: [&mut Triple<L>; 2],
    ) {
        let (normal, spin, Spatial { angular, linear }) = (&contact.axes[0], contact.spin_slopes(), &contact.impulse);
        let (mut by_both, by_shift) =
            (plus(&cross(linear, on_force), &cross(angular, on_torque)), cross(linear, on_torque));
        *by_point = plus(by_point, &by_shift);
        let by_spin = weighted(&minus(&by_both, against), normal.as_slice());
        add_cross(by_normal, Minus, normal, &by_both);
        add_along(by_normal, &spin, by_spin);
        add_along(&mut by_both, &(normal.cross(&spin) - normal), by_spin);
        if let Some((holder, arm)) = &contact.sides[0].holder() {
            add_wrench(&mut self.links[*holder].by_place, Plus, &[by_both, by_shift], arm);
        }
    }

    /// Gathers the slopes towards the root, and reads off those by each joint.
    #[inline(always)]
    fn inward(&mut self, world: World<f64>, tree: &Tree, stage: &Stage<f64>, kick: &Kick, covector: &mut Covector<L>) {
        for index in tree.links.clone().rev() {
            let (layout, axes) = (&world.model.links[index], &stage.kinematics.axes);
            let (before, rest) = self.links.split_at_mut(index);
            let link = &rest[0];
            for dof in layout.dofs.clone() {
                covector.velocity[dof] += power(&kick.levers[dof].change_by_velocity, &link.by_change)
                    .add_scaled(power(&axes[dof], &link.by_mean), 0.5);
            }
            let Some(parent) = layout.parent else {
                for dof in layout.dofs.clone() {
                    covector.position[dof] += link.by_displacement(&axes[dof], &kick.levers[dof], None);
                }
                continue;
            };
            let (above, by_mean) = (&mut before[parent], link.by_inherited(&kick.motions[index].own));
            for dof in layout.dofs.clone() {
                covector.position[dof] +=
                    link.by_displacement(&axes[dof], &kick.levers[dof], Some((&by_mean, &above.twist)));
            }
            add(&mut above.by_mean, &by_mean);
            add(&mut above.by_change, &link.by_change);
            add(&mut above.by_after, &link.by_after);
            add(&mut above.by_place, &link.by_place);
        }
    }

    /// Passes what a tree's root has gathered on to gravity, and to the mocap body that carries it.
    #[inline(always)]
    fn leave_root(&mut self, world: World<f64>, tree: &Tree, fast: &FastStep, covector: &mut Covector<L>) {
        let (World { model, params, .. }, kinematics) = (world, &fast.shadow.stage.kinematics);
        let by_fall: Triple<L> = self.links[tree.links.start].by_change[1];
        for (column, gravity) in &fast.tangents.gravity {
            covector.parameters[*column] += weighted(&by_fall, (gravity * -fast.kick.time).as_slice());
        }
        if let Some(mocap) = model.bodies[tree.bodies.start].carrier {
            let mut by_place = self.links[tree.links.start].by_place;
            add_cross(&mut by_place[0], Plus, &(params.gravity * fast.kick.time), &by_fall);
            let arm = kinematics.origin(tree) - kinematics.bodies[model.mocaps[mocap]].pos;
            add_wrench(&mut self.links[model.links.len() + mocap].by_place, Plus, &by_place, &arm);
        }
    }
}

impl Kick {
    #[inline(always)]
    fn row_axes<'a>(&'a self, contact: &'a Contact) -> &'a [Vector3<f64>; 3] {
        contact.ellipse.map_or(&contact.axes, |at| &self.ellipses[at].row_axes)
    }
}

impl<L: Linear> Covector<L> {
    /// Its entries on a contact's normal impulse, and on its wrench about its point.
    #[inline(always)]
    fn on_contact(&self, contact: &Contact) -> Option<(L, Screw<L>)> {
        let &[normal, x, y, z, i, j, k] = self.impulse(Source::Pair(contact.geoms))?;
        Some((normal, twist_at(&[[i, j, k], [x, y, z]], &contact.point)))
    }
}

impl Ellipse {
    /// Adds the slopes by the parameters through the entries, and returns those by the slip and by the geom's axis. `between` is
    /// the relative velocity at the multipliers.
    #[inline(always)]
    fn pull<L: Linear>(
        &self,
        contact: &Contact,
        [weights, multipliers]: [&[L]; 2],
        between: &Triple<L>,
        on_pair: Option<Screw<L>>,
        kick: &Kick,
        covector: &mut Covector<L>,
    ) -> (L, Triple<L>) {
        let on_impulse = minus(&on_pair.map_or([L::zero(); 3], |[_, on_force]| on_force), between);
        // By the share of one tangent in one row.
        let by = |tangent: usize, row: usize| {
            let tangent = &contact.axes[tangent + 1];
            (weights[row + 1] * tangent.dot(&contact.after.relative.linear))
                .add_scaled(weighted(&on_impulse, tangent.as_slice()), self.impulses[row])
        };
        let (by_entries, mut by_axis) = ([by(0, 0), by(0, 1) + by(1, 0), by(1, 1)], [L::zero(); 3]);
        for (column, slopes) in &kick.stretches[self.stretches.clone()] {
            covector.parameters[*column] += weighted(&by_entries, slopes);
        }
        for (tangent, slopes) in contact.axes[1..].iter().zip(&self.by_axis) {
            add_along(&mut by_axis, tangent, weighted(&by_entries, slopes));
        }
        (weighted(multipliers, &self.by_slip.0) + weighted(&by_entries, &self.by_slip.1), by_axis)
    }
}

#[inline(always)]
fn sink_of<'a, L: Linear>(links: &'a mut [Link<L>], covector: &'a mut Covector<L>, sink: Sink) -> &'a mut L {
    match sink {
        Sink::Slot(slot) => covector.at(slot),
        Sink::Place(link, component) => &mut links[link].by_place.as_flattened_mut()[component],
        Sink::Mean(link, component) => &mut links[link].by_mean.as_flattened_mut()[component],
    }
}

/// The sum of some entries, each times its slope.
#[inline(always)]
fn weighted<L: Linear>(entries: &[L], slopes: &[f64]) -> L {
    let mut sum = L::zero();
    for (&entry, &slope) in entries.iter().zip(slopes) {
        sum = sum.add_scaled(entry, slope);
    }
    sum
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
