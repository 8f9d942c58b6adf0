// Asking an operator for what a change needs, and saying how it went.

import { get, session } from "./api.js";
import { button, h } from "./dom.js";
import { enteredTime, zone } from "./times.js";

let noticeTimer;

export function notice(text, failed = false) {
  const element = document.getElementById("notice");
  Object.assign(element, { textContent: text, hidden: false, className: failed ? "failed" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (element.hidden = true), 10_000);
}

export const outcome = (answer, done) =>
  answer.result === "done" ? done : "Noted, but not yet done: a second person must ask for the same within a day.";

export const field = (label, name, options = {}) => h("label", label, h("input", { name, autocomplete: "off", ...options }));
export const reason = (required) => field(required ? "Reason" : "Reason (optional)", "why", { required, maxlength: 1000 });
export const choice = (label, name, options) =>
  h("label", label, h("select", { name }, options.map(([value, text]) => h("option", { value }, text))));

/** It names its zone. The browser chooses the order of day and month, so the time is echoed too. */
export function timeField(label, name, required) {
  const echo = h("span.soft");
  const oninput = ({ target }) => {
    try {
      echo.textContent = `${enteredTime(target.value).slice(0, 19).replace("T", " ")} UTC`;
    } catch (error) {
      echo.textContent = target.value && error.message;
    }
  };
  const element = field(`${label}, in ${zone} time`, name, { type: "datetime-local", step: 1, required, oninput });
  element.append(echo);
  return element;
}

async function signIn(token) {
  session.token = token.trim();
  session.who = (await get("alarms").catch((error) => (error.status === 401 ? {} : Promise.reject(error)))).who;
  if (session.who) return;
  session.token = "";
  throw new Error("The monitor does not know that token. `pat-monitor token NAME` makes one.");
}

/** Show a form, with a field for the token if one is needed. `submit` returns what to tell the operator. */
export function ask({ title, text, fields = [], verb, submit }) {
  const token = field("Token", "token", { type: "password", required: true });
  const problem = h("p.abnormal", { role: "alert" });
  const confirm = h("button.main", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const values = Object.fromEntries(new FormData(event.target));
      if (values.token) await signIn(values.token);
      token.remove();
      notice(await submit(values));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message.replace(/^The request: ([\w.]+: )?/, "");
      if (error.status === 401) problem.before(token);
    } finally {
      confirm.disabled = false;
    }
  };
  const buttons = h("div.bar", button("Cancel", () => dialog.close()), confirm);
  const form = h("form", { onsubmit }, h("h2", title), text && h("p", text), fields, !session.who && token, problem, buttons);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** A change that needs no form, unless nobody is signed in. */
export function act(request) {
  if (!session.who) return ask(request);
  request.submit().then(notice, (error) => notice(error.message, true));
}
