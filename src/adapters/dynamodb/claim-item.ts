import type { AttributeValue, BatchStatementRequest, ConditionCheck } from '@aws-sdk/client-dynamodb';
import type { Claim } from '../../ports/claim-store.ts';
import { checkVersion, expiryValue, readNumber, readString, VERSION, type Item } from './items.ts';

// Only what a condition or the TTL reads has an attribute of its own: `holder`, `done` (present once
// true) and `expiresAt`. The rest is JSON in `detail`, since an insert's cost grows with its attributes.
type Detail = Omit<Claim, 'key' | 'run' | 'slot' | 'done' | 'expiresAt'>;

const PREFIX = 'claim#';

/** JSON spends six bytes on each of these, which could push a claim into a second write unit. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}]/gu;

export const claimKey = (key: string): { pk: AttributeValue } => ({ pk: { S: PREFIX + key } });

export const holderValue = (claim: Claim): AttributeValue => ({ S: `${claim.run}#${claim.slot}` });

export function whileHeld(TableName: string, held: Claim, values: Item = {}): Omit<ConditionCheck, 'Key'> {
  return {
    TableName,
    // Also require "not done". A transaction that timed out may have committed, and its retry must not apply the
    // writes again.
    ConditionExpression: '#holder = :holder AND attribute_not_exists(#done)',
    ExpressionAttributeNames: { '#holder': 'holder', '#done': 'done' },
    ExpressionAttributeValues: { ':holder': holderValue(held), ...values },
  };
}

export function claimToItem(claim: Claim): Item {
  const detail: Detail = {
    bizId: claim.bizId.replace(UNPRINTABLE, '\uFFFD'),
    group: claim.group,
    fingerprint: claim.fingerprint,
    leaseUntil: claim.leaseUntil,
    stamp: claim.stamp,
    crashes: claim.crashes,
    forgetAt: claim.forgetAt,
    ticket: claim.ticket,
    failures: claim.failures,
    deferral: claim.deferral,
  };
  const item: Item = {
    pk: claimKey(claim.key).pk,
    v: VERSION,
    holder: holderValue(claim),
    expiresAt: expiryValue(claim.expiresAt),
    detail: { S: JSON.stringify(detail) },
  };
  if (claim.done) item.done = { BOOL: true };
  return item;
}

export function claimFromItem(item: Item): Claim {
  checkVersion(item);
  const holder = readString(item, 'holder');
  const separator = holder.lastIndexOf('#');
  const run = holder.slice(0, separator);
  const detail = JSON.parse(readString(item, 'detail')) as Detail;
  return {
    ...detail,
    // Release 0.1.0 stored a deferred record's ticket only in `holder`.
    ...(detail.deferral?.until !== undefined && { ticket: run }),
    key: readString(item, 'pk').slice(PREFIX.length),
    run,
    slot: Number(holder.slice(separator + 1)),
    done: item.done !== undefined,
    expiresAt: readNumber(item, 'expiresAt') * 1000,
  };
}

/** Makes a table's inserts. The caller must have checked `table`, the only text that is not sent as a parameter. */
export function insertStatements(table: string): (claim: Claim) => BatchStatementRequest {
  const start = `INSERT INTO "${table}" VALUE {'pk':?,'v':?,'holder':?,'expiresAt':?,'detail':?`;
  const [open, finished] = [`${start}}`, `${start},'done':?}`];
  return (claim) => {
    const { pk, v, holder, expiresAt, detail, done } = claimToItem(claim);
    const Parameters = [pk!, v!, holder!, expiresAt!, detail!];
    return done
      ? { Statement: finished, Parameters: [...Parameters, done] }
      : { Statement: open, Parameters };
  };
}
