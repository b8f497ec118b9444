// The camera of the 3D view, and how the mouse and the keys move it.

const FIELD_OF_VIEW = 32;

/** What a key does: an angle to orbit (rad), a share of the distance to pan, and a factor to zoom. */
const [KEY_TURN, KEY_PAN, KEY_ZOOM] = [0.12, 0.04, 1.15];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

class Camera {
  /** `redraw` is called whenever the view changes. */
  constructor(canvas, redraw) {
    this.lens = new lib.PerspectiveCamera(FIELD_OF_VIEW);
    this.lens.up.set(0, 0, 1);
    this.controls = new lib.OrbitControls(this.lens, canvas);
    this.target = this.controls.target;
    this.controls.addEventListener("change", redraw);
    this.controls.addEventListener("start", () => this.keep());
    canvas.tabIndex = 0;
    canvas.addEventListener("pointerdown", () => canvas.focus({ preventScroll: true }));
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  get distance() {
    return this.lens.position.distanceTo(this.target);
  }

  /** Looks at a box from the front, and keeps all of it in sight until the user moves the view. */
  frame(bounds) {
    const half = bounds.getSize(new lib.Vector3()).multiplyScalar(0.5);
    const back = new lib.Vector3(-0.3, -1, 0.42).normalize();
    const right = this.lens.up.clone().cross(back).normalize();
    const up = back.clone().cross(right);
    const slope = 0.92 * Math.tan((FIELD_OF_VIEW * Math.PI) / 360);
    const distances = Array.from({ length: 8 }, (_, k) => {
      const corner = new lib.Vector3(...[1, 2, 4].map((bit) => (k & bit ? 1 : -1))).multiply(half);
      const aside = Math.max(Math.abs(corner.dot(right)) / this.lens.aspect, Math.abs(corner.dot(up)));
      return corner.dot(back) + aside / slope;
    });
    this.framed = bounds.clone();
    bounds.getCenter(this.target);
    this.lens.position.copy(this.target).addScaledVector(back, Math.max(...distances));
    this.controls.update();
  }

  keep() {
    this.framed = null;
  }

  shift(by) {
    this.framed?.translate(by);
    this.lens.position.add(by);
    this.target.add(by);
  }

  /** Sets the lens for a picture of this shape. */
  focus(aspect) {
    const isNew = aspect !== this.lens.aspect;
    this.lens.aspect = aspect;
    if (isNew && this.framed) this.frame(this.framed);
    Object.assign(this.lens, { near: this.distance / 50, far: 20 * this.distance }).updateProjectionMatrix();
  }

  press(event) {
    const [across, along] = ARROWS[event.key] ?? [0, 0];
    const zoom = { "+": 1 / KEY_ZOOM, "=": 1 / KEY_ZOOM, "-": KEY_ZOOM }[event.key];
    if (!(across || along || zoom) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.keep();
    const { lens, target } = this;
    const offset = lens.position.clone().sub(target);
    if (zoom) {
      offset.multiplyScalar(zoom);
    } else if (event.shiftKey) {
      target.addScaledVector(new lib.Vector3(across, along, 0).applyQuaternion(lens.quaternion), KEY_PAN * this.distance);
    } else {
      const tilt = offset.angleTo(lens.up);
      const right = new lib.Vector3(1, 0, 0).applyQuaternion(lens.quaternion);
      offset.applyAxisAngle(right, clamped(tilt - along * KEY_TURN, 0.02, Math.PI - 0.02) - tilt);
      offset.applyAxisAngle(lens.up, across * KEY_TURN);
    }
    lens.position.copy(target).add(offset);
    this.controls.update();
  }
}
