//! Looks at a scene's start, and changes it by name.

use nalgebra::Vector3;
use ndarray::{Array1, Array2};

use super::island::{Dynamics, Island};
use super::laws::Owner;
use super::read::Reader;
use super::rows::{Duty, Purpose};
use super::search::for_each_duty;
use super::stage::{Stage, World};
use super::{assign, masked_warning};
use crate::collision::{Frame, Point, Solid, Touch, collide};
use crate::contact::{Momentum, MomentumJacobian};
use crate::dynamics::{Composites, needs_row};
use crate::error::Result;
use crate::math::block::WIDTH;
use crate::model::layout::Kind;
use crate::model::memory::Origin;
use crate::model::{Model, Quantity, Scene};
use crate::model::{Params, State};

/// The gap (m) up to which a point is listed as a contact.
const LISTED_GAP: f64 = 1e-6;

/// A point at which two geoms touch, or come closest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contact {
    /// The names of the geoms.
    pub geoms: [String; 2],
    /// The signed distance (m), negative in overlap.
    pub distance: f64,
    /// The unit normal, from the first geom to the second.
    pub normal: [f64; 3],
    /// Halfway between the surfaces, in the world (m).
    pub point: [f64; 3],
    /// The force that it put on the second geom in the last solve, in the world frame (N). Zero before any step.
    pub force: [f64; 3],
    /// Whether it carried that force without slipping.
    pub sticks: bool,
}

impl Contact {
    fn new(model: &Model, geoms: [usize; 2], touch: &Touch<f64>) -> Self {
        let geoms = geoms.map(|geom| model.plain_name(Kind::Geom, geom));
        Self {
            geoms,
            distance: touch.gap,
            normal: touch.normal.into(),
            point: touch.point.into(),
            force: [0.0; 3],
            sticks: false,
        }
    }

    /// The point on each geom's surface, in the world (m).
    pub fn points(&self) -> [[f64; 3]; 2] {
        [-0.5, 0.5].map(|side| std::array::from_fn(|k| self.point[k] + side * self.distance * self.normal[k]))
    }
}

impl Scene {
    pub(crate) fn world(&self) -> World<'_, f64> {
        World { model: &self.model, params: &self.params, start: &self.state }
    }

    /// Sets a quantity by name, or all those of a [pattern](Quantity::parse_all). A contact property that counts in no pair
    /// adds to the warnings.
    pub fn set(&mut self, name: &str, value: f64) -> Result<()> {
        let values = Quantity::parse_with(&self.model, name, value)?;
        assign(&self.model, &mut self.params, &mut self.state, &values)?;
        self.warnings
            .extend(values.iter().filter_map(|(quantity, _)| masked_warning(&self.model, &self.params, quantity)));
        Ok(())
    }

    /// Reads one quantity by name.
    pub fn get(&self, name: &str) -> Result<f64> {
        Reader::new(self.world(), &mut Stage::new(&self.model)).read(&Quantity::parse(&self.model, name)?)
    }

    /// The mass matrix, armature included.
    pub fn mass_matrix(&self) -> Array2<f64> {
        let (model, world) = (&self.model, self.world());
        let (mut stage, mut composites) = (Stage::new(model), Composites::new(model));
        let trees: Vec<usize> = (0..model.trees.len()).collect();
        let (island, mut jacobian) =
            (Island { purpose: Purpose::Project, trees: &trees, rows: &[] }, MomentumJacobian::default());
        stage.begin(world);
        stage.prepare(world, island);
        let mut balance = stage.equations(world, island).1;
        balance.is_chained = false;
        Dynamics(balance, &mut composites).jacobian(false, &mut jacobian);
        let (mut matrix, blocks) = (Array2::zeros((model.nv(), model.nv())), jacobian.blocks);
        let diagonal = blocks.diagonal.iter().enumerate().map(|(node, block)| ([node, node], block));
        for ([a, b], block) in diagonal.chain(blocks.couplings.iter().map(|coupling| (coupling.nodes, &coupling.upper)))
        {
            for (row, i) in block.iter().zip(model.nodes[a].clone()) {
                row.iter().zip(model.nodes[b].clone()).for_each(|(&x, j)| (matrix[[i, j]], matrix[[j, i]]) = (x, x));
            }
        }
        matrix
    }

    /// The applied, actuator and passive forces, less the Coriolis and gravity bias: MuJoCo's `qfrc_smooth`.
    pub fn smooth_force(&self) -> Array1<f64> {
        let (model, world, mut stage) = (&self.model, self.world(), Stage::new(&self.model));
        let trees: Vec<usize> = (0..model.trees.len()).collect();
        let island = Island { purpose: Purpose::Kick, trees: &trees, rows: &[] };
        stage.begin(world);
        (stage.duration, stage.forces.horizon, stage.forces.is_in_step) = (1.0, 0.0, false);
        stage.prepare(world, island);
        let (velocity, mut needed) = (stage.before.clone(), vec![[0.0; WIDTH]; model.nodes.len()]);
        stage.equations(world, island).1.evaluate(&velocity, &mut needed);
        let mut force: Array1<f64> = model.dofs.iter().map(|dof| 0.0 - needed[dof.node][dof.slot]).collect();
        let (gauge, actuators) =
            (stage.gauge(world), (0..model.nu()).filter(|&index| needs_row(model, &self.params, index)));
        let origins = (0..model.tendons.len() as u32)
            .map(Origin::Tendon)
            .chain(actuators.map(|index| Origin::Actuator(index as u32)));
        for origin in origins {
            for_each_duty(world, origin, |_, line, duty| {
                let (length, speed) = gauge.value_and_speed(line, &self.state.qvel);
                let owner = Owner::of(world, line);
                let tension = match duty {
                    Duty::Drive => owner.drive(model, [length, speed], 0.0).force(length, speed),
                    Duty::Elastic(stop) => {
                        let gap = owner.gap(model, duty, length);
                        -stop.sign() * gap.min(0.0) * owner.stiffness(model, stop, gap)
                    }
                    _ => return,
                };
                gauge.measure(line, tension, |dof, part| dof.into_iter().for_each(|dof| force[dof] += part));
            });
        }
        force
    }

    /// The points at which geoms touch, overlap or carry a force. Past the limit on pairs, which a step refuses, some are left out.
    pub fn contacts(&self) -> Vec<Contact> {
        let (model, mut stage) = (&self.model, Stage::new(&self.model));
        let mut reader = Reader::new(self.world(), &mut stage);
        let mut points = reader.contacts(LISTED_GAP);
        let loads = Vec::from_iter(loads(self.world(), &reader.stage.frames));
        // A point that is loaded may float a little, on a curved path or under smoothing.
        let mut near = Vec::new();
        for own in loads.chunk_by(|a, b| a.geoms == b.geoms) {
            let [a, b] = own[0].geoms.map(|geom| Solid::new(model, &self.params, geom, &reader.stage.frames[geom]));
            collide(&a, &b, a.spin_radius().max(b.spin_radius()) + a.frame.radius + b.frame.radius, &mut near);
            for Load { geoms, point: place, .. } in own {
                let nearest = near
                    .iter()
                    .min_by(|a, b| (a.touch.point - place).norm().total_cmp(&(b.touch.point - place).norm()));
                let is_new = |new: &&Point| points.iter().all(|(known, point)| (known, point.id) != (geoms, new.id));
                points.extend(nearest.filter(is_new).map(|point| (*geoms, *point)));
            }
            near.clear();
        }
        points.sort_by_key(|own| own.0);
        let mut contacts =
            Vec::from_iter(points.iter().map(|(geoms, point)| Contact::new(model, *geoms, &point.touch)));
        for Load { geoms, point: place, force, sticks } in loads {
            let own = points.partition_point(|own| own.0 < geoms)..points.partition_point(|own| own.0 <= geoms);
            let distance = |at: &usize| (points[*at].1.touch.point - place).norm();
            let Some(contact) = own.min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|at| &mut contacts[at])
            else {
                continue;
            };
            (contact.force, contact.sticks) = ((Vector3::from(contact.force) + force).into(), sticks);
        }
        contacts
    }

    /// Where two geoms are closest, at any range. A body's name stands for all its geoms.
    pub fn nearest(&self, first: &str, second: &str) -> Result<Contact> {
        let [first, second] = [self.model.geoms_named(first)?, self.model.geoms_named(second)?];
        let (geoms, touch) = Reader::new(self.world(), &mut Stage::new(&self.model)).nearest(&first, &second)?;
        Ok(Contact::new(&self.model, geoms, &touch))
    }
}

/// What one point of contact carried in the last solve.
pub(crate) struct Load {
    pub geoms: [usize; 2],
    /// In the world frame, the force being on the second geom.
    pub point: Vector3<f64>,
    pub force: Vector3<f64>,
    pub sticks: bool,
}

/// The loads that a state remembers, in the order of their pairs. `frames` are those of its geoms.
pub(crate) fn loads(world: World<f64>, frames: &[Frame<f64>]) -> impl Iterator<Item = Load> {
    world.start.memory.constraints.iter().filter_map(move |entry| {
        let Origin::Contact(a, b) = entry.origin else { return None };
        let geoms = [a as usize, b as usize];
        let frame = Solid::smaller(&geoms.map(|geom| Solid::outline(world.model, frames, geom))).frame;
        let point = frame.pos + frame.rot * Vector3::from(entry.point.map(f64::from));
        let force = Vector3::from_column_slice(&entry.impulse[..3]) / world.params.timestep;
        (force != Vector3::zeros()).then_some(Load { geoms, point, force, sticks: !entry.slipping })
    })
}

/// The least distance (m) between a tree and what is fixed, if any of their geoms can touch.
pub(crate) fn clearance(model: &Model, params: &Params, state: &State, tree: usize) -> Option<f64> {
    let mut stage = Stage::new(model);
    let mut reader = Reader::new(World { model, params, start: state }, &mut stage);
    let is_between = |geoms: &[usize; 2]| {
        [Some(tree), None].iter().all(|own| geoms.iter().any(|&geom| model.geom_tree(geom) == *own))
    };
    let gaps = model
        .touching_pairs()
        .filter(is_between)
        .filter_map(|[a, b]| Some(reader.nearest(&(a..a + 1), &(b..b + 1)).ok()?.1.gap));
    gaps.reduce(f64::min)
}

impl Scene {
    /// The geoms of each point of contact whose gap is at most `margin`.
    pub(crate) fn points_within(&self, margin: f64) -> Vec<[usize; 2]> {
        let points = Reader::new(self.world(), &mut Stage::new(&self.model)).contacts(margin);
        points.into_iter().map(|(geoms, _)| geoms).collect()
    }

    /// The origin of each geom in the world, with the radius of a ball about it that holds the geom.
    pub(crate) fn geom_balls(&self) -> Vec<(Vector3<f64>, f64)> {
        let mut stage = Stage::new(&self.model);
        Reader::new(self.world(), &mut stage).placed();
        let radius = |geom: usize, frame| Solid::new(&self.model, &self.params, geom, frame).spin_radius();
        stage.frames.iter().enumerate().map(|(geom, frame)| (frame.pos, radius(geom, frame) + frame.radius)).collect()
    }
}
