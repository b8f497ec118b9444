//! Default classes, and elements seen through them.

use std::collections::BTreeMap;

use crate::error::{Result, suggest};
use crate::io::xml::{Attribute, Element};

/// The class that applies where none is named.
pub(super) const MAIN: &str = "main";

/// For each class, the elements that give its values, outermost first.
pub(super) struct Classes<'a>(BTreeMap<&'a str, Vec<Element<'a>>>);

impl<'a> Classes<'a> {
    pub fn read(root: Element<'a>) -> Result<Self> {
        let mut classes = BTreeMap::from([(MAIN, Vec::new())]);
        let mut pending = Vec::from_iter(root.children("default").rev().map(|section| (section, None)));
        while let Some((section, parent)) = pending.pop() {
            let name = match parent {
                None if ["", MAIN].contains(&section.text("class")) => MAIN,
                None => return Err(section.error("at the top is the class `main`; wrap a named one in a <default>")),
                Some(_) => section.required("class")?.text(),
            };
            if parent.is_some() && classes.contains_key(name) {
                return Err(section.error(format_args!("defines the class `{name}` a second time; rename one")));
            }
            let mut layers = classes[parent.unwrap_or(MAIN)].clone();
            for layer in section.all_children().filter(|child| child.name() != "default") {
                if let Some(own) = layer.all_attributes().find(|one| ["name", "class"].contains(&one.name())) {
                    return Err(own.error("cannot be a default; remove it"));
                }
                layers.push(layer);
            }
            classes.insert(name, layers);
            pending.extend(section.children("default").rev().map(|child| (child, Some(name))));
        }
        Ok(Self(classes))
    }

    /// The class that `attribute` names, or else the inherited one.
    pub fn choose(&self, attribute: Option<Attribute<'a>>, inherited: &'a str) -> Result<&'a str> {
        match attribute {
            None => Ok(inherited),
            Some(named) if self.0.contains_key(named.text()) => Ok(named.text()),
            Some(named) => {
                let hint = suggest(named.text(), self.0.keys().copied());
                Err(named.error(format_args!("names the class `{}`, which is not defined; {hint}", named.text())))
            }
        }
    }

    /// An element with the defaults of its own class, or else of the inherited one.
    pub fn apply(&self, element: Element<'a>, inherited: &'a str) -> Result<Layered<'a>> {
        self.apply_as(element, inherited, &[element.name()])
    }

    /// As [`apply`](Self::apply), for an element whose defaults are written as any of `kinds`.
    pub fn apply_as(&self, element: Element<'a>, inherited: &'a str, kinds: &[&str]) -> Result<Layered<'a>> {
        let class = &self.0[self.choose(element.attribute("class"), inherited)?];
        let defaults = Vec::from_iter(class.iter().copied().filter(|layer| kinds.contains(&layer.name())));
        defaults.iter().for_each(|layer| layer.mark_read());
        Ok(Layered { defaults, element })
    }
}

/// An element on top of its defaults.
pub(in crate::io) struct Layered<'a> {
    /// Outermost first.
    defaults: Vec<Element<'a>>,
    pub element: Element<'a>,
}

impl<'a> Layered<'a> {
    /// An element that takes no defaults.
    pub fn bare(element: Element<'a>) -> Self {
        Self { defaults: Vec::new(), element }
    }

    /// The outermost default first, the element itself last.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = Element<'a>> {
        self.defaults.iter().copied().chain([self.element])
    }

    /// The innermost value. Those that it hides count as read too.
    pub fn attribute(&self, name: &str) -> Option<Attribute<'a>> {
        self.layers().fold(None, |outer, layer| layer.attribute(name).or(outer))
    }

    /// The same, but it is still reported if nothing reads it.
    pub fn peek(&self, name: &str) -> Option<Attribute<'a>> {
        self.layers().flat_map(Element::all_attributes).rfind(|own| own.name() == name)
    }

    /// Keeps all its attributes out of the warnings.
    pub fn pass_over(&self) {
        self.layers().for_each(|layer| layer.all_attributes().for_each(|one| _ = layer.attribute(one.name())));
    }

    /// Sets `slot` if the attribute is given.
    pub fn set<V>(&self, name: &str, slot: &mut V, parse: impl Fn(Attribute<'a>) -> Result<V>) -> Result<()> {
        if let Some(attribute) = self.attribute(name) {
            *slot = parse(attribute)?;
        }
        Ok(())
    }

    /// A vector of which each layer may give just the first numbers.
    pub fn partial<const N: usize>(&self, name: &str, values: [f64; N]) -> Result<[f64; N]> {
        self.overwritten(name, values, Attribute::numbers)
    }

    /// The same for the two ends of a range, which may be infinite.
    pub fn range(&self, name: &str) -> Result<[f64; 2]> {
        self.overwritten(name, [0.0; 2], Attribute::ends)
    }

    fn overwritten<const N: usize>(
        &self,
        name: &str,
        mut values: [f64; N],
        parse: fn(Attribute<'a>) -> Result<Vec<f64>>,
    ) -> Result<[f64; N]> {
        for given in self.layers().filter_map(|layer| layer.attribute(name)) {
            given.overwrite(&mut values, &parse(given)?)?;
        }
        Ok(values)
    }
}
