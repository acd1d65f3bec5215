import { digest } from '../hash.ts';
import { canonicalDigest, type Spelling } from './canonical.ts';

const TYPE_LENGTH = 8;
const EXACT_LENGTH = 12;

/** What a fingerprint covers besides the decoded payload. */
export interface FingerprintExtras {
  /** The codec's input. Equal bytes are the same message, even if a new reader schema decodes them differently. */
  readonly encoded?: Uint8Array | undefined;
  readonly msgType: string;
  /** Spring's name for the value's class, or else the Avro record that a header chose. */
  readonly springType?: string | undefined;
  /** The payload before unwrapping, if the schema accepted that form. */
  readonly asSent?: unknown;
}

/**
 * Tells a duplicate from a conflict: `{payload}:{encoded}:{msgType}:{springType}:{exact}`, each a digest or
 * empty. Key order and white space do not affect it.
 *
 * Claims store it, so no part may change, and it must stay within 96 characters for a claim to fit one write
 * unit. Claims of release 0.1.0 have only the first one or two parts. To match those, `payload` always takes
 * decimals as doubles and a wrapped payload unwrapped. `exact` covers what that loses.
 */
export function fingerprint(
  payload: unknown,
  { encoded, msgType, springType, asSent }: FingerprintExtras,
): string {
  const seen = { isRounded: false };
  const rounded = canonicalDigest(payload, (decimal) => {
    seen.isRounded ||= decimal.isRounded;
    return decimal.value;
  });
  const isExact = !seen.isRounded && asSent === undefined;
  return [
    rounded,
    encoded ? digest(encoded) : '',
    typeDigest(msgType),
    springType === undefined ? '' : typeDigest(springType),
    isExact ? '' : valueDigest(asSent ?? payload).slice(0, EXACT_LENGTH),
  ].join(':');
}

/** Whether two fingerprints are of the same message. Parts that an older fingerprint lacks are not compared. */
export function isSamePayload(first: string, second: string): boolean {
  if (first === second) return true;
  const [a, b] = [partsOf(first), partsOf(second)];
  const isSameBytes = Boolean(a.encoded) && a.encoded === b.encoded;
  if (!isSameBytes && a.payload !== b.payload) return false;
  if (a.msgType === undefined || b.msgType === undefined) return true;
  return isSameType(first, second) && (isSameBytes || a.exact === b.exact);
}

export function isSameType(first: string, second: string): boolean {
  const [a, b] = [partsOf(first), partsOf(second)];
  if (a.msgType === undefined || b.msgType === undefined) return true;
  // Compare class names only if both have one: a producer that is not Spring may resend the same message.
  return a.msgType === b.msgType && (!a.springType || !b.springType || a.springType === b.springType);
}

/** The fingerprint that the message would have under another type. */
export function withType(print: string, msgType: string): string {
  return print.split(':').with(2, typeDigest(msgType)).join(':');
}

export const hasType = (print: string, msgType: string): boolean =>
  partsOf(print).msgType === typeDigest(msgType);

/** Whether they are of one payload, whatever their types. */
export function isSameContent(first: string, second: string): boolean {
  return isSamePayload(first.split(':', 2).join(':'), second);
}

/** Of any value that a payload could be, whatever the order of its keys. */
export const valueDigest = (value: unknown): string => canonicalDigest(value, spellExactly);

/**
 * The fingerprint that release 0.1.0 gave the same message. Some claim keys are made from it, so it must not
 * change.
 */
export function payloadPart(print: string): string {
  const { payload = '', encoded } = partsOf(print);
  return encoded ? `${payload}:${encoded}` : payload;
}

/** True if the payload has a decimal that a double would round. */
export const hasExactPart = (print: string): boolean => !print.endsWith(':');

type Part = 'payload' | 'encoded' | 'msgType' | 'springType' | 'exact';

function partsOf(print: string): Record<Part, string | undefined> {
  const [payload, encoded, msgType, springType, exact] = print.split(':');
  return { payload, encoded, msgType, springType, exact };
}

let lastType = { name: '', digest: digest('').slice(0, TYPE_LENGTH) };

/** Caches the last digest, as most records have the same type as the one before. */
function typeDigest(name: string): string {
  if (name !== lastType.name) lastType = { name, digest: digest(name).slice(0, TYPE_LENGTH) };
  return lastType.digest;
}

const spellExactly: Spelling = (decimal) => (decimal.isRounded ? decimal.normalized : decimal.value);
