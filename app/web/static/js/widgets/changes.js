// Recording a change, such as a cleaned window or a new ore, and taking one back.

import { call, path } from "../core/api.js";
import { fill, h, setText } from "../core/dom.js";
import { iso, stamp } from "../core/time.js";
import { ask } from "./actions.js";
import { button, field, select } from "./parts.js";
import { TimeField } from "./time-field.js";

const WHOLE_PLANT = "The whole plant"; // no id has a space
const OTHER = "Something else";
const LONGEST_REASON = 200;

/** For each kind of change, what it may touch, and a hint at that. */
function kindsOf(plant) {
  const instruments = [...plant.named(({ kind }) => kind === "input"), ...plant.assayed];
  const kinds = [
    ["Window cleaned", plant.cameras, "Every feature of that camera is touched."],
    ["Camera moved", plant.cameras, "Every feature of that camera is touched. Check its region."],
    ["Instrument recalibrated", instruments, "Choose an assayed tag for a change at the lab."],
    ["New ore", [WHOLE_PLANT, ...plant.sensors], "Choose a sensor if no other sees that ore."],
    [OTHER, [WHOLE_PLANT, ...plant.cameras, ...instruments], "Say what changed."],
  ];
  const possible = kinds.filter(([, choices]) => choices.length);
  return new Map(possible.map(([name, choices, hint]) => [name, { choices, hint }]));
}

/** `camera` is the one in view, if any. False for a role that may not record. */
export const changeButton = (plant, camera, recorded) =>
  plant.may("lab") && button("Record a change", () => askForChange(plant, camera, recorded));

function askForChange(plant, camera, recorded) {
  const kinds = kindsOf(plant);
  const [touches, hint] = [h("div"), h("p.hint")];
  const details = h("input", { autocomplete: "off" });
  const detailsField = field("", details);
  const time = new TimeField("When");
  time.type("now");
  let touched;

  function offer(name) {
    const { choices } = kinds.get(name);
    // Among several instruments there is no default, since the wrong one would go unnoticed.
    const meant =
      choices.length === 1 ? choices[0] : [WHOLE_PLANT, camera].find((id) => choices.includes(id));
    const options = meant ? choices : [["", "Choose"], ...choices];
    touched = select(options, meant, undefined, { required: true });
    fill(touches, field("What it touches", touched));
    setText(hint, kinds.get(name).hint);
    details.required = name === OTHER;
    details.maxLength = LONGEST_REASON - `${name}: `.length;
    setText(detailsField.firstChild, details.required ? "Details" : "Details, if any");
  }

  const kind = select([...kinds.keys()], undefined, offer);
  offer(kind.value);
  ask({
    title: "Record a change",
    text: "Sensors that rest on what it touches turn uncertain, until the next assays bear them out.",
    verb: "Record",
    fields: [
      field("What changed", kind),
      h("div.field", touches, hint),
      detailsField,
      time.element,
    ],
    async work() {
      const parts = [kind.value !== OTHER && kind.value, details.value.trim()];
      const at = iso(time.instant);
      const body = {
        reason: parts.filter(Boolean).join(": "),
        ...(touched.value !== WHOLE_PLANT && { tags: [touched.value] }),
        ...(!time.isNow && { at }),
      };
      await call("POST", "/changes", { body });
      recorded();
    },
  });
}

export const withdrawButton = (plant, change, withdrawn) =>
  plant.may("lab") &&
  change.source === "person" &&
  button("Withdraw", () =>
    ask({
      title: `Withdraw the change of ${stamp(change.at)}`,
      text: `Every sensor is replayed as if “${change.reason}” had never been recorded.`,
      verb: "Withdraw",
      work: () => call("DELETE", path`/changes/${change.id}`).then(withdrawn),
    }),
  );
