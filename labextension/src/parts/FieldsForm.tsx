import React, { useLayoutEffect } from 'react';

import type { ApiError } from '../api';
import { FieldInput } from './FieldInput';
import { IField, setAt, textOf, valueOf, Values } from './fields';
import { Form } from './FormDialog';
import { placeProblems } from './problems';

interface IOptions<T> {
  fields: IField[];
  /** What the fields start with. */
  values?: object;
  intro?: string;
  /** The part that starts open. */
  unfolded?: string;
  /** Shown while a slow request is under way. */
  patience?: string;
  /** Gets only what was changed, so that nothing else is overwritten, and no masked value is sent back. */
  send: (changes: Values) => Promise<T>;
}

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
    const { fields, values = {}, intro, patience, unfolded } = this._options;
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
          <details key={part} open={part === unfolded}>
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
export function GoToMistake({ form, error }: { form: HTMLElement; error: ApiError }): null {
  useLayoutEffect(() => {
    const invalid = [...form.querySelectorAll<HTMLElement>('[aria-invalid="true"]')];
    invalid.forEach(control => control.closest('details')?.setAttribute('open', ''));
    invalid[0]?.focus();
    const alert = form.querySelector('[role="alert"]');
    (alert?.closest('.jp-deque-Field') ?? alert)?.scrollIntoView({ block: 'nearest' });
  }, [form, error]);
  return null;
}
