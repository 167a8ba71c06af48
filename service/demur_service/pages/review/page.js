import { takeKeyFromAddress } from "../shared/api.js";
import { byId, element, setText } from "../shared/dom.js";
import { counted, sentence, whole } from "../shared/words.js";
import { AnswersTab } from "./answers-tab.js";
import { Desk } from "./desk.js";
import { refreshGuarantees } from "./guarantees-tab.js";
import { takeLease, thisTab } from "../shared/memory.js";
import { Outbox } from "./outbox.js";
import { QueueTab } from "./queue-tab.js";
import { showRejections } from "./rejections.js";
import { Store } from "./store.js";

const POLL_MS = 5000;
const TABS = ["queue", "answers", "guarantees"];

const main = document.querySelector("main");
const lease = takeLease();
const store = new Store();
const outbox = new Outbox(store, lease);
const desk = new Desk(store, outbox, lease);
const queueTab = new QueueTab(store, outbox, desk, synchronise);
const answersTab = new AnswersTab(store, outbox, {
  isHeld: (id) => desk.rows.some((row) => row.prediction_id === id),
  changed: synchronise,
  failed: showProblem,
});
let model = new URLSearchParams(location.search).get("model") ?? "";
let running;
let outdated = false;
let audited = 0;

/** Brings the service and the page up to date with each other. One round runs at a time, so replies can't cross. */
function synchronise() {
  show();
  outdated = true;
  return (running ??= rounds().finally(() => (running = undefined)));
}

function show() {
  queueTab.show();
  showRejections(outbox, desk, synchronise);
}

async function rounds() {
  main.ariaBusy = "true";
  while (outdated && !main.hidden) {
    outdated = false;
    await round().then(() => showTrouble(""), showProblem);
    show();
  }
  main.ariaBusy = "false";
}

async function round() {
  await outbox.send(() => desk.doubt());
  const { models } = await store.get("reviews");
  showModels(models);
  // Not after every label, since each makes the service work the check out again.
  if (!document.hidden && Date.now() - audited > POLL_MS / 2) {
    audited = Date.now();
    await refreshGuarantees(store, model);
  }
  await queueTab.refresh(models.reduce((sum, { name, waiting }) => sum + (!model || name === model ? waiting : 0), 0));
}

function showModels(models) {
  const titles = new Map([["", "All models"], ...models.map(({ name, waiting }) => [name, `${name} (${whole(waiting)})`])]);
  if (!titles.has(model)) titles.set(model, `${model} (unknown)`);
  const select = byId("model");
  select.hidden = titles.size <= 2 && !model;
  // Replacing the options would close the list under a person's hand.
  if (document.activeElement === select) return;
  select.replaceChildren(...[...titles].map(([value, title]) => element("option", { value, selected: value === model }, title)));
}

function showProblem(problem) {
  const unsent = outbox.entries.length;
  const kept = unsent ? ` This browser keeps ${counted(unsent, "unsaved label")}, and will send ${unsent > 1 ? "them" : "it"}.` : "";
  // A server that has no review key says how to set one, and not how to send one. No key would help.
  if (problem.status !== 401 || !problem.message.includes("Bearer")) return showTrouble(`${sentence(problem.message)}${kept || " Trying again…"}`);
  showTrouble(`${store.key ? "That key was refused." : ""}${kept}`);
  setText("key-help", sentence(problem.message));
  useKey("");
  main.hidden = true;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function showTrouble(text) {
  byId("trouble").hidden = !text;
  setText("trouble", text);
}

function useKey(key) {
  thisTab.set("key", (store.key = key));
  byId("forget-key").hidden = !key;
}

function enter(key) {
  useKey(key);
  byId("key-form").hidden = true;
  main.hidden = false;
  showTab();
}

function showTab() {
  const key = takeKeyFromAddress();
  if (key) return enter(key);
  audited = 0;
  const tab = TABS.find((name) => location.hash === `#${name}`) ?? TABS[0];
  for (const name of TABS) {
    byId(name).hidden = name !== tab;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === tab ? "page" : null;
  }
  scrollTo(0, 0);
  // Only after a round does the page know which rows it holds, and must keep the model's opinion of to itself.
  synchronise().then(() => tab === "answers" && !main.hidden && answersTab.search(model));
}

byId("model").onchange = ({ target }) => {
  model = target.value;
  history.replaceState(null, "", `?${new URLSearchParams(model ? { model } : {})}${location.hash}`);
  // The keys label rows again at once, instead of choosing another model.
  target.blur();
  desk.choose(model);
  desk.giveBack();
  showTab();
};
byId("reviewer").value = thisTab.get("reviewer") ?? "";
byId("reviewer").oninput = ({ target }) => thisTab.set("reviewer", target.value);
byId("reviewer").onkeydown = ({ key, target, isComposing }) => {
  if (!isComposing && ["Enter", "Escape"].includes(key)) queueTab.takeFocus(target);
};
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  // The whole link from the server's log will do.
  enter(byId("key").value.replace(/^.*#key=/, "").trim());
  byId("key").value = "";
};
byId("forget-key").onclick = async () => {
  desk.paused = true;
  desk.giveBack();
  await synchronise();
  useKey("");
  location.reload();
};
for (const type of ["pointerdown", "keydown", "wheel"]) addEventListener(type, () => desk.noticeActivity(), true);
addEventListener("hashchange", showTab);
addEventListener("online", synchronise);
setInterval(synchronise, POLL_MS);

desk.choose(model);
enter(thisTab.get("key") ?? "");
