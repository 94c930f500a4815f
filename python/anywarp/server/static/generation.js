// Getting one answer from the model.

import { streamChat } from "./api.js";
import { withAttachments } from "./attachments.js";
import { requestFields, setting } from "./settings.js";

const SHORTEST_TIMING_MS = 100;

/** Models were trained with the pictures before the question. */
function withPictures(text, images) {
  if (!images.length) return text;
  const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return text ? [...parts, { type: "text", text }] : parts;
}

/** Some templates insist that roles alternate, so questions that got no answer join the next one. */
function promptFrom(messages) {
  const turns = setting("system").trim() ? [{ role: "system", content: setting("system") }] : [];
  for (const message of messages) {
    const { role, images = [] } = message;
    const content = withAttachments(message);
    if (!content && !images.length) continue;
    if (turns.at(-1)?.role !== role) turns.push({ role, content: "", images: [] });
    const turn = turns.at(-1);
    turn.content = [turn.content, content].filter(Boolean).join("\n\n");
    turn.images.push(...images);
  }
  return turns.map(({ role, content, images = [] }) => ({ role, content: withPictures(content, images) }));
}

/** Leaves out the wait for the first chunk, unless the rest came too quickly to time. */
function speedMeter() {
  const start = { time: performance.now(), tokens: 0 };
  let first;
  return (tokens) => {
    const time = performance.now();
    first ??= { time, tokens };
    const since = time - first.time >= SHORTEST_TIMING_MS && tokens > first.tokens ? first : start;
    return (1000 * (tokens - since.tokens)) / Math.max(time - since.time, 1);
  };
}

/** Writes into `answer` as it arrives. Resolves to the error that ended it, if one did. */
export async function generate(history, answer, signal, onProgress) {
  const speedAt = speedMeter();
  try {
    for await (const { choices, usage } of streamChat({ messages: promptFrom(history), ...requestFields() }, signal)) {
      const { delta, finish_reason: ending } = choices[0] ?? {};
      answer.content += delta?.content ?? "";
      answer.reasoning += delta?.reasoning_content ?? "";
      if (ending) answer.ending = ending;
      if (usage?.completion_tokens > (answer.tokens ?? 0)) {
        answer.tokens = usage.completion_tokens;
        answer.tokensPerSecond = speedAt(answer.tokens);
      }
      onProgress();
    }
  } catch (error) {
    if (!signal.aborted) {
      Object.assign(answer, { ending: "error", error: error.message });
      return error;
    }
    answer.ending ??= "stopped";
  }
  return null;
}
