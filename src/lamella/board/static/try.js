// The "Try it" panel: sends what is typed, drawn or dropped, and shows the answer that the board words.

import { on, parsed, patchChildren } from "./patch.js";

const PEN_WIDTH = 18;
const TYPING_PAUSE_MS = 250;
const PLAIN_NUMBER = /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?\s*$/i;

let latest = 0;
let asked = null;
let typing = 0;
let explaining = Promise.resolve();

const inPanel = (selector) => document.querySelector(`#try ${selector}`);

function show(content) {
  const box = inPanel(".answer");
  if (!box) return;
  patchChildren(box, content);
  box.ariaBusy = null;
  for (const select of box.querySelectorAll("select")) select.value = select.dataset.value;
  lamellaCharts.show(box);
}

function showNothing(error = "") {
  const content = document.getElementById("unanswered").content.cloneNode(true);
  content.querySelector(".error").textContent = error;
  show(content);
}

/** Whatever is on its way, or on screen, is of an earlier question. */
function outdate() {
  clearTimeout(typing);
  inPanel(".answer").ariaBusy = "true";
  return ++latest;
}

/** Gives whether the answer came, and is still wanted. */
async function send(request, body, settings) {
  if (request !== latest || !inPanel("form")) return false;
  let text;
  let error;
  try {
    const address = `${inPanel("form").getAttribute("action")}&${new URLSearchParams(settings)}`;
    const response = await fetch(address, { method: "POST", body });
    if (response.ok) text = await response.text();
    else ({ error } = await response.json());
  } catch {
    error = "The board did not answer. The file may be too large, or the board may have ended.";
  }
  if (request !== latest) return false;
  if (error) showNothing(error);
  else show(parsed(text).body);
  return !error;
}

/** The answer comes first. Its explanation may take seconds, so only one is worked out at a time. */
async function ask(body, settings = {}) {
  const request = outdate();
  asked = { body, settings };
  if ((await send(request, body, settings)) && inPanel("[data-explains]")) {
    explaining = explaining.then(() => send(request, body, { ...settings, explain: true }));
  }
}

function askAboutFile(file, settings) {
  const body = new FormData();
  body.append("file", file, file.name ?? "drawing.png");
  ask(body, settings);
}

function choose(file) {
  const preview = inPanel(".drop img");
  URL.revokeObjectURL(preview.src);
  preview.hidden = true;
  if (file.type.startsWith("image/")) {
    preview.onload = () => (preview.hidden = false);
    preview.src = URL.createObjectURL(file);
  }
  inPanel(".drop strong").textContent = file.name;
  inPanel("canvas")?.getContext("2d").reset();
  askAboutFile(file);
}

/** Anything but a plain number goes as it was typed, and is read as the training file was. */
function cell({ dataset, value }) {
  if (value.trim() === "") return null;
  return dataset.kind === "number" && PLAIN_NUMBER.test(value) ? Number(value) : value;
}

function askAboutForm(form) {
  const askAbout = (question) =>
    ask(new Blob([JSON.stringify(question)], { type: "application/json" }), { output: inPanel("[name=output]")?.value ?? "" });
  const text = form.querySelector("textarea:not([data-column])")?.value;
  if (text === undefined) {
    const cells = [...form.querySelectorAll("[data-column]")].map((each) => [each.dataset.column, cell(each)]);
    return askAbout({ rows: [Object.fromEntries(cells)] });
  }
  try {
    const example = JSON.parse(text);
    const batches = () => Object.fromEntries(Object.entries(example).map(([name, x]) => [name, [x]]));
    askAbout({ x: example.constructor === Object ? batches() : [example] });
  } catch {
    outdate();
    showNothing("That is not JSON. Write numbers in brackets, such as [1, 2.5, 3].");
  }
}

/** Follow one stroke of the pointer, and ask about the drawing when it ends. */
function drawStroke(canvas, start) {
  const pen = Object.assign(canvas.getContext("2d"), { lineWidth: PEN_WIDTH, lineCap: "round", lineJoin: "round" });
  const scale = canvas.width / canvas.clientWidth;
  const extend = ({ offsetX, offsetY }) => {
    pen.lineTo(offsetX * scale, offsetY * scale);
    pen.stroke();
    pen.beginPath();
    pen.moveTo(offsetX * scale, offsetY * scale);
  };
  outdate();
  canvas.setPointerCapture(start.pointerId);
  pen.beginPath();
  pen.moveTo(start.offsetX * scale, start.offsetY * scale + 0.1); // So that a tap leaves a dot.
  extend(start);
  canvas.onpointermove = extend;
  canvas.onpointerup = canvas.onpointercancel = () => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    const stroke = latest;
    canvas.toBlob((picture) => stroke === latest && askAboutFile(picture, { drawn: true }));
  };
}

function clear() {
  outdate();
  inPanel("canvas").getContext("2d").reset();
  inPanel(".drop img").hidden = true;
  inPanel(".drop strong").textContent = "";
  showNothing();
}

on("pointerdown", "#try canvas", (event) => drawStroke(event.target, event));
on("reset", "#try form", clear);
on("submit", "#try form", (event) => {
  event.preventDefault();
  askAboutForm(event.target);
});
on("input", "#try form :is([data-column], textarea)", ({ target }) => {
  outdate();
  typing = setTimeout(() => target.isConnected && askAboutForm(target.form), TYPING_PAUSE_MS);
});
on("change", "#try .answer", ({ target }) => ask(asked.body, { ...asked.settings, [target.name]: target.value }));
on("change", "#try .drop", ({ target }) => {
  if (target.files.length) choose(target.files[0]);
  target.value = ""; // Or the same file, once edited, could not be chosen again.
});
on("dragover", "#try:has(.drop)", (event) => event.preventDefault());
on("drop", "#try:has(.drop)", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) choose(event.dataTransfer.files[0]);
});
