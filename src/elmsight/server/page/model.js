// The model's status on the server. It dispatches "change" whenever the status differs.

import { sendRequest } from "./api.js";
import { sleep } from "./dom.js";

const STATUS_TIMEOUT_MS = 5000;
const EDIT_FRAME_DELAY_MS = 30;

export const model = Object.assign(new EventTarget(), { classes: [], threshold: 0.5, isEditing: false });

let statusJson = "";
let finishedEditCount = 0;

function updateModel(fields) {
  Object.assign(model, fields).dispatchEvent(new Event("change"));
}

function setStatus({ known_as: _, ...status }) {
  if (JSON.stringify(status) === statusJson) return;
  statusJson = JSON.stringify(status);
  updateModel(status);
}

export async function sendEdit(method, path, options) {
  const status = await sendRequest(method, path, options);
  finishedEditCount += 1;
  setStatus(status);
  return status;
}

// An edit carries the revision that is on the screen, so the server refuses it if that is stale.
export async function editModel(path, body, query = {}) {
  if (model.isEditing) throw new Error("The previous change is still being saved. Try again when it is done.");
  updateModel({ isEditing: true });
  try {
    return await sendEdit("POST", path, { body, query: { revision: model.revision, ...query } });
  } finally {
    updateModel({ isEditing: false });
  }
}

// Lower the frame rate during an edit, to leave more CPU time for training.
export const throttleDuringEdit = () => model.isEditing && sleep(EDIT_FRAME_DELAY_MS);

// Fetch changes made by other programs. The response is stale if an edit finished meanwhile.
export async function refreshModel() {
  const editCountAtStart = finishedEditCount;
  const status = await sendRequest("GET", "model", { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
  if (finishedEditCount === editCountAtStart) setStatus(status);
}
