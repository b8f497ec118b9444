// The replay with its controls, and the plots that share its clock.

const SPEEDS = [0.02, 0.1, 0.25, 0.5, 1, 2, 10, 100];

/** A replay starts slowed down if it would be over in less than this many seconds. */
const SHORTEST_REPLAY = 2;

const VIEW_HELP = "Drag or use the arrow keys to orbit, with Shift to pan. Scroll, or press + and -, to zoom.";
const PLOT_HELP = "Click a plot to go to that time. Drag to zoom them all, and double-click to zoom out.";

class Player {
  constructor(shapes, views) {
    this.shapes = new Shapes(shapes);
    this.viewer = Viewer.create(this.shapes);
    this.views = views;

    this.button = element("button", { id: "play", onclick: () => this.setPlaying(!this.isPlaying) });
    this.slider = element("input", { id: "scrub", type: "range", min: 0, ariaLabel: "Frame" });
    this.slider.oninput = () => this.pauseAt(this.slider.valueAsNumber);
    this.clock = element("output", { id: "clock" });
    this.speed = element(
      "select",
      { id: "speed", ariaLabel: "Speed" },
      SPEEDS.map((speed) => new Option(`${speed}×`, speed)),
    );
    this.pairs = box("pairs");
    this.legend = box("legend");
    this.switches = box("switches");
    this.plots = box("plots");

    this.choice = element(
      "select",
      { id: "recording", onchange: () => this.load(this.choice.selectedIndex) },
      views.map((view, index) => new Option(view.name, index)),
    );
    const missing = box(
      "missing",
      "The 3D replay needs WebGL, which this browser does not offer. The plots still work.",
    );
    const replay = box(
      "replay card",
      views[0].name && element("label", { className: "choice" }, "Recording", this.choice),
      box("transport", this.button, this.slider, this.clock, this.speed),
      box("stage", this.viewer?.canvas ?? missing, this.pairs),
      this.viewer && box("options", this.legend, this.switches, box("help", VIEW_HELP)),
    );
    this.root = element("section", { className: "player" }, replay, box("side", box("help", PLOT_HELP), this.plots));
    this.load(0);
  }

  /** Loads a view, and brings the replay into sight. */
  open(index) {
    this.load(index);
    this.root.scrollIntoView();
    this.button.focus({ preventScroll: true });
  }

  load(index) {
    const view = this.views[(this.choice.selectedIndex = index)];
    this.film = new Film(view.film);
    for (const panel of this.timeline?.panels ?? []) panel.remove();
    this.timeline = new Timeline(this.film, (time) => this.pauseAt(this.film.frameAt(time)));
    if (this.film.strips.pairs.length > 0) this.plots.append(new Strips(this.film.strips, this.shapes, this.timeline).card);
    this.plots.append(...view.plots.map((plot) => new Chart(plot, this.timeline).card));

    const duration = this.film.times.at(-1) - this.film.times[0];
    this.speed.value = SPEEDS.findLast((speed) => speed <= 1 && duration / speed >= SHORTEST_REPLAY) ?? SPEEDS[0];
    this.decimals = clamped(Math.ceil(-Math.log10(duration / this.film.length || 1)), 1, 9);
    this.slider.max = this.film.length - 1;
    this.slider.disabled = this.button.disabled = this.film.length < 2;
    if (this.viewer) {
      this.viewer.load(this.film);
      this.explain();
    }
    this.pauseAt(0);
  }

  /** Fills in the legend and the switches. */
  explain() {
    const { viewer } = this;
    const hasGhost = this.film.ghost.length > 0;
    const { hasContacts, newtonsPerMetre } = viewer.marks;
    const scales = [
      hasContacts && `arrows ${formatted(newtonsPerMetre, 3)} N per m`,
      viewer.solid.planes.length > 0 && `squares ${formatted(viewer.square, 3)} m`,
    ];
    this.legend.replaceChildren(
      ...(hasContacts ? BEHAVIOURS.map(({ colour, word }) => swatch(colour, word)) : []),
      hasGhost ? swatch(GHOST_COLOUR, "recorded") : "",
      element("span", {}, scales.filter(Boolean).join(", ")),
    );
    const toggle = (name) => {
      const input = element("input", { id: name, type: "checkbox", checked: viewer.shows[name] });
      input.onchange = () => {
        viewer.shows[name] = input.checked;
        viewer.redraw();
      };
      return element("label", {}, input, name === "collision" ? "collision shapes" : name);
    };
    const names = [this.shapes.hasOwnLook && "collision", hasContacts && "contacts", hasGhost && "ghost", "paths", "follow"];
    const reset = element("button", { id: "reset", onclick: () => viewer.resetCamera() }, "Reset view");
    this.switches.replaceChildren(...names.filter(Boolean).map(toggle), reset);
  }

  pauseAt(frame) {
    this.setPlaying(false);
    this.show(frame, frame);
  }

  /** Shows a frame, with the impacts of those from `since` on, which playing would otherwise skip. */
  show(frame, since) {
    const time = this.film.times[frame];
    const own = this.film.contactsAt(frame);
    const skipped = Array.from({ length: Math.max(frame - since, 0) }, (_, k) => this.film.contactsAt(since + k));
    this.frame = this.slider.value = frame;
    this.clock.value = `${time.toFixed(this.decimals)} s`;
    this.viewer?.show(frame, own.concat(skipped.flat().filter((contact) => contact.behaviour === IMPACT)));
    this.pairs.replaceChildren(...describeContacts(own, this.shapes));
    for (const panel of this.timeline.panels) panel.showTime(time);
  }

  setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    this.button.textContent = isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(this.request);
    if (!isPlaying) return;
    const { times, length } = this.film;
    if (this.frame === length - 1) this.show(0, 0);
    let [time, before] = [times[this.frame], null];
    const tick = (now) => {
      time += ((now - (before ?? now)) / 1000) * this.speed.value;
      before = now;
      const frame = this.film.frameAt(time);
      if (frame !== this.frame) this.show(frame, this.frame + 1);
      if (frame === length - 1) this.setPlaying(false);
      else this.request = requestAnimationFrame(tick);
    };
    this.request = requestAnimationFrame(tick);
  }
}
