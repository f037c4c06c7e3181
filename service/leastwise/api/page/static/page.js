import { call, handler } from "./service.js";

const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const result = $("#result");
let file = null;

async function show(place, ...request) {
  // The server escapes every piece of users' text in this HTML.
  place.innerHTML = await (await call(...request)).text();
  place.hidden = false;
}

async function showResult(...request) {
  const earlier = all("#result img");
  await show(result, ...request);
  for (const image of earlier) URL.revokeObjectURL(image.src);
  result.focus({ preventScroll: true });
  result.scrollIntoView();
  // An image's own request could not carry the key.
  for (const image of all("img[data-plot]")) {
    if (image.isConnected) image.src = URL.createObjectURL(await call("GET", image.dataset.plot));
  }
}

const listModels = (cursor) => show($("#models"), "GET", `ui/models${cursor ? `?cursor=${cursor}` : ""}`);

function optionsIn(...selectors) {
  const query = new URLSearchParams();
  for (const field of all(selectors.map((selector) => `${selector} [name]`).join())) {
    const values = "list" in field.dataset ? field.value.split(/[,;]?\s+/) : [field.value];
    for (const value of values.filter(Boolean)) query.append(field.name, value);
  }
  return query;
}

async function read(chosen) {
  if (!chosen) return;
  const isSameFile = chosen === file;
  file = chosen;
  $("#choices").hidden = $("#columns").hidden = true;
  const url = `ui/columns?${optionsIn("#reading")}`;
  await show($("#columns"), "POST", url, { body: file, doing: "Reading the file" });
  $("#file-name").textContent = file.name;
  const numbers = all('#columns [data-kind="number"]');
  const earlier = isSameFile && $("#target").value;
  $("#target").replaceChildren(...numbers.map(({ value }) => new Option(value, value)));
  $("#target").selectedIndex = numbers.length - 1;
  if (numbers.some(({ value }) => value === earlier)) $("#target").value = earlier;
  $("#choices").hidden = false;
  reflectChoices();
}

function reflectChoices() {
  for (const part of all("[data-method]")) part.hidden = part.dataset.method !== $("#method").value;
  for (const box of all("#columns input")) {
    box.disabled = box.value === $("#target").value;
    box.indeterminate = box.disabled;
  }
}

function queryFor(action) {
  let method = action === "local" ? "lwlr" : $("#method").value;
  // These two have nothing to tune, and so no curve.
  if (action === "bias-variance" && ["ols", "auto"].includes(method)) method = "ridge";
  const groups = ["#reading", "#terms"];
  if (action !== "compare") groups.push(`[data-method="${method}"]`);
  if (action === "fit" || action === "compare") groups.push("#validation");
  const query = optionsIn(...groups);
  if (action !== "compare") query.set("method", method);
  query.set("target", $("#target").value);
  const boxes = all("#columns input:enabled");
  const added = boxes.some((box) => box.checked && !box.defaultChecked);
  for (const box of boxes) {
    if (added && box.checked) query.append("features", box.value);
    if (!added && !box.checked && box.defaultChecked) query.append("exclude", box.value);
  }
  return query;
}

async function run(event) {
  event.preventDefault();
  const action = event.submitter.value;
  const query = queryFor(action);
  if (action !== "fit") {
    history.pushState(null, "", location.pathname);
    return showResult("POST", `ui/${action}?${query}`, { body: file, doing: "Working" });
  }
  const answer = await call("POST", `v1/models?${query}&predictions=false`, { body: file, doing: "Fitting" });
  const { id } = JSON.parse(await answer.text());
  history.pushState(null, "", `#${id}`);
  await listModels();
  await showResult("GET", `ui/models/${id}?${new URLSearchParams({ file: file.name })}`);
}

async function predict(event) {
  event.preventDefault();
  const { model, level, target } = event.target.dataset;
  const output = event.target.querySelector("output");
  const cells = all("[data-feature]").map((field) => [
    field.dataset.feature,
    field.type === "number" ? field.valueAsNumber : field.value,
  ]);
  const body = JSON.stringify({ data: [Object.fromEntries(cells)], interval: Number(level) || null });
  output.value = "";
  const answer = JSON.parse(await (await call("POST", `v1/models/${model}/predict`, { body })).text());
  const short = ([value]) => (value === null ? "unknown" : Number(value.toPrecision(6)));
  const interval = level && `, ${100 * level}% interval ${short(answer.lower)} to ${short(answer.upper)}`;
  output.value = `${target}: ${short(answer.predictions)}${interval}`;
}

async function openLinkedModel() {
  const id = location.hash.slice(1);
  if (id) await showResult("GET", `ui/models/${encodeURIComponent(id)}`);
  else result.hidden = true;
}

$("#file").onchange = handler(({ target }) => read(target.files[0]));
$("#reading").onchange = handler(() => read(file));
$("#example").onclick = handler(async () => {
  $("#file").value = "";
  await read(new File([await call("GET", "static/rentals.csv")], "rentals.csv"));
});
document.ondragover = (event) => {
  event.preventDefault();
  $("#drop").classList.add("over");
};
document.ondragleave = () => $("#drop").classList.remove("over");
document.ondrop = handler((event) => {
  event.preventDefault();
  $("#drop").classList.remove("over");
  $("#file").files = event.dataTransfer.files;
  return read(event.dataTransfer.files[0]);
});
$("#choices").onchange = reflectChoices;
$("#choices").onsubmit = handler(run);
result.onsubmit = handler(predict);
result.onclick = handler(async ({ target: { dataset } }) => {
  if (!dataset.delete || !confirm("Delete this model for good?")) return;
  await call("DELETE", `v1/models/${dataset.delete}`);
  result.hidden = true;
  history.replaceState(null, "", location.pathname);
  await listModels();
});
$("#models").onclick = handler(({ target: { dataset } }) => "cursor" in dataset && listModels(dataset.cursor));
window.onhashchange = handler(openLinkedModel);
handler(() => listModels().then(openLinkedModel))();
