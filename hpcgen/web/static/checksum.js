// A worker that answers a file with its CRC-32. Browsers have no digest that takes a file in pieces.

const PIECE_BYTES = 2 ** 23;

// Table k has what a byte adds to the CRC if k more bytes follow it, so that four go at once.
const tables = Array.from({ length: 4 }, () => new Int32Array(256));
for (let byte = 0; byte < 256; byte++) {
  let crc = byte;
  for (const table of tables) {
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    table[byte] = crc;
  }
}

function extended(crc, buffer) {
  const [last, third, second, first] = tables;
  const view = new DataView(buffer);
  let at = 0;
  for (; at + 4 <= buffer.byteLength; at += 4) {
    crc ^= view.getInt32(at, true);
    crc = first[crc & 255] ^ second[(crc >>> 8) & 255] ^ third[(crc >>> 16) & 255] ^ last[crc >>> 24];
  }
  for (; at < buffer.byteLength; at++) crc = (crc >>> 8) ^ last[(crc ^ view.getUint8(at)) & 255];
  return crc;
}

onmessage = async ({ data: file }) => {
  try {
    let crc = -1;
    for (let start = 0; start < file.size; start += PIECE_BYTES) {
      crc = extended(crc, await file.slice(start, start + PIECE_BYTES).arrayBuffer());
    }
    postMessage((~crc >>> 0).toString(16).padStart(8, "0"));
  } catch {
    postMessage(null);
  }
};
