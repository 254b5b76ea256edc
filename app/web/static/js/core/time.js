// Plant time. Instants are ms since 1970 UTC; a "wall" time is the plant's clock read as if UTC.

import { link } from "./link.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
let offsets;

/** Takes the service's `utc_offsets`, so that the browser's own idea of the zone plays no part. */
export function setZone(changes) {
  offsets = changes.map(({ from, offset_s }) => [Date.parse(from), offset_s * SECOND]).reverse();
}

export const instant = (time) => (typeof time === "string" ? Date.parse(time) : time);

export const iso = (time) => new Date(time).toISOString();

const offsetAt = (time) => (offsets.find(([from]) => from <= time) ?? offsets.at(-1))[1];

export const wallOf = (time) => instant(time) + offsetAt(instant(time));

/** When the plant's clock reads `wall`: never in a skipped hour, and twice in a doubled one. */
export function instantsOf(wall) {
  const candidates = new Set([wall - offsetAt(wall - DAY), wall - offsetAt(wall + DAY)]);
  return [...candidates].filter((time) => wallOf(time) === wall).sort((a, b) => a - b);
}

export const clock = (time, withSeconds = false) =>
  iso(wallOf(time)).slice(11, withSeconds ? 19 : 16);

export function day(time, withYear = false) {
  const date = new Date(wallOf(time));
  const year = withYear ? ` ${date.getUTCFullYear()}` : "";
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year}`;
}

/** "14 Mar 06:00", with the seconds if it has any, and the year if that is not obvious. */
export function stamp(time) {
  const at = instant(time);
  const isFar = Math.abs(link.now() - at) > 180 * DAY;
  return `${day(at, isFar)} ${clock(at, at % MINUTE >= SECOND)}`;
}

export function duration(ms) {
  const minutes = Math.floor(ms / MINUTE);
  if (ms < MINUTE) return `${Math.max(0, Math.floor(ms / SECOND))} s`;
  if (ms < HOUR) return `${minutes} min`;
  if (ms < 10 * HOUR && minutes % 60) return `${Math.floor(ms / HOUR)} h ${minutes % 60} min`;
  return ms < 2 * DAY ? `${Math.floor(ms / HOUR)} h` : `${Math.floor(ms / DAY)} d`;
}

/** "6", "630", "06:30", "6.30", "6h30" or "06:30:15" as ms after midnight, or else null. */
export function parseClock(text) {
  const found =
    text.match(/^(\d{1,2})(?:[:.,h ](\d\d)(?:[:.](\d\d))?)?h?$/) ?? text.match(/^(\d{1,2})(\d\d)$/);
  if (!found) return null;
  const [hours, minutes, seconds] = [1, 2, 3].map((group) => Number(found[group] ?? 0));
  if (hours > 23 || minutes > 59 || seconds > 59) return null;
  return hours * HOUR + minutes * MINUTE + seconds * SECOND;
}

const STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 60, 90, 180, 360].map((count) => count * DAY),
].sort((a, b) => a - b);

function wallTicks(first, last, step) {
  const walls = [];
  if (step < 30 * DAY) {
    for (let wall = Math.ceil(first / step) * step; wall <= last; wall += step) walls.push(wall);
  } else {
    const year = new Date(first).getUTCFullYear();
    for (let month = 0; Date.UTC(year, month) <= last; month += step / (30 * DAY)) {
      walls.push(Date.UTC(year, month));
    }
  }
  return walls;
}

/** About `most` round times of the plant's clock, on an axis that runs straight through a change. */
export function ticks(from, to, most) {
  const step = STEPS.find((each) => (to - from) / each <= most) ?? STEPS.at(-1);
  const margin = offsetAt(from) === offsetAt(to) ? 0 : HOUR;
  const label = (wall, time) => {
    if (step >= 30 * DAY) return day(time, true).slice(2);
    return wall % DAY ? clock(time, step < MINUTE) : day(time);
  };
  return wallTicks(wallOf(from) - margin, wallOf(to) + margin, step)
    .flatMap((wall) => instantsOf(wall).map((time) => ({ time, label: label(wall, time) })))
    .filter(({ time }) => from <= time && time <= to);
}
