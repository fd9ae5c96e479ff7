import React from 'react';

import { Form } from '../parts/FormDialog';
import type { Job } from '../types';

interface IChange {
  label: string;
  hint: string;
  /** Without these, the value is typed. */
  choices?: string[];
  send: (value: string) => Promise<Job>;
}

/** Asks for the one value that a change to a job needs. */
export class ChangeForm extends Form<Job> {
  private _value: string;

  constructor(private readonly _change: IChange) {
    super();
    this._value = _change.choices?.[0] ?? '';
  }

  protected send(): Promise<Job> {
    return this._change.send(this._value.trim());
  }

  protected render(): JSX.Element {
    const { label, hint, choices } = this._change;
    const problem = this.error && (Object.values(this.error.fields).join(' ') || this.error.message);
    const id = 'jp-deque-change';
    const props = {
      id,
      'aria-invalid': Boolean(problem),
      'aria-describedby': `${id}-note`,
      onChange: (event: React.ChangeEvent<HTMLInputElement | HTMLSelectElement>) =>
        (this._value = event.target.value)
    };
    return (
      <div className="jp-deque-Form">
        <div className="jp-deque-Field">
          <label htmlFor={id}>{label}</label>
          {choices ? (
            <select {...props}>
              {choices.map(choice => (
                <option key={choice}>{choice}</option>
              ))}
            </select>
          ) : (
            <input {...props} />
          )}
          <small id={`${id}-note`} role={problem ? 'alert' : undefined}>
            {problem ?? hint}
          </small>
        </div>
      </div>
    );
  }
}
