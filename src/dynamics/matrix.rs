//! The mass matrix, and the rest of the momentum balance's slope, by composite bodies.

use nalgebra::{Matrix3, Vector3};

use super::{Forces, Kinematics};
use crate::math::block::{self, Block, Part, Sign, WIDTH, ZERO};
use crate::math::chains::{Chains, Member, STATE};
use crate::math::sparse::{BlockMatrix, Coupling};
use crate::math::spatial::{Inertia, Spatial};
use crate::math::vector::{apply, column};
use crate::model::Model;
use crate::model::layout::{Dof, Tree};

/// What the slope of one tree is made from.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub model: &'a Model,
    pub kinematics: &'a Kinematics<f64>,
    pub forces: &'a Forces<f64>,
    pub tree: &'a Tree,
    pub duration: f64,
    /// Whether it has the Coriolis, gyroscopic and drag parts.
    pub exact: bool,
}

/// Sums over each link and all behind it.
#[derive(Clone, Debug)]
pub(crate) struct Composites {
    inertias: Vec<Inertia<f64>>,
    /// The slope of the velocity-dependent wrench by a spin added to every one of those links, a column an axis.
    gyroscopic: Vec<[Spatial<f64>; 3]>,
    /// For each velocity, the twist that it adds to the acceleration of every link behind it.
    sweeps: Vec<Spatial<f64>>,
    /// For each velocity, the drag that it adds to all the bodies behind it. Empty without a fluid.
    drags: Vec<Spatial<f64>>,
    /// For each node, the axes and the sweeps of its velocities, a column each.
    columns: Vec<[Block; 2]>,
}

/// For each set of slots, ones in those and zeros in the others.
static MASKS: [Part; 1 << WIDTH] = {
    let (mut masks, mut at) = ([[0.0; WIDTH]; 1 << WIDTH], 0);
    while at < WIDTH << WIDTH {
        masks[at / WIDTH][at % WIDTH] = ((at / WIDTH) >> (at % WIDTH) & 1) as f64;
        at += 1;
    }
    masks
};

#[inline(always)]
fn components(Spatial { angular, linear }: &Spatial<f64>) -> Part {
    [angular.x, angular.y, angular.z, linear.x, linear.y, linear.z]
}

#[inline(always)]
fn write_columns(twists: &[Spatial<f64>], out: &mut Block) {
    for (slot, twist) in (0..WIDTH).zip(twists) {
        out.iter_mut().zip(components(twist)).for_each(|(row, entry)| row[slot] = entry);
    }
}

impl Composites {
    pub fn new(model: &Model) -> Self {
        Self {
            inertias: vec![Inertia::zero(); model.links.len()],
            gyroscopic: vec![[Spatial::zero(); 3]; model.links.len()],
            sweeps: vec![Spatial::zero(); model.nv()],
            drags: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Appends a tree's nodes to `matrix`: the slope of [`Forces::balance`] by the velocity after the kick.
    ///
    /// That is `M + d D / 2 + d² K / 4`, which is symmetric, plus the Coriolis and gyroscopic part if `exact`.
    /// The exact part is taken at the twists of the last balance.
    #[inline(always)]
    pub fn append(&mut self, source: Source, matrix: &mut BlockMatrix) {
        let Source { model, kinematics, forces, tree, duration, exact } = source;
        let axes = &kinematics.axes;
        self.inertias[tree.links.clone()].copy_from_slice(&forces.inertias[tree.links.clone()]);
        if exact {
            self.load_velocity_terms(model, axes, forces, tree, duration / 2.0);
        }
        for link in tree.links.clone().rev() {
            let Some(parent) = model.links[link].parent else { continue };
            let inertia = self.inertias[link];
            self.inertias[parent] += inertia;
            if exact {
                let own = self.gyroscopic[link];
                (0..3).for_each(|k| self.gyroscopic[parent][k] += own[k]);
            }
        }
        let first_node = matrix.diagonal.len();
        if tree.is_floating && !exact {
            let rot = &kinematics.bodies[tree.bodies.start].rot;
            let mut diagonal = free_block(&self.inertias[tree.links.start], rot);
            (0..WIDTH).for_each(|k| diagonal[k][k] += forces.direct[tree.dofs.start + k].slope(duration));
            matrix.diagonal.push(diagonal);
            if tree.nodes.len() == 1 {
                return;
            }
        }
        self.columns.resize(model.nodes.len(), [ZERO; 2]);
        for (place, node) in (first_node..).zip(tree.nodes.clone()) {
            let (dofs, [of_axes, of_sweeps]) = (model.nodes[node].clone(), &mut self.columns[node]);
            write_columns(&axes[dofs.clone()], of_axes);
            if exact {
                write_columns(&self.sweeps[dofs.clone()], of_sweeps);
            }
            if place < matrix.diagonal.len() {
                continue;
            }
            let (mut diagonal, first_coupling) = (ZERO, matrix.couplings.len());
            (dofs.len()..WIDTH).for_each(|slot| diagonal[slot][slot] = 1.0);
            for (slot, dof) in dofs.enumerate() {
                let (own, mut cursor) = (&model.dofs[dof], first_coupling);
                let wrenches = self.wrenches(own.link, dof, &axes[dof], exact);
                let [in_row, in_column] = self.entries(own, &wrenches, exact);
                diagonal[slot] = in_row;
                (0..slot).for_each(|other| diagonal[other][slot] = in_column[other]);
                diagonal[slot][slot] += forces.direct[dof].slope(duration);
                let mut next = own.outer;
                while let Some(other) = next.map(|other| &model.dofs[other]) {
                    let nodes = [place, first_node + other.node - tree.nodes.start];
                    let coupling = find_coupling(&mut matrix.couplings, first_coupling, &mut cursor, nodes);
                    [coupling.upper[slot], coupling.lower[slot]] = self.entries(other, &wrenches, exact);
                    next = other.outer;
                }
            }
            matrix.diagonal.push(diagonal);
        }
    }

    /// Appends the same slope as chains, and only its diagonal to the blocks.
    pub fn append_chains(&mut self, source: Source, diagonal: &mut Vec<Block>, Chains { members }: &mut Chains) {
        let Source { model, kinematics: Kinematics { axes, .. }, forces, tree, duration, exact } = source;
        let (first_node, first) = (diagonal.len(), members.len());
        if exact {
            self.load_velocity_terms(model, axes, forces, tree, duration / 2.0);
        }
        for dof in tree.dofs.clone() {
            let (own, axis) = (&model.dofs[dof], &axes[dof]);
            let mut motion = [0.0; STATE];
            motion[..WIDTH].copy_from_slice(&components(&if exact { *axis + self.sweeps[dof] } else { *axis }));
            motion[WIDTH..].copy_from_slice(&components(axis));
            members.push(Member {
                at: first_node * WIDTH + own.padded,
                parent: own.parent.map(|parent| first + parent - tree.dofs.start),
                axis: components(axis),
                motion,
                response: [[0.0; WIDTH]; STATE],
                direct: forces.direct[dof].slope(duration),
            });
        }
        let last_of = |link: usize| first + model.links[link].dofs.end - 1 - tree.dofs.start;
        for link in tree.links.clone() {
            let (by_change, by_twist) = members[last_of(link)].response.split_at_mut(WIDTH);
            by_change.copy_from_slice(&inertia_block(&forces.inertias[link]));
            if exact {
                by_twist.iter_mut().zip(&self.gyroscopic[link]).for_each(|(row, wrench)| *row = components(wrench));
            }
        }
        for (drag, body) in forces.drags.iter().zip(&model.bodies).take(tree.bodies.end).skip(tree.bodies.start) {
            let (Some(drag), Some(link), true) = (drag, body.link, exact) else { continue };
            for (k, row) in members[last_of(link)].response[WIDTH..].iter_mut().enumerate() {
                let unit = |first: usize| Vector3::from_fn(|i, _| f64::from(first + i == k) * duration / 2.0);
                block::add(
                    row,
                    &components(&drag.slope(&forces.twists[link], &Spatial { angular: unit(0), linear: unit(3) })),
                );
            }
        }
        diagonal.resize(first_node + tree.nodes.len(), std::array::from_fn(|slot| MASKS[1 << slot]));
        self.inertias[tree.links.clone()].fill(Inertia::zero());
        for link in tree.links.clone().rev() {
            self.inertias[link] += forces.inertias[link];
            let inertia = self.inertias[link];
            model.links[link].parent.into_iter().for_each(|parent| self.inertias[parent] += inertia);
            for dof in model.links[link].dofs.clone() {
                let Member { at, direct, .. } = members[first + dof - tree.dofs.start];
                diagonal[at / WIDTH][at % WIDTH][at % WIDTH] = axes[dof].dot(&inertia.times(&axes[dof])) + direct;
            }
        }
    }

    /// What the twists of the velocities on a velocity's way to the root act on. Its row has their axes on the
    /// first and their sweeps on the second, and its column their axes on the third.
    #[inline(always)]
    fn wrenches(&self, link: usize, dof: usize, axis: &Spatial<f64>, exact: bool) -> [Part; 3] {
        let momentum = self.inertias[link].times(axis);
        if !exact {
            return [components(&momentum); 3];
        }
        let ([x, y, z], spin) = (&self.gyroscopic[link], &axis.angular);
        let dragged = self.drags.get(dof).map_or(momentum, |drag| momentum + *drag);
        let by_spin =
            Spatial { angular: Vector3::new(x.dot(axis), y.dot(axis), z.dot(axis)), linear: Vector3::zeros() };
        let own = self.inertias[link].times(&self.sweeps[dof]) + *x * spin.x + *y * spin.y + *z * spin.z;
        [components(&(dragged + by_spin)), components(&momentum), components(&(dragged + own))]
    }

    /// A velocity's entries with `last` and those before it in its node: in the velocity's row, and in its column.
    #[inline(always)]
    fn entries(&self, last: &Dof, [on_axes, on_sweeps, across]: &[Part; 3], exact: bool) -> [Part; 2] {
        let [axes, sweeps] = &self.columns[last.node];
        let mut entries = [block::transposed_times(axes, on_axes); 2];
        if exact {
            block::add_transposed_times(&mut entries[0], Sign::Plus, sweeps, on_sweeps);
            entries[1] = block::transposed_times(axes, across);
        }
        let mask = &MASKS[usize::from(last.lineage) % MASKS.len()];
        for row in &mut entries {
            (0..WIDTH).for_each(|slot| row[slot] *= mask[slot]);
        }
        entries
    }

    /// A velocity's axis `s` changes the wrench on a link behind it by `I (V + Vₚ) × s + B s`. There `V` and `Vₚ`
    /// are the twists after and before its joint, and `B s = s ×* I W + W ×* I s - I W × s` at the link's own twist
    /// `W`. `B` is zero on a translation.
    #[inline(always)]
    fn load_velocity_terms(
        &mut self,
        model: &Model,
        axes: &[Spatial<f64>],
        forces: &Forces<f64>,
        tree: &Tree,
        scale: f64,
    ) {
        if let Some(drags) = forces.drags.get(tree.bodies.clone()) {
            self.drags.resize(model.nv(), Spatial::zero());
            self.drags[tree.dofs.clone()].fill(Spatial::zero());
            for (drag, body) in drags.iter().zip(tree.bodies.clone()) {
                let (Some(drag), Some(link)) = (drag, model.bodies[body].link) else { continue };
                for dof in std::iter::successors(model.last_dof(body), |&dof| model.dofs[dof].parent) {
                    self.drags[dof] += drag.slope(&forces.twists[link], &axes[dof]) * scale;
                }
            }
        }
        let scale = if forces.has_coriolis(tree) { scale } else { 0.0 };
        for index in tree.links.clone() {
            let (link, inertia, twist) = (&model.links[index], &forces.inertias[index], forces.twists[index] * scale);
            let both = link.parent.map_or(twist, |parent| twist + forces.twists[parent] * scale);
            for dof in link.dofs.clone() {
                self.sweeps[dof] = both.cross_twist(&axes[dof]);
            }
            self.gyroscopic[index] = [Spatial::zero(); 3];
            if link.has_body {
                let momentum = inertia.times(&twist);
                for k in 0..3 {
                    // `x × s`, for the spin `s` about axis `k`.
                    let across = |x: &Vector3<f64>| {
                        let mut out = Vector3::zeros();
                        (out[(k + 1) % 3], out[(k + 2) % 3]) = (x[(k + 2) % 3], -x[(k + 1) % 3]);
                        out
                    };
                    let turned = |x: &Spatial<f64>| Spatial { angular: across(&x.angular), linear: across(&x.linear) };
                    let own = Spatial { angular: column(&inertia.rotational, k), linear: -across(&inertia.moment) };
                    self.gyroscopic[index][k] =
                        twist.cross_wrench(&own) - turned(&momentum) - inertia.times(&turned(&twist));
                }
            }
        }
        if let Some(arm) = forces.pivot_arm(tree) {
            let link = tree.links.start + 1;
            let spin = forces.twists[link].angular * scale;
            for (k, wrench) in self.gyroscopic[link].iter_mut().enumerate() {
                let axis = Vector3::ith(k, 1.0);
                let linear = -axis.cross(&spin.cross(&arm)) - spin.cross(&axis.cross(&arm));
                *wrench += forces.inertias[link].times(&Spatial { angular: Vector3::zeros(), linear });
            }
        }
    }
}

fn inertia_block(Inertia { mass: m, moment: c, rotational: i }: &Inertia<f64>) -> Block {
    [
        [i.m11, i.m12, i.m13, 0.0, -c.z, c.y],
        [i.m21, i.m22, i.m23, c.z, 0.0, -c.x],
        [i.m31, i.m32, i.m33, -c.y, c.x, 0.0],
        [0.0, c.z, -c.y, *m, 0.0, 0.0],
        [-c.z, 0.0, c.x, 0.0, *m, 0.0],
        [c.y, -c.x, 0.0, 0.0, 0.0, *m],
    ]
}

/// The mass matrix of a free joint whose body has the axes `rot`, and carries `inertia`.
#[inline(always)]
fn free_block(inertia: &Inertia<f64>, rot: &Matrix3<f64>) -> Block {
    let mut block = ZERO;
    for j in 0..3 {
        let axis = column(rot, j);
        let (linear, angular) = (axis.cross(&inertia.moment), apply(&inertia.rotational, &axis));
        block[j][j] = inertia.mass;
        for i in 0..3 {
            (block[i][j + 3], block[j + 3][i]) = (linear[i], linear[i]);
        }
        for i in 0..=j {
            let entry = column(rot, i).dot(&angular);
            (block[i + 3][j + 3], block[j + 3][i + 3]) = (entry, entry);
        }
    }
    block
}

/// The coupling of `nodes` from `first` on, which is added if it is new. It is usually the one at the cursor.
#[inline]
fn find_coupling<'a>(
    couplings: &'a mut Vec<Coupling>,
    first: usize,
    cursor: &mut usize,
    nodes: [usize; 2],
) -> &'a mut Coupling {
    let at = (*cursor..couplings.len()).chain(first..*cursor).find(|&at| couplings[at].nodes == nodes).unwrap_or_else(
        || {
            couplings.push(Coupling { nodes, upper: ZERO, lower: ZERO });
            couplings.len() - 1
        },
    );
    *cursor = at + 1;
    &mut couplings[at]
}
