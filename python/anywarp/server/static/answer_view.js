// A model's message: its reasoning, its text, how it ended and how fast it came.

import { copyButton } from "./clipboard.js";
import { element, iconButton, setText } from "./dom.js";
import { t } from "./language.js";
import { MarkdownView } from "./markdown_view.js";

/** Empty for an answer that is whole. */
export function describeEnding({ ending, error, content }) {
  if (ending === undefined) return t("Unfinished: its tab was closed, or is still writing it.");
  if (ending === "error") return error ?? t("The request failed.");
  if (ending === "stopped") return t("Stopped.");
  if (ending === "length") return t("Cut off: the answer reached Max tokens, or the end of the model's context.");
  return content.trim() ? "" : t("The model gave no answer.");
}

function describeSpeed({ tokens, tokensPerSecond }) {
  if (!tokens || !tokensPerSecond) return "";
  const speed = tokensPerSecond.toFixed(tokensPerSecond < 100 ? 1 : 0);
  if (tokens === 1) return t("{speed} tokens/s · 1 token", { speed });
  return t("{speed} tokens/s · {count} tokens", { speed, count: tokens });
}

export class AnswerView {
  root = element("article", { className: "message assistant" });
  #summary = element("summary");
  #thoughts = element("div", { className: "plain", dir: "auto" });
  #reasoning = element("details", { className: "reasoning" }, this.#summary, this.#thoughts);
  #ending = element("p", { className: "ending" });
  #speed = element("span", { className: "speed" });
  #message;
  #text;
  #copy;
  #regenerate;

  constructor(message, { onRegenerate }) {
    this.#message = message;
    this.#text = new MarkdownView(message);
    this.#copy = copyButton(t("Copy answer"), () => message.content);
    this.#regenerate = iconButton("again", t("Regenerate"), onRegenerate);
    const actions = element("div", { className: "actions" }, this.#copy, this.#regenerate, this.#speed);
    this.root.setAttribute("aria-label", t("Model"));
    this.root.append(this.#reasoning, this.#text.root, this.#ending, actions);
  }

  update({ isBusy, isLast }) {
    const { content, reasoning = "", ending } = this.#message;
    const isGrowing = isBusy && isLast;
    const isThinking = isGrowing && !content;
    this.root.setAttribute("aria-busy", isGrowing);
    this.root.classList.toggle("thinking", isThinking);
    this.root.classList.toggle("waiting", isThinking && !reasoning.trim());

    this.#reasoning.hidden = !reasoning.trim();
    setText(this.#summary, isThinking ? t("Thinking…") : t("Reasoning"));
    setText(this.#thoughts, reasoning.trim());
    this.#text.update(isGrowing);

    setText(this.#ending, isGrowing ? "" : describeEnding(this.#message));
    this.#ending.hidden = !this.#ending.textContent;
    this.#ending.classList.toggle("failed", ending === "error");
    setText(this.#speed, describeSpeed(this.#message));
    this.#copy.hidden = isGrowing || !content;
    this.#regenerate.hidden = isGrowing || !isLast;
  }
}
