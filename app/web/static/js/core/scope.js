// Owns the timers, requests and listeners of one part of the page, and ends them together.

import { ApiError, call, queues } from "./api.js";
import { link } from "./link.js";

class Closed extends Error {}

/** Where a reading that the service refused is reported. */
export const troubles = { report() {} };

export class Scope {
  closed = false;
  #endings = [];

  onClose(ending) {
    if (this.closed) ending();
    else this.#endings.push(ending);
  }

  close() {
    this.closed = true;
    for (const ending of this.#endings.splice(0)) ending();
  }

  on(target, type, listener) {
    target.addEventListener(type, listener);
    this.onClose(() => target.removeEventListener(type, listener));
  }

  /** Calls `show(read)` now and each second. While the link is down, every value reads null. */
  tags(names, show) {
    this.onClose(link.watch(names));
    this.on(link, "readings", () => show(link.read));
    show(link.read);
  }

  get = (...request) => this.#read(queues.present, ...request);

  getPast = (...request) => this.#read(queues.past, ...request);

  async #read(inTurn, target, query, as) {
    const content = await inTurn(() => this.closed || call("GET", target, { query, as }));
    if (this.closed) throw new Closed();
    return content;
  }

  /** Runs `work` and reports a refusal. Resolves to whether it went through. */
  async attempt(work) {
    try {
      await work();
      return true;
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof Closed)) reportError(error);
      else if (!this.closed && link.state === "live") troubles.report(error.message);
      return false;
    }
  }

  /**
   * Runs `work` again and again while the link is live, never two at a time.
   * Returns a function that brings the next run forward.
   */
  every(ms, work) {
    let timer;
    let isRunning = false;
    let isWanted = false;
    const run = async () => {
      clearTimeout(timer);
      isWanted = isRunning;
      if (isRunning || this.closed || link.state !== "live") return;
      isRunning = true;
      const done = await this.attempt(work);
      isRunning = false;
      timer = setTimeout(run, isWanted ? 0 : done ? ms : Math.min(ms, 5000));
    };
    this.on(link, "back", run);
    this.onClose(() => clearTimeout(timer));
    timer = setTimeout(run);
    return run;
  }

  /** Like `every`, for what describes the present: `show(null)` takes it down when that is old. */
  current(ms, load, show, discard = () => {}) {
    let expiry;
    const blank = () => show(null);
    this.on(link, "gone", blank);
    this.onClose(() => clearTimeout(expiry));
    blank();
    return this.every(ms, async () => {
      const data = await load();
      if (link.state === "live" && !this.closed) {
        clearTimeout(expiry);
        expiry = setTimeout(blank, ms + 8000);
        show(data);
      }
      discard(data);
    });
  }
}
