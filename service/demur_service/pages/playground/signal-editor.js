import { element } from "../shared/dom.js";
import { measure, waveform } from "../shared/waveform.js";
import { counted } from "../shared/words.js";
import { Random } from "./random.js";

/** How sensors fail. Each maps a reading, given its place from 0 to 1 and its channel's figures. */
const FAILURES = {
  "Flat line": (reading, { level }) => level,
  Clipping: (reading, { level, amplitude }) => Math.min(level + amplitude / 2, Math.max(level - amplitude / 2, reading)),
  "Long dropout": (reading, { place }) => (place > 0.2 && place < 0.8 ? null : reading),
  "Mains hum": (reading, { place, amplitude, length }) => reading + 3 * amplitude * Math.sin(2 * Math.PI * Math.min(12.5, length / 5) * place),
  "Gain 10 times too high": (reading) => 10 * reading,
  "Gain 10 times too low": (reading) => reading / 10,
};

/** Edits a signal view. Readings go out as they were pasted, unless noise or a failure changes them. */
export class SignalEditor {
  noiseScale = { max: 10, step: 0.25, unit: "σ" };

  #view;
  #page;
  #value;
  /** The service's reading of a value, as channels of numbers. */
  #read = {};
  #waves = element("div", { className: "waves" });
  #failure = element("select", {}, new Option("None", ""), ...Object.keys(FAILURES).map((name) => new Option(name)));
  #box = element("textarea", { rows: 1, spellcheck: false, wrap: "off" });

  constructor(view, page) {
    this.#view = view;
    this.#page = page;
    this.columns = [view.name];
    const readings = counted(view.length, "reading");
    this.caption = `signal, ${view.channels > 1 ? `${view.channels} channels of ` : ""}${readings}`;
    this.#failure.oninput = () => page.changed();
    this.#box.ariaLabel = `Readings of ${view.name}`;
    this.#box.placeholder = `Paste ${readings}${view.channels > 1 ? ", a row or a column for each channel" : ", in a row or a column"}`;
    this.#box.oninput = () => {
      if (!this.#box.value.trim()) return;
      this.#value = split(this.#box.value, view.channels);
      page.changed();
    };
    this.#box.onfocus = () => this.#box.select();
    const failure = element("label", { className: "fault" }, "Sensor failure", this.#failure);
    this.element = element("div", {}, this.#waves, failure, element("div", { className: "text" }, this.#box));
  }

  get cells() {
    return [this.#value];
  }

  set cells([value]) {
    this.#value = value;
    this.#box.value = this.#failure.value = "";
    this.#waves.replaceChildren();
  }

  load(value) {
    this.cells = [value];
  }

  /** The value to send, with `noise` times its own amplitude added, and then the failure. */
  async value(noise) {
    const value = this.#value;
    if (value === null) return null;
    if (this.#read.value !== value) this.#read = { value, channels: await this.#page.read(this.#view.name, value) };
    const { channels } = this.#read;
    if (!channels) {
      this.#waves.replaceChildren();
      return value;
    }
    const random = new Random(this.#view.name);
    const fail = FAILURES[this.#failure.value] ?? ((reading) => reading);
    const spoiled = channels.map((readings) => {
      const [{ level, amplitude }, { length }] = [measure(readings), readings];
      const spoil = (reading, index) => fail(reading + noise * amplitude * random.normal(), { level, amplitude, length, place: index / length });
      return readings.map((reading, index) => (reading === null ? null : spoil(reading, index)));
    });
    this.#waves.replaceChildren(waveform(this.#view, spoiled, channels));
    return noise || this.#failure.value ? spoiled : value;
  }
}

/** Pasted text as channels of cells. Where there are tabs, semicolons or a line a reading, a comma is a decimal mark. */
function split(text, channels) {
  const rows = text.replace(/\]\s*,\s*\[/g, "\n").replace(/^\s*\[+|\]+\s*$|\r?\n$/g, "").split(/\r?\n/);
  const isColumn = channels === 1 && rows.length > 1;
  const mark = [/\t/, /;/, ...(isColumn ? [] : [/, /, /(?<=\S) +(?=\S)/, /,/])].find((each) => each.test(rows[0])) ?? /\t/;
  const cells = rows.map((row) => row.split(mark));
  const isDown = cells.length !== channels && cells.every((row) => row.length === channels);
  const found = isDown ? cells[0].map((_, channel) => cells.map((row) => row[channel])) : cells;
  return found.length === 1 ? found[0] : found;
}
