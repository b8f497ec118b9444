//! `<frame>`, which gives a pose and a class to what it holds, and is itself no part of the model.

use nalgebra::Vector3;

use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::Element;
use crate::math::rotation::Quat;

/// The pose of some nested frames in their body. With no frame, numbers pass through it exactly.
#[derive(Clone, Copy, Default)]
pub(super) struct Frame(Option<(Vector3<f64>, Quat<f64>)>);

impl Frame {
    pub fn point(self, point: [f64; 3]) -> [f64; 3] {
        self.0.map_or(point, |(origin, turn)| (origin + turn.matrix() * Vector3::from(point)).into())
    }

    pub fn vector(self, vector: [f64; 3]) -> [f64; 3] {
        self.0.map_or(vector, |(_, turn)| (turn.matrix() * Vector3::from(vector)).into())
    }

    pub fn quat(self, quat: [f64; 4]) -> [f64; 4] {
        self.0.map_or(quat, |(_, turn)| turn.times(&Quat::read(&quat)).to_array())
    }
}

/// An element that belongs to a body, directly or through frames.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub element: Element<'a>,
    /// The class that it inherits.
    pub class: &'a str,
    pub frame: Frame,
}

impl<'a> Reader<'a> {
    /// What a `<body>` or `<worldbody>` holds, in the order of the file.
    pub(super) fn members(&self, body: Element<'a>, class: &'a str) -> Result<Vec<Member<'a>>> {
        let inside = |parent: Element<'a>, class, frame| {
            parent.all_children().rev().map(move |element| Member { element, class, frame })
        };
        let (mut members, mut pending) = (Vec::new(), Vec::from_iter(inside(body, class, Frame::default())));
        while let Some(member @ Member { element, class, frame }) = pending.pop() {
            if element.name() != "frame" {
                members.push(member);
                continue;
            }
            element.mark_read();
            let class = self.classes.choose(element.attribute("childclass").or(element.attribute("class")), class)?;
            let pose = self.compiler.pose(&Layered::bare(element), frame)?;
            pending.extend(inside(element, class, Frame(Some((pose.pos.into(), Quat::read(&pose.quat).normalized())))));
        }
        Ok(members)
    }
}

/// The members of some kinds, marked as read.
pub(super) fn named<'a>(members: &[Member<'a>], names: &[&str]) -> Vec<Member<'a>> {
    let chosen = members.iter().filter(|member| names.contains(&member.element.name()));
    chosen.inspect(|member| member.element.mark_read()).copied().collect()
}
