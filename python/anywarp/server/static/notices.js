// What the page has to tell the user outside a conversation.

import { byId, element, iconButton } from "./dom.js";
import { t } from "./language.js";

const shown = new Map();

/** Stays until dismissed, and replaces the last notice on its topic. An action is {label, run}. */
export function notify(topic, text, action) {
  dismiss(topic);
  const notice = element("div", { className: "notice" }, element("span", {}, text));
  notice.setAttribute("role", "alert");
  if (action) {
    const onclick = () => {
      dismiss(topic);
      action.run();
    };
    notice.append(element("button", { className: "button", onclick }, action.label));
  }
  notice.append(iconButton("close", t("Dismiss"), () => dismiss(topic)));
  shown.set(topic, notice);
  byId("notices").append(notice);
}

export function dismiss(topic) {
  shown.get(topic)?.remove();
  shown.delete(topic);
}

/** For screen readers only. */
export function announce(text) {
  byId("announcer").textContent = text;
}
