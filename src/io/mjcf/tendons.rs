//! `<tendon>`: fixed and spatial tendons.

use super::actuators::Driven;
use super::defaults::MAIN;
use super::{Reader, polynomial};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::{Strand, Tendon};

impl<'a> Reader<'a> {
    pub(super) fn read_tendons(&mut self, root: Element<'a>) -> Result<()> {
        for element in root.children("tendon").flat_map(Element::all_children) {
            element.mark_read();
            let (source, name) = (self.classes.apply_as(element, MAIN, &["tendon"])?, element.text("name"));
            let mut tendon = Tendon {
                name: name.to_owned(),
                strands: if element.name() == "fixed" { joint_strands(element)? } else { self.site_strands(element)? },
                range: self.compiler.limits(&source, "limited", "range")?,
                place: Some(element.place()),
                ..Tendon::default()
            };
            (tendon.damping, tendon.higher_damping) = polynomial(&source, "damping")?;
            (tendon.stiffness, tendon.higher_stiffness) = polynomial(&source, "stiffness")?;
            source.set("frictionloss", &mut tendon.frictionloss, Attribute::number)?;
            source.set("springlength", &mut tendon.spring_lengths, spring_lengths)?;
            let force_range = self.compiler.limits(&source, "actuatorfrclimited", "actuatorfrcrange")?;
            let range = source.range("range")?;
            self.driven.insert(("tendon", name), Driven { element, is_scalar: true, range, force_range });
            self.blueprint.tendons.push(tendon);
        }
        Ok(())
    }

    fn site_strands(&mut self, tendon: Element) -> Result<Vec<Strand>> {
        let (mut strands, mut share) = (Vec::new(), 1.0);
        // The sites since the last pulley.
        let mut branch: Vec<&str> = Vec::new();
        let too_short = |at: Element| at.error("ends a branch with fewer than two sites; add a <site>");
        for step in tendon.all_children() {
            step.mark_read();
            match step.name() {
                "site" => {
                    let site = step.required("site")?.text();
                    strands.extend(branch.last().map(|&last| Strand::Sites([last.to_owned(), site.to_owned()], share)));
                    branch.push(site);
                }
                "pulley" if branch.len() == 1 => return Err(too_short(step)),
                "pulley" => {
                    let divisor = step.required("divisor")?;
                    if divisor.number()? <= 0.0 {
                        return Err(divisor.error("must be above zero; give the number of branches"));
                    }
                    share = 1.0 / divisor.number()?;
                    branch.clear();
                }
                _ => self.warnings.push(format!(
                    "{}: wrapping is not supported, so the tendon runs straight through geom `{}`.",
                    step.place(),
                    step.required("geom")?.text()
                )),
            }
        }
        if branch.len() < 2 { Err(too_short(tendon)) } else { Ok(strands) }
    }
}

fn joint_strands(tendon: Element) -> Result<Vec<Strand>> {
    let strand =
        |term: Element| Ok(Strand::Joint(term.required("joint")?.text().to_owned(), term.required("coef")?.number()?));
    let strands: Vec<Strand> = tendon.children("joint").map(strand).collect::<Result<_>>()?;
    if strands.is_empty() { Err(tendon.error("is empty; add a <joint>")) } else { Ok(strands) }
}

/// One length, or two with slack between them. MJCF writes -1 for the length at rest.
fn spring_lengths(attribute: Attribute) -> Result<Option<[f64; 2]>> {
    let lengths = match attribute.numbers()?[..] {
        [only] => [only; 2],
        [short, long] if short <= long => [short, long],
        _ => return Err(attribute.error("is no range of lengths; give one number, or two with the smaller first")),
    };
    Ok(Some(lengths).filter(|lengths| *lengths != [-1.0; 2]))
}
