// A conversation as stored. docs/chat-page.md lists the fields.
//
// Every later release must open version 1. A new optional field needs no new version, since unknown fields are kept.
// Any other change raises VERSION, and `parse` then upgrades the older forms.

import { isAttachment } from "./attachments.js";
import { isPicture } from "./pictures.js";

const VERSION = 1;
const TITLE_LENGTH = 60;

export const emptyConversation = () => ({ version: VERSION, title: "", updated: 0, messages: [] });

export const titleFor = (text) => [...text.trim().replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("");

function isMessage(message) {
  const isOptional = (type) => (name) => message[name] === undefined || typeof message[name] === type;
  return (
    ["user", "assistant"].includes(message?.role) &&
    typeof message.content === "string" &&
    ["reasoning", "ending", "error"].every(isOptional("string")) &&
    ["tokens", "tokensPerSecond"].every(isOptional("number")) &&
    (message.files === undefined || message.files.every(isAttachment)) &&
    (message.images === undefined || message.images.every(isPicture))
  );
}

/** Null if the text is damaged, or from a newer release. */
export function parse(text) {
  try {
    const stored = JSON.parse(text);
    const hasHead = stored.version === VERSION && typeof stored.title === "string" && Number.isFinite(stored.updated);
    return hasHead && stored.messages.every(isMessage) ? stored : null;
  } catch {
    return null;
  }
}
