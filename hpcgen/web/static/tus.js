// Sends a file by tus 1.0, in parallel slices that the server then joins and checks.
//
// All that is known of an upload is on the server. So one attempt serves a new file, a lost
// connection, a restarted server and a reloaded page alike: it asks what is there, and sends the rest.

import { Failure, ask, request } from "./api.js";

const SLICES_AT_ONCE = 4;
const MOST_SLICES = 64;
const REQUEST_BYTES = 2 ** 24;
const RETRY_MILLISECONDS = 1500;
const STALLED_MILLISECONDS = 30 * 60_000; // after which a request is taken for lost
const UNREADABLE = "cannot be read. It may have been changed or moved: add it again.";

/** Return what tells a file from others, and from its own later versions. */
export const keyOf = (file) => `${file.size} ${file.lastModified} ${file.name}`;

export function tus(method, id, headers = {}, rest = {}) {
  return request(method, `uploads/${id}`, { headers: { "Tus-Resumable": "1.0.0", ...headers }, ...rest });
}

/** Upload a file, and return its ID. Files that go together have one batch. onProgress is told the bytes so far. */
export async function upload(file, batch, onProgress, signal) {
  const worker = new Worker("static/checksum.js");
  const checksum = new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  signal.addEventListener("abort", () => worker.onmessage({ data: null }));
  worker.postMessage(file);
  try {
    for (;;) {
      try {
        return await attempt(file, batch, checksum, onProgress, signal);
      } catch (error) {
        if (!error.isPassing && error.name !== "TimeoutError") throw error;
        await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(new Failure(400, `${file.name} ${UNREADABLE}`)));
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
    }
  } finally {
    worker.terminate();
  }
}

async function attempt(file, batch, checksum, onProgress, signal) {
  const key = keyOf(file);
  const { uploads } = await ask("GET", "files", null, signal);
  const known = uploads.filter((it) => it.metadata.key === key && it.state !== "damaged");
  // Another file may have the same name, size and time.
  for (const whole of known.filter((it) => !it.is_slice)) {
    if (whole.metadata.crc32 !== (await checksum)) continue;
    for (const { id } of known.filter((it) => it.is_slice)) await tus("DELETE", id); // which another tab began
    return whole.id;
  }

  const metadata = { filename: file.name, key, batch, total: file.size };
  const length = Math.max(REQUEST_BYTES, Math.ceil(file.size / MOST_SLICES));
  const slices = [];
  for (let start = 0; start < file.size; start += length) {
    const bytes = file.slice(start, start + length);
    const earlier = known.find((it) => it.metadata.start === `${start}`);
    const headers = { "Upload-Concat": "partial", "Upload-Length": bytes.size };
    const id = earlier?.id ?? (await create(headers, { ...metadata, start }, signal));
    slices.push({ id, bytes, offset: earlier?.offset ?? 0 });
  }

  const report = () => onProgress(slices.reduce((sum, slice) => sum + slice.offset, 0));
  report();
  await sendAll(slices, report, signal);

  const crc32 = await checksum;
  if (!crc32) throw new Failure(400, `${file.name} ${UNREADABLE}`);
  const ids = slices.map((slice) => slice.id).join(" ");
  return create({ "Upload-Concat": `final;${ids}` }, { ...metadata, crc32 }, signal);
}

async function create(headers, metadata, signal) {
  const base64 = (value) => btoa(String.fromCharCode(...new TextEncoder().encode(value)));
  const pairs = Object.entries(metadata).map(([name, value]) => `${name} ${base64(value)}`);
  const response = await tus("POST", "", { ...headers, "Upload-Metadata": pairs.join(",") }, { signal });
  return response.headers.get("Location").split("/").pop();
}

/** Send the slices, a few at a time. If one fails, the others end too. */
async function sendAll(slices, report, signal) {
  const failed = new AbortController();
  const waiting = [...slices];
  const sender = async () => {
    for (let slice; (slice = waiting.shift()); ) {
      while (slice.offset < slice.bytes.size) {
        const headers = { "Content-Type": "application/offset+octet-stream", "Upload-Offset": slice.offset };
        const body = slice.bytes.slice(slice.offset, slice.offset + REQUEST_BYTES);
        const signals = [signal, failed.signal, AbortSignal.timeout(STALLED_MILLISECONDS)];
        const response = await tus("PATCH", slice.id, headers, { body, signal: AbortSignal.any(signals) });
        slice.offset = Number(response.headers.get("Upload-Offset"));
        report();
      }
    }
  };
  try {
    await Promise.all(Array.from({ length: SLICES_AT_ONCE }, sender));
  } finally {
    failed.abort();
  }
}
