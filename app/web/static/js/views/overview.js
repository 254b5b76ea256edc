// Everything at a glance, in tiles that fill the screen.

import { Sparkline } from "../charts/sparkline.js";
import {
  SPANS,
  loadChanges,
  loadGrade,
  loadSeries,
  refreshMs,
  usualSpan,
} from "../charts/series.js";
import { drawer, followSize, h, rem, setText } from "../core/dom.js";
import { link } from "../core/link.js";
import { groupOf } from "../core/plant.js";
import { alarmMark } from "../widgets/alarm-line.js";
import { empty } from "../widgets/parts.js";
import { LivePicture } from "../widgets/picture.js";
import { qualityParts, sensorReadout, tagValue } from "../widgets/readout.js";
import { stationReadout } from "./cell/station.js";

const SMALLEST_TILE = { width: 17, height: 11.5 }; // rem
const BEST_SHAPE = 1.6;
const TREND_POINTS = 500;
const FEATURES = [
  ["velocity", "Froth speed"],
  ["bubble_size", "Bubble size"],
  ["stability", "Stability"],
  ["loading", "Loading"],
];

export function overviewView({ scope, plant, alarms }) {
  const pictures = new Map();
  // A camera shows in the tile of the first sensor that uses it, or else in one of its own.
  const hosts = new Map();
  for (const id of plant.predictions) {
    const camera = plant.camerasOf(id).find((each) => ![...hosts.values()].includes(each));
    if (camera) hosts.set(id, camera);
  }
  const alone = plant.cameras.filter((camera) => ![...hosts.values()].includes(camera));
  const count = plant.predictions.length + alone.length + plant.stations.length;
  const view = {
    scope,
    plant,
    alarms,
    pictures,
    isAlone: count === 1,
    pace: Math.ceil(count / 6),
    limits: [],
  };
  const tiles = [
    ...plant.predictions.map((id) => sensorTile(view, id, hosts.get(id))),
    ...plant.stations.map((id) => stationTile(view, id)),
    ...alone.map((camera) => cameraTile(view, camera)),
  ];
  if (pictures.size) {
    scope.current(
      1500,
      () => scope.get("/cameras"),
      (states) => {
        const byId = new Map(states?.map((state) => [state.id, state]));
        for (const [camera, show] of pictures) show(byId.get(camera));
      },
    );
  }
  scope.every(600_000, async () => {
    view.limits = (await scope.get("/alarms")).filter((alarm) => alarm.kind === "limit");
  });
  const nothing = [
    "This plant has no sensor or camera yet. Add ",
    h("code", "[cameras.NAME]"),
    " or ",
    h("code", "[sensors.NAME]"),
    " to the plant file, and start the service again.",
  ];
  return [
    tiles.length ? wall(scope, tiles) : h("div.panel.whole", empty(nothing)),
    values(scope, plant),
  ];
}

/** Takes the number of columns that gives the largest tiles of a good shape. */
function wall(scope, tiles) {
  const grid = h("div.tiles", tiles);
  const element = h("div.wall", grid);
  followSize(scope, element, (width, height) => {
    const most = Math.min(
      tiles.length,
      Math.max(1, Math.floor(width / rem() / SMALLEST_TILE.width)),
    );
    const size = (columns) =>
      Math.min(width / columns, (BEST_SHAPE * height) / Math.ceil(tiles.length / columns));
    const choices = Array.from({ length: most }, (_, at) => at + 1);
    const columns = choices.reduce((best, each) => (size(each) > size(best) ? each : best));
    // No place stays empty: the first rows take a tile fewer.
    const rows = Math.ceil(tiles.length / columns);
    const fewer = Math.floor(tiles.length / rows);
    const wider = (rows - (tiles.length % rows)) * fewer;
    tiles.forEach((each, at) => (each.style.gridColumn = `span ${at < wider ? fewer + 1 : fewer}`));
    grid.style.gridTemplateColumns = `repeat(${fewer * (fewer + 1)}, minmax(0, 1fr))`;
    grid.style.gridAutoRows = `minmax(${SMALLEST_TILE.height}rem, 1fr)`;
  });
  return element;
}

function tile({ scope, alarms }, kind, id, about, { mark, reason, figures }, picture, lower) {
  const flag = h("span.flag");
  const draw = drawer(flag, (alarm) => alarm && alarmMark(alarm, alarm.message));
  const isOurs = ({ subject }) => about.includes(subject) || about.includes(groupOf(subject));
  alarms.follow(scope, (items) => draw(items?.find((alarm) => alarm.active && isOurs(alarm))));
  return h(
    `a.tile.${kind}`,
    { href: `#/cell/${id}`, "aria-label": id },
    h(
      `div.face${picture ? ".pictured" : ""}`,
      h("header", h("h2", { title: id }, id), mark, flag),
      figures,
      picture,
      reason,
      lower,
    ),
  );
}

function thumbnail({ scope, plant, pictures, pace }, camera, onState) {
  const picture = new LivePicture(scope, plant, camera, Math.min(pace, 5) * 1000);
  pictures.set(camera, (state) => {
    picture.follow(state);
    onState(state);
  });
  return picture.element;
}

function trendOf({ scope, plant, pace }, name, load) {
  const [line, span] = [new Sparkline(scope), usualSpan(plant)];
  line.element.title = `${name}, the last ${new Map(SPANS).get(span)}`;
  scope.every(Math.min(pace * refreshMs(plant), 60_000), async () => {
    const range = [link.now() - span, link.now()];
    const [values, changes] = await Promise.all([
      load(range, Math.max(Math.round(TREND_POINTS / pace), 100)),
      loadChanges(scope, plant, name, range),
    ]);
    line.show({ range, ...values, changes });
  });
  return line.element;
}

function sensorTile(view, id, camera) {
  const { scope, plant } = view;
  const trend = trendOf(view, id, async (range, points) => ({
    ...(await loadGrade(scope, plant, id, range, points)),
    limits: view.limits
      .filter(({ subject }) => subject === id)
      .flatMap(({ low, high }) => [low ?? [], high ?? []].flat()),
  }));
  const quality = qualityParts();
  // A small tile has no room for it in the caption.
  const cameraReason = h("p.reason.of-camera");
  const picture =
    camera &&
    thumbnail(view, camera, (state) => {
      quality.show(state);
      setText(cameraReason, state?.reason ?? "");
    });
  if (picture)
    picture.append(h("div.caption", h("span.name", camera), quality.mark, quality.reason));
  const froth = camera && view.isAlone && features(view, camera, FEATURES.length);
  return tile(view, "sensor", id, [id, camera], sensorReadout(scope, plant, id), picture, [
    cameraReason,
    froth,
    trend,
  ]);
}

function features({ scope, plant }, camera, count) {
  const item = ([name, label]) =>
    h("p", h("span.label", label), tagValue(scope, plant, plant.feature(camera, name)));
  return h("div.features", FEATURES.slice(0, count).map(item));
}

function cameraTile(view, camera) {
  const { scope, plant } = view;
  const quality = qualityParts();
  const speed = plant.feature(camera, "velocity");
  const figures = h("div.readout", features(view, camera, 2));
  const trend = trendOf(view, speed, async (range, points) => ({
    points: await loadSeries(scope, speed, range, points),
  }));
  return tile(
    view,
    "camera",
    camera,
    [camera],
    { ...quality, figures },
    thumbnail(view, camera, quality.show),
    trend,
  );
}

function stationTile(view, id) {
  const { shares, ...readout } = stationReadout(view.scope, id);
  return tile(view, "station", id, [id], readout, null, shares);
}

function values(scope, plant) {
  const names = [
    ...plant.derived,
    ...plant.named(({ kind }) => kind === "input" || kind === "lab"),
  ];
  const hasOneOwner = new Set(plant.derived.map(groupOf)).size === 1;
  const label = (name) => {
    if (plant.tag.get(name).kind === "lab") return `${name} · lab`;
    return hasOneOwner ? name.slice(name.indexOf(".") + 1) : name;
  };
  const item = (name) =>
    h(
      "p",
      { title: `${name}: ${plant.tag.get(name).description}` },
      h("span.label", label(name)),
      tagValue(scope, plant, name),
    );
  return (
    names.length > 0 && h("section.panel.values", { "aria-label": "Other values" }, names.map(item))
  );
}
