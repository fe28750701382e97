// Every page works without this. It keeps pages up to date, and takes a bulk action's steps.
"use strict";

const REFRESH_MILLIS = 4000;
const PATIENCE_MILLIS = 20000;
const find = (selector) => document.querySelector(selector);
let updatedAt = new Date();

async function load(address, options) {
  const signal = AbortSignal.timeout(PATIENCE_MILLIS);
  const response = await fetch(address, { ...options, signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (response.status === 401) {
    location.reload();
  }
  if (!response.ok) {
    const reason = page.querySelector("#refusal")?.textContent;
    throw new Error(reason ?? `The server answered with the status ${response.status}.`);
  }
  return page;
}

function reasonFor(error) {
  return error.name === "Error" ? error.message : "The server is not answering.";
}

function warn(text) {
  Object.assign(find("#stale"), { textContent: text, hidden: !text });
}

// What the reader has opened, scrolled to or focused stays as it was.
function show(page) {
  const [old, fresh] = [find("main"), page.querySelector("main")];
  for (const details of old.querySelectorAll("details[id]")) {
    page.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  const offsets = [...old.querySelectorAll("pre, .scroll")].map((e) => [e.scrollLeft, e.scrollTop]);
  const focused = old.contains(document.activeElement) && document.activeElement.outerHTML;
  const controls = (root) => [...root.querySelectorAll("a, button, summary")];
  const likeFocused = (root) => controls(root).filter((each) => each.outerHTML === focused);
  // Among several like it, the focus might land on another row's button.
  const isUnique = likeFocused(old).length === 1;
  old.replaceWith(fresh);
  fresh.querySelectorAll("pre, .scroll").forEach((each, i) => each.scrollTo(...(offsets[i] ?? [0, 0])));
  if (isUnique && document.activeElement === document.body) {
    likeFocused(fresh)[0]?.focus({ preventScroll: true });
  }
  document.title = page.title;
  updatedAt = new Date();
  warn("");
}

function isInUse() {
  const selection = getSelection();
  const hasSelected = !selection.isCollapsed && find("main").contains(selection.anchorNode);
  return hasSelected || find(":popover-open, main :active") !== null;
}

async function refresh() {
  if (document.hidden || !find("main[data-live]") || isInUse()) {
    return;
  }
  try {
    const page = await load(location.href);
    if (!isInUse()) {
      // A page that could not be shown before lacks its navigation too.
      find("#refusal") ? location.reload() : show(page);
    }
  } catch (error) {
    if (!find("#refusal")) {
      warn(`Not updated since ${updatedAt.toLocaleTimeString()}. ${reasonFor(error)}`);
    }
  }
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, REFRESH_MILLIS);
}

async function takeSteps(form) {
  while (form) {
    const button = form.querySelector("button");
    button.disabled = true;
    try {
      const body = new URLSearchParams(new FormData(form));
      show(await load(form.getAttribute("action"), { method: "POST", body }));
    } catch (error) {
      warn(`Stopped. ${reasonFor(error)}`);
      button.disabled = false;
      return;
    }
    form = find("form[data-steps]");
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.matches("[data-steps]")) {
    event.preventDefault();
    takeSteps(event.target);
  }
});
// On the press, since the link may have been replaced by the next step's before the release.
document.addEventListener("pointerdown", (event) => event.target.closest("[data-stop]")?.click());
document.addEventListener("visibilitychange", refresh);
setTimeout(keepFresh, REFRESH_MILLIS);
setTimeout(() => find("#notice")?.remove(), 2 * REFRESH_MILLIS);
