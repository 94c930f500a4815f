// A user's message, and its editor.

import { attachmentView, showRemovable } from "./attachments.js";
import { copyButton } from "./clipboard.js";
import { element, iconButton } from "./dom.js";
import { t } from "./language.js";
import { pictureView } from "./pictures.js";
import { belongsToInputMethod, fitHeight, setUpTextBox } from "./text_box.js";

export class QuestionView {
  root = element("article", { className: "message user" });
  #parts;
  #edit;

  constructor(message, { onEdit }) {
    this.#edit = iconButton("edit", t("Edit"), () => this.#openEditor(message, onEdit));
    this.#parts = [
      ...(message.images ?? []).map(pictureView),
      ...(message.files ?? []).map(attachmentView),
      element("div", { className: "bubble plain", dir: "auto", hidden: !message.content.trim() }, message.content),
      element("div", { className: "actions" }, copyButton(t("Copy message"), () => message.content), this.#edit),
    ];
    this.root.setAttribute("aria-label", t("You"));
    this.root.append(...this.#parts);
  }

  get isEditing() {
    return !this.root.contains(this.#edit);
  }

  update({ isBusy }) {
    this.#edit.disabled = isBusy;
    if (this.isEditing) this.root.querySelector(".primary").disabled = isBusy;
  }

  #openEditor({ content, images = [], files: texts = [] }, onEdit) {
    let files = [...images, ...texts];
    const box = element("textarea", { value: content, rows: 1, dir: "auto" });
    const chips = element("ul", { className: "chips" });
    const keep = (kept) => {
      files = kept;
      showRemovable(chips, files, keep);
      box.focus();
    };
    const submit = () => {
      if ((box.value.trim() || files.length) && !this.#edit.disabled) onEdit(box.value, files);
    };
    const cancel = () => {
      this.root.replaceChildren(...this.#parts);
      this.#edit.focus();
    };
    const footer = element(
      "footer",
      {},
      element("small", {}, t("This replaces the messages below.")),
      element("button", { className: "button quiet", onclick: cancel }, t("Cancel")),
      element("button", { className: "button primary", onclick: submit }, t("Save and send")),
    );
    box.setAttribute("aria-label", t("Edited message"));
    box.onkeydown = (event) => {
      if (event.key === "Escape" && !belongsToInputMethod(event)) cancel();
    };
    setUpTextBox(box, submit);
    this.root.replaceChildren(element("div", { className: "editor" }, chips, box, footer));
    fitHeight(box);
    keep(files);
  }
}
