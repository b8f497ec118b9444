//! The mass matrix, and the rest of the momentum balance's slope, by composite bodies.

use nalgebra::{Matrix3, Vector3};

use super::{Forces, Kinematics};
use crate::math::block::{Block, WIDTH, ZERO};
use crate::math::sparse::{BlockMatrix, Coupling};
use crate::math::spatial::{Inertia, Spatial};
use crate::math::vector::{apply, column};
use crate::model::Model;
use crate::model::layout::Tree;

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
}

impl Composites {
    pub fn new(model: &Model) -> Self {
        Self {
            inertias: vec![Inertia::zero(); model.links.len()],
            gyroscopic: vec![[Spatial::zero(); 3]; model.links.len()],
            sweeps: vec![Spatial::zero(); model.nv()],
            drags: Vec::new(),
        }
    }

    /// Appends a tree's nodes to `matrix`: the slope of [`Forces::balance`] by the velocity after the kick.
    ///
    /// That is `M + d D / 2 + d² K / 4`, which is symmetric, plus the Coriolis and gyroscopic part if `exact`.
    /// The exact part is taken at the twists of the last balance.
    #[allow(clippy::too_many_arguments)]
    #[inline(always)]
    pub fn append(
        &mut self,
        model: &Model,
        kinematics: &Kinematics<f64>,
        forces: &Forces<f64>,
        tree: &Tree,
        duration: f64,
        exact: bool,
        matrix: &mut BlockMatrix,
    ) {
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
        let mut nodes = tree.nodes.clone();
        if tree.is_floating && !exact {
            let rot = &kinematics.bodies[tree.bodies.start].rot;
            let mut diagonal = free_block(&self.inertias[tree.links.start], rot);
            (0..WIDTH).for_each(|k| diagonal[k][k] += forces.direct[tree.dofs.start + k].slope(duration));
            matrix.diagonal.push(diagonal);
            nodes.start += 1;
        }
        for node in nodes {
            let mut diagonal = ZERO;
            (model.nodes[node].len()..WIDTH).for_each(|slot| diagonal[slot][slot] = 1.0);
            let first_coupling = matrix.couplings.len();
            for dof in model.nodes[node].clone() {
                let (slot, link) = (model.dofs[dof].slot, model.dofs[dof].link);
                let momentum = self.inertias[link].times(&axes[dof]);
                let drag = self.drags.get(dof).filter(|_| exact).copied();
                let [x, y, z] = &self.gyroscopic[link];
                // With `other` on the way to the root: the entries in this row, and in this column.
                let (by_spin, own_wrench) = if exact {
                    let spin = &axes[dof].angular;
                    let wrench = self.inertias[link].times(&self.sweeps[dof]) + *x * spin.x + *y * spin.y + *z * spin.z;
                    (Vector3::new(x.dot(&axes[dof]), y.dot(&axes[dof]), z.dot(&axes[dof])), momentum + wrench)
                } else {
                    (Vector3::zeros(), momentum)
                };
                let entries = |other: usize| {
                    let mass = axes[other].dot(&momentum);
                    let drag = drag.map_or(0.0, |drag| axes[other].dot(&drag));
                    if !exact {
                        return (mass, mass);
                    }
                    (
                        mass + drag + self.sweeps[other].dot(&momentum) + by_spin.dot(&axes[other].angular),
                        drag + axes[other].dot(&own_wrench),
                    )
                };
                let (mut next, mut cursor) = (Some(dof), first_coupling);
                while let Some(first) = next {
                    let other_node = model.dofs[first].node;
                    let mut blocks: Option<(&mut Block, &mut Block)> = None;
                    if other_node != node {
                        let nodes = [other_node, node].map(|node| first_node + node - tree.nodes.start);
                        let coupling = find_coupling(&mut matrix.couplings, first_coupling, &mut cursor, nodes);
                        blocks = Some((&mut coupling.lower, &mut coupling.upper));
                    }
                    while let Some(other) = next.filter(|&other| model.dofs[other].node == other_node) {
                        let (other_slot, (in_row, in_column)) = (model.dofs[other].slot, entries(other));
                        match &mut blocks {
                            Some((lower, upper)) => {
                                (lower[other_slot][slot], upper[other_slot][slot]) = (in_row, in_column)
                            }
                            None => (diagonal[slot][other_slot], diagonal[other_slot][slot]) = (in_row, in_column),
                        }
                        next = model.dofs[other].parent;
                    }
                }
                diagonal[slot][slot] += forces.direct[dof].slope(duration);
            }
            matrix.diagonal.push(diagonal);
        }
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
    }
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
