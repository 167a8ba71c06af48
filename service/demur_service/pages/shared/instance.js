/** A view's value in an instance, or null. A view may be named like anything that objects inherit. */
export const valueIn = (instance, name) => (Object.hasOwn(instance, name) ? instance[name] : null);

/** A table's cells in the order of its columns, whether they were given so or by name. */
export const cellsOf = (view, value) => view.columns.map(({ name }, index) => value?.[Array.isArray(value) ? index : name] ?? null);

export const withoutPrefix = (dataUrl) => dataUrl.slice(dataUrl.indexOf(",") + 1);
export const blobOf = (b64) => new Blob([Uint8Array.from(atob(withoutPrefix(b64)), (letter) => letter.charCodeAt(0))]);
