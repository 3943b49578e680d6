// Removing a run, once the user has seen what goes with it.

import { refresh } from "./live.js";
import { on } from "./patch.js";

const dialog = document.querySelector("dialog");
let chosen = null;

function open(title, text, asks) {
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector(".about").textContent = text;
  for (const part of dialog.querySelectorAll(".remark, .grave")) part.hidden = !asks;
  dialog.querySelector(".plain").textContent = asks ? "Cancel" : "Close";
  dialog.returnValue = "";
  dialog.showModal();
}

/** Gives what there is to say of it, if anything. */
async function remove(name) {
  try {
    const response = await fetch(`api/run?${new URLSearchParams({ name })}`, { method: "DELETE" });
    const { error, notice } = await response.json();
    return error ?? notice;
  } catch {
    return `The board did not answer, so ${name} may still be there.`;
  }
}

on("click", "[data-removes]", ({ target }) => {
  chosen = target.dataset.removes;
  open(`Remove ${chosen}?`, target.dataset.about, true);
});

dialog.addEventListener("close", async () => {
  if (dialog.returnValue !== "remove") return;
  const said = await remove(chosen);
  await refresh();
  if (said) open("Not everything was removed", said, false);
});
