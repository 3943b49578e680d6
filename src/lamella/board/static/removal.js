// Removing runs, once the user has seen which. A button's `data-removes` selects the elements that stand for them.

import { compareTicked, refresh } from "./live.js";
import { on } from "./patch.js";

const dialog = document.querySelector("dialog");
let chosen = [];

function open(title, lines, asks) {
  dialog.querySelector("h2").textContent = title;
  const items = lines.map((textContent) => Object.assign(document.createElement("li"), { textContent }));
  dialog.querySelector("ul").replaceChildren(...items);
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
  const runs = [...document.querySelectorAll(target.dataset.removes)].map(({ dataset }) => dataset);
  chosen = runs.map(({ run }) => run);
  if (runs.length) open(runs.length > 1 ? `Remove ${runs.length} runs?` : "Remove this run?", runs.map(({ about }) => about), true);
});

dialog.addEventListener("close", async () => {
  if (dialog.returnValue !== "remove") return;
  const said = [];
  for (const name of chosen) said.push(await remove(name));
  const list = document.querySelector(".runs");
  await (list ? compareTicked(list) : refresh());
  if (said.some(Boolean)) open("Not everything was removed", said.filter(Boolean), false);
});
