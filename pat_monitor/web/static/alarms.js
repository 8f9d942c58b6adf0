// The list of alarms, with what an operator can do to each.

import { post } from "./api.js";
import { act, ask, choice, reason } from "./dialogs.js";
import { badge, button, fill, h, table } from "./dom.js";
import { count, words } from "./format.js";
import { timeText } from "./times.js";

const MOST_SHOWN = 50;
const SHELVES = [[3600, "1 hour"], [8 * 3600, "8 hours"], [86_400, "1 day"], [7 * 86_400, "1 week"], [30 * 86_400, "30 days"]];

export const streamLink = (name) => h("a", { href: `#${new URLSearchParams({ stream: name })}` }, name);

const identity = ({ stream, alarm, subject }) => ({ stream, alarm, subject });
const nameOf = ({ stream, alarm, subject }) => [stream, words(alarm), subject].filter(Boolean).join(" · ");

function acknowledge(alarms) {
  const what = alarms.length === 1 ? nameOf(alarms[0]) : count(alarms.length, "alarm");
  const submit = async () => {
    for (const alarm of alarms) await post("acknowledge", identity(alarm));
    return `Acknowledged ${what}`;
  };
  act({ title: `Acknowledge ${what}`, verb: "Acknowledge", submit });
}

function shelve(alarm) {
  ask({
    title: `Shelve ${nameOf(alarm)}`,
    text: "It calls for nobody until the time is up. It still counts in the stream's health.",
    fields: [choice("For", "seconds", SHELVES), reason(true)],
    verb: "Shelve",
    async submit({ seconds, why }) {
      await post("shelve", { ...identity(alarm), seconds: Number(seconds), why });
      return `Shelved ${nameOf(alarm)}`;
    },
  });
}

function unshelve(alarm) {
  const submit = () => post("unshelve", identity(alarm)).then(() => `Unshelved ${nameOf(alarm)}`);
  act({ title: `Unshelve ${nameOf(alarm)}`, verb: "Unshelve", submit });
}

function row(alarm, withStream) {
  const active = alarm.state === "active";
  return h(
    `tr.${alarm.acknowledged ? "" : "unseen"}`,
    h("td", active ? badge(alarm.level, alarm.level) : badge("", alarm.state)),
    withStream && h("td.name", alarm.stream ? streamLink(alarm.stream) : "(site)"),
    h("td", words(alarm.alarm), alarm.subject && h("span.soft", ` ${alarm.subject}`)),
    h("td", `${alarm.message.replace(/\.$/, "")}. `, h("span.soft", alarm.shelved_until ? `Shelved until ${timeText(alarm.shelved_until)}.` : active && alarm.advice)),
    h("td.since", timeText(alarm.since).split(" ").map((part) => [h("span.time", part), " "])),
    h(
      "td.buttons",
      !alarm.acknowledged && button("Acknowledge", () => acknowledge([alarm])),
      alarm.shelved_until ? button("Unshelve", () => unshelve(alarm)) : alarm.active && button("Shelve", () => shelve(alarm)),
    ),
  );
}

export function alarmPanel({ withStream }) {
  const element = h("section.wide", { "aria-label": "Alarms", hidden: true });
  let withSuppressed = false;

  function update(alarms) {
    const suppressed = alarms.filter((alarm) => alarm.state === "suppressed" && alarm.acknowledged);
    const hidden = new Set(withSuppressed ? [] : suppressed);
    const listed = alarms.filter((alarm) => !hidden.has(alarm));
    const shown = listed.slice(0, MOST_SHOWN);
    const unseen = shown.filter((alarm) => !alarm.acknowledged);
    const toggle = () => {
      withSuppressed = !withSuppressed;
      update(alarms);
    };
    const header = ["State", ...(withStream ? ["Stream"] : []), "Alarm", "What happened", "Since", ""];
    element.hidden = !alarms.length;
    fill(
      element,
      h(
        "div.bar",
        h("h2", "Alarms"),
        listed.length > MOST_SHOWN && h("span.soft", `The ${MOST_SHOWN} most urgent of ${listed.length}`),
        suppressed.length > 0 && button(`${withSuppressed ? "Hide" : "Show"} ${suppressed.length} suppressed`, toggle),
        unseen.length > 1 && button(`Acknowledge these ${unseen.length}`, () => acknowledge(unseen)),
      ),
      shown.length > 0 && h("div.scroll.short", table(header, shown.map((alarm) => row(alarm, withStream)))),
    );
  }
  return { element, update };
}
