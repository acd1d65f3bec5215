const HEX = '0123456789abcdef';
/** The latest id, as character codes. Joining pieces of text, as libraries do, took a tenth of a send's time. */
const codes = /* @__PURE__ */ Array.from('00000000-0000-7000-8000-000000000000', (char) =>
  char.charCodeAt(0),
);
/** Random numbers are fetched in bulk, since a call for each id would be among a send's largest costs. */
const pool = /* @__PURE__ */ new Uint32Array(1024);
let used = Infinity;
let msecs = 0;
let counter = 0;

function random32(): number {
  if (used >= pool.length) {
    crypto.getRandomValues(pool);
    used = 0;
  }
  return pool[used++]!;
}

/** Writes as many of the value's last hex digits as fit. */
function writeHex(start: number, end: number, value: number): void {
  for (let at = end - 1, rest = value; at >= start; at--, rest >>>= 4) codes[at] = HEX.charCodeAt(rest & 15);
}

/**
 * A UUIDv7: the time, a counter of 26 bits and 48 random bits. Each sorts after the one before, even if the clock
 * steps back.
 */
export function messageId(): string {
  const now = Date.now();
  if (now > msecs || ++counter === 2 ** 26) {
    msecs = Math.max(now, msecs + 1);
    counter = random32() >>> 7;
    writeHex(0, 8, Math.floor(msecs / 2 ** 16));
    writeHex(9, 13, msecs % 2 ** 16);
  }
  writeHex(15, 18, counter >>> 14);
  writeHex(19, 23, 0x8000 | (counter & 0x3fff));
  writeHex(24, 30, random32());
  writeHex(30, 36, random32());
  return String.fromCharCode(...codes);
}

/** An id without its hyphens, which is a valid W3C trace id. */
export const traceIdOf = (id: string): string =>
  id.slice(0, 8) + id.slice(9, 13) + id.slice(14, 18) + id.slice(19, 23) + id.slice(24);
