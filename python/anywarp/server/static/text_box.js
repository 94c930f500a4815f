// What the composer and the editor of a message have in common.

/** Safari ends the composition before the key's event, and marks that event only by its keyCode. */
export const belongsToInputMethod = (event) => event.isComposing || event.keyCode === 229;

export function fitHeight(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
}

export function setUpTextBox(box, submit) {
  box.addEventListener("input", () => fitHeight(box));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || belongsToInputMethod(event)) return;
    if (isTouchScreen() && !event.ctrlKey && !event.metaKey) return; // its keyboard has no Shift+Enter
    event.preventDefault();
    submit();
  });
}

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;
