// Pictures that go with a message. Each is {name, url}, with the file in a data: URL.

import { element } from "./dom.js";
import { t } from "./language.js";

const MOST_PICTURES = 8;
const MOST_FILE_BYTES = 32 * 2 ** 20;
// A browser keeps only about 5 million characters in all, so a larger picture is scaled down and stored as JPEG.
const KEPT_BYTES = 300 * 2 ** 10;
const LONGEST_EDGE = 1600;
const QUALITY = 0.85;
const KEPT_URL = /^data:image\/(png|jpeg|webp|gif);base64,/;

let modelSees = true; // until the server has said

export function setModelSees(sees) {
  modelSees = sees;
}

/** No other address passes, so an imported conversation cannot make the page load anything. */
export const isPicture = (picture) =>
  typeof picture?.name === "string" && typeof picture.url === "string" && KEPT_URL.test(picture.url);

/** SVG is text, and goes to the model as that. */
export const isPictureFile = (file) => file.type.startsWith("image/") && !file.type.startsWith("image/svg");

function asDataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

/** The browser has turned the bitmap upright. What is transparent becomes white, as on the server. */
function asSmallJpeg(bitmap) {
  const scale = Math.min(1, LONGEST_EDGE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((length) => Math.max(1, Math.round(length * scale)));
  const canvas = element("canvas", { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", QUALITY);
}

/** Throws an error for the user if the File cannot join the pictures that `attached()` gives. */
export async function readPicture(file, attached) {
  const { name } = file;
  if (!modelSees) throw new Error(t("“{name}” was left out: this model reads only text.", { name }));
  const tooMuch = new Error(
    t("“{name}” was left out: a message takes {count} pictures of 32 MiB each.", { name, count: MOST_PICTURES }),
  );
  if (file.size > MOST_FILE_BYTES) throw tooMuch;
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(t("“{name}” cannot be shown. Save it as JPEG or PNG.", { name }));
  });
  const isSmall = file.size <= KEPT_BYTES && Math.max(bitmap.width, bitmap.height) <= 4 * LONGEST_EDGE;
  const original = isSmall ? await asDataUrl(file) : "";
  const url = KEPT_URL.test(original) ? original : asSmallJpeg(bitmap);
  bitmap.close();
  if (attached().length >= MOST_PICTURES) throw tooMuch;
  return { name, url };
}

export const pictureView = ({ name, url }) => element("img", { className: "picture", src: url, alt: name, title: name });
