// The page's language: the first of the browser's that it has. The source is English, which is also each text's key.

import { CHINESE } from "./chinese.js";

const isChinese = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag))?.toLowerCase().startsWith("zh");

export const LANGUAGE = isChinese ? "zh-CN" : "en";

/** `values` fill the text's {name}s, and are never translated. */
export function t(english, values = {}) {
  const text = isChinese && Object.hasOwn(CHINESE, english) ? CHINESE[english] : english;
  return text.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

/** For the texts of index.html. It must run before any of the user's are in the page. */
export function translatePage() {
  document.documentElement.lang = LANGUAGE;
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) texts.currentNode.data = texts.currentNode.data.replace(/\S(.*\S)?/, (text) => t(text));
  for (const name of ["aria-label", "title", "placeholder"]) {
    for (const part of document.querySelectorAll(`[${name}]`)) part.setAttribute(name, t(part.getAttribute(name)));
  }
}
