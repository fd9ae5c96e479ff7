import { setAt } from '../src/parts/fields';
import { Draft, EMPTY_DRAFT } from '../src/run/draft';
import { FIELDS } from '../src/run/fields';
import type { Job } from '../src/types';

export const draftWith = (typed: Partial<Draft>): Draft => ({ ...EMPTY_DRAFT, ...typed });

/** A job whose spec has these fields, by path, and the defaults of the form's others. */
export function jobWith(fields: Record<string, unknown>, facts: Partial<Job> = {}): Job {
  const spec = {};
  for (const [path, value] of [
    ...FIELDS.map(field => [field.path, field.default] as const),
    ...Object.entries(fields)
  ]) {
    setAt(spec, path, structuredClone(value));
  }
  return { id: 7, name: 'job', queue: 'default', user: 'ada', state: 'succeeded', spec, ...facts } as Job;
}

/** Gives the test a browser's storage of its own, and returns what is in it. */
export function emptyStorage(): Map<string, string> {
  const stored = new Map<string, string>();
  const value = {
    getItem: (key: string) => stored.get(key) ?? null,
    setItem: (key: string, text: string) => stored.set(key, text)
  };
  Object.defineProperty(globalThis, 'localStorage', { value, configurable: true });
  return stored;
}
