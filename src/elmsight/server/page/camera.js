// The browser's camera. A frame is sent only after the previous response, so none can queue.

import { sendRequest } from "./api.js";
import { $, sleep } from "./dom.js";
import { throttleDuringEdit } from "./model.js";
import { setOverlay, showFrameError } from "./overlay.js";
import { tab } from "./tab.js";
import { boxEditor, getClassifiedBox, showFrameResult } from "./viewport.js";

const RETRY_DELAY_MS = 250;
const CAMERA_ERRORS = {
  NotAllowedError: {
    title: "Camera access was denied",
    text: "Allow the camera for this page, beside the address bar. Its images stay on this computer.",
  },
  NotFoundError: {
    title: "No camera was found",
    text: "Connect one, drop image files on this page, or run elmsight live with --source.",
  },
  other: { title: "The camera is not working", text: "Check that it is connected and not in use." },
};

const video = $("camera");
const canvas = document.createElement("canvas");

async function openCamera() {
  setOverlay("source", { title: "Waiting for the camera", text: "Your browser may ask for permission." });
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: 640 } });
    video.srcObject.getVideoTracks()[0].onended = showCameraError;
    video.hidden = false;
    await video.play();
    setOverlay("source", null);
  } catch (error) {
    showCameraError(error);
  }
}

function showCameraError({ name }) {
  setOverlay("source", { ...(CAMERA_ERRORS[name] ?? CAMERA_ERRORS.other), retry: openCamera });
}

async function captureFrame() {
  await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
  [canvas.width, canvas.height] = [video.videoWidth, video.videoHeight];
  canvas.getContext("2d").drawImage(video, 0, 0);
  const form = new FormData();
  form.append("colour", await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9)));
  form.append("camera", tab.camera);
  if (getClassifiedBox()) form.append("box", getClassifiedBox());
  return form;
}

export async function runCameraLoop() {
  boxEditor.isMirrored = true; // on the screen only; frames are sent unmirrored
  await openCamera();
  for (;;) {
    try {
      const body = await captureFrame();
      const requestTime = performance.now();
      showFrameResult({ ...(await sendRequest("POST", "track", { body })), requestTime });
      setOverlay("tracking", null);
    } catch (error) {
      showFrameError(error);
      await sleep(RETRY_DELAY_MS);
    }
    await throttleDuringEdit();
  }
}
