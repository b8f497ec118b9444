//! `<sensor>`.

use super::Reader;
use crate::Model;
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::model::layout::Kind::{self, Actuator, Body, Geom, Joint, Site, Tendon};
use crate::model::sensor::{Attached, Sense, Sensor, written_axes};

/// Each element that is read, with the kind of thing that it names. None stands for an `objtype`.
const SENSES: [(&str, Sense, Option<Kind>); 37] = [
    ("touch", Sense::Touch, Some(Site)),
    ("accelerometer", Sense::Accelerometer, Some(Site)),
    ("velocimeter", Sense::Velocimeter, Some(Site)),
    ("gyro", Sense::Gyro, Some(Site)),
    ("force", Sense::Force, Some(Site)),
    ("torque", Sense::Torque, Some(Site)),
    ("magnetometer", Sense::Magnetometer, Some(Site)),
    ("rangefinder", Sense::Rangefinder, Some(Site)),
    ("jointpos", Sense::Length, Some(Joint)),
    ("jointvel", Sense::Speed, Some(Joint)),
    ("jointactuatorfrc", Sense::Effort, Some(Joint)),
    ("jointlimitpos", Sense::LimitGap, Some(Joint)),
    ("jointlimitvel", Sense::LimitSpeed, Some(Joint)),
    ("jointlimitfrc", Sense::LimitForce, Some(Joint)),
    ("ballquat", Sense::BallTurn, Some(Joint)),
    ("ballangvel", Sense::BallSpin, Some(Joint)),
    ("tendonpos", Sense::Length, Some(Tendon)),
    ("tendonvel", Sense::Speed, Some(Tendon)),
    ("tendonactuatorfrc", Sense::Effort, Some(Tendon)),
    ("tendonlimitpos", Sense::LimitGap, Some(Tendon)),
    ("tendonlimitvel", Sense::LimitSpeed, Some(Tendon)),
    ("tendonlimitfrc", Sense::LimitForce, Some(Tendon)),
    ("actuatorpos", Sense::Length, Some(Actuator)),
    ("actuatorvel", Sense::Speed, Some(Actuator)),
    ("actuatorfrc", Sense::Effort, Some(Actuator)),
    ("framepos", Sense::Position, None),
    ("framequat", Sense::Orientation, None),
    ("framexaxis", Sense::Axis(0), None),
    ("frameyaxis", Sense::Axis(1), None),
    ("framezaxis", Sense::Axis(2), None),
    ("framelinvel", Sense::Velocity, None),
    ("frameangvel", Sense::Spin, None),
    ("framelinacc", Sense::Acceleration, None),
    ("frameangacc", Sense::SpinRate, None),
    ("subtreecom", Sense::SubtreeCenter, Some(Body)),
    ("subtreelinvel", Sense::SubtreeVelocity, Some(Body)),
    ("subtreeangmom", Sense::SubtreeMomentum, Some(Body)),
];

/// MJCF's magnetic field, unless `<option>` gives one.
const FIELD: [f64; 3] = [0.0, -0.5, 0.0];

impl<'a> Reader<'a> {
    pub(super) fn read_sensors(&mut self, root: Element<'a>) -> Result<()> {
        let field = root.children("option").rev().find_map(|option| option.attribute("magnetic"));
        let (field, mut others) = (field.map_or(Ok(FIELD), Attribute::array)?, Vec::new());
        for element in root.children("sensor").flat_map(Element::all_children) {
            element.mark_read();
            match self.sensor(element, field)? {
                Some(sensor) => self.blueprint.sensors.push(sensor),
                None => {
                    super::Layered::bare(element).pass_over();
                    element.all_children().for_each(Element::mark_read);
                    others.push(element);
                }
            }
        }
        if let Some(first) = others.first() {
            let mut kinds = Vec::from_iter(others.iter().map(|own| format!("<{}>", own.name())));
            kinds.sort_unstable();
            kinds.dedup();
            let (place, count, kinds) = (first.place(), others.len(), kinds.join(", "));
            self.warnings.push(format!(
                "{place}: {count} of the sensors are not supported as written, so cannot be read: {kinds}."
            ));
        }
        Ok(())
    }

    /// None if it is not supported.
    fn sensor(&self, element: Element<'a>, field: [f64; 3]) -> Result<Option<Sensor>> {
        let Some(&(_, sense, kind)) = SENSES.iter().find(|own| own.0 == element.name()) else { return Ok(None) };
        let is_camera = ["objtype", "reftype"].iter().any(|word| element.text(word) == "camera")
            || element.attribute("camera").is_some();
        if is_camera || !["", "dist"].contains(&element.text("data")) {
            return Ok(None);
        }
        let frame = |prefix: &str| {
            let kinds = [("body", None), ("xbody", Some(Body)), ("geom", Some(Geom)), ("site", Some(Site))];
            let (kind, name) =
                (element.required(&format!("{prefix}type"))?, element.required(&format!("{prefix}name"))?.text());
            Ok(kind
                .keyword(&kinds)?
                .map_or_else(|| Attached::Center(name.to_owned()), |kind| Attached::Named(kind, name.to_owned())))
        };
        let object = match kind {
            Some(kind) => Attached::Named(kind, element.required(kind.word())?.text().to_owned()),
            None => frame("obj")?,
        };
        Ok(Some(Sensor {
            name: element.text("name").to_owned(),
            sense,
            object,
            reference: element
                .attribute("refname")
                .filter(|_| kind.is_none() && !sense.is_mean())
                .map(|_| frame("ref"))
                .transpose()?,
            cutoff: element.attribute("cutoff").map(Attribute::number).transpose()?.filter(|cutoff| *cutoff > 0.0),
            zone: self.zones.get(element.text("site")).filter(|_| sense == Sense::Touch).cloned().transpose()?,
            field: (sense == Sense::Magnetometer).then_some(field),
            place: Some(element.place()),
        }))
    }
}

/// A warning, if a sensor reads along principal axes that the file does not give.
pub(super) fn unwritten_axes(model: &Model) -> Option<String> {
    model.blueprint.sensors.iter().zip(&model.sensors).find_map(|(sensor, layout)| {
        let turned = matches!(sensor.sense, Sense::Orientation | Sense::Axis(_)).then_some(layout.object);
        let object = turned.into_iter().chain(layout.reference).find(|own| own.is_center && written_axes(model, own.body).is_none())?;
        Some(format!(
            "{}: the principal axes of `{}` are not written, so its sensors read along the body's own; use a site, or `xbody`.",
            sensor.place.as_deref()?,
            model.plain_name(Body, object.body)
        ))
    })
}
