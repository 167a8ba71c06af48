import { takeKeyFromAddress } from "../shared/api.js";

const domNode = document.getElementById("swagger-ui");
const url = domNode.dataset.schema;
const prefix = new URL(".", location).pathname.slice(0, -1);
let reviewKey = takeKeyFromAddress();
let key;

// The schema shows the models only to a caller with a key, so it is fetched again with one.
const authorize = (original, system) => (schemes) => {
  original(schemes);
  if (!schemes.key) return;
  key = schemes.key.value;
  system.specActions.download(url);
};

const exampleIn = (schema, path) => JSON.stringify(schema.paths?.[path]?.post?.requestBody?.content["application/json"].example, null, 2);

const updateJsonSpec = (original, system) => (schema) => {
  const earlier = system.specSelectors.specJson().toJS();
  // A proxy may add a prefix that the server never sees.
  original(prefix ? { ...schema, servers: [{ url: prefix }] } : schema);
  // An operation that was opened before keeps its first example, unless it is told of the new one.
  for (const path of Object.keys(schema.paths)) {
    const shown = system.oas3Selectors.requestBodyValue(path, "post");
    if (!shown || shown !== exampleIn(earlier, path)) continue;
    system.oas3Actions.setRequestBodyValue({ pathMethod: [path, "post"], value: exampleIn(schema, path) });
  }
};

document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);

const ui = SwaggerUIBundle({
  domNode,
  url,
  validatorUrl: null,
  tryItOutEnabled: true,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } }, spec: { wrapActions: { updateJsonSpec } } } })],
  onComplete() {
    if (reviewKey) ui.preauthorizeApiKey("review_key", reviewKey);
    reviewKey = undefined;
  },
  requestInterceptor(request) {
    if (request.loadSpec && key) request.headers.Authorization = `Bearer ${key}`;
    return request;
  },
});
