// Draws each card's chart once it comes near the screen, and again when its width changes.
// The board uses `lamellaCharts` for cards that arrive later.

"use strict";

window.lamellaCharts = (() => {
  const config = JSON.parse(document.getElementById("chart-theme").textContent);
  const drawings = new WeakMap();

  /** Draw a card's chart beside any earlier drawing, and only then take that away, so that nothing flickers. */
  async function draw(holder) {
    const width = holder.clientWidth;
    const source = holder.nextElementSibling?.textContent;
    const earlier = drawings.get(holder);
    if (!width || (earlier?.width === width && earlier.source === source)) return;
    const drawing = { width, source, element: document.createElement("div") };
    drawings.set(holder, drawing);
    const spec = {
      ...JSON.parse(source),
      width,
      config: { ...config, font: getComputedStyle(holder).fontFamily },
      background: "transparent",
      padding: { top: 2, bottom: 2, left: 2, right: 16 }, // The last label may come to lie past the axis once it is fitted.
      autosize: { type: "fit-x", contains: "padding" },
    };
    // With `ast`, Vega interprets its expressions, so the page need not allow eval.
    const result = await vegaEmbed(drawing.element, spec, { actions: false, renderer: "svg", ast: true });
    drawing.finalize = result.finalize;
    if (drawings.get(holder) !== drawing) return result.finalize();
    holder.replaceChildren(drawing.element);
    holder.dataset.drawn = "";
    earlier?.finalize?.();
  }

  const near = new Set();
  const resizes = new ResizeObserver((entries) => {
    for (const { target } of entries) if (near.has(target)) requestAnimationFrame(() => draw(target));
  });
  const arrivals = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        near[isIntersecting ? "add" : "delete"](target);
        if (isIntersecting) draw(target);
      }
    },
    { rootMargin: "100% 0px" },
  );

  /** Take care of the charts within `root`, or catch up with their new data. */
  function show(root) {
    for (const holder of root.querySelectorAll(".chart")) {
      arrivals.observe(holder);
      resizes.observe(holder);
      if (near.has(holder)) draw(holder);
    }
  }

  /** Let go of the charts within `root`, which is leaving the page. */
  function forget(root) {
    for (const holder of root.matches(".chart") ? [root] : root.querySelectorAll(".chart")) {
      arrivals.unobserve(holder);
      resizes.unobserve(holder);
      near.delete(holder);
      drawings.get(holder)?.finalize?.();
    }
  }

  /** Draw the charts that are still blank, one at a time, so that printing finds them all. */
  async function drawTheRest() {
    for (const holder of document.querySelectorAll(".chart:not([data-drawn])")) {
      await new Promise((resolve) => setTimeout(resolve, 30));
      await draw(holder);
    }
  }

  show(document);
  setTimeout(drawTheRest, 1500);
  return { show, forget };
})();
