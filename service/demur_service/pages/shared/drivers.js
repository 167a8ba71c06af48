import { element } from "./dom.js";
import { inFull, muted, named, stressed } from "./words.js";

const POINTS = new Intl.NumberFormat("en", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 });
/** Smaller effects than this don't fill their bars, even if they are the largest. */
const LEAST_SCALE = 0.1;

/** The columns or words that drove a prediction, each with a bar. */
export function showDrivers({ label, explanation: { drivers } }) {
  const scale = Math.max(LEAST_SCALE, ...drivers.map(({ effect }) => Math.abs(effect)));
  const lines = drivers.flatMap(({ column, value, effect }) => {
    const bar = element("i", { className: effect < 0 ? "against" : "" });
    bar.style.width = `${(50 * Math.abs(effect)) / scale}%`;
    const shown = typeof value === "number" ? inFull(Number(value.toPrecision(7))) : (value ?? "missing");
    const subject = column === null ? ["“", named(value), "”"] : [named(column), " ", stressed(shown)];
    const size = element("span", { className: "figure" }, POINTS.format(100 * effect));
    return [element("span", {}, ...subject), element("div", { className: "effect", ariaHidden: "true" }, bar), size];
  });
  const legend = muted("The percentage points that each adds to the probability of ", stressed(label), ", against a usual value.");
  return element("div", { className: "drivers" }, legend, ...lines);
}
