// The page's part of localStorage, which may be full, or forbidden altogether.

const PREFIX = "anywarp.";

function attempt(use, otherwise) {
  try {
    return use();
  } catch {
    return otherwise;
  }
}

export const read = (name) => attempt(() => localStorage.getItem(PREFIX + name), null);

/** Says whether it worked. A null removes the entry. */
export function write(name, text) {
  return attempt(() => {
    if (text === null) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, text);
    return true;
  }, false);
}

export function namesUnder(group) {
  const keys = attempt(() => Object.keys(localStorage), []);
  return keys.filter((key) => key.startsWith(PREFIX + group)).map((key) => key.slice(PREFIX.length));
}

export function onChangeInOtherTab(group, listener) {
  addEventListener("storage", ({ key }) => {
    if (key?.startsWith(PREFIX + group)) listener(key.slice(PREFIX.length));
  });
}

// The unsent message belongs to one tab.
export const readDraft = () => attempt(() => sessionStorage.getItem(`${PREFIX}draft`), null) ?? "";
export const writeDraft = (text) => attempt(() => sessionStorage.setItem(`${PREFIX}draft`, text));
export const readDraftFiles = () => attempt(() => [...JSON.parse(sessionStorage.getItem(`${PREFIX}files`))], []);
export const writeDraftFiles = (files) =>
  attempt(() => sessionStorage.setItem(`${PREFIX}files`, JSON.stringify(files)));
