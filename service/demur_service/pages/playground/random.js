/** Seeded draws, so that the noise keeps its direction while a slider changes its size. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = [...seed].reduce((hash, letter) => Math.imul(hash, 31) + letter.codePointAt(0), 7);
  }

  /** In (0, 1), from a 32-bit linear congruential generator. */
  uniform() {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return (this.#state + 0.5) / 2 ** 32;
  }

  normal() {
    return Math.sqrt(-2 * Math.log(this.uniform())) * Math.cos(2 * Math.PI * this.uniform());
  }
}
