import { mistake } from '../api';
import { trans } from '../translation';

/** A form is a list of these. */
export interface IField {
  /** Its dotted path in the request, which is also how a refusal names it. */
  path: string;
  label: string;
  /** `list` has commas between its items, `lines` one a line, and `pairs` one KEY=VALUE a line. A `file` can be uploaded. */
  kind?: 'text' | 'password' | 'check' | 'code' | 'file' | 'list' | 'lines' | 'pairs';
  /** Values and their labels, for a menu. */
  choices?: [string, string][];
  /** Offered while typing. */
  suggestions?: string[];
  hint?: string;
  placeholder?: string;
  /** What is sent when a text is left empty. Unset: null. */
  empty?: unknown;
  /** Of `pairs`: a line may be a key alone. */
  loneKeys?: boolean;
  /** Writes an item of `lines`. */
  writeLine?: (item: never) => string;
  /** Of `code`, where that isn't the usual number. */
  rows?: number;
  /** It shares a row with its neighbour. */
  half?: boolean;
  /** The title of the folded part that it is in. */
  part?: string;
}

export type Values = Record<string, unknown>;

/** What the field shows of a value. A ticked box is any text but the empty one. */
export function textOf({ path, kind, writeLine = String }: IField, values: object): string {
  const value = valueAt(values, path);
  if (Array.isArray(value)) {
    return (value as never[]).map(item => writeLine(item)).join(kind === 'list' ? ', ' : '\n');
  }
  if (value && typeof value === 'object') {
    return pairsOf(value as Record<string, string>).join('\n');
  }
  return typeof value === 'string' || typeof value === 'number' || value === true ? String(value) : '';
}

export function valueOf({ path, kind, loneKeys, empty = null }: IField, text: string): unknown {
  const items = itemsOf(text, kind === 'list' ? ',' : '\n');
  switch (kind) {
    case 'check':
      return Boolean(text);
    case 'code':
      return text;
    case 'file':
    case 'password':
      return text || empty;
    case 'list':
    case 'lines':
      return items.length ? items : empty;
    case 'pairs':
      if (!loneKeys && items.some(item => !item.includes('='))) {
        throw mistake(path, trans.__('Each line needs a "=" between a name and its value.'));
      }
      return items.length ? Object.fromEntries(items.map(pairOf)) : empty;
    default:
      return text.trim() || empty;
  }
}

export const itemsOf = (text: string, separator: string): string[] =>
  text
    .split(separator)
    .map(item => item.trim())
    .filter(Boolean);

export const valueAt = (values: object, path: string): unknown =>
  path.split('.').reduce<unknown>((part, key) => (part as Values | null)?.[key], values);

export function setAt(values: Values, path: string, value: unknown): void {
  const keys = path.split('.');
  const last = keys.pop()!;
  keys.reduce((part, key) => (part[key] ??= {}) as Values, values)[last] = value;
}

export const pairsOf = (map: Record<string, string>): string[] =>
  Object.entries(map).map(pair => pair.join('='));

function pairOf(line: string): [string, string] {
  const [key = '', ...value] = line.split('=');
  return [key.trim(), value.join('=').trim()];
}
