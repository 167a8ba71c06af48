import { element } from "../shared/dom.js";
import { quoted, sentence } from "../shared/words.js";
import { ImageEditor } from "./image-editor.js";
import { SignalEditor } from "./signal-editor.js";
import { TableEditor } from "./table-editor.js";
import { TextEditor } from "./text-editor.js";

/**
 * An editor is built from the view's description and the page's `changed`, `read` and `readSignal`.
 * It has `element`, `caption`, `noiseScale`, `columns` and their `cells`, `load(value)` and `value(noise)`, which may be
 * async. It may have `reword(cause)`, `fieldAt(control)` and `reveal(column)`.
 */
const EDITORS = { table: TableEditor, image: ImageEditor, text: TextEditor, signal: SignalEditor };

/** One view of the instance: its switch, its noise, and the editor for its kind. */
export class ViewCard {
  #editor;
  #switch = element("input", { type: "checkbox", role: "switch" });
  #noise;
  #noiseLevel = element("span", { className: "figure" });
  #body = element("fieldset");

  constructor(view, page) {
    this.name = view.name;
    this.width = view.kind === "image" ? 0 : view.columns.length;
    this.#editor = new EDITORS[view.kind](view, page);
    this.columns = this.#editor.columns.map((name) => ({ name, key: `${view.kind} ${name}` }));
    const { max, step } = this.#editor.noiseScale;
    this.#noise = element("input", { type: "range", max, step, ariaLabel: `Noise on ${view.name}` });
    this.#switch.oninput = this.#noise.oninput = () => {
      this.#showControls();
      page.changed();
    };
    const title = element("label", { className: "name" }, this.#switch, element("bdi", {}, view.name));
    const caption = element("span", { className: "muted" }, this.#editor.caption);
    const heading = element("div", { className: "heading" }, title, caption);
    const noise = element("label", { className: "noise" }, "Noise", this.#noise, this.#noiseLevel);
    this.#body.append(noise, this.#editor.element);
    this.element = element("div", { className: "view", role: "group", ariaLabel: view.name }, heading, this.#body);
  }

  load(value) {
    this.#switch.checked = value !== null;
    this.#noise.value = 0;
    this.#editor.load(value);
    this.#showControls();
  }

  /** Its cells by their columns' keys, for another model's cards to take over. */
  get entries() {
    const { cells } = this.#editor;
    return this.columns.map(({ key }, index) => [key, { cell: cells[index], isOn: this.#switch.checked, noise: this.#noise.value }]);
  }

  /** A column that isn't in the map starts empty. */
  takeOver(entries) {
    const found = this.columns.map(({ key }) => entries.get(key));
    this.#switch.checked = found.some((entry) => entry?.isOn ?? true);
    this.#noise.value = Math.min(...found.map((entry) => entry?.noise ?? 0));
    this.#editor.cells = found.map((entry) => (entry?.isOn || !this.#switch.checked ? entry?.cell : null) ?? null);
    this.#showControls();
  }

  /** Why the service refused this view, without the API's terms. */
  reword(cause) {
    return this.#editor.reword?.(cause) ?? sentence(`In ${quoted(this.name)}, ${cause.replace(/,? or null$/, ", or empty")}`);
  }

  fieldAt(control) {
    return this.#editor.fieldAt?.(control);
  }

  /** Its control with this label, made visible. */
  control(label) {
    return this.#editor.reveal?.(label) ?? [...this.element.querySelectorAll("[aria-label]")].find((each) => each.ariaLabel === label);
  }

  get numbers() {
    return this.#switch.checked ? this.#editor.numbers : [];
  }

  async value() {
    return this.#switch.checked ? this.#editor.value(this.#noise.valueAsNumber) : null;
  }

  #showControls() {
    this.#body.disabled = !this.#switch.checked;
    this.#noise.ariaValueText = `${this.#noise.value} ${this.#editor.noiseScale.unit}`;
    this.#noiseLevel.textContent = this.#noise.ariaValueText;
  }
}
