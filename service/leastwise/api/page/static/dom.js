export const $ = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// For HTML from the service, which escapes every piece of users' text in it.
export function fill(place, html) {
  for (const image of all("img[src^=blob]", place)) URL.revokeObjectURL(image.src);
  place.innerHTML = html;
  for (const time of all("time", place)) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The options that a user can see in `place`, folded or not, and has set.
export const setFields = (place) =>
  all(".field:not([hidden]) [name]", place).filter((field) => field.value.trim() && field.id !== "method");

export const optionsIn = (...places) =>
  new URLSearchParams(places.flatMap(setFields).map((field) => [field.name, field.value]));

// So that a folded option never applies unseen.
export function showCount(details, more = 0) {
  const count = setFields(details).length + more;
  $(".count", details).textContent = count ? `${count} set` : "";
}

// A file input that reports the same file again, as when it has been corrected.
export function chosenFile(input) {
  const [file] = input.files;
  input.value = "";
  return file;
}
