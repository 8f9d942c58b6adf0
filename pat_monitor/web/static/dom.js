// Building the page. Strings only ever become text nodes, so a name can't become markup.

export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.some(Boolean)) element.className = classes.join(" ").trim();
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const button = (label, onclick, kind = "") => h(`button.${kind}`, { type: "button", onclick }, label);
export const badge = (kind, text) => h(`span.badge.${kind}`, text);
export const key = (entries) => h("div.key", Object.entries(entries).map(([kind, text]) => text && h(`span.${kind}`, text)));

/** `header` holds "Title" or ["Title", "class"]. */
export function table(header, rows) {
  const cells = header.map((cell) => [cell].flat()).map(([title, kind = ""]) => h(`th.${kind}`, title));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), h("tbody", rows)));
}

/** Change only what differs, so that a click, the focus or a selection survives each update. */
export function fill(element, ...children) {
  morph(element, h("div", ...children));
}

function morph(element, wanted) {
  const have = [...element.childNodes];
  const want = [...wanted.childNodes];
  for (const extra of have.slice(want.length)) extra.remove();
  want.forEach((fresh, place) => {
    const old = have[place];
    if (!old) element.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      old.onclick = fresh.onclick;
      morph(old, fresh);
    }
  });
}
