//! The slopes of a contact's law, and of its place on the two shapes.

use std::cell::Cell;
use std::ops::Range;

use nalgebra::Vector3;
use num_dual::Dual64;

use super::geometry::{self, Slopes};
use super::{Reading, Side, Solution};
use crate::collision::{Feature, Frame, Touch};
use crate::contact::cone::contact_axes;
use crate::diff::fast::Slot;
use crate::diff::fast::kick::Kick;
use crate::diff::fast::tangents::seeded;
use crate::diff::fast::terms::Sink;
use crate::math::Real;
use crate::math::spatial::Spatial;
use crate::model::params::GeomParams;
use crate::model::surface::{Property, Surfaces, condim};
use crate::sim::laws::{Datum, Laws, carried_bodies, friction, smoothing_mass};
use crate::sim::{Attachment, Firmness, Purpose, Row, Subject, World};

/// About a contact's point: the twist of its second body, and that less the first's.
#[derive(Clone, Copy, Debug)]
pub(in crate::diff::fast) struct Twists {
    pub second: Spatial<f64>,
    pub relative: Spatial<f64>,
}

/// A loaded contact. Twists and wrenches are about its point.
#[derive(Clone, Debug)]
pub(in crate::diff::fast) struct Contact {
    pub geoms: [usize; 2],
    pub first_row: usize,
    pub rows: usize,
    pub point: Vector3<f64>,
    pub axes: [Vector3<f64>; 3],
    /// Its entry in [`Kick::ellipses`], if its friction depends on more than its load.
    pub ellipse: Option<usize>,
    /// The side of the frame's jump that it is on.
    downward: bool,
    pub sides: [Side; 2],
    /// On the second body.
    pub impulse: Spatial<f64>,
    pub after: Twists,
    /// If its law depends on the normal speed before the kick: the twists then, and each row's slope by that speed.
    pub before: Option<(Twists, [f64; 6])>,
    pub by_gap: [f64; 6],
    pub geometry: Slopes,
    /// Its entries in [`Kick::shapes`].
    pub shapes: Range<usize>,
}

/// What varies while the law of a contact is evaluated.
#[derive(Clone, Copy)]
pub(super) enum Varied<'a> {
    Datum(Datum),
    Surfaces(&'a Surfaces<Dual64>),
    Laws(Laws<'a, Dual64>),
}

/// Evaluates the law of one contact, and notes whether it asks for the data that few laws need.
pub(super) struct Probe<'a> {
    pub solution: &'a Solution<'a>,
    row: &'a Row,
    pub attachment: &'a Attachment<f64>,
    pub geoms: [usize; 2],
    pub sides: &'a [Side; 2],
    asks_speed: Cell<bool>,
    asks_mass: Cell<bool>,
}

impl Contact {
    /// The slopes, by the normal, of how the frame spins about it.
    pub fn spin_slopes(&self) -> Vector3<f64> {
        Vector3::from_fn(|along, _| {
            let normal = Vector3::from_fn(|i, _| seeded(self.axes[0][i], i == along));
            contact_axes(&normal, self.downward)[1].map(|x| x.eps).dot(&self.axes[2])
        })
    }
}

impl Twists {
    #[inline]
    fn of(sides: &[Side; 2], own: impl Fn(&Side) -> Spatial<f64>) -> Self {
        let [first, second] = [own(&sides[0]) + sides[0].carried(), own(&sides[1]) + sides[1].carried()];
        Self { second, relative: second - first }
    }
}

impl Probe<'_> {
    pub fn before(&self) -> Twists {
        Twists::of(self.sides, |side| self.solution.before(side))
    }

    fn value(&self, datum: Datum) -> f64 {
        let (World { model, params, .. }, [a, b]) = (self.solution.world, self.geoms);
        match datum {
            Datum::Gap => self.attachment.gap,
            Datum::Speed => {
                self.asks_speed.set(true);
                match self.solution.purpose {
                    Purpose::Project => self.solution.stage.speeds[0][self.attachment.first_row],
                    _ => self.before().relative.linear.dot(&self.attachment.axes[0]),
                }
            }
            Datum::Mass => {
                self.asks_mass.set(true);
                smoothing_mass(model, self.geoms, |body| params.bodies[body].scaled_mass())
            }
            Datum::Property(property) => params.surfaces.of_pair(model, property, a, b),
            Datum::Compression => self.solution.stage.compression[self.attachment.first_row],
            Datum::Fade => self.solution.stage.fade,
            Datum::Slip | Datum::Axis(_) => unreachable!("only friction reads it"),
        }
    }

    /// The slope of each row's residual.
    #[inline]
    pub fn slopes(&self, varied: Varied) -> [f64; 6] {
        let (Solution { world, stage, solver, .. }, [a, b]) = (self.solution, self.geoms);
        let get = |datum: Datum| match (varied, datum) {
            (Varied::Surfaces(surfaces), Datum::Property(property)) => surfaces.of_pair(world.model, property, a, b),
            (Varied::Surfaces(_) | Varied::Laws(_), _) => Dual64::constant(self.value(datum)),
            (Varied::Datum(own), _) => seeded(self.value(datum), own == datum),
        };
        let law = if let Varied::Laws(laws) = varied { laws } else { self.solution.laws() }.of_contact(self.row, get);
        let of_pair = |property: Property| get(Datum::Property(property));
        let is_sliding = matches!(varied, Varied::Surfaces(_) | Varied::Datum(Datum::Slip));
        let mut friction = is_sliding.then(|| friction(condim(world.model, a, b), of_pair));
        if let Some([coefficient, ..]) = friction.as_mut().filter(|_| self.is_rich(varied)) {
            *coefficient = self.sliding(varied, None).coefficient;
        }
        solver.residual_slopes(&stage.problem, self.attachment.rows, self.attachment.index, law, friction)
    }
}

impl Kick {
    pub(in crate::diff::fast) fn add_contact(
        &mut self,
        solution: &Solution,
        row: &Row,
        attachment: &Attachment<f64>,
        geoms: [usize; 2],
        feature: &Feature,
    ) {
        let Attachment { first_row, rows, index, gap, point, axes, .. } = *attachment;
        if solution.reading == Reading::Laws && !solution.solver.is_active(rows, index) {
            return;
        }
        let sides = geoms.map(|geom| solution.side(solution.world.model.geoms[geom].body, &point));
        let probe = Probe {
            solution,
            row,
            attachment,
            geoms,
            sides: &sides,
            asks_speed: false.into(),
            asks_mass: false.into(),
        };
        let unit = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        let (by_gap, by_speed, [linear, angular]) = match solution.reading {
            Reading::Laws => {
                let by_gap = probe.slopes(Varied::Datum(Datum::Gap));
                (by_gap, self.add_contact_data(&probe), attachment.wrench(&solution.solver.impulses))
            }
            Reading::Gaps => (unit, None, [Vector3::zeros(); 2]),
            Reading::Speeds => ([0.0; 6], Some(unit), [Vector3::zeros(); 2]),
        };
        let (before, impulse) = (by_speed.map(|slopes| (probe.before(), slopes)), Spatial { angular, linear });
        for (side, sign) in sides.iter().zip([-1.0, 1.0]) {
            side.link.into_iter().for_each(|(link, arm)| self.loads[link] += (impulse * sign).acting_at(&arm));
        }
        let frames = geoms.map(|geom| &solution.stage.frames[geom]);
        let ellipse = if solution.reading == Reading::Laws { self.add_ellipse(&probe) } else { None };
        let contact = Contact {
            geoms,
            first_row,
            rows,
            point,
            axes,
            ellipse,
            downward: matches!(row.subject, Subject::Contact { downward: true, .. }),
            sides,
            impulse,
            after: Twists::of(&sides, |side| solution.after(side)),
            before,
            by_gap,
            geometry: geometry::slopes(feature, frames, &Touch { gap, normal: axes[0], point }),
            shapes: self.add_shapes(solution, geoms, feature),
        };
        self.contacts.push(contact);
    }

    /// Adds the slopes by all that a law reads besides its gap, and returns those by a speed that the solve starts from.
    fn add_contact_data(&mut self, probe: &Probe) -> Option<[f64; 6]> {
        let (solution, Attachment { first_row, rows, .. }) = (probe.solution, *probe.attachment);
        if solution.tangents.used() > 0 {
            self.add_contact_parameters(probe);
        }
        let mut add = |slot: Slot, varied: Varied| {
            let slopes = probe.slopes(varied);
            (first_row..)
                .zip(&slopes[..rows])
                .for_each(|(row, &slope)| self.terms.add_row(row, Sink::Slot(slot), slope));
        };
        if let Some(laws) = solution.timed_laws().filter(|_| probe.row.firmness != Firmness::Rigid) {
            add(Slot::Duration, Varied::Laws(laws));
        }
        if solution.purpose.follows_another() {
            add(Slot::Row(first_row), Varied::Datum(Datum::Compression));
        }
        match solution.purpose {
            Purpose::Expand => add(Slot::Fade, Varied::Datum(Datum::Fade)),
            Purpose::Project => add(Slot::Row(first_row), Varied::Datum(Datum::Speed)),
            _ if probe.asks_speed.get() => return Some(probe.slopes(Varied::Datum(Datum::Speed))),
            _ => {}
        }
        None
    }

    fn add_contact_parameters(&mut self, probe: &Probe) {
        let Solution { world: World { model, params, .. }, tangents, .. } = *probe.solution;
        let mut add = |column: usize, slopes: &[f64; 6], factor: f64| {
            for (row, slope) in (probe.attachment.first_row..).zip(&slopes[..probe.attachment.rows]) {
                self.terms.add_row(row, Sink::parameter(column), slope * factor);
            }
        };
        for (column, surfaces) in &tangents.surfaces {
            add(*column, &probe.slopes(Varied::Surfaces(surfaces)), 1.0);
        }
        if !probe.asks_mass.get() {
            return;
        }
        let (by_mass, mut bodies) =
            (probe.slopes(Varied::Datum(Datum::Mass)), Vec::from_iter(carried_bodies(model, probe.geoms).flatten()));
        bodies.sort_unstable();
        bodies.dedup();
        for varied in bodies {
            for (column, tangent) in tangents.bodies.of(varied) {
                let mass_of = |body: usize| match body == varied {
                    true => tangent.own.scaled_mass(),
                    false => Dual64::constant(params.bodies[body].scaled_mass()),
                };
                add(*column, &by_mass, smoothing_mass(model, probe.geoms, mass_of).eps);
            }
        }
    }

    /// Adds how the sizes and places of a contact's geoms move it, and returns where that went.
    fn add_shapes(&mut self, solution: &Solution, geoms: [usize; 2], feature: &Feature) -> Range<usize> {
        let (World { model, params, .. }, first) = (solution.world, self.shapes.len());
        for (side, geom) in geoms.into_iter().enumerate() {
            for (column, tangent) in solution.tangents.geoms.of(geom) {
                let mut frames = geoms.map(|geom| Frame::lift(&solution.stage.frames[geom]));
                frames[side] = solution.moved_frame(geom, tangent);
                let mut own = [&tangent.0; 2];
                let other = GeomParams { rounding: None, ..params.geoms[geoms[1 - side]] }.map(Dual64::constant);
                own[1 - side] = &other;
                let frames = Frame::for_feature(model, geoms, own, frames.each_ref(), feature).unwrap_or(frames);
                let Touch { gap, normal: n, point: x } = feature.contact(&frames[0], &frames[1]);
                self.shapes.push((*column, [x.x, x.y, x.z, n.x, n.y, n.z, gap].map(|own| own.eps)));
            }
        }
        first..self.shapes.len()
    }
}
