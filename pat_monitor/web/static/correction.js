// Change control: the correction in force, what waits for approval, and the way back.

import { get, post, Refresher } from "./api.js";
import { ask, choice, outcome, reason, timeField } from "./dialogs.js";
import { badge, button, fill, h, table } from "./dom.js";
import { count, measured, number, signed } from "./format.js";
import { enteredTime, timeText } from "./times.js";

const KINDS = { corrected: "Published", proposed: "Proposed", frozen: "Frozen" };

export function approve(stream, proposal, title, text) {
  const submit = async ({ why }) => outcome(await post("approve", { stream, proposal, why }), "Approved");
  ask({ title, text, fields: [reason(false)], verb: "Approve", submit });
}

function effectOf(known) {
  const { proposed_value } = known.correction;
  if (proposed_value == null) return "Its effect is shown when there is a fresh reading.";
  const [from, to] = [known.value, proposed_value].map((value) => measured(value, known));
  return `It would move the present value from ${from} to ${to} ${known.unit}`.trim() + ".";
}

function agreement(validation) {
  const figures = ["Pairs", "Bias", "SEP", "RMSEP"].map((title) => [title, "number"]);
  const rows = Object.entries(KINDS).filter(([kind]) => validation[kind]?.n).map(([kind, title]) => {
    const { n, bias, sep, rmsep, probation } = validation[kind];
    const cells = [n, signed(bias), number(sep, 3), number(rmsep, 3)].map((text) => h("td.number", text));
    return h("tr", h("td", title), cells, h("td", probation === "failed" && kind === "corrected" ? badge("warning", probation) : probation));
  });
  return rows.length > 0 && table(["Against the lab", ...figures, "Probation"], rows);
}

export function correctionPanel(subject) {
  const { stream, property, calibration } = subject;
  const [state, history] = [h("div"), h("div.scroll.short")];
  let [revisions, inForce] = [[], 0];

  const reset = () =>
    ask({
      title: `Reset the correction of ${stream}`,
      text: "It starts afresh from the lab values drawn after the reset, as after cleaning the probe. Leave the time empty for now.",
      fields: [choice("Of", "which", [["all", "every property"], ["one", property]]), timeField("As of", "at", false), reason(true)],
      verb: "Reset",
      async submit({ which, at, why }) {
        const body = { stream, property: which === "one" ? property : null, at: at ? enteredTime(at) : null, why };
        return outcome(await post("reset", body), "Reset");
      },
    });

  const rollBack = (revision) =>
    ask({
      title: `Roll ${property} back to revision ${revision}`,
      text: "The lab values that came after that revision are set aside.",
      fields: [reason(true)],
      verb: "Roll back",
      submit: async ({ why }) => outcome(await post("rollback", { stream, property, calibration, revision, why }), "Rolled back"),
    });

  function showHistory() {
    const none = { revision: 0, shift: 0, who: "", why: "no correction" };
    const rows = (revisions.at(-1)?.revision === 1 ? [...revisions, none] : revisions).map(({ revision, time, shift, who, why }) =>
      h(
        "tr",
        h("td", revision),
        h("td.time", timeText(time)),
        h("td.number", signed(shift)),
        h("td.soft.source", { title: why }, who || why),
        h("td.buttons", revision < inForce ? button("Roll back", () => rollBack(revision)) : "in force"),
      ),
    );
    fill(history, rows.length > 0 && table(["Revision", "Made", ["Shift", "number"], "By", ""], rows));
  }

  function show(answer) {
    revisions = answer.revisions;
    inForce = Math.max(inForce, revisions[0]?.revision ?? 0);
    showHistory();
  }

  const refresher = new Refresher(() => get("revisions", { ...subject, count: 50 }), show, (message) => fill(history, h("p.soft", message)));
  return {
    element: h("section", { "aria-label": "Correction" }, h("div.bar", h("h2", "Correction"), button("Reset", reset)), state, history),
    update(_, known, { id }) {
      const { mode, revision, pairs, held, step, proposal, proposed_value, validation } = known.correction;
      const stepped = !held && step && `The correction has followed a step of ${signed(step)} that left no trace in the readings. `;
      const effect = stepped ? "Approve it if the lab values are known to be right. The value is then trusted again." : effectOf(known);
      const review = () => approve(stream, proposal, `Approve the correction of ${property}`, effect);
      fill(
        state,
        h(
          "p",
          `Mode ${mode}, revision ${revision}, learned from ${count(pairs, "lab value")}. `,
          h("span.live", known.value != null && revision > 0 && `It adds ${signed(known.value - known.frozen)} now. `),
          h("span.live", mode === "shadow" && proposed_value != null && effectOf(known)),
        ),
        h(
          "div.callout",
          { hidden: !held && !proposal },
          h("p", held ? `The correction is held: ${held}. ` : stepped || "A new correction waits for approval. ", proposal && h("span.live", effect)),
          proposal && button("Approve", review, "main"),
        ),
        agreement(validation),
      );
      inForce = revision;
      showHistory();
      refresher.when(`${id} ${revision}`, 0);
    },
    stop: () => refresher.stop(),
  };
}
