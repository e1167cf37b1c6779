// Charts are drawn by plotly. This adds what it lacks: one period for all, a theme, and legends for the keyboard.

const NARROW = 480; // pixels, below which a chart takes its narrow form
const PER_POINT = ["x", "y", "open", "high", "low", "close", "text", "customdata"];
const GLYPHS = { "triangle-up": "▲", "triangle-down": "▼", x: "✕", circle: "•" };
const byTouch = matchMedia("(pointer: coarse)");

let period = null; // two ISO times, or null for everything

class Chart {
  static async load(element) {
    const bytes = Uint8Array.from(atob(element.querySelector("script").text), (each) => each.charCodeAt(0));
    const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Chart(element, await new Response(text).json());
  }

  constructor(element, { figures, narrow }) {
    Object.assign(this, { element, figures, narrow });
    this.plot = element.querySelector(".chart");
    this.menu = element.querySelector("select");
    this.menu?.addEventListener("change", () => this.choose(this.menu.selectedIndex));
    element.querySelector(".png").addEventListener("click", () => this.save());
    this.choose(0);
  }

  get isTimeline() {
    return this.figure.layout.meta === "timeline";
  }

  choose(place) {
    if (this.menu) this.menu.selectedIndex = place;
    this.figure = this.figures[place];
    const { data, layout } = this.figure;
    const named = data.filter((trace) => layout.showlegend && trace.showlegend !== false);
    if (layout.legend.traceorder === "reversed") named.reverse();
    this.element.querySelector(".legend").replaceChildren(...named.map((trace) => this.legendItem(trace)));
    if (this.plot.data) this.draw();
  }

  legendItem(trace) {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.checked = trace.visible !== "legendonly";
    box.style.accentColor = trace.line?.color ?? trace.marker?.color ?? "grey";
    box.addEventListener("change", () => {
      trace.visible = box.checked || "legendonly";
      this.draw();
    });
    const item = document.createElement("label");
    const name = new DOMParser().parseFromString(trace.name, "text/html").body.textContent; // it was escaped for plotly
    item.append(box, name, GLYPHS[trace.marker?.symbol] ? ` ${GLYPHS[trace.marker.symbol]}` : "");
    return item;
  }

  // Plotly changes what it is given, so it gets a copy.
  view(figure, ink) {
    const { data, layout } = structuredClone(figure);
    layout.font.color = ink;
    layout.template = { data: { heatmap: [{ textfont: { color: ink } }] } };
    if (!(period && this.isTimeline)) return { data, layout };
    layout.xaxis.range = [...period];
    delete layout.yaxis.dtick; // a log axis's ticks are too far apart for a short period
    return { data: data.map(withinPeriod), layout };
  }

  draw() {
    if (this.element.closest("details:not([open])")) return; // it has no width until then
    const width = this.plot.clientWidth;
    const theme = getComputedStyle(document.body);
    const { data, layout } = this.view((width < NARROW && this.narrow) || this.figure, theme.color);
    Object.assign(layout, { width, showlegend: false, paper_bgcolor: "rgba(0,0,0,0)" });
    Object.assign(layout.hoverlabel, { bgcolor: theme.backgroundColor, font: { color: theme.color } });
    if (layout.xaxis.side !== "top") layout.margin.t = 8; // the page has its own legend
    if (this.isTimeline && width >= NARROW) layout.margin.l = 80; // room for any labels, so that dates line up
    layout.dragmode = this.isTimeline && !byTouch.matches && "zoom"; // a swipe must scroll the page
    this.plot.style.minHeight = `${layout.height}px`;
    const isNew = !this.plot.data;
    Plotly.react(this.plot, data, layout, { displayModeBar: false, doubleClick: false, showTips: false });
    if (isNew && this.isTimeline) {
      this.plot.on("plotly_relayout", () => showPeriod(this.plot.layout.xaxis.range));
      this.plot.on("plotly_doubleclick", () => showPeriod(null));
    }
  }

  save() {
    const figure = this.view(this.figure, "black");
    const size = { width: 1100, height: figure.layout.height, scale: 2 };
    Plotly.downloadImage(figure, { ...size, format: "png", filename: this.element.dataset.name });
  }
}

// Plotly fits the y axis to all of a trace, so each keeps only the points that show or whose lines do, and its gaps.
function withinPeriod(trace) {
  if (trace.type === "heatmap") return trace;
  const reach = trace.mode === "lines" ? 1 : 0;
  const isGap = (k) => trace.y?.[k] === null;
  const timeOf = (k, fallback) => (isGap(k) ? fallback : (trace.x[k] ?? fallback));
  const kept = trace.x.map(
    (time, k) => isGap(k) || (timeOf(k + reach, time) >= period[0] && timeOf(k - reach, time) <= period[1]),
  );
  for (const key of PER_POINT.filter((key) => Array.isArray(trace[key]))) {
    trace[key] = trace[key].filter((_, k) => kept[k]);
  }
  return trace;
}
