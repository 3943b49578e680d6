// Keeps a page of the board up to date: asks for it again every second, and takes over the parts that changed.

const PAUSE_MS = 1000;

/** The HTML that each part came with. What is on screen has since been drawn in, or typed in. */
const sources = new WeakMap();
let version = null;
let latest = 0;

const keyOf = (element) => element.dataset.part ?? element.dataset.group;

function remember(root) {
  for (const part of [root, ...root.querySelectorAll("[data-part]")]) sources.set(part, part.outerHTML);
}

/** What should be on screen for `fresh`, given the element of the same key that is there now. */
function reconciled(present, fresh) {
  if (present && "group" in fresh.dataset) {
    merge(present, fresh);
    return present;
  }
  if (present && sources.get(present) === fresh.outerHTML) return present;
  remember(fresh);
  const chart = present?.querySelector(".chart");
  if (chart) fresh.querySelector(".chart")?.replaceWith(chart); // It stays until its successor is drawn.
  return fresh;
}

/** Give `parent` the children of `fresh`, leaving in place those that have not changed. */
function merge(parent, fresh) {
  const present = new Map([...parent.children].map((child) => [keyOf(child), child]));
  const wanted = [...fresh.children].map((child) => {
    const match = present.get(keyOf(child));
    present.delete(keyOf(child));
    return reconciled(match, child);
  });
  for (const child of [...parent.children].filter((child) => !wanted.includes(child))) {
    lamellaCharts.forget(child);
    child.remove();
  }
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

function takeOver(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const scrolled = document.querySelector(".runs")?.scrollLeft ?? 0;
  const bar = document.querySelector(".bar");
  const wanted = reconciled(bar, fresh.querySelector(".bar"));
  if (wanted !== bar) bar.replaceWith(wanted);
  merge(document.querySelector("main"), fresh.querySelector("main"));
  document.querySelector(".runs")?.scrollTo({ left: scrolled });
  lamellaCharts.show(document);
}

async function refresh() {
  const request = ++latest;
  let response = null;
  let html = "";
  try {
    response = await fetch(location.href, { headers: version ? { "If-None-Match": version } : {} });
    html = await response.text();
  } catch {
    response = null;
  }
  if (request !== latest) return;
  document.querySelector(".offline").hidden = response !== null;
  if (response?.ok) {
    version = response.headers.get("ETag");
    takeOver(html);
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, PAUSE_MS);
}

// The ticked runs live in the address, so that a comparison can be reloaded or shared.
document.addEventListener("change", ({ target }) => {
  if (!target.form?.matches(".runs")) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  refresh();
});

remember(document.body);
setTimeout(keepRefreshing, PAUSE_MS);
