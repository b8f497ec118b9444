// Turns the geoms that shapes.rs lists into objects to draw.

const BODY_COLOURS = ["#7ea6d3", "#d9bd84", "#a99bd0", "#86bcc0", "#cf9fae", "#b3bd8a"];
const FIXED_COLOUR = "#b9bfc9";
const GHOST_COLOUR = "#c2188b";

/** The geoms up to which round shapes are fine, and sharp edges are outlined. */
const FEW_GEOMS = 400;

function isSeen(geom) {
  return geom.is_seen && geom.numbers[14] > 0;
}

class Shapes {
  constructor({ parents, geoms, named, meshes }) {
    this.parents = parents;
    this.named = named;
    this.geoms = geoms.map((geom) => ({ ...geom, numbers: Array.from(unpack(geom.numbers, Float32Array)) }));
    this.hasOwnLook = this.geoms.some((geom) => isSeen(geom) !== geom.collides);
    this.isFew = geoms.length <= FEW_GEOMS;
    this.meshes = meshes.map(({ vertices, triangles }) =>
      new lib.BufferGeometry()
        .setAttribute("position", new lib.BufferAttribute(unpack(vertices, Float32Array), 3))
        .setIndex(new lib.BufferAttribute(unpack(triangles, Uint32Array), 1)),
    );
    const sides = this.isFew ? 40 : 12;
    this.units = {
      ball: new lib.SphereGeometry(1, sides, sides / 2),
      box: new lib.BoxGeometry(2, 2, 2),
      // three.js has the axis along y.
      cylinder: new lib.CylinderGeometry(1, 1, 2, sides).rotateX(Math.PI / 2),
      capsule: (radius, half) => new lib.CapsuleGeometry(radius, 2 * half, sides / 4, sides).rotateX(Math.PI / 2),
      plane: new lib.PlaneGeometry(2, 2),
    };
  }

  /** What the page calls a geom. */
  name(geom) {
    return geom < this.named ? this.geoms[geom].name : `geom:${geom}`;
  }

  /** A geom's geometry and its scale. */
  form({ kind, mesh, numbers }) {
    const [stretch, radius] = [numbers.slice(7, 10), numbers[10]];
    if (kind === "plane") return [this.units.plane, [1, 1, 1]];
    if (kind === "sphere") return [this.units.ball, [radius, radius, radius]];
    if (kind === "capsule") return [this.units.capsule(radius, stretch[2]), [1, 1, 1]];
    if (kind === "ellipsoid") return [this.units.ball, stretch];
    return [kind === "mesh" ? this.meshes[mesh] : this.units[kind], stretch];
  }

  material({ kind, body, numbers }) {
    const [red, green, blue, alpha] = numbers.slice(11).map((part) => clamped(part, 0, 1));
    // An invisible geom is drawn only among the collision shapes.
    const opacity = alpha || 1;
    const color = new lib.Color().setRGB(red, green, blue, "srgb");
    // The default grey would make every body look the same.
    if ([red, green, blue].every((part) => part === 0.5)) {
      color.set(kind === "plane" ? "#f1f3f6" : body === null ? FIXED_COLOUR : BODY_COLOURS[body % BODY_COLOURS.length]);
    }
    const faceted = kind === "mesh" ? { flatShading: true, side: lib.DoubleSide } : {};
    return new lib.MeshLambertMaterial({ color, opacity, transparent: opacity < 1, ...faceted });
  }

  /** Lines that show how a shape is turned: its sharp edges, or three rings about a ball. */
  outline(kind, geometry, material) {
    if (kind === "box" || kind === "cylinder") {
      return [new lib.LineSegments(new lib.EdgesGeometry(geometry, 40), material)];
    }
    if (kind !== "sphere" && kind !== "ellipsoid") return [];
    return [0, 1, 2].map((axis) => {
      const points = Array.from({ length: 49 }, (_, k) => {
        const ring = [Math.cos((k * Math.PI) / 24), Math.sin((k * Math.PI) / 24)];
        ring.splice(axis, 0, 0);
        return new lib.Vector3(...ring).multiplyScalar(1.003);
      });
      return new lib.Line(new lib.BufferGeometry().setFromPoints(points), material);
    });
  }

  /** A group for each moving body, a group of what is fixed, and the planes among them. */
  build(isGhost) {
    const built = { bodies: this.parents.map(() => new lib.Group()), fixed: new lib.Group(), planes: [] };
    const ghost = new lib.MeshBasicMaterial({
      color: GHOST_COLOUR,
      opacity: 0.14,
      transparent: true,
      depthWrite: false,
    });
    const ink = isGhost ? { color: GHOST_COLOUR, depthTest: false, opacity: 0.7 } : { color: "#1c2430", opacity: 0.4 };
    const edges = new lib.LineBasicMaterial({ ...ink, transparent: true });
    for (const geom of this.geoms) {
      const isPlane = geom.kind === "plane";
      if (!(isSeen(geom) || geom.collides) || (isGhost && (geom.body === null || isPlane))) continue;
      const [geometry, scale] = this.form(geom);
      const object = new lib.Mesh(geometry, isGhost ? ghost : this.material(geom));
      object.userData = { geom };
      object.position.fromArray(geom.numbers);
      object.quaternion.fromArray(geom.numbers, 3);
      object.scale.fromArray(scale);
      object.castShadow = !isGhost && !isPlane;
      object.receiveShadow = !isGhost && geom.body === null;
      if (this.isFew) for (const line of this.outline(geom.kind, geometry, edges)) object.add(line);
      if (isPlane) built.planes.push(object);
      (built.bodies[geom.body] ?? built.fixed).add(object);
    }
    return built;
  }
}

/** Shows in some groups the shapes that collide, or else those that make up the look. */
function chooseShapes(groups, areCollisionShapes) {
  for (const object of groups.flatMap((group) => group.children)) {
    const { geom } = object.userData;
    if (geom) object.visible = areCollisionShapes ? geom.collides : isSeen(geom);
  }
}

/** The box about the visible shapes in a group, without its planes. */
function boundsOf(group, planes) {
  const bounds = new lib.Box3();
  for (const child of group.children) if (child.visible && !planes.includes(child)) bounds.expandByObject(child);
  return bounds;
}

/** Stretches a plane to `reach` each way, and chequers it with squares of side `square`. */
function chequer(plane, reach, square) {
  const side = 64;
  const shades = new Uint8Array(4 * side * side).map((_, k) => {
    const [row, column] = [Math.floor(k / 4 / side), Math.floor(k / 4) % side];
    return k % 4 === 3 || row < side / 2 === column < side / 2 ? 255 : 222;
  });
  const map = Object.assign(new lib.DataTexture(shades, side, side), {
    wrapS: lib.RepeatWrapping,
    wrapT: lib.RepeatWrapping,
    magFilter: lib.LinearFilter,
    minFilter: lib.LinearMipmapLinearFilter,
    generateMipmaps: true,
    anisotropy: 4,
    needsUpdate: true,
  });
  const count = Math.ceil(reach / square);
  map.repeat.set(count, count);
  plane.scale.set(count * square, count * square, 1);
  plane.material.map?.dispose();
  Object.assign(plane.material, { map, needsUpdate: true });
}
