import React from 'react';

import type { ApiError } from '../api';
import { FieldInput } from '../parts/FieldInput';
import { trans } from '../translation';
import { timingFields } from './words';

/** What the form of a job asks besides, for a new schedule. */
export type Timing = Record<'name' | 'cron' | 'timezone' | 'overlap', string>;

export const firstTiming = (old?: Timing): Timing => ({
  name: old?.name ?? '',
  cron: old?.cron ?? '0 2 * * *',
  timezone: old?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  overlap: old?.overlap ?? 'wait'
});

/** A refusal is of the timing or of the job, never of both. */
export const isOfTiming = (error: ApiError | null): boolean =>
  Object.keys(error?.fields ?? {}).some(path => path in firstTiming());

interface ITimingProps {
  timing: Timing;
  error: ApiError | null;
  onChange: (timing: Timing) => void;
}

export function TimingFields({ timing, error, onChange }: ITimingProps): JSX.Element {
  const fields = [
    { path: 'name', label: trans.__('Schedule'), placeholder: 'nightly', half: true },
    ...timingFields()
  ];
  return (
    <div className="jp-deque-Fields">
      {fields.map(field => (
        <FieldInput
          key={field.path}
          field={field}
          controlled
          text={timing[field.path as keyof Timing]}
          problem={error?.fields[field.path]}
          onChange={text => onChange({ ...timing, [field.path]: text })}
        />
      ))}
    </div>
  );
}
