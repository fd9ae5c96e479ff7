import React from 'react';

import { Table } from '../parts/Table';
import { FIELDS } from '../run/fields';
import { trans } from '../translation';
import type { Job } from '../types';

/** Each field that is set, by the path that a job file gives it. */
function rowsOf(path: string, value: unknown): [string, string][] {
  if (Array.isArray(value)) {
    return value.length ? [[path, JSON.stringify(value)]] : [];
  }
  if (value && typeof value === 'object') {
    return Object.entries(value).flatMap(([key, inner]) => rowsOf(path ? `${path}.${key}` : key, inner));
  }
  const isUsers = FIELDS.some(field => field.kind === 'pairs' && path.startsWith(`${field.path}.`));
  return value || isUsers ? [[path, typeof value === 'string' ? value : JSON.stringify(value)]] : [];
}

export function Settings({ job }: { job: Job }): JSX.Element {
  return (
    <Table
      label={trans.__('Settings')}
      items={rowsOf('', { ...job.spec, commit: job.commit, output: job.output })}
      keyOf={([path]) => path}
      empty=""
      columns={[
        [trans.__('Field'), ([path]) => path],
        [trans.__('Value'), ([, value]) => <code>{value}</code>, 'sentence']
      ]}
    />
  );
}
