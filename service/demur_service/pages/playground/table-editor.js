import { Problem } from "../shared/api.js";
import { element, quoted } from "../shared/dom.js";
import { Random } from "./random.js";

const OPEN_UP_TO = 8;
const FIELDS_SHOWN = 48;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const BOOLEANS = new Map([["true", true], ["1", true], ["false", false], ["0", false]]);
const PROFILE = { width: 640, height: 72, deviations: 6 };

/** Edits a table view. */
export class TableEditor {
  noiseScale = { max: 10, step: 0.25, unit: "σ" };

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
    this.#texts = this.#view.columns.map(({ name }, index) => String(value?.[Array.isArray(value) ? index : name] ?? ""));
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
      const wanted = column.kind === "boolean" ? "true or false" : "a number such as 1234.5";
      const place = `Column ${quoted(column.name)} of view ${quoted(this.#view.name)}`;
      throw new Problem(`${place} needs ${wanted}, or nothing for a missing cell.`);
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
    const typed = this.#texts[index];
    const text = column.kind === "boolean" ? String(parse(column, typed) ?? typed) : typed;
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
    control.onpaste = (event) => this.#pasteRow(event, index);
    mark();
    return element("label", {}, element("span", { title: column.name }, column.name), control);
  }

  /** A row copied from a spreadsheet fills this cell and those after it. */
  #pasteRow(event, first) {
    const texts = event.clipboardData.getData("text").replace(/\r?\n$/, "").split("\t");
    // Anything else lands in the one field, which then shows it as mistyped.
    if (texts.length < 2 || first + texts.length > this.#texts.length) return;
    event.preventDefault();
    const position = [...this.#fields.children].indexOf(event.target.parentNode);
    texts.forEach((text, offset) => (this.#texts[first + offset] = text));
    this.#showFields();
    this.#fields.children[position].control.focus();
    this.#changed();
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

/** The cell's JSON value, or undefined if it is mistyped. */
function parse(column, typed) {
  const text = typed.trim();
  if (!text) return null;
  if (column.kind === "category") return text;
  if (column.kind === "boolean") return BOOLEANS.get(text.toLowerCase());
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
