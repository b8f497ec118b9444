// Contact points and their forces.

/** In the order of `Behaviour` in film.rs. */
const BEHAVIOURS = [
  { word: "sticks", colour: "#009e73" },
  { word: "slips", colour: "#e8590c" },
  { word: "impact", colour: "#5f3dc4" },
];
const [STICKS, SLIPS, IMPACT] = [0, 1, 2];

/** An arrow is cut off at this many times the length of a typical one. */
const LONGEST_ARROW = 2.5;

/** The pairs of geoms that are listed over the replay. */
const LISTED_PAIRS = 5;

/** Dots and arrows, drawn over the bodies, since a contact is always hidden by one. */
class ContactMarks {
  /** A typical force of `film` gets an arrow of about `length`. */
  constructor(film, length) {
    const [sizes, impacts] = [[], []];
    let most = 1;
    for (let frame = 0; frame < film.length; frame++) {
      const contacts = film.contactsAt(frame);
      most = Math.max(most, contacts.length);
      for (const { force, behaviour } of contacts) (behaviour === IMPACT ? impacts : sizes).push(force.length());
    }
    const sorted = Float64Array.from(sizes.length > 0 ? sizes : impacts).sort();
    this.length = length;
    this.hasContacts = sorted.length > 0;
    this.newtonsPerMetre = roundedDown((2.2 * (sorted[Math.floor(0.9 * sorted.length)] || 1)) / length);

    const alongY = (geometry) => geometry.translate(0, 0.5, 0);
    const shapes = [
      new lib.SphereGeometry(1, 12, 8),
      alongY(new lib.CylinderGeometry(1, 1, 1, 8)),
      alongY(new lib.ConeGeometry(1, 1, 12)),
    ];
    this.parts = shapes.map((geometry) => {
      const material = new lib.MeshBasicMaterial({ depthTest: false, transparent: true, fog: false });
      const part = new lib.InstancedMesh(geometry, material, 2 * most);
      part.setColorAt(0, new lib.Color());
      return Object.assign(part, { frustumCulled: false, renderOrder: 1 });
    });
    this.capacity = 2 * most;
    this.group = new lib.Group().add(...this.parts);
  }

  /** `radius` is that of a dot. */
  show(contacts, radius) {
    const [dots, shafts, heads] = this.parts;
    const [place, up, colour] = [new lib.Object3D(), new lib.Vector3(0, 1, 0), new lib.Color()];
    const shown = contacts.slice(0, this.capacity);
    shown.forEach(({ point, force, behaviour }, index) => {
      const direction = force.clone().normalize();
      const length = Math.min(force.length() / this.newtonsPerMetre, LONGEST_ARROW * this.length);
      const head = Math.min(3 * radius, length / 2);
      const put = (part, along, width, height) => {
        place.position.copy(point).addScaledVector(direction, along);
        place.scale.set(width, height, width);
        place.updateMatrix();
        part.setMatrixAt(index, place.matrix);
        part.setColorAt(index, colour.set(BEHAVIOURS[behaviour].colour));
      };
      place.quaternion.setFromUnitVectors(up, direction);
      put(dots, 0, radius, radius);
      put(shafts, 0, 0.35 * radius, length - head);
      put(heads, length - head, head / 2.8, head);
    });
    for (const part of this.parts) {
      part.count = shown.length;
      part.instanceMatrix.needsUpdate = part.instanceColor.needsUpdate = true;
    }
  }
}

function swatch(colour, word) {
  const dot = element("i");
  dot.style.background = colour;
  return element("span", { className: "swatch" }, dot, word);
}

/** Lines that say what the most loaded pairs of geoms do. */
function describeContacts(contacts, shapes) {
  const pairs = new Map();
  for (const contact of contacts) {
    const names = contact.geoms.map((geom) => shapes.name(geom));
    const key = String(contact.geoms);
    if (!pairs.has(key)) pairs.set(key, { names, force: new lib.Vector3(), counts: [0, 0, 0] });
    pairs.get(key).force.add(contact.force);
    pairs.get(key).counts[contact.behaviour]++;
  }
  const strongest = [...pairs.values()].sort((a, b) => b.force.length() - a.force.length());
  const lines = strongest.slice(0, LISTED_PAIRS).map(({ names, force, counts }) => {
    const states = BEHAVIOURS.map(({ word, colour }, k) => counts[k] > 0 && swatch(colour, word));
    return box("pair", `${names[0]} on ${names[1]}: ${formatted(force.length(), 3)} N`, states.filter(Boolean));
  });
  if (pairs.size > LISTED_PAIRS) lines.push(box("pair", `and ${pairs.size - LISTED_PAIRS} more`));
  return lines;
}
