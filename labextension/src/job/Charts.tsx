import React, { useCallback } from 'react';

import type { Api } from '../api';
import { TimeChart } from '../charts/TimeChart';
import { CurveCharts } from '../compare/CurveCharts';
import { size } from '../format';
import { useNow } from '../parts/hooks';
import { Pending } from '../parts/notices';
import { useAnswer } from '../parts/useAnswer';
import { trans } from '../translation';
import { isActive, Job, totalGpus } from '../types';

/** No event tells of a new sample. */
const READ_EVERY_MS = 3000;

interface IChartsProps {
  api: Api;
  job: Job;
  live: boolean;
}

export function Charts({ api, job, live }: IChartsProps): JSX.Element {
  return (
    <>
      <CurveCharts jobs={[job]} metric={job.spec.metric} {...{ api, live }} />
      <UseCharts {...{ api, job, live }} />
    </>
  );
}

function UseCharts({ api, job, live }: IChartsProps): JSX.Element {
  const ask = useCallback(() => api.charts(job.id), [api, job.id]);
  const { answer, problem } = useAnswer(
    live ? ask : null,
    `${useNow(live && isActive(job), READ_EVERY_MS)} ${job.state}`
  );
  if (!answer) {
    return <Pending problem={problem} />;
  }
  const samples = answer.use;
  if (!samples.length) {
    return <p className="jp-deque-Hint">{trans.__('Use is charted once a job has run for some seconds.')}</p>;
  }
  const bytes = { samples, write: size, range: [0] };
  return (
    <div className="jp-deque-Charts">
      {totalGpus(job) > 0 && (
        <TimeChart label={trans.__('GPU use')} samples={samples} read={use => use.gpu_percent} />
      )}
      {samples.some(use => use.gpu_memory_bytes) && (
        <TimeChart label={trans.__('GPU memory')} read={use => use.gpu_memory_bytes} {...bytes} />
      )}
      <TimeChart
        label={trans.__('CPU cores')}
        samples={samples}
        read={use => use.cpus}
        write={value => value.toFixed(2)}
        range={[0, job.spec.resources.cpus * job.spec.distributed.nodes]}
      />
      <TimeChart label={trans.__('Memory')} read={use => use.memory_bytes} {...bytes} />
    </div>
  );
}
