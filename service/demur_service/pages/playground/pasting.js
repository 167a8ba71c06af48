import { parseJson, Problem } from "../shared/api.js";
import { byId, setText } from "../shared/dom.js";
import { sentence } from "../shared/words.js";

const NUMBER = /^\s*[+-]?(\d+,\d+|\d{1,3}(,\d{3})+(\.\d+)?)\s*$/;

/** A whole row in, from a spreadsheet or as JSON, and the row out as JSON. */
export class Pasting {
  #service;
  #row;
  #failed;
  #json = "";
  /** Text that a person has typed and not yet used is overwritten only by choosing an example. */
  #isEdited = false;
  /** The names above the last pasted row, so that the next needs none. */
  #header = [];

  /** `failed` hears why a paste wasn't used. */
  constructor(service, row, failed) {
    this.#failed = failed;
    this.#service = service;
    this.#row = row;
    byId("json").ontoggle = () => this.show(this.#json);
    byId("json-text").oninput = () => (this.#isEdited = true);
    byId("json-use").onclick = () => this.#use(byId("json-text").value);
    document.addEventListener("paste", (event) => this.#onPaste(event));
  }

  /** Only while it is in view: a photo makes megabytes of text. */
  show(json) {
    this.#json = json;
    if (byId("json").open && !this.#isEdited) byId("json-text").value = json;
  }

  reset() {
    this.#isEdited = false;
    byId("json-note").textContent = "";
  }

  /** Several cells are a row or a signal, wherever they are pasted, unless a box for long text takes them. */
  #onPaste(event) {
    const text = event.clipboardData.getData("text");
    const target = event.target.closest?.("input, select, textarea");
    if (byId("views").offsetParent === null || target?.id === "key" || target?.type === "textarea" || !text.trim()) return;
    const field = this.#row.fieldAt(target);
    const separators = text.match(/[,;]/g)?.length ?? 0;
    const isCsv = separators > 0 && separators >= this.#row.width - 1 && this.#row.width > 1 && !NUMBER.test(text);
    const isSeveral = /\t|\S\s*\n\s*\S|^\s*[[{]/.test(text) || (target?.matches("[type=text], [type=search]") ? isCsv : separators > 0);
    if (!isSeveral) return;
    event.preventDefault();
    this.#use(text, field);
  }

  async #use(text, field) {
    byId("json").ariaBusy = "true";
    try {
      await (/^\s*(\[\s*)?\{/.test(text) ? this.#useJson(text) : this.#useCells(text, field));
      this.reset();
    } catch (problem) {
      this.#isEdited = byId("json").open = true;
      byId("json-text").value = text;
      setText("json-note", sentence(problem.message));
      byId("json-note").scrollIntoView({ block: "nearest" });
      this.#failed(problem);
    }
    byId("json").ariaBusy = "false";
  }

  async #useCells(text, field) {
    const { instance, cells, header, notes } = await this.#service.paste({ text, header: this.#header, from_focus: field?.columns });
    if (header?.length) this.#header = header;
    if (cells) field.fill(cells);
    this.#row.load(instance ?? {}, notes.join(" "), { keepOthers: true });
  }

  async #useJson(text) {
    let pasted;
    try {
      pasted = parseJson(text);
    } catch (error) {
      throw new Problem(`This isn't JSON: ${error.message}`);
    }
    const field = ["instances", "rows"].find((name) => Array.isArray(pasted[name]) && !this.#row.card(name));
    const items = field ? pasted[field] : [pasted].flat();
    if (!items.length) throw new Problem("There is no instance in this JSON.");
    // The service judges the text as it was typed: parsing has already turned 1e999 into Infinity.
    const body = field ? text : `{"instances": ${Array.isArray(pasted) ? text : `[${text}]`}}`;
    await this.#service.predict(body.replace(/\}\s*$/, ', "trial": true, "fallback": false}'));
    const instance = field === "rows" ? (await this.#service.paste({ row: items[0] })).instance : items[0];
    this.#row.load(instance, items.length > 1 ? `This is the first of ${items.length} ${field ?? "instances"}.` : "");
  }
}
