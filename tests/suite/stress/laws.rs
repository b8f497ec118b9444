//! What must hold in any scene.

use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use stiction::{Quantity, Scene, StepReport, Workspace, remove_overlap, step};

use super::scenes::{Case, Free, GROUND, Start};
use super::{Findings, Outcome, failed, require};
use crate::common::G;

pub const STEPS: usize = 40;

/// The share of its kinetic energy that the midpoint rule may give a chain in a step, however fast that turns.
const CHAIN_ERROR: f64 = 0.1;

/// The overlap, in sizes, that a step may leave for a later one to remove, however fast the bodies turn.
const LEFT_OVERLAP: f64 = 0.05;

/// A body's geom, or any other site.
#[derive(Clone, Copy)]
pub struct Place {
    pub pos: Vector3<f64>,
    pub velocity: Vector3<f64>,
    pub quat: UnitQuaternion<f64>,
    /// In the world's frame.
    pub spin: Vector3<f64>,
}

/// A scene that is being stepped, with the names of what is read at every step.
pub struct Watch {
    pub scene: Scene,
    work: Workspace,
    places: Vec<Quantity>,
}

impl Watch {
    pub fn new(case: &Case, scene: &Scene) -> Self {
        let words = ["x", "y", "z", "vx", "vy", "vz", "qx", "qy", "qz", "qw", "wx", "wy", "wz"];
        let names = (0..case.bodies).flat_map(|body| words.map(|word| format!("b{body}c.{word}")));
        let places = scene.quantities(&Vec::from_iter(names).join(",")).unwrap();
        Self { scene: scene.clone(), work: Workspace::new(&scene.model), places }
    }

    pub fn step(&mut self) -> Outcome<StepReport> {
        step(&self.scene.model, &self.scene.params, &mut self.scene.state, &mut self.work).map_err(failed)
    }

    /// Returns the depth that there was.
    pub fn remove_overlap(&mut self) -> Outcome<f64> {
        remove_overlap(&self.scene.model, &self.scene.params, &mut self.scene.state, &mut self.work).map_err(failed)
    }

    fn values(&mut self, quantities: &[Quantity]) -> Outcome<Vec<f64>> {
        let Scene { model, params, state, .. } = &self.scene;
        stiction::read(model, params, state, &mut self.work, quantities).map_err(failed)
    }

    fn read(&mut self, names: &str) -> Outcome<Vec<f64>> {
        self.values(&self.scene.quantities(names).unwrap())
    }

    pub fn places(&mut self) -> Outcome<Vec<Place>> {
        let place = |numbers: &[f64]| {
            let part = |at: usize| Vector3::from_column_slice(&numbers[at..at + 3]);
            let quat = UnitQuaternion::new_normalize(Quaternion::from_parts(numbers[9], part(6)));
            Place { pos: part(0), velocity: part(3), quat, spin: quat * part(10) }
        };
        Ok(self.values(&self.places.clone())?.chunks(13).map(place).collect())
    }
}

impl Free {
    fn index(&self) -> usize {
        self.name[1..].parse().unwrap()
    }
}

/// What the laws compare from one step to the next.
struct Totals {
    energy: f64,
    kinetic: f64,
    /// The fastest that the mass matrix can change: by a turn, or by a slide of one size (1/s).
    spin: f64,
    /// Linear, and angular about the origin. Only in space.
    momentum: [Vector3<f64>; 2],
    places: Vec<Place>,
}

fn totals(case: &Case, watch: &mut Watch) -> Outcome<Totals> {
    let (energies, places) = (watch.read("energy,kinetic_energy")?, watch.places()?);
    let sliding = if case.bodies > case.free.len() { case.size.recip() } else { 0.0 };
    let spin = places.iter().map(|own| own.spin.norm().max(own.velocity.norm() * sliding)).fold(0.0, f64::max);
    let mut momentum = [Vector3::zeros(); 2];
    if case.start == Start::Space {
        let generalised = watch.scene.mass_matrix().dot(&ndarray::aview1(watch.scene.state.qvel()));
        for own @ Free { name, dof, .. } in &case.free {
            let [linear, angular] = [0, 3].map(|part| Vector3::from_fn(|k, _| generalised[dof + part + k]));
            let origin = Vector3::from_vec(watch.read(&format!("{name}.x,{name}.y,{name}.z"))?);
            momentum[0] += linear;
            momentum[1] += origin.cross(&linear) + places[own.index()].quat * angular;
        }
    }
    Ok(Totals { energy: energies[0], kinetic: energies[1], spin, momentum, places })
}

/// The force between two geoms is a sum of forces in cones, and neither is so deep in the other that it could come out
/// on the far side.
fn check_pair(case: &Case, watch: &mut Watch, pair: &str, mass: f64) -> Outcome {
    let values = watch.read(&format!("{pair}.force,{pair}.fx,{pair}.fy,{pair}.fz,{pair}.distance"))?;
    let (normal, whole, depth) = (values[0], Vector3::from_column_slice(&values[1..4]).norm(), -values[4] / case.size);
    let most = normal * case.rich_friction.unwrap_or(case.friction).hypot(1.0) * (1.0 + 1e-9)
        + 1e-8 * mass / watch.scene.params.timestep();
    require(whole <= most, "cone", || format!("{pair} has {whole:e} N on {normal:e} N"))?;
    // The least half-thickness is 0.2 sizes for a body, and 0.05 for the ground.
    let thickness = 0.2 + if pair.starts_with("ground") { 0.05 } else { 0.2 };
    require(depth < thickness, "overlap", || format!("{pair} are {depth:.2} sizes deep"))
}

fn check_pairs(case: &Case, watch: &mut Watch, places: &[Place], mass: f64) -> Outcome {
    for body in (0..case.bodies).filter(|_| case.start != Start::Space) {
        check_pair(case, watch, &format!("ground+b{body}"), mass)?;
    }
    // The links of a chain may pass through their neighbours.
    for (index, own) in case.free.iter().enumerate() {
        let place = places[own.index()].pos;
        for other in
            case.free[..index].iter().filter(|other| (places[other.index()].pos - place).norm() < 4.0 * case.size)
        {
            check_pair(case, watch, &format!("{}+{}", own.name, other.name), mass)?;
        }
        let (name, place) = (&own.name, place / case.size);
        let is_above = case.start == Start::Space || place.z > -1.5 || place.xy().amax() > 0.9 * GROUND;
        require(is_above, "through", || format!("{name} is at {place:?}"))?;
    }
    Ok(())
}

/// After a step of one solve on flat ground: wherever a body slips, its friction is on the cone and against the slip. So
/// friction inside the cone allows no slip. That can be told for a ball, and for any body that does not turn.
fn check_friction(case: &Case, watch: &mut Watch, [before, after]: [&[Place]; 2], findings: &mut Findings) -> Outcome {
    for own @ Free { name, ball, .. } in case.free.iter().filter(|own| own.is_alone) {
        let Place { pos, velocity, spin, .. } = after[own.index()];
        let values = watch.read(&format!("{name}+ground.fx,{name}+ground.fy,{name}+ground.fz,{name}.mass"))?;
        let force = Vector3::from_column_slice(&values[..3]) * values[2].signum();
        if force.z < 1e-3 * values[3] * G || pos.xy().amax() > 0.9 * GROUND * case.size {
            continue;
        }
        // How far the slip of the loaded points may be from this one.
        let (slip, doubt) = match *ball {
            Some(radius) => {
                let gap = (pos.z - radius).abs().max((before[own.index()].pos.z - radius).abs());
                ((velocity - spin.cross(&Vector3::z()) * radius).xy(), spin.norm() * gap)
            }
            None => (velocity.xy(), 2.0 * spin.norm() * case.size),
        };
        let doubt = doubt + 1e-8 * case.speed.max(1.0);
        findings.frictions += usize::from(doubt < 1e-3 * case.speed);
        let (friction, most) = (force.xy(), case.rich_friction.unwrap_or(case.friction) * force.z);
        // Under a richer law only the sign of its power is known.
        let error = if case.rich_friction.is_some() {
            friction.dot(&slip)
        } else {
            (friction * slip.norm() + slip * most).norm()
        };
        let how = || format!("{name} slips by {slip:?} under {force:?}");
        require(error <= 4.0 * most * doubt + 1e-6 * force.z * slip.norm(), "friction", how)?;
    }
    Ok(())
}

pub fn check_motion(case: &Case, start: &Scene, findings: &mut Findings) -> Outcome {
    let (mut watch, h) = (Watch::new(case, start), start.params.timestep());
    watch.remove_overlap()?;
    // A start that cannot be cleared is warned of, and the first step goes on lifting it.
    let is_clear = Watch::new(case, &watch.scene).remove_overlap()? <= 0.0;
    let mass: f64 = (0..case.bodies).map(|body| start.get(&format!("b{body}.mass")).unwrap()).sum();
    let has_chain = case.free.iter().filter(|own| own.is_alone).count() < case.bodies;
    let (gravity, mut before) = (if case.start == Start::Space { 0.0 } else { G }, totals(case, &mut watch)?);
    for index in 0..STEPS {
        let report = watch.step()?;
        findings.steps += 1;
        findings.unconverged_steps += usize::from(!report.converged);
        let at = |(law, how)| (law, format!("step {index}, converged {}: {how}", report.converged));
        require(report.converged || report.residual >= 1e-10, "report", || format!("{report:?}")).map_err(at)?;
        let after = totals(case, &mut watch)?;
        // The bound of the physics page: straight drifts, what a projection lifts, and the error of the midpoint rule.
        let (turn, kinetic) = (2.0 * h * before.spin.max(after.spin), before.kinetic.max(after.kinetic));
        let (share, overlap) = ((turn * turn).min(CHAIN_ERROR), (turn * turn).min(LEFT_OVERLAP));
        let rounding = 1e-9 * (kinetic + mass * gravity * case.size);
        let lifted = mass * (G * G * h * h / 8.0 + gravity * overlap * case.size);
        let (rise, bound) = (after.energy - before.energy, lifted + f64::from(has_chain) * share * kinetic + rounding);
        let how = || format!("{:.1e} times the bound, and {:.1e} of the kinetic", rise / bound, rise / kinetic);
        require(rise <= bound || index == 0 && !is_clear, "energy", how).map_err(at)?;
        if case.start == Start::Space {
            let scale = (2.0 * mass * kinetic).sqrt();
            let arm = 10.0 * case.size + STEPS as f64 * h * case.speed;
            for (part, scale, share) in [(0, scale, f64::from(has_chain) * share), (1, scale * arm, share)] {
                let change = (after.momentum[part] - before.momentum[part]).norm() / scale;
                let how = || format!("part {part} changed by {change:.1e}, in a turn of {turn:.1e}");
                require(change <= 1e-9 + share, "momentum", how).map_err(at)?;
            }
        }
        check_pairs(case, &mut watch, &after.places, mass).map_err(at)?;
        if case.has_flat_ground && report.converged && report.substeps == 1 {
            check_friction(case, &mut watch, [&before.places, &after.places], findings).map_err(at)?;
        }
        before = after;
    }
    Ok(())
}
