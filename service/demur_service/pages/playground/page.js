import { Problem, Service } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { showOpinion } from "./opinion.js";
import { announce, showVerdict } from "./verdict.js";
import { ViewCard } from "./view-card.js";

const service = new Service();
const main = document.querySelector("main");
let model;
let cards = [];
let instanceJson = "";
let outdated = false;
/** JSON that a person has typed and not yet used is overwritten only by choosing an example. */
let jsonEdited = false;

/** Asks about the instance as it now stands. One request is out at a time, so answers can't cross. */
async function refresh() {
  outdated = true;
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  while (outdated) {
    outdated = false;
    await ask().catch(showProblem);
  }
  main.ariaBusy = "false";
}

async function ask() {
  if (!model) return describe();
  const values = await Promise.all(cards.map(async (card) => [card.name, await card.value()]));
  instanceJson = JSON.stringify(Object.fromEntries(values));
  showJson();
  const answer = await service.predict(`{"instances": [${instanceJson}]}`).catch(async (problem) => {
    // The instance may only be wrong for a model that has replaced ours.
    if (problem.status !== 422 || (await service.describe()).version === model.version) throw problem;
  });
  if (answer?.model.version !== model.version) return describe();
  showVerdict(model, answer.predictions[0]);
  showOpinion(model, answer.predictions[0]);
  byId("opinion").hidden = false;
}

async function describe() {
  const previous = model;
  model = await service.describe();
  const device = model.provider.replace("ExecutionProvider", "");
  byId("identity").textContent = `${model.name} · ${model.version} · ${model.recipe} · ${device}`;
  byId("examples").replaceChildren(...model.examples.map(exampleButton));
  main.hidden = false;
  outdated = true;
  // A recalibrated model has the same views, and the person's edits carry over to it.
  if (JSON.stringify(previous?.views) === JSON.stringify(model.views)) return;
  cards = model.views.map((view) => new ViewCard(view, edited));
  byId("views").replaceChildren(...cards.map((card) => card.element));
  load(model.examples[0]?.instance ?? model.example, byId("examples").firstChild);
}

function exampleButton({ title, instance }) {
  const button = element("button", { type: "button", ariaPressed: "false" }, title);
  button.onclick = () => {
    jsonEdited = false;
    load(instance, button);
  };
  return button;
}

function load(instance, example) {
  for (const card of cards) card.load(instance);
  edited(example);
}

function edited(example) {
  for (const button of byId("examples").children) button.ariaPressed = String(button === example);
  refresh();
}

function showProblem(problem) {
  // An opinion on an earlier instance would mislead.
  byId("opinion").hidden = true;
  if (problem.status !== 401) return announce("problem", "No opinion.", problem.message);
  announce("problem", service.key ? "That key was refused." : "This service needs an API key.", "");
  byId("key-form").hidden = false;
  byId("key").focus();
}

/** Only while it is in view: a photo makes megabytes of text. */
function showJson() {
  if (byId("json").open && !jsonEdited) byId("json-text").value = instanceJson;
}

async function useJson() {
  const text = byId("json-text").value;
  let pasted;
  try {
    pasted = JSON.parse(text);
  } catch (error) {
    throw new Problem(`This isn't JSON: ${error.message}`);
  }
  const isBody = Array.isArray(pasted?.instances) && !cards.some(({ name }) => name === "instances");
  const instances = isBody ? pasted.instances : [pasted].flat();
  if (!instances.length) throw new Problem("There is no instance in this JSON.");
  // The service judges the text as it was typed: parsing has already turned 1e999 into Infinity.
  await service.predict(isBody ? text : `{"instances": ${Array.isArray(pasted) ? text : `[${text}]`}}`);
  jsonEdited = false;
  load(instances[0]);
  return instances.length > 1 ? `Showing the first of ${instances.length} instances.` : "";
}

byId("json").ontoggle = showJson;
byId("json-text").oninput = () => (jsonEdited = true);
byId("json-use").onclick = async () => {
  byId("json").ariaBusy = "true";
  byId("json-note").textContent = await useJson().catch((problem) => problem.message);
  byId("json").ariaBusy = "false";
};
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  service.key = byId("key").value.trim();
  byId("key-form").hidden = true;
  byId("key").value = "";
  refresh();
};
refresh();
