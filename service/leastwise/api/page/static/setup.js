// The form that takes a table. It shows `state.draft`, and each change goes into that first.

import { $, all, chosenFile, fill, optionsIn, showCount } from "./dom.js";
import { Problem, apply, attempt, clearProblems } from "./feedback.js";
import { call, callLong } from "./calls.js";
import { go, isRunning, newDraft, state, stop } from "./state.js";

const form = $("#setup");
const METHOD_OF_TASK = { compare: "auto", local: "lwlr" };
// Besides the reading options, these can change which columns are used.
const SHAPE_COLUMNS = ["missing", "date_parts", "max_levels"];
const ROLES = { weights: "Weights", groups: "Groups", by: "A model each", cluster: "Clusters", absorb: "Fixed effects", exposure: "Counted per" };
let lastRead = null; // the query that the columns on show were read with
let reading = Promise.resolve();

// Local lines go from far too simple to far too flexible, so their curve shows both bias and variance.
const chosenMethod = ({ task, method } = state.draft) => (task === "bias-variance" && method === "auto" ? "lwlr" : method);
const method = () => METHOD_OF_TASK[state.draft.task] ?? chosenMethod();
const columnFields = () => all("[data-column]", form);
const hasFormulaTarget = () => /^[^~]*[^~\s][^~]*~/.test($("#option-formula").value);

function offer(select, names, first = []) {
  const offered = [...select.options].slice(first.length).map(({ value }) => value);
  if (offered.join("\n") !== names.join("\n")) select.replaceChildren(...first, ...names.map((name) => new Option(name, name)));
}

function drawOptions({ task, values }) {
  const applies = (list, value) => !list || list.split(" ").includes(value);
  for (const row of all("[data-tasks]", form)) {
    row.hidden = !(applies(row.dataset.tasks, task) && applies(row.dataset.methods, method()));
  }
  for (const group of all("fieldset", form)) group.hidden = !$(".field:not([hidden])", group);
  const names = columnFields().map(({ dataset }) => dataset.column);
  for (const select of all("[data-columns]", form)) offer(select, names, [select.options[0]]);
  for (const field of all("#expert fieldset [name], #reading [name]")) {
    const value = values.get(field.id) ?? "";
    if (field.value !== value) field.value = value;
  }
}

function drawColumns({ columns, target }) {
  const fields = columnFields();
  for (const field of fields) field.value = (!field.disabled && columns.get(field.dataset.column)) || $("[selected]", field).value;
  const numbers = fields.filter(({ value }) => value === "numeric").map(({ dataset }) => dataset.column);
  offer($("#target"), numbers);
  // A target that the user chose is never swapped for another.
  $("#target").value = hasFormulaTarget() ? "" : (target ?? numbers.at(-1));
  $("#target").disabled = hasFormulaTarget();
  const options = optionsIn($("#expert"));
  const roles = new Map(Object.entries(ROLES).flatMap(([name, role]) => options.getAll(name).map((column) => [column, role])));
  // The column of times is used even where it would otherwise be left out.
  const time = fields.find(({ dataset }) => dataset.column === options.get("time"));
  if (time?.value === "exclude" && !columns.has(time.dataset.column)) roles.set(time.dataset.column, "Time");
  roles.set($("#target").value, "To predict");
  for (const field of fields) {
    const chip = field.nextElementSibling;
    chip.textContent = roles.get(field.dataset.column) ?? "";
    chip.hidden = !(field.hidden = roles.has(field.dataset.column));
  }
  $("#start").hidden = !fields.length;
  if (fields.length) $("#by-formula").hidden = !options.has("formula");
}

export function draw() {
  const { draft } = state;
  $("#task").value = draft.task;
  $("#method").value = chosenMethod();
  $("#method [value=auto]").disabled = draft.task === "bias-variance";
  $("#method-help").textContent = $("#method").selectedOptions[0].dataset.about;
  $("#run").textContent = $("#task").selectedOptions[0].dataset.button;
  $("#with-file").hidden = !draft.file;
  $("#drop").classList.toggle("filled", Boolean(draft.file));
  if (draft.file) $("#file-name").textContent = draft.file.name;
  drawOptions(draft);
  drawColumns(draft);
  showCount($("#expert"), Number(draft.task !== "fit" || draft.method !== "auto"));
  showCount($("#reading"));
}

function readingQuery() {
  const query = optionsIn($("#reading"));
  query.set("method", method());
  for (const [name, value] of optionsIn($("#expert"))) if (SHAPE_COLUMNS.includes(name)) query.set(name, value);
  return query.toString();
}

function showColumns(html) {
  fill($("#columns"), html);
  draw();
}

function read() {
  const query = (lastRead = readingQuery());
  const work = async (context) => {
    try {
      showColumns(await call("POST", `ui/columns?${query}`, { ...context, body: state.draft.file }));
    } catch (problem) {
      if (!context.signal.aborted) showColumns("");
      throw problem;
    }
  };
  reading = attempt("read", "Reading the file", work, { retry: read });
  return reading;
}

function readIfChanged() {
  const hasFailed = !columnFields().length && !isRunning("read");
  if (hasFailed || readingQuery() !== lastRead) read();
}

export async function useFile(file) {
  if (!file) return;
  stop("run");
  state.draft = newDraft(file);
  showColumns("");
  await read();
  if (state.draft.file === file && !form.hidden && !$("#start").hidden) $("#target").focus();
}

function query() {
  const options = optionsIn($("#reading"), $("#expert"));
  if (state.draft.task !== "compare") options.set("method", method());
  if (!hasFormulaTarget()) options.set("target", $("#target").value);
  for (const { dataset, disabled, hidden, value } of columnFields()) {
    if (disabled || (!hidden && state.draft.columns.has(dataset.column))) options.append(value, dataset.column);
  }
  return options;
}

export async function fit(context, file, options) {
  const { id } = await callLong(`ui/fit?${options}`, { ...context, body: file });
  state.origins.set(id, { file });
  go(id);
}

async function submit(context) {
  await reading;
  context.signal.throwIfAborted();
  if (!columnFields().length) return;
  const { file, task } = state.draft;
  const target = hasFormulaTarget() ? $("#option-formula").value.split("~")[0].trim() : $("#target").value;
  if (!target) throw new Problem({ message: "Choose a column to predict. It must be read as a number.", field: "target" });
  if (task === "fit") return fit(context, file, query());
  const html = await callLong(`ui/${task}?${query()}`, { ...context, body: file });
  const to = `/${task}/${Math.random().toString(36).slice(2, 10)}`;
  state.origins.set(to, { file, target, html });
  go(to);
}

function run() {
  if (isRunning("run")) return;
  readIfChanged();
  attempt("run", state.draft.task === "fit" ? "Fitting" : "Working", submit, { retry: run, cancellable: true });
}

form.oninput = ({ target: field }) => {
  if (field.type === "file") return;
  const { draft } = state;
  if (["task", "method", "target"].includes(field.id)) draft[field.id] = field.value;
  else if (field.dataset.column === undefined) draft.values.set(field.id, field.value);
  else {
    // Or a column that is newly read as a number could become the target unasked.
    draft.target ??= $("#target").value || null;
    draft.columns.set(field.dataset.column, field.value);
  }
  stop("run");
  clearProblems(form);
  draw();
};
form.onchange = ({ target: field }) => {
  if (field.type === "file") useFile(chosenFile(field));
  else readIfChanged();
};
form.onclick = ({ target: button }) => {
  if (!button.dataset.fix) return;
  apply({ field: button.dataset.fix, value: button.value }, form);
  button.parentElement.remove();
  readIfChanged();
};
form.onsubmit = (event) => {
  event.preventDefault();
  run();
};
$("#example").onclick = () =>
  attempt("read", "Fetching the example", async (context) => {
    useFile(new File([await call("GET", "static/rentals.csv", { ...context, as: "blob" })], "rentals.csv"));
  });
