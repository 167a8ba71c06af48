export const byId = (id) => document.getElementById(id);

/** A new element. Strings among the children become text nodes, so a user's names are never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
