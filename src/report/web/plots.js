// Plots, drawn by uPlot.

const PLOT_HEIGHT = 185;
const AXIS = {
  stroke: "#566070",
  font: "11px system-ui, sans-serif",
  labelFont: "12px system-ui, sans-serif",
  grid: { stroke: "#e9ecf1", width: 1 },
  ticks: { show: false },
};
const [AXIS_WIDTH, AXIS_LABEL_WIDTH] = [53, 16];
const BOUND_COLOUR = "#b3261e";

/** The pixels that the pointer may move during a click. */
const CLICK_SLACK = 5;

/** The ratio of the largest value to the least from which a logarithmic axis helps. */
const LOG_RATIO = 30;

/** Labels with just the digits that tell the ticks apart. */
function tickLabels(_, ticks) {
  const known = ticks.filter((tick) => tick !== null);
  const spacing = Math.abs(known[1] - known[0]) || 1;
  const digits = (tick) => clamped(Math.ceil(Math.log10(Math.abs(tick) / spacing)) + 3, 3, 15);
  return ticks.map((tick) => (tick === null ? "" : tick === 0 ? "0" : formatted(tick, digits(tick))));
}

/** A range with a margin, which does not blow up the rounding error of a constant. */
function padded(low, high) {
  if (!(low <= high)) return [0, 1];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const margin = high - low > Math.max(1e-9 * size, 1e-13) ? 0.07 * (high - low) : size > 1e-13 ? 0.05 * size : 1;
  return [low - margin, high + margin];
}

/** A line's value at a time, or nothing beyond its ends. */
function valueAt([xs, ys], style, time) {
  if (!(time >= xs[0] && time <= xs.at(-1))) return null;
  const before = xs.findLastIndex((own) => own <= time);
  if (xs[before] === time || style === "steps") return ys[before];
  const share = (time - xs[before]) / (xs[before + 1] - xs[before]);
  return style === "dots" ? ys[before + Math.round(share)] : ys[before] + share * (ys[before + 1] - ys[before]);
}

/** The clock and the zoom that the panels beside a replay share. `seek` moves the replay to a time. */
class Timeline {
  constructor(film, seek) {
    const [start, end] = [film.times[0], film.times.at(-1)];
    Object.assign(this, { film, seek, panels: [], whole: start < end ? [start, end] : padded(start, end) });
    this.range = this.whole;
  }

  zoom(range) {
    const [min, max] = (this.range = range);
    for (const panel of this.panels) panel.drawn?.setScale("x", { min, max });
  }
}

/** What uPlot draws into `body`, with `draw`, once that has a width. Given a timeline, it follows that. */
class Panel {
  constructor(body, timeline, height) {
    Object.assign(this, { body, timeline, height });
    timeline?.panels.push(this);
    this.observer = new ResizeObserver(() => requestAnimationFrame(() => this.fit()));
    this.observer.observe(body);
  }

  fit() {
    const size = { width: this.body.clientWidth, height: this.height };
    if (size.width === 0 || size.width === this.drawn?.width) return;
    if (this.drawn) this.drawn.setSize(size);
    else this.draw(size);
  }

  create(options, data) {
    const { timeline } = this;
    const range = (_, low, high) => timeline?.range ?? (low < high ? [low, high] : padded(low, high));
    options.scales.x = { time: false, range };
    options.cursor = { y: false, drag: { dist: CLICK_SLACK + 1, setScale: !timeline, click: () => {} } };
    options.hooks.draw.push(() => this.placeNeedle());
    options.hooks.setSelect = timeline ? [(drawn) => this.zoomToSelection(drawn)] : [];
    this.drawn = new lib.uPlot(options, data, this.body);
    if (!timeline) return;
    const { over } = this.drawn;
    this.needle = over.appendChild(box("needle"));
    let pressed = NaN;
    over.addEventListener("mousedown", (event) => (pressed = event.clientX));
    over.addEventListener("click", ({ clientX, clientY }) => {
      const { left, top } = over.getBoundingClientRect();
      if (Math.abs(clientX - pressed) <= CLICK_SLACK) timeline.seek(this.timeAt(clientX - left, clientY - top));
    });
    over.addEventListener("dblclick", () => timeline.zoom(timeline.whole));
  }

  zoomToSelection(drawn) {
    const { left, width } = drawn.select;
    drawn.setSelect({ width: 0, height: 0 }, false);
    if (width > CLICK_SLACK) this.timeline.zoom([left, left + width].map((place) => drawn.posToVal(place, "x")));
  }

  timeAt(left) {
    return this.drawn.posToVal(left, "x");
  }

  /** Draws within the axes. `x` and `y` turn values into pixels. */
  paint(drawn, paint) {
    const { ctx, bbox } = drawn;
    const [x, y] = ["x", "y"].map((scale) => (value) => drawn.valToPos(value, scale, true));
    const margin = 6 * devicePixelRatio;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - margin, bbox.top, bbox.width + 2 * margin, bbox.height);
    ctx.clip();
    ctx.lineWidth = 1.3 * devicePixelRatio;
    paint(ctx, x, y);
    ctx.restore();
  }

  showTime(time) {
    this.time = time;
    this.placeNeedle();
  }

  placeNeedle() {
    if (!this.needle) return;
    const [min, max] = this.timeline.range;
    this.needle.hidden = !(this.time >= min && this.time <= max);
    this.needle.style.left = `${(100 * (this.time - min)) / (max - min)}%`;
  }

  remove() {
    this.observer.disconnect();
    this.drawn?.destroy();
    this.card.remove();
  }
}

/** One plot in its card. Its legend has the values under the pointer, or else at the replay's time. */
class Chart extends Panel {
  constructor(plot, timeline) {
    super(box("chart"), timeline, PLOT_HEIGHT);
    this.plot = plot;
    this.card = element("figure", { className: "card" }, element("figcaption", {}, plot.title), this.body);
  }

  showTime(time) {
    super.showTime(time);
    this.drawn?.setLegend();
  }

  draw(size) {
    const { plot } = this;
    const lines = plot.lines.map((line) => {
      const points = unpack(line.points, Float64Array);
      return [0, 1].map((axis) => Array.from({ length: points.length / 2 }, (_, k) => points[2 * k + axis]));
    });
    const values = lines.flatMap(([, ys]) => ys);
    const positive = values.filter((value) => value > 0);
    const isWide = plot.prefers_log && Math.max(...positive) > LOG_RATIO * Math.min(...positive);
    const isLog = isWide && values.every((value) => value >= 0);
    // Zero has no place on a logarithmic axis.
    if (isLog) for (const line of lines) line[1] = line[1].map((value) => value || null);

    const levels = plot.guides.map((guide) => guide.value);
    const range = (_, low, high) =>
      padded(Math.min(low ?? Infinity, ...levels), Math.max(high ?? -Infinity, ...levels));
    const width = (_, labels) => Math.max(AXIS_WIDTH, ...(labels ?? []).map((label) => 14 + 6.5 * label.length));
    const value = (drawn, _, series, index) => {
      const time = drawn.data[0]?.[index] ?? this.time;
      const number = series === 0 ? time : valueAt(lines[series - 1], plot.lines[series - 1].style, time);
      return Number.isFinite(number) ? formatted(number, 5) : "";
    };
    const options = {
      ...size,
      padding: [8, 14, 0, 0],
      pxAlign: 0,
      scales: { y: isLog ? { distr: 3 } : { range } },
      axes: [
        { ...AXIS, label: plot.across, size: 20, labelSize: 18, space: 70, values: tickLabels },
        { ...AXIS, label: plot.unit || " ", size: width, labelSize: AXIS_LABEL_WIDTH, space: 26, values: tickLabels },
      ],
      series: [
        { label: plot.across, value },
        ...plot.lines.map((line, k) => ({ ...this.look(line, lines[k][0].length), spanGaps: !isLog, value })),
      ],
      hooks: { drawAxes: [(drawn) => this.drawBands(drawn)], draw: [(drawn) => this.drawGuides(drawn)] },
    };
    this.create(options, lib.uPlot.join(lines));
  }

  look({ name, style, colour }, count) {
    const stroke = PALETTE[colour % PALETTE.length];
    const common = { label: name, stroke, width: 1.6, points: { show: count === 1, size: 6, fill: stroke } };
    if (style === "steps") return { ...common, paths: lib.uPlot.paths.stepped({ align: 1 }) };
    if (style !== "dots") return common;
    const points = { show: true, size: count > 300 ? 2.5 : 4, width: 0, fill: `${stroke}90` };
    return { ...common, paths: () => null, points, class: "dots" };
  }

  drawBands(drawn) {
    const { left, top, width, height } = drawn.bbox;
    this.paint(drawn, (ctx, x) => {
      ctx.fillStyle = "#0072b21f";
      for (const band of this.plot.bands) {
        const [from, to] = band.map((end) => clamped(x(end), left, left + width));
        ctx.fillRect(from, top, to - from, height);
      }
      ctx.fillStyle = "#1c2430";
      if (this.plot.mark !== null) ctx.fillRect(x(this.plot.mark), top, devicePixelRatio, height);
    });
  }

  drawGuides(drawn) {
    this.paint(drawn, (ctx, x, y) => {
      for (const { value, span, colour } of this.plot.guides) {
        const isInstant = span[0] === span[1];
        ctx.strokeStyle = colour === null ? BOUND_COLOUR : PALETTE[colour % PALETTE.length];
        ctx.setLineDash(isInstant ? [] : [5 * devicePixelRatio, 4 * devicePixelRatio]);
        ctx.beginPath();
        if (isInstant) ctx.arc(x(span[0]), y(value), 4 * devicePixelRatio, 0, 2 * Math.PI);
        else for (const time of span) ctx.lineTo(x(time), y(value));
        ctx.stroke();
      }
    });
  }
}
