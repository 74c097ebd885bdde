// The classes, each with a list box of its samples. It dispatches "select" when the selection changes.

import { sendRequest } from "./api.js";
import { $, cloneTemplate, formatCount, formatLabel, setText, showMessage } from "./dom.js";
import { model } from "./model.js";
import { createTile } from "./tile.js";

const FIRST_PAGE_SIZE = 48; // tiles per class; a class of thousands would make the page slow
const PAGE_SIZE = 240;

export const gallery = Object.assign(new EventTarget(), { samples: new Map(), selectedIds: new Set(), issues: new Map() });

const cards = new Map(); // by label: {element, list, ids, limit}, where `ids` pass the filter
const tiles = new Map(); // by sample ID; they are reused, so that no thumbnail is fetched again
let loadedRevision = null;
let anchorId = null; // where a range selection starts

export const getCardLabel = (element) => [...cards].find(([, card]) => card.element.contains(element))?.[0];

function describeIssue({ kind, suggested_label: label }) {
  return kind === "label" ? [`${formatLabel(label)}?`, `looks like ${formatLabel(label)}`] : ["copy", "duplicates another sample"];
}

function updateTile(id, index) {
  const sample = gallery.samples.get(id);
  if (!tiles.has(id)) tiles.set(id, Object.assign(createTile(sample), { role: "option", tabIndex: -1 }));
  const [tile, issue] = [tiles.get(id), gallery.issues.get(id)];
  const [badge, reason] = issue ? describeIssue(issue) : [""];
  setText(tile.querySelector("span"), badge);
  tile.dataset.issue = issue?.kind ?? "";
  tile.title = tile.ariaLabel = [`Sample ${index + 1}`, reason, !sample.has_image && "no image"].filter(Boolean).join(", ");
  tile.ariaSelected = gallery.selectedIds.has(id);
  return tile;
}

// Moving an element would take its focus, so the children are left alone unless they differ.
function setChildren(parent, children) {
  if (parent.children.length !== children.length || children.some((child, i) => parent.children[i] !== child)) {
    parent.replaceChildren(...children);
  }
}

function createCard(label) {
  const element = cloneTemplate("class-card");
  const card = { element, list: element.querySelector(".tiles"), ids: [], limit: FIRST_PAGE_SIZE };
  setText(element.querySelector("h3"), formatLabel(label));
  card.list.ariaLabel = `Samples of ${formatLabel(label)}`;
  for (const button of element.querySelectorAll(".links button")) {
    button.ariaLabel = `${button.textContent}: ${formatLabel(label)}`;
    button.hidden = label === null && button.name !== "select-all";
  }
  element.querySelector("[name=select-all]").onclick = () => setSelection([...gallery.selectedIds, ...card.ids]);
  element.querySelector("[name=more]").onclick = () => {
    const nextId = card.ids[card.limit];
    card.limit += PAGE_SIZE;
    renderGallery();
    tiles.get(nextId).focus();
  };
  card.list.onclick = ({ target, shiftKey }) => target.closest(".tile") && toggleTile(card, target.closest(".tile").dataset.id, shiftKey);
  card.list.onkeydown = (event) => handleKey(card, event);
  card.list.addEventListener("focusin", ({ target }) => setTabStop(card, target));
  return card;
}

function setTabStop({ list }, tile) {
  for (const other of list.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  if (tile) tile.tabIndex = 0;
}

function renderGallery() {
  const focused = document.activeElement;
  const focusedCard = cards.get(getCardLabel(focused));
  const focusedIndex = focusedCard?.ids.indexOf(focused.dataset.id);
  const groups = Map.groupBy(gallery.samples.values(), (sample) => sample.label);
  const labels = [...model.classes.map((each) => each.label), null].filter((label) => groups.has(label));
  const isFiltered = $("flagged-only").checked && gallery.issues.size > 0;
  for (const label of cards.keys()) if (!groups.has(label)) cards.delete(label);
  for (const label of labels) {
    if (!cards.has(label)) cards.set(label, createCard(label));
    const [card, ids] = [cards.get(label), groups.get(label).map((sample) => sample.id)];
    const flaggedIds = ids.filter((id) => gallery.issues.has(id));
    card.ids = isFiltered ? flaggedIds : ids;
    card.element.hidden = card.ids.length === 0;
    setText(card.element.querySelector(".count"), formatCount(ids.length, "sample"));
    setText(card.element.querySelector(".flagged"), flaggedIds.length ? `${flaggedIds.length} flagged` : "");
    setChildren(card.list, card.ids.slice(0, card.limit).map(updateTile));
    setTabStop(card, card.list.querySelector("[tabindex='0']") ?? card.list.firstElementChild);
    const moreButton = card.element.querySelector("[name=more]");
    moreButton.hidden = card.ids.length <= card.limit;
    setText(moreButton, `Show more (${(card.ids.length - card.limit).toLocaleString("en")} left)`);
  }
  setChildren($("classes"), labels.map((label) => cards.get(label).element));
  $("no-classes").hidden = labels.length > 0;
  $("flagged-filter").hidden = gallery.issues.size === 0;
  setText($("flagged-count"), `Only flagged (${gallery.issues.size})`);
  if (focusedCard && document.activeElement !== focused) {
    const neighbor = focusedCard.list.children[Math.min(focusedIndex, focusedCard.list.children.length - 1)];
    const candidates = [focused, neighbor, $("classes-title")];
    candidates.find((element) => element?.checkVisibility()).focus({ preventScroll: true });
  }
  gallery.dispatchEvent(new Event("select"));
}

export function setSelection(ids) {
  gallery.selectedIds = new Set(ids);
  for (const [id, tile] of tiles) tile.ariaSelected = gallery.selectedIds.has(id);
  gallery.dispatchEvent(new Event("select"));
}

function toggleTile({ ids }, id, extendsRange) {
  if (extendsRange && ids.includes(anchorId)) {
    const indices = [ids.indexOf(anchorId), ids.indexOf(id)];
    return setSelection([...gallery.selectedIds, ...ids.slice(Math.min(...indices), Math.max(...indices) + 1)]);
  }
  anchorId = id;
  setSelection(gallery.selectedIds.symmetricDifference(new Set([id])));
}

function handleKey(card, event) {
  const children = [...card.list.children];
  const index = children.indexOf(event.target);
  const columnCount = getComputedStyle(card.list).gridTemplateColumns.split(" ").length;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount, Home: -Infinity, End: Infinity };
  if (event.key in steps) {
    const next = children[Math.max(0, Math.min(index + steps[event.key], children.length - 1))];
    next.focus();
    if (event.shiftKey) {
      anchorId = event.target.dataset.id;
      toggleTile(card, next.dataset.id, true);
    }
  } else if (event.key === " " || event.key === "Enter") {
    toggleTile(card, event.target.dataset.id, event.shiftKey);
  } else if (event.key === "a" && (event.ctrlKey || event.metaKey)) {
    setSelection([...gallery.selectedIds, ...card.ids]);
  } else {
    return;
  }
  event.preventDefault();
}

// Select one sample, and scroll to it.
export function revealSample(id) {
  const card = cards.get(gallery.samples.get(id)?.label);
  if (!card) return;
  $("flagged-only").checked = false;
  renderGallery();
  card.limit = Math.max(card.limit, card.ids.indexOf(id) + 1);
  renderGallery();
  setSelection([id]);
  tiles.get(id).focus();
  tiles.get(id).scrollIntoView({ block: "center" });
}

// The issues take longer than the list, so they are added when they arrive.
async function loadSamples(revision) {
  const samples = new Map((await sendRequest("GET", "samples")).map((sample) => [sample.id, sample]));
  if (revision !== model.revision) return;
  for (const [id, old] of gallery.samples) {
    if (samples.get(id)?.has_image !== old.has_image) tiles.delete(id);
    if (samples.get(id)?.label !== old.label) {
      gallery.selectedIds.delete(id);
      gallery.issues.delete(id);
    }
  }
  gallery.samples = samples;
  renderGallery();
  const issues = await sendRequest("GET", "issues");
  if (revision !== model.revision) return;
  gallery.issues = new Map(issues.map((issue) => [issue.sample.id, issue]));
  renderGallery();
}

model.addEventListener("change", () => {
  if (model.revision === loadedRevision) return;
  loadSamples((loadedRevision = model.revision)).catch(({ message }) => showMessage(message, true));
});
$("flagged-only").onchange = () => {
  setSelection([]); // a hidden sample must not be deleted unseen
  renderGallery();
};
