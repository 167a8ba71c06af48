import { Service } from "../shared/api.js";

/** The routes of one model. */
export class ModelService extends Service {
  /** Empty for the service's default model. */
  name = "";

  async models() {
    return (await this.get("models")).models;
  }

  describe() {
    return this.get(this.name ? this.#address : "model");
  }

  /** `body` is JSON text. */
  predict(body) {
    return this.post(this.name ? `${this.#address}/predict` : "predict", body);
  }

  /** What each of a view's cells means to the model. */
  async read(view, cells) {
    return (await this.post("playground/readings", { [view]: cells }, { model: this.name }))[view];
  }

  /** The instance in a spreadsheet's `text`, or in a flat `row`. */
  paste(pasted) {
    return this.post("playground/paste", pasted, { model: this.name });
  }

  async readSignal(view, text) {
    return (await this.paste({ text, signal: view })).instance[view];
  }

  get #address() {
    return `models/${encodeURIComponent(this.name)}`;
  }
}
