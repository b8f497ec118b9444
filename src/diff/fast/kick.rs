//! The plain numbers that the derivative of a solve is made of. They are found once, and serve every covector.

use nalgebra::Vector3;

use super::local::{Contact, Ellipse, Reading, Solution};
use super::tangents::in_world;
use super::terms::Terms;
use crate::dynamics::{Forces, Push};
use crate::math::spatial::Spatial;
use crate::model::Model;
use crate::model::layout::Tree;
use crate::model::outputs::Source;
use crate::sim::{Attachment, Island, Purpose, Subject};

/// How displacing a link along an axis changes what it inherits: the slopes of its mean twist, its change of twist and
/// its twist after the kick, and that of the impulse which it returns.
#[derive(Clone, Copy, Debug)]
pub(super) struct Levers {
    pub mean: Spatial<f64>,
    pub change: Spatial<f64>,
    pub after: Spatial<f64>,
    pub load: Spatial<f64>,
    /// For the axis of a velocity, the slope of the change of twist by that velocity before the kick.
    pub change_by_velocity: Spatial<f64>,
}

/// Of one link, each times the time for which forces act: its mean twist, the momentum at that, and the part that its own joint gives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Motion {
    pub twist: Spatial<f64>,
    pub momentum: Spatial<f64>,
    pub own: Spatial<f64>,
}

/// A direction in the parameters that displaces a link.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mount {
    pub link: usize,
    pub column: usize,
    pub axis: Spatial<f64>,
    pub levers: Levers,
}

#[derive(Clone, Debug)]
pub(super) struct Kick {
    pub purpose: Purpose,
    pub reading: Reading,
    /// For how long forces act (s).
    pub time: f64,
    pub contacts: Vec<Contact>,
    /// For the contacts' geoms: a column, and the slopes by it of the point, the normal and the gap.
    pub shapes: Vec<(usize, [f64; 7])>,
    /// For the contacts whose cones are elliptic or may become so, and for those a column with the slopes by it of the entries.
    pub ellipses: Vec<Ellipse>,
    pub stretches: Vec<(usize, [f64; 3])>,
    /// The sources other than pairs, each with a row that counts for it.
    pub taps: Vec<(Source, usize)>,
    pub terms: Terms,
    /// Scratch, for those of one line.
    pub pushes: Vec<Push<f64>>,
    /// For each link: the impulse of the constraints on it and all behind it.
    pub loads: Vec<Spatial<f64>>,
    pub motions: Vec<Motion>,
    /// For each velocity, and the slope of its own impulse by its value before the kick.
    pub levers: Vec<Levers>,
    pub by_before: Vec<f64>,
    pub mounts: Vec<Mount>,
    /// For each body: its centre of mass from the tree's origin, and the force and torque that are applied there.
    pub bodies: Vec<[Vector3<f64>; 3]>,
}

impl Levers {
    fn zero() -> Self {
        let zero = Spatial::zero();
        Self { mean: zero, change: zero, after: zero, load: zero, change_by_velocity: zero }
    }
}

impl Kick {
    pub fn new(model: &Model) -> Self {
        let zero = Spatial::zero();
        Self {
            purpose: Purpose::Kick,
            reading: Reading::Laws,
            time: 0.0,
            contacts: Vec::new(),
            shapes: Vec::new(),
            ellipses: Vec::new(),
            stretches: Vec::new(),
            taps: Vec::new(),
            terms: Terms::default(),
            pushes: Vec::new(),
            loads: vec![zero; model.links.len()],
            motions: vec![Motion { twist: zero, momentum: zero, own: zero }; model.links.len()],
            levers: vec![Levers::zero(); model.nv()],
            by_before: vec![0.0; model.nv()],
            mounts: Vec::new(),
            bodies: vec![[Vector3::zeros(); 3]; model.bodies.len()],
        }
    }

    /// Whether its solution becomes the velocities.
    #[inline(always)]
    pub fn changes_velocities(&self) -> bool {
        self.reading == Reading::Laws && !matches!(self.purpose, Purpose::Project | Purpose::Rehearse)
    }

    /// Takes the numbers of a kick that has been linearised.
    pub fn prepare(&mut self, solution: &Solution, island: Island) {
        let trees = || island.trees.iter().map(|&tree| &solution.world.model.trees[tree]);
        (self.purpose, self.reading, self.time) = (solution.purpose, solution.reading, solution.time());
        self.contacts.clear();
        self.shapes.clear();
        self.ellipses.clear();
        self.stretches.clear();
        self.taps.clear();
        self.terms.clear();
        self.mounts.clear();
        for tree in trees() {
            self.loads[tree.links.clone()].fill(Spatial::zero());
            self.add_forces(solution, tree);
        }
        for (index, (row, attachment)) in island.rows.iter().zip(&solution.stage.attachments).enumerate() {
            // A reading has one number for each constraint.
            let attachment = &if solution.reading == Reading::Laws {
                *attachment
            } else {
                Attachment { first_row: index, rows: 1, ..*attachment }
            };
            if !solution.world.model.taps.is_empty() && self.changes_velocities() {
                let mut add = |source: Source| self.taps.push((source, attachment.first_row));
                solution.stage.for_each_tap(solution.world.model, row, attachment, &mut add);
            }
            match row.subject {
                Subject::Contact { geoms, feature, .. } => self.add_contact(solution, row, attachment, geoms, &feature),
                Subject::Line(line, duty) => self.add_line(solution, row, attachment, line, duty),
            }
        }
        for tree in trees() {
            tree.links.clone().rev().for_each(|link| self.prepare_link(solution, link));
            self.prepare_mounts(solution, tree);
        }
    }

    fn add_forces(&mut self, solution: &Solution, tree: &Tree) {
        // Naming every field makes a new kind of force fail to compile here.
        let Forces {
            inertias: _,
            applied: _,
            drags: _,
            direct: _,
            may_drag: _,
            horizon: _,
            is_transported: _,
            is_in_step: _,
            has_row: _,
            twists: _,
            changes: _,
            impulses: _,
        } = solution.stage.forces;
        tree.bodies.clone().for_each(|body| self.add_body(solution, tree, body));
        self.add_pivot(solution, tree);
        tree.joints.clone().for_each(|joint| self.add_joint(solution, joint));
        tree.actuators
            .iter()
            .filter(|_| solution.purpose == Purpose::Kick)
            .for_each(|&actuator| self.add_motor(solution, actuator));
    }

    /// Takes the numbers of a link, after those of all the links behind it.
    #[inline]
    fn prepare_link(&mut self, solution: &Solution, index: usize) {
        let (world, forces) = (solution.world, &solution.stage.forces);
        let (link, h) = (&world.model.links[index], self.time);
        let (motion, twist) = (&mut self.motions[index], forces.twists[index] * h);
        if link.has_body {
            (motion.twist, motion.momentum) = (twist, forces.inertias[index].times(&twist));
        }
        if let Some(parent) = link.parent {
            motion.own = twist - forces.twists[parent] * h;
            self.loads[parent] = self.loads[parent] + self.loads[index];
        }
        for dof in link.dofs.clone() {
            self.levers[dof] = self.levers_along(solution, index, &solution.stage.kinematics.axes[dof]);
        }
    }

    #[inline(always)]
    fn levers_along(&self, Solution { world, stage, .. }: &Solution, link: usize, axis: &Spatial<f64>) -> Levers {
        let (h, forces) = (self.time, &stage.forces);
        let Some(parent) = world.model.links[link].parent else {
            // A root inherits nothing but gravity.
            let change = Spatial { angular: Vector3::zeros(), linear: axis.angular.cross(&world.params.gravity) * h };
            return Levers { change, change_by_velocity: *axis * -1.0, ..Levers::zero() };
        };
        let mean = forces.twists[parent].cross_twist(axis);
        Levers {
            mean,
            change: forces.changes[parent].cross_twist(axis),
            after: stage.kinematics.twists[parent].cross_twist(axis),
            load: axis.cross_wrench(&(forces.impulses[link] - self.loads[link])),
            change_by_velocity: mean * (0.5 * h) - *axis,
        }
    }

    fn prepare_mounts(&mut self, solution: &Solution, tree: &Tree) {
        if solution.tangents.used() == 0 {
            return;
        }
        let (model, kinematics) = (solution.world.model, &solution.stage.kinematics);
        let mut add = |joint: usize, column: usize, axis: Spatial<f64>| {
            let link = model.dofs[model.joints[joint].dofs.start].link;
            self.mounts.push(Mount { link, column, axis, levers: self.levers_along(solution, link, &axis) });
        };
        for (body, layout) in tree.bodies.clone().zip(&model.bodies[tree.bodies.clone()]) {
            for (column, shift) in solution.tangents.mounts.of(body) {
                add(
                    layout.joints.start,
                    *column,
                    in_world(shift, &kinematics.bodies[layout.parent], kinematics.origin(tree)),
                );
            }
        }
        // A joint's `ref` displaces its link as its position does, but backwards.
        for joint in tree.joints.clone() {
            for (column, own) in solution.tangents.joints.of(joint) {
                let Some(reference) = own.reference.filter(|own| own.eps != 0.0) else { continue };
                add(joint, *column, kinematics.axes[model.joints[joint].dofs.start] * -reference.eps);
            }
        }
    }
}
