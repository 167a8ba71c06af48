import { Problem } from "../shared/api.js";
import { byId } from "../shared/dom.js";
import { sentence } from "../shared/words.js";
import { ModelService } from "./model-service.js";
import { showOpinion } from "./opinion.js";
import { Pasting } from "./pasting.js";
import { Row } from "./row.js";
import { announce, askFallback, showVerdict } from "./verdict.js";

/** An answer that comes sooner replaces the last without a flicker. */
const OLD_AFTER_MS = 400;
const POLL_MS = 3000;

const main = document.querySelector("main");
const service = new ModelService();
const row = new Row({
  changed: () => ((isPasteRefused = false), refresh()),
  chosen: startAfresh,
  read: (view, cells) => service.read(view, cells),
  readSignal: (view, text) => service.readSignal(view, text),
});
const pasting = new Pasting(service, row, showRefusedPaste);
let wanted = new URLSearchParams(location.search).get("model") ?? "";
let model;
let outdated = false;
let listed = "";
let sent = "";
let isDown = false;
let isPasteRefused = false;

/** Asks about the row as it now stands. One request is out at a time, so answers can't cross. */
async function refresh() {
  outdated = true;
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  while (outdated) {
    outdated = false;
    const timer = setTimeout(showWaiting, OLD_AFTER_MS);
    await ask().catch(showProblem);
    clearTimeout(timer);
  }
  main.ariaBusy = "false";
}

/** Notices an outage, its end and other models, while nobody touches the page. It predicts nothing unless one came. */
async function watch() {
  if (!document.hidden && main.ariaBusy !== "true" && byId("key-form").hidden) {
    await listModels().then((models) => {
      const isChanged = models.find(({ name }) => name === wanted)?.version !== model?.version;
      if (isDown || isChanged) return refresh();
    }, showProblem);
  }
  setTimeout(watch, POLL_MS);
}

async function ask() {
  isDown = false;
  if (model?.name !== wanted) return describe();
  const answer = await predict().catch(async (problem) => {
    // A second model has come, and so ours now goes by its name.
    if (problem.status === 404 && !service.name && (await service.models()).length > 1) return;
    // The row may only be wrong for a model that has replaced ours.
    if (problem.status !== 422 || (await service.describe()).version === model.version) throw problem;
  });
  if (answer?.model.version !== model.version || answer.model.name !== model.name) return describe();
  if (isPasteRefused) return showRefusedPaste();
  const [prediction] = answer.predictions;
  showVerdict(prediction);
  if (prediction.abstain && "fallback" in prediction) askFallback(service, sent);
  showOpinion(model, prediction);
  byId("opinion").hidden = false;
  byId("old").hidden = true;
  byId("review").hidden = !("prediction_id" in prediction);
  byId("broken").hidden = !prediction.reasons.includes("broken");
}

async function predict() {
  sent = JSON.stringify(await row.instance());
  pasting.show(sent);
  return service.predict(`{"instances": [${sent}], "explain": true, "trial": true, "fallback": false}`);
}

async function describe() {
  const models = await listModels();
  if (!models.length) throw new Problem("The service has no model yet.");
  wanted ||= (models.find((each) => each.default) ?? models[0]).name;
  service.name = models.length === 1 && models[0].name === wanted ? "" : wanted;
  const previous = model;
  model = await service.describe();
  const device = model.provider.replace("ExecutionProvider", "");
  const facts = [...(models.length > 1 ? [] : [model.name]), model.version, model.recipe, device];
  byId("identity").textContent = facts.join(" · ");
  byId("model").value = model.name;
  byId("opinion").hidden = true;
  main.hidden = false;
  outdated = true;
  // Someone who has just chosen another model knows that it changed.
  const isNews = previous?.name === model.name && previous.version !== model.version;
  const fate = row.fit(model, { isReplacement: isNews });
  showNotice(isNews ? `The model changed, from version ${previous.version} to ${model.version}. ${fate}` : "");
}

async function listModels() {
  const models = await service.models();
  // Replacing the options would close the list under a person's hand.
  if (listed === (listed = JSON.stringify([wanted, models.map(({ name }) => name)]))) return models;
  const gone = wanted && !models.some(({ name }) => name === wanted) ? [new Option(`${wanted} (not served)`, wanted)] : [];
  byId("model").replaceChildren(...gone, ...models.map(({ name }) => new Option(name, name, false, name === wanted)));
  byId("model").hidden = byId("model").length < 2;
  return models;
}

function startAfresh() {
  pasting.reset();
  showNotice("");
}

function showNotice(text) {
  Object.assign(byId("notice"), { hidden: !text, textContent: text });
}

function showWaiting() {
  byId("old").hidden = false;
  announce("waiting", "Waiting for the service…");
}

function showRefusedPaste() {
  isPasteRefused = true;
  byId("old").hidden = false;
  announce("problem", "No opinion.", `The paste wasn't used. ${byId("json-note").textContent}`);
}

async function showProblem({ status, message }) {
  byId("old").hidden = false;
  isDown = !status || status === 404 || status >= 502;
  if (status === 401) return askForKey();
  if (status === 404) await listModels().catch(() => {});
  if (status !== 413 && status !== 422) return announce("problem", "No opinion.", sentence(message), { canRetry: true });
  byId("opinion").hidden = true;
  const tooLarge = "This row is too large for the service. Choose a smaller image, or a shorter text.";
  announce("problem", "No opinion.", status === 413 ? tooLarge : row.reword(message));
}

function askForKey() {
  announce("problem", service.key ? "That key was refused." : "This service needs an API key.");
  byId("key-form").hidden = false;
  byId("key").focus();
}

byId("retry").onclick = refresh;
byId("model").onchange = ({ target }) => {
  wanted = target.value;
  isPasteRefused = false;
  pasting.reset();
  history.replaceState(null, "", `?${new URLSearchParams({ model: wanted })}`);
  refresh();
};
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  service.key = byId("key").value.trim();
  byId("key-form").hidden = true;
  byId("key").value = "";
  refresh();
};
refresh().then(() => setTimeout(watch, POLL_MS));
