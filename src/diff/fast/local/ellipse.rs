//! The slopes of sliding friction that depends on the speed and the heading of the slip.

use std::ops::Range;

use nalgebra::Vector3;
use num_dual::Dual64;

use super::Twists;
use super::contacts::{Probe, Varied};
use crate::collision::Frame;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::tangents::seeded;
use crate::dynamics::Sliding;
use crate::math::Real;
use crate::math::vector::lift;
use crate::model::surface::Property;
use crate::sim::World;
use crate::sim::laws::Datum;

/// What such friction adds to a contact. Its *entries* are those of [`Sliding::ellipse`].
#[derive(Clone, Debug)]
pub(in crate::diff::fast) struct Ellipse {
    /// The directions of the rows, and the impulses of the tangent ones.
    pub row_axes: [Vector3<f64>; 3],
    pub impulses: [f64; 2],
    /// The twists before the solve, and the unit heading of the slip then.
    pub before: Twists,
    pub heading: Vector3<f64>,
    /// By the speed of that slip: the slopes of the rows' residuals, and of the entries.
    pub by_slip: ([f64; 6], [f64; 3]),
    /// The geom's axis, whether that geom is the second, and the slopes of the entries by its two tangent components.
    pub axis: Vector3<f64>,
    pub is_second: bool,
    pub by_axis: [[f64; 3]; 2],
    /// Its part of [`Kick::stretches`].
    pub stretches: Range<usize>,
}

impl Probe<'_> {
    /// Whether its friction depends on more than its load, or comes to as this varies.
    #[inline]
    pub fn is_rich(&self, varied: Varied) -> bool {
        let is_varied = matches!(varied, Varied::Surfaces(surfaces) if surfaces.has_rich_friction());
        self.attachment.rows > 1 && (is_varied || self.solution.world.params.surfaces.has_rich_friction())
    }

    fn slip(&self) -> Vector3<f64> {
        let (velocity, normal) = (self.before().relative.linear, &self.attachment.axes[0]);
        velocity - normal * normal.dot(&velocity)
    }

    /// Its sliding friction. The frame of the geom with the axis may be given, with slopes.
    pub fn sliding(&self, varied: Varied, frame: Option<&Frame<Dual64>>) -> Sliding<Dual64> {
        let (World { model, params, .. }, geoms @ [a, b]) = (self.solution.world, self.geoms);
        let is_varied = |datum: Datum| matches!(varied, Varied::Datum(own) if own == datum);
        let get = |property: Property| match varied {
            Varied::Surfaces(surfaces) => surfaces.of_pair(model, property, a, b),
            Varied::Datum(_) | Varied::Laws(_) => Dual64::constant(params.surfaces.of_pair(model, property, a, b)),
        };
        let axis = || {
            let geom = geoms[match varied {
                Varied::Surfaces(surfaces) => surfaces.axis_side(model, geoms),
                Varied::Datum(_) | Varied::Laws(_) => params.surfaces.axis_side(model, geoms),
            }];
            let axis = frame
                .unwrap_or(&Frame::lift(&self.solution.stage.frames[geom]))
                .friction_axis(&model.geoms[geom].shape);
            [0, 1].map(|k| axis.dot(&lift(&self.attachment.axes[k + 1])) + seeded(0.0, is_varied(Datum::Axis(k))))
        };
        Sliding::new(get, seeded(self.slip().norm(), is_varied(Datum::Slip)), axis)
    }

    fn entry_slopes(&self, varied: Varied, frame: Option<&Frame<Dual64>>) -> [f64; 3] {
        self.sliding(varied, frame).ellipse.map_or([0.0; 3], |entries| entries.map(|x| x.eps))
    }
}

impl Kick {
    /// Adds a contact's [`Ellipse`] if it needs one, and returns where that went.
    #[inline]
    pub(super) fn add_ellipse(&mut self, probe: &Probe) -> Option<usize> {
        let (solution, fixed) = (probe.solution, Varied::Datum(Datum::Gap));
        let varied = solution.tangents.surfaces.iter().map(|(column, surfaces)| (*column, Varied::Surfaces(surfaces)));
        if !probe.is_rich(fixed) && !varied.clone().any(|(_, own)| probe.is_rich(own)) {
            return None;
        }
        let (World { model, params, .. }, first) = (solution.world, self.stretches.len());
        let side = params.surfaces.axis_side(model, probe.geoms);
        let geom = probe.geoms[side];
        self.stretches.extend(varied.map(|(column, own)| (column, probe.entry_slopes(own, None))));
        for (column, tangent) in solution.tangents.geoms.of(geom) {
            self.stretches.push((*column, probe.entry_slopes(fixed, Some(&solution.moved_frame(geom, tangent)))));
        }
        let slipping = Varied::Datum(Datum::Slip);
        self.ellipses.push(Ellipse {
            row_axes: probe.attachment.row_axes(),
            impulses: [1, 2].map(|k| solution.solver.impulses[probe.attachment.first_row + k]),
            before: probe.before(),
            heading: probe.slip().try_normalize(0.0).unwrap_or_default(),
            by_slip: (probe.slopes(slipping), probe.entry_slopes(slipping, None)),
            axis: solution.stage.frames[geom].friction_axis(&model.geoms[geom].shape),
            is_second: side == 1,
            by_axis: [0, 1].map(|k| probe.entry_slopes(Varied::Datum(Datum::Axis(k)), None)),
            stretches: first..self.stretches.len(),
        });
        Some(self.ellipses.len() - 1)
    }
}
