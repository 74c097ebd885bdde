// The recording of this tab. The server holds it, and each frame's result reports its progress.

import { sendRequest } from "./api.js";
import { $, catchErrors, formatCount, setText, showMessage } from "./dom.js";
import { editModel, model } from "./model.js";
import { isSourcePaused, resumeForRecording } from "./source.js";
import { tab } from "./tab.js";
import { boxEditor, selectTrack, viewport } from "./viewport.js";

const COUNTDOWN_SECONDS = 3; // with a camera, to bring the object or the face into position

// Unseen viewpoints are usually rejected, so a recording shows these instructions in order.
const INSTRUCTIONS = {
  object: [
    "Turn it slowly, to show every side.",
    "Now show it from above, and keep turning.",
    "Now from lower down, and keep turning.",
    "Last, move it closer and farther away.",
  ],
  face: [
    "Look at the camera, and turn your head a little each way.",
    "Now look a little up, and a little down.",
    "Now smile, talk and frown.",
    "Last, move closer and farther away.",
  ],
};

let progress = null;
let lastChangeTime = 0; // a frame that was requested earlier reports the recording as it was before

export const isRecording = () => progress !== null;

function formatInstruction({ views, most_views: maxViews, in_sight: isVisible, lost, countdown, notice }) {
  if (lost) {
    const remedy = viewport.mode === "scene" ? "Draw a box around it" : "Click it";
    return `The ${model.subject} was lost: ${lost}. The views are kept. ${remedy} to continue, or finish.`;
  }
  if (countdown) return "Get ready. Recording starts when the countdown ends.";
  if (!isVisible) return notice ?? `The ${model.subject} is not detected in this frame.`;
  if (isSourcePaused()) return "The source is paused. Play or step to record more views.";
  const instructions = INSTRUCTIONS[model.subject];
  return instructions[Math.min(Math.floor((instructions.length * views) / maxViews), instructions.length - 1)];
}

function showProgress(newProgress) {
  const hasToggled = (progress === null) !== (newProgress === null);
  progress = newProgress;
  $("teach-form").hidden = progress !== null;
  $("recording").hidden = progress === null;
  if (hasToggled) $(progress ? "finish" : "name").focus({ preventScroll: true });
  if (!progress) return;
  const { label, views, most_views: maxViews, known_as: knownLabels, in_sight: isVisible, lost, notice } = progress;
  setText($("recording-name"), label);
  setText($("recording-count"), maxViews ? `${views} of ${formatCount(maxViews, "view")}` : "");
  Object.assign($("progress"), { value: views, max: maxViews || 1 });
  setText($("instruction"), maxViews ? formatInstruction(progress) : "");
  setText($("notice"), (isVisible && !isSourcePaused() && notice) || "");
  const warning = `The model already knows this ${model.subject} as ${knownLabels.join(", ")}. Finish only if that is wrong.`;
  setText($("known-warning"), knownLabels.length ? warning : "");
  $("continue").hidden = !(lost && viewport.mode === "scene" && viewport.result.has_empty_scene);
}

async function changeRecording(sendChange) {
  lastChangeTime = Infinity;
  try {
    await sendChange();
  } finally {
    lastChangeTime = performance.now();
  }
}

// Without a `trackId` or a box, the target is whatever enters the empty scene.
async function setTarget(label, trackId, hasCountdown) {
  const countdown = hasCountdown && $("playback").hidden ? COUNTDOWN_SECONDS : 0;
  const box = trackId === null ? boxEditor.box : null;
  const body = { label, camera: tab.camera, track_id: trackId, box, follow: viewport.mode === "scene", countdown };
  await changeRecording(() => sendRequest("PUT", "recording", { body }));
  resumeForRecording();
}

export async function startRecording(label, trackId) {
  await setTarget(label, trackId, true);
  selectTrack(null);
  showProgress({ label, views: 0, known_as: [] });
}

async function finishRecording() {
  const { label, views } = progress;
  await changeRecording(() => {
    setText($("instruction"), "Training…");
    setText($("notice"), "");
    return editModel("recording/finish", null, { camera: tab.camera });
  });
  $("name").value = "";
  showProgress(null);
  showMessage(`Learned ${label} from ${formatCount(views, "view")}. If it is missed from some viewpoint, add views from there.`);
}

async function discardRecording() {
  await changeRecording(() => sendRequest("DELETE", "recording", { query: { camera: tab.camera } }));
  showProgress(null);
}

viewport.addEventListener("frame", () => {
  const { recording, requestTime, problem } = viewport.result;
  if (requestTime < lastChangeTime || problem) return;
  const previousViewCount = progress?.views ?? Infinity;
  showProgress(recording);
  if (!recording || recording.views <= previousViewCount) return;
  if (viewport.mode === "scene") boxEditor.removeBox(); // the object is followed from here on
  // Only when the last view is added, so that a failed save is not retried on every frame.
  if (recording.views === recording.most_views && !recording.known_as.length) $("finish").click();
});

// A recording keeps its target while that is in sight. Only a fixed box can be moved at any time.
const canRetarget = () => progress && !model.isEditing && (!progress.in_sight || !progress.views || viewport.mode === "box");
const retarget = catchErrors(({ trackId = null }) => setTarget(progress.label, trackId, false));
viewport.addEventListener("select", (event) => canRetarget() && retarget(event));
boxEditor.addEventListener("change", (event) => canRetarget() && retarget(event));
$("continue").onclick = catchErrors(async () => {
  await setTarget(progress.label, null, true);
  $("finish").focus();
});
$("finish").onclick = catchErrors(() => model.isEditing || finishRecording());
$("discard").onclick = catchErrors(() => model.isEditing || discardRecording());
