import { parseJson, Problem } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { sentence } from "../shared/words.js";

const BY_ORDER =
  "The pasted cells were taken in the order shown here. If your sheet has another, copy the names above the row too.";

/** A whole row in, from a spreadsheet or as JSON, and the row out as JSON. */
export class Pasting {
  #service;
  #row;
  #json = "";
  /** Text that a person has typed and not yet used is overwritten only by choosing an example. */
  #isEdited = false;
  /** The names above the last pasted row, so that the next needs none. */
  #header = [];

  constructor(service, row) {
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

  /** Several cells are a row, wherever they are pasted, unless a box for long text or the cell itself takes them. */
  #onPaste(event) {
    const text = event.clipboardData.getData("text");
    const isTaken = event.defaultPrevented || event.target.closest?.("textarea, #key") || byId("views").offsetParent === null;
    if (isTaken || !(event.target.closest?.("input") ? /\t/ : /[\t;,]/).test(text)) return;
    event.preventDefault();
    this.#use(text);
  }

  async #use(text) {
    byId("json").ariaBusy = "true";
    try {
      await (/^\s*[[{]/.test(text) ? this.#useJson(text) : this.#useCells(text));
      this.reset();
    } catch (problem) {
      this.#isEdited = byId("json").open = true;
      byId("json-text").value = text;
      byId("json-note").textContent = sentence(problem.message);
      byId("json-note").scrollIntoView({ block: "nearest" });
    }
    byId("json").ariaBusy = "false";
  }

  async #useCells(text) {
    const { instance, header, has_more_rows } = await this.#service.paste({ text, header: this.#header });
    if (header.length) this.#header = header;
    const origin = header.length ? "The pasted cells were matched by name." : BY_ORDER;
    this.#row.load(instance, has_more_rows ? `${origin} This is the first of the rows.` : origin, { keepOthers: true });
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
    await this.#service.predict(body.replace(/\}\s*$/, ', "trial": true}'));
    const instance = field === "rows" ? (await this.#service.paste({ row: items[0] })).instance : items[0];
    this.#row.load(instance, items.length > 1 ? `This is the first of ${items.length} ${field ?? "instances"}.` : "");
  }
}
