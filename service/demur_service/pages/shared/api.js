const PATIENCE_MS = 10_000;
/** A slow line gets longer for a photo: this many characters buy another millisecond. */
const CHARACTERS_PER_MS = 100;

/** A failure that the page explains to the person using it. `status` is the HTTP status, if there was one. */
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** An id or a code keeps all its digits, as text, where a JavaScript number would round them. */
export function parseJson(text) {
  const isRounded = (value, source) => typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return JSON.parse(text, (_, value, context) => (isRounded(value, context?.source) ? context.source : value));
}

/** The key in a link that ends in `#key=KEY`, which then leaves the address bar and the history. */
export function takeKeyFromAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) history.replaceState(null, "", location.pathname + location.search);
  return key;
}

/** Calls to the server that the page came from. Paths are relative, so they also hold under a prefix. */
export class Service {
  key = "";
  #patience;

  constructor(patience = PATIENCE_MS) {
    this.#patience = patience;
  }

  get(path, query) {
    return this.#call(path, query, { cache: "no-store" });
  }

  /** `body` is an object, or JSON text. */
  post(path, body, query) {
    return this.#call(path, query, { method: "POST", body: typeof body === "string" ? body : JSON.stringify(body) });
  }

  async #call(path, query = {}, options) {
    const headers = { "Content-Type": "application/json" };
    if (this.key) headers.Authorization = `Bearer ${this.key}`;
    const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
    const patience = Math.round(this.#patience + (options.body?.length ?? 0) / CHARACTERS_PER_MS);
    const signal = AbortSignal.timeout(patience);
    const failed = () => {
      const seconds = Math.round(patience / 1000);
      throw new Problem(signal.aborted ? `The service didn't answer within ${seconds} seconds.` : "The service can't be reached.");
    };
    const response = await fetch(given ? `${path}?${given}` : path, { ...options, headers, signal }).catch(failed);
    if (response.ok) return parseJson(await response.text().catch(failed));
    // A proxy's error page is not JSON.
    const { detail } = await response.json().catch(() => ({}));
    throw new Problem(detail ?? `The service answered with status ${response.status}.`, response.status);
  }
}
