// A sample's thumbnail, or a placeholder if it has no image.

import { getThumbnailUrl } from "./api.js";
import { cloneTemplate } from "./dom.js";

export function createTile({ id, has_image: hasImage }) {
  const tile = cloneTemplate("tile");
  const image = tile.querySelector("img");
  const showPlaceholder = () => {
    image.remove();
    tile.classList.add("placeholder");
  };
  if (hasImage) Object.assign(image, { onerror: showPlaceholder, src: getThumbnailUrl(id) });
  else showPlaceholder();
  tile.dataset.id = id;
  return tile;
}
