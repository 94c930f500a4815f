// The list of conversations, which is a drawer on a narrow screen.

import { byId, element, iconButton, setUpFileButton } from "./dom.js";
import { t } from "./language.js";

let listed = [];

function setDrawer(isOpen) {
  if (document.body.classList.contains("drawer-open") === isOpen) return;
  document.body.classList.toggle("drawer-open", isOpen);
  document.querySelector("main").inert = isOpen;
  byId("open-sidebar").setAttribute("aria-expanded", isOpen);
  byId(isOpen ? "close-sidebar" : "open-sidebar").focus();
}

export const closeDrawer = () => setDrawer(false);

export function setUpSidebar({ onNew, onExport, onImport }) {
  byId("new-chat").onclick = onNew;
  byId("export").onclick = onExport;
  setUpFileButton(byId("import"), byId("import-file"), ([file]) => onImport(file));
  byId("open-sidebar").onclick = () => setDrawer(true);
  byId("close-sidebar").onclick = byId("scrim").onclick = closeDrawer;
  byId("sidebar").onkeydown = ({ key }) => {
    if (key === "Escape") closeDrawer();
  };
  matchMedia("(max-width: 760px)").onchange = closeDrawer;
}

export function showConversations(conversations, current, { onOpen, onDelete }) {
  // Rebuilding the same list would swallow a click and move the focus.
  const wanted = [current, ...conversations.flatMap((conversation) => [conversation, conversation.title])];
  if (wanted.length === listed.length && wanted.every((part, i) => part === listed[i])) return;
  listed = wanted;

  const rows = conversations.map((conversation) => {
    const { title } = conversation;
    const open = element("button", { className: "title", title, onclick: () => onOpen(conversation) }, title);
    const remove = iconButton("delete", t("Delete {title}", { title }), () => onDelete(conversation));
    open.setAttribute("aria-current", conversation === current);
    return element("li", { className: conversation === current ? "current" : "" }, open, remove);
  });
  byId("conversations").replaceChildren(...rows);
}
