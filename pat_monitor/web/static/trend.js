// The prediction, Q and T² over time. A click picks a reading, and a drag zooms in.

import { get, Refresher } from "./api.js";
import { ALARM, BAND, Chart, dashedLine, edge, extent, GAP, INK, limitLine, line } from "./charts.js";
import { fill, h, key } from "./dom.js";
import { DIAGNOSTICS, interval, measured, number, words } from "./format.js";
import { isoOf, timeText, zone } from "./times.js";

const SPANS = { "10 min": 600, "1 h": 3600, "8 h": 8 * 3600, "1 d": 86_400, "7 d": 7 * 86_400, "30 d": 30 * 86_400, "1 y": 365 * 86_400 };
const COLUMNS = ["time_us", "value", "frozen", "low", "high", "q", "q_limit", "t2", "t2_limit", "status", "outlier"];
const MOST_LAB_VALUES = 400;
const REACH_PX = 8;

/** One object a reading, with an empty one wherever a gap must break the line. */
function pointsOf(trend) {
  const breaks = new Set(trend.gaps.map((gap) => gap.after_us));
  return trend.time_us.flatMap((time, row) => {
    const point = Object.fromEntries(COLUMNS.map((name) => [name, trend[name][row]]));
    return [{ ...point, x: time / 1e6 }, ...(breaks.has(time) ? [{ x: (time + 1) / 1e6 }] : [])];
  });
}

/** `subject` is the stream with a property, a calibration or both. `onPick` gets a reading's time. */
export function trendPanel(subject, onPick) {
  let period = { span_s: Number(sessionStorage.getItem("span")) || SPANS["8 h"] };
  let [trend, points, labs, limits, picked, withLab] = [null, [], [], {}, null, false];
  const [bar, legend, readout] = [h("div.bar"), h("div"), h("p.readout")];
  const remark = h("p.readout");

  const under = (chart) => {
    for (const gap of trend?.gaps ?? []) chart.shade(gap.after_us / 1e6, gap.before_us / 1e6, GAP);
    points.forEach((point, row) => {
      const unusable = point.status && [point.value, point.q, point.t2].every((value) => value == null);
      if (unusable) chart.shade(point.x, points[row + 1]?.x ?? trend.to_us / 1e6, GAP);
    });
  };

  function chartOf(name, options, isAbnormal, more) {
    const over = (chart) => {
      points.forEach((point, row) => {
        if (point[name] == null) return;
        if (isAbnormal(point)) chart.dot(point.x, point[name], ALARM, 1.8);
        else if (points[row - 1]?.[name] == null && points[row + 1]?.[name] == null) chart.dot(point.x, point[name], INK);
      });
      more?.(chart);
      if (picked != null) chart.shade(picked / 1e6, picked / 1e6, INK);
    };
    const cursor = { y: false, points: { show: false }, sync: { key: "trend" }, drag: { setScale: false, dist: 6 } };
    const hooks = { setSelect: [zoom], setCursor: [({ cursor }) => describe(points[cursor.idx])] };
    const chart = new Chart({ ...options, zone, cursor, hooks, under, over });
    chart.element.classList.add("pickable");
    chart.plot.over.addEventListener("click", (event) => pick(nearest(chart.plot, name, event)));
    return chart;
  }

  const pastLimit = (name) => (point) => point[`${name}_limit`] != null && point[name] > point[`${name}_limit`];
  const offSpecification = ({ value }) => value > (limits.spec_high ?? Infinity) || value < (limits.spec_low ?? -Infinity);
  const charts = {
    value: chartOf(
      "value",
      { label: "Trend", height: 270, series: [edge(), edge(), dashedLine(), line(INK)], bands: [{ series: [1, 2], fill: BAND }] },
      (point) => point.outlier || offSpecification(point),
      (chart) => {
        for (const [kind, limit] of Object.entries(limits)) chart.level(limit, `${words(kind).slice(5)} ${limit}`);
        for (const lab of labs) chart.diamond(Date.parse(lab.reading ?? lab.sampled) / 1000, lab.value, INK, lab.held);
      },
    ),
    q: chartOf("q", { label: "Q", height: 84, labelled: false, series: [limitLine(), line(INK)] }, pastLimit("q")),
    t2: chartOf("t2", { label: "T²", height: 118, series: [limitLine(), line(INK)] }, pastLimit("t2")),
  };

  /** Height counts too, so that a spike of one reading can be hit. */
  function nearest(plot, name, event) {
    const box = plot.over.getBoundingClientRect();
    const distance = (point) => {
      const across = Math.abs(plot.valToPos(point.x, "x") - (event.clientX - box.left));
      const down = point[name] == null ? box.height : Math.abs(plot.valToPos(point[name], "y") - (event.clientY - box.top));
      return across > REACH_PX ? 1e6 + across : Math.hypot(across, down);
    };
    return points.filter((point) => point.status).sort((a, b) => distance(a) - distance(b))[0];
  }

  function pick(point) {
    if (!point) return;
    mark(point.time_us);
    onPick(isoOf(picked));
  }

  function mark(time) {
    picked = time;
    for (const { plot } of Object.values(charts)) plot.redraw(false);
  }

  function step(event) {
    const readings = points.filter((point) => point.status);
    if (event.key === "ArrowLeft") pick(readings.findLast((point) => point.time_us < (picked ?? Infinity)));
    if (event.key === "ArrowRight") pick(readings.find((point) => point.time_us > (picked ?? -Infinity)));
  }

  function zoom(plot) {
    const { left, width } = plot.select;
    if (width < REACH_PX) return;
    const [from, to] = [left, left + width].map((place) => plot.posToVal(place, "x") * 1e6);
    for (const chart of Object.values(charts)) chart.plot.setSelect({ width: 0, height: 0 }, false);
    choose({ span_s: Math.max((to - from) / 1e6, 1), to: isoOf(Math.round(to)) });
  }

  function move(halves) {
    if (trend) choose({ span_s: period.span_s, to: isoOf(Math.round(trend.to_us + (halves * period.span_s * 1e6) / 2)) });
  }

  function choose(wanted) {
    period = wanted;
    if (!wanted.to) sessionStorage.setItem("span", wanted.span_s);
    showBar();
    refresher.now();
  }

  function describe(point) {
    const prediction = point?.value != null && `${measured(point.value, point)} (${interval(point)}), frozen ${measured(point.frozen, point)}`;
    const parts = point?.status && [timeText(point.x * 1000), prediction, `Q ${number(point.q, 3)}`, `T² ${number(point.t2, 3)}`, words(point.status)];
    readout.textContent = parts ? parts.filter(Boolean).join(" · ") : "Click a point for its spectrum. Drag to zoom in.";
  }

  function showBar() {
    const spanButton = ([label, span_s]) =>
      h("button", { "aria-pressed": String(!period.to && period.span_s === span_s), onclick: () => choose({ span_s }) }, label);
    fill(
      bar,
      h("h2", `Trend of ${subject.property ?? subject.calibration}`, period.to && h("span.soft", " (paused)")),
      h("button", { "aria-label": "Earlier", onclick: () => move(-1) }, "‹"),
      Object.entries(SPANS).map(spanButton),
      h("button", { "aria-label": "Later", disabled: !period.to, onclick: () => move(1) }, "›"),
    );
  }

  async function load() {
    const found = await get("trend", { ...subject, ...period });
    const span = { from: isoOf(Math.max(found.from_us, 0)), to: isoOf(found.to_us), count: MOST_LAB_VALUES };
    return [found, withLab ? await get("lab", { ...subject, ...span }) : { values: [] }];
  }

  function show([found, lab]) {
    [trend, points] = [found, pointsOf(found)];
    labs = lab.values.filter(({ value }) => value != null);
    const column = (name) => points.map((point) => point[name] ?? null);
    const x = [trend.from_us / 1e6, trend.to_us / 1e6];
    const series = ["high", "low", "frozen", "value"].map(column);
    const [low, high] = extent([...series.flat(), ...labs.filter(({ held }) => !held).map(({ value }) => value)]);
    const near = Object.values(limits).filter((limit) => Math.max(low - limit, limit - high) < 0.7 * (high - low));
    charts.value.show([column("x"), ...series], x, near.length ? extent([low, high, ...near]) : [low, high]);
    for (const name of ["q", "t2"]) {
      const own = [column(`${name}_limit`), column(name)];
      charts[name].show([column("x"), ...own], x, [0, extent([0, ...own.flat()])[1]]);
    }
    fill(legend, key({
      solid: "Published", area: "95% interval", dashed: withLab && "Frozen", diamond: withLab && "Lab",
      hollow: labs.some(({ held }) => held) && "Lab, held back", dot: "Past a limit", gap: "No data",
    }));
    remark.textContent = [
      !points.length && "No readings in this period.",
      !trend.complete && "This long period is sampled, so a short excursion may not show. Zoom in to see every one.",
      lab.more && `Only the last ${MOST_LAB_VALUES} lab values are drawn.`,
    ].filter(Boolean).join(" ");
    remark.hidden = !remark.textContent;
  }

  const refresher = new Refresher(load, show, (message) => Object.assign(remark, { hidden: false, textContent: `The trend is out of date. ${message}` }));
  const titled = (name) => h("div", h("h3", DIAGNOSTICS[name], h("span.soft", name === "q" ? " (residual) and its limit" : " (leverage) and its limit")), charts[name].element);
  const plots = h("div", { tabindex: 0, onkeydown: step }, subject.property && [legend, charts.value.element], titled("q"), titled("t2"));
  showBar();
  describe();
  return {
    element: h("section", { "aria-label": "Trend" }, bar, remark, plots, readout),
    mark,
    refresh: () => refresher.now(),
    update(stream) {
      limits = stream.specifications[subject.property] ?? {};
      withLab = Boolean(stream.lab && subject.property);
      if (!period.to) refresher.when(stream.time, Math.min(Math.max(period.span_s / 30, 900), 60_000));
    },
    stop() {
      refresher.stop();
      for (const chart of Object.values(charts)) chart.destroy();
    },
  };
}
