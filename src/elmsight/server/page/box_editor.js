// One box over an image, which the user draws and moves with the pointer or the keys.

const MIN_SIDE_FRACTION = 0.04; // of the image's width
const KEY_STEP_FRACTION = 0.02; // of the image's width, per key press
const MIN_DRAG_PIXELS = 5; // on the screen; less is a click
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clampPixel = (value, min, max) => Math.round(Math.max(min, Math.min(value, max)));

export function positionElement(element, [left, top, right, bottom], { width, height }, isMirrored) {
  const x = (isMirrored ? width - right : left) / width;
  const [widthFraction, heightFraction] = [(right - left) / width, (bottom - top) / height];
  Object.assign(element.style, {
    left: `${100 * x}%`,
    top: `${(100 * top) / height}%`,
    width: `${100 * widthFraction}%`,
    height: `${100 * heightFraction}%`,
    zIndex: Math.round(1000 * (1 - widthFraction * heightFraction)), // keeps nested boxes clickable
  });
  element.classList.toggle("at-top", top / height < 0.08);
  element.classList.toggle("at-right", x > 0.75);
}

// It dispatches "input" while the user changes `box`, and "change" when a drag or a key press ends.
export class BoxEditor extends EventTarget {
  box = null; // [left, top, right, bottom] in image pixels
  size = null; // the image's {width, height}, or null while editing is off
  isMirrored = false;
  #surface;
  #element;

  constructor(surface, element) {
    super();
    [this.#surface, this.#element] = [surface, element];
    surface.addEventListener("pointerdown", (event) => this.#startDrag(event));
    element.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  render() {
    this.#surface.classList.toggle("drawable", Boolean(this.size));
    this.#element.hidden = !(this.size && this.box);
    if (!this.#element.hidden) positionElement(this.#element, this.box, this.size, this.isMirrored);
  }

  // Give the keyboard a box to start from.
  createBox() {
    const { width, height } = this.size;
    const side = Math.min(width, height) / 2;
    this.#setBox((width - side) / 2, (height - side) / 2, side, side);
    this.#element.focus();
    this.dispatchEvent(new Event("change"));
  }

  removeBox() {
    this.box = null;
    this.render();
    this.dispatchEvent(new Event("input"));
  }

  #setBox(left, top, width, height) {
    const minSide = Math.max(MIN_SIDE_FRACTION * this.size.width, 8);
    width = clampPixel(width, Math.min(minSide, this.size.width), this.size.width);
    height = clampPixel(height, Math.min(minSide, this.size.height), this.size.height);
    left = clampPixel(left, 0, this.size.width - width);
    top = clampPixel(top, 0, this.size.height - height);
    this.box = [left, top, left + width, top + height];
    this.render();
    this.dispatchEvent(new Event("input"));
  }

  #toPixel({ clientX, clientY }) {
    const { width, height } = this.size;
    const bounds = this.#surface.getBoundingClientRect();
    const x = clampPixel((width * (clientX - bounds.left)) / bounds.width, 0, width);
    const y = clampPixel((height * (clientY - bounds.top)) / bounds.height, 0, height);
    return [this.isMirrored ? width - x : x, y];
  }

  #startDrag(start) {
    if (!this.size || start.button !== 0) return;
    const surface = this.#surface;
    const [x0, y0] = this.#toPixel(start);
    const movedBox = start.target === this.#element ? this.box : null;
    const drag = new AbortController();
    let isDragging = false;
    const handleMove = (event) => {
      isDragging ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > MIN_DRAG_PIXELS;
      if (!isDragging || !this.size) return;
      surface.setPointerCapture(start.pointerId); // so that the drag ends in no click on a box
      const [x, y] = this.#toPixel(event);
      if (movedBox) {
        const [left, top, right, bottom] = movedBox;
        this.#setBox(left + x - x0, top + y - y0, right - left, bottom - top);
      } else {
        this.#setBox(Math.min(x, x0), Math.min(y, y0), Math.abs(x - x0), Math.abs(y - y0));
      }
    };
    const handleEnd = () => {
      drag.abort();
      if (isDragging) this.dispatchEvent(new Event("change"));
    };
    addEventListener("pointermove", handleMove, drag);
    addEventListener("pointerup", handleEnd, drag);
    addEventListener("pointercancel", handleEnd, drag);
  }

  #handleKey(event) {
    if (!(event.key in KEY_DIRECTIONS)) return;
    event.preventDefault();
    const [dx, dy] = KEY_DIRECTIONS[event.key].map((sign) => sign * KEY_STEP_FRACTION * this.size.width);
    const [left, top, right, bottom] = this.box;
    if (event.shiftKey) this.#setBox(left - dx, top - dy, right - left + 2 * dx, bottom - top + 2 * dy);
    else this.#setBox(left + (this.isMirrored ? -dx : dx), top + dy, right - left, bottom - top);
    this.dispatchEvent(new Event("change"));
  }
}
