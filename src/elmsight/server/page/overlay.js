// The message that covers the viewport when no frame can be shown.

import { $, setText } from "./dom.js";

const OTHER_TAB = {
  title: "Another tab is using the camera",
  text: "Close or hide it to see results here. You can still edit the samples below.",
};

// One message per component, in order of priority.
const messages = { server: null, source: { title: "Starting…", text: "" }, tracking: null };

// `message` is {title, text, retry}, or null to clear it.
export function setOverlay(component, message) {
  messages[component] = message;
  const active = Object.values(messages).find(Boolean);
  $("overlay").hidden = !active;
  $("regions").hidden = Boolean(active);
  if (!active) return;
  setText($("overlay-title"), active.title);
  setText($("overlay-text"), active.text);
  $("overlay-retry").hidden = !active.retry;
  $("overlay-retry").onclick = active.retry;
}

// A dropped frame (429) is not an error, and a lost or restarted server has its own message.
export function showFrameError({ status, message }) {
  if ([429, 0, 401].includes(status)) return;
  setOverlay("tracking", status === 409 ? OTHER_TAB : { title: "Recognition has stopped", text: message });
}
