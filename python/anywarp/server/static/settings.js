// The user's settings. Each is a string in an entry of its own, so tabs and releases cannot undo each other's.

import { t } from "./language.js";
import { notify } from "./notices.js";
import * as storage from "./storage.js";

export const SAMPLING = [
  "temperature", "max_tokens", "top_p", "top_k", "min_p", "seed",
  "repetition_penalty", "presence_penalty", "frequency_penalty",
];

const unsaved = new Map();

/** Empty if the user has not set it. */
export const setting = (name) => unsaved.get(name) ?? storage.read(`setting.${name}`) ?? "";

export function changeSetting(name, value) {
  if (storage.write(`setting.${name}`, value || null)) {
    unsaved.delete(name);
  } else {
    unsaved.set(name, value);
    notify("settings", t("The browser's storage is full or blocked, so this setting lasts only until you reload."));
  }
}

/** Only what the user has set, so that the model's defaults decide the rest. */
export function requestFields() {
  const fields = Object.fromEntries(SAMPLING.filter(setting).map((name) => [name, Number(setting(name))]));
  if (setting("thinking")) fields.chat_template_kwargs = { enable_thinking: setting("thinking") === "on" };
  return fields;
}
