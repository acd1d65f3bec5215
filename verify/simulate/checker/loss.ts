import { SIGNAL, type Label } from '../history.ts';
import { Broken, type Rule } from './ledger.ts';

export const noLoss: Rule = (ledger) => {
  const isSettled = (label: Label): boolean => ledger.isDone(label) || ledger.isLettered(label);
  const firstNot = (isWell: (label: Label) => boolean): Label | undefined =>
    [...ledger.source.values()].find(({ label }) => !isWell(label))?.label;

  return (entry) => {
    if (entry.kind === 'answered') {
      for (const { label } of entry.acknowledged) {
        if (label === SIGNAL || ledger.isIgnored(label)) continue;
        if (!isSettled(label) && !ledger.lined.has(label))
          throw new Broken('no loss', `${label} is acknowledged, and not done, dead-lettered or in a line`);
      }
    } else if (entry.kind === 'drained') {
      // Only a dead letter may keep a record waiting for good.
      const stuck = entry.lines.find(({ isHeld }) => !isHeld || ledger.scenario.onDeadLetter === 'continue');
      if (stuck) throw new Broken('progress', `nothing will wake the line of key ${stuck.key}`);
      const lost = firstNot((label) => isSettled(label) || entry.entries.includes(label));
      if (lost) throw new Broken('no loss', `${lost} is not done, dead-lettered or queued`);
    } else if (entry.kind === 'resolved') {
      const [line] = entry.lines;
      if (line) throw new Broken('nothing left', `no letter is pending, and key ${line.key} has a line`);
      if (entry.entries.length > 0) throw new Broken('nothing left', `${entry.entries[0]} is still stored`);
      const lost = firstNot(isSettled);
      if (lost) throw new Broken('no loss', `${lost} was never done or dead-lettered`);
    } else if (entry.kind === 'finished') {
      const mayStay = (label: Label): boolean =>
        ledger.isJunk(label) ||
        ledger.letters.some((letter) => letter.label === label && ledger.hasExpired(letter)) ||
        (!ledger.scenario.replaysConflicts && ledger.isLettered(label, 'conflict'));
      const left = firstNot((label) => ledger.isDone(label) || mayStay(label));
      if (left) throw new Broken('no loss', `${left} was replayed to a mended handler, and is not done`);
    }
  };
};
