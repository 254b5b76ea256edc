// Record a change, freeze, exclude and roll back, and the record of who did what.

import { byWhom } from "../../charts/markers.js";
import { call, path } from "../../core/api.js";
import { drawer, h } from "../../core/dom.js";
import { words } from "../../core/format.js";
import { stamp } from "../../core/time.js";
import { ask, reasonInput } from "../../widgets/actions.js";
import { changeButton, withdrawButton } from "../../widgets/changes.js";
import { badge, button, empty, field, panel, table } from "../../widgets/parts.js";
import { TimeField } from "../../widgets/time-field.js";

const KINDS = [
  "freeze",
  "unfreeze",
  "rollback",
  "exclude",
  "include",
  "amend",
  "void",
  "import",
  "configure",
  "clock",
  "withdraw",
];

const MOST_TAGS = 3;

function touched(tags) {
  const more = tags.length > MOST_TAGS ? ` and ${tags.length - MOST_TAGS} more` : "";
  return tags.slice(0, MOST_TAGS).join(", ") + more || "the whole plant";
}

/** It is listed at the time when it happened, which is where the trends mark it. */
const asEvent = (change) => ({ ...change, kind: "change", who: byWhom(change), detail: change });

const DEEDS = {
  freeze: () => "Froze learning",
  unfreeze: () => "Resumed learning",
  rollback: ({ to }) => `Rolled back to ${stamp(to)}`,
  exclude: ({ start, end }) => `Excluded ${stamp(start)} to ${stamp(end)}`,
  include: () => "Lifted an exclusion",
  void: ({ assay }) => `Voided assay ${assay}`,
  import: ({ file }) => `Imported ${file}`,
  configure: ({ model }) => `Set up as ${model}`,
  clock: () => "The clock went back",
  change: ({ tags }) => `Change to ${touched(tags)}`,
  withdraw: ({ tags }) => `Withdrew a change to ${touched(tags)}`,
  amend({ assay, was, now }) {
    if (now.voided === false) return `Restored assay ${assay}`;
    if ("value" in now) return `Amended assay ${assay} from ${was.value} to ${now.value}`;
    return now.confirmed
      ? `Confirmed assay ${assay}`
      : `Amended assay ${assay}: ${Object.keys(now).map(words).join(", ").toLowerCase()}`;
  },
};

export function decisions(scope, plant, id, changed) {
  const [state, tools, record] = [h("div.row"), h("div.row.tight"), h("div.scroll")];
  const mayDecide = plant.may();
  let exclusions = [];

  function decide(title, text, verb, send, times = {}) {
    const reason = reasonInput();
    const fields = Object.entries(times).map(([key, label]) => [key, new TimeField(label)]);
    const work = async () => {
      const given = fields.map(([key, each]) => [key, new Date(each.instant).toISOString()]);
      await call("POST", path`/sensors/${id}/${send}`, {
        body: { ...Object.fromEntries(given), reason: reason.value },
      });
      changed();
    };
    ask({
      title,
      text,
      verb,
      work,
      fields: [fields.map(([, each]) => each.element), field("Reason", reason)],
    });
  }

  const lift = (exclusion) =>
    ask({
      title: "Lift the exclusion",
      text: `The assays from ${stamp(exclusion.detail.start)} to ${stamp(exclusion.detail.end)} teach the model again.`,
      verb: "Lift",
      work: () => call("DELETE", path`/sensors/${id}/exclusions/${exclusion.id}`).then(changed),
    });

  const steering = (isFrozen) => [
    isFrozen
      ? button("Resume", () =>
          decide(
            `Resume ${id}`,
            "Members and weights learn from assays again.",
            "Resume",
            "unfreeze",
          ),
        )
      : button("Freeze", () =>
          decide(
            `Freeze ${id}`,
            "Members and weights stop learning. The correction still follows the lab.",
            "Freeze",
            "freeze",
          ),
        ),
    button("Exclude", () =>
      decide(
        "Exclude a span",
        "Assays sampled in it teach the model nothing. What was published stays.",
        "Exclude",
        "exclusions",
        { from: "From", to: "To" },
      ),
    ),
    button("Roll back", () =>
      decide(
        `Roll back ${id}`,
        "The model returns to the members and weights that it had then, and stays frozen.",
        "Roll back",
        "rollback",
        { to: "To" },
      ),
    ),
  ];
  const drawTools = drawer(tools, (isFrozen) => [
    changeButton(plant, plant.camerasOf(id)[0], changed),
    mayDecide && steering(isFrozen),
  ]);
  const drawState = drawer(state, (isFrozen, isRebuilding, fitted, problem) => [
    isFrozen ? badge("uncertain", "Frozen") : badge("good", "Learning"),
    h(
      "span.quiet",
      isRebuilding ? "Being rebuilt" : fitted ? `Last fitted ${stamp(fitted)}` : "Not fitted yet",
    ),
    problem && badge("uncertain", `The last fit failed: ${problem}`),
  ]);
  const drawRecord = drawer(record, (events, standing) => {
    const deed = ({ kind, detail }) => [
      DEEDS[kind](detail),
      detail.reason && h("span.quiet", ` · ${detail.reason}`),
    ];
    const undo = (event) =>
      event.kind === "change"
        ? withdrawButton(plant, event.detail, changed)
        : mayDecide && standing.includes(event.id) && button("Lift", () => lift(event));
    if (!events.length) return empty("Nothing is on record");
    return table(
      [
        ["When", ({ at }) => stamp(at)],
        ["Who", ({ who }) => who],
        ["What", deed, "text"],
        ["", undo, "actions"],
      ],
      events,
    );
  });
  const refresh = scope.every(60_000, async () => {
    const [{ items }, changes] = await Promise.all([
      scope.get("/events", { subject: id, kind: KINDS }),
      scope.get("/changes", { tag: id }),
    ]);
    // An exclusion that stands is listed however old it is, so that it can be lifted.
    const older = exclusions.filter((each) => !items.some((item) => item.id === each.id));
    const newestFirst = (a, b) => Date.parse(b.at) - Date.parse(a.at) || b.id - a.id;
    drawRecord(
      [...items, ...older, ...changes.items.map(asEvent)].sort(newestFirst),
      exclusions.map((each) => each.id),
    );
  });
  return {
    element: panel("decisions", "Decisions", tools, state, record),
    show(sensor) {
      exclusions = sensor.exclusions ?? [];
      drawTools(sensor.frozen);
      drawState(sensor.frozen, sensor.rebuilding, sensor.fitted_at, sensor.fit_problem);
      refresh();
    },
  };
}
