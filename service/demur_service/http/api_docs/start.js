const domNode = document.getElementById("swagger-ui");
const url = domNode.dataset.schema;
let key;

// The schema shows the model's views only to a caller with a key, so it is fetched again with one.
const authorize = (original, system) => (schemes) => {
  original(schemes);
  key = schemes.key.value;
  system.specActions.download(url);
};

SwaggerUIBundle({
  domNode,
  url,
  validatorUrl: null,
  tryItOutEnabled: true,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
  requestInterceptor(request) {
    if (request.loadSpec && key) request.headers.Authorization = `Bearer ${key}`;
    return request;
  },
});
