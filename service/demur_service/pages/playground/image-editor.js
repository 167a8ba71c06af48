import { element } from "../shared/dom.js";
import { blobOf, withoutPrefix } from "../shared/instance.js";
import { quoted } from "../shared/words.js";
import { Random } from "./random.js";

/** Edits an image view. Without noise the file's own bytes are sent, so the browser changes nothing. */
export class ImageEditor {
  noiseScale = { max: 100, step: 5, unit: "%" };

  #view;
  /** A promise of `{ b64, bitmap }`, or of null for no image. `bitmap` is null if the browser can't decode it. */
  #image;
  #preview = element("canvas", { className: "preview", role: "img" });
  #file = element("input", { type: "file", accept: "image/png,image/jpeg,image/webp" });

  constructor(view, { changed }) {
    this.#view = view;
    this.columns = [view.column];
    this.caption = `image, ${view.width} × ${view.height}`;
    const ariaLabel = `The image of ${view.name}, at the model's size`;
    Object.assign(this.#preview, { ariaLabel, width: view.width, height: view.height });
    this.#file.ariaLabel = `Choose an image for ${view.name}`;
    this.#file.onchange = () => {
      const [file] = this.#file.files;
      if (!file) return;
      this.#image = read(file);
      changed();
    };
    this.element = element("div", {}, this.#preview, this.#file);
  }

  get cells() {
    return [this.#image];
  }

  set cells([image]) {
    // One that was kept over a reload is only its bytes.
    this.#image = image?.b64 ? read(blobOf(image.b64)) : image;
    this.#file.value = "";
    this.#preview.hidden = true;
  }

  load(value) {
    this.cells = [value];
  }

  /** The service's refusal, in terms of the file that was chosen. */
  reword(cause) {
    const [file] = this.#file.files;
    const subject = file ? quoted(file.name) : `The image for ${quoted(this.#view.name)}`;
    const fault = cause.replace(/^the image /, "").replace("its header is corrupt", "is damaged").replace("corrupt", "damaged");
    return `${subject} ${fault}. Choose another file.`;
  }

  /** The value to send, blended with `noise` per cent of pure noise. */
  async value(noise) {
    const image = await this.#image;
    this.#preview.hidden = !image?.bitmap;
    if (!image?.bitmap) return image && { b64: image.b64 };
    // The service stretches an image to this size too. Finer noise would be averaged away there.
    const { width, height } = this.#view;
    const pen = this.#preview.getContext("2d", { willReadFrequently: true });
    Object.assign(pen, { fillStyle: "white", imageSmoothingQuality: "high" }).fillRect(0, 0, width, height);
    pen.drawImage(image.bitmap, 0, 0, width, height);
    if (!noise) return { b64: image.b64 };
    pen.putImageData(this.#blended(pen.getImageData(0, 0, width, height), noise / 100), 0, 0);
    return { b64: withoutPrefix(this.#preview.toDataURL("image/png")) };
  }

  #blended(pixels, share) {
    const random = new Random(this.#view.name);
    pixels.data.forEach((level, index) => {
      const isAlpha = index % 4 === 3;
      if (!isAlpha) pixels.data[index] = (1 - share) * level + share * 255 * random.uniform();
    });
    return pixels;
  }
}

async function read(blob) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
  // A file that isn't an image is sent all the same, and the service says what is wrong with it.
  return { b64: withoutPrefix(reader.result), bitmap: await createImageBitmap(blob).catch(() => null) };
}
