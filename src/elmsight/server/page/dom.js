// DOM helpers. Text is always set as textContent, never as markup.

const MESSAGE_DURATION_MS = 8000; // an error stays until the next action

export const $ = (id) => document.getElementById(id);
export const cloneTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatLabel = (label) => (label === null ? "Background" : String(label));
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let messageTimer;

// Unchanged text is not set again, or a screen reader would repeat it on every frame.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function createButton(text, onclick) {
  return Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick });
}

export function drawBitmap(canvas, bitmap) {
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
}

// Show the outcome of an action at the bottom of the window.
export function showMessage(text, isError = false) {
  setText($("message"), text);
  $("message").classList.toggle("error", isError);
  clearTimeout(messageTimer);
  if (text && !isError) messageTimer = setTimeout(() => showMessage(""), MESSAGE_DURATION_MS);
}

// Return an event listener that runs `action` and shows any error that it throws.
export const catchErrors = (action) => async (event) => {
  event.preventDefault();
  showMessage("");
  try {
    await action(event);
  } catch (error) {
    showMessage(error.message, true);
  }
};

// Neither a double click nor a held key acts twice: by then, another button may be in that position.
function blockRepeat(event) {
  const isRepeat = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!isRepeat || !event.target.closest("button") || event.target.closest("#playback")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", blockRepeat, true);
addEventListener("keydown", blockRepeat, true);
$("message").onclick = () => showMessage("");
