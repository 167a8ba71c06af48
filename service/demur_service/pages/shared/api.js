/** A failure that the page explains to the person using it. `status` is the HTTP status, if there was one. */
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Service {
  key = "";

  describe() {
    return this.#call("model");
  }

  /** `body` is JSON text. */
  predict(body) {
    return this.#call("predict", { method: "POST", body });
  }

  async #call(path, options = {}) {
    const headers = { "Content-Type": "application/json" };
    if (this.key) headers.Authorization = `Bearer ${this.key}`;
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Problem("The service can't be reached.");
    });
    if (response.ok) return response.json();
    // A proxy's error page is not JSON.
    const { detail } = await response.json().catch(() => ({}));
    throw new Problem(detail ?? `The service answered with status ${response.status}.`, response.status);
  }
}
