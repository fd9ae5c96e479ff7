import type { Values } from '../parts/fields';
import { trans } from '../translation';
import type { Secret } from '../types';

/** NAME for one's own, and @GROUP/NAME for a group's. */
export const referenceOf = ({ name, owner }: Secret): string =>
  owner.startsWith('@') ? `${owner}/${name}` : name;

/** The controller replaces a value without asking, and the old one can't be read back. */
export function mistakesInSecret(
  { name, value }: Values,
  taken: Secret[],
  user: string
): Record<string, string> {
  const found: Record<string, string> = {};
  const isWritable = ({ owner }: Secret): boolean => owner === user || owner.startsWith('@');
  if (!name) {
    found.name = trans.__('Give it the name of a variable, such as HF_TOKEN.');
  } else if (taken.filter(isWritable).some(secret => referenceOf(secret) === name)) {
    found.name = trans.__('"%1" is taken. Choose another name, or press “New value” in its row.', name);
  }
  if (!value) {
    found.value = trans.__('Type or paste its value.');
  }
  return found;
}
