import React, { useCallback, useState } from 'react';

import { duration } from '../format';
import { useNow } from '../parts/hooks';
import { Pending } from '../parts/notices';
import type { IPageProps } from '../parts/props';
import { Table } from '../parts/Table';
import { useAnswer } from '../parts/useAnswer';
import { trans } from '../translation';
import type { Usage } from '../types';
import { UsageChart } from './UsageChart';

const READ_EVERY_MS = 30_000;

const busyOf = ({ gpu_hours_used: used, gpu_hours_measured: measured }: Usage): string =>
  used === null || !measured ? trans.__('Unknown') : `${Math.round((100 * used) / measured)}%`;

export function UsageTable({ model, live }: IPageProps): JSX.Element {
  const [since, setSince] = useState('7d');
  const ask = useCallback(
    () => Promise.all([model.api.usage(since), model.api.usageTimeline(since)]),
    [model, since]
  );
  const { answer, problem } = useAnswer(live ? ask : null, useNow(live, READ_EVERY_MS));
  const rows = [...(answer?.[0] ?? [])].sort((a, b) => b.gpu_hours - a.gpu_hours);
  const held = ({ gpu_hours }: Usage): JSX.Element => (
    <span className="jp-deque-Share">
      <span>{gpu_hours.toFixed(gpu_hours < 10 ? 2 : 0)}</span>
      <i style={{ width: `${(80 * gpu_hours) / (rows[0]!.gpu_hours || 1)}%` }} />
    </span>
  );
  const costs: [string, (row: Usage) => string][] = rows.some(row => row.cost)
    ? [[trans.__('Cost'), row => row.cost.toFixed(2)]]
    : [];
  return (
    <>
      <label className="jp-deque-Ranking">
        {trans.__('Period')}
        <select value={since} onChange={event => setSince(event.target.value)}>
          <option value="1h">{trans.__('Last hour')}</option>
          <option value="1d">{trans.__('Last 24 hours')}</option>
          <option value="7d">{trans.__('Last 7 days')}</option>
          <option value="30d">{trans.__('Last 30 days')}</option>
          <option value="">{trans.__('All time')}</option>
        </select>
      </label>
      {answer && <UsageChart timeline={answer[1]} />}
      {answer ? (
        <Table
          label={trans.__('Usage by user')}
          items={rows}
          keyOf={row => row.user ?? ''}
          empty={trans.__('No job ran in this period.')}
          columns={[
            [trans.__('User'), row => row.user],
            [trans.__('GPU-hours held'), held, 'sentence'],
            [trans.__('GPUs busy'), busyOf],
            ...costs,
            [trans.__('Jobs'), row => row.jobs],
            [trans.__('Mean wait'), row => duration(row.mean_wait_s * 1000), 'extra'],
            [trans.__('Longest wait'), row => duration(row.longest_wait_s * 1000), 'extra']
          ]}
        />
      ) : (
        <Pending problem={problem} />
      )}
    </>
  );
}
