// Follows a ring's watch stream. It uses fetch, since EventSource cannot send a token.

import { request, ringPath, throwNoAnswer } from "./api.js";

// A healthy stream sends a keep-alive every 5 s.
const maxSilenceMs = 12_000;

// watch calls onEvent whenever there are epochs after this one, and decodes none
// of them. It returns once the server ends the stream, and throws if it breaks.
export async function watch(ring, epoch, signal, onEvent) {
  const silence = new AbortController();
  let timer;
  const restartTimer = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), maxSilenceMs);
  };
  try {
    restartTimer();
    const response = await request(ringPath(ring, "watch"), {
      headers: { "Last-Event-ID": epoch }, // spares the snapshot
      signal: AbortSignal.any([signal, silence.signal]),
    });
    const chunks = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (;;) {
      const { done, value } = await chunks.read().catch(throwNoAnswer);
      if (done) return;
      restartTimer();
      const isKeepAlive = /^[:\s]*$/.test(value);
      if (!isKeepAlive) onEvent();
    }
  } finally {
    clearTimeout(timer);
  }
}
