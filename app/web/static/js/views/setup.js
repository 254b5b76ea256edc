// Draw on a camera's picture, and get the lines for the plant file.

import { download, path } from "../core/api.js";
import { h, setText } from "../core/dom.js";
import { button, empty, facts, field, panel, segments, subjectChoice } from "../widgets/parts.js";
import { LivePicture } from "../widgets/picture.js";
import { qualityParts } from "../widgets/readout.js";
import { Drawing, TOOLS } from "./setup/drawing.js";
import { linesFor } from "./setup/lines.js";

export function setupView({ scope, plant, subject }) {
  const camera = plant.cameras.includes(subject)
    ? subject
    : (plant.camerasOf(subject)[0] ?? plant.cameras[0]);
  const [canvas, lines] = camera
    ? cameraSetup(scope, plant, camera)
    : [h("div.panel", empty("This plant has no camera to set up."))];
  return h("div.setup", canvas, h("div.side", lines, connections(scope, plant)));
}

function cameraSetup(scope, plant, camera) {
  const picture = new LivePicture(scope, plant, camera, 1000);
  const [quality, advice, text, problem] = [
    qualityParts(),
    h("p.hint"),
    h("pre.lines", { tabindex: 0 }),
    h("p.problem", { role: "alert" }),
  ];
  const length = h("input", { inputmode: "decimal", autocomplete: "off", oninput: () => update() });
  const drawing = new Drawing(() => update());
  picture.element.append(drawing.element);

  function update() {
    const found = linesFor(camera, drawing, length.value);
    setText(text, found.text);
    setText(problem, found.problem);
    setText(copy, "Copy");
  }
  const use = (tool) => setText(advice, TOOLS.get((drawing.tool = tool)).advice);
  const tools = segments(
    "Tool",
    [...TOOLS].map(([tool, { label }]) => [tool, label]),
    "box",
    use,
  );
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(text);
    // The newer clipboard call is missing on plain HTTP, which plants mostly use.
    setText(copy, document.execCommand("copy") ? "Copied" : "Press Ctrl+C");
  });
  scope.current(
    1000,
    () => scope.get(path`/cameras/${camera}`),
    (state) => {
      picture.follow(state);
      quality.show(state);
      if (state) drawing.follow(state);
    },
  );
  use("box");
  update();
  return [
    h(
      "section.panel.canvas",
      { "aria-label": "Picture" },
      h(
        "header",
        h("div.row", subjectChoice("setup", plant.cameras, camera), quality.mark),
        h(
          "div.row",
          tools.element,
          button("Clear", () => drawing.clear()),
        ),
      ),
      advice,
      h("div.stage", picture.element),
      quality.reason,
    ),
    panel(
      "plant-file",
      "Lines for the plant file",
      copy,
      field("The known length, in mm", length),
      problem,
      text,
      h(
        "p.hint",
        "They replace the same keys in the plant file, and hold once the service is started again.",
      ),
    ),
  ];
}

function connections(scope, plant) {
  const tagList = button("Download the tag list", () =>
    scope.attempt(() => download("/tag-list", "tags.csv")),
  );
  return panel(
    "connections",
    "For the DCS",
    tagList,
    facts([
      ["OPC UA", h("code", plant.opcua)],
      ["Nodes", h("code", "ns=2;s=TAG")],
      ["Tags", plant.tags.length],
      ["Period", `${plant.period_s} s`],
      ["REST", h("a", { href: "docs" }, "API docs")],
      ["Gradecast", plant.version],
    ]),
  );
}
