import { element } from "./dom.js";

const PIXEL = /^pixel_(\d{1,3})_(\d{1,3})$/;

/** The picture that number columns named pixel_ROW_COLUMN make up together, whichever views they are in. */
export class Pixels {
  element = element("canvas", { className: "pixels", role: "img", ariaLabel: "The picture that the pixel columns make" });

  #places;
  #darkest;

  static isPixel = ({ name, kind }) => kind === "number" && PIXEL.test(name);

  /** Null unless the columns fill a rectangle. */
  static of(views) {
    const places = views.flatMap((view) =>
      (view.kind === "table" ? view.columns : []).flatMap((column, index) => {
        if (!Pixels.isPixel(column)) return [];
        const [, y, x] = column.name.match(PIXEL).map(Number);
        return [{ view: view.name, index, column, x, y }];
      }),
    );
    const [width, height] = ["x", "y"].map((axis) => places.reduce((most, place) => Math.max(most, place[axis] + 1), 0));
    return places.length > 1 && places.length === width * height ? new Pixels(places, width, height) : null;
  }

  constructor(places, width, height) {
    this.#places = places;
    this.#darkest = places.reduce((most, { column }) => Math.max(most, column.usual?.[1] ?? column.mean + column.spread), 0) || 1;
    Object.assign(this.element, { width, height });
  }

  /** `cellOf(view, index)` gives a number, or anything else for a gap, through which the hatching shows. */
  draw(cellOf) {
    const pen = this.element.getContext("2d");
    const image = pen.createImageData(this.element.width, this.element.height);
    for (const { view, index, x, y } of this.#places) {
      const cell = cellOf(view, index);
      const level = 255 * (1 - cell / this.#darkest);
      if (typeof cell === "number") image.data.set([level, level, level, 255], 4 * (y * image.width + x));
    }
    pen.putImageData(image, 0, 0);
    return this.element;
  }
}
