// The entry point: start the frame loop, update the captions, and poll the model's status.

import "./edits.js";
import "./result.js";
import { sendRequest } from "./api.js";
import { runCameraLoop } from "./camera.js";
import { $, setText, sleep } from "./dom.js";
import { model, refreshModel } from "./model.js";
import { setOverlay } from "./overlay.js";
import { runSourceLoop } from "./source.js";
import { boxEditor, viewport } from "./viewport.js";

const POLL_INTERVAL_MS = 500;
const SERVER_ERRORS = {
  timeout: { title: "The server is not responding", text: "It may be busy or suspended. The page continues when it responds." },
  0: {
    title: "The server has stopped",
    text: "Every finished change was saved. Run elmsight live again, and open the address that it prints.",
  },
  401: {
    title: "This address has expired",
    text: "Each start of elmsight live prints a new address. Open the latest one; every finished change was saved.",
  },
};

function formatCaption({ problem, ended, reason, recording }) {
  if (problem) return `${problem} Start elmsight live with another model or source.`;
  if (model.is_preparing) return "Preparing the model. The first start can take a minute.";
  if (ended) return ended;
  if (recording) return "";
  if (boxEditor.size && boxEditor.box) return "Drag the box or draw another. Arrow keys move it; with Shift they resize it.";
  if (reason && viewport.mode === "regions") return `No ${model.subject} was detected: ${reason}.`;
  return model.classes.length && !reason ? "Click a result to see the most similar samples, or to correct it." : "";
}

function showCaption() {
  setText($("caption"), formatCaption(viewport.result ?? {}));
  $("caption").classList.toggle("error", Boolean(viewport.result?.problem));
}

viewport.addEventListener("frame", showCaption);
model.addEventListener("change", () => {
  const savedText = model.classes.length ? "is saved" : "is created when you first teach";
  setText($("model-name"), model.name);
  setText($("save-status"), model.isEditing ? "is being updated…" : savedText);
  document.body.classList.toggle("editing", model.isEditing);
  setText($("images-note"), model.image_directory ? "Recorded images are kept in " : "No images are kept (--no-images).");
  setText($("image-directory"), model.image_directory ?? "");
  setText($("image-notice"), model.image_notice ?? "");
  showCaption();
});

let frameLoop = null;
for (;;) {
  let isGone = false;
  try {
    await refreshModel();
    frameLoop ??= (await sendRequest("GET", "source")) ? runSourceLoop() : runCameraLoop();
    setOverlay("server", null);
  } catch ({ status, message, isTimeout }) {
    isGone = !isTimeout && status in SERVER_ERRORS;
    setOverlay("server", SERVER_ERRORS[isTimeout ? "timeout" : status] ?? { title: "The model cannot be used", text: message });
  }
  for (const id of ["controls", "status-bar", "library", "selection-bar"]) $(id).inert = isGone;
  await sleep(POLL_INTERVAL_MS);
}
