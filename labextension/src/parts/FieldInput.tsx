import React, { useId } from 'react';

import type { IField } from './fields';
import { FileText } from './FileText';

interface IFieldInputProps {
  field: IField;
  text: string;
  /** It follows `text`. Otherwise it only starts with it. */
  controlled?: boolean;
  problem?: string;
  onChange: (text: string) => void;
}

export function FieldInput({ field, text, controlled, problem, onChange }: IFieldInputProps): JSX.Element {
  const { label, kind, choices, hint, placeholder, suggestions, half } = field;
  const id = useId();
  const common = { id, 'aria-invalid': Boolean(problem), 'aria-describedby': `${id}note` };
  const typed = {
    ...common,
    [controlled ? 'value' : 'defaultValue']: text,
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value)
  };
  let control: JSX.Element;
  if (kind === 'check') {
    control = (
      <input
        {...common}
        type="checkbox"
        {...{ [controlled ? 'checked' : 'defaultChecked']: Boolean(text) }}
        onChange={({ target }) => onChange(target.checked ? 'true' : '')}
      />
    );
  } else if (kind === 'file') {
    control = <FileText {...common} onText={onChange} />;
  } else if (choices) {
    control = (
      <select {...typed}>
        {choices.map(([value, words]) => (
          <option key={value} value={value}>
            {words}
          </option>
        ))}
      </select>
    );
  } else if (kind === 'code' || kind === 'lines' || kind === 'pairs') {
    control = (
      <textarea
        {...typed}
        placeholder={placeholder}
        rows={field.rows ?? (kind === 'code' ? 12 : 2)}
        wrap="off"
        spellCheck={false}
      />
    );
  } else {
    control = (
      <input
        {...typed}
        type={kind === 'password' ? kind : 'text'}
        placeholder={placeholder}
        list={suggestions && `${id}list`}
        autoComplete="off"
        spellCheck={false}
      />
    );
  }
  return (
    <div className={kind === 'check' ? 'jp-deque-Tick' : 'jp-deque-Field'} data-half={half}>
      <label htmlFor={id}>{label}</label>
      {control}
      {suggestions && (
        <datalist id={`${id}list`}>
          {suggestions.map(value => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
      {problem ? (
        <p id={`${id}note`} role="alert">
          {problem}
        </p>
      ) : (
        hint && <small id={`${id}note`}>{hint}</small>
      )}
    </div>
  );
}
