//! Written inertials, and the `<compiler>` settings that change the bodies' masses.

use nalgebra::{Matrix3, Vector3};

use super::compiler::ORIENTATIONS;
use super::frames::Member;
use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::Attribute;
use crate::math::rotation::Quat;
use crate::model::mass::{inertia_entries, inertia_matrix};
use crate::{Body, Inertial};

/// The share by which rounding may put a flat body's largest moment above the sum of the others.
const ROUNDING: f64 = 1e-12;

impl Reader<'_> {
    pub(super) fn inertial(&self, Member { element, frame, .. }: Member) -> Result<Inertial> {
        let (mass, center) = (element.required("mass")?.number()?, frame.point(element.required("pos")?.array()?));
        let source = Layered::bare(element);
        let quat = frame.quat(self.compiler.orientation(&source)?);
        let (inertia, axes) = match element.attribute("fullinertia") {
            Some(full) => match ORIENTATIONS.iter().chain(&["diaginertia"]).find_map(|name| element.attribute(name)) {
                Some(other) => return Err(other.error("cannot go with `fullinertia`; keep one")),
                None => (full.array()?, None),
            },
            None => {
                let mut moments = [0.0; 3];
                source.set("diaginertia", &mut moments, Attribute::array)?;
                if moments.iter().any(|&moment| moment < 0.0) {
                    return Err(element.error("has a negative `diaginertia`; give moments of zero or more"));
                }
                (Inertial::new(mass, moments).inertia, Some(quat))
            }
        };
        let turn = rotation(quat);
        let inertia = inertia_entries(&(turn * inertia_matrix(inertia) * turn.transpose()));
        Ok(Inertial { mass, center, inertia, axes })
    }

    /// Applies `boundmass`, `boundinertia` and `balanceinertia`.
    pub(super) fn mend_inertial(&self, body: &mut Body, has_written_inertial: bool) {
        let (least_mass, least_moment) = (self.compiler.least_mass, self.compiler.least_moment);
        if least_mass == 0.0 && least_moment == 0.0 && !self.compiler.balances_inertia {
            return;
        }
        let old = body.effective_inertial();
        if old.mass < 0.0 || !old.inertia.iter().all(|entry| entry.is_finite()) {
            return;
        }
        let mut new = Inertial { mass: old.mass.max(least_mass), ..old };
        if old.mass == 0.0 && !has_written_inertial && new.mass > 0.0 {
            // MuJoCo centres such a body at its own `pos`, taken in its own frame.
            (new.center, new.axes) = (body.pos, Some(body.quat));
        }
        let principal = inertia_matrix(old.inertia).symmetric_eigen();
        let mut moments = principal.eigenvalues.map(|moment| moment.max(least_moment));
        if self.compiler.balances_inertia && 2.0 * moments.max() > moments.sum() * (1.0 + ROUNDING) {
            moments = Vector3::repeat(moments.mean());
        }
        if moments != principal.eigenvalues {
            let axes = principal.eigenvectors;
            new.inertia = inertia_entries(&(axes * Matrix3::from_diagonal(&moments) * axes.transpose()));
        }
        if new != old {
            body.inertial = Some(new);
        }
    }

    /// Applies `settotalmass`.
    pub(super) fn scale_to_total_mass(&mut self) {
        let bodies = &mut self.blueprint.bodies[1..];
        if self.compiler.total_mass <= 0.0 {
            return;
        }
        let present: f64 = bodies.iter().map(|body| body.effective_inertial().mass).sum();
        let factor = self.compiler.total_mass / present;
        for body in bodies.iter_mut().filter(|_| present > 0.0) {
            let old = body.effective_inertial();
            body.inertial = Some(Inertial { mass: old.mass * factor, inertia: old.inertia.map(|x| x * factor), ..old });
        }
    }
}

fn rotation(quat: [f64; 4]) -> Matrix3<f64> {
    Quat::read(&quat).normalized().matrix()
}
