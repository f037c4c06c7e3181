// Every address is relative, so the explorer works behind a proxy with any path prefix.
const spec = await (await fetch("openapi.json")).json();
spec.servers = [{ url: new URL(".", location).href.replace(/\/$/, "") }];

// An option chosen in a field replaces the example's own, which would make it "given twice".
// So do the example's other options for its method, when another method is chosen.
function preferChosenOptions(request) {
  if (request.headers["Content-Type"] !== "application/json") return request;
  try {
    const body = JSON.parse(request.body);
    const chosen = new URL(request.url).searchParams;
    const replaced = Object.keys(body).filter((name) => chosen.has(name));
    if (replaced.includes("method") && body.method !== chosen.get("method")) {
      replaced.push(...Object.keys(body).filter((name) => !isOptionOf(chosen.get("method"), name)));
    }
    for (const name of replaced) delete body[name];
    if (replaced.length) request.body = JSON.stringify(body);
  } catch {
    // The service says what is wrong with a body that is not JSON.
  }
  return request;
}

function isOptionOf(method, name) {
  return Object.values(spec.components.schemas).some(
    ({ properties }) => properties?.method?.const === method && name in properties,
  );
}

// A heading above the first option of each group, where a route has many.
for (const { parameters = [] } of Object.values(spec.paths).flatMap(Object.values)) {
  for (const [at, own] of parameters.entries()) {
    if (parameters.length > 8 && own["x-group"] !== parameters[at - 1]?.["x-group"]) own["x-heading"] = own["x-group"];
  }
}

const withHeading = (Row, { React: { createElement, Fragment } }) => (props) => {
  const heading = props.param.get("x-heading");
  const above = heading && createElement("tr", null, createElement("td", { colSpan: 2 }, createElement("h3", null, heading)));
  return createElement(Fragment, null, above, createElement(Row, props));
};

SwaggerUIBundle({
  spec,
  dom_id: "#explorer",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  plugins: [() => ({ wrapComponents: { parameterRow: withHeading } })],
  requestInterceptor: preferChosenOptions,
});
