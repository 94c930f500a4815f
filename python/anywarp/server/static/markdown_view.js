// An answer's text: plain until the server has rendered it, or if it cannot.

import { copyButton } from "./clipboard.js";
import { element, setText } from "./dom.js";
import { t } from "./language.js";
import { requestHtml } from "./markdown_queue.js";

const renderings = new WeakMap(); // from a message to its latest {text, html}

function frame(inner, className, ...before) {
  const outer = element("div", { className }, ...before);
  inner.replaceWith(outer);
  outer.append(inner);
}

function blocksOf(html) {
  // The page's only use of innerHTML. The server has escaped every tag in the text.
  const { content } = element("template", { innerHTML: html });
  for (const code of content.querySelectorAll("pre > code")) {
    const language = element("span", {}, code.className.replace("language-", "") || t("text"));
    const copy = copyButton(t("Copy code"), () => code.textContent.replace(/\n$/, ""));
    frame(code.parentElement, "code", element("header", {}, language, copy));
  }
  for (const table of content.querySelectorAll("table")) frame(table, "table");
  // The page's policy forbids style attributes in HTML, but lets a script set them.
  for (const part of content.querySelectorAll("math [data-style]")) part.style.cssText = part.dataset.style;
  return [...content.children];
}

export class MarkdownView {
  root = element("div", { className: "prose", dir: "auto" });
  text = "";
  isGrowing = false;
  #message;
  #shown = null;
  #tail = new Text();

  constructor(message) {
    this.#message = message;
    this.#shown = renderings.get(message) ?? null;
    if (this.#shown) this.#showBlocks();
  }

  update(isGrowing) {
    const hasChanged = this.text !== this.#message.content || this.isGrowing !== isGrowing;
    this.text = this.#message.content;
    this.isGrowing = isGrowing;
    if (!hasChanged || !this.text || this.text === this.#shown?.text) return;
    this.#showUnrendered();
    requestHtml(this);
  }

  receive(text, html) {
    this.#tail.remove();
    this.#shown = html === null ? null : { text, html };
    if (this.#shown) {
      renderings.set(this.#message, this.#shown);
      this.#showBlocks();
    } else {
      this.root.replaceChildren();
    }
    this.#showUnrendered();
  }

  /** Blocks that have not changed stay, with their selection and their scroll position. */
  #showBlocks() {
    const blocks = blocksOf(this.#shown.html);
    const old = [...this.root.children];
    blocks.forEach((block, i) => {
      if (!old[i]) this.root.append(block);
      else if (!old[i].isEqualNode(block)) old[i].replaceWith(block);
    });
    for (const extra of old.slice(blocks.length)) extra.remove();
  }

  /** Between renderings the current line keeps growing, so that the text flows token by token. */
  #showUnrendered() {
    if (!this.#shown) {
      setText(this.root.firstChild ?? this.root.appendChild(element("p", { className: "plain" })), this.text);
      return;
    }
    this.#tail.data = this.text.slice(this.#shown.text.trimEnd().length).split("\n", 1)[0].trimEnd();
    if (this.#tail.data && !this.#tail.isConnected) {
      [...this.root.querySelectorAll("p, li, td, th, pre > code, h1, h2, h3, h4, h5, h6")].at(-1)?.append(this.#tail);
    }
  }
}
