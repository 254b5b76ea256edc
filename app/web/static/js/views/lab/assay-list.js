// The assays on record, with those that await a decision above them.

import { call, download, path } from "../../core/api.js";
import { drawer, fill, h } from "../../core/dom.js";
import { fixed, result, withUnit } from "../../core/format.js";
import { iso, stamp } from "../../core/time.js";
import { ask, reasonInput } from "../../widgets/actions.js";
import { icon } from "../../widgets/icons.js";
import { assayStatus, button, empty, field, panel, select, table } from "../../widgets/parts.js";
import { TimeField } from "../../widgets/time-field.js";
import { receiptOf, sampleInput, valueInput } from "./entry.js";

const PAGE = 50;

export function assayList(scope, plant) {
  const [held, list, pager, receipt] = [
    h("div.held"),
    h("div.scroll"),
    h("div.row.tight"),
    h("div.receipt", { role: "status" }),
  ];
  const query = { tag: "", offset: 0, limit: PAGE };
  const turnTo = (changes) => {
    Object.assign(query, changes);
    refresh();
  };
  const changed = (assay) => {
    fill(receipt, receiptOf(plant, assay));
    refresh();
  };
  const rows = (assays) => assayTable(plant, assays, changed);
  const drawHeld = drawer(
    held,
    (assays) =>
      assays.length > 0 &&
      panel(
        "outliers",
        "Held as outliers",
        h("span.quiet", "Unless someone decides, the next assay does."),
        rows(assays),
      ),
  );
  const drawList = drawer(list, (assays) => (assays.length ? rows(assays) : empty("No assay yet")));
  const drawPager = drawer(
    pager,
    (offset, total) =>
      total > PAGE && [
        h("span.quiet", `${offset + 1}–${Math.min(offset + PAGE, total)} of ${total}`),
        button(icon("earlier"), () => turnTo({ offset: offset - PAGE }), {
          class: "plain",
          "aria-label": "Newer",
          disabled: !offset,
        }),
        button(icon("later"), () => turnTo({ offset: offset + PAGE }), {
          class: "plain",
          "aria-label": "Older",
          disabled: offset + PAGE >= total,
        }),
      ],
  );
  const refresh = scope.every(5000, async () => {
    const { offset } = query;
    const [page, outliers] = await Promise.all([
      scope.get("/assays", { ...query }),
      scope.get("/assays", { status: "held", limit: PAGE }),
    ]);
    drawHeld(outliers.items);
    drawList(page.items);
    drawPager(offset, page.total);
  });
  const tools = h(
    "div.row",
    pager,
    select([["", "All tags"], ...plant.assayed], "", (tag) => turnTo({ tag, offset: 0 }), {
      "aria-label": "Show only",
    }),
    button("Download", () =>
      scope.attempt(() => download("/assays/export", "assays.csv", { tag: query.tag })),
    ),
  );
  return {
    refresh,
    element: h("div.record", held, panel("assays", "Assays", tools, receipt, list)),
  };
}

function assayTable(plant, assays, changed) {
  const value = (assay) =>
    h(assay.status === "voided" ? "s" : "b", withUnit(result(assay), plant.unit(assay.tag)));
  const sampled = ({ sampled_from: from, sampled_at: at }) =>
    from ? `${stamp(from)} to ${stamp(at)}` : stamp(at);
  const isPlain = ({ status }) => status === "used" || status === "recorded";
  const status = (assay) =>
    h(
      "span",
      { title: assay.reason },
      assayStatus(assay.status),
      !isPlain(assay) && h("p.hint", assay.reason),
    );
  return table(
    [
      ["No.", ({ id }) => h("span.quiet", id), "number optional"],
      ["Sampled", sampled],
      ["Tag", ({ tag }) => tag],
      ["Value", value, "number"],
      ["Estimate", ({ predicted }) => fixed(predicted), "number"],
      ["Sample", ({ sample_id }) => sample_id, "text sample"],
      ["Status", status, "text"],
      ["By", ({ entered_by }) => h("span.quiet", entered_by), "optional"],
      plant.may("lab") && ["", (assay) => actionsOn(plant, assay, changed), "actions"],
    ],
    assays,
  );
}

function actionsOn(plant, assay, changed) {
  const offer = (verb, text, changes, inputs = () => []) =>
    button(verb, () => {
      const reason = reasonInput();
      const fields = inputs();
      const work = async () => {
        const body = { ...changes(...fields.map(([, control]) => control)), reason: reason.value };
        changed(await call("PATCH", path`/assays/${assay.id}`, { body }));
      };
      const title = `${verb} ${assay.tag} ${result(assay)} of ${stamp(assay.sampled_at)}`;
      ask({
        title,
        text,
        verb,
        work,
        fields: [fields.map(([element]) => element), field("Reason", reason)],
      });
    });
  if (assay.status === "voided")
    return offer("Restore", "The model learns from it again.", () => ({ voided: false }));

  const typed = `${assay.qualifier ?? ""}${assay.value}`.replace(".", plant.decimal ?? ".");
  const amendable = () => {
    const [value, sample] = [valueInput(typed), sampleInput(assay.sample_id ?? "")];
    const time = new TimeField("Sampled at", Date.parse(assay.sampled_at));
    return [
      [field("Value", value), value],
      [time.element, time],
      [field("Sample id", sample), sample],
    ];
  };
  const amended = (value, time, sample) => ({
    ...(value.value !== typed && { value: value.value }),
    ...(time.isChanged && { sampled_at: iso(time.instant) }),
    sample_id: sample.value,
  });
  return [
    ["held", "rejected"].includes(assay.status) &&
      offer("Confirm", "You vouch for this result, and the model learns from it.", () => ({
        confirmed: true,
      })),
    offer(
      "Amend",
      "The model is replayed as if it had always been so. The old result stays on record.",
      amended,
      amendable,
    ),
    offer(
      "Void",
      "The model is replayed without it. It stays on record, and can be restored.",
      () => ({ voided: true }),
    ),
  ];
}
