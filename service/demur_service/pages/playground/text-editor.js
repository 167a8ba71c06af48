import { element } from "../shared/dom.js";
import { Random } from "./random.js";

const LETTERS = "abcdefghijklmnopqrstuvwxyz";

/** Edits a text view: one text, or a pair. */
export class TextEditor {
  noiseScale = { max: 100, step: 5, unit: "%" };

  #view;
  #boxes;
  #garbled = element("p", { className: "garbled muted", dir: "auto", hidden: true });

  constructor(view, { changed }) {
    this.#view = view;
    this.columns = view.columns;
    this.caption = `${view.columns.length === 1 ? "text" : "text pair"}, up to ${view.length} tokens`;
    this.#boxes = view.columns.map((ariaLabel) =>
      element("textarea", { ariaLabel, rows: 2, dir: "auto", placeholder: "missing", oninput: () => changed() }),
    );
    const labelled = (box) => element("label", { className: "text" }, element("span", {}, box.ariaLabel), box);
    this.element = element("div", {}, ...this.#boxes.map(labelled), this.#garbled);
  }

  get cells() {
    return this.#boxes.map((box) => box.value);
  }

  set cells(texts) {
    this.#boxes.forEach((box, index) => (box.value = texts[index] ?? ""));
    this.#garbled.hidden = true;
  }

  load(value) {
    this.cells = [value].flat();
  }

  /** The value to send, with `noise` per cent of its characters replaced by random letters. */
  value(noise) {
    const random = new Random(this.#view.name);
    const garble = (character) => {
      const [chance, pick] = [random.uniform(), random.uniform()];
      return chance < noise / 100 ? LETTERS[Math.floor(pick * LETTERS.length)] : character;
    };
    const texts = this.#boxes.map((box) => box.value.replace(/\S/gu, garble));
    this.#garbled.hidden = !noise;
    this.#garbled.textContent = `Sent: ${texts.join(" | ")}`;
    return texts.length === 1 ? texts[0] : texts;
  }
}
