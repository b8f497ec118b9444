//! The `<compiler>` settings, and the ways to write a pose that depend on them.

use std::ops::RangeInclusive;

use nalgebra::{Matrix3, Rotation3, UnitQuaternion, Vector3};

use super::Layered;
use super::frames::Frame;
use crate::error::Result;
use crate::io::xml::{Attribute, Element, UNBOUNDED};
use crate::math::rotation::Quat;

/// The attributes that give an orientation.
pub(super) const ORIENTATIONS: [&str; 5] = ["quat", "axisangle", "euler", "xyaxes", "zaxis"];

/// The length below which a written vector names no direction.
const SHORTEST: f64 = 1e-10;

/// When a body's mass comes from its geoms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FromGeoms {
    Never,
    /// Where it has no `<inertial>`.
    Auto,
    /// Wherever they have any.
    Always,
}

pub(super) struct Compiler {
    is_in_degrees: bool,
    /// Three of `xyz`, which turn with the frame, or `XYZ`, which stay fixed.
    euler_axes: [u8; 3],
    pub inertia_from_geoms: FromGeoms,
    /// The groups of the geoms that have mass.
    pub inertia_groups: RangeInclusive<f64>,
    /// Whether a range limits without being switched on.
    infers_limits: bool,
    /// What the bodies' masses are scaled to add up to, if it is above zero (kg).
    pub total_mass: f64,
    /// Of each body (kg).
    pub least_mass: f64,
    /// Of each principal moment (kg m²).
    pub least_moment: f64,
    /// Whether moments that no body can have are replaced by their mean.
    pub balances_inertia: bool,
}

/// Where a geom or site lies in its body.
pub(super) struct Pose {
    pub pos: [f64; 3],
    pub quat: [f64; 4],
    /// Half the distance between the ends, if it was given by `fromto`.
    pub half_length: Option<f64>,
}

impl Compiler {
    pub fn read(root: Element) -> Result<Self> {
        let mut compiler = Self {
            is_in_degrees: true,
            euler_axes: *b"xyz",
            inertia_from_geoms: FromGeoms::Auto,
            inertia_groups: 0.0..=5.0,
            infers_limits: true,
            total_mass: 0.0,
            least_mass: 0.0,
            least_moment: 0.0,
            balances_inertia: false,
        };
        for section in root.children("compiler").map(Layered::bare) {
            let sources = [("false", FromGeoms::Never), ("auto", FromGeoms::Auto), ("true", FromGeoms::Always)];
            section.set("angle", &mut compiler.is_in_degrees, |a| a.keyword(&[("degree", true), ("radian", false)]))?;
            section.set("eulerseq", &mut compiler.euler_axes, euler_axes)?;
            section.set("inertiafromgeom", &mut compiler.inertia_from_geoms, |a| a.keyword(&sources))?;
            section.set("inertiagrouprange", &mut compiler.inertia_groups, |a| a.array().map(|[a, b]| a..=b))?;
            section.set("autolimits", &mut compiler.infers_limits, Attribute::boolean)?;
            section.set("settotalmass", &mut compiler.total_mass, Attribute::number)?;
            section.set("boundmass", &mut compiler.least_mass, Attribute::number)?;
            section.set("boundinertia", &mut compiler.least_moment, Attribute::number)?;
            section.set("balanceinertia", &mut compiler.balances_inertia, Attribute::boolean)?;
            section.set("coordinate", &mut (), |a| a.keyword(&[("local", ())]))?;
        }
        Ok(compiler)
    }

    /// A written angle in radians.
    pub fn radians(&self, angle: f64) -> f64 {
        if self.is_in_degrees { angle.to_radians() } else { angle }
    }

    /// The attribute `range`, if it is in force by the attribute `switch` or by `autolimits`.
    pub fn limits(&self, source: &Layered, switch: &str, range: &str) -> Result<Option<[f64; 2]>> {
        let (mut is_on, limits @ [low, high]) = (None, source.range(range)?);
        source
            .set(switch, &mut is_on, |a| a.keyword(&[("true", Some(true)), ("false", Some(false)), ("auto", None)]))?;
        match is_on {
            Some(true) if low >= high => Err(source.element.error(format_args!(
                "is limited, but its `{range}` is {low} to {high}; give two numbers, the smaller first"
            ))),
            None if !self.infers_limits && limits != [0.0; 2] => Err(source
                .element
                .error(format_args!("has `{range}` but no `{switch}`; add that, or turn `autolimits` on"))),
            _ => Ok((is_on.unwrap_or(low < high) && limits != [-UNBOUNDED, UNBOUNDED]).then_some(limits)),
        }
    }

    /// The innermost orientation, as `w x y z`.
    pub fn orientation(&self, source: &Layered) -> Result<[f64; 4]> {
        let mut quat = Quat::identity();
        for layer in source.layers() {
            match ORIENTATIONS.iter().filter_map(|name| layer.attribute(name)).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => quat = self.rotation(only)?,
                [first, second, ..] => {
                    return Err(second.error(format_args!("repeats the orientation of `{}`; keep one", first.name())));
                }
            }
        }
        Ok(quat.to_array())
    }

    fn rotation(&self, attribute: Attribute) -> Result<Quat<f64>> {
        let unit = |vector: Vector3<f64>| direction(attribute, vector);
        Ok(match attribute.name() {
            "quat" => {
                let quat = Quat::read(&attribute.array::<4>()?);
                if !(SHORTEST..f64::MAX).contains(&quat.norm_squared().sqrt()) {
                    return Err(attribute.error("has no usable length; 1 0 0 0 is no rotation"));
                }
                quat
            }
            "axisangle" => {
                let [x, y, z, angle] = attribute.array()?;
                about(unit(Vector3::new(x, y, z))?, self.radians(angle))
            }
            "euler" => {
                let turns = self.euler_axes.into_iter().zip(attribute.array::<3>()?);
                turns.fold(Quat::identity(), |so_far, (letter, angle)| {
                    let axis = Vector3::ith(usize::from(letter.to_ascii_lowercase() - b'x'), 1.0);
                    let turn = about(axis, self.radians(angle));
                    if letter.is_ascii_lowercase() { so_far.times(&turn) } else { turn.times(&so_far) }
                })
            }
            "xyaxes" => {
                let axes = attribute.array::<6>()?;
                let (x, y) = (unit(Vector3::from_row_slice(&axes[..3]))?, Vector3::from_row_slice(&axes[3..]));
                let y = unit(y - x * x.dot(&y))?;
                let frame = Rotation3::from_matrix_unchecked(Matrix3::from_columns(&[x, y, x.cross(&y)]));
                let quat = UnitQuaternion::from_rotation_matrix(&frame);
                Quat { w: quat.w, v: quat.imag() }
            }
            _ => from_z_to(unit(attribute.array::<3>()?.into())?),
        })
    }

    /// The pose in its body of an element that was written in `frame`.
    pub fn pose(&self, source: &Layered, frame: Frame) -> Result<Pose> {
        let pose = self.written_pose(source)?;
        Ok(Pose { pos: frame.point(pose.pos), quat: frame.quat(pose.quat), ..pose })
    }

    /// The pose from `pos` and an orientation, or from `fromto`.
    fn written_pose(&self, source: &Layered) -> Result<Pose> {
        let mut pose = Pose { pos: [0.0; 3], quat: self.orientation(source)?, half_length: None };
        source.set("pos", &mut pose.pos, Attribute::array)?;
        let Some(fromto) = source.attribute("fromto") else { return Ok(pose) };
        if pose.pos != [0.0; 3] {
            return Err(source.element.error("has both `pos` and `fromto`; keep one"));
        }
        let ends = fromto.array::<6>()?;
        let (from, to) = (Vector3::from_row_slice(&ends[..3]), Vector3::from_row_slice(&ends[3..]));
        Ok(Pose {
            pos: ((from + to) / 2.0).into(),
            // As in MuJoCo, z points to the first end.
            quat: from_z_to(direction(fromto, from - to)?).to_array(),
            half_length: Some((from - to).norm() / 2.0),
        })
    }
}

fn euler_axes(attribute: Attribute) -> Result<[u8; 3]> {
    let letters = <[u8; 3]>::try_from(attribute.text().as_bytes()).ok();
    letters
        .filter(|letters| letters.iter().all(|letter| b"xyzXYZ".contains(letter)))
        .ok_or_else(|| attribute.error("is no sequence of axes; give three of the letters xyzXYZ"))
}

fn direction(attribute: Attribute, vector: Vector3<f64>) -> Result<Vector3<f64>> {
    let unit = vector.try_normalize(SHORTEST).filter(|_| vector.norm().is_finite());
    unit.ok_or_else(|| attribute.error("names no direction; give each axis a length and a direction of its own"))
}

fn about(axis: Vector3<f64>, angle: f64) -> Quat<f64> {
    let (sin, cos) = (angle / 2.0).sin_cos();
    Quat { w: cos, v: axis * sin }
}

/// The least rotation that takes z to a unit vector; about x where they are opposite.
fn from_z_to(target: Vector3<f64>) -> Quat<f64> {
    let axis = Vector3::z().cross(&target);
    about(axis.try_normalize(SHORTEST).unwrap_or_else(Vector3::x), axis.norm().atan2(target.z))
}
