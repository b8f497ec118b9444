//! Judges one claimed derivative by the values of its function nearby.

/// The sizes of step, as shares of an input's scale. Large ones suffer from curvature and nearby kinks, small ones
/// from rounding and the solve's tolerance; which is best differs from case to case.
pub(super) const STEPS: [f64; 6] = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8];

/// By what factor the one-sided slopes must differ by more than their own uncertainty to show a kink.
const CLEAR_MARGIN: f64 = 10.0;

/// By what factor two differences must agree better with each other than with a derivative, to show it wrong.
const SETTLED_MARGIN: f64 = 3.0;

/// The least relative gap between the one-sided slopes that is worth a word when the derivative has passed.
const NOTABLE_GAP: f64 = 1e-3;

/// The least change in a value, relative to it or to one, that is taken as a jump and not as noise.
const LEAST_JUMP: f64 = 1e-7;

/// What a check found about one derivative.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// It agrees with the difference.
    Agrees,
    /// The slopes on the two sides differ. The derivative is at or between them, or else a scene's derivative is right
    /// on each side. The check still passes if it is their mean, which is what a central difference sees.
    #[non_exhaustive]
    Kink {
        /// The slope towards lower inputs.
        below: f64,
        /// The slope towards higher inputs.
        above: f64,
    },
    /// The function itself jumps here, so it has no derivative to compare with.
    Jump,
    /// It disagrees with the differences, but by little more than they do with each other. The function is too rough
    /// or too noisy here to judge it.
    Inconclusive,
    /// No kink explains the disagreement.
    Wrong,
    /// The value, the derivative or every difference is NaN or infinite.
    NotFinite,
}

impl Verdict {
    /// Its name in JSON and in Python.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Agrees => "agrees",
            Self::Kink { .. } => "kink",
            Self::Jump => "jump",
            Self::Inconclusive => "inconclusive",
            Self::Wrong => "wrong",
            Self::NotFinite => "not_finite",
        }
    }
}

/// One output near one point: its value there, and at each of [`STEPS`] on both sides.
pub(super) struct Neighbourhood {
    pub value: f64,
    pub below: Side,
    pub above: Side,
}

/// For each of [`STEPS`], the signed step and the value there; NaN where there is none.
pub(super) struct Side(pub Vec<(f64, f64)>);

/// An estimate of a slope, and its relative uncertainty.
#[derive(Clone, Copy)]
struct Slope {
    value: f64,
    doubt: f64,
}

/// `|a - b| / max(1, |a|, |b|)`; NaN if either is not finite.
fn relative_error(a: f64, b: f64) -> f64 {
    (a - b).abs() / a.abs().max(b.abs()).max(1.0)
}

impl Side {
    /// One-sided differences of second order: Richardson's extrapolation of each step with the next.
    fn slopes(&self, value: f64) -> Vec<f64> {
        let extrapolate = |pair: &[(f64, f64)]| {
            let ((long, far), (short, near)) = (pair[0], pair[1]);
            ((near - value) / short * long - (far - value) / long * short) / (long - short)
        };
        self.0.windows(2).map(extrapolate).collect()
    }

    /// The slope where it depends least on the step.
    fn settled_slope(&self, value: f64) -> Option<Slope> {
        let slopes = self.slopes(value);
        let estimates = slopes.windows(2).map(|pair| Slope { value: pair[1], doubt: relative_error(pair[0], pair[1]) });
        estimates.filter(|slope| slope.doubt.is_finite()).min_by(|a, b| a.doubt.total_cmp(&b.doubt))
    }

    /// The slope between two successive steps, where the `derivatives` at both come nearest to it. Its doubt is the
    /// larger of their misses. It does not rest on the value at the point itself.
    fn confirmed_slope(&self, derivatives: &[f64]) -> Option<Slope> {
        let between = |(pair, own): (&[(f64, f64)], &[f64])| {
            let value = (pair[0].1 - pair[1].1) / (pair[0].0 - pair[1].0);
            let [far, near] = [own[0], own[1]].map(|derivative| relative_error(derivative, value));
            (far + near).is_finite().then(|| Slope { value, doubt: far.max(near) })
        };
        self.0.windows(2).zip(derivatives.windows(2)).filter_map(between).min_by(|a, b| a.doubt.total_cmp(&b.doubt))
    }

    /// Whether the value stays away from `value` while the step shrinks a hundredfold.
    fn jumps(&self, value: f64) -> bool {
        let [.., (_, far), _, (_, near)] = self.0[..] else { return false };
        relative_error(near, value) > LEAST_JUMP && (near - value).abs() > 0.5 * (far - value).abs()
    }
}

impl Neighbourhood {
    fn central_differences(&self) -> Vec<f64> {
        let central = |(&(down, low), &(up, high)): (&(f64, f64), &(f64, f64))| (high - low) / (up - down);
        self.below.0.iter().zip(&self.above.0).map(central).collect()
    }

    /// Whether no two successive differences agree with each other much better than `error`.
    fn is_unsettled(&self, error: f64) -> bool {
        let differences = self.central_differences();
        let gaps = differences.windows(2).map(|pair| relative_error(pair[0], pair[1])).filter(|gap| gap.is_finite());
        gaps.reduce(f64::min).is_some_and(|least| SETTLED_MARGIN * least > error)
    }

    /// The difference nearest to `derivative`, and their relative error: central, unless one side is closed.
    pub fn best_difference(&self, derivative: f64) -> (f64, f64) {
        let mut differences = self.central_differences();
        // Close to a bound only the smallest steps fit on both sides, and those may be too noisy.
        if !differences[0].is_finite() {
            let open = [&self.below, &self.above].into_iter().filter(|side| side.0[0].1.is_finite());
            differences.extend(open.flat_map(|side| side.slopes(self.value)));
        }
        differences.retain(|difference| difference.is_finite());
        let scored = differences.into_iter().map(|difference| (difference, relative_error(derivative, difference)));
        let (difference, error) = scored.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((f64::NAN, f64::NAN));
        (difference, if self.value.is_finite() { error } else { f64::NAN })
    }

    /// The verdict on a derivative whose best error is `error`.
    pub fn verdict(&self, derivative: f64, error: f64, tolerance: f64) -> Verdict {
        if !error.is_finite() {
            return Verdict::NotFinite;
        }
        let passed = error < tolerance;
        let slope = |side: &Side| side.settled_slope(self.value).filter(|_| !side.jumps(self.value));
        let is_at = |slope: Slope| relative_error(derivative, slope.value) <= tolerance + slope.doubt;
        let jumps = self.below.jumps(self.value) || self.above.jumps(self.value);
        match (slope(&self.below), slope(&self.above)) {
            (Some(below), Some(above)) => {
                let least_gap = if passed { NOTABLE_GAP } else { tolerance };
                let gap = relative_error(below.value, above.value);
                let is_between = (derivative - below.value) * (derivative - above.value) <= 0.0;
                if gap > least_gap.max(CLEAR_MARGIN * (below.doubt + above.doubt))
                    && (is_between || is_at(below) || is_at(above))
                {
                    return Verdict::Kink { below: below.value, above: above.value };
                }
            }
            // A jump on one side does not excuse a derivative that misses the slope on the other.
            (below, above) if jumps && !passed => match below.or(above).filter(|&slope| !is_at(slope)) {
                None => return Verdict::Jump,
                Some(slope) if relative_error(derivative, slope.value) < SETTLED_MARGIN * slope.doubt => {
                    return Verdict::Inconclusive;
                }
                Some(_) => {}
            },
            _ => {}
        }
        match () {
            () if passed => Verdict::Agrees,
            () if !jumps && self.is_unsettled(error) => Verdict::Inconclusive,
            () => Verdict::Wrong,
        }
    }

    /// A second verdict on a derivative that seemed wrong, given the derivatives at each step below and above.
    ///
    /// Where several contacts are all about to change, the derivative takes a side of each, and no one direction need
    /// lead to those sides. It can then miss both slopes, and yet be right wherever there is a slope to find.
    pub fn review(&self, [lower, upper]: [&[f64]; 2], tolerance: f64) -> Verdict {
        let (Some(below), Some(above)) = (self.below.confirmed_slope(lower), self.above.confirmed_slope(upper)) else {
            return Verdict::Wrong;
        };
        let doubt = below.doubt + above.doubt;
        if relative_error(below.value, above.value) > tolerance.max(CLEAR_MARGIN * doubt) {
            Verdict::Kink { below: below.value, above: above.value }
        } else if doubt < tolerance && (self.below.jumps(self.value) || self.above.jumps(self.value)) {
            Verdict::Jump
        } else {
            Verdict::Wrong
        }
    }
}
