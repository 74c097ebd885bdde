// The steps before a recording: the empty scene, the target and the name.

import { sendRequest } from "./api.js";
import { $, catchErrors, setText, showMessage } from "./dom.js";
import { model } from "./model.js";
import { isRecording, startRecording } from "./recording.js";
import { tab } from "./tab.js";
import { boxEditor, selectTrack, viewport } from "./viewport.js";

const isSelected = () => viewport.result.regions.some((region) => region.track_id === viewport.selectedId);
const needsEmptyScene = () => viewport.mode !== "regions" && !viewport.result.has_empty_scene && !tab.skipsEmptyScene;

function hasTarget() {
  if (viewport.mode === "regions") return isSelected();
  return Boolean(boxEditor.box || isSelected() || viewport.result.has_empty_scene);
}

function formatTargetPrompt() {
  if (viewport.mode === "box") return "Hold the object so that it fills the box";
  if (isSelected()) return `The ${model.subject} in blue is selected`;
  if (viewport.mode === "regions") return `Click ${model.subject === "face" ? "a face" : "an object"} in the image`;
  if (boxEditor.box) return "The object in the box will be followed";
  if (!viewport.result.has_empty_scene && tab.skipsEmptyScene) return "Draw a box around the object";
  return "Hold the object up, or draw a box around it";
}

function showSteps() {
  if (!viewport.result) return;
  const isCaptured = viewport.result.has_empty_scene;
  $("empty-step").hidden = viewport.mode === "regions";
  $("empty-step").classList.toggle("done", isCaptured);
  setText($("empty-prompt"), isCaptured ? "The empty scene is captured" : "Take your objects out of view");
  setText($("capture"), isCaptured ? "Capture again" : "Capture empty scene");
  $("skip").hidden = !needsEmptyScene();
  setText($("select-prompt"), formatTargetPrompt());
  $("toggle-box").hidden = viewport.mode !== "scene";
  setText($("toggle-box"), boxEditor.box ? "Remove the box" : "Draw a box");
  const currentStepId = needsEmptyScene() ? "empty-step" : hasTarget() ? "name-step" : "select-step";
  for (const step of $("teach-form").querySelectorAll("li")) {
    step.ariaCurrent = step.id === currentStepId ? "step" : null;
  }
}

// Fill in the label of an existing class, to add views to it.
export function prefillLabel(label) {
  if (isRecording()) throw new Error("Finish or discard the recording first.");
  $("name").value = label;
  scrollTo({ top: 0 });
  $("record").focus();
}

async function captureEmptyScene() {
  const { known_as: labels } = await sendRequest("PUT", "empty-scene", { query: { camera: tab.camera } });
  if (labels.length) {
    showMessage(`The model sees ${labels.join(", ")} in the empty scene. If that is right, remove it and capture again.`, true);
  }
  $("name").focus({ preventScroll: true });
}

async function submitForm() {
  if (!viewport.result) throw new Error("Wait for the first frame.");
  if (needsEmptyScene()) throw new Error("First capture the empty scene, or skip that step.");
  if (!hasTarget()) {
    throw new Error(viewport.mode === "scene" ? "First draw a box around the object." : `First click the ${model.subject} in the image.`);
  }
  if (!$("name").value.trim()) return $("name").focus();
  await startRecording($("name").value.trim(), isSelected() ? viewport.selectedId : null);
}

viewport.addEventListener("frame", showSteps);
viewport.addEventListener("select", ({ trackId }) => {
  if (isRecording()) return;
  selectTrack(trackId);
  if (trackId !== null) boxEditor.removeBox();
  $("name").focus({ preventScroll: true });
});
boxEditor.addEventListener("input", () => {
  if (boxEditor.box) selectTrack(null);
  showSteps();
});
$("capture").onclick = catchErrors(captureEmptyScene);
$("skip").onclick = () => {
  tab.skipsEmptyScene = true;
  showSteps();
  $(viewport.mode === "scene" ? "toggle-box" : "name").focus();
};
$("toggle-box").onclick = () => (boxEditor.box ? boxEditor.removeBox() : boxEditor.createBox());
$("manual-box").addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || viewport.mode !== "scene") return;
  boxEditor.removeBox();
  $("toggle-box").focus();
});
$("teach-form").onsubmit = catchErrors(submitForm);
