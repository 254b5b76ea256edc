// Alarms that stand, their history, and every alarm that is set.

import { drawer, h } from "../core/dom.js";
import { capital, withUnit } from "../core/format.js";
import { SECOND, duration, stamp } from "../core/time.js";
import { alarmMark, alarmState } from "../widgets/alarm-line.js";
import { badge, button, empty, panel, table } from "../widgets/parts.js";

const KINDS = ["alarm_raised", "alarm_cleared", "alarm_acknowledged"];
const HISTORY = 200;

export function alarmsView({ scope, plant, alarms }) {
  const [standing, all, history, settings] = [
    h("div.scroll"),
    h("div"),
    h("div.scroll"),
    h("div.scroll"),
  ];
  const acknowledge = (label, items) =>
    button(label, () => scope.attempt(() => alarms.acknowledge(items)));
  const drawStanding = drawer(standing, (items) => {
    if (!items?.length) return empty(items ? "No alarm is active" : "Alarms are not known");
    return standingTable(items, (alarm) => plant.may("lab") && acknowledge("Acknowledge", [alarm]));
  });
  const drawAll = drawer(
    all,
    (items) =>
      items.length > 1 && plant.may("lab") && acknowledge(`Acknowledge all ${items.length}`, items),
  );
  const drawHistory = drawer(history, historyTable);
  const drawSettings = drawer(settings, (items) => settingsTable(plant, items));
  const refresh = scope.every(10_000, async () => {
    drawSettings(await scope.get("/alarms"));
    drawHistory((await scope.get("/events", { kind: KINDS, limit: HISTORY })).items);
  });
  let before;
  alarms.follow(scope, (items) => {
    drawStanding(items);
    drawAll(items?.filter((alarm) => alarm.needs_acknowledging) ?? []);
    if (before !== (before = JSON.stringify([items, alarms.unchecked]))) refresh();
  });
  return h(
    "div.alarms",
    panel("standing", "Standing alarms", all, standing),
    panel("history", "History", null, history),
    panel("limits", "Every alarm", h("span.quiet", "Limits are set in the plant file"), settings),
  );
}

function standingTable(items, offer) {
  const what = ({ message, reason, doubt }) => [
    h("b", message),
    h("p.hint", reason),
    doubt && h("p.hint", doubt),
  ];
  const acknowledged = (alarm) =>
    alarm.needs_acknowledging
      ? offer(alarm)
      : h("span.quiet", `${alarm.acknowledged_by}, ${stamp(alarm.acknowledged_at)}`);
  return table(
    [
      ["Priority", (alarm) => alarmMark(alarm)],
      ["Alarm", what, "text"],
      ["Raised", (alarm) => stamp(alarm.raised_at)],
      ["State", alarmState, "text"],
      ["", acknowledged, "actions"],
    ],
    items,
  );
}

function historyTable(events) {
  if (!events.length) return empty("No alarm has been raised yet");
  const change = ({ kind, who }) =>
    capital(kind.slice("alarm_".length)) + (kind === "alarm_acknowledged" ? ` by ${who}` : "");
  const what = ({ kind, detail }) => [
    detail.message,
    kind === "alarm_raised" && h("p.hint", detail.reason),
  ];
  return table(
    [
      ["When", ({ at }) => stamp(at)],
      ["Alarm", what, "text"],
      ["What", change, "text"],
    ],
    events,
  );
}

function settingsTable(plant, items) {
  if (!items.length) return empty("No alarm is set");
  const rule = ({ kind, subject, message, low, high, deadband, delay_s: delay }) => {
    const amount = (value) => withUnit(String(value), plant.unit(subject));
    const sides = [low != null && `below ${amount(low)}`, high != null && `above ${amount(high)}`];
    const what = kind === "limit" ? `${subject} ${sides.filter(Boolean).join(" or ")}` : message;
    return (
      what +
      (delay ? `, for ${delay < 120 ? `${delay} s` : duration(delay * SECOND)}` : "") +
      (deadband ? `, deadband ${deadband}` : "")
    );
  };
  const state = (alarm) => {
    if (alarm.active) return alarmMark(alarm, "Active");
    if (alarm.quiet) return h("span.quiet", { title: alarm.quiet }, "Quiet");
    return alarm.doubt
      ? h(
          "span",
          { title: alarm.doubt },
          badge("unknown", alarm.checked ? "Unsure" : "Not checked"),
        )
      : h("span.quiet", "Normal");
  };
  return table(
    [
      ["Tag", ({ id }) => h("code", id)],
      ["Raised when", rule, "text"],
      ["State", state, "present"],
    ],
    items,
  );
}
