import { element, shape } from "./dom.js";
import { counted, figure, inFull, rounded, whole } from "./words.js";

/** A longer signal is drawn by the least and the most in each of this many stretches, so that no spike is lost. */
const STRETCHES = 1024;
const HEIGHT = 100;
const MARGIN = 4;

/** A channel's figures, over the readings that weren't lost. `amplitude` is the standard deviation. */
export function measure(readings) {
  const known = readings.filter((reading) => reading !== null);
  const level = known.reduce((sum, reading) => sum + reading, 0) / known.length;
  const amplitude = Math.sqrt(known.reduce((sum, reading) => sum + (reading - level) ** 2, 0) / known.length);
  const [low, high] = [Math.min, Math.max].map((pick) => known.reduce((found, reading) => pick(found, reading), known[0]));
  return { level, amplitude, low, high, lost: readings.length - known.length };
}

/** Each channel is an array of numbers and nulls. A plot's scale also holds the channel in `beside`, if given. */
export function waveform(view, channels, beside = channels) {
  const plots = channels.map((readings, channel) => {
    const [own, other] = [readings, beside[channel]].map(measure);
    const name = channels.length > 1 ? `Channel ${channel + 1}: ` : "";
    if (own.lost === readings.length) return element("p", { className: "muted" }, `${name}Every reading is lost.`);
    const [low, high] = [Math.min(own.low, other.low), Math.max(own.high, other.high)];
    const ends = [high, low].map((end) => element("span", {}, figure(end, 10 * (high - low || Math.abs(end)))));
    const usual = view.usual?.[channel];
    const facts = [fact("level", own.level, usual?.level), ", ", fact("amplitude", own.amplitude, usual?.amplitude)];
    const size = `${counted(readings.length, "reading")}${own.lost ? `, ${whole(own.lost)} of them lost` : ""}; `;
    const picture = plot(readings, low, high, `The waveform of ${view.name}${channels.length > 1 ? `, channel ${channel + 1}` : ""}`);
    const caption = element("figcaption", {}, name, size, ...facts);
    return element("figure", { className: "waveform" }, element("div", { className: "ends" }, ...ends), picture, caption);
  });
  return element("div", {}, ...plots);
}

function fact(name, value, usual) {
  if (!usual) return `${name} ${figure(value)}`;
  const [shown, low, high] = [value, ...usual].map((number) => rounded(number, 10 * (usual[1] - usual[0])));
  const words = `${name} ${inFull(shown)} (usual ${inFull(low)} to ${inFull(high)})`;
  return element("span", { className: shown < low || shown > high ? "unusual" : "" }, words);
}

function plot(readings, low, high, description) {
  const count = Math.min(STRETCHES, readings.length);
  const y = (reading) => (HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * (high > low ? (reading - low) / (high - low) : 0.5)).toFixed(1);
  let [line, gaps, isJoined] = ["", "", false];
  for (let x = 0; x < count; x++) {
    const stretch = measure(readings.slice(...[x, x + 1].map((end) => Math.floor((end * readings.length) / count))));
    if (stretch.lost) gaps += `M${x},0h1v${HEIGHT}h-1z`;
    if (stretch.low !== undefined) line += `${isJoined ? "L" : "M"}${x + 0.5},${y(stretch.low)}V${y(stretch.high)}`;
    isJoined = stretch.low !== undefined;
  }
  const frame = { viewBox: `0 0 ${count} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": description };
  return shape("svg", frame, shape("path", { class: "lost", d: gaps }), shape("path", { class: "line", d: line }));
}
