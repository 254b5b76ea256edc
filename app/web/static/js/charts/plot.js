// A Plotly chart in the page's colours. Plotly is loaded when the first one is drawn.

import { ApiError } from "../core/api.js";
import { followSize, h, rem } from "../core/dom.js";
import { colour, theme } from "../core/theme.js";

const CONFIG = { displayModeBar: false, showTips: false, showAxisRangeEntryBoxes: false };
let loading = null;

function loadPlotly() {
  return (loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      script.remove();
      reject(new ApiError(0, "The charts could not be loaded."));
    };
    const script = h("script", { src: "static/plotly.js", onload, onerror });
    document.head.append(script);
  }));
}

/** Plotly reads tags in its labels. */
export const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const axis = (settings) => ({
  gridcolor: colour("grid"),
  zeroline: false,
  automargin: true,
  ticklabelstandoff: 6,
  ...settings,
});

export class Plot {
  #graph = h("div.graph");
  element = h("div.plot", this.#graph);
  #scope;
  #listeners;
  #size = null;
  #figure = null;
  #isHeld = false;
  #isBehind = false;

  /** `listeners` are by the name of Plotly's event. */
  constructor(scope, listeners = {}) {
    this.#scope = scope;
    this.#listeners = Object.entries(listeners);
    const redraw = () => this.#figure && scope.attempt(() => this.show(this.#figure));
    followSize(scope, this.element, (width, height) => {
      this.#size = { width, height };
      redraw();
    });
    scope.on(theme, "change", redraw);
    // Drawing anew would break off a drag.
    scope.on(this.element, "pointerdown", (event) => (this.#isHeld = event.button === 0));
    // A menu swallows the release. Plotly gets to finish its own handling first.
    const release = () => {
      this.#isHeld = false;
      setTimeout(() => this.#isBehind && redraw());
    };
    for (const type of ["pointerup", "pointercancel", "contextmenu"])
      scope.on(window, type, release);
    scope.onClose(() => window.Plotly?.purge(this.#graph));
  }

  /** `figure({width, height})` gives {data, layout}, and is called again for a new size or theme. */
  async show(figure) {
    this.#figure = figure;
    await loadPlotly();
    this.#isBehind = this.#isHeld;
    if (!this.#size || this.#isHeld || this.#scope.closed) return;
    const { data, layout, config } = this.#figure(this.#size);
    const font = { family: getComputedStyle(document.body).fontFamily, size: 0.8 * rem() };
    const common = {
      ...this.#size,
      font: { ...font, color: colour("quiet") },
      hoverlabel: {
        font: { ...font, color: colour("panel") },
        bgcolor: colour("ink"),
        bordercolor: colour("ink"),
      },
      margin: { l: 10, r: 10, t: 10, b: 10 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
    };
    const drawn = Plotly.react(
      this.#graph,
      data,
      { ...common, ...layout },
      { ...CONFIG, ...config },
    );
    for (const [name, listener] of this.#listeners.splice(0)) this.#graph.on(name, listener);
    await drawn;
  }
}
