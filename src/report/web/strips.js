// Strips that show when each pair sticks, slips and is open. strips.rs gives their layout.

const OPEN_COLOUR = "#e4e8ee";

/** The height of a strip, and of its row with the name. */
const [STRIP_HEIGHT, ROW_HEIGHT] = [9, 26];

/** The least width of a slip or an impact, and how near a click must come to one to land on it (pixels). */
const [LEAST_WIDTH, SNAP] = [3, 6];

/** For each behaviour, the first and last stretch of each time that it lasts. */
function spellsOf(bits) {
  return BEHAVIOURS.map((_, behaviour) => {
    const spells = [];
    bits.forEach((own, stretch) => {
      if (!(own & (1 << behaviour))) return;
      if (spells.at(-1)?.[1] === stretch - 1) spells.at(-1)[1] = stretch;
      else spells.push([stretch, stretch]);
    });
    return spells;
  });
}

class Strips extends Panel {
  constructor({ ends, pairs, is_whole }, shapes, timeline) {
    super(box("chart"), timeline, ROW_HEIGHT * pairs.length + 24);
    this.ends = unpack(ends, Float64Array);
    this.rows = pairs.map(([geoms, bits]) => ({
      name: geoms.map((geom) => shapes.name(geom)).join(" + "),
      spells: spellsOf(unpack(bits, Uint8Array)),
    }));
    const key = [...BEHAVIOURS, { colour: OPEN_COLOUR, word: "open" }].map(({ colour, word }) => swatch(colour, word));
    const next = element("button", { id: "next-slip", onclick: () => this.seekNextSlip() }, "Next slip");
    next.disabled = this.rows.every((row) => row.spells[SLIPS].length === 0);
    const title = is_whole ? "Contacts" : `The ${pairs.length} contacts that change most`;
    this.card = box("strips card", box("head", element("b", {}, title), box("legend", key), next), box("rows", this.body));
  }

  draw(size) {
    const options = {
      ...size,
      // The left side is that of the plots, so that the times line up.
      padding: [0, 14, 0, AXIS_WIDTH + AXIS_LABEL_WIDTH],
      scales: { y: { range: [0, 1] } },
      axes: [{ ...AXIS, side: 0, size: 22, space: 70, values: tickLabels }, { show: false }],
      series: [{}, { show: false }],
      legend: { show: false },
      hooks: { draw: [(drawn) => this.drawRows(drawn)] },
    };
    this.create(options, [this.timeline.whole, [0, 0]]);
  }

  drawRows(drawn) {
    const { left, top, width } = drawn.bbox;
    const pixel = devicePixelRatio;
    this.paint(drawn, (ctx, x) => {
      const edge = (stretch) => clamped(x(this.ends[Math.max(stretch, 0)]), left, left + width);
      Object.assign(ctx, { font: `${11 * pixel}px system-ui, sans-serif`, textAlign: "left", textBaseline: "bottom" });
      this.rows.forEach(({ name, spells }, row) => {
        const y = top + ((row + 1) * ROW_HEIGHT - STRIP_HEIGHT) * pixel;
        ctx.fillStyle = "#1c2430";
        ctx.fillText(name, left, y - pixel);
        ctx.fillStyle = OPEN_COLOUR;
        ctx.fillRect(left, y, width, STRIP_HEIGHT * pixel);
        // What is brief goes on top, and is widened until it can be seen.
        for (const behaviour of [STICKS, IMPACT, SLIPS]) {
          ctx.fillStyle = BEHAVIOURS[behaviour].colour;
          for (const [first, last] of spells[behaviour]) {
            const [from, to] = [edge(first - 1), edge(last)];
            const shown = Math.max(to - from, (behaviour === STICKS ? 1 : LEAST_WIDTH) * pixel);
            if (to > from) ctx.fillRect((from + to - shown) / 2, y, shown, STRIP_HEIGHT * pixel);
          }
        }
      });
    });
  }

  /** A click near the start of a slip or an impact lands on it. */
  timeAt(left, top) {
    const { spells } = this.rows[clamped(Math.floor(top / ROW_HEIGHT), 0, this.rows.length - 1)];
    const distance = (time) => Math.abs(this.drawn.valToPos(time, "x") - left);
    const starts = [...spells[SLIPS], ...spells[IMPACT]].map(([first]) => this.ends[first]);
    const near = starts.filter((time) => distance(time) <= SNAP).sort((a, b) => distance(a) - distance(b));
    return near[0] ?? super.timeAt(left);
  }

  /** After the last slip comes the first again. */
  seekNextSlip() {
    const { film } = this.timeline;
    const starts = this.rows.flatMap((row) => row.spells[SLIPS].map(([first]) => this.ends[first]));
    starts.sort((a, b) => a - b);
    this.timeline.seek(starts.find((time) => film.frameAt(time) > film.frameAt(this.time)) ?? starts[0]);
  }
}
