// The files that go with a message. A text file is {name, text}; pictures.js has the others.

import { element, icon, iconButton } from "./dom.js";
import { LANGUAGE, t } from "./language.js";
import { isPicture, isPictureFile, readPicture } from "./pictures.js";

const MOST_FILES = 20;
const MOST_BYTES = 2 ** 20; // in one message. A browser keeps only about 5 million characters in all

const bytesOf = (text) => new Blob([text]).size;

export const isAttachment = (file) => typeof file?.name === "string" && typeof file.text === "string";

function encodingsFor([first, second]) {
  if (first === 0xff && second === 0xfe) return ["utf-16le"];
  if (first === 0xfe && second === 0xff) return ["utf-16be"];
  // Chinese Windows saves GB18030. Elsewhere a file that only happens to be valid in it would become nonsense.
  return LANGUAGE === "zh-CN" ? ["utf-8", "gb18030"] : ["utf-8"];
}

/** Null unless it is text. The decoder drops a byte order mark. */
function decode(bytes) {
  for (const encoding of encodingsFor(bytes)) {
    try {
      const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
      return text.includes("\0") ? null : text.replace(/\r\n?/g, "\n");
    } catch {
      // the next encoding may fit
    }
  }
  return null;
}

async function readText(file, attached) {
  const { name } = file;
  const tooMuch = new Error(
    t("“{name}” was left out: a message takes {count} files and 1 MiB in all.", { name, count: MOST_FILES }),
  );
  if (file.size > 4 * MOST_BYTES) throw tooMuch; // UTF-16 with CRLF shrinks to a quarter at most
  const buffer = await file.arrayBuffer().catch(() => {
    throw new Error(t("“{name}” cannot be read. Choose a file, not a folder.", { name }));
  });
  const text = decode(new Uint8Array(buffer));
  if (text === null) throw new Error(t("“{name}” is not a text file. Save it as plain text in UTF-8.", { name }));
  if (!text.trim()) throw new Error(t("“{name}” is empty.", { name }));
  const bytes = attached().reduce((sum, each) => sum + bytesOf(each.text), bytesOf(text));
  if (attached().length >= MOST_FILES || bytes > MOST_BYTES) throw tooMuch;
  return { name, text };
}

/** Throws an error for the user if the File cannot join those that `attached()` gives. */
export function readAttachment(file, attached) {
  if (isPictureFile(file)) return readPicture(file, () => attached().filter(isPicture));
  return readText(file, () => attached().filter(isAttachment));
}

/** A message's fields for its files. Pictures have their own, since earlier releases take `files` for texts. */
export function asFields(attached) {
  const [files, images] = [attached.filter(isAttachment), attached.filter(isPicture)];
  return { ...(files.length && { files }), ...(images.length && { images }) };
}

/** What the model is given: each file's name and its text in a fence, and then the question. */
export function withAttachments({ content, files = [] }) {
  const fenced = files.map(({ name, text }) => {
    const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    return `${name}\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
  });
  return [...fenced, content].filter(Boolean).join("\n\n");
}

function label(file) {
  const name = element("span", { title: file.name, dir: "auto" }, file.name);
  if (isPicture(file)) return [element("img", { src: file.url, alt: "" }), name];
  return [icon("file"), name, element("small", {}, `${Math.ceil(bytesOf(file.text) / 1024)} KiB`)];
}

/** For a message that was sent: the text unfolds. */
export function attachmentView(file) {
  const summary = element("summary", { className: "chip" }, ...label(file));
  return element("details", { className: "attachment" }, summary, element("pre", { tabIndex: 0 }, file.text));
}

/** For a message that is being written. Shows `files` in `list`; `onChange` gets them without one that is removed. */
export function showRemovable(list, files, onChange) {
  const chips = files.map((file) => {
    const remove = () => onChange(files.filter((each) => each !== file));
    const button = iconButton("close", t("Remove {name}", { name: file.name }), remove);
    return element("li", { className: "chip" }, ...label(file), button);
  });
  list.replaceChildren(...chips);
}
