// Brings what is on screen up to date in place, so that no click, focus, selection or scrolling is lost.

/** By name where the server gives one, and otherwise by their order among those of their kind. */
function keyedChildren(parent) {
  const counts = new Map();
  return [...parent.childNodes].map((node) => {
    const name = `${node.nodeName} ${node.dataset?.part ?? node.dataset?.key ?? ""}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [`${counts.get(name)} ${name}`, node];
  });
}

function patch(present, fresh) {
  if (!fresh.dataset) {
    if (present.nodeValue !== fresh.nodeValue) present.nodeValue = fresh.nodeValue;
    return;
  }
  // These have since been drawn in, or typed in.
  if (present.matches("[data-kept]") || (present.matches(".chart") && fresh.matches(".chart"))) return;
  for (const { name } of [...present.attributes]) if (!fresh.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  patchChildren(present, fresh);
}

/** Give `parent` the children of `fresh`, keeping the nodes that it has for them already. */
export function patchChildren(parent, fresh) {
  const present = new Map(keyedChildren(parent));
  const wanted = keyedChildren(fresh).map(([key, child]) => {
    const match = present.get(key);
    present.delete(key);
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const node of present.values()) {
    if (node.dataset) lamellaCharts.forget(node);
    node.remove();
  }
  wanted.forEach((child, index) => {
    // An element that moves loses the focus, so whatever is in its way moves instead.
    for (let other; (other = parent.childNodes[index]) !== child; ) {
      const stays = child.dataset && child.parentNode === parent && !other.contains(document.activeElement);
      if (stays) parent.append(other);
      else parent.insertBefore(child, other ?? null);
    }
  });
}

export const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

/** Parts of a page arrive while it is open, so their events are heard on the document. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    if (event.target.closest?.(selector)) handle(event);
  });
}
