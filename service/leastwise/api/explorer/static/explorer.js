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

SwaggerUIBundle({
  spec,
  dom_id: "#explorer",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  requestInterceptor: preferChosenOptions,
});
