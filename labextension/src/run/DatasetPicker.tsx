import React from 'react';

import { size } from '../format';
import { FieldInput } from '../parts/FieldInput';
import { itemsOf } from '../parts/fields';
import { useSnapshot } from '../parts/hooks';
import { useList } from '../parts/useAnswer';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';

interface IDatasetPickerProps {
  model: IDequeModel;
  /** The form's inputs, one a line. */
  text: string;
  onChange: (text: string) => void;
}

/** Adds a data set to the inputs, in place of another version of it. */
export function DatasetPicker({ model, text, onChange }: IDatasetPickerProps): JSX.Element | null {
  const { answer = [] } = useList(model, 'datasets', useSnapshot(model).connection === 'connected');
  const choices = answer.map(({ name, version }): [string, string] => [
    name,
    trans.__('%1 · version %2 · %3', name, version.number, size(version.size_bytes))
  ]);
  const add = (name: string): void => {
    const others = itemsOf(text, '\n').filter(line => line.replace(/@\w+$/, '') !== name);
    onChange([...others, `${name}@latest`].join('\n'));
  };
  const field = {
    path: 'dataset',
    label: trans.__('Add a data set'),
    half: true,
    choices: [['', trans.__('Choose…')] as [string, string], ...choices]
  };
  return choices.length ? <FieldInput field={field} text="" controlled onChange={add} /> : null;
}
