// All that the page knows. The address says which part is shown, and the document only shows it.

export const newDraft = (file = null) => ({
  file,
  task: "fit",
  method: "auto",
  target: null,
  values: new Map(), // of the options, by their fields' ids
  columns: new Map(), // how the user chose to read each
});

export const state = {
  draft: newDraft(),
  // By address: the file and the target that a study or a model came from, and a study's HTML.
  origins: new Map(),
  // By a model's id: the typed row, and the file of new rows with its reading options.
  uses: new Map(),
};

export const address = () => location.hash.slice(1);

// Each kind of work has one request under way at most. A stopped one can never show its answer.
const running = new Map();

export const isRunning = (kind) => running.has(kind);

export function stop(...kinds) {
  for (const kind of kinds) {
    running.get(kind)?.abort();
    running.delete(kind);
  }
}

export const stopAllBut = (spared) => stop(...[...running.keys()].filter((kind) => kind !== spared));

export function begin(kind) {
  stop(kind);
  running.set(kind, new AbortController());
  return running.get(kind).signal;
}

// The view is changed at once, and not when the browser gets round to the event.
export function go(to, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", `#${to}`);
  dispatchEvent(new Event("hashchange"));
}
