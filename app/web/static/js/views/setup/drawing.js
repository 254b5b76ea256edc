// The region, the lip's direction and a known length, drawn in pixels of the camera's frame.

import { fill, svg } from "../../core/dom.js";

export const TOOLS = new Map([
  [
    "box",
    {
      label: "Box",
      advice: "Drag a box over clean froth, clear of the lip, the walls and the lamp's glare.",
    },
  ],
  [
    "polygon",
    { label: "Polygon", advice: "Click the region's corners in order. Clear starts again." },
  ],
  ["lip", { label: "Lip", advice: "Drag an arrow from the froth toward the lip." }],
  [
    "length",
    {
      label: "Length",
      advice:
        "Drag along something of known length at the level of the froth, and type that length.",
    },
  ],
]);

const SHORTEST_DRAG = 4;
const SHAPE_TOLERANCE = 0.01;

export class Drawing {
  tool = "box";
  size = null;
  /** {box: [x, y, width, height]} or {corners: [[x, y], ...]} */
  region = null;
  lip = null;
  lipDirection = null;
  length = null;
  scale = null;
  /** What the plant file has now, by its key. */
  settings = {};
  #start = null;
  #configured = null;

  constructor(onChange) {
    this.onChange = onChange;
    this.element = svg("svg.drawing", {
      preserveAspectRatio: "none",
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#drag(event),
      onpointerup: (event) => this.#drag(event),
      onlostpointercapture: () => (this.#start = null),
    });
  }

  /** Starts from what the plant file says, and again if that or the frame changes. */
  follow({ size, stream_size: stream, roi, lip_direction: direction, mm_per_pixel: scale }) {
    if (!stream) return;
    const keepsShape =
      size && Math.abs((stream[0] * size[1]) / (stream[1] * size[0]) - 1) <= SHAPE_TOLERANCE;
    const frame = keepsShape ? size : stream;
    const configured = JSON.stringify([frame, roi, direction, scale]);
    if (configured === this.#configured) return;
    this.#configured = configured;
    const region = roi && (Array.isArray(roi[0]) ? { corners: roi } : { box: roi });
    // A scale belongs to the frame that it was measured on.
    Object.assign(this, {
      settings: { roi, lip_direction: direction, mm_per_pixel: scale },
      size: frame,
      region,
      lip: null,
      lipDirection: direction,
      length: null,
      scale: keepsShape ? scale : null,
    });
    this.element.setAttribute("viewBox", `0 0 ${frame.join(" ")}`);
    this.#draw();
  }

  clear() {
    if (this.tool === "lip") this.lip = this.lipDirection = null;
    else if (this.tool === "length") this.length = this.scale = null;
    else this.region = null;
    if (this.size) this.#draw();
  }

  #point({ clientX, clientY }) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, at) => Math.min(Math.max(share, 0), 1) * this.size[at]);
  }

  #press(event) {
    if (!this.size || event.button) return;
    event.preventDefault(); // or the browser would select text, and then drag that
    if (this.tool === "polygon") {
      this.region = {
        corners: [...(this.region?.corners ?? []), this.#point(event).map(Math.round)],
      };
      this.#draw();
    } else {
      this.#start = this.#point(event);
      this.element.setPointerCapture(event.pointerId);
    }
  }

  #drag(event) {
    if (!this.#start) return;
    const ends = [this.#start, this.#point(event)];
    const [across, down] = [0, 1].map((at) => ends[1][at] - ends[0][at]);
    if (Math.hypot(across, down) < SHORTEST_DRAG) return;
    if (this.tool === "box") {
      const [[x0, y0], [x1, y1]] = ends.map((point) => point.map(Math.round));
      this.region = {
        box: [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)],
      };
    } else if (this.tool === "lip") {
      this.lip = ends;
      this.lipDirection = (Math.round((Math.atan2(down, across) * 180) / Math.PI) + 360) % 360;
    } else {
      this.length = { ends, pixels: Math.hypot(across, down) };
    }
    this.#draw();
  }

  get corners() {
    if (!this.region?.box) return this.region?.corners ?? [];
    const [x, y, width, height] = this.region.box;
    return [
      [x, y],
      [x + width, y],
      [x + width, y + height],
      [x, y + height],
    ];
  }

  #draw() {
    const [width, height] = this.size;
    const unit = width / 60;
    const trace = (points) => `M${points.map((point) => point.join(" ")).join("L")}`;
    const from = ([x, y], angle, distance) => [
      x + distance * Math.cos(angle),
      y + distance * Math.sin(angle),
    ];
    const stroke = (name, d) => [svg("path.halo", { d }), svg(`path.${name}`, { d })];
    const shapes = [];
    if (this.corners.length) {
      const outline = `${trace(this.corners)}Z`;
      if (this.corners.length > 2)
        shapes.push(svg("path.outside", { d: `M0 0H${width}V${height}H0Z${outline}` }));
      shapes.push(
        stroke("region", outline),
        this.corners.map(([cx, cy]) => svg("circle", { cx, cy, r: unit / 3 })),
      );
    }
    if (this.lipDirection != null) {
      const [angle, middle] = [(this.lipDirection * Math.PI) / 180, [width / 2, height / 2]];
      const [tail, tip] = this.lip ?? [middle, from(middle, angle, Math.min(width, height) / 4)];
      shapes.push(
        stroke(
          "lip",
          trace([tail, tip]) +
            trace([from(tip, angle + 2.7, 1.5 * unit), tip, from(tip, angle - 2.7, 1.5 * unit)]),
        ),
      );
    }
    if (this.length) {
      const [a, b] = this.length.ends;
      const normal = Math.atan2(b[1] - a[1], b[0] - a[0]) + Math.PI / 2;
      const stops = [a, b].map((end) =>
        trace([from(end, normal, unit / 2), from(end, normal, -unit / 2)]),
      );
      shapes.push(stroke("length", trace([a, b]) + stops.join("")));
    }
    fill(this.element, shapes);
    this.onChange();
  }
}
