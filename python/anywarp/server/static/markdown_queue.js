// Has the server render Markdown: one request at a time, and few for text that is still growing, because each takes
// time from the server's streams.

import { fetchHtml } from "./api.js";

const PAUSE_MS = 300;
const CHARACTERS_PER_EXTRA_MS = 20;
const PAUSE_AFTER_FAILURE_MS = 2000;

const waiting = new Set();
let isWorking = false;

/** A view has `text`, `isGrowing`, `root` and `receive(text, html)`, whose html is null after a failure. */
export function requestHtml(view) {
  waiting.add(view);
  if (isWorking) return;
  isWorking = true;
  queueMicrotask(work); // by then a new view is in the document
}

async function work() {
  while (waiting.size) {
    // Finished text goes first, from the bottom of the page up, where the reader is.
    const view = [...waiting].reverse().find((each) => !each.isGrowing) ?? [...waiting][0];
    waiting.delete(view);
    if (!view.root.isConnected) continue;
    const { text } = view;
    const html = await fetchHtml(text).catch(() => null);
    view.receive(text, html);
    if (view.isGrowing) {
      const pause = html === null ? PAUSE_AFTER_FAILURE_MS : PAUSE_MS + text.length / CHARACTERS_PER_EXTRA_MS;
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }
  isWorking = false;
}
