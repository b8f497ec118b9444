//! The unit of each quantity.

use super::layout::Kind;
use super::quantity::{ActuatorField, BodyField, GeomField, JointField, Motion, PairField, Target, TendonField};
use super::sensor::Sense;
use super::surface::Property;
use super::{JointKind, Model, Quantity};

impl Quantity {
    /// Its SI unit, such as `m/s`. It is empty for a pure number, and where the unit depends on an actuator's gains.
    pub fn unit(&self, model: &Model) -> &'static str {
        let by_joint = |joint: usize, [sliding, turning]: [&'static str; 2]| match model.joints.get(joint) {
            Some(joint) if joint.kind == JointKind::Slide => sliding,
            _ => turning,
        };
        match self.target {
            Target::Frame(_, Motion::Position(_)) | Target::Centroid(..) | Target::TendonLength(_) => "m",
            Target::Frame(_, Motion::Rotation(_)) | Target::Body(_, BodyField::Turn(_)) => "rad",
            Target::Frame(_, Motion::Velocity(_)) => "m/s",
            Target::Frame(_, Motion::Spin(_)) => "rad/s",
            Target::Applied(_, part, _) => ["N", "N m"][part],
            Target::Body(_, BodyField::Mass) => "kg",
            Target::Body(_, BodyField::Center(_) | BodyField::Place(_)) => "m",
            Target::Body(_, BodyField::Inertia(..)) => "kg m²",
            Target::Joint(joint, field) => by_joint(
                joint,
                match field {
                    JointField::Position | JointField::Rotation(_) => ["m", "rad"],
                    JointField::Reference | JointField::Lower | JointField::Upper => ["m", "rad"],
                    JointField::Velocity(_) | JointField::FrictionLossSpeed => ["m/s", "rad/s"],
                    JointField::Tau | JointField::FrictionLoss => ["N", "N m"],
                    JointField::StaticFrictionLoss | JointField::ReverseFrictionLoss => ["N", "N m"],
                    JointField::LoadFriction => ["", ""],
                    JointField::HigherDamping(term) => [["N s²/m²", "N m s²/rad²"], ["N s³/m³", "N m s³/rad³"]][term],
                    JointField::HigherStiffness(term) => [["N/m²", "N m/rad²"], ["N/m³", "N m/rad³"]][term],
                    JointField::Damping | JointField::ReverseDamping => ["N s/m", "N m s/rad"],
                    JointField::Stiffness => ["N/m", "N m/rad"],
                    JointField::Armature => ["kg", "kg m²"],
                },
            ),
            Target::Tendon(_, TendonField::Stiffness) => "N/m",
            Target::Tendon(_, TendonField::Damping) => "N s/m",
            Target::Tendon(_, TendonField::RestLength) => "m",
            Target::Actuator(_, ActuatorField::TimeConstant) => "s",
            Target::Actuator(index, field) => {
                let Some((own, joint)) = model.plain_actuator(index) else { return "" };
                let is_motor = own.gain == [1.0, 0.0, 0.0] && own.bias == [0.0; 3];
                match field {
                    ActuatorField::Force | ActuatorField::ForceLimit => by_joint(joint, ["N", "N m"]),
                    ActuatorField::Kp => by_joint(joint, ["N/m", "N m/rad"]),
                    ActuatorField::Kv => by_joint(joint, ["N s/m", "N m s/rad"]),
                    ActuatorField::Control if own.activation.is_some() => "",
                    ActuatorField::Control if is_motor => by_joint(joint, ["N", "N m"]),
                    ActuatorField::Control if own.gain[0] == -own.bias[1] => by_joint(joint, ["m", "rad"]),
                    ActuatorField::Control if own.gain[0] == -own.bias[2] => by_joint(joint, ["m/s", "rad/s"]),
                    _ => "",
                }
            }
            Target::Frame(_, Motion::Quaternion(_))
            | Target::Body(_, BodyField::MassScale)
            | Target::Geoms(_, GeomField::Scale | GeomField::Concave)
            | Target::Surface(_, Property::Friction | Property::Restitution)
            | Target::Surface(_, Property::StaticFriction | Property::CrossFriction) => "",
            Target::Surface(_, Property::StribeckSpeed) => "m/s",
            Target::Surface(_, Property::ViscousFriction) => "s/m",
            Target::Geoms(..) | Target::Surface(_, Property::TorsionalFriction | Property::RollingFriction) => "m",
            Target::Surface(_, Property::ContactStiffness) => "N/m",
            Target::Surface(_, Property::ContactDamping) => "N s/m",
            Target::Between(.., PairField::Distance) => "m",
            Target::Between(..) => "N",
            Target::Sensor(index, sense, _) => {
                let object = model.sensors.get(index).map(|own| own.object);
                let along_line = |units: [&'static str; 2]| match object.map(|own| (own.kind, own.index)) {
                    Some((Kind::Joint, joint)) => by_joint(joint, units),
                    Some((Kind::Actuator, own)) => model.plain_actuator(own).map_or("", |own| by_joint(own.1, units)),
                    _ => units[0],
                };
                match sense {
                    Sense::Length | Sense::LimitGap => along_line(["m", "rad"]),
                    Sense::Speed | Sense::LimitSpeed => along_line(["m/s", "rad/s"]),
                    Sense::Effort | Sense::LimitForce => along_line(["N", "N m"]),
                    Sense::Position | Sense::Rangefinder | Sense::SubtreeCenter => "m",
                    Sense::Velocimeter | Sense::Velocity | Sense::SubtreeVelocity => "m/s",
                    Sense::Accelerometer | Sense::Acceleration => "m/s²",
                    Sense::Gyro | Sense::Spin | Sense::BallSpin => "rad/s",
                    Sense::SpinRate => "rad/s²",
                    Sense::Touch | Sense::Force => "N",
                    Sense::Torque => "N m",
                    Sense::SubtreeMomentum => "N m s",
                    Sense::Magnetometer | Sense::BallTurn | Sense::Orientation | Sense::Axis(_) => "",
                }
            }
            Target::Gravity(_) => "m/s²",
            Target::Timestep => "s",
            Target::SolverTolerance => "m/s",
            Target::SolverIterations => "",
            Target::Energy | Target::KineticEnergy => "J",
        }
    }
}

impl Model {
    /// An actuator that drives one hinge or slide with a gear of one, and that joint.
    fn plain_actuator(&self, index: usize) -> Option<(&super::Actuator, usize)> {
        let (own, dof) = (self.blueprint.actuators.get(index)?, self.actuators[index].dof?);
        (own.ratio() == Some(1.0)).then_some((own, self.dofs[dof].joint))
    }
}
