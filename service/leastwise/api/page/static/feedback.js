// Work under way and its failures, shown beside what caused them.

import { $, all, make } from "./dom.js";
import { begin, stop } from "./state.js";

export class Problem extends Error {
  constructor({ message, field = null, fixes = [] }) {
    super(message);
    Object.assign(this, { field, fixes });
  }
}

const fieldIn = (form, name) => all(".field:not([hidden]) [name]", form).find((f) => f.name === name && !f.closest("[hidden]"));

export function clearProblems(form) {
  for (const problem of all("[data-problem]", form)) problem.remove();
  for (const field of all("[aria-invalid]", form)) field.removeAttribute("aria-invalid");
}

// Only a change that the form can make, and has not made already, or the error would come back.
function offers(fix, form) {
  if (!fix.field) return true;
  const field = fieldIn(form, fix.field);
  if (!field || field.disabled || field.value === fix.value) return false;
  if (field.options) return [...field.options].some(({ value }) => value === fix.value);
  return field.dataset.column === undefined && !(fix.adds && field.value.split(/; */).includes(fix.value));
}

export function apply(fix, form) {
  const field = fieldIn(form, fix.field);
  if (!field) return;
  field.value = fix.adds && field.value ? `${field.value}; ${fix.value}` : fix.value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// At the field that the problem names, if `form` has it, and otherwise in `place`.
export function showProblem(form, place, problem, retry) {
  const buttons = (problem.fixes ?? []).filter((fix) => offers(fix, form)).map((fix) => {
    const onclick = () => {
      apply(fix, form);
      retry(fix);
    };
    return make("button", { type: "button", onclick }, fix.label);
  });
  const shown = make("div", { className: "problem", role: "alert" }, make("p", {}, problem.message), ...buttons);
  shown.dataset.problem = "";
  const field = fieldIn(form, problem.field);
  if (!field) {
    place.append(shown);
    return shown.scrollIntoView({ block: "nearest" });
  }
  for (let fold = field.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  field.setAttribute("aria-invalid", "true");
  const row = field.closest(".field");
  row.parentElement.matches(".fields") ? row.after(shown) : row.append(shown);
  field.focus({ preventScroll: true });
  shown.scrollIntoView({ block: "center" });
}

// Does `work`, in place of earlier work of its `kind`, with progress and errors in #KIND-feedback.
export async function attempt(kind, doing, work, { retry = () => attempt(kind, doing, work), cancellable = false } = {}) {
  const signal = begin(kind);
  const place = $(`#${kind}-feedback`);
  const form = place.closest("form") ?? place;
  const bar = make("progress", { ariaLabel: doing });
  const words = make("span", {}, `${doing}…`);
  const status = make("p", { className: "working" }, bar, words);
  if (cancellable) status.append(make("button", { type: "button", onclick: () => stop(kind) }, "Cancel"));
  clearProblems(form);
  place.append(status);
  if (cancellable) status.scrollIntoView({ block: "nearest" });
  signal.addEventListener("abort", () => status.remove());
  const progress = (share, stage = doing) => {
    share < 1 ? (bar.value = share) : bar.removeAttribute("value");
    if (words.textContent !== `${stage}…`) words.textContent = `${stage}…`; // or it is read out again
  };
  try {
    await work({ signal, progress });
  } catch (problem) {
    if (!signal.aborted) showProblem(form, place, problem, retry);
  }
  if (!signal.aborted) stop(kind);
}
