import { byId, element } from "../shared/dom.js";
import { moment, named, quoted, sentence, stressed } from "../shared/words.js";

let shown;

/** What the service didn't take. Each stays on the page until the person has chosen what becomes of it. */
export function showRejections(outbox, desk, changed) {
  const { rejected } = outbox;
  if (shown === (shown = JSON.stringify(rejected))) return;
  const notices = rejected.map(({ item, _id, conflict, cause }) => {
    const id = item.prediction_id;
    const button = (title, action) => element("button", { type: "button", onclick: () => (action(), changed()) }, title);
    const row = stressed(_id ?? id);
    const words = item.label ? ["Your label ", stressed(item.label), " for ", row] : ["What you said of ", row];
    const lost = item.undo && conflict ? ["You took back your word on ", row, ", but "] : [...words, " wasn't saved: "];
    const choices = [button(conflict ? `Keep ${quoted(conflict.label)}` : "Dismiss", () => (outbox.dismiss(id), desk.drop(id)))];
    if (conflict && (item.label || item.remove)) {
      const insist = () => outbox.add({ prediction_id: id, _id }, { ...item, replaces: conflict.label });
      choices.push(button(item.label ? `Use ${quoted(item.label)}` : "Remove it", insist));
    }
    const why = conflict
      ? [conflict.by ? named(conflict.by) : "someone", " labelled it ", stressed(conflict.label), ` on ${moment(conflict.time)}.`]
      : [sentence(cause)];
    return element("div", { className: "banner" }, element("p", {}, ...lost, ...why), ...choices);
  });
  byId("rejected").replaceChildren(...notices);
}
