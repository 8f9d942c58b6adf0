// Lab values: the control chart of their differences, the list, and entering one.

import { get, post, Refresher } from "./api.js";
import { ALARM, Chart, dashedLine, extent, INK, line } from "./charts.js";
import { ask, field, reason, timeField } from "./dialogs.js";
import { button, fill, h, key, table } from "./dom.js";
import { number, signed, words } from "./format.js";
import { enteredTime, timeText, zone } from "./times.js";

const HEADER = ["Sampled", ["Lab", "number"], ["Difference", "number"], "Outcome", "From", ""];

function outcomeOf({ withdrawn, held, moving }) {
  if (withdrawn) return "Withdrawn";
  return held ? `Held back: ${held}` : moving ? "Used, though the process was moving" : "Used";
}

export function labPanel(subject) {
  const { stream, property } = subject;
  let [unit, pairs, limit] = ["", [], null];
  const [list, remark] = [h("div.scroll.short"), h("p.readout")];
  const over = (chart) => {
    if (limit) [limit, -limit].forEach((level) => chart.level(level, `${level > 0 ? "+" : "−"}3σ`));
    for (const [x, difference] of pairs) chart.dot(x, difference, limit && Math.abs(difference) > limit ? ALARM : INK, 2.8);
  };
  const chart = new Chart({ label: "Lab control chart", height: 190, zone, series: [dashedLine(), line(INK, { width: 1 })], over });
  const chartPart = h("div", { hidden: true }, key({ solid: "Published − lab", dashed: "Frozen − lab" }), chart.element);

  // A text field: in a number field, some browsers drop a decimal comma without a word.
  const valueField = () => field(`Value${unit && `, in ${unit}`}`, "value", { required: true, inputmode: "decimal" });

  async function stored({ values: [entry] }) {
    if (!entry) return "That value was on record already.";
    const { values } = await get("lab", { ...subject, from: entry.sampled, to: entry.sampled }).catch(() => ({ values: [] }));
    return `Stored ${property} = ${entry.value} ${unit}, sampled ${timeText(entry.sampled)} (${zone}). ${values.map(outcomeOf)}`;
  }

  const add = () =>
    ask({
      title: `Lab value of ${property} for ${stream}`,
      fields: [timeField("Sample drawn at", "sampled", true), valueField(), field("Sample id (optional)", "sample_id")],
      verb: "Save",
      submit: async ({ sampled, value, sample_id }) =>
        stored(await post("lab/add", { stream, values: [{ property, sampled: enteredTime(sampled), value, sample_id }] })),
    });

  const correct = ({ sampled, value: old, sample_id }) =>
    ask({
      title: `Correct the ${property} value sampled ${timeText(sampled)}`,
      text: old != null && `It is on record as ${old}.`,
      fields: [valueField(), reason(true)],
      verb: "Save",
      submit: async ({ value, why }) => stored(await post("lab/correct", { stream, property, sampled, value, sample_id, why })),
    });

  const withdraw = ({ sampled }) =>
    ask({
      title: `Withdraw the ${property} value sampled ${timeText(sampled)}`,
      text: "The correction is learned again without it. It stays on record.",
      fields: [reason(true)],
      verb: "Withdraw",
      submit: ({ why }) => post("lab/withdraw", { stream, property, sampled, why }).then(() => "Withdrawn"),
    });

  const row = (entry) =>
    h(
      "tr",
      h("td.time", timeText(entry.sampled)),
      h("td.number", entry.text || number(entry.value, 7), entry.unit && entry.unit !== unit && ` ${entry.unit}`),
      h("td.number", entry.valid ? signed(entry.corrected - entry.value) : "–"),
      h("td", { title: entry.sample_id || null }, outcomeOf(entry)),
      h("td.soft.source", { title: entry.source }, entry.source),
      h("td.buttons", button("Correct", () => correct(entry)), !entry.withdrawn && button("Withdraw", () => withdraw(entry))),
    );

  function show({ values }) {
    pairs = values.filter(({ valid }) => valid).map((v) => [Date.parse(v.sampled) / 1000, v.corrected - v.value, v.frozen - v.value]);
    const [x, published, frozen] = [0, 1, 2].map((column) => pairs.map((pair) => pair[column]));
    const margin = Math.max((x.at(-1) - x[0]) / 20, 600);
    chartPart.hidden = !pairs.length;
    if (pairs.length) chart.show([x, frozen, published], [x[0] - margin, x.at(-1) + margin], extent([...published, ...frozen, 1.2 * limit, -1.2 * limit]));
    fill(list, values.length ? table(HEADER, [...values].reverse().map(row)) : h("p.soft", "None yet."));
  }

  const refresher = new Refresher(() => get("lab", subject), show, (message) => fill(list, h("p.soft", message)));
  return {
    element: h("section", { "aria-label": "Lab" }, h("div.bar", h("h2", "Lab values"), button("Enter a lab value", add)), chartPart, remark, list),
    refresh: () => refresher.now(),
    update(state, known) {
      const { control_limit, signals } = known.correction.validation.corrected;
      const moved = limit !== control_limit;
      [unit, limit] = [known.unit, control_limit];
      remark.textContent = `The last point breaks the chart's rules: ${signals.map(words).join(", ")}.`;
      remark.hidden = !signals.length;
      refresher.when(state.time, moved ? 0 : 3000);
    },
    stop() {
      refresher.stop();
      chart.destroy();
    },
  };
}
