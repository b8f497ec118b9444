//! Warnings with codes, so that a program need not read their sentences.

use std::fmt;

use serde::Serialize;

/// What a warning is about. It displays as in JSON, such as `poor_fit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// Something in the scene or a setting was ignored, assumed or mended.
    Scene,
    /// Something in a recording or a file of controls was ignored or assumed.
    Recording,
    /// The times of a recording may not be in seconds.
    TimeScale,
    /// A column of controls drives nothing.
    UnusedInput,
    /// The start broke a contact, a limit or an equality, and was moved.
    StartMoved,
    /// The solve of some steps missed its tolerance.
    UnconvergedStep,
    /// An impact was taken without locating its time.
    UntimedImpact,
    /// Shapes overlapped deeply for their size.
    DeepOverlap,
    /// An equality gave way to a contact or a limit.
    EqualityYielded,
    /// A derivative grew so far that it holds only for tiny changes.
    ExplodingGradient,
    /// A derivative is zero, for the reason that is given.
    ZeroGradient,
    /// A derivative does not simply agree with its finite difference.
    CheckDiffers,
    /// A fit or a plan ended before it had settled.
    NotConverged,
    /// The data does not determine a parameter.
    Unidentifiable,
    /// A parameter ended on a bound, or at the limit of what is physical.
    OnBound,
    /// The data adds little to a prior.
    PriorDecides,
    /// The errors of two parameters go together.
    Correlated,
    /// A recording was fitted in segments.
    Segmented,
    /// Some recordings fit far worse than the rest.
    Outlier,
    /// The fit does not carry over to the recordings that were kept back.
    HoldoutWorse,
    /// The prediction misses a column by a large share of its motion.
    PoorFit,
    /// The error is well above the noise, so the values may be off by more than their intervals.
    ModelError,
    /// A plan has not moved a goal.
    GoalUnmoved,
    /// A decision of a plan has no influence on any goal.
    NoInfluence,
    /// One of the attempts at a plan was given up.
    AttemptFailed,
    /// A plan misses the target of a cost.
    GoalMissed,
    /// No pose of the first guess meets a waypoint.
    WaypointMissed,
    /// A member of a batch failed where no error can be raised, and gave NaN.
    MemberFailed,
}

/// A warning, with its code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What it is about. A code keeps its meaning in every later release.
    pub code: Code,
    /// The warning, as a sentence.
    pub message: String,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Code {
    pub(crate) fn says(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { code: self, message: message.into() }
    }

    pub(crate) fn each(self, messages: impl IntoIterator<Item = impl Into<String>>) -> Vec<Diagnostic> {
        messages.into_iter().map(|message| self.says(message)).collect()
    }
}

/// The `warnings` of a result that has these diagnostics.
pub(crate) fn messages(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics.iter().map(|own| own.message.clone()).collect()
}
