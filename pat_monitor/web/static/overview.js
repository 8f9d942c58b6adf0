// Every stream on one page, those that need a person first.

import { alarmPanel, streamLink } from "./alarms.js";
import { badge, button, fill, h, table } from "./dom.js";
import { count, interval, measured, words } from "./format.js";
import { timeText } from "./times.js";

const FIRST_SHOWN = 100; // a browser takes long to lay out hundreds of rows each second
const HEADER = ["Stream", "Analyzer", "Property", ["Value", "number"], "", ["95% interval", "extra"], ["Last reading", "extra"], "Alarms"];

export const healthBadge = ({ health }) => h(`span.live.badge.${health}`, words(health));
export const doubt = (known) => known.value != null && !known.trusted && h("span.badge.warning", { title: known.reasons.map(words).join(", ") }, "not trusted");

function rows(stream, alarms) {
  return (stream.properties.length ? stream.properties : [{}]).map((known, place) =>
    h(
      place ? "tr.continued" : "tr",
      h("td.name", !place && streamLink(stream.name)),
      h("td", !place && healthBadge(stream)),
      h("td", known.name),
      h("td.number.strong", h("span.live", known.name && measured(known.value, known))),
      h("td", h("span.live", known.value != null && [known.unit, " ", doubt(known)])),
      h("td.soft.time.extra", h("span.live", known.name && interval(known))),
      h("td.soft.time.extra", !place && timeText(stream.last_reading)),
      h("td", !place && alarms.map((alarm) => badge(alarm.level, words(alarm.alarm)))),
    ),
  );
}

export function overview() {
  const alarms = alarmPanel({ withStream: true });
  const title = h("h2", "Streams");
  const list = h("div");
  const filter = h("input", { type: "search", placeholder: "Find a stream", "aria-label": "Find a stream", oninput: show });
  let status = { streams: [], alarms: [] };
  let most = FIRST_SHOWN;

  function showAll() {
    most = Infinity;
    show();
  }

  function show() {
    const active = new Map(status.streams.map(({ name }) => [name, []]));
    for (const alarm of status.alarms) if (alarm.state === "active") active.get(alarm.stream)?.push(alarm);
    const abnormal = ({ name, health }) => health !== "normal" || active.get(name).length > 0;
    const streams = status.streams
      .filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()))
      .sort((a, b) => abnormal(b) - abnormal(a));
    const total = status.streams.length;
    fill(title, count(total, "stream"), h("span.soft.live", `, ${total - status.streams.filter(abnormal).length} normal`));
    const shown = streams.slice(0, most).map((stream) => rows(stream, active.get(stream.name)));
    fill(list, table(HEADER, shown), streams.length > most && button(`Show all ${streams.length}`, showAll));
  }

  return {
    query: ["status"],
    elements: [alarms.element, h("section.wide", { "aria-label": "Streams" }, h("div.bar", title, filter), list)],
    update(answer) {
      status = answer;
      alarms.update(answer.alarms);
      show();
    },
    stop() {},
  };
}
