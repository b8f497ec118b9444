//! Sums the impulses of a solve by their sources.

use nalgebra::Vector3;

use super::island::Island;
use super::rows::{Attachment, Duty, Purpose, Row, Subject};
use super::stage::{Stage, add_impulse};
use crate::math::Real;
use crate::math::vector::values;
use crate::model::Model;
use crate::model::outputs::{Impulse, Source};

impl<T: Real> Stage<T> {
    /// Adds the impulses of the prepared island, of which only a share may have been applied.
    #[inline]
    pub(super) fn put_out(&mut self, model: &Model, island: Island, impulses: &[T], share: Option<T>) {
        let (first, mut out) = (self.impulses.len(), std::mem::take(&mut self.impulses));
        let mut add =
            |own: Impulse<T>| add_impulse(&mut out, first, &share.map_or(own, |share| own.map(|x| x * share)));
        for (row, attachment) in island.rows.iter().zip(&self.attachments) {
            let normal = impulses[attachment.first_row];
            if let Subject::Contact { geoms, .. } = row.subject {
                let was_compressed =
                    || island.purpose == Purpose::Expand && self.compression[attachment.first_row].value() > 0.0;
                if !(normal.value() > 0.0 || was_compressed()) {
                    continue;
                }
                let [total, torque] = attachment.wrench(impulses);
                let moment =
                    if model.taps.has_moments { attachment.point.cross(&total) + torque } else { Vector3::zeros() };
                add(Impulse { source: Source::Pair(geoms), normal, total, moment });
            }
            if !model.taps.is_empty() {
                self.for_each_tap(model, row, attachment, &mut |source| add(Impulse::along(source, normal)));
            }
        }
        self.impulses = out;
    }

    /// Visits each source, other than a pair, that the first impulse of a constraint counts for.
    #[inline(never)]
    pub fn for_each_tap(&self, model: &Model, row: &Row, attachment: &Attachment<T>, visit: &mut dyn FnMut(Source)) {
        match row.subject {
            Subject::Line(line, Duty::Limit(_) | Duty::Tie) => {
                model.taps.lines.iter().filter(|own| own.0 == line).for_each(|own| visit(own.1))
            }
            Subject::Line(..) => {}
            Subject::Contact { geoms, .. } => {
                for &sensor in &model.taps.zones {
                    let site = &model.sites[model.sensors[sensor].object.index];
                    let Some(side) = geoms.iter().position(|&geom| model.geoms[geom].body == site.body) else {
                        continue;
                    };
                    let body = &self.kinematics.bodies[site.body];
                    let (body_from_world, site_from_body) =
                        (body.rot.map(T::value).transpose(), site.turn.matrix().transpose());
                    let point = site_from_body * (body_from_world * values(&(attachment.point - body.pos)) - site.pos);
                    let outward = site_from_body * body_from_world * values(&attachment.axes[0]) * [1.0, -1.0][side];
                    if model.blueprint.sensors[sensor].feels(&point, &outward) {
                        visit(Source::Sensor { sensor });
                    }
                }
            }
        }
    }
}
