import { element } from "../shared/dom.js";
import { ImageEditor } from "./image-editor.js";
import { TableEditor } from "./table-editor.js";
import { TextEditor } from "./text-editor.js";

/**
 * An editor is built from the view's description and a callback for changes. It has `element`, `caption`,
 * `noiseScale`, `load(value)`, and `value(noise)`, which may be async.
 */
const EDITORS = { table: TableEditor, image: ImageEditor, text: TextEditor };

/** One view of the instance: its switch, its noise, and the editor for its kind. */
export class ViewCard {
  #editor;
  #switch = element("input", { type: "checkbox", role: "switch" });
  #noise;
  #noiseLevel = element("span", { className: "figure" });
  #body = element("fieldset");

  constructor(view, changed) {
    this.name = view.name;
    this.#editor = new EDITORS[view.kind](view, changed);
    const { max, step } = this.#editor.noiseScale;
    this.#noise = element("input", { type: "range", max, step, ariaLabel: `Noise on ${view.name}` });
    this.#switch.oninput = this.#noise.oninput = () => {
      this.#showControls();
      changed();
    };
    const title = element("label", { className: "name" }, this.#switch, element("bdi", {}, view.name));
    const caption = element("span", { className: "muted" }, this.#editor.caption);
    const heading = element("div", { className: "heading" }, title, caption);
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

  async value() {
    return this.#switch.checked ? this.#editor.value(this.#noise.valueAsNumber) : null;
  }

  #showControls() {
    this.#body.disabled = !this.#switch.checked;
    this.#noise.ariaValueText = `${this.#noise.value} ${this.#editor.noiseScale.unit}`;
    this.#noiseLevel.textContent = this.#noise.ariaValueText;
  }
}
