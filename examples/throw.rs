//! Finds the throw that bounces once and reaches a target, with argmin's L-BFGS on the simulator's gradients.

use argmin::core::{CostFunction, Error, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use ndarray::{Array1, array};
use stiction::{Blueprint, Body, BodyId, Geom, Joint, Run, Scene};

/// Where the ball should be (m), along x and z, and when (s).
const TARGET: [f64; 2] = [2.0, 0.6];
const SECONDS: f64 = 0.8;

/// A downward throw (m/s). L-BFGS is local: a gentle lob leads to a minimum at which the bounce stays too low.
const FIRST_GUESS: [f64; 2] = [1.0, -3.0];

struct Throw {
    scene: Scene,
    run: Run,
}

impl Throw {
    fn new() -> stiction::Result<Self> {
        let mut blueprint = Blueprint::new();
        blueprint.world().geoms.push(Geom::plane("floor"));
        let ball = Geom::sphere("ball", 0.05).mass(0.1);
        blueprint.add(BodyId::WORLD, Body::new("ball").pos([0.0, 0.0, 1.0]).joint(Joint::free()).geom(ball));
        let mut scene = blueprint.build()?;
        scene.set("friction", 0.3)?;
        scene.set("restitution", 0.7)?;
        Ok(Self { run: Run::seconds(&scene, SECONDS)?, scene })
    }

    /// The scene, with the ball thrown at this velocity along x and z.
    fn thrown(&self, velocity: &[f64]) -> stiction::Result<Scene> {
        let mut scene = self.scene.clone();
        scene.set("ball.vx", velocity[0])?;
        scene.set("ball.vz", velocity[1])?;
        Ok(scene)
    }
}

fn miss(position: Array1<f64>) -> Array1<f64> {
    position - array![TARGET[0], TARGET[1]]
}

impl CostFunction for &Throw {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, velocity: &Vec<f64>) -> Result<f64, Error> {
        let end = self.thrown(velocity)?.simulate(&self.run)?.end;
        let miss = miss(array![end.get("ball.x")?, end.get("ball.z")?]);
        Ok(0.5 * miss.dot(&miss))
    }
}

impl Gradient for &Throw {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, velocity: &Vec<f64>) -> Result<Vec<f64>, Error> {
        let (of, wrt) = (self.scene.quantities("ball.x,ball.z")?, self.scene.quantities("ball.vx,ball.vz")?);
        let gradient = self.thrown(velocity)?.grad(&self.run, &of, &wrt)?;
        Ok(miss(gradient.values).dot(&gradient.derivatives).to_vec())
    }
}

fn main() -> Result<(), Error> {
    let throw = Throw::new()?;
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 5);
    let result = Executor::new(&throw, solver)
        .configure(|state| state.param(FIRST_GUESS.to_vec()).max_iters(50).target_cost(1e-14))
        .run()?;
    let velocity = result.state.get_best_param().ok_or_else(|| Error::msg("the solver made no step"))?;

    let summary = throw.thrown(velocity)?.simulate(&throw.run)?;
    let (x, z) = (summary.end.get("ball.x")?, summary.end.get("ball.z")?);
    let distance = (x - TARGET[0]).hypot(z - TARGET[1]);
    println!("After {} iterations: vx {:.4} m/s, vz {:.4} m/s", result.state.get_iter(), velocity[0], velocity[1]);
    println!("Bounces: {}. The ball ends {distance:.1e} m from the target.", summary.impacts);
    assert!(summary.impacts == 1 && distance < 1e-6);
    Ok(())
}
