// Teach from image files that are dropped on the page or chosen in a dialog.

import { BoxEditor } from "./box_editor.js";
import { promptLabel } from "./dialog.js";
import { $, catchErrors, drawBitmap, formatCount, setText, showMessage } from "./dom.js";
import { getCardLabel } from "./gallery.js";
import { editModel, model } from "./model.js";

const MAX_SIDE_PIXELS = 1280; // a larger photo is downscaled, since the model uses far fewer pixels
const REQUEST_LIMITS = { bytes: 30e6, pixels: 40e6, files: 256 }; // within those of the API
const UPLOAD_TYPES = ["image/png", "image/jpeg", "image/webp"];
const DEPTH_NAME = /(?<![a-z])depth(crop)?(?![a-z]).*\.png$/i;

const boxEditor = new BoxEditor($("import-surface"), $("import-box"));

// Return {color, depth, width, height, box}. A depth file needs its color file at the original size.
async function readImage(color, depth) {
  const bitmap = await createImageBitmap(color).catch(() => {
    throw new Error(`${color.name} is not an image that this browser can read. Nothing was added.`);
  });
  const scale = depth ? 1 : Math.min(1, MAX_SIDE_PIXELS / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(scale * side)));
  if (scale < 1 || !UPLOAD_TYPES.includes(color.type)) {
    const canvas = new OffscreenCanvas(width, height);
    Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(bitmap, 0, 0, width, height);
    color = new File([await canvas.convertToBlob()], color.name);
  }
  bitmap.close();
  return { color, depth, width, height, box: null };
}

async function readImages(files) {
  files = files.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const { true: depths = [], false: colors = [] } = Object.groupBy(files, (file) => DEPTH_NAME.test(file.name));
  if (depths.length && depths.length !== colors.length) {
    throw new Error(`Each depth file needs one color file, but there are ${depths.length} and ${colors.length}.`);
  }
  const images = [];
  for (const [index, color] of colors.entries()) images.push(await readImage(color, depths[index]));
  return images;
}

function* splitIntoRequests(images) {
  let [batch, bytes, pixels, files] = [[], 0, 0, 0];
  for (const image of images) {
    const fileCount = image.depth ? 2 : 1;
    const [newBytes, newPixels] = [image.color.size + (image.depth?.size ?? 0), fileCount * image.width * image.height];
    const totals = { bytes: bytes + newBytes, pixels: pixels + newPixels, files: files + fileCount };
    if (batch.length && Object.keys(totals).some((name) => totals[name] > REQUEST_LIMITS[name])) {
      yield batch;
      [batch, bytes, pixels, files] = [[], 0, 0, 0];
    }
    batch.push(image);
    [bytes, pixels, files] = [bytes + newBytes, pixels + newPixels, files + fileCount];
  }
  yield batch;
}

async function teachImages(images, label) {
  const isDense = model.takes_boxes && (model.classes.length > 0 || images.some((image) => image.box));
  const knownLabels = new Set();
  for (const batch of splitIntoRequests(images)) {
    const form = new FormData();
    form.append("label", label);
    if (model.subject === "face") form.append("locate", "true");
    for (const { color, depth, width, height, box } of batch) {
      form.append("colour", color);
      if (depth) form.append("depth", depth);
      if (isDense) form.append("boxes", box ?? [0, 0, width, height]);
    }
    for (const known of (await editModel("teach", form)).known_as) knownLabels.add(known);
  }
  const warning = ` The model knew this face as ${[...knownLabels].join(", ")}; undo if that was right.`;
  showMessage(`Added ${formatCount(images.length, "image")} to ${label}.${knownLabels.size ? warning : ""}`, knownLabels.size > 0);
}

// Let the user draw a box on each image.
async function showImage(images, index) {
  const image = images[index];
  drawBitmap($("import-canvas"), await createImageBitmap(image.color));
  $("import-surface").style.setProperty("--ratio", image.width / image.height);
  setText($("import-number"), `Image ${index + 1} of ${images.length}`);
  Object.assign(boxEditor, { size: image, box: image.box }).render();
  $("import-previous").hidden = $("import-next").hidden = images.length === 1;
  $("import-previous").onclick = () => showImage(images, (index + images.length - 1) % images.length);
  $("import-next").onclick = () => showImage(images, (index + 1) % images.length);
}

// `label` is undefined if the files were dropped on no class.
async function importFiles(files, label) {
  if (!files.length) return;
  showMessage(`Reading ${formatCount(files.length, "file")}…`);
  const images = await readImages(files);
  if (label !== undefined && !model.takes_boxes) return teachImages(images, label);
  if (model.takes_boxes) await showImage(images, 0);
  showMessage("");
  const text = model.takes_boxes ? "Draw a tight box around the object in each image. An image without one is used whole." : "";
  const title = `Add ${formatCount(images.length, "image")} to`;
  await promptLabel({ title, text, value: label, action: "Add", hasImages: model.takes_boxes }, (name) => teachImages(images, name));
}

export function chooseFiles(label) {
  $("file-input").value = "";
  $("file-input").onchange = catchErrors(() => importFiles([...$("file-input").files], label));
  $("file-input").click();
}

function markDropTarget(element) {
  document.querySelector(".drop-target")?.classList.remove("drop-target");
  element?.classList.add("drop-target");
}

const findDropLabel = (event) => getCardLabel(event.target) ?? undefined; // background takes no files

boxEditor.addEventListener("input", () => (boxEditor.size.box = boxEditor.box));
$("import-draw").onclick = () => boxEditor.createBox();
$("add-images").onclick = () => chooseFiles();
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  markDropTarget(findDropLabel(event) === undefined ? $("library") : event.target.closest(".class-card"));
});
addEventListener("dragleave", () => markDropTarget(null));
addEventListener("drop", (event) => {
  markDropTarget(null);
  if (event.dataTransfer.files.length) catchErrors(() => importFiles([...event.dataTransfer.files], findDropLabel(event)))(event);
});
