// Requests to the server. Addresses are relative, for the sake of proxies that add a prefix.

import { t } from "./language.js";
import { setting } from "./settings.js";

const MARKDOWN_TIMEOUT_MS = 15_000;
const BROKEN = t("The connection broke before the answer was complete.");

function headers() {
  // A header takes one byte for each character.
  const key = String.fromCharCode(...new TextEncoder().encode(setting("key").trim()));
  return { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
}

/** If the server refuses, the error has its `status`. */
async function call(path, body, signal) {
  const options = { method: body ? "POST" : "GET", headers: headers(), body: JSON.stringify(body), signal };
  const response = await fetch(path, options).catch(() => {
    throw new Error(t("The server cannot be reached. Check that it is running."));
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null); // a proxy's is not JSON
  const { status } = response;
  const message = refusal?.error?.message ?? t("The server answered with status {status}.", { status });
  throw Object.assign(new Error(message), { status });
}

export async function fetchModel() {
  return (await (await call("v1/models")).json()).data[0];
}

export async function fetchHtml(text) {
  return (await (await call("markdown", { text }, AbortSignal.timeout(MARKDOWN_TIMEOUT_MS))).json()).html;
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (partial + value).split("\n");
    partial = lines.pop();
    yield* lines;
  }
}

/** Yields the chunks of an answer, and throws unless they all arrive. */
export async function* streamChat(fields, signal) {
  const body = { ...fields, stream: true, stream_options: { include_usage: true, continuous_usage_stats: true } };
  let isComplete = false;
  for await (const line of linesOf(await call("v1/chat/completions", body, signal))) {
    signal.throwIfAborted();
    if (!line.startsWith("data:")) continue;
    const data = line.slice("data:".length).trim();
    if (data === "[DONE]") {
      isComplete = true;
      continue;
    }
    const chunk = JSON.parse(data);
    if (chunk.error) throw new Error(chunk.error.message);
    yield chunk;
  }
  if (!isComplete) throw new Error(BROKEN);
}
