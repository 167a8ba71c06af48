import { Problem } from "./api.js";
import { element } from "./dom.js";
import { Random } from "./random.js";

const OPEN_UP_TO = 8;
const FIELDS_SHOWN = 48;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const PROFILE = { width: 640, height: 72, deviations: 6 };

/**
 * Edits a table view. Every kind's editor is built from the view's description and a callback, and has
 * `element`, `caption`, `noiseUnit`, `load(value)` and `value(noise)`.
 */
export class TableEditor {
  noiseUnit = "σ";

  #view;
  #changed;
  /** Each cell as it was typed; an empty one is missing. */
  #texts;
  #profile = element("canvas", { className: "profile", width: PROFILE.width, height: PROFILE.height });
  #filter = element("input", { type: "search", placeholder: "Find a column" });
  #fields = element("div", { className: "fields" });
  #overflow = element("p", { className: "muted" });

  constructor(view, changed) {
    const count = view.columns.length;
    this.#view = view;
    this.#changed = changed;
    this.caption = count === 1 ? "1 column" : `${count.toLocaleString("en")} columns`;
    this.#profile.role = "img";
    this.#profile.title = "How far each number that is sent lies from its training mean";
    this.#profile.hidden = count <= OPEN_UP_TO;
    this.#filter.ariaLabel = `Find a column of ${view.name}`;
    this.#filter.hidden = count <= FIELDS_SHOWN;
    this.#filter.oninput = () => this.#showFields();
    const cells = [element("summary", {}, "Cells"), this.#filter, this.#fields, this.#overflow];
    this.element = element("div", {}, this.#profile, element("details", { open: count <= OPEN_UP_TO }, ...cells));
  }

  /** Takes a value that the service accepts: an array, an object by column name, or null. */
  load(value) {
    this.#texts = this.#view.columns.map((column, index) => {
      const cell = value?.[Array.isArray(value) ? index : column.name] ?? "";
      return String(column.kind === "boolean" && cell !== "" ? Boolean(cell) : cell);
    });
    this.#showFields();
    this.#draw(this.#cells());
  }

  /** The value to send, with `noise` training standard deviations added. Throws a Problem for a bad cell. */
  value(noise) {
    const random = new Random(this.#view.name);
    const cells = this.#cells().map((cell, index) => disturb(this.#view.columns[index], cell, noise, random));
    this.#draw(cells);
    return cells;
  }

  #cells() {
    return this.#view.columns.map((column, index) => {
      const cell = parse(column, this.#texts[index]);
      if (cell !== undefined) return cell;
      throw new Problem(
        `Column “${column.name}” of view “${this.#view.name}” needs a number such as 1234.5, or nothing for a missing cell.`,
      );
    });
  }

  #showFields() {
    const wanted = this.#filter.value.trim().toLowerCase();
    const { columns } = this.#view;
    const matches = [...columns.keys()].filter((index) => columns[index].name.toLowerCase().includes(wanted));
    const shown = matches.slice(0, FIELDS_SHOWN);
    this.#fields.replaceChildren(...shown.map((index) => this.#field(columns[index], index)));
    this.#overflow.hidden = shown.length > 0 && shown.length === matches.length;
    this.#overflow.textContent = shown.length
      ? `The first ${shown.length} of ${matches.length.toLocaleString("en")}. Find the others by name.`
      : "No column has that in its name.";
  }

  #field(column, index) {
    const text = this.#texts[index];
    const control =
      column.kind === "number"
        ? element("input", { placeholder: "missing", spellcheck: false })
        : element("select", {}, ...options(column, text));
    const mark = () => (control.ariaInvalid = String(parse(column, control.value) === undefined));
    control.value = text;
    control.ariaLabel = column.name;
    control.oninput = () => {
      this.#texts[index] = control.value;
      mark();
      this.#changed();
    };
    mark();
    return element("label", {}, element("span", { title: column.name }, column.name), control);
  }

  #draw(cells) {
    const { width, height, deviations } = PROFILE;
    const pen = this.#profile.getContext("2d");
    const step = width / cells.length;
    pen.clearRect(0, 0, width, height);
    pen.fillStyle = "#5b8fe0";
    this.#view.columns.forEach(({ mean, spread }, index) => {
      if (typeof cells[index] !== "number") return;
      const size = spread ? (cells[index] - mean) / spread / deviations : 0;
      pen.fillRect(index * step, height / 2, Math.max(step * 0.85, 1), (-size * height) / 2);
    });
  }
}

const choices = (column) => (column.kind === "boolean" ? [false, true] : column.categories);

function options(column, current) {
  const known = choices(column).map(String);
  const unseen = current && !known.includes(current) ? [new Option(`${current} (unseen)`, current)] : [];
  return [new Option("(missing)", ""), ...known.map((choice) => new Option(choice, choice)), ...unseen];
}

/** The cell's JSON value, or undefined if a number is mistyped. */
function parse(column, typed) {
  const text = typed.trim();
  if (!text) return null;
  if (column.kind === "category") return text;
  if (column.kind === "boolean") return text === "true";
  // Infinity would travel as null, and so pass for a missing cell.
  return NUMBER.test(text) && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

/** A number moves by its spread. Any other cell is redrawn, the more likely the larger the noise. */
function disturb(column, cell, noise, random) {
  const [shift, chance, pick] = [random.normal(), random.uniform(), random.uniform()];
  if (cell === null || noise === 0) return cell;
  if (column.kind === "number") return cell + noise * (column.spread ?? 0) * shift;
  const others = choices(column);
  return chance < noise / (1 + noise) ? others[Math.floor(pick * others.length)] : cell;
}
