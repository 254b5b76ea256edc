// A drawing as lines of the plant file. What the service would refuse is left out, and explained.

const SMALLEST_SIDE = 32;

function regionProblem({ corners, size }) {
  if (corners.length < 3) return "A polygon needs three corners or more.";
  const area =
    corners.reduce(
      (sum, [x, y], at) => sum + x * corners.at(at - 1)[1] - y * corners.at(at - 1)[0],
      0,
    ) / 2;
  const along = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
  if (along.some((values, axis) => Math.max(...values) > size[axis]))
    return "The region reaches outside the picture.";
  if (
    Math.abs(area) < SMALLEST_SIDE ** 2 ||
    along.some((values) => Math.max(...values) - Math.min(...values) < SMALLEST_SIDE)
  ) {
    return `The region must be at least ${SMALLEST_SIDE} pixels each way, with its corners in order.`;
  }
  return "";
}

function scaleOf({ length, scale }, typed) {
  if (!length) return { scale, problem: typed ? "Draw that length with the Length tool." : "" };
  const text = typed.trim().replace(/\s*mm$/i, "");
  if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(text)) {
    return { problem: `${text} could mean thousands. Leave the mark out, or give fewer decimals.` };
  }
  const millimetres = /^\d*[.,]?\d+$/.test(text) ? Number(text.replace(",", ".")) : 0;
  if (!millimetres) return { problem: "Type the length that you drew, as a number of mm." };
  return { scale: Number((millimetres / length.pixels).toPrecision(4)), problem: "" };
}

export function linesFor(camera, drawing, typedLength) {
  const { size, region, lipDirection } = drawing;
  if (!size) return { text: "# Waiting for a picture", problem: "" };
  const list = (values) => JSON.stringify(values).replaceAll(",", ", ");
  const problem = region ? regionProblem(drawing) : "";
  const length = scaleOf(drawing, typedLength);
  const values = {
    frame_size: list(size),
    roi: region && !problem ? list(region.box ?? region.corners) : null,
    lip_direction: lipDirection,
    mm_per_pixel: length.scale,
  };
  // A key that was merely left out would stay in force, though it no longer fits.
  const lines = Object.entries(values).map(([key, value]) =>
    value != null ? `${key} = ${value}` : drawing.settings[key] != null && `# Remove ${key}`,
  );
  const heading = `# Under [cameras.${camera}]`;
  return {
    text: [heading, ...lines.filter(Boolean)].join("\n"),
    problem: problem || length.problem,
  };
}
