// Building elements. Strings among the children become text, never HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#icon-${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(name, label, onclick) {
  const button = element("button", { type: "button", className: "icon-button", title: label, onclick }, icon(name));
  button.setAttribute("aria-label", label);
  return button;
}

/** `input` is a hidden file input. It is emptied, or choosing the same file again would do nothing. */
export function setUpFileButton(button, input, onFiles) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) onFiles(files);
  };
}

/** Changes only what is new, so that a selection survives while the text grows. */
export function setText(parent, text) {
  const shown = parent.firstChild;
  if (shown instanceof Text && text.startsWith(shown.data)) shown.appendData(text.slice(shown.length));
  else parent.textContent = text;
}
