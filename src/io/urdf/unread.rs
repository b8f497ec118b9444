//! Names what the reader of a URDF has passed over.

use std::collections::BTreeMap;

use crate::io::xml::Element;

/// Elements that have no bearing on the motion.
const INERT: [&str; 7] = ["visual", "material", "calibration", "transmission", "ros2_control", "sensor", "verbose"];

/// The attributes of URDF that may be left unread: those for planners and controllers, and those of a joint that has no
/// use for them.
const KNOWN: [(&str, &str); 8] = [
    ("robot", "version"),
    ("collision", "name"),
    ("axis", "xyz"),
    ("limit", "lower upper effort velocity acceleration deceleration jerk"),
    ("dynamics", "damping friction"),
    ("mimic", "joint multiplier offset"),
    ("safety_controller", "soft_lower_limit soft_upper_limit k_position k_velocity"),
    ("numeric", "data size"),
];

/// One warning for the kinds of element, and one for the kinds of attribute, each with its first line.
pub(super) fn report(root: Element) -> Vec<String> {
    let (mut elements, mut attributes, mut pending) = (BTreeMap::new(), BTreeMap::new(), vec![root]);
    root.mark_read();
    while let Some(element) = pending.pop() {
        let name = element.name();
        if INERT.contains(&name) {
            continue;
        }
        if !element.is_read() {
            elements.entry(format!("<{name}>")).or_insert_with(|| element.place());
            continue;
        }
        let known = KNOWN.iter().find(|own| own.0 == name).map_or("", |own| own.1);
        for unread in
            element.all_attributes().filter(|own| !own.is_read() && !known.split(' ').any(|word| word == own.name()))
        {
            attributes.entry(format!("`{}` of <{name}>", unread.name())).or_insert_with(|| unread.place());
        }
        pending.extend(element.all_children().rev());
    }
    let sentence = |(kind, found): (&str, BTreeMap<String, String>)| {
        let line = |place: &str| place.rsplit(':').next().unwrap_or_default().to_owned();
        let list = Vec::from_iter(found.iter().map(|(what, place)| format!("{what} (line {})", line(place))));
        (!list.is_empty()).then(|| format!("{}: these {kind} are ignored: {}.", root.file(), list.join(", ")))
    };
    [("elements", elements), ("attributes", attributes)].into_iter().filter_map(sentence).collect()
}
