// Calls to the service, and its key.

import { $ } from "./dom.js";
import { Problem, clearProblems, showProblem } from "./feedback.js";

const keyForm = $("#key");
const keyField = $("#key-text");
const waitingForKey = [];
const POLL_MILLISECONDS = 400;

function send(method, url, { body, signal, progress, as = "text", accept, prefer }) {
  // Only XMLHttpRequest reports the progress of an upload.
  const request = new XMLHttpRequest();
  request.open(method, url);
  request.responseType = as === "blob" ? "blob" : "text";
  if (sessionStorage.apiKey) request.setRequestHeader("Authorization", `Bearer ${sessionStorage.apiKey}`);
  if (accept) request.setRequestHeader("Accept", accept);
  if (prefer) request.setRequestHeader("Prefer", prefer);
  if (body instanceof File) request.setRequestHeader("Content-Disposition", `attachment; filename*=UTF-8''${encodeURIComponent(body.name.toWellFormed())}`);
  if (body) request.setRequestHeader("Content-Type", `application/${body instanceof Blob ? "octet-stream" : "json"}`);
  if (body instanceof Blob) request.upload.onprogress = ({ loaded, total }) => progress(loaded / total);
  signal.addEventListener("abort", () => request.abort());
  return new Promise((resolve, reject) => {
    request.onload = () => resolve(request);
    request.onabort = () => reject(signal.reason);
    request.onerror = () => reject(unanswered(body));
    request.send(body);
  });
}

// A browser will not read a file that has changed since it was chosen, and fails as if offline.
const unanswered = (body) =>
  new Problem({
    message: `The service did not answer. Is it still running?${body instanceof File ? " If the file has changed, choose it again." : ""}`,
    fixes: [{ label: "Try again" }],
  });

function refuseKey(message) {
  showProblem(keyForm, keyForm, new Problem({ message, field: "key" }));
}

keyForm.onsubmit = (event) => {
  event.preventDefault();
  clearProblems(keyForm);
  const key = keyField.value.trim().replace(/[^ -~]/g, "?");
  if (!key) return refuseKey("Type or paste the key first.");
  sessionStorage.apiKey = key;
  keyForm.reset();
  keyForm.hidden = true;
  for (const resume of waitingForKey.splice(0)) resume();
};

function newKey() {
  keyForm.hidden = false;
  if (sessionStorage.apiKey) refuseKey("That is not this service's key.");
  sessionStorage.removeItem("apiKey");
  keyField.focus();
  return new Promise((resume) => waitingForKey.push(resume));
}

async function problemIn({ status, response }) {
  try {
    const { detail, ...advice } = await new Response(response).json();
    return new Problem({ message: detail, ...advice });
  } catch {
    // Only something in front of the service, such as a proxy, answers in another form.
    return new Problem({ message: `The service answered with status ${status}.`, fixes: [{ label: "Try again" }] });
  }
}

// `options` has the `signal` and `progress` of the work that this call is for.
export async function call(method, url, options) {
  options.signal.throwIfAborted();
  const key = sessionStorage.apiKey;
  const request = await send(method, url, options);
  if (request.status === 401) {
    if (key === sessionStorage.apiKey) await newKey(); // else the refusal is of an earlier one
    return call(method, url, options);
  }
  if (request.status >= 400) throw await problemIn(request);
  if (request.status === 202) return follow(JSON.parse(request.response), options);
  return options.as === "json" ? JSON.parse(request.response) : request.response;
}

// Work that may be long. Past a second it becomes a job, whose progress is shown.
export const callLong = (url, options) => call("POST", url, { ...options, as: "json", prefer: "respond-async, wait=1" });

async function follow({ id }, { signal, progress }) {
  const cancel = () => send("DELETE", `v1/jobs/${id}`, { signal: new AbortController().signal }).catch(() => {});
  signal.addEventListener("abort", cancel);
  for (;;) {
    const job = await call("GET", `ui/jobs/${id}`, { signal, as: "json" });
    if (!["queued", "running"].includes(job.status)) {
      signal.removeEventListener("abort", cancel);
      if (job.status === "succeeded") return job.result;
      throw new Problem(job.error ?? { message: "The work was cancelled.", fixes: [{ label: "Try again" }] });
    }
    progress(job.progress, job.stage);
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
}
