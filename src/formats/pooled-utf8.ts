// Edge runtimes run this too, so it uses nothing of Node's.

/** Small, as one waiting record keeps its whole block in memory. */
const BLOCK_BYTES = 16 * 1024;
const MAX_POOLED_LENGTH = BLOCK_BYTES / 4;

const utf8 = new TextEncoder();
let block = new ArrayBuffer(0);
let used = 0;

/**
 * Text as bytes for an outgoing record. Allocating memory for each would be a send's largest cost, so short ones
 * share a `buffer`, as Node's Buffers do. Copy them before giving them to a user's code.
 */
export function pooledUtf8(text: string): Uint8Array {
  if (text.length > MAX_POOLED_LENGTH) return utf8.encode(text);
  return encodeInBlock(text) ?? encodeInNewBlock(text);
}

function encodeInBlock(text: string): Uint8Array | undefined {
  if (used + text.length > block.byteLength) return undefined;
  const { read, written } = utf8.encodeInto(text, new Uint8Array(block, used));
  if (read < text.length) return undefined;
  used += written;
  return new Uint8Array(block, used - written, written);
}

/** It fits, as a UTF-16 unit takes at most three bytes. */
function encodeInNewBlock(text: string): Uint8Array {
  block = new ArrayBuffer(BLOCK_BYTES);
  used = 0;
  return encodeInBlock(text)!;
}
