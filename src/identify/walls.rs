//! Keeps fitted values possible together: inertias, and the bounds that one parameter sets on another.

use nalgebra::{DVector, Matrix3};
use num_dual::Dual64;

use super::segment::Setup;
use super::unknown::assignments;
use crate::model::quantity::{BodyField, Target};
use crate::model::relations::Relation;
use crate::model::surface::Source;
use crate::optim::Wall;
use crate::sim::with_values;

/// The least second moment, as a share of the trace. It keeps rounding on the safe side for other programs.
const MARGIN: f64 = 1e-6;

/// What a wall stands for.
pub(super) enum Limit {
    /// Of this body.
    Inertia(usize),
    Relation(Relation),
}

/// Every wall that the fitted values have a say in.
pub(super) fn walls(setup: Setup, values: &DVector<f64>) -> Vec<(Limit, Wall)> {
    let mut walls = of_inertias(setup, values);
    walls.extend(of_relations(setup, values));
    walls
}

fn of_relations(setup: Setup, values: &DVector<f64>) -> Vec<(Limit, Wall)> {
    let (model, params, mut walls) = (&setup.scene.model, setup.scene.params.cast(), Vec::new());
    let visit = |by: Option<usize>, visit: &mut dyn FnMut(Relation, Dual64)| {
        let seeded =
            Vec::from_iter(values.iter().enumerate().map(|(at, &x)| Dual64::new(x, f64::from(Some(at) == by))));
        let params = with_values(model, &params, &assignments(setup.parameters, &seeded), Source::Option);
        params.for_each_relation(model, |relation, [low, high]| visit(relation, high - low));
    };
    visit(None, &mut |relation, room| {
        walls.push((Limit::Relation(relation), Wall { normal: values * 0.0, room: room.re }))
    });
    for by in 0..if walls.is_empty() { 0 } else { values.len() } {
        let mut each = walls.iter_mut();
        visit(Some(by), &mut |_, room| each.next().into_iter().for_each(|(_, wall)| wall.normal[by] = room.eps));
    }
    walls.retain(|(_, wall)| wall.normal.amax() > 0.0);
    walls
}

/// An inertia `I` belongs to some body if its second moments, `tr(I) / 2 - I`, are positive along every direction. That
/// is the triangle inequality of the principal moments, and for one direction it is linear in the entries.
fn of_inertias(setup: Setup, values: &DVector<f64>) -> Vec<(Limit, Wall)> {
    let fitted =
        setup.parameters.iter().enumerate().flat_map(|(index, own)| own.quantities().map(move |one| (index, one)));
    let mut entries = Vec::from_iter(fitted.filter_map(|(index, own)| match own.target {
        Target::Body(body, BodyField::Inertia(row, column)) => Some((body, index, row, column)),
        _ => None,
    }));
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
                normal[index] +=
                    if row == column { 0.5 - MARGIN - way[row].powi(2) } else { -2.0 * way[row] * way[column] };
            }
            // The fitted entries may have no say in it.
            walls.extend((normal.amax() > MARGIN).then_some((Limit::Inertia(body), Wall { normal, room })));
        }
    }
    walls
}

/// The walls that the values are against, or through.
pub(super) fn cornered(setup: Setup, values: &DVector<f64>) -> impl Iterator<Item = Limit> {
    let is_near = |wall: &Wall| wall.room <= 1e2 * MARGIN * wall.normal.abs().dot(&values.abs());
    walls(setup, values).into_iter().filter(move |(_, wall)| is_near(wall)).map(|(limit, _)| limit)
}
