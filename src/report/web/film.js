// The frames of a replay. film.rs gives their layout.

const POSE_SIZE = 7;
const CONTACT_SIZE = 9;

class Film {
  constructor(reel) {
    this.times = unpack(reel.times, Float64Array);
    this.poses = unpack(reel.poses, Float32Array);
    this.ghost = unpack(reel.ghost, Float32Array);
    this.contacts = unpack(reel.contacts, Float32Array);
    this.strips = reel.strips;
    this.length = this.times.length;
    this.bodies = this.poses.length / POSE_SIZE / this.length;
    this.starts = [0];
    for (const count of unpack(reel.counts, Uint32Array)) this.starts.push(this.starts.at(-1) + count);
  }

  /** The frame that is nearest to a time. */
  frameAt(time) {
    const next = this.times.findIndex((own) => own >= time);
    if (next < 0) return this.length - 1;
    return next > 0 && time - this.times[next - 1] < this.times[next] - time ? next - 1 : next;
  }

  /** Where a body's pose begins in `poses` and `ghost`. */
  offset(frame, body) {
    return (frame * this.bodies + body) * POSE_SIZE;
  }

  position(frame, body) {
    return new lib.Vector3().fromArray(this.poses, this.offset(frame, body));
  }

  contactsAt(frame) {
    return Array.from({ length: this.starts[frame + 1] - this.starts[frame] }, (_, k) => {
      const at = (this.starts[frame] + k) * CONTACT_SIZE;
      const [point, force] = [at, at + 3].map((start) => new lib.Vector3().fromArray(this.contacts, start));
      return { point, force, behaviour: this.contacts[at + 6], geoms: [this.contacts[at + 7], this.contacts[at + 8]] };
    });
  }
}
