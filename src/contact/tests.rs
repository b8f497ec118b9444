//! The solver alone, on stored problems from the stress scenes on which Newton's method fails.

use super::corpus::Case;
use super::law::Law;
use super::solver::{Momentum, Solver};
use crate::math::block::WIDTH;
use crate::model::params::SolverSettings;

fn corpus() -> Vec<Case> {
    let bytes = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/hard-solves.bin")).unwrap();
    let (mut numbers, mut all) =
        (bytes.as_chunks().0.iter().map(|own| f64::from_le_bytes(*own)).peekable(), Vec::new());
    while numbers.peek().is_some() {
        let mut case = Case::blank();
        case.visit(&mut |slots| slots.fill_with(|| numbers.next().unwrap()));
        all.push(case);
    }
    all
}

fn solve(case: &mut Case, settings: SolverSettings) -> (Solver, super::Outcome) {
    let mut solver =
        Solver { velocity: case.momentum.velocity.clone(), impulses: case.impulses.clone(), ..Solver::default() };
    let outcome = solver.solve(&case.problem, &mut case.momentum, settings);
    (solver, outcome)
}

/// Holds a solution to the balance of momentum and to Coulomb's law as it is stated, with none of the solver's equations.
fn assert_coulomb(case: &mut Case, solver: &Solver) {
    let (mut needed, mut speeds) = (vec![[0.0; WIDTH]; solver.velocity.len()], Vec::new());
    case.momentum.balance(&solver.velocity, &mut needed);
    let load =
        needed.as_flattened().iter().chain(&solver.impulses).fold(case.momentum.mass(), |most, x| x.abs().max(most));
    case.problem.subtract_impulses(&solver.impulses, &mut needed);
    case.problem.velocities(&solver.velocity, &mut speeds);
    assert!(needed.as_flattened().iter().all(|left| left.abs() < 1e-6 * load));
    for own in &case.problem.points.constraints {
        let Law::Rigid { bias, anchor, .. } = own.law else { continue };
        let (p, u, small) = (&solver.impulses[own.row..], &speeds[own.row..], 1e-6);
        let opening = u[0] + bias + solver.compliance() * (p[0] - anchor);
        assert!(p[0] > -small * load && opening > -small && p[0] * opening < small * load);
        let (most, slip) = (own.friction[0] * p[0], u[1].hypot(u[2]));
        assert!(p[1].hypot(p[2]) < most + small * load);
        assert!(p[1] * u[1] + p[2] * u[2] < small * load * slip.max(1.0) - most * slip, "friction dissipates the most");
    }
}

#[test]
fn the_slower_methods_solve_what_newton_cannot() {
    let (mut cases, mut solved) = (corpus(), 0);
    for case in &mut cases {
        let (solver, outcome) = solve(case, SolverSettings::DEFAULT);
        if outcome.converged {
            assert_coulomb(case, &solver);
            solved += 1;
        }
    }
    assert!(cases.len() > 50 && 10 * solved >= 9 * cases.len(), "{solved} of {}", cases.len());
}

#[test]
fn a_solve_keeps_to_its_budget_and_leaves_its_impulses_in_their_cones() {
    let mut stopped = 0;
    for mut case in corpus() {
        let (solver, outcome) = solve(&mut case, SolverSettings { iterations: 20, ..SolverSettings::DEFAULT });
        assert!(outcome.iterations <= 20);
        for own in case.problem.points.constraints.iter().filter(|_| !outcome.converged) {
            let p = &solver.impulses[own.row..];
            assert!(p[1].hypot(p[2]) <= own.friction[0] * p[0].max(0.0) * (1.0 + 1e-12));
            stopped += 1;
        }
    }
    assert!(stopped > 0);
}
