// The clicked result: the samples most like it, and the buttons that correct it.

import { decodeJpeg, sendRequest } from "./api.js";
import { promptLabel } from "./dialog.js";
import { $, catchErrors, cloneTemplate, createButton, drawBitmap, formatLabel, formatPercent, setText, showMessage } from "./dom.js";
import { revealSample } from "./gallery.js";
import { editModel, model } from "./model.js";
import { isRecording } from "./recording.js";
import { tab } from "./tab.js";
import { createTile } from "./tile.js";
import { boxEditor, selectTrack, viewport } from "./viewport.js";

const MAX_CLASS_BUTTONS = 6;

let revision = null; // of the model that the similar samples are from

function hideResult() {
  if ($("result").contains(document.activeElement)) $("name").focus({ preventScroll: true });
  $("result").hidden = true;
}

function closeResult() {
  hideResult();
  selectTrack(null);
}

async function correctResult(label) {
  await editModel("selection/teach", { label }, { camera: tab.camera });
  closeResult();
  if (viewport.mode === "scene") boxEditor.removeBox();
  showMessage(label === null ? "Marked this view as background." : `Added this view to ${label}.`);
}

function createSimilarItem(sample) {
  const item = cloneTemplate("similar-item");
  const button = item.firstElementChild;
  button.prepend(createTile(sample));
  setText(item.querySelector("b"), formatLabel(sample.label));
  setText(item.querySelector("small"), sample.similarity.toFixed(2));
  button.onclick = () => revealSample(sample.id);
  return item;
}

async function showResult({ trackId }) {
  const region = viewport.result.regions.find((each) => viewport.mode === "box" || each.track_id === trackId);
  const body = { camera: tab.camera, track_id: trackId, box: trackId === null ? boxEditor.box : null };
  const { jpeg, similar } = await sendRequest("PUT", "selection", { body });
  drawBitmap($("result-image"), await decodeJpeg(jpeg));
  const name = region?.label ?? null;
  setText($("result-title"), name === null ? "Not recognized" : `${name} ${formatPercent(region.confidence)}`);
  $("similar").replaceChildren(...similar.map(createSimilarItem));
  const labels = new Set([...similar, ...model.classes].map((each) => each.label).filter((each) => each !== null));
  const createClassButton = (label) => createButton(label, catchErrors(() => correctResult(label)));
  $("corrections").replaceChildren(...[...labels].slice(0, MAX_CLASS_BUTTONS).map(createClassButton));
  revision = model.revision;
  $("result").hidden = isRecording();
  if (name !== null && !$("name").value) $("result-title").focus();
}

viewport.addEventListener("select", (event) => model.classes.length && !isRecording() && catchErrors(showResult)(event));
viewport.addEventListener("frame", () => isRecording() && hideResult());
model.addEventListener("change", () => model.revision !== revision && hideResult());
$("close-result").onclick = closeResult;
$("result").addEventListener("keydown", ({ key }) => key === "Escape" && closeResult());
$("mark-background").onclick = catchErrors(() => correctResult(null));
$("correct-other").onclick = catchErrors(() => promptLabel({ title: "Add this view to", action: "Add" }, correctResult));
