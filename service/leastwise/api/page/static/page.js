// Shows what the address names: the set-up, the stored models, a study, or a model.

import { $, all, chosenFile, fill } from "./dom.js";
import { Problem, attempt } from "./feedback.js";
import { openModel, useRows } from "./model.js";
import { call } from "./calls.js";
import { draw, fit, useFile } from "./setup.js";
import { address, go, isRunning, state, stopAllBut } from "./state.js";

const view = $("#view");

async function load(at, context) {
  const [, list, query] = at.match(/^(\/models)(?:\?(.*))?$/) ?? [];
  if (!at || list) return call("GET", `ui/models?alone=${Boolean(list)}&${new URLSearchParams(query)}`, context);
  const origin = state.origins.get(at);
  if (origin?.html) return origin.html;
  if (/^[a-z0-9][\w.-]*$/i.test(at)) {
    return call("GET", `ui/models/${at}?has_file=${Boolean(origin)}`, context);
  }
  throw new Problem({ message: "There is nothing at this address. Only models are stored: a comparison or a study lasts until its tab is reloaded." });
}

function announce(heading) {
  document.title = `${heading.textContent} · Leastwise`;
  if ($("#key").hidden) heading.focus({ preventScroll: true });
}

function show({ type }) {
  const at = address();
  // The draft outlives the address, and so does the reading of its file.
  stopAllBut("read");
  fill(view, "");
  document.title = "Leastwise";
  $("#setup").hidden = Boolean(at);
  if (!at && type === "hashchange") announce($("#setup h1"));
  scrollTo(0, 0);
  attempt("view", "Loading", async (context) => {
    const html = await load(at, context);
    context.signal.throwIfAborted();
    fill(view, html);
    const { file, target } = state.origins.get(at) ?? {};
    for (const place of all("[data-origin]", view)) place.textContent = place.dataset.origin === "file" ? file.name : target;
    if (at) announce($("h1", view));
    if ($("#model")) openModel($("#model"));
  });
}

view.onclick = ({ target: { dataset } }) => {
  if (!dataset.keep || isRunning("keep")) return;
  const { file } = state.origins.get(address());
  attempt("keep", "Fitting", (context) => fit(context, file, dataset.keep), { cancellable: true });
};
view.onsubmit = (event) => {
  if (event.target.id !== "search") return;
  event.preventDefault();
  go(`/models?${new URLSearchParams(new FormData(event.target))}`);
};
view.onchange = ({ target: field }) => {
  const body = field.id === "import" && chosenFile(field);
  if (!body) return;
  attempt("import", "Importing", async (context) => {
    go((await call("POST", "ui/models/import", { ...context, body, as: "json" })).id);
  });
};

// A file dropped on a model is new rows for it, and anywhere else a table to learn from.
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("#drop").classList.add("over");
};
document.ondragleave = () => $("#drop").classList.remove("over");
document.ondrop = (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  $("#drop").classList.remove("over");
  if ($("#model")) return useRows(file);
  if (address()) go("");
  useFile(file);
};

history.scrollRestoration = "manual";
window.onhashchange = show;
draw();
show({ type: "load" });
