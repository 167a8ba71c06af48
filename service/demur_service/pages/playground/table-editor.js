import { element } from "../shared/dom.js";
import { cellsOf } from "../shared/instance.js";
import { counted, whole } from "../shared/words.js";
import { Random } from "./random.js";

const OPEN_UP_TO = 8;
const CHART_FROM = 9;
const FIELDS_SHOWN = 48;
const LONGEST_LINE = 26;
const PROFILE = { width: 640, height: 56, deviations: 6 };

/** Edits a table view. A cell goes out as it was typed, and only the service says what it means. */
export class TableEditor {
  noiseScale = { max: 10, step: 0.25, unit: "σ" };
  /** What the cells came to when they were last sent, noise and all. */
  numbers = [];

  #view;
  #page;
  #cells;
  /** The service's readings, and the cells that they are of. */
  #read = {};
  /** For each field in view, by its column's index: the control, and the remark under it. */
  #shown = new Map();
  #profile = element("canvas", { className: "profile", width: PROFILE.width, height: PROFILE.height });
  #filter = element("input", { type: "search", placeholder: "Find a column" });
  #fields = element("div", { className: "fields" });
  #overflow = element("p", { className: "muted" });

  constructor(view, page) {
    const count = view.columns.length;
    this.#view = view;
    this.#page = page;
    this.columns = view.columns.map(({ name }) => name);
    this.caption = counted(count, "column");
    this.#profile.role = "img";
    this.#profile.title = "How far each number that is sent lies from its training mean";
    this.#profile.hidden = view.columns.filter(({ kind }) => kind === "number").length < CHART_FROM;
    this.#filter.ariaLabel = `Find a column of ${view.name}`;
    this.#filter.hidden = count <= FIELDS_SHOWN;
    this.#filter.oninput = () => this.#showFields();
    const longest = this.columns.reduce((most, name) => Math.max(most, name.length), 0);
    const width = Math.max(view.columns.some(({ kind }) => kind === "date") ? 20 : 10, Math.min(longest, LONGEST_LINE));
    this.#fields.style.setProperty("--width", `${width}ch`);
    const open = count <= OPEN_UP_TO || this.#profile.hidden;
    const cells = [element("summary", {}, "Cells"), this.#filter, this.#fields, this.#overflow];
    this.element = element("div", {}, this.#profile, element("details", { open }, ...cells));
  }

  get cells() {
    return this.#cells;
  }

  set cells(cells) {
    this.#cells = cells;
    this.#showFields();
    this.#draw([]);
  }

  load(value) {
    this.cells = cellsOf(this.#view, value);
  }

  /** The value to send, with `noise` training standard deviations added. */
  async value(noise) {
    const { name, columns } = this.#view;
    const cells = this.#cells;
    if (this.#read.cells !== cells) this.#read = { cells, readings: await this.#page.read(name, cells) };
    const { readings } = this.#read;
    this.#showRemarks();
    const random = new Random(name);
    const noisy = readings.map(({ value }, index) => disturb(columns[index], value, noise, random));
    this.#draw(readings.map(({ value }, index) => noisy[index] ?? value));
    return cells.map((cell, index) => noisy[index] ?? cell);
  }

  /** If the control is one of its fields: the `columns` from there on, and how to `fill` them. */
  fieldAt(control) {
    const [first] = [...this.#shown].find(([, field]) => field.control === control) ?? [];
    if (first === undefined) return undefined;
    const fill = (texts) => {
      this.#type(first, texts);
      this.#showFields();
      this.reveal(this.columns[first])?.focus();
    };
    return { columns: this.columns.slice(first), fill };
  }

  /** Returns the column's field, if it has that column. */
  reveal(name) {
    const index = this.columns.indexOf(name);
    if (index < 0) return undefined;
    this.element.querySelector("details").open = true;
    if (!this.#shown.has(index)) {
      this.#filter.value = name;
      this.#showFields();
    }
    return this.#shown.get(index)?.control;
  }

  #showFields() {
    const wanted = this.#filter.value.trim().toLowerCase();
    const matches = [...this.columns.keys()].filter((index) => this.columns[index].toLowerCase().includes(wanted));
    const shown = matches.slice(0, FIELDS_SHOWN);
    this.#shown.clear();
    this.#fields.replaceChildren(...shown.map((index) => this.#field(this.#view.columns[index], index)));
    this.#showRemarks();
    this.#overflow.hidden = shown.length > 0 && shown.length === matches.length;
    this.#overflow.textContent = shown.length
      ? `The first ${shown.length} of ${whole(matches.length)}. Find the others by name.`
      : "No column has that in its name.";
  }

  #field(column, index) {
    const text = String(this.#cells[index] ?? "");
    const control = choices(column).length
      ? element("select", {}, ...options(column, text))
      : element("input", { type: "text", placeholder: "missing", spellcheck: false });
    const remark = element("small");
    control.value = text;
    control.ariaLabel = column.name;
    control.oninput = () => {
      this.#type(index, [control.value]);
      this.#page.changed();
    };
    this.#shown.set(index, { control, remark });
    return element("label", {}, element("span", { dir: "auto" }, column.name), control, remark);
  }

  #type(first, texts) {
    this.#cells = this.#cells.map((cell, index) => (index - first in texts ? texts[index - first] || null : cell));
  }

  #showRemarks() {
    if (this.#read.cells !== this.#cells) return;
    for (const [index, { control, remark }] of this.#shown) {
      const reading = this.#read.readings[index];
      control.ariaInvalid = String(Boolean(reading.unreadable));
      remark.textContent = remarkOn(this.#cells[index], reading);
    }
  }

  #draw(values) {
    const { width, height, deviations } = PROFILE;
    const pen = this.#profile.getContext("2d");
    const step = width / this.columns.length;
    pen.clearRect(0, 0, width, height);
    pen.fillStyle = "#5b8fe0";
    this.#view.columns.forEach(({ mean, spread }, index) => {
      if (typeof values[index] !== "number") return;
      const size = spread ? (values[index] - mean) / spread / deviations : 0;
      pen.fillRect(index * step, height / 2, Math.max(step * 0.85, 1), (-size * height) / 2);
    });
    this.numbers = values;
  }
}

const choices = (column) => (column.kind === "boolean" ? [false, true] : column.categories);

function options(column, current) {
  const known = choices(column).map(String);
  const pasted = current && !known.includes(current) ? [current] : [];
  return [new Option("(missing)", ""), ...[...known, ...pasted].map((choice) => new Option(choice, choice))];
}

function remarkOn(cell, { value, unseen, unreadable, likelier }) {
  if (unreadable) return "can't be read";
  if (unseen) return "not seen in training";
  if (likelier) return `read as ${value}, not ${likelier}`;
  const typed = String(cell ?? "").trim();
  if (value === null) return typed && "read as missing";
  return typed === String(value).trim() || Number(typed) === value ? "" : `read as ${value}`;
}

/** A number moves by its spread. A choice is redrawn, the more likely the larger the noise. Undefined is no change. */
function disturb(column, value, noise, random) {
  const [shift, chance, pick] = [random.normal(), random.uniform(), random.uniform()];
  if (value === null || value === undefined || noise === 0) return undefined;
  if (column.kind === "number") return value + noise * (column.spread ?? 0) * shift;
  const others = choices(column);
  return chance < noise / (1 + noise) ? others[Math.floor(pick * others.length)] : undefined;
}
