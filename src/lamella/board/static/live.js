// Keeps a page of the board up to date: asks for it again every second, and takes over what has changed.

import { on, parsed, patchChildren } from "./patch.js";

const PAUSE_MS = 1000;

let version = null;
let latest = 0;
let pressed = false;

function takeOver(html) {
  const fresh = parsed(html);
  document.title = fresh.title;
  for (const part of [".bar", "main"]) patchChildren(document.querySelector(part), fresh.querySelector(part));
  lamellaCharts.show(document);
}

export async function refresh() {
  const request = ++latest;
  let response = null;
  let html = "";
  try {
    response = await fetch(location.href, { headers: version ? { "If-None-Match": version } : {} });
    html = await response.text();
  } catch {
    response = null;
  }
  if (request !== latest || pressed) return;
  // A page that says what is wrong, such as that the run is gone, is taken over like any other.
  const isPage = Boolean(response?.headers.get("Content-Type")?.startsWith("text/html") && html.includes("<main>"));
  document.querySelector(".offline").hidden = isPage || response?.status === 304;
  if (isPage) {
    version = response.headers.get("ETag");
    takeOver(html);
  }
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepRefreshing, PAUSE_MS);
  }
}

// The ticked runs live in the address, so that a comparison can be reloaded or shared.
on("change", ".runs", ({ target }) => {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  refresh();
});

// Nothing moves under a button that is held down. A release that was missed shows in the next move.
for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
  document.addEventListener(type, ({ buttons }) => (pressed = buttons === 1));
}

setTimeout(keepRefreshing, PAUSE_MS);
