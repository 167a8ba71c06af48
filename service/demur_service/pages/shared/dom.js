export const byId = (id) => document.getElementById(id);

/** A new element. Strings among the children become text nodes, so a user's names are never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** The same for SVG. */
export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Only on a change, which a screen reader would announce. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}
