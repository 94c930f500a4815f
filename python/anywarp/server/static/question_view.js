// A user's message, and its editor.

import { copyButton } from "./clipboard.js";
import { element, iconButton } from "./dom.js";
import { belongsToInputMethod, fitHeight, setUpTextBox } from "./text_box.js";

export class QuestionView {
  root = element("article", { className: "message user" });
  #parts;
  #edit;

  constructor(message, { onEdit }) {
    this.#edit = iconButton("edit", "Edit", () => this.#openEditor(message.content, onEdit));
    this.#parts = [
      element("div", { className: "bubble plain", dir: "auto" }, message.content),
      element("div", { className: "actions" }, copyButton("Copy message", () => message.content), this.#edit),
    ];
    this.root.setAttribute("aria-label", "You");
    this.root.append(...this.#parts);
  }

  get isEditing() {
    return !this.root.contains(this.#edit);
  }

  update({ isBusy }) {
    this.#edit.disabled = isBusy;
    if (this.isEditing) this.root.querySelector(".primary").disabled = isBusy;
  }

  #openEditor(text, onEdit) {
    const box = element("textarea", { value: text, rows: 1, dir: "auto" });
    const submit = () => {
      if (box.value.trim() && !this.#edit.disabled) onEdit(box.value);
    };
    const cancel = () => {
      this.root.replaceChildren(...this.#parts);
      this.#edit.focus();
    };
    const footer = element(
      "footer",
      {},
      element("small", {}, "This replaces the messages below."),
      element("button", { className: "button quiet", onclick: cancel }, "Cancel"),
      element("button", { className: "button primary", onclick: submit }, "Save and send"),
    );
    box.setAttribute("aria-label", "Edited message");
    box.onkeydown = (event) => {
      if (event.key === "Escape" && !belongsToInputMethod(event)) cancel();
    };
    setUpTextBox(box, submit);
    this.root.replaceChildren(element("div", { className: "editor" }, box, footer));
    fitHeight(box);
    box.focus();
  }
}
