// Finds out which model the server has, and whether it wants a key.

import { fetchModel } from "./api.js";
import { askForKey } from "./dialogs.js";
import { byId } from "./dom.js";
import { t } from "./language.js";
import { dismiss, notify } from "./notices.js";
import { setModelSees } from "./pictures.js";

export async function connect() {
  try {
    const model = await fetchModel();
    byId("model").textContent = model.id;
    byId("context").textContent = t("{count}-token context", { count: model.max_model_len.toLocaleString("en") });
    setModelSees(model.input_modalities?.includes("image") ?? false);
    dismiss("connection");
  } catch (error) {
    byId("model").textContent = t("Not connected");
    byId("context").textContent = "";
    if (error.status === 401) askForKey();
    else notify("connection", error.message, { label: t("Try again"), run: connect });
  }
}

export function reconnectIfNeeded() {
  if (!byId("context").textContent) connect();
}
