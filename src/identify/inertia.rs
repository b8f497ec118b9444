//! Keeps fitted inertias possible.
//!
//! An inertia `I` belongs to some body if its second moments, `tr(I) / 2 - I`, are positive along every direction. That
//! is the triangle inequality of the principal moments, and for one direction it is linear in the entries.

use nalgebra::{DVector, Matrix3};

use super::segment::Setup;
use crate::model::quantity::{BodyField, Target};
use crate::optim::Wall;

/// The least second moment, as a share of the trace. It keeps rounding on the safe side for other programs.
const MARGIN: f64 = 1e-6;

/// The walls of each body that has a fitted entry, with that body.
pub(super) fn walls(setup: Setup, values: &DVector<f64>) -> Vec<(usize, Wall)> {
    let entries = setup.parameters.iter().enumerate().filter_map(|(index, own)| match own.quantity()?.target {
        Target::Body(body, BodyField::Inertia(row, column)) => Some((body, index, row, column)),
        _ => None,
    });
    let mut entries = Vec::from_iter(entries);
    entries.sort_unstable();
    let mut walls = Vec::new();
    for own in entries.chunk_by(|a, b| a.0 == b.0) {
        let (body, mut inertia) = (own[0].0, setup.scene.params.bodies[own[0].0].inertia);
        for &(_, index, row, column) in own {
            (inertia[(row, column)], inertia[(column, row)]) = (values[index], values[index]);
        }
        let moments = (Matrix3::identity() * (0.5 - MARGIN) * inertia.trace() - inertia).symmetric_eigen();
        for (&room, way) in moments.eigenvalues.iter().zip(moments.eigenvectors.column_iter()) {
            let mut normal = DVector::zeros(values.len());
            for &(_, index, row, column) in own {
                normal[index] =
                    if row == column { 0.5 - MARGIN - way[row].powi(2) } else { -2.0 * way[row] * way[column] };
            }
            // The fitted entries may have no say in it.
            walls.extend((normal.amax() > MARGIN).then_some((body, Wall { normal, room })));
        }
    }
    walls
}

/// The bodies whose inertia is against a wall, or through it.
pub(super) fn cornered(setup: Setup, values: &DVector<f64>) -> Vec<usize> {
    let is_near = |wall: &Wall| wall.room <= 1e2 * MARGIN * wall.normal.abs().dot(&values.abs());
    let mut bodies =
        Vec::from_iter(walls(setup, values).iter().filter(|(_, wall)| is_near(wall)).map(|(body, _)| *body));
    bodies.dedup();
    bodies
}
