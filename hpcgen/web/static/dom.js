// Builds the pages' elements. Text is only ever added as text, so no name can become markup.

export const byId = (id) => document.getElementById(id);

/** Return an element. An attribute whose name begins with "on" is a listener, and false or null is none. */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const note = (...text) => element("span", { class: "note" }, ...text);

export function button(text, onclick, attributes = {}) {
  return element("button", { type: "button", onclick, ...attributes }, text);
}

/** Show some text in an element, or hide it if there is none. */
export function say(target, text) {
  if (target.textContent !== (text ?? "")) target.textContent = text ?? "";
  target.hidden = !text;
}

/** Replace an element's children unless they look the same, and keep the keyboard's focus in place. */
export function fill(target, ...children) {
  const wanted = element("div", {}, ...children);
  const content = wanted.innerHTML;
  if (content === target.shownContent) return;
  target.shownContent = content;
  const focused = target.contains(document.activeElement) && document.activeElement.id;
  target.replaceChildren(...wanted.childNodes);
  if (focused) byId(focused)?.focus();
}

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const day = (seconds) => new Date(1000 * seconds).toLocaleDateString("en-GB", { dateStyle: "medium" });

export function moment(seconds) {
  return new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

/** Return a command line with a button that copies it. */
export function commandLine(text) {
  const shown = element("pre", {}, text);
  const copy = async (event) => {
    getSelection().selectAllChildren(shown);
    // There is no clipboard on a page that is neither local nor encrypted.
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    event.target.textContent = isCopied ? "Copied" : "Selected: press Ctrl+C";
  };
  return element("details", {}, element("summary", {}, "The same as a command line"), shown, button("Copy", copy));
}
