// The box for the next message, with its files, Send and Stop.

import { isAttachment, readAttachment, showRemovable } from "./attachments.js";
import { byId, setUpFileButton } from "./dom.js";
import { dismiss, notify } from "./notices.js";
import { isPicture, isPictureFile } from "./pictures.js";
import { readDraft, readDraftFiles, writeDraft, writeDraftFiles } from "./storage.js";
import { belongsToInputMethod, fitHeight, isTouchScreen, setUpTextBox } from "./text_box.js";

const [draft, send, stop] = ["draft", "send", "stop"].map(byId);
let attached = [];
let reading = 0; // how many calls of `attach` are under way. The message waits for their files

function noteDraft() {
  send.disabled = reading > 0 || !(draft.value.trim() || attached.length);
  writeDraft(draft.value);
}

function setAttached(files) {
  attached = files;
  showRemovable(byId("attached"), attached, (kept) => {
    setAttached(kept);
    focusComposer();
  });
  writeDraftFiles(attached);
  noteDraft();
}

async function attach(files) {
  const problems = [];
  dismiss("attach");
  reading += 1;
  noteDraft();
  for (const file of files) {
    await readAttachment(file, () => attached).then(
      (read) => setAttached([...attached, read]),
      (error) => problems.push(error.message),
    );
  }
  reading -= 1;
  noteDraft();
  if (problems.length) notify("attach", [...problems.slice(0, 3), ...(problems[3] ? ["…"] : [])].join(" "));
  focusComposer();
}

function setUpAttaching() {
  setUpFileButton(byId("attach"), byId("attach-files"), attach);
  // Anywhere on the page, or the browser would leave it to show the file.
  document.ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  document.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    attach([...event.dataTransfer.files]);
  };
  // Office programs put a picture of the copied text beside the text itself.
  draft.onpaste = (event) => {
    const pictures = [...event.clipboardData.files].filter(isPictureFile);
    if (!pictures.length || event.clipboardData.getData("text/plain")) return;
    event.preventDefault();
    attach(pictures);
  };
  setAttached(readDraftFiles().filter((file) => isAttachment(file) || isPicture(file)));
}

export function setUpComposer({ onSend, onStop }) {
  function submit() {
    if (send.disabled || send.hidden) return;
    onSend(draft.value, attached);
    draft.value = "";
    setAttached([]);
    dismiss("attach");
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
  setUpAttaching();
  fitHeight(draft);
}

export function showBusy(isBusy) {
  send.hidden = isBusy;
  stop.hidden = !isBusy;
}

export function focusComposer() {
  if (!isTouchScreen()) draft.focus(); // there, a keyboard would cover the answer
}
