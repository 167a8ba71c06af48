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

/** Edits a signal view. The service reads what is in its box. */
export class SignalEditor {
  noiseScale = { max: 10, step: 0.25, unit: "σ" };

  #view;
  #page;
  #value;
  /** What was typed or pasted, until the service has read it. */
  #text;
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
      this.#text = this.#box.value;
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
    this.#text = undefined;
    this.#box.value = this.#failure.value = "";
    this.#waves.replaceChildren();
  }

  load(value) {
    this.cells = [value];
  }

  /** The value to send, with `noise` times its own amplitude added, and then the failure. */
  async value(noise) {
    const text = this.#text;
    if (text !== undefined) {
      this.#waves.replaceChildren();
      const read = await this.#page.readSignal(this.#view.name, text);
      if (text === this.#text) [this.#value, this.#text] = [read, undefined];
    }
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
