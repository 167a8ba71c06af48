import { byId, element } from "../shared/dom.js";
import { named, quoted, whole } from "../shared/words.js";

const KEYS = [..."1234567890"];
const MOST_SHOWN = 100;
const SHORT_NAME = 2;
const LONGEST_LINE = 22;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** The classes to choose from: a key for each of a few, and a search box for many or for a new one. */
export class Picker {
  #search = byId("class-search");
  #choices = byId("choices");
  #choose;
  #version;
  /** By model, the labels that it has no class for. */
  #others = new Map();
  /** Whether the person went to the search box. With many classes the page puts the focus there itself. */
  #isSought = false;
  #byKey = new Map();

  /** `choose` gets a class and the event, and returns whether it was taken. */
  constructor(choose) {
    this.#choose = choose;
    this.#search.oninput = () => this.#list();
    this.#search.onkeydown = (event) => this.#onSearchKey(event);
    this.#search.onpointerdown = () => this.#seek(true);
    this.#choices.onkeydown = (event) => this.#onChoiceKey(event);
  }

  show(version) {
    const hadFocus = byId("picker").contains(document.activeElement);
    const wasSearching = Boolean(this.#search.value);
    this.#search.value = "";
    if (version !== this.#version || wasSearching) {
      this.#version = version;
      this.#list();
    }
    this.#seek(false);
    // On a phone, focus would raise the keyboard over the row.
    const isFree = hadFocus || document.activeElement === document.body;
    if (this.#isMany && isFree && matchMedia("(hover: hover)").matches) this.#search.focus({ preventScroll: true });
    else if (wasSearching) this.#search.blur();
  }

  offer(model, others) {
    if (JSON.stringify(others) === JSON.stringify(this.#others.get(model) ?? [])) return;
    this.#others.set(model, others);
    if (this.#version?.name === model && !this.#search.value) this.#list();
  }

  /** Returns whether the key means anything here. */
  press(event) {
    if (event.key === "/") this.#seek(true).focus();
    else if (this.#byKey.has(event.key)) this.#choose(this.#byKey.get(event.key), event);
    else return false;
    return true;
  }

  /** Whether a U in the empty search box starts a name. Otherwise it undoes, as it does elsewhere. */
  get needsU() {
    return this.#isSought || !this.#isMany || this.#classes.some((name) => folded(name).startsWith("u"));
  }

  get #isMany() {
    return this.#version.classes.length > KEYS.length;
  }

  get #classes() {
    return [...new Set([...this.#version.classes, ...(this.#others.get(this.#version.name) ?? [])])];
  }

  #seek(isSought) {
    this.#isSought = isSought;
    byId("undo-key").textContent = this.#isMany && this.needsU ? "Ctrl+Z" : "U";
    return this.#search;
  }

  #list() {
    const [own, classes, typed] = [this.#version.classes, this.#classes, this.#search.value.trim()];
    // Only the model's classes have keys, which therefore never move. A class that is a digit has that digit.
    const spare = KEYS.filter((key) => !own.includes(key));
    const keys = new Map(this.#isMany ? [] : own.map((name) => [name, KEYS.includes(name) ? name : spare.shift()]));
    this.#byKey = new Map([...keys].map(([name, key]) => [key, name]));

    const found = typed ? matching(classes, typed) : classes;
    const isNew = typed && !classes.some((name) => name.toLowerCase() === typed.toLowerCase());
    // Where each class has a key, whoever types wants a new one, so Enter doesn't complete the name.
    const byEnter = typed && (this.#isMany || !isNew) ? found[0] : undefined;
    const buttons = found.slice(0, MOST_SHOWN).map((name) => this.#button(name, name === byEnter ? "Enter" : !typed && keys.get(name)));
    if (byEnter !== undefined) buttons[0].classList.add("first");
    // Second, where it is seen however many names match.
    if (isNew) buttons.splice(1, 0, this.#adder(typed, byEnter === undefined ? "Enter twice" : "Shift+Enter"));
    this.#choices.replaceChildren(...buttons);
    this.#choices.classList.toggle("many", this.#isMany);
    this.#choices.style.setProperty("--name", `${Math.min(Math.max(...own.map((name) => name.length)), LONGEST_LINE)}ch`);
    this.#choices.classList.toggle("short", own.every((name) => name.length <= SHORT_NAME));
    byId("more-choices").hidden = classes.length <= MOST_SHOWN;
    byId("more-choices").textContent = `${whole(Math.min(found.length, MOST_SHOWN))} of ${whole(classes.length)} classes`;
  }

  #button(name, key) {
    const hint = key && key !== name ? [element("kbd", { ariaHidden: "true" }, key)] : [];
    const button = element("button", { type: "button", ariaKeyShortcuts: key || null }, ...hint, named(name));
    if (!this.#version.classes.includes(name)) Object.assign(button, { className: "new", title: "The model lacks this class" });
    button.onclick = (event) => this.#choose(name, event);
    return button;
  }

  #adder(name, key) {
    const hint = element("kbd", { ariaHidden: "true" }, key);
    const button = element("button", { type: "button", className: "new add" }, hint, `Label as a new class, ${quoted(name)}`);
    button.onclick = (event) => {
      const model = this.#version.name;
      if (this.#choose(name, event)) this.offer(model, [...(this.#others.get(model) ?? []), name]);
    };
    return button;
  }

  #onSearchKey(event) {
    const [match, adder] = [".first", ".add"].map((kind) => this.#choices.querySelector(kind));
    if (event.isComposing) return;
    if (event.key === "Escape" && !this.#search.value) this.#search.blur();
    else if (event.key === "ArrowDown") this.#choices.firstElementChild?.focus();
    else if (event.key !== "Enter" || event.repeat) return;
    else if (adder && event.shiftKey) adder.click();
    else if (match) match.click();
    // A slip of the finger must not make a class, so a new one takes a second Enter.
    else adder?.focus();
    event.preventDefault();
  }

  #onChoiceKey(event) {
    const { nextElementSibling: next, previousElementSibling: previous } = event.target;
    const target = { ArrowDown: next, ArrowRight: next, ArrowUp: previous ?? this.#search, ArrowLeft: previous }[event.key];
    target?.focus();
    // Enter, held down, would label row after row.
    if (target || (event.repeat && event.key === "Enter")) event.preventDefault();
  }
}

/** Names that hold every word: the very name first, then those that start so. */
function matching(classes, typed) {
  const wanted = folded(typed);
  const rank = (name) => (name === typed ? 0 : folded(name) === wanted ? 1 : folded(name).startsWith(wanted) ? 2 : 3);
  const found = classes.filter((name) => wanted.split(/\s+/).every((word) => folded(name).includes(word)));
  return found.sort((one, other) => rank(one) - rank(other));
}
