// The 3D view, drawn by three.js.

const SKY = "#f7f8fa";

/** The camera follows the bodies if their journey is this many times their size. */
const LONG_JOURNEY = 7;

/** The bodies up to which paths are drawn. */
const MOST_PATHS = 24;

class Viewer {
  /** Returns null if the browser has no WebGL. */
  static create(shapes) {
    const canvas = element("canvas", { ariaLabel: "3D replay. The arrow keys orbit, and + and - zoom" });
    const context = canvas.getContext("webgl2", { antialias: true, preserveDrawingBuffer: true });
    return context && new Viewer(shapes, new lib.WebGLRenderer({ canvas, context }));
  }

  constructor(shapes, renderer) {
    this.shapes = shapes;
    this.renderer = renderer;
    this.canvas = renderer.domElement;
    this.shows = { contacts: true, paths: true, ghost: true, follow: false, collision: false };
    renderer.shadowMap.enabled = true;

    this.camera = new Camera(this.canvas, () => this.redraw());

    this.scene = new lib.Scene();
    this.scene.background = new lib.Color(SKY);
    this.scene.fog = new lib.Fog(SKY);
    const sky = new lib.HemisphereLight("#ffffff", "#8a8f9a", 1.9);
    sky.position.set(0, 0, 1);
    this.sun = Object.assign(new lib.DirectionalLight("#ffffff", 1.4), { castShadow: true });
    this.sun.shadow.mapSize.set(2048, 2048);
    this.axes = new lib.AxesHelper(1);
    this.solid = shapes.build(false);
    this.ghost = shapes.build(true);
    this.ghosts = new lib.Group();
    this.scene.add(sky, this.sun, this.sun.target, this.axes, this.solid.fixed, this.ghosts);
    for (const body of this.solid.bodies) this.scene.add(body);
    for (const body of this.ghost.bodies) this.ghosts.add(body);

    chooseShapes([this.solid.fixed, ...this.solid.bodies], false);
    // While each body is still at the origin.
    this.radii = this.solid.bodies.map((body) => {
      const { min, max } = boundsOf(body, this.solid.planes);
      return min.x > max.x ? 0 : Math.max(...min.toArray().map(Math.abs), ...max.toArray().map(Math.abs));
    });
    this.addBones();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** Bodies with no shape would be invisible, so they get a dot, and lines to their parents and children. */
  addBones() {
    const isBare = (body) => this.solid.bodies[body].children.length === 0;
    const links = this.shapes.parents.map((parent, body) => [parent, body]);
    this.boneEnds = links.filter((ends) => ends[0] !== null && ends.some(isBare)).flat();
    const material = new lib.MeshBasicMaterial({ color: "#566070" });
    this.joints = this.solid.bodies
      .filter((_, body) => isBare(body))
      .map((body) => {
        const joint = new lib.Mesh(this.shapes.units.ball, material);
        body.add(joint);
        return joint;
      });
    this.bones = new lib.LineSegments(new lib.BufferGeometry(), new lib.LineBasicMaterial({ color: "#566070" }));
    this.bones.frustumCulled = false;
    this.scene.add(this.bones);
  }

  /** The box about the moving bodies in a frame. */
  boundsAt(frame) {
    const bounds = new lib.Box3();
    this.radii.forEach((radius, body) => {
      const center = this.film.position(frame, body);
      bounds.expandByPoint(center.clone().addScalar(radius)).expandByPoint(center.addScalar(-radius));
    });
    return bounds;
  }

  load(film) {
    this.film = film;
    this.frame = 0;
    this.contacts = [];
    const diagonal = (bounds) => bounds.getSize(new lib.Vector3()).length();
    const fixed = boundsOf(this.solid.fixed, this.solid.planes);
    this.journey = new lib.Box3();
    this.size = 0;
    this.centers = Array.from(film.times, (_, frame) => {
      const bounds = this.boundsAt(frame);
      this.journey.union(bounds);
      this.size = Math.max(this.size, diagonal(bounds));
      return bounds.getCenter(new lib.Vector3());
    });
    this.size ||= diagonal(this.journey) || diagonal(fixed) || 1;
    this.shows.follow = diagonal(this.journey) > LONG_JOURNEY * this.size;
    // Fixed shapes belong in the picture, unless they would dwarf the motion.
    const whole = this.journey.clone().union(fixed);
    if (this.journey.isEmpty() || diagonal(whole) < 2.5 * diagonal(this.journey)) this.journey = whole;
    this.extent = Math.max(diagonal(this.journey), this.size);

    const width = this.shows.follow ? 3 * this.size : this.extent;
    const reach = 60 * width + this.extent + this.journey.getCenter(new lib.Vector3()).length();
    this.square = 10 ** Math.round(Math.log10(width / 10));
    for (const plane of this.solid.planes) chequer(plane, reach + plane.position.length(), this.square);
    this.axes.scale.setScalar(this.square);
    this.axes.position.z = 1e-3 * this.square;

    for (const old of [this.marks?.group, this.paths]) {
      old?.removeFromParent().traverse((object) => object.geometry?.dispose());
    }
    this.marks = new ContactMarks(film, width / 7);
    this.paths = this.buildPaths();
    this.scene.add(this.marks.group, this.paths);
    this.resetCamera();
  }

  /** The paths of the bodies at the ends of each tree. */
  buildPaths() {
    const [paths, parents] = [new lib.Group(), new Set(this.shapes.parents)];
    const ends = this.shapes.parents.map((_, body) => body).filter((body) => !parents.has(body));
    const material = new lib.LineBasicMaterial({ color: "#33507a", opacity: 0.45, transparent: true });
    for (const body of ends.length <= MOST_PATHS ? ends : []) {
      const points = Array.from(this.film.times, (_, frame) => this.film.position(frame, body));
      paths.add(new lib.Line(new lib.BufferGeometry().setFromPoints(points), material));
    }
    return paths;
  }

  resetCamera() {
    const { follow } = this.shows;
    const center = follow ? this.centers[this.frame] : this.journey.getCenter(new lib.Vector3());
    const least = new lib.Vector3().setScalar(follow ? 1.5 * this.size : 0.1 * this.size);
    const bounds = new lib.Box3().setFromCenterAndSize(center, least);
    this.camera.frame(follow ? bounds : bounds.union(this.journey));
    this.redraw();
  }

  show(frame, contacts) {
    if (this.shows.follow) this.camera.shift(this.centers[frame].clone().sub(this.centers[this.frame]));
    this.frame = frame;
    this.contacts = contacts;
    this.redraw();
  }

  /** Draws once before the next refresh of the screen. */
  redraw() {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      if (this.film && this.canvas.clientHeight > 0) this.draw();
    });
  }

  draw() {
    const { film, frame, camera, canvas, shows } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) this.renderer.setSize(width, height, false);
    camera.focus(width / height);
    const { distance } = camera;
    chooseShapes([this.solid.fixed, ...this.solid.bodies, ...this.ghost.bodies], shows.collision);
    const place = (poses) => (group, body) => {
      group.position.fromArray(poses, film.offset(frame, body));
      group.quaternion.fromArray(poses, film.offset(frame, body) + 3);
    };
    this.solid.bodies.forEach(place(film.poses));
    this.ghosts.visible = shows.ghost && film.ghost.length > 0;
    if (this.ghosts.visible) this.ghost.bodies.forEach(place(film.ghost));
    this.bones.geometry.setFromPoints(this.boneEnds.map((body) => film.position(frame, body)));
    for (const joint of this.joints) joint.scale.setScalar(0.004 * distance);
    this.paths.visible = shows.paths;
    this.marks.group.visible = shows.contacts;
    this.marks.show(this.contacts, 0.0038 * distance);
    this.light(distance);
    this.renderer.render(this.scene, camera.lens);
  }

  /** Keeps the shadows and the haze about what the camera looks at. */
  light(distance) {
    const { sun } = this;
    sun.target.position.copy(this.camera.target);
    sun.position
      .set(-0.3, -0.5, 1)
      .setLength(3 * distance)
      .add(this.camera.target);
    const half = 0.7 * distance;
    Object.assign(sun.shadow.camera, {
      left: -half,
      right: half,
      top: half,
      bottom: -half,
      near: 0,
      far: 6 * distance,
    });
    sun.shadow.camera.updateProjectionMatrix();
    sun.shadow.normalBias = 1.5e-3 * distance;
    Object.assign(this.scene.fog, { near: 1.5 * distance, far: 6 * distance });
  }
}
