import { element } from "./dom.js";
import { TableEditor } from "./table-editor.js";

const EDITORS = { table: TableEditor };

/** One view of the instance: its switch, its noise, and the editor for its kind. */
export class ViewCard {
  #editor;
  #switch = element("input", { type: "checkbox", role: "switch" });
  #noise = element("input", { type: "range", min: 0, max: 10, step: 0.25, value: 0 });
  #noiseLevel = element("span", { className: "figure" });
  #body = element("fieldset");

  constructor(view, changed) {
    this.name = view.name;
    this.#editor = new EDITORS[view.kind](view, changed);
    this.#noise.ariaLabel = `Noise on ${view.name}`;
    this.#switch.oninput = this.#noise.oninput = () => {
      this.#showControls();
      changed();
    };
    const title = element("label", { className: "name" }, this.#switch, element("span", {}, view.name));
    const heading = element("div", { className: "heading" }, title, element("span", { className: "muted" }, this.#editor.caption));
    const noise = element("label", { className: "noise" }, "Noise", this.#noise, this.#noiseLevel);
    this.#body.append(noise, this.#editor.element);
    this.element = element("div", { className: "view", role: "group", ariaLabel: view.name }, heading, this.#body);
  }

  load(instance) {
    const value = Object.hasOwn(instance, this.name) ? instance[this.name] : null;
    this.#switch.checked = value !== null;
    this.#noise.value = 0;
    this.#editor.load(value);
    this.#showControls();
  }

  value() {
    return this.#switch.checked ? this.#editor.value(this.#noise.valueAsNumber) : null;
  }

  #showControls() {
    this.#body.disabled = !this.#switch.checked;
    this.#noiseLevel.textContent = this.#noise.ariaValueText = `${this.#noise.value} ${this.#editor.noiseUnit}`;
  }
}
