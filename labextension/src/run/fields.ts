/** The job form's fields. Each is declared on the spec, in Python, and `make types` writes their table. */
import { DECLARED } from '../generated/fields';

export type Path = (typeof DECLARED)[number]['path'];

/** Most of these are described by `Control`, in `model/declaration.py`. */
export interface IJobField {
  path: Path;
  kind: 'text' | 'list' | 'lines' | 'pairs' | 'check' | 'switch';
  label: string;
  hint: string;
  placeholder: string;
  choices: readonly (readonly [string, string])[];
  initial: string;
  folded: boolean;
  half: boolean;
  remembered: boolean;
  copied: boolean;
  previewed: boolean;
  secret: boolean;
  /** The spec's own, which is what undoes the field in a rerun. */
  default: unknown;
  /** Its flag in the CLI. */
  option?: string;
  /** The flag takes a list with commas between. Otherwise it is repeated for each item. */
  commas?: boolean;
}

export const FIELDS: readonly IJobField[] = DECLARED;
