import { element } from "./dom.js";

const LONGEST_QUOTE = 40;
const NAMES_LISTED = 3;

export const whole = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 });
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/([^.?])$/, "$1.");

/** A number to about a hundredth of `width`. */
export function rounded(number, width = Math.abs(number)) {
  const digits = Math.ceil(Math.log10(Math.abs(number) || 1)) - Math.ceil(Math.log10(width || 1)) + 3;
  return digits < 1 ? 0 : Number(number.toPrecision(Math.min(9, digits)));
}

export const inFull = (number) => number.toLocaleString("en", { maximumSignificantDigits: 9 });
export const figure = (number, width) => inFull(rounded(number, width));

/** A user's text or `_id`, whole, and unable to turn the direction of what is around it. */
export const named = (value) => element("bdi", {}, typeof value === "string" ? value : JSON.stringify(value));
export const stressed = (text) => element("strong", {}, named(text));
export const muted = (...children) => element("p", { className: "muted" }, ...children);

/** A user's name for use in plain text: cut short, and isolated so that it can't turn the writing direction. */
export function quoted(name) {
  const letters = [...name];
  const short = letters.length > LONGEST_QUOTE ? `${letters.slice(0, LONGEST_QUOTE).join("")}…` : name;
  return /^[ -~…]*$/.test(short) ? `“${short}”` : `“\u2068${short}\u2069”`;
}

export function listed(names) {
  const more = names.length > NAMES_LISTED ? [`${whole(names.length - NAMES_LISTED)} more`] : [];
  return new Intl.ListFormat("en-GB").format([...names.slice(0, NAMES_LISTED).map(quoted), ...more]);
}

/** A sentence of the service's, as nodes, with each quoted name isolated. */
export const isolated = (text) => text.split(/(?<=“)([^”]*)(?=”)/).map((part, place) => (place % 2 ? named(part) : part));
