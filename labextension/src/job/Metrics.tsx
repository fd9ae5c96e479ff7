import React from 'react';

import { metricValue } from '../format';
import { trans } from '../translation';
import type { Job } from '../types';

export function Metrics({ job }: { job: Job }): JSX.Element | null {
  const metrics = Object.entries(job.metrics);
  return metrics.length ? (
    <>
      <h3>{trans.__('Metrics')}</h3>
      <dl className="jp-deque-Facts">
        {metrics.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{metricValue(value)}</dd>
          </div>
        ))}
      </dl>
    </>
  ) : null;
}
