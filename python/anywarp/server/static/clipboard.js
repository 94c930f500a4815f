// Copy buttons.

import { element, icon, iconButton } from "./dom.js";
import { t } from "./language.js";
import { announce, notify } from "./notices.js";

/** For plain HTTP, where there is no navigator.clipboard. */
function copyBySelection(text) {
  const focused = document.activeElement;
  const holder = element("textarea", { className: "unseen", readOnly: true, value: text });
  document.body.append(holder);
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  focused?.focus({ preventScroll: true });
  return copied;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelection(text);
  }
}

export function copyButton(label, getText) {
  const button = iconButton("copy", label, async () => {
    if (!(await copy(getText()))) {
      notify("copy", t("The browser refused to copy. Select the text and copy it yourself."));
      return;
    }
    announce(t("Copied"));
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}
