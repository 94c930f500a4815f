// The list of messages. A message keeps its view, and so its open editor or unfolded reasoning.

import { AnswerView } from "./answer_view.js";
import { byId } from "./dom.js";
import { QuestionView } from "./question_view.js";

let views = new Map();

export const isEditing = () => [...views.values()].some((view) => view.isEditing);

export function showMessages(messages, isBusy, { onEdit, onRegenerate }) {
  const makeView = (message) =>
    message.role === "user"
      ? new QuestionView(message, { onEdit: (text, files) => onEdit(message, text, files) })
      : new AnswerView(message, { onRegenerate });
  const wanted = new Map(messages.map((message) => [message, views.get(message) ?? makeView(message)]));
  for (const [message, view] of views) {
    if (!wanted.has(message)) view.root.remove();
  }
  views = wanted;
  const list = byId("messages");
  [...views.values()].forEach((view, i) => {
    if (!view.root.isConnected) list.insertBefore(view.root, list.children[i] ?? null);
    view.update({ isBusy, isLast: i === messages.length - 1 });
  });
}

export function showProgress(answer) {
  views.get(answer)?.update({ isBusy: true, isLast: true });
}
