//! How much a solve smooths its scene, and how far that reaches.

use super::{PlanOptions, Task};
use crate::Params;
use crate::model::params::SMOOTHING_RANGE;

/// The first smoothing that is chosen for a scene, at most, as a share of the median radius of its moving geoms.
const SHARE_OF_SIZE: f64 = 0.02;

/// The least reach, as a multiple of the smoothing.
const LEAST_RANGE: f64 = 20.0;

/// The points that may be within reach at the start: this many, and this many for each within the least reach. A solve's
/// time grows with them, and a pair that is far off says little.
const SPARE_POINTS: usize = 32;
const POINTS_FOR_EACH: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Blur {
    /// The smoothing to start from (m); zero for none.
    pub first: f64,
    reach: Option<f64>,
    keeps_motion: bool,
}

impl Blur {
    pub fn new(task: &Task, options: &PlanOptions) -> Self {
        let (scene, keeps_motion) = (&task.scene, options.gradient_smoothing > 0.0);
        let is_moving = |geom: usize| scene.model.geoms[geom].collides && scene.model.geom_tree(geom).is_some();
        let balls = scene.geom_balls().into_iter().enumerate();
        let mut radii = Vec::from_iter(balls.filter(|&(geom, _)| is_moving(geom)).map(|(_, (_, radius))| radius));
        radii.sort_by(f64::total_cmp);
        let size = radii.get(radii.len() / 2).filter(|_| options.is_smoothing_chosen());
        let first = match () {
            () if !task.has_contact() => return Self::default(),
            () if keeps_motion => options.gradient_smoothing,
            () => size.map_or(options.smoothing, |size| options.smoothing.min(SHARE_OF_SIZE * size)),
        };
        if first == 0.0 {
            return Self::default();
        }
        let most = SPARE_POINTS + POINTS_FOR_EACH * scene.points_within(LEAST_RANGE * first).len();
        let longer = |reach: &f64| (*reach < SMOOTHING_RANGE * first).then_some(1.5 * reach);
        let reaches = std::iter::successors(Some(LEAST_RANGE * first), longer);
        let reach = reaches.take_while(|&reach| scene.points_within(reach).len() <= most).last();
        Self { first, reach, keeps_motion }
    }

    /// Smooths by this length (m).
    pub fn apply(self, params: &mut Params, smoothing: f64) {
        let own = if self.keeps_motion { &mut params.gradient_smoothing } else { &mut params.smoothing };
        (*own, params.reach) = (smoothing, self.reach);
    }
}
