//! Tells when a derivative has grown exponentially along a run, as it does in chaotic motion.

/// The stretches that a run is cut into. Within them growth is not resolved.
const WINDOWS: usize = 100;

/// How many of the windows with the most growth count only as much as the next. They hold single impacts, and the
/// steep start of a polynomial.
const OUTLIERS: usize = 4;

/// The sustained growth that counts as an explosion. By this measure even the third power of time stays below it.
const EXPLOSION: f64 = 1e6;

/// The size of a derivative (SI units) that the solve's tolerance can account for. Growth below it is not counted.
const NOISE: f64 = 1e-9;

/// The size of a tangent or a covector along a run.
#[derive(Clone, Debug)]
pub(crate) struct Growth {
    steps: usize,
    /// The steps in a window.
    width: usize,
    is_backwards: bool,
    /// The largest size in each window, in the order of time.
    peaks: Vec<f64>,
}

impl Growth {
    /// For a tangent.
    pub fn forwards(steps: usize) -> Self {
        let width = steps.div_ceil(WINDOWS).max(1);
        Self { steps, width, is_backwards: false, peaks: vec![0.0; steps.div_ceil(width)] }
    }

    /// For a covector, which grows towards the start.
    pub fn backwards(steps: usize) -> Self {
        Self { is_backwards: true, ..Self::forwards(steps) }
    }

    /// Notes the size at the end of a step.
    pub fn note(&mut self, step: usize, size: f64) {
        let peak = &mut self.peaks[step / self.width];
        *peak = peak.max(size);
    }

    /// Takes in another derivative of the same run. The order does not matter.
    pub fn absorb(&mut self, other: &Self) {
        self.peaks.iter_mut().zip(&other.peaks).for_each(|(peak, &other)| *peak = peak.max(other));
    }

    /// The logarithm of the growth from each window to the next, in the order of time. What is lost again by the
    /// end of the pass does not count.
    fn rises(&self) -> Vec<f64> {
        let mut levels = Vec::from_iter(self.peaks.iter().map(|peak| peak.clamp(NOISE, f64::MAX).ln()));
        if self.is_backwards {
            levels.reverse();
        }
        let (last, mut highest) = (levels.last().copied().unwrap_or(0.0), f64::NEG_INFINITY);
        for level in &mut levels {
            highest = highest.max(*level);
            *level = highest.min(last);
        }
        let mut rises = Vec::from_iter(levels.windows(2).map(|pair| pair[1] - pair[0]));
        if self.is_backwards {
            rises.reverse();
        }
        rises
    }

    /// The step at which an explosion began, and the power of ten that it reached at least.
    fn explosion(&self) -> Option<(usize, f64)> {
        let rises = self.rises();
        let mut sorted = rises.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let most = *sorted.get(OUTLIERS)?;
        let total: f64 = rises.iter().map(|rise| rise.min(most)).sum();
        if total < EXPLOSION.ln() {
            return None;
        }
        // The stretch that most outgrows half the mean rate, so that a calm start is left out.
        let pace = 0.5 * total / rises.len() as f64;
        let (mut best, mut current) = ((0, 0.0), (0, 0.0));
        for (window, rise) in rises.iter().enumerate() {
            if current.1 <= 0.0 {
                current = (window, 0.0);
            }
            current.1 += rise.min(most) - pace;
            if current.1 > best.1 {
                best = current;
            }
        }
        Some(((best.0 + usize::from(!self.is_backwards)) * self.width, (total / std::f64::consts::LN_10).floor()))
    }

    /// A sentence, if the derivative has exploded.
    pub fn warning(&self) -> Option<String> {
        let (step, power) = self.explosion()?;
        Some(format!(
            "The gradient has exploded: its growth began at about step {step} of {}, and passed a factor of \
             1e{power}. The motion is chaotic or unstable from there, so the gradient holds only for tiny changes; \
             try a shorter run.",
            self.steps
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn onset(mut growth: Growth, size: impl Fn(f64) -> f64) -> Option<usize> {
        (0..growth.steps).for_each(|step| growth.note(step, size(step as f64)));
        growth.explosion().map(|(step, _)| step)
    }

    #[test]
    fn powers_and_jumps_are_not_explosions() {
        assert_eq!(onset(Growth::forwards(100_000), |t| t.powi(3)), None);
        assert_eq!(onset(Growth::forwards(1000), |t| if t < 400.0 { 0.0 } else { 1e9 * (t - 399.0) }), None);
        assert_eq!(onset(Growth::backwards(1000), |t| (1000.0 - t).powi(3)), None);
        assert_eq!(onset(Growth::forwards(0), f64::exp), None);
    }

    #[test]
    fn both_directions_find_the_same_onset() {
        let exponent = |t: f64| 0.05 * (t.clamp(400.0, 900.0) - 400.0);
        let forwards = onset(Growth::forwards(1000), |t| (t + 1.0) * exponent(t).exp());
        let backwards = onset(Growth::backwards(1000), |t| (1000.0 - t) * (25.0 - exponent(t)).exp());
        assert_eq!((forwards, backwards), (Some(400), Some(400)));
    }
}
