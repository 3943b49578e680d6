// The "try it" panel. It may arrive while the page is open, so its events are heard on the document.

const MOST_CLASSES = 10;
const MOST_ANSWERS = 20;
const PEN_WIDTH = 18;

let latest = 0;

const inPanel = (selector) => document.querySelector(`#try ${selector}`);

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** A label as it is, and numbers to five digits. */
function spelled(value, isLabel) {
  if (Array.isArray(value)) {
    const values = value.flat(Infinity);
    const shown = values.slice(0, MOST_ANSWERS).map((each) => spelled(each, isLabel));
    return shown.join(", ") + (values.length > MOST_ANSWERS ? ", …" : "");
  }
  if (typeof value !== "number" || isLabel) return String(value);
  return value.toLocaleString("en", { maximumSignificantDigits: 5 });
}

function chance([label, probability]) {
  const row = element("li");
  const bar = Object.assign(element("span"), { className: "share" });
  bar.appendChild(element("i")).style.width = `${probability * 100}%`;
  row.append(element("span", label), bar, element("span", `${(probability * 100).toFixed(1)}%`));
  return row;
}

function show({ predictions = [], classes, probabilities = [], anomalies = [], notices = [], error }) {
  const answers = Array.isArray(predictions) ? predictions : Object.values(predictions);
  const single = probabilities.length === 1 && typeof probabilities[0][0] === "number";
  const pairs = single ? classes.map((label, index) => [label, probabilities[0][index]]) : [];
  const several = single && Array.isArray(answers[0]);
  const odd = anomalies.length === 1 && anomalies[0];
  const answer = several ? classes.filter((_, index) => answers[0][index]) : answers;
  inPanel("output").textContent = spelled(answer, Boolean(classes)) + (odd ? ": an anomaly" : "");
  inPanel(".chances").replaceChildren(...pairs.sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES).map(chance));
  inPanel(".notices").textContent = error ?? notices.join(" ");
  inPanel(".notices").classList.toggle("error", Boolean(error));
}

/** Send a Blob or a JSON question, and show the answer unless a later question has been sent. */
async function ask(question, { quiet = false } = {}) {
  const request = ++latest;
  const isFile = question instanceof Blob;
  let reply;
  try {
    const response = await fetch(inPanel("form").getAttribute("action"), {
      method: "POST",
      headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
      body: isFile ? question : JSON.stringify(question),
    });
    reply = await response.json();
  } catch {
    reply = { error: "The board did not answer. The file may be too large, or the board may have ended." };
  }
  if (request === latest) show(quiet ? { ...reply, notices: [] } : reply);
}

function askAboutFile(file) {
  const preview = inPanel(".drop img");
  URL.revokeObjectURL(preview.src);
  preview.hidden = true;
  if (file.type.startsWith("image/")) {
    preview.onload = () => (preview.hidden = false);
    preview.src = URL.createObjectURL(file);
  }
  ask(file);
}

function askAboutForm(form) {
  const text = form.querySelector("textarea:not([data-column])")?.value;
  if (text === undefined) {
    const cell = ({ type, value }) => (value === "" ? null : type === "number" ? Number(value) : value);
    const cells = [...form.querySelectorAll("[data-column]")].map((each) => [each.dataset.column, cell(each)]);
    return ask({ rows: [Object.fromEntries(cells)] });
  }
  try {
    const example = JSON.parse(text);
    const batches = () => Object.fromEntries(Object.entries(example).map(([name, x]) => [name, [x]]));
    ask({ x: example.constructor === Object ? batches() : [example] });
  } catch {
    show({ error: "That is not JSON. Write numbers in brackets, such as [1, 2.5, 3]." });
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
  canvas.setPointerCapture(start.pointerId);
  pen.beginPath();
  pen.moveTo(start.offsetX * scale, start.offsetY * scale + 0.1); // So that a tap leaves a dot.
  extend(start);
  canvas.onpointermove = extend;
  canvas.onpointerup = canvas.onpointercancel = () => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    canvas.toBlob((picture) => ask(picture, { quiet: true })); // That a drawing is redrawn is no news.
  };
}

function clear() {
  latest += 1;
  inPanel("canvas").getContext("2d").reset();
  inPanel(".drop img").hidden = true;
  show({});
}

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    if (event.target.closest?.(selector)) handle(event);
  });
}

on("pointerdown", "#try canvas", (event) => drawStroke(event.target, event));
on("reset", "#try form", clear);
on("submit", "#try form", (event) => {
  event.preventDefault();
  askAboutForm(event.target);
});
on("change", "#try .drop", ({ target }) => target.files.length && askAboutFile(target.files[0]));
on("dragover", "#try:has(.drop)", (event) => event.preventDefault());
on("drop", "#try:has(.drop)", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) askAboutFile(event.dataTransfer.files[0]);
});
