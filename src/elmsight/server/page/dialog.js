// The modal dialog, which asks for a label or a confirmation. An error is shown in it, and keeps it open.

import { $, createButton, setText } from "./dom.js";
import { model } from "./model.js";

const MAX_CHOICES = 12; // of the classes that match the typed text

function openDialog({ title, text = "", action, hasLabel, hasImages = false }, submit) {
  setText($("dialog-title"), title);
  setText($("dialog-text"), text);
  setText($("dialog-submit"), action);
  setText($("dialog-error"), "");
  $("dialog-label").hidden = $("dialog-label").disabled = $("dialog-choices").hidden = !hasLabel;
  $("dialog-images").hidden = !hasImages;
  let isSubmitting = false;
  $("dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    try {
      await submit($("dialog-label").value.trim());
      $("dialog").close();
    } catch (error) {
      setText($("dialog-error"), error.message);
    }
    isSubmitting = false;
  };
  $("dialog").showModal();
  $(hasLabel ? "dialog-label" : "dialog-cancel").focus();
  return new Promise((resolve) => $("dialog").addEventListener("close", resolve, { once: true }));
}

// `submit` gets the typed or clicked label. The promise resolves when the dialog closes.
export function promptLabel({ value = "", choices = model.classes.map((each) => each.label), ...options }, submit) {
  const chooseLabel = (label) => {
    $("dialog-label").value = label;
    if (!options.hasImages) $("dialog-form").requestSubmit();
  };
  const showChoices = (text) => {
    const matches = choices.filter((label) => String(label).toLowerCase().includes(text.toLowerCase()));
    const buttons = matches.slice(0, MAX_CHOICES).map((label) => createButton(label, () => chooseLabel(label)));
    $("dialog-choices").replaceChildren(...buttons);
  };
  $("dialog-label").value = value;
  $("dialog-label").oninput = () => showChoices($("dialog-label").value.trim());
  showChoices("");
  const closed = openDialog({ ...options, hasLabel: true }, (label) => {
    if (!label) throw new Error("Type a name.");
    return submit(label);
  });
  $("dialog-label").select();
  return closed;
}

export const promptConfirmation = (options, submit) => openDialog({ ...options, hasLabel: false }, submit);

$("dialog-cancel").onclick = () => $("dialog").close();
