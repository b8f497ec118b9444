//! The `<contact>` section: pairs that are added, and bodies that are kept apart.

use std::collections::HashMap;

use super::Reader;
use super::defaults::MAIN;
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::{Exclude, Pair};

impl<'a> Reader<'a> {
    pub(super) fn read_contact(&mut self, root: Element<'a>) -> Result<()> {
        let mut places = HashMap::new();
        for section in root.children("contact") {
            for element in section.children("exclude") {
                let exclude = Exclude::new(element.required("body1")?.text(), element.required("body2")?.text());
                self.blueprint.excludes.push(Exclude { place: Some(element.place()), ..exclude });
            }
            for element in section.children("pair") {
                let pair = self.pair(element)?;
                let mut geoms = pair.geoms.clone();
                geoms.sort();
                let (pairs, law) = (&mut self.blueprint.pairs, |own: &Pair| {
                    (own.condim, [own.friction, own.torsional_friction, own.rolling_friction], own.cross_friction)
                });
                let place = *places.entry(geoms).or_insert(pairs.len());
                match pairs.get_mut(place) {
                    None => pairs.push(pair),
                    Some(earlier) if law(earlier) == law(&pair) => {}
                    Some(earlier) => {
                        self.warnings.push(format!(
                            "{}: this <pair> is given twice with different friction, and the last counts.",
                            element.place()
                        ));
                        *earlier = pair;
                    }
                }
            }
        }
        Ok(())
    }

    fn pair(&mut self, element: Element<'a>) -> Result<Pair> {
        let source = self.classes.apply(element, MAIN)?;
        let mut pair = Pair::new(element.required("geom1")?.text(), element.required("geom2")?.text());
        source.set("condim", &mut pair.condim, Attribute::integer)?;
        // The second of each two directions is NaN unless it is written.
        let defaults = [pair.friction, f64::NAN, pair.torsional_friction, pair.rolling_friction, f64::NAN];
        let [slide, slide_across, spin, roll, roll_across] = source.partial("friction", defaults)?;
        let differs = |first: f64, second: f64| !second.is_nan() && first != second;
        pair.cross_friction = differs(slide, slide_across).then_some(slide_across);
        if differs(roll, roll_across) {
            self.warnings.push(format!(
                "{}: rolling friction is the same in every direction here, so <pair> uses its first value for each.",
                element.place()
            ));
        }
        pair.place = Some(element.place());
        Ok(pair.friction(slide).torsional_friction(spin).rolling_friction(roll))
    }
}
