// The file that Export saves and Import reads: {conversations, unreadable}. The latter holds stored texts as they were.

import { element } from "./dom.js";
import { t } from "./language.js";

const MOST_BYTES = 64 * 2 ** 20;

export function saveExport(conversations, unreadable) {
  const json = JSON.stringify({ conversations, unreadable }, null, 2);
  const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  element("a", { href, download: "anywarp-conversations.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Each conversation as it would be stored. One that an earlier release could not read may be readable here. */
export async function readExport(file) {
  const { name } = file;
  if (file.size > MOST_BYTES) {
    throw new Error(t("“{name}” is over 64 MiB, which is more than a browser keeps.", { name }));
  }
  try {
    const { conversations, unreadable = [] } = JSON.parse(await file.text());
    return [...conversations.map((conversation) => JSON.stringify(conversation)), ...unreadable.map(String)];
  } catch {
    throw new Error(t("“{name}” is not an export of this page. Choose a file that Export saved.", { name }));
  }
}
