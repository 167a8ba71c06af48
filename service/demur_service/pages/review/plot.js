import { shape } from "../shared/dom.js";
import { percent, whole } from "../shared/words.js";

const [WIDTH, HEIGHT] = [380, 200];
const [LEFT, RIGHT, TOP, BOTTOM] = [42, 362, 10, 164];

/** Round numbers from 0, the last of them at least `most`. */
function ticks(most, leastStep = 0) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = Math.max(leastStep, power * [1, 2, 5, 10].find((times) => most / (times * power) <= 5));
  return Array.from({ length: Math.ceil(most / step - 1e-9) + 1 }, (_, index) => index * step);
}

/** A guarantee's observed share and its interval, against the labels so far. */
export function plot({ bound, history }, { unit, is_floor: isFloor }) {
  // A share that must stay high is drawn down from 100%, as an error is drawn up from 0.
  const failure = (share) => (isFloor ? 1 - share : share);
  const points = history.filter(({ observed }) => observed !== null);
  const last = history.at(-1);
  // The first few labels swing between 0 and 100%, and must not set the scale.
  const settled = points.filter(({ rows }) => rows >= last.rows / 5).map(({ observed }) => failure(observed));
  const most = Math.max(0.01, bound === null ? 0 : 1.5 * failure(bound), ...settled, ...last.interval.map(failure));
  const [up, across] = [ticks(Math.min(1, 1.1 * most)), ticks(Math.max(1, last.rows), 1)];
  const x = (rows) => LEFT + ((RIGHT - LEFT) * rows) / across.at(-1);
  const y = (share) => {
    const height = ((BOTTOM - TOP) * Math.min(failure(share), up.at(-1))) / up.at(-1);
    return isFloor ? TOP + height : BOTTOM - height;
  };
  const path = (some, share) => some.map((point) => `${x(point.rows)},${y(share(point))}`).join(" ");
  const level = (share, className) => shape("line", { class: className, x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) });
  const label = (text, left, top, anchor, className = "") => shape("text", { x: left, y: top, "text-anchor": anchor, class: className }, text);

  const parts = [
    ...up.map(failure).flatMap((share) => [level(share, "grid"), label(percent(share), LEFT - 6, y(share) + 4, "end")]),
    ...across.map((rows) => label(rows < 1e4 ? whole(rows) : `${whole(rows / 1000)}k`, x(rows), BOTTOM + 15, "middle")),
    label(`Labelled ${unit}s`, (LEFT + RIGHT) / 2, HEIGHT - 4, "middle"),
    shape("polygon", { class: "band", points: `${path(history, (at) => at.interval[0])} ${path(history.toReversed(), (at) => at.interval[1])}` }),
    shape("polyline", { class: "observed", points: path(points, (at) => at.observed) }),
  ];
  if (last.observed !== null) parts.push(shape("circle", { cx: x(last.rows), cy: y(last.observed), r: 3.5 }));
  if (bound !== null) parts.push(level(bound, "bound"), label(`Bound ${percent(bound)}`, RIGHT, y(bound) - 5, "end", "mark"));
  const alarm = history.find(({ status }) => status === "broken");
  if (alarm) {
    const [left, isLate] = [x(alarm.rows), x(alarm.rows) > WIDTH / 2];
    parts.push(shape("line", { class: "alarm", x1: left, x2: left, y1: TOP, y2: BOTTOM }));
    parts.push(label("Found broken", left + (isLate ? -5 : 5), isFloor ? BOTTOM - 6 : TOP + 12, isLate ? "end" : "start", "mark"));
  }
  const description = `The observed share and its interval over ${whole(last.rows)} labels`;
  return shape("svg", { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description }, ...parts);
}
