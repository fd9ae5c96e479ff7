import React, { useCallback } from 'react';

import type { Api } from '../api';
import { metricValue, size } from '../format';
import { Chart, IPoint } from '../parts/Chart';
import { useNow } from '../parts/hooks';
import { Pending } from '../parts/notices';
import { useAnswer } from '../parts/useAnswer';
import { trans } from '../translation';
import { isActive, Job, JobCharts, totalGpus } from '../types';

/** No event tells of a new sample. */
const READ_EVERY_MS = 3000;
const MAX_METRICS = 24;

export function Charts({ api, job, live }: { api: Api; job: Job; live: boolean }): JSX.Element {
  const ask = useCallback(() => api.charts(job.id), [api, job.id]);
  const { answer, problem } = useAnswer(
    live ? ask : null,
    `${useNow(live && isActive(job), READ_EVERY_MS)} ${job.state}`
  );
  if (!answer) {
    return <Pending problem={problem} />;
  }
  const { use, metrics } = answer;
  const used = (figure: Exclude<keyof JobCharts['use'][number], 'time'>): IPoint[] =>
    use.map(point => ({ time: Date.parse(point.time), value: point[figure] }));
  const reported = (name: string): IPoint[] =>
    metrics
      .filter(({ values }) => name in values)
      .map(({ time, values }) => ({ time: Date.parse(time), value: values[name] ?? null }));
  const names = [...new Set(metrics.flatMap(point => Object.keys(point.values)))].slice(0, MAX_METRICS);
  const cores = job.spec.resources.cpus * job.spec.distributed.nodes;
  return (
    <>
      <div className="jp-deque-Charts">
        {names.map(name => (
          <Chart
            key={name}
            label={name}
            points={reported(name)}
            write={value => metricValue(value, 4)}
            range={[]}
          />
        ))}
        {use.length > 0 && (
          <>
            {totalGpus(job) > 0 && <Chart label={trans.__('GPU use')} points={used('gpu_percent')} />}
            {use.some(point => point.gpu_memory_bytes) && (
              <Chart
                label={trans.__('GPU memory')}
                points={used('gpu_memory_bytes')}
                write={size}
                range={[0]}
              />
            )}
            <Chart
              label={trans.__('CPU cores')}
              points={used('cpus')}
              write={value => value.toFixed(2)}
              range={[0, cores]}
            />
            <Chart label={trans.__('Memory')} points={used('memory_bytes')} write={size} range={[0]} />
          </>
        )}
      </div>
      {!use.length && (
        <p className="jp-deque-Hint">{trans.__('Use is charted once a job has run for some seconds.')}</p>
      )}
      {!names.length && (
        <p className="jp-deque-Hint">
          {trans.__('To chart a metric, report it: jupyter_deque.report(loss=0.31)')}
        </p>
      )}
    </>
  );
}
