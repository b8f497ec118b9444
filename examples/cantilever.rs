//! Drags a springy beam past a peg. It bends, the force follows beam theory at first, and then the tip snaps past.

use std::f64::consts::FRAC_1_SQRT_2;

use stiction::{Blueprint, Body, BodyId, Geom, Inertial, Joint, Run, Scene, Site};

const LINKS: usize = 15;
/// The length and radius of a link (m).
const LINK: f64 = 0.02;
const RADIUS: f64 = 0.002;
/// The bending stiffness `E I` of the beam (N m²).
const RIGIDITY: f64 = 0.005;
/// The peg's place along the beam and across it, and its radius (m).
const PEG: [f64; 2] = [0.25, 0.01];
const PEG_RADIUS: f64 = 0.005;

fn beam() -> stiction::Result<Scene> {
    let mut blueprint = Blueprint::new();
    (blueprint.timestep, blueprint.gravity) = (0.001, [0.0; 3]);
    blueprint.world().geoms.push(Geom::capsule("peg", PEG_RADIUS, 0.05).pos([PEG[0], PEG[1], 0.0]));
    // The base is so heavy that it keeps its speed.
    let base = Body::new("base").joint(Joint::slide("base", [0.0, 1.0, 0.0])).inertial(Inertial::new(1e5, [1.0; 3]));
    let mut last = blueprint.add(BodyId::WORLD, base);
    for index in 0..LINKS {
        // Each hinge stands for the bending of the half links on its two sides. The first has only one.
        let (x, length) = if index == 0 { (0.0, 0.5 * LINK) } else { (LINK, LINK) };
        let hinge = Joint::hinge("", [0.0, 0.0, 1.0]).stiffness(RIGIDITY / length).damping(0.002);
        let rod = Geom::capsule(&format!("link{index}"), RADIUS, 0.5 * LINK).mass(0.002).conaffinity(0);
        let rod = rod.pos([0.5 * LINK, 0.0, 0.0]).quat([FRAC_1_SQRT_2, 0.0, FRAC_1_SQRT_2, 0.0]);
        last = blueprint.add(last, Body::new("").pos([x, 0.0, 0.0]).joint(hinge).geom(rod));
    }
    blueprint.body(last).sites.push(Site::new("tip", [LINK, 0.0, 0.0]));
    let mut scene = blueprint.build()?;
    scene.set("friction", 0.0)?;
    scene.set("base.qd", 0.02)?;
    Ok(scene)
}

fn main() -> stiction::Result<()> {
    let mut scene = beam()?;
    let second = Run::seconds(&scene, 1.0)?;
    println!("base (m)  tip (m)  force (N)  linear theory (N)");
    for seconds in 1..=9 {
        scene = scene.simulate(&second)?.end;
        let forces = (0..LINKS).map(|index| scene.get(&format!("link{index}+peg.force")));
        let (base, tip, force) = (scene.get("base.q")?, scene.get("tip.y")?, forces.sum::<stiction::Result<f64>>()?);
        let theory = 3.0 * RIGIDITY * (base - PEG[1] + PEG_RADIUS + RADIUS) / PEG[0].powi(3);
        println!("{base:8.3} {tip:8.3} {force:10.4} {theory:18.4}");
        match seconds {
            2 => assert!((force / theory - 1.0).abs() < 0.05, "a small deflection follows beam theory"),
            7 => assert!(tip < PEG[1] && force > 0.0, "the peg still holds the tip back"),
            9 => assert!(tip > PEG[1] && force == 0.0, "the tip has snapped past"),
            _ => {}
        }
    }
    Ok(())
}
