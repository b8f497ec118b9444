// Plots, drawn by uPlot.

const PLOT_HEIGHT = 185;
const AXIS = {
  stroke: "#566070",
  font: "11px system-ui, sans-serif",
  labelFont: "12px system-ui, sans-serif",
  grid: { stroke: "#e9ecf1", width: 1 },
  ticks: { show: false },
};
const BOUND_COLOUR = "#b3261e";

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

/** One plot in its card. Given `seek`, it follows the replay's clock, and a click on it sets that. */
class Chart {
  constructor(plot, seek) {
    this.plot = plot;
    this.seek = seek;
    this.body = box("chart");
    this.card = element("figure", { className: "card" }, element("figcaption", {}, plot.title), this.body);
    // It is drawn once it has a width.
    this.observer = new ResizeObserver(() => requestAnimationFrame(() => this.fit()));
    this.observer.observe(this.body);
  }

  fit() {
    const size = { width: this.body.clientWidth, height: PLOT_HEIGHT };
    if (size.width === 0 || size.width === this.drawn?.width) return;
    if (this.drawn) this.drawn.setSize(size);
    else this.draw(size);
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
    const width = (_, labels) => 14 + 6.5 * Math.max(5, ...(labels ?? []).map((label) => label.length));
    const value = (_, number) => (number === null || number === undefined ? "" : formatted(number, 6));
    const options = {
      ...size,
      padding: [8, 14, 0, 0],
      pxAlign: 0,
      scales: {
        x: { time: false, range: (_, low, high) => (low < high ? [low, high] : padded(low, high)) },
        y: isLog ? { distr: 3 } : { range },
      },
      axes: [
        { ...AXIS, label: plot.across, size: 20, labelSize: 18, space: 70, values: tickLabels },
        { ...AXIS, label: plot.unit || " ", size: width, labelSize: 16, space: 26, values: tickLabels },
      ],
      series: [
        { label: plot.across, value },
        ...plot.lines.map((line, k) => ({ ...this.look(line, lines[k][0].length), spanGaps: !isLog, value })),
      ],
      cursor: { y: false },
      hooks: { drawAxes: [(drawn) => this.drawBands(drawn)], draw: [(drawn) => this.drawGuides(drawn)] },
    };
    this.drawn = new lib.uPlot(options, lib.uPlot.join(lines), this.body);
    if (this.seek) this.follow();
  }

  look({ name, style, colour }, count) {
    const stroke = PALETTE[colour % PALETTE.length];
    const common = { label: name, stroke, width: 1.6, points: { show: count === 1, size: 6, fill: stroke } };
    if (style === "steps") return { ...common, paths: lib.uPlot.paths.stepped({ align: 1 }) };
    if (style !== "dots") return common;
    const points = { show: true, size: count > 300 ? 2.5 : 4, width: 0, fill: `${stroke}90` };
    return { ...common, paths: () => null, points, class: "dots" };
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
    this.showTime(this.time);
  }

  follow() {
    const { over } = this.drawn;
    this.needle = over.appendChild(box("needle"));
    // uPlot keeps back the click that ends a drag to zoom.
    over.addEventListener("click", (event) => {
      this.seek(this.drawn.posToVal(event.clientX - over.getBoundingClientRect().left, "x"));
    });
  }

  showTime(time) {
    this.time = time;
    if (!this.needle) return;
    const { min, max } = this.drawn.scales.x;
    this.needle.hidden = !(time >= min && time <= max);
    this.needle.style.left = `${(100 * (time - min)) / (max - min)}%`;
  }

  remove() {
    this.observer.disconnect();
    this.drawn?.destroy();
    this.card.remove();
  }
}
