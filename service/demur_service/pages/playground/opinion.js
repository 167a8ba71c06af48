import { byId, element } from "../shared/dom.js";
import { showDrivers } from "../shared/drivers.js";
import { listed, named } from "../shared/words.js";

const DISTRUSTED_BELOW = 0.5;
const CLASSES_SHOWN = 12;

const fixed = (mass) => mass.toFixed(2);
/** A long name takes two lines at most, and shows whole under the pointer. */
const clamped = (name) => element("bdi", { title: name }, name);
let showsAll = false;

export function showOpinion(model, prediction) {
  showClasses(model.classes, prediction);
  byId("vacuity").replaceChildren(massRow("Vacuity", bar({ vacuity: prediction.vacuity }), fixed(prediction.vacuity)));
  const members = (prediction.prediction_set ?? []).flatMap((name, place) => [place ? ", " : "", named(name)]);
  byId("prediction-set").hidden = !prediction.prediction_set;
  byId("prediction-set").replaceChildren("Prediction set, the classes that can't be ruled out: ", ...members);
  byId("why").hidden = !prediction.explanation.drivers.length;
  byId("drivers").replaceChildren(showDrivers(prediction));
  byId("sources").replaceChildren(...model.sources.map(({ name }) => sourceRow(name, prediction.sources[name])));
  byId("sources-legend").textContent = sourcesLegend(model);
  byId("conflict").textContent = fixed(prediction.conflict);
}

function sourcesLegend({ sources, views }) {
  const ofAll = sources.filter((source) => source.views.length > 1).map(({ name }) => name);
  if (!ofAll.length) return `Each source judges ${views.length > 1 ? "one view" : "the row"} by itself.`;
  const together = `${listed(ofAll)} ${ofAll.length > 1 ? "judge" : "judges"} all views together`;
  return ofAll.length < sources.length ? `${together}, and each other source one view by itself.` : `${together}.`;
}

function showClasses(classes, prediction) {
  const { belief, plausibility, label } = prediction;
  const many = classes.length > CLASSES_SHOWN;
  // A few classes keep their places, so that the eye can follow a bar while the input changes.
  const order = [...classes.keys()];
  if (many) order.sort((first, second) => belief[second] - belief[first]);
  const rows = order.slice(0, showsAll ? undefined : CLASSES_SHOWN).map((index) => {
    const masses = bar({ belief: belief[index], vacuity: plausibility[index] - belief[index] });
    const row = massRow(classes[index], masses, `[${fixed(belief[index])}, ${fixed(plausibility[index])}]`);
    row.classList.toggle("leading", classes[index] === label);
    return row;
  });
  byId("classes").replaceChildren(...rows);

  const toggle = byId("all-classes");
  toggle.hidden = !many;
  toggle.textContent = showsAll ? `Show the ${CLASSES_SHOWN} most believed` : `Show all ${classes.length} classes`;
  toggle.onclick = () => {
    showsAll = !showsAll;
    showClasses(classes, prediction);
  };
}

function massRow(name, masses, figure) {
  const cells = [element("td", { className: "wide" }, masses), element("td", { className: "figure" }, figure)];
  return element("tr", {}, element("th", { scope: "row" }, clamped(name)), ...cells);
}

function sourceRow(name, { present, label, vacuity, trust }) {
  const gauge = (kind, share) =>
    element("td", {}, element("div", { className: "gauge" }, bar({ [kind]: share }), fixed(share)));
  const says = present ? (label ?? "nothing") : "missing";
  return element(
    "tr",
    { className: present ? "" : "muted" },
    element("th", { scope: "row" }, clamped(name)),
    element("td", { className: label === null ? "says muted" : "says" }, clamped(says)),
    gauge("vacuity", vacuity),
    gauge(trust < DISTRUSTED_BELOW ? "distrust" : "trust", trust),
  );
}

/** A track from 0 to 1 with one stretch after another, each named by its style. */
function bar(shares) {
  const stretches = Object.entries(shares).map(([className, share]) => {
    const stretch = element("i", { className });
    stretch.style.width = `${100 * share}%`;
    return stretch;
  });
  return element("div", { className: "bar", ariaHidden: "true" }, ...stretches);
}
