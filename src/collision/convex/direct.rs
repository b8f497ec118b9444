//! Closed forms for a sphere against a cylinder or a triangle, and for a capsule against a triangle.

use super::Vector;
use super::body::{Vertex, around};
use super::gjk::{Difference, Estimate, Simplex};
use super::pair::{Pair, ordered, outward};
use crate::collision::piece::Core;
use crate::math::vector::apply;

/// Where the cores are closest, if the pair has a closed form.
pub(super) fn estimate(pair: &Pair) -> Option<Estimate> {
    (0..2).find_map(|side| match (pair.bodies[side].core, pair.bodies[1 - side].core) {
        (Core::Cylinder, Core::Point) => Some(cylinder_point(pair, side)),
        (Core::Triangle(_), Core::Point | Core::Segment) => triangle_segment(pair, side),
        _ => None,
    })
}

fn cylinder_point(pair: &Pair, side: usize) -> Estimate {
    let cylinder = &pair.bodies[side];
    let (local, stretch) = (cylinder.localize(&pair.bodies[1 - side].frame.pos), cylinder.frame.stretch);
    let (radial, axial) = (around(&local, 0.0), Vector::z() * local.z.signum());
    let (beside, above) = (local.xy().norm() - stretch.x, local.z.abs() - stretch.z);
    let (unit, normal) = if beside > 0.0 && above > 0.0 {
        (radial + axial, (radial * beside + axial * above) / beside.hypot(above))
    } else if beside > above {
        (radial + Vector::z() * (local.z / stretch.z), radial)
    } else {
        ((local.xy() / stretch.x).push(axial.z), axial)
    };
    let normal = outward(side, &apply(&cylinder.frame.rot, &normal));
    let closest = Difference::new(pair, ordered(side, Vertex { index: 0, unit }, Vertex::default()));
    Estimate { simplex: Simplex::point(&closest), normal, separation: -normal.dot(&closest.at) }
}

/// The differences form a prism: two triangles, joined by three parallelograms. For a point they form one triangle.
fn triangle_segment(pair: &Pair, side: usize) -> Option<Estimate> {
    let (triangle, segment) = (&pair.bodies[side], &pair.bodies[1 - side]);
    let end =
        |end: u32| [0, 1, 2].map(|k| Difference::new(pair, ordered(side, triangle.vertex(k), segment.vertex(end))));
    let near = end(0);
    let mut simplex = Simplex::triangle(&near[0], &near[1], &near[2]);
    let edges = [0, 1, 2].map(|k| near[(k + 1) % 3].at - near[k].at);
    let mut axes = [edges[0].cross(&edges[1]), Vector::zeros(), Vector::zeros(), Vector::zeros()];
    if segment.vertex_count() == 2 {
        let far = end(1);
        simplex = simplex.or_nearer(Simplex::triangle(&far[0], &far[1], &far[2]));
        for (k, next) in [(0, 1), (1, 2), (2, 0)] {
            simplex = simplex.or_nearer(Simplex::triangle(&near[k], &near[next], &far[k]));
            simplex = simplex.or_nearer(Simplex::triangle(&far[k], &near[next], &far[next]));
            axes[1 + k] = edges[k].cross(&(far[k].at - near[k].at));
        }
    }
    // From outside the normal is towards the nearest point, and from inside or on the surface it is a face's.
    let normals = axes.into_iter().flat_map(|axis| [axis, -axis]).chain([-simplex.nearest]);
    let mut best = Estimate { simplex, normal: Vector::z(), separation: f64::NEG_INFINITY };
    for normal in normals.filter_map(|normal| normal.try_normalize(0.0)) {
        best.probe(pair, &normal);
    }
    best.separation.is_finite().then_some(best)
}
