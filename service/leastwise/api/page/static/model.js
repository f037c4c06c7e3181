// A model's report: its plots, predictions, names and downloads.

import { $, all, chosenFile, fill, make, optionsIn, save, showCount } from "./dom.js";
import { Problem, attempt, clearProblems } from "./feedback.js";
import { call } from "./calls.js";
import { begin, go, isRunning, state, stop } from "./state.js";

const narrow = matchMedia("(max-width: 40rem)");
const names = () => all("[data-name]").map(({ dataset }) => dataset.name);
const path = () => `ui/models/${$("#model").dataset.id}`;
const fileStem = () => names()[0] ?? `${$("#model").dataset.target}-model`;

function use() {
  const { id } = $("#model").dataset;
  if (!state.uses.has(id)) state.uses.set(id, { values: new Map(), file: null });
  return state.uses.get(id);
}

// An image's own request could not carry the key. Folded plots wait until they are opened.
async function drawPlots() {
  const signal = begin("plots");
  const small = String(narrow.matches);
  for (const image of all("img[data-plot]")) {
    if (image.dataset.small === small || image.closest("details:not([open])")) continue;
    try {
      const drawing = await call("GET", `${path()}/${image.dataset.plot}${image.dataset.plot.includes("?") ? "&" : "?"}small=${small}`, { signal, as: "blob" });
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(drawing);
      image.dataset.small = small;
    } catch (problem) {
      if (signal.aborted) return;
      image.replaceWith(make("p", { className: "problem" }, `This plot could not be drawn. ${problem.message}`));
    }
  }
}
narrow.onchange = drawPlots;

const showMember = () =>
  attempt("member", "Loading", async (context) => {
    stop("plots");
    fill($("#effects"), "");
    fill($("#effects"), await call("GET", `${path()}/effects?${new URLSearchParams({ member: $("#member-key").value })}`, context));
    drawPlots();
  });

const predictRow = () =>
  attempt("row", "Predicting", async (context) => {
    const cells = Object.fromEntries(all("#row [data-column]").map((field) => [field.dataset.column, field.value]));
    fill($("#prediction"), await call("POST", `${path()}/row`, { ...context, body: JSON.stringify({ cells }) }));
    $("#prediction").scrollIntoView({ block: "nearest" });
  });

const scored = (form, context) =>
  call("POST", `${path()}/rows.${form}?${optionsIn($("#scoring"))}`, { ...context, body: use().file });

function forgetPredictions() {
  stop("rows", "download");
  fill($("#predictions"), "");
  $("#rows-name").textContent = use().file?.name ?? "";
  $("#scoring").hidden = !use().file;
  showCount($("#scoring"));
}

function predictFile() {
  forgetPredictions();
  if (!use().file) return;
  const work = async (context) => fill($("#predictions"), await scored("html", context));
  attempt("rows", "Predicting", work, { retry: predictFile, cancellable: true });
}

export function useRows(file) {
  if (!file) return;
  use().file = file;
  for (const field of all("#scoring [name]")) use().values.set(field.id, (field.value = ""));
  predictFile();
  $("#rows").scrollIntoView({ block: "nearest" });
}

function download(kind, name, fetching) {
  if (isRunning(kind)) return;
  const work = async (context) => save(await fetching({ ...context, as: "blob" }), name);
  attempt(kind, "Preparing the file", work, { cancellable: true });
}

function addName(fix) {
  const work = async (context) => {
    const name = $("#name").value.trim();
    if (!name) throw new Problem({ message: "Type a name first, such as house-prices.", field: "name" });
    const query = new URLSearchParams({ name, move: fix?.value === "move" });
    fill($("#names"), await call("POST", `${path()}/names?${query}`, context));
    $("#name").value = "";
    $("#naming-done").textContent = `It is now called ${name}.`;
  };
  $("#naming-done").textContent = "";
  attempt("naming", "Naming", work, { retry: addName });
}

function removeName(name) {
  $("#naming-done").textContent = "";
  attempt("unnaming", "Removing the name", async (context) => {
    fill($("#names"), await call("DELETE", `${path()}/names?${new URLSearchParams({ name })}`, context));
    $("#model h1").focus();
  });
}

function remove() {
  const { id, target, about } = $("#model").dataset;
  const named = names().length ? `\nPrograms that use the name ${names().join(" or ")} will stop working.` : "";
  if (!confirm(`Delete the model of ${target} (${about}, id ${id}) for good?${named}`)) return;
  attempt("delete", "Deleting", async (context) => {
    await call("DELETE", `${path()}?${new URLSearchParams(names().map((name) => ["name", name]))}`, context);
    go("/models", { replace: true });
  });
}

const SUBMITS = {
  row: predictRow,
  member: showMember,
  rows: predictFile,
  naming: () => addName(),
  sql: (form) => download("sql", `${fileStem()}-${$("#dialect").value}.sql`, (c) => call("GET", `${path()}/export?format=sql&${optionsIn(form)}`, c)),
};

function onClick({ target }) {
  const { jump, unname, download: form } = target.dataset;
  if (jump) {
    $(`#${jump}`).focus({ preventScroll: true });
    $(`#${jump}`).parentElement.scrollIntoView();
  }
  if (unname) removeName(unname);
  if (form) download("download", `${use().file.name.replace(/\.\w+$/, "")}-predictions.${form}`, (c) => scored(form, c));
  if (target.id === "export") download("export", `${fileStem()}.json`, (c) => call("GET", `${path()}/export`, c));
  if (target.id === "onnx") download("export", `${fileStem()}.onnx`, (c) => call("GET", `${path()}/export?format=onnx`, c));
  if (target.id === "members") {
    const url = `v1/models/${$("#model").dataset.id}/members`;
    download("members", `${fileStem()}-members.csv`, (c) => call("GET", url, { ...c, accept: "text/csv" }));
  }
  if (target.id === "delete") remove();
}

// An answer goes as soon as what it answers is changed.
function onInput({ target: field }) {
  if (field.type === "file") return;
  clearProblems(field.form);
  if (!["name", "member"].includes(field.name)) use().values.set(field.id, field.value);
  if (field.form.id === "rows") forgetPredictions();
  if (field.form.id === "row") {
    stop("row");
    fill($("#prediction"), "");
  }
}

export function openModel(article) {
  for (const [id, value] of use().values) $(`#${id}`).value = value;
  article.onclick = onClick;
  article.oninput = onInput;
  article.onchange = ({ target: field }) => {
    if (field.type === "file") useRows(chosenFile(field));
    else if (field.form.id === "rows") predictFile();
    else if (field.form.id === "member") showMember();
  };
  article.onsubmit = (event) => {
    event.preventDefault();
    SUBMITS[event.target.id](event.target);
  };
  article.addEventListener("toggle", drawPlots, true);
  drawPlots();
  predictFile();
}
