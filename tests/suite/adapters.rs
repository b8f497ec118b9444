//! Fits and tasks as problems for argmin's own solvers.

use stiction::argmin::core::{CostFunction, Executor, Gradient, Jacobian, Operator, State};
use stiction::argmin::solver::neldermead::NelderMead;
use stiction::{
    Constraint, Cost, Decision, DenseMatrix, FitOptions, FitProblem, Quantity, Task, TaskProblem, Unknown, When,
};

use crate::common::{assert_near, ball, block};
use crate::identify::{assert_refused, record, slide, times};

/// Holds the four functions to each other, and the Jacobian to central differences.
fn assert_consistent<P>(problem: &P, x: &[f64])
where
    P: CostFunction<Param = Vec<f64>, Output = f64> + Gradient<Param = Vec<f64>, Gradient = Vec<f64>>,
    P: Operator<Param = Vec<f64>, Output = Vec<f64>> + Jacobian<Param = Vec<f64>, Jacobian = DenseMatrix>,
{
    let x = x.to_vec();
    let at = |x: &Vec<f64>| nalgebra::DVector::from_vec(problem.apply(x).unwrap());
    let (residuals, DenseMatrix(jacobian)) = (at(&x), problem.jacobian(&x).unwrap());
    assert_near(&[problem.cost(&x).unwrap()], &[0.5 * residuals.norm_squared()], 1e-12, 0.0);
    assert_near(&problem.gradient(&x).unwrap(), jacobian.tr_mul(&residuals).as_slice(), 1e-7, 1e-10);
    for (index, column) in jacobian.column_iter().enumerate() {
        let moved = |by: f64| at(&Vec::from_iter(x.iter().enumerate().map(|(i, x)| x + f64::from(i == index) * by)));
        let difference = (moved(1e-6) - moved(-1e-6)) / 2e-6;
        assert!(column.norm() > 0.0 && (difference - column).norm() < 1e-4 * column.norm(), "column {index}");
    }
}

#[test]
fn a_fit_has_consistent_functions_and_a_solver_without_gradients_solves_it() {
    let (scene, options) = (block(&[]), FitOptions::default());
    let recordings = [record(&scene, &times(30, 50.0), ["block.x"], |t| [slide(t)])];
    let unknowns = [Unknown::parse(&scene.model, "friction=0.2:0.1:0.32").unwrap().prior(0.3, 1.0)];
    let problem = FitProblem::new(&scene, &recordings, &unknowns, &options).unwrap();
    assert_eq!((problem.guess(), problem.bounds()), (vec![0.2], vec![(0.1, 0.32)]));
    assert_consistent(&problem, &[0.5]);
    let solver = NelderMead::new(vec![vec![0.2], vec![0.6]]);
    let found = Executor::new(&problem, solver).configure(|state| state.max_iters(40)).run().unwrap();
    assert_near(found.state.get_best_param().unwrap(), &[0.3], 1e-3, 0.0);
    assert!(problem.cost(&vec![0.2, 0.0]).is_err() && problem.cost(&vec![f64::NAN]).is_err());
    assert_consistent(&problem.free_starts(), &[0.25, 1e-3, -0.02]);
}

#[test]
fn a_task_has_consistent_functions() {
    let mut task = Task::new(block(&[("friction", 0.3), ("block.vx", 1.0)]), 0.1).unwrap();
    task.add_variable(Decision::new("block.mass")).unwrap();
    task.add_control(Decision::new("block.fx").knots(20).min(-1.0).max(1.0)).unwrap();
    task.add_cost(Cost::squared("block.vx").target(0.5).at(When::Throughout)).unwrap();
    task.add_constraint(Constraint::new("block.x").min(0.2)).unwrap();
    let x = Vec::from_iter((0..21).map(|index| 1.3 - 0.1 * f64::from(index) + 0.01));
    assert_consistent(&TaskProblem::new(&task).unwrap().penalty(50.0).unwrap(), &x);

    task.add_cost(Cost::linear("block.x")).unwrap();
    let problem = TaskProblem::new(&task).unwrap();
    assert!(problem.gradient(&x).is_ok() && problem.apply(&x).unwrap_err().to_string().contains("not a square"));
}

#[test]
fn a_quantity_of_another_model_is_refused_and_one_of_a_copy_is_not() {
    let height = [Quantity::parse(&block(&[]).model, "block.z").unwrap()];
    assert_refused(ball(&[]).values(&height), "another model");
    assert_eq!(block(&[("block.z", 3.0)]).values(&height).unwrap()[0], 3.0);
}
