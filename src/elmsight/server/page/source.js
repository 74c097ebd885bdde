// The server's --source. A frame is requested only after the previous response, so none can queue.

import { decodeJpeg, sendRequest } from "./api.js";
import { $, drawBitmap, setText, showMessage, sleep } from "./dom.js";
import { throttleDuringEdit } from "./model.js";
import { setOverlay, showFrameError } from "./overlay.js";
import { tab } from "./tab.js";
import { boxEditor, getClassifiedBox, selectTrack, showFrameResult } from "./viewport.js";

const IDLE_POLL_INTERVAL_MS = 250; // while the source is paused or has ended

let isPaused = false;
let resumesOnRecord = false; // drawing a box paused it
let seekTargets = ["same"]; // from the controls; the first frame is shown before playback starts
let lastJumpTime = 0; // a frame that was requested earlier must not move the slider back
let interruptSleep = () => {};

function setPaused(shouldPause) {
  [isPaused, resumesOnRecord] = [shouldPause, false];
  setText($("pause"), isPaused ? "Play" : "Pause");
  interruptSleep();
}

function stepFrame(direction) {
  seekTargets.push(direction);
  setPaused(true);
}

// The tracks end at a jump, and their IDs start again.
function jumpToFrame(target) {
  [seekTargets, lastJumpTime] = [[target], performance.now()];
  selectTrack(null);
  interruptSleep();
}

export const isSourcePaused = () => isPaused;

export function resumeForRecording() {
  if (resumesOnRecord) setPaused(false);
}

async function renderFrame(result) {
  drawBitmap($("source-canvas"), await decodeJpeg(result.jpeg));
  showFrameResult(result);
  const canSeek = result.count !== null;
  setText($("frame-number"), `Frame ${result.number}${canSeek ? ` of ${result.count}` : ""}`);
  $("seek").hidden = $("step-back").hidden = !canSeek;
  $("rate").hidden = result.has_timestamps || !canSeek;
  $("seek").max = result.count;
  if (result.requestTime > lastJumpTime) $("seek").value = result.number;
  setOverlay("source", null);
  setOverlay("tracking", null);
}

function connectControls() {
  $("source-canvas").hidden = $("playback").hidden = false;
  $("pause").onclick = () => setPaused(!isPaused);
  $("step").onclick = () => stepFrame("next");
  $("step-back").onclick = () => stepFrame("previous");
  $("restart").onclick = () => jumpToFrame("first");
  $("seek").oninput = () => {
    jumpToFrame($("seek").valueAsNumber);
    setPaused(true);
  };
  boxEditor.addEventListener("input", () => {
    if (isPaused || !boxEditor.box) return;
    setPaused(true); // or the object would leave the box while its name is typed
    resumesOnRecord = true;
  });
}

export async function runSourceLoop() {
  connectControls();
  setOverlay("source", null);
  let pendingRender = null;
  for (;;) {
    const frame = seekTargets.shift() ?? (isPaused ? "same" : "due");
    const body = { frame, box: getClassifiedBox(), camera: tab.camera, rate: Number($("rate").value) };
    let isIdle = true;
    try {
      const requestTime = performance.now();
      const result = { ...(await sendRequest("POST", "source", { body })), requestTime };
      await pendingRender;
      pendingRender = renderFrame(result).catch(showFrameError); // overlaps with the next request
      isIdle = isPaused || Boolean(result.ended);
    } catch (error) {
      if (error.status === 422) showMessage(error.message, true);
      else showFrameError(error);
    }
    if (isIdle && !seekTargets.length) {
      await Promise.race([sleep(IDLE_POLL_INTERVAL_MS), new Promise((resolve) => (interruptSleep = resolve))]);
    }
    await throttleDuringEdit();
    if (document.hidden) await new Promise(requestAnimationFrame);
  }
}
