import React, { useLayoutEffect } from 'react';

import { ApiError } from '../api';
import { trans } from '../translation';
import { FieldInput } from './FieldInput';
import { IField, setAt, textOf, valueOf, Values } from './fields';
import { Form } from './FormDialog';

const FLAG = /(\badd )?--([a-z][a-z-]*)(?: [A-Z]{3,}\b)?/g;

interface IOptions<T> {
  fields: IField[];
  /** What the fields start with. */
  values?: object;
  intro?: string;
  /** Shown while a slow request is under way. */
  patience?: string;
  /** Gets only what was changed, so that nothing else is overwritten, and no masked value is sent back. */
  send: (changes: Values) => Promise<T>;
}

/** A refusal that a form shows beside one field. */
export const mistake = (path: string, message: string): ApiError =>
  new ApiError(message, 'invalid', { [path]: message });

/** A form that is drawn from a list of fields. The list may change between two tries. */
export class FieldsForm<T> extends Form<T> {
  private readonly _typed = new Map<IField, string>();
  private _sending = false;

  constructor(private readonly _options: IOptions<T>) {
    super();
  }

  async submit(): Promise<void> {
    this._sending = true;
    this.error = null;
    this.update();
    await super.submit();
    this._sending = false;
    this.update();
  }

  protected send(): Promise<T> {
    const { fields, values = {}, send } = this._options;
    const changes: Values = {};
    for (const field of fields) {
      const text = this._typed.get(field);
      if (text !== undefined && text !== textOf(field, values)) {
        setAt(changes, field.path, valueOf(field, text));
      }
    }
    return send(changes);
  }

  protected render(): JSX.Element {
    const { fields, values = {}, intro, patience } = this._options;
    const { beside, rest } = placeProblems(this.error, fields);
    const draw = (part?: string): JSX.Element => (
      <div className="jp-deque-Fields">
        {fields
          .filter(field => field.part === part)
          .map(field => (
            <FieldInput
              key={field.path}
              field={field}
              text={textOf(field, values)}
              problem={beside.get(field)}
              onChange={text => this._typed.set(field, text)}
            />
          ))}
      </div>
    );
    return (
      <div className="jp-deque-Form" data-wide={fields.some(field => field.half || field.kind === 'code')}>
        {intro && <p>{intro}</p>}
        {draw()}
        {[...new Set(fields.flatMap(field => field.part ?? []))].map(part => (
          <details key={part}>
            <summary>{part}</summary>
            {draw(part)}
          </details>
        ))}
        {rest && <p role="alert">{rest}</p>}
        {this._sending && patience && <p role="status">{patience}</p>}
        {this.error && <GoToMistake form={this.node} error={this.error} />}
      </div>
    );
  }
}

/** Moves the focus as the mistake is drawn. Any later, it would be taken from someone who has moved on. */
function GoToMistake({ form, error }: { form: HTMLElement; error: ApiError }): null {
  useLayoutEffect(() => {
    const invalid = [...form.querySelectorAll<HTMLElement>('[aria-invalid="true"]')];
    invalid.forEach(control => control.closest('details')?.setAttribute('open', ''));
    invalid[0]?.focus();
    form.querySelector('[role="alert"]')?.scrollIntoView({ block: 'nearest' });
  }, [form, error]);
  return null;
}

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
