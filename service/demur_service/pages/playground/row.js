import { byId, element } from "../shared/dom.js";
import { valueIn } from "../shared/instance.js";
import { Pixels } from "../shared/pixels.js";
import { listed } from "../shared/words.js";
import { ViewCard } from "./view-card.js";

const MADE_UP =
  "This row is made up, and so its answer means little: a number starts at its training mean. " +
  "Type over it, or paste a row from your spreadsheet.";

/** The row that the person edits: a card for each view, and the examples to start from. */
export class Row {
  #page;
  #cards = [];
  #pixels;
  #views;

  /** `changed` hears of each edit, `read` asks the service what a view's cells mean, and `chosen` hears of an example. */
  constructor({ changed, read, chosen }) {
    this.#page = { read, chosen, changed: () => (this.#press(null), changed()) };
  }

  /** Lays the row out for a model. Cells move over by their columns' names, all or `partly`, and it says how that went. */
  fit(model, { partly }) {
    byId("examples").replaceChildren(...model.examples.map((example) => this.#exampleButton(example)));
    if (this.#views === JSON.stringify(model.views)) return "Your row is kept.";
    const entries = new Map(this.#cards.flatMap((card) => card.entries));
    this.#views = JSON.stringify(model.views);
    this.#cards = model.views.map((view) => new ViewCard(view, this.#page));
    this.#pixels = Pixels.of(model.views);
    byId("views").replaceChildren(...this.#cards.map((card) => card.element));
    byId("pixels").replaceChildren(this.#pixels?.element ?? "");
    byId("profile-legend").hidden = !byId("views").querySelector(".profile:not([hidden])");

    const columns = this.#cards.flatMap((card) => card.columns);
    const added = columns.filter(({ key }) => !entries.has(key)).map(({ name }) => name);
    if (added.length === columns.length || (added.length && !partly)) {
      this.load(model.examples[0]?.instance ?? model.example, model.examples.length ? "" : MADE_UP);
      this.#press(byId("examples").firstChild);
      return "It has none of your row's columns, so this is an example.";
    }
    for (const card of this.#cards) card.takeOver(entries);
    return added.length ? `Your row is kept, but has nothing for ${listed(added)}, which the model now reads.` : "Your row is kept.";
  }

  /** `origin` says where it is from. With `keepOthers`, a view that the instance leaves out stays as it is. */
  load(instance, origin = "", { keepOthers = false } = {}) {
    for (const card of this.#cards) {
      if (!keepOthers || Object.hasOwn(instance, card.name)) card.load(valueIn(instance, card.name));
    }
    Object.assign(byId("origin"), { hidden: !origin, textContent: origin });
    this.#page.changed();
  }

  card(name) {
    return this.#cards.find((card) => card.name === name);
  }

  async instance() {
    const values = await Promise.all(this.#cards.map(async (card) => [card.name, await card.value()]));
    this.#pixels?.draw((view, index) => this.card(view).numbers[index]);
    return Object.fromEntries(values);
  }

  /** The service's refusal of the row, in the terms of the card at fault. */
  reword(message) {
    const [, name, cause] = message.match(/^instance 0, view ['"](.*?)['"]: (.*)/s) ?? [];
    return this.card(name)?.reword(cause) ?? message;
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
