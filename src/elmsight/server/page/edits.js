// The edits of classes and of the selected samples, undo and redo, and the threshold slider.

import { promptConfirmation, promptLabel } from "./dialog.js";
import { $, catchErrors, formatCount, formatPercent, setText, showMessage } from "./dom.js";
import { gallery, getCardLabel, setSelection } from "./gallery.js";
import { chooseFiles } from "./import.js";
import { editModel, model, sendEdit } from "./model.js";
import { prefillLabel } from "./teach_form.js";
import { drawRegions } from "./viewport.js";

let savedThreshold = null;
let pendingThresholdSave = Promise.resolve();

async function applyEdit(path, body) {
  const { undo: description } = await editModel(path, body);
  showMessage(`Finished ${description}.`);
}

// A model cannot be empty, so removing its last class deletes its file.
function applyRemoval(path, body, isLastClass) {
  if (!isLastClass) return applyEdit(path, body);
  const options = { title: `Delete ${model.name}?`, text: "This removes its last class, and a model cannot be empty.", action: "Delete" };
  return promptConfirmation(options, () => applyEdit(path, body));
}

const listOtherLabels = (label) => model.classes.map((each) => each.label).filter((other) => other !== label);

const CLASS_ACTIONS = {
  "add-views": prefillLabel,
  "add-images": chooseFiles,
  rename: (label) =>
    promptLabel({ title: `Rename ${label}`, value: label, choices: [], action: "Rename" }, (newLabel) =>
      newLabel === String(label) ? null : applyEdit("rename", { label, new_label: newLabel }),
    ),
  merge: (label) =>
    promptLabel({ title: `Merge ${label} into`, choices: listOtherLabels(label), action: "Merge" }, (newLabel) => {
      if (!listOtherLabels(label).map(String).includes(newLabel)) throw new Error("Choose another of the model's classes.");
      return applyEdit("rename", { label, new_label: newLabel, merge: true });
    }),
  forget: (label) => applyRemoval("forget", { label }, model.classes.length === 1),
};

function deleteSelection() {
  const isRetained = ({ id, label }) => label !== null && !gallery.selectedIds.has(id);
  return applyRemoval("samples/remove", { ids: [...gallery.selectedIds] }, ![...gallery.samples.values()].some(isRetained));
}

// The selection is captured now, since an edit from elsewhere may change it while the dialog is open.
function moveSelection() {
  const ids = [...gallery.selectedIds];
  const suggestions = ids.map((id) => gallery.issues.get(id)?.suggested_label ?? null).filter((label) => label !== null);
  const choices = [...new Set([...suggestions, ...listOtherLabels(null)])];
  const title = `Move ${formatCount(ids.length, "sample")} to`;
  return promptLabel({ title, choices, action: "Move" }, (label) => applyEdit("samples/relabel", { ids, label }));
}

async function restoreStep(direction) {
  const description = model[direction];
  if (!description) return;
  await editModel(direction);
  showMessage(`${direction === "undo" ? "Undid" : "Redid"} ${description}.`);
}

function showThreshold() {
  setText($("threshold-value"), formatPercent($("threshold").valueAsNumber));
  drawRegions();
}

// Requests are serialized and each sends the current value, so the last one saved is the one shown.
function saveThreshold() {
  const sendThreshold = () => {
    savedThreshold = $("threshold").valueAsNumber;
    return sendEdit("PUT", "threshold", { body: { threshold: savedThreshold } });
  };
  pendingThresholdSave = pendingThresholdSave.then(sendThreshold, sendThreshold);
  return pendingThresholdSave;
}

function findShortcut({ key, ctrlKey, metaKey, shiftKey, target }) {
  if (target.closest("input[type=text], dialog")) return null;
  if ((ctrlKey || metaKey) && key.toLowerCase() === "z") return () => restoreStep(shiftKey ? "redo" : "undo");
  if (ctrlKey || metaKey || !gallery.selectedIds.size || !target.closest("#library, #selection-bar")) return null;
  return { Delete: deleteSelection, Backspace: deleteSelection, m: moveSelection, Escape: () => setSelection([]) }[key];
}

let lastThreshold = null;
model.addEventListener("change", () => {
  for (const direction of ["undo", "redo"]) {
    const button = $(direction);
    button.ariaDisabled = !model[direction]; // unlike `disabled`, this keeps the focus
    button.title = button.ariaLabel = `${button.textContent} ${model[direction] ?? ""}`.trim();
  }
  if (![lastThreshold, savedThreshold].includes(model.threshold)) $("threshold").value = savedThreshold = model.threshold;
  lastThreshold = model.threshold;
  showThreshold();
});
gallery.addEventListener("select", () => {
  const count = gallery.selectedIds.size;
  if (!count && $("selection-bar").contains(document.activeElement)) $("classes-title").focus({ preventScroll: true });
  $("selection-bar").hidden = count === 0;
  setText($("selection-count"), `${count.toLocaleString("en")} selected`);
});
addEventListener("keydown", (event) => {
  const action = findShortcut(event);
  if (action && !event.repeat) catchErrors(action)(event);
});
$("classes").onclick = (event) => {
  const action = CLASS_ACTIONS[event.target.name];
  if (action) catchErrors(() => action(getCardLabel(event.target)))(event);
};
$("delete-selection").onclick = catchErrors(deleteSelection);
$("move-selection").onclick = catchErrors(moveSelection);
$("clear-selection").onclick = () => setSelection([]);
$("undo").onclick = catchErrors(() => restoreStep("undo"));
$("redo").onclick = catchErrors(() => restoreStep("redo"));
$("threshold").oninput = showThreshold;
$("threshold").onchange = catchErrors(saveThreshold);
