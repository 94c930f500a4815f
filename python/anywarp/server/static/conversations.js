// The conversations, kept in step with storage and with other tabs.
//
// Each has an entry of its own, so damage or a clash touches only one. A tab replaces an entry only if it still
// holds what that tab last saw there.

import { parse } from "./conversation_format.js";
import { saveExport } from "./export_file.js";
import { t } from "./language.js";
import { dismiss, notify } from "./notices.js";
import * as storage from "./storage.js";

const GROUP = "conversation.";

// crypto.randomUUID needs HTTPS.
const newName = () => GROUP + [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36)).join("");

// A message that stays the same object keeps its view, and is not rendered again.
const keepIfSame = (old, fresh) => (JSON.stringify(old) === JSON.stringify(fresh) ? old : fresh);

export class Conversations {
  #places = new Map(); // from a conversation to its entry's {name, text}
  #unsaved = new Set();
  #exportAction = { label: t("Export"), run: () => this.exportAll() };
  #isBusy;

  /** `onChange(conversation)` follows a change or a deletion by another tab. */
  constructor({ isBusy, onChange }) {
    this.#isBusy = isBusy;
    for (const name of storage.namesUnder(GROUP)) this.#load(name);
    storage.onChangeInOtherTab(GROUP, (name) => onChange(this.#load(name)));
  }

  get hasUnsaved() {
    return this.#unsaved.size > 0;
  }

  newestFirst() {
    return [...this.#places.keys()].sort((a, b) => b.updated - a.updated);
  }

  nameOf(conversation) {
    return this.#places.get(conversation)?.name;
  }

  named(name) {
    return this.newestFirst().find((conversation) => this.nameOf(conversation) === name);
  }

  save(conversation) {
    let place = this.#places.get(conversation) ?? { name: newName(), text: null };
    if (![null, place.text].includes(storage.read(place.name))) {
      this.#places.delete(conversation);
      this.#load(place.name);
      place = { name: newName(), text: null };
      conversation.title = t("{title} (copy)", { title: conversation.title });
      notify("clash", t("Another tab changed this conversation too. Both versions are in the list."));
    }
    this.#places.set(conversation, place);
    const text = JSON.stringify(conversation);
    if (storage.write(place.name, text)) {
      place.text = text;
      this.#unsaved.delete(conversation);
      if (!this.hasUnsaved) dismiss("unsaved");
    } else if (!this.#unsaved.has(conversation) || !this.#isBusy(conversation)) {
      this.#unsaved.add(conversation);
      const advice = t("Delete old conversations, or export before you close the tab.");
      const problem = t("Not saved: the browser's storage is full or blocked.");
      notify("unsaved", `${problem} ${advice}`, this.#exportAction);
    }
  }

  remove(conversation) {
    storage.write(this.nameOf(conversation), null);
    this.#places.delete(conversation);
    this.#unsaved.delete(conversation);
    dismiss("unsaved");
    for (const waiting of [...this.#unsaved]) this.save(waiting);
  }

  exportAll() {
    const unreadable = storage.namesUnder(GROUP).map(storage.read).filter((text) => !parse(text));
    saveExport(this.newestFirst(), unreadable);
  }

  /** Adds the conversations in these stored texts, and replaces none. Returns how many were of each kind. */
  importAll(texts) {
    const known = new Set(this.newestFirst().map((conversation) => JSON.stringify(conversation)));
    const counts = { added: 0, known: 0, unreadable: 0 };
    for (const conversation of texts.map(parse)) {
      const text = JSON.stringify(conversation);
      const kind = !conversation ? "unreadable" : known.has(text) ? "known" : "added";
      counts[kind] += 1;
      known.add(text);
      if (kind === "added") this.save(conversation);
    }
    return counts;
  }

  /** Returns the conversation that it changed, if any. */
  #load(name) {
    const known = this.named(name);
    if (known && (this.#isBusy(known) || this.#unsaved.has(known))) return null; // `save` will keep both
    const text = storage.read(name);
    const stored = parse(text);
    if (stored) {
      if (known) stored.messages = stored.messages.map((message, i) => keepIfSame(known.messages[i], message));
      const conversation = Object.assign(known ?? {}, stored);
      this.#places.set(conversation, { name, text });
      return conversation;
    }
    if (text !== null) {
      const problem = t("Some stored conversations are damaged, or come from a newer anywarp.");
      const comfort = t("They are left as they are, and an export includes them.");
      notify("unreadable", `${problem} ${comfort}`, this.#exportAction);
    }
    this.#places.delete(known);
    return known;
  }
}
