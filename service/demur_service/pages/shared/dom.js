export const byId = (id) => document.getElementById(id);

/** A new element. Strings among the children become text nodes, so a user's names are never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const LONGEST_QUOTE = 40;

/** A user's name for use in a sentence: cut short, and isolated so that it can't turn the writing direction. */
export function quoted(name) {
  const letters = [...name];
  const short = letters.length > LONGEST_QUOTE ? `${letters.slice(0, LONGEST_QUOTE).join("")}…` : name;
  return /^[ -~…]*$/.test(short) ? `“${short}”` : `“\u2068${short}\u2069”`;
}
