import { ApiError } from '../api';
import { trans } from '../translation';
import type { IField } from './fields';

const FLAG = /(\badd )?--([a-z][a-z-]*)(?: [A-Z]{3,}\b)?/g;

/** What adding a flag is in a form. */
function howToGive({ kind, choices, label }: IField): string {
  if (kind === 'check') {
    return trans.__('tick “%1”', label);
  }
  return choices ? trans.__('choose under “%1”', label) : trans.__('fill in “%1”', label);
}

/** A refusal names fields by path, or else in its text by the CLI's flags, which are given their labels here. */
export function placeProblems(
  error: ApiError | null,
  fields: IField[]
): { beside: Map<IField, string>; rest: string } {
  const beside = new Map<IField, string>();
  const rest: string[] = [];
  const problems = Object.entries(error?.fields ?? {});
  for (const [path, given] of error && !problems.length ? [['', error.message] as const] : problems) {
    let field = fields.find(field => `${path}.`.startsWith(`${field.path}.`));
    const inner = field ? path.slice(field.path.length + 1) : path;
    const message = given.replace(FLAG, (whole, add: string | undefined, flag: string) => {
      const named = fields.find(field => (field.flag ?? field.path.replaceAll('_', '-')) === flag);
      field ??= named;
      return named ? (add ? howToGive(named) : trans.__('“%1”', named.label)) : whole;
    });
    const subject = inner.replace(/^\d+\.?/, ''); // an item's number
    const sentence = subject
      ? `${subject}: ${message}`
      : message.replace(/^this|^a /, start => start[0]!.toUpperCase() + start.slice(1));
    if (field) {
      beside.set(field, [beside.get(field), sentence].filter(Boolean).join('\n'));
    } else {
      rest.push(sentence);
    }
  }
  return { beside, rest: rest.join('\n') };
}

/** What was said of a field no longer holds once it is edited. */
export function unlessEdited(error: ApiError | null, edited: string[]): ApiError | null {
  const problems = Object.entries(error?.fields ?? {});
  const left = problems.filter(([path]) => !edited.some(field => `${path}.`.startsWith(`${field}.`)));
  if (!error || left.length === problems.length) {
    return error;
  }
  return left.length ? new ApiError(error.message, error.code, Object.fromEntries(left)) : null;
}
