import { byId, element, setText } from "../shared/dom.js";
import { valueIn } from "../shared/instance.js";
import { Memory } from "../shared/memory.js";
import { Pixels } from "../shared/pixels.js";
import { listed } from "../shared/words.js";
import { ViewCard } from "./view-card.js";

const MADE_UP = "This row is made up of usual values, so its answer means little. Type over it, or paste a real one.";

/** The row that the person edits: a card for each view, and the examples to start from. */
export class Row {
  #page;
  #cards = [];
  #pixels;
  #views;
  #memory = new Memory(sessionStorage, "row");
  /** By column, what the person has entered for any model. It outlasts a reload. */
  #entered = new Map(this.#memory.get("entered"));
  /** By column, the cells that are still those of the example that the page opened on. */
  #untouched = new Map();
  #isMadeUp = false;
  #origin = "";

  /** `changed` hears of each edit and `chosen` of an example. `read` and `readSignal` ask the service what cells mean. */
  constructor({ changed, ...page }) {
    this.#page = { ...page, changed: () => (this.#press(null), this.#noteEntries(), changed()) };
  }

  /** How many cells a line of a file has. */
  get width() {
    return this.#cards.reduce((sum, card) => sum + card.width, 0);
  }

  /**
   * Lays the row out for a model, and says how that went. Cells move over by their columns' names. The others come
   * from an example, or stay empty for a model that `isReplacement`.
   */
  fit(model, { isReplacement }) {
    byId("examples").replaceChildren(...model.examples.map((example) => this.#exampleButton(example)));
    if (this.#views === JSON.stringify(model.views)) return "Your row is kept.";
    const known = new Map([...this.#entered, ...this.#entries]);
    const { ariaLabel, selectionStart, selectionEnd } = document.activeElement;
    const hadFocus = byId("views").contains(document.activeElement);
    this.#views = JSON.stringify(model.views);
    this.#cards = model.views.map((view) => new ViewCard(view, this.#page));
    this.#pixels = Pixels.of(model.views);
    byId("views").replaceChildren(...this.#cards.map((card) => card.element));
    byId("pixels").replaceChildren(this.#pixels?.element ?? "");
    byId("profile-legend").hidden = !byId("views").querySelector(".profile:not([hidden])");

    const columns = this.#cards.flatMap((card) => card.columns);
    const added = columns.filter(({ key }) => !known.has(key)).map(({ name }) => name);
    const isKept = isReplacement && added.length < columns.length;
    if (isKept) for (const card of this.#cards) card.takeOver(known);
    else this.#start(model);
    this.#noteEntries();
    // Whoever is typing goes on in the new field.
    const control = hadFocus ? this.#cards.map((card) => card.control(ariaLabel)).find(Boolean) : undefined;
    control?.focus();
    if (typeof control?.selectionStart === "number") control.setSelectionRange(selectionStart, selectionEnd);
    if (!isKept) return "It has none of your row's columns, so this is an example.";
    return added.length ? `Your row is kept, but has nothing for ${listed(added)}, which the model now reads.` : "Your row is kept.";
  }

  /** `origin` says where it is from. With `keepOthers`, a view that the instance leaves out stays as it is. */
  load(instance, origin = "", { keepOthers = false } = {}) {
    for (const card of this.#cards.filter(({ name }) => !keepOthers || Object.hasOwn(instance, name))) {
      card.load(valueIn(instance, card.name));
      for (const { key } of card.columns) this.#untouched.delete(key);
    }
    this.#origin = origin;
    this.#page.changed();
  }

  fieldAt(control) {
    return this.#cards.map((card) => card.fieldAt(control)).find(Boolean);
  }

  card(name) {
    return this.#cards.find((card) => card.name === name);
  }

  async instance() {
    const values = await Promise.all(this.#cards.map(async (card) => [card.name, await card.value()]));
    this.#noteEntries();
    await this.#keep();
    this.#pixels?.draw((view, index) => this.card(view).numbers[index]);
    return Object.fromEntries(values);
  }

  /** The service's refusal of the row, in the terms of the card at fault. */
  reword(message) {
    const [, name, cause] = message.match(/^instance 0, view ['"](.*?)['"]: (.*)/s) ?? [];
    return this.card(name)?.reword(cause) ?? message;
  }

  get #entries() {
    return this.#cards.flatMap((card) => card.entries);
  }

  #start({ examples, example }) {
    for (const card of this.#cards) card.load(valueIn(examples[0]?.instance ?? example, card.name));
    const own = this.#entries.filter(([key]) => !this.#entered.has(key));
    if (own.length === this.#entries.length) this.#press(byId("examples").firstChild);
    else for (const card of this.#cards) card.takeOver(new Map([...own, ...this.#entered]));
    this.#untouched = new Map(own);
    [this.#isMadeUp, this.#origin] = [!examples.length, ""];
  }

  #noteEntries() {
    const entries = this.#entries;
    for (const [key, entry] of entries) {
      const start = this.#untouched.get(key);
      if (start && start.cell === entry.cell && start.isOn === entry.isOn) continue;
      this.#untouched.delete(key);
      this.#entered.set(key, entry);
    }
    const left = this.#cards.flatMap((card) => card.columns).filter(({ key }) => this.#untouched.has(key));
    const rest = left.length === entries.length ? MADE_UP : `Still as in the example: ${listed(left.map(({ name }) => name))}.`;
    const note = [this.#origin, this.#isMadeUp && left.length ? rest : ""].join(" ").trim();
    byId("origin").hidden = !note;
    setText("origin", note);
  }

  async #keep() {
    const plain = async ([key, entry]) => [key, { ...entry, cell: await entry.cell }];
    const entered = await Promise.all([...this.#entered].map(plain));
    try {
      this.#memory.set("entered", entered);
    } catch {
      // A photo may not fit in the browser's storage.
      this.#memory.set("entered", entered.filter(([, { cell }]) => typeof cell !== "object" || cell === null));
    }
  }

  #exampleButton({ title, instance }) {
    const button = element("button", { type: "button", ariaPressed: "false" }, title);
    button.onclick = () => {
      this.#page.chosen();
      this.load(instance);
      this.#press(button);
    };
    return button;
  }

  #press(example) {
    for (const button of byId("examples").children) button.ariaPressed = String(button === example);
  }
}
