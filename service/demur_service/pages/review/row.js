import { element } from "../shared/dom.js";
import { blobOf, cellsOf, valueIn } from "../shared/instance.js";
import { Pixels } from "../shared/pixels.js";
import { waveform } from "../shared/waveform.js";
import { counted, inFull, muted, named, rounded, whole } from "../shared/words.js";

const ALL_CELLS_UP_TO = 30;
const FURTHEST_CELLS = 8;
const LONGEST_SIDE = 1600;

/** A stored instance, each view laid out for its kind. `readings` says how the model read its cells. */
export function showRow({ instance, readings, version: { views } }) {
  if (!instance || !readings) return muted("This row's inputs weren't kept. Look it up by its _id.");
  const sections = views.map((view) => {
    const value = valueIn(instance, view.name);
    const body = value === null ? [muted("Missing.")] : { table, image, text, signal }[view.kind](view, value, readings[view.name]);
    return element("section", {}, element("h3", { hidden: views.length === 1 }, named(view.name)), ...body);
  });
  const picture = Pixels.of(views)?.draw((view, index) => readings[view]?.[index].value);
  if (!picture) return element("div", { className: "views" }, ...sections);
  const isPixels = (view) => view.kind === "table" && view.columns.every(Pixels.isPixel);
  const [folded, open] = [true, false].map((wanted) => sections.filter((_, index) => isPixels(views[index]) === wanted));
  const cells = element("details", { hidden: !folded.length }, element("summary", {}, "Its pixels, as numbers"), ...folded);
  return element("div", { className: "views" }, picture, ...open, cells);
}

function table(view, value, readings) {
  const cells = cellsOf(view, value).map((given, index) => placed(view.columns[index], given, readings[index]));
  const asTable = (some) => element("table", { className: "cells" }, element("tbody", {}, ...some.map(cellRow)));
  if (cells.length <= ALL_CELLS_UP_TO) return [asTable(cells)];
  const furthest = cells.toSorted((one, other) => other.distance - one.distance).slice(0, FURTHEST_CELLS);
  const summary = `These ${FURTHEST_CELLS} are the least usual. Show all ${counted(cells.length, "column")}`;
  const all = element("details", {}, element("summary", {}, summary));
  all.addEventListener("toggle", () => all.append(asTable(cells)), { once: true });
  return [asTable(furthest), all];
}

/** `place` is 0 at the low end of the usual range and 1 at the high end. `distance` is over 1 outside it. */
function placed(column, given, { value: read = given, unseen }) {
  // It is judged as it is shown: a float32's 0.4 comes as 0.4000000059604645.
  const value = typeof read === "number" && !Number.isInteger(read) ? Number(read.toPrecision(7)) : read;
  const cell = { column, value, distance: 0 };
  if (unseen) return { ...cell, distance: Number.MAX_VALUE, remark: "not seen in training" };
  if (value === null) return { ...cell, remark: String(given ?? "").trim() && `sent as ${given}` };
  const range = usualRange(column);
  if (!range) return cell;
  const [low, high] = range.map((end) => (range[1] > range[0] ? rounded(end, range[1] - range[0]) : end));
  const place = high > low ? (value - low) / (high - low) : 0.5 + Math.sign(value - low);
  const side = place > 1 ? "above the " : place < 0 ? "below the " : "";
  const span = high > low ? `${inFull(low)} to ${inFull(high)}` : low;
  return { ...cell, place, distance: Math.abs(2 * place - 1), remark: `${side}usual ${span}` };
}

/** A file of format 1 has only a mean and a spread. */
function usualRange({ kind, usual, mean, spread }) {
  if (kind !== "number" || mean === null) return null;
  return usual ?? [mean - 2.58 * spread, mean + 2.58 * spread];
}

function cellRow({ column, value, place, distance, remark = "" }) {
  const usual = element("td", { className: "usual" }, remark);
  if (place !== undefined) {
    const marker = element("i");
    marker.style.left = `${Math.min(100, Math.max(0, 25 + 50 * place))}%`;
    usual.replaceChildren(element("div", {}, element("div", { className: "range" }, marker), remark));
  }
  return element(
    "tr",
    { className: distance > 1 ? "unusual" : "" },
    element("th", { scope: "row" }, named(column.name)),
    element("td", { className: value === null ? "value muted" : typeof value === "number" ? "value number" : "value" }, named(value ?? "missing")),
    usual,
  );
}

function text({ columns }, value) {
  const texts = [value].flat();
  return columns.flatMap((name, index) => {
    const given = texts[index];
    const quote = given ? element("blockquote", { dir: "auto" }, String(given)) : muted("Empty.");
    return columns.length === 1 ? [quote] : [muted(named(name)), quote];
  });
}

const signal = (view, value, channels) => [waveform(view, channels)];

function image(view, value) {
  const canvas = element("canvas", { role: "img", ariaLabel: `The image of ${view.name}`, ariaBusy: "true" });
  const caption = muted();
  draw(canvas, value.b64, view.bits === 16).then(
    (size) => caption.append(view.bits === 16 ? `${size}, with the contrast stretched` : size),
    () => canvas.replaceWith(muted("This browser can't show the image.")),
  );
  return [canvas, caption];
}

async function draw(canvas, b64, stretch) {
  const bitmap = await createImageBitmap(blobOf(b64));
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(scale * side));
  const pen = Object.assign(canvas, { width, height }).getContext("2d");
  // The model too sees white where an image is transparent.
  Object.assign(pen, { fillStyle: "white" }).fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  if (stretch) pen.putImageData(stretched(pen.getImageData(0, 0, width, height)), 0, 0);
  canvas.ariaBusy = "false";
  return `${whole(bitmap.width)} × ${whole(bitmap.height)}`;
}

/** A depth map uses a small part of its 16 bits, and would look black. */
function stretched(pixels) {
  const isColour = (index) => index % 4 < 3;
  const most = pixels.data.reduce((found, level, index) => (isColour(index) ? Math.max(found, level) : found), 1);
  pixels.data.forEach((level, index) => isColour(index) && (pixels.data[index] = (255 * level) / most));
  return pixels;
}
