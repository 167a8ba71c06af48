import { Service } from "../shared/api.js";

/** A claim may bring ten photos. */
const PATIENCE_MS = 30_000;

/** The store's routes. */
export class Store extends Service {
  #versions = new Map();

  constructor() {
    super(PATIENCE_MS);
  }

  /** With its inputs and explanation, or undefined if it has been erased. */
  async record(id) {
    return (await this.get("review/answers", { id, explain: true })).predictions[0];
  }

  /** The same with the drivers, for which the service runs the model many times. */
  explained(id) {
    return this.get(`predictions/${encodeURIComponent(id)}`, { explain: true });
  }

  /** The labels that stand on some rows, and that this version has no class for. */
  otherClasses({ name, version }) {
    return this.get("review/classes", { model: name, version });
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
