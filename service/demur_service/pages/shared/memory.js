/** JSON values in the browser's storage. Services behind one host differ by path, and don't share any. */
export class Memory {
  #storage;
  #prefix;

  constructor(storage, topic) {
    this.#storage = storage;
    this.#prefix = `demur:${location.pathname}:${topic}:`;
  }

  get(name) {
    return JSON.parse(this.#storage.getItem(this.#prefix + name));
  }

  set(name, value) {
    this.#storage.setItem(this.#prefix + name, JSON.stringify(value));
  }

  delete(name) {
    this.#storage.removeItem(this.#prefix + name);
  }

  values() {
    const keys = Object.keys(this.#storage).filter((key) => key.startsWith(this.#prefix));
    return keys.map((key) => JSON.parse(this.#storage.getItem(key))).filter(Boolean);
  }
}

export const thisTab = new Memory(sessionStorage, "tab");

/** Not `randomUUID`, which a page served over plain HTTP lacks. */
export const randomToken = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * The name under which this page holds rows. A page that goes leaves it to the next, so that a reload or a new tab
 * finds the same rows, and two open tabs never share any.
 */
export function takeLease() {
  const spare = new Memory(localStorage, "lease");
  const lease = spare.get(thisTab.get("lease")) ?? spare.values()[0] ?? randomToken();
  spare.delete(lease);
  thisTab.set("lease", lease);
  addEventListener("pagehide", () => spare.set(lease, lease));
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  return lease;
}
