//! The parameters of a joint.

use serde::{Deserialize, Serialize};

use super::Joint;
use super::layout::JointLayout;
use super::quantity::JointField;
use crate::math::Real;

/// The speed (m/s or rad/s) over which static friction falls to kinetic, unless it is set.
const STRIBECK_SPEED: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JointParams<T> {
    pub damping: T,
    pub stiffness: T,
    pub armature: T,
    pub frictionloss: T,
    /// Each of these is as the model has it, unless it was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lower: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upper: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub laws: Option<JointLaws<T>>,
}

/// What most joints go without. A value that is missing follows its plain counterpart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JointLaws<T> {
    pub static_frictionloss: Option<T>,
    pub reverse_frictionloss: Option<T>,
    pub reverse_damping: Option<T>,
    pub frictionloss_speed: T,
    pub load_friction: T,
    /// The quadratic and the cubic terms.
    pub higher_damping: [T; 2],
    pub higher_stiffness: [T; 2],
}

impl<T: Real> JointLaws<T> {
    fn plain() -> Self {
        Self {
            static_frictionloss: None,
            reverse_frictionloss: None,
            reverse_damping: None,
            frictionloss_speed: T::constant(STRIBECK_SPEED),
            load_friction: T::zero(),
            higher_damping: [T::zero(); 2],
            higher_stiffness: [T::zero(); 2],
        }
    }

    #[inline(never)]
    fn map<U>(&self, mut f: impl FnMut(T) -> U) -> JointLaws<U> {
        JointLaws {
            static_frictionloss: self.static_frictionloss.map(&mut f),
            reverse_frictionloss: self.reverse_frictionloss.map(&mut f),
            reverse_damping: self.reverse_damping.map(&mut f),
            frictionloss_speed: f(self.frictionloss_speed),
            load_friction: f(self.load_friction),
            higher_damping: self.higher_damping.map(&mut f),
            higher_stiffness: self.higher_stiffness.map(f),
        }
    }
}

impl JointParams<f64> {
    pub fn new(joint: &Joint) -> Self {
        let Joint { damping, stiffness, armature, frictionloss, higher_damping, higher_stiffness, .. } = *joint;
        let laws = Some(JointLaws { higher_damping, higher_stiffness, ..JointLaws::plain() });
        let laws = laws.filter(|laws| *laws != JointLaws::plain());
        Self { damping, stiffness, armature, frictionloss, reference: None, lower: None, upper: None, laws }
    }
}

impl<T: Real> JointParams<T> {
    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> JointParams<U> {
        JointParams {
            damping: f(self.damping),
            stiffness: f(self.stiffness),
            armature: f(self.armature),
            frictionloss: f(self.frictionloss),
            reference: self.reference.map(&mut f),
            lower: self.lower.map(&mut f),
            upper: self.upper.map(&mut f),
            laws: self.laws.as_ref().map(|laws| laws.map(f)),
        }
    }

    /// The coordinate at which it leaves its body as that was written.
    #[inline(always)]
    pub fn reference(&self, layout: &JointLayout) -> T {
        self.reference.unwrap_or(T::constant(layout.reference))
    }

    /// Its limits, which are infinite where it has none.
    #[inline(always)]
    pub fn range(&self, layout: &JointLayout) -> [T; 2] {
        [self.lower.unwrap_or(T::constant(layout.range[0])), self.upper.unwrap_or(T::constant(layout.range[1]))]
    }

    #[inline(always)]
    pub fn is_limited(&self, layout: &JointLayout) -> bool {
        layout.range[1].is_finite() || self.lower.is_some() || self.upper.is_some()
    }

    /// The numbers that dry friction is in proportion to.
    #[inline]
    pub fn frictions(&self) -> [T; 4] {
        let follower = |own: Option<T>| own.unwrap_or(self.frictionloss);
        self.laws.as_ref().map_or([self.frictionloss; 4], |laws| {
            [
                self.frictionloss,
                follower(laws.static_frictionloss),
                follower(laws.reverse_frictionloss),
                laws.load_friction,
            ]
        })
    }

    /// Whether it has any dry friction.
    #[inline(always)]
    pub fn rubs(&self) -> bool {
        self.frictionloss.value() > 0.0 || self.laws.is_some() && self.frictions().iter().any(|x| x.value() > 0.0)
    }

    pub fn get(&self, layout: &JointLayout, field: JointField) -> T {
        *{ *self }.slot(layout, field)
    }

    /// Where a parameter is kept. One that followed another, or the model, is its own from here on.
    pub fn slot(&mut self, layout: &JointLayout, field: JointField) -> &mut T {
        fn laws<T: Real>(own: &mut Option<JointLaws<T>>) -> &mut JointLaws<T> {
            own.get_or_insert_with(JointLaws::plain)
        }
        match field {
            JointField::Damping => &mut self.damping,
            JointField::Stiffness => &mut self.stiffness,
            JointField::Armature => &mut self.armature,
            JointField::FrictionLoss => &mut self.frictionloss,
            JointField::Reference => self.reference.get_or_insert(T::constant(layout.reference)),
            JointField::Lower => self.lower.get_or_insert(T::constant(layout.range[0])),
            JointField::Upper => self.upper.get_or_insert(T::constant(layout.range[1])),
            JointField::StaticFrictionLoss => laws(&mut self.laws).static_frictionloss.get_or_insert(self.frictionloss),
            JointField::ReverseFrictionLoss => {
                laws(&mut self.laws).reverse_frictionloss.get_or_insert(self.frictionloss)
            }
            JointField::ReverseDamping => laws(&mut self.laws).reverse_damping.get_or_insert(self.damping),
            JointField::FrictionLossSpeed => &mut laws(&mut self.laws).frictionloss_speed,
            JointField::LoadFriction => &mut laws(&mut self.laws).load_friction,
            JointField::HigherDamping(term) => &mut laws(&mut self.laws).higher_damping[term],
            JointField::HigherStiffness(term) => &mut laws(&mut self.laws).higher_stiffness[term],
            JointField::Position | JointField::Rotation(_) | JointField::Velocity(_) | JointField::Tau => {
                unreachable!("it is in the state")
            }
        }
    }
}
