// What is drawn over the frame: a button per track, the manual box, and the recording's target.

import { BoxEditor, positionElement } from "./box_editor.js";
import { $, formatPercent, setText } from "./dom.js";
import { model } from "./model.js";
import { tab } from "./tab.js";

const MIN_REGIONS_TO_DIM = 5; // with this many regions, those of low confidence are dimmed
const MAX_DIMMED_CONFIDENCE = 0.05;
const STALE_AFTER_MS = 2000; // an older result no longer describes the camera's image

// It dispatches "frame" with each new tracking `result`, and "select" when a region or the box is clicked.
// The `mode` is "scene" if only taught objects are detected, "box" if the manual box is classified, and
// "regions" if a detector finds any object or face.
export const viewport = Object.assign(new EventTarget(), { result: null, mode: null, selectedId: null });
export const boxEditor = new BoxEditor($("regions"), $("manual-box"));

const buttons = new Map();
let staleTimer;

export const getClassifiedBox = () => (viewport.mode === "box" && model.subject === "object" ? boxEditor.box : null);

// `result.requestTime` is when its frame was requested, from `performance.now`.
export function showFrameResult(result) {
  const { width, height, optional_box: isScene, framed: isFramed } = result;
  viewport.result = result;
  viewport.mode = isScene ? "scene" : isFramed ? "box" : "regions";
  if (tab.frameSize !== `${width} x ${height}`) boxEditor.box = tab.box = null;
  tab.frameSize = `${width} x ${height}`;
  boxEditor.size = viewport.mode === "regions" ? null : { width, height };
  if (viewport.mode === "box") boxEditor.box ??= result.regions[0].box;
  $("viewport").style.setProperty("--ratio", width / height);
  $("viewport").classList.remove("stale");
  clearTimeout(staleTimer);
  staleTimer = setTimeout(() => $("viewport").classList.add("stale"), STALE_AFTER_MS);
  viewport.dispatchEvent(new Event("frame"));
  drawRegions();
}

export function selectTrack(trackId) {
  viewport.selectedId = trackId;
  drawRegions();
}

export function drawRegions() {
  const { result, mode, selectedId } = viewport;
  if (!result) return;
  const regions = new Map(result.framed ? [] : result.regions.map((region) => [region.track_id, region]));
  for (const [trackId, button] of buttons) {
    if (!regions.has(trackId)) {
      button.remove();
      buttons.delete(trackId);
    }
  }
  for (const [trackId, region] of regions) {
    if (!buttons.has(trackId)) buttons.set(trackId, createRegionButton(trackId));
    const button = buttons.get(trackId);
    positionElement(button, region.box, result, boxEditor.isMirrored);
    labelButton(button, region);
    const canDim = trackId !== selectedId && region.confidence < MAX_DIMMED_CONFIDENCE;
    button.classList.toggle("dimmed", canDim && regions.size >= MIN_REGIONS_TO_DIM);
    button.classList.toggle("recorded", trackId === result.recording?.track_id);
    button.ariaPressed = trackId === selectedId;
  }
  boxEditor.render();
  labelButton($("manual-box"), mode === "box" ? result.regions[0] : { guess: null });
  $("manual-box").classList.toggle("recorded", Boolean(result.recording?.box));
  drawTarget(result);
}

function drawTarget({ recording, ...size }) {
  $("target").hidden = !recording?.box;
  $("countdown").hidden = !recording?.countdown;
  if (!recording) return;
  setText($("countdown"), String(Math.ceil(recording.countdown)));
  setText($("target").firstElementChild, recording.countdown ? recording.label : `recording ${recording.label}`);
  if (recording.box) positionElement($("target"), recording.box, size, boxEditor.isMirrored);
}

function announceSelection(trackId) {
  viewport.dispatchEvent(Object.assign(new Event("select"), { trackId }));
}

function createRegionButton(trackId) {
  const button = document.createElement("button");
  button.className = "box region";
  button.append(document.createElement("span"));
  button.onclick = () => announceSelection(trackId);
  return $("regions").appendChild(button);
}

// The threshold is read from the slider, so that its effect is visible while it is dragged.
function labelButton(button, { guess, confidence }) {
  const isKnown = guess !== null && confidence >= $("threshold").valueAsNumber;
  const text = guess === null ? `new ${model.subject}` : `${isKnown ? guess : "unknown"} ${formatPercent(confidence)}`;
  setText(button.firstElementChild, text);
  button.classList.toggle("known", isKnown);
}

boxEditor.box = tab.box;
boxEditor.addEventListener("input", () => (tab.box = boxEditor.box));
$("manual-box").onclick = () => announceSelection(null);
