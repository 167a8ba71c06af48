import { Service } from "../shared/api.js";

/** A claim may bring ten photos. */
const PATIENCE_MS = 30_000;

/** The store's routes. */
export class Store extends Service {
  #versions = new Map();

  constructor() {
    super(PATIENCE_MS);
  }

  record(id) {
    return this.get(`predictions/${encodeURIComponent(id)}`, { explain: true });
  }

  /** How the model read each cell of a stored row. */
  readings(id) {
    return this.get(`review/readings/${encodeURIComponent(id)}`);
  }

  /** The classes and views of the version that answered a row, which may no longer serve. */
  async version({ name, version }) {
    const path = `versions/${encodeURIComponent(name)}/${encodeURIComponent(version)}`;
    if (!this.#versions.has(path)) this.#versions.set(path, await this.get(path));
    return this.#versions.get(path);
  }
}
