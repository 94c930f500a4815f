// The settings, and the question for the API key.

import { byId } from "./dom.js";
import { t } from "./language.js";
import { SAMPLING, changeSetting, setting } from "./settings.js";

export function setUpDialogs({ onNewKey }) {
  const dialog = byId("settings");
  const fields = dialog.querySelector("form").elements;
  let keyAtOpening;

  byId("open-settings").onclick = () => {
    for (const field of dialog.querySelectorAll("[name]")) field.value = setting(field.name);
    keyAtOpening = setting("key");
    dialog.showModal();
  };
  dialog.oninput = ({ target }) => changeSetting(target.name, target.validity.valid ? target.value : "");
  dialog.onclose = () => {
    if (setting("key") !== keyAtOpening) onNewKey();
  };
  for (const name of SAMPLING) fields[name].placeholder = t("Default");
  byId("reset-sampling").onclick = () => {
    for (const name of SAMPLING) {
      fields[name].value = "";
      changeSetting(name, "");
    }
  };

  byId("unlock-later").onclick = () => byId("unlock").close();
  byId("unlock").onsubmit = ({ target }) => {
    changeSetting("key", target.elements.key.value);
    target.elements.key.value = "";
    onNewKey();
  };
}

export function askForKey() {
  byId("unlock-reason").textContent = setting("key")
    ? t("The server refused that key. Check it and try again.")
    : t("Whoever runs the server can give it to you. It is kept in this browser.");
  if (!byId("unlock").open) byId("unlock").showModal();
}
