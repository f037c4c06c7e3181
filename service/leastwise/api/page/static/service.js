// Calls to the service: the key, upload progress, and errors in words.

const status = document.getElementById("status");
const [statusText, bar, cancel] = status.children;
const error = document.getElementById("error");
const keyForm = document.getElementById("key");
let running = null;

cancel.onclick = () => running.abort();

function showProgress(text, share) {
  status.hidden = false;
  statusText.textContent = text;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
}

function send(method, url, body, doing) {
  // Only XMLHttpRequest reports the progress of an upload.
  const request = new XMLHttpRequest();
  request.open(method, url);
  request.responseType = "blob";
  if (sessionStorage.apiKey) request.setRequestHeader("Authorization", `Bearer ${sessionStorage.apiKey}`);
  if (body) {
    const type = body instanceof Blob ? "application/octet-stream" : "application/json";
    request.setRequestHeader("Content-Type", type);
  }
  if (doing) {
    running?.abort();
    running = request;
    showProgress(doing);
    request.upload.onprogress = ({ loaded, total }) =>
      showProgress(`Uploading: ${Math.floor((100 * loaded) / total)}%`, loaded / total);
    request.upload.onload = () => showProgress(doing);
    request.onloadend = () => (status.hidden = true);
  }
  return new Promise((resolve, reject) => {
    request.onload = () => resolve(request);
    request.onabort = () => reject(new Error());
    request.onerror = () => reject(new Error("The service did not answer. Is it still running?"));
    request.send(body);
  });
}

const waitingForKey = [];

keyForm.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.apiKey = keyForm.elements[0].value.trim().replace(/[^ -~]/g, "?");
  keyForm.reset();
  keyForm.hidden = error.hidden = true;
  for (const resume of waitingForKey.splice(0)) resume();
};

export async function call(method, url, { body, doing } = {}) {
  const { status: code, response } = await send(method, url, body, doing);
  if (code === 401) {
    if (sessionStorage.apiKey) showError("That is not the service's API key.");
    sessionStorage.removeItem("apiKey");
    keyForm.hidden = false;
    keyForm.elements[0].focus();
    await new Promise((resume) => waitingForKey.push(resume));
    return call(method, url, { body, doing });
  }
  if (code < 400) return response;
  const problem = response.type.includes("json") && JSON.parse(await response.text());
  throw new Error(problem.detail ?? `The service answered with status ${code}.`);
}

function showError(text) {
  error.textContent = text;
  error.hidden = !text;
}

// An event handler whose failure is shown, and which clears the last one.
export const handler = (work) => async (event) => {
  showError("");
  try {
    await work(event);
  } catch (failure) {
    showError(failure.message);
  }
};
