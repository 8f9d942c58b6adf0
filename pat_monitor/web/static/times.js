// Every time is shown and entered in one zone, which the header names.

export const LOCAL = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const zone = localStorage.getItem("zone") === "UTC" ? "UTC" : LOCAL;

// Swedish writes dates as ISO 8601 does.
const spelling = new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" });

/** From ISO 8601, or from milliseconds. */
export const timeText = (time) => (time == null ? "–" : spelling.format(new Date(time)));

export function isoOf(microseconds) {
  const seconds = Math.floor(microseconds / 1e6);
  const fraction = String(Math.round(microseconds - seconds * 1e6)).padStart(6, "0");
  return new Date(seconds * 1000).toISOString().replace(".000Z", `.${fraction}Z`);
}

/** The moment that a datetime-local field means. */
export function enteredTime(text) {
  const time = new Date(zone === "UTC" ? `${text}Z` : text).getTime();
  const reads = (minutes) => timeText(time + minutes * 60_000).startsWith(text.replace("T", " "));
  if (Number.isNaN(time)) throw new Error("Enter a date and a time.");
  if (!reads(0) || [30, 60, 120].some(reads)) {
    throw new Error(`The clocks of ${zone} change around that time. Choose UTC at the top, and enter it in UTC.`);
  }
  return new Date(time).toISOString();
}
