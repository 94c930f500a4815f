// The box for the next message, with Send and Stop.

import { byId } from "./dom.js";
import { readDraft, writeDraft } from "./storage.js";
import { belongsToInputMethod, fitHeight, isTouchScreen, setUpTextBox } from "./text_box.js";

const [draft, send, stop] = ["draft", "send", "stop"].map(byId);

function noteDraft() {
  send.disabled = !draft.value.trim();
  writeDraft(draft.value);
}

export function setUpComposer({ onSend, onStop }) {
  function submit() {
    if (send.disabled || send.hidden) return;
    onSend(draft.value);
    draft.value = "";
    noteDraft();
    fitHeight(draft);
    focusComposer();
  }

  setUpTextBox(draft, submit);
  draft.addEventListener("input", noteDraft);
  addEventListener("resize", () => fitHeight(draft));
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  byId("composer").onkeydown = (event) => {
    if (event.key === "Escape" && !belongsToInputMethod(event)) onStop();
  };
  stop.onclick = (event) => {
    if (event.detail < 2) onStop(); // the second half of a double click on Send lands here
    focusComposer();
  };
  draft.value ||= readDraft();
  noteDraft();
  fitHeight(draft);
}

export function showBusy(isBusy) {
  send.hidden = isBusy;
  stop.hidden = !isBusy;
}

export function focusComposer() {
  if (!isTouchScreen()) draft.focus(); // there, a keyboard would cover the answer
}
