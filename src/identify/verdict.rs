//! Which parameters the data determines, and what it says of the others.

use nalgebra::{DMatrix, DVector};

use crate::optim::{NO_INFLUENCE, Pull, Quadratic};

/// The singular value of the normalised Jacobian below which a combination of parameters is not determined.
/// Confounded ones come out at the root of the rounding error, under 1e-6, and sound ones above 1e-3.
const LEAST_SINGULAR_VALUE: f64 = 1e-4;
/// The share of a parameter's squared effect that must be left once the starts have absorbed what they can. It is
/// well above the rounding error of that subtraction.
const LEAST_UNABSORBED: f64 = 1e-10;
/// The component of an undetermined unit direction from which a parameter counts as part of it.
const LEAST_COMPONENT: f64 = 1e-2;
/// How nearly a ratio must be a simple one to be called so.
const NEARLY: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Identifiable,
    /// It changes no prediction.
    NoInfluence,
    /// Other start states would predict the same.
    Absorbed,
    /// Other values of other parameters would predict the same.
    Confounded,
}

pub(super) struct Judgement {
    pub verdicts: Vec<Verdict>,
    /// Moves that change no prediction, each among as few parameters as may be: their indices and amounts.
    pub blind_moves: Vec<Vec<(usize, f64)>>,
}

/// The eigenvalues and vectors of a curvature that is scaled to a unit diagonal, and the factors that scale it. The
/// values are the squared singular values of the Jacobian with columns of unit length.
fn spectrum(hessian: &DMatrix<f64>, counts: impl Fn(usize) -> bool) -> (Vec<(f64, DVector<f64>)>, DVector<f64>) {
    let factors =
        DVector::from_fn(hessian.nrows(), |i, _| if counts(i) { hessian[(i, i)].sqrt().recip() } else { 0.0 });
    let entry = |i: usize, j: usize| if i == j { 1.0 } else { hessian[(i, j)] * factors[i] * factors[j] };
    let eigen = DMatrix::from_fn(factors.len(), factors.len(), entry).symmetric_eigen();
    let vectors = eigen.eigenvectors.column_iter().map(|vector| vector.into_owned());
    (eigen.eigenvalues.iter().copied().zip(vectors).collect(), factors)
}

/// The inverse of a curvature along the directions that it determines. `limits` are typical changes.
pub(super) fn inverse(hessian: &DMatrix<f64>, limits: &DVector<f64>) -> DMatrix<f64> {
    let (pairs, factors) = spectrum(hessian, |i| hessian[(i, i)] * limits[i].powi(2) > NO_INFLUENCE);
    let sound = pairs.iter().filter(|(value, _)| *value >= LEAST_SINGULAR_VALUE.powi(2));
    sound.fold(hessian * 0.0, |sum, (value, vector)| {
        let direction = vector.component_mul(&factors);
        sum + &direction * direction.transpose() / *value
    })
}

/// Judges each parameter from the segments' models with the starts eliminated, and from the priors.
pub(super) fn judge(models: &[Quadratic], pulls: &[Pull], limits: &DVector<f64>) -> Judgement {
    let count = limits.len();
    let priors = DMatrix::from_diagonal(&DVector::from_fn(count, |i, _| pulls[i].weight));
    let reduced = models.iter().fold(priors, |sum, model| sum + model.reduce(0.0).hessian);
    let mut verdicts = Vec::from_iter((0..count).map(|i| {
        let effect: f64 = models.iter().map(|model| model.curvature_by(i)).sum();
        match () {
            () if pulls[i].weight > 0.0 => Verdict::Identifiable,
            () if effect * limits[i].powi(2) <= NO_INFLUENCE => Verdict::NoInfluence,
            () if reduced[(i, i)] <= LEAST_UNABSORBED * effect => Verdict::Absorbed,
            () => Verdict::Identifiable,
        }
    }));
    let (pairs, factors) = spectrum(&reduced, |i| verdicts[i] == Verdict::Identifiable);
    let mut blind =
        Vec::from_iter(pairs.into_iter().filter(|pair| pair.0 < LEAST_SINGULAR_VALUE.powi(2)).map(|pair| pair.1));
    // Gauss-Jordan elimination parts the directions that have nothing to do with each other.
    for index in 0..blind.len() {
        let (pivot, own) = (blind[index].iamax(), blind[index].normalize());
        blind.iter_mut().for_each(|other| *other -= &own * (other[pivot] / own[pivot]));
        blind[index] = own;
    }
    let parts = |direction: &DVector<f64>| {
        let notable = (0..count).filter(|&i| direction[i].abs() > LEAST_COMPONENT * direction.norm());
        Vec::from_iter(notable.map(|i| (i, direction[i] * factors[i])))
    };
    let blind_moves = Vec::from_iter(blind.iter().map(parts));
    blind_moves.iter().flatten().for_each(|&(index, _)| verdicts[index] = Verdict::Confounded);
    Judgement { verdicts, blind_moves }
}

/// Words joined by commas and a last "and".
pub(super) fn listed(words: &[String]) -> String {
    match words {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => words.concat(),
    }
}

/// What a move that changes no prediction leaves determined. Each parameter has its name, its value and its amount.
pub(super) fn in_words(parts: &[(String, f64, f64)]) -> String {
    let is = |ratio: f64, simple: f64| (ratio / simple - 1.0).abs() < NEARLY;
    let shares = Vec::from_iter(parts.iter().map(|(_, value, amount)| amount / value));
    if let [(a, _, by_a), (b, _, by_b)] = parts {
        let (relative, absolute) = (shares[0] / shares[1], by_a / by_b);
        let forms = [
            (relative, -1.0, format!("{a} times {b}")),
            (relative, 1.0, format!("{a} divided by {b}")),
            (absolute, -1.0, format!("{a} plus {b}")),
            (absolute, 1.0, format!("{a} minus {b}")),
            (relative, -2.0, format!("{a} times the square of {b}")),
            (relative, 2.0, format!("{a} divided by the square of {b}")),
            (relative, -0.5, format!("{b} times the square of {a}")),
            (relative, 0.5, format!("{b} divided by the square of {a}")),
        ];
        if let Some((.., words)) = forms.into_iter().find(|&(ratio, simple, _)| is(ratio, simple)) {
            return format!("only {words} is determined");
        }
    }
    if shares.iter().all(|share| is(share / shares[0], 1.0)) {
        return "only their ratios are determined".to_owned();
    }
    // Scaled so that the first moves by about a tenth of itself.
    let step = if parts[0].1 == 0.0 { 0.01 } else { 10.0_f64.powf((0.1 * parts[0].1.abs()).log10().floor()) };
    let moves = parts.iter().map(|(name, _, amount)| {
        let change: f64 = format!("{:.2e}", amount * step / parts[0].2).parse().unwrap_or(f64::NAN);
        format!("{name} by {change:+}")
    });
    format!("only a combination is determined, and changing {} predicts the same", listed(&Vec::from_iter(moves)))
}
