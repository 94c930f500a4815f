// What the user's actions do to the conversations.

import { describeEnding } from "./answer_view.js";
import { asFields } from "./attachments.js";
import { focusComposer, setUpComposer, showBusy } from "./composer.js";
import { connect, reconnectIfNeeded } from "./connection.js";
import { emptyConversation, titleFor } from "./conversation_format.js";
import { Conversations } from "./conversations.js";
import { askForKey, setUpDialogs } from "./dialogs.js";
import { readExport } from "./export_file.js";
import { generate } from "./generation.js";
import { t, translatePage } from "./language.js";
import { announce, dismiss, notify } from "./notices.js";
import { followLatest, setUpScrolling } from "./scrolling.js";
import { closeDrawer, setUpSidebar, showConversations } from "./sidebar.js";
import { isEditing, showMessages, showProgress } from "./transcript.js";

const SAVE_EVERY_MS = 2000;

translatePage();

const running = new Map(); // from a conversation to the AbortController of its answer
const conversations = new Conversations({
  isBusy: (conversation) => running.has(conversation) || (conversation === current && isEditing()),
  onChange(conversation) {
    if (conversation === current && !conversations.nameOf(current)) current = emptyConversation();
    show();
  },
});
let current = emptyConversation();

function show() {
  const name = conversations.nameOf(current);
  showConversations(conversations.newestFirst(), current, { onOpen: open, onDelete: remove });
  showMessages(current.messages, running.has(current), { onEdit: edit, onRegenerate: regenerate });
  showBusy(running.has(current));
  document.title = current.title ? `${current.title} · anywarp` : "anywarp";
  if (history.state !== name) history.replaceState(name, ""); // a reload comes back to it
}

function open(conversation) {
  current = conversation;
  closeDrawer();
  show();
  followLatest();
  focusComposer();
}

function save(conversation) {
  conversations.save(conversation);
  show();
}

function remove(conversation) {
  running.get(conversation)?.abort();
  conversations.remove(conversation);
  if (conversation === current) current = emptyConversation();
  closeDrawer(); // it would cover Undo
  show();
  focusComposer();
  const undo = { label: t("Undo"), run: () => save(conversation) };
  notify("deleted", t("Deleted “{title}”", { title: conversation.title }), undo);
}

async function importFrom(file) {
  closeDrawer(); // it would cover the notice
  try {
    const { added, known, unreadable } = conversations.importAll(await readExport(file));
    const report = [
      t("Conversations imported: {count}.", { count: added }),
      known && t("Already here: {count}.", { count: known }),
      unreadable && t("Left out, as damaged or from a newer anywarp: {count}.", { count: unreadable }),
    ];
    notify("import", report.filter(Boolean).join(" "));
  } catch (error) {
    notify("import", error.message);
  }
  show();
}

/** Makes `messages` the current conversation and answers them. `former` returns if no new answer comes at all. */
async function respondTo(messages, former) {
  const conversation = current;
  const answer = { role: "assistant", content: "", reasoning: "" };
  const stopper = new AbortController();
  const saveUnlessDeleted = () => conversations.nameOf(conversation) && save(conversation);
  Object.assign(conversation, { messages: [...messages, answer], updated: Date.now() });
  running.set(conversation, stopper);
  dismiss("regenerate");
  save(conversation);
  followLatest();
  focusComposer();
  announce(t("The model is answering."));

  const saver = setInterval(saveUnlessDeleted, SAVE_EVERY_MS);
  const error = await generate(messages, answer, stopper.signal, () => showProgress(answer));
  clearInterval(saver);
  running.delete(conversation);

  if (former?.content && !answer.content && !answer.reasoning) {
    conversation.messages = [...messages, former];
    if (error) notify("regenerate", t("{problem} The earlier answer is kept.", { problem: error.message }));
  }
  saveUnlessDeleted();
  if (conversation === current) announce(`${answer.content} ${describeEnding(answer)}`);
  if (error?.status === 401) askForKey();
  else if (!error) reconnectIfNeeded();
}

function ask(content, files, earlier) {
  if (!earlier.length) current.title = titleFor(content.trim() || files[0].name);
  respondTo([...earlier, { role: "user", content, ...asFields(files) }]);
}

function edit(message, content, files) {
  ask(content, files, current.messages.slice(0, current.messages.indexOf(message)));
}

function regenerate() {
  respondTo(current.messages.slice(0, -1), current.messages.at(-1));
}

setUpComposer({
  onSend: (text, files) => ask(text, files, current.messages),
  onStop: () => running.get(current)?.abort(),
});
setUpSidebar({
  onNew: () => open(emptyConversation()),
  onExport: () => conversations.exportAll(),
  onImport: importFrom,
});
setUpDialogs({ onNewKey: connect });
setUpScrolling();
addEventListener("beforeunload", (event) => {
  if (conversations.hasUnsaved) event.preventDefault();
});
addEventListener("pagehide", () => {
  for (const conversation of running.keys()) conversations.save(conversation);
});
open(conversations.named(history.state) ?? current);
connect();
