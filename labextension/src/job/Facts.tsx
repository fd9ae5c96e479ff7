import React from 'react';

import { fromRoot } from '../documents';
import { duration, moment, runTime } from '../format';
import { writeMount } from '../mounts';
import { FactList } from '../parts/FactList';
import { useNow } from '../parts/hooks';
import { written } from '../run/values';
import { quoted } from '../run/words';
import type { ISnapshot } from '../tokens';
import { trans } from '../translation';
import { isActive, Job, totalGpus } from '../types';
import { Fact, suspensionFacts } from './suspensionFacts';

interface IFactsProps extends Pick<ISnapshot, 'gpus' | 'jobs'> {
  job: Job;
  live: boolean;
}

export function Facts({ job, jobs, gpus, live }: IFactsProps): JSX.Element {
  const now = useNow(live && isActive(job));
  const tasks = job.state === 'pending' ? [] : (job.attempts.at(-1)?.tasks ?? []);
  const { suspended } = job;
  const hasLeftItsGpus = suspended && !suspended.lends_until && !suspended.is_bound;
  const held = (hasLeftItsGpus ? [] : tasks).flatMap(task =>
    task.gpus.map((index, place) => {
      const gpu = gpus.find(gpu => gpu.node === task.node && gpu.id === task.gpu_ids[place]);
      const model = gpu?.pretend ? trans.__('pretend') : gpu?.model;
      return model ? `#${index} (${model})` : `#${index}`;
    })
  );
  const { command, file, args, parameters, environment, source, bind_mounts } = job.spec;
  const { nodes, framework } = job.spec.distributed;
  const { requirements } = environment;
  const repository = source.git && [source.git, source.ref].filter(Boolean).join('@');
  const facts: Fact[] = [
    [trans.__('Queue'), job.queue],
    [trans.__('Template'), job.template],
    [trans.__('GPUs'), nodes > 1 && totalGpus(job) ? trans.__('%1 in all', totalGpus(job)) : held.join(', ')],
    [trans.__('GPU use'), typeof job.gpu_percent === 'number' ? `${Math.round(job.gpu_percent)}%` : null],
    nodes > 1 ? [trans.__('Nodes'), String(nodes)] : [trans.__('Node'), tasks[0]?.node],
    [trans.__('Framework'), framework],
    [trans.__('Submitted'), moment(job.submitted_at)],
    [trans.__('Place'), job.place?.toString()],
    [
      suspended ? trans.__('Goes on by') : trans.__('Starts by'),
      job.estimated_start && moment(job.estimated_start)
    ],
    // Only a batch job is sure to have run for all of that time.
    [job.spec.kind === 'batch' ? trans.__('Run time') : trans.__('Since start'), runTime(job, now)],
    job.deadline
      ? [trans.__('Time left'), duration(Date.parse(job.deadline) - now)]
      : [trans.__('Time limit'), job.spec.time_limit],
    [trans.__('Idle time left'), job.idle_deadline && duration(Date.parse(job.idle_deadline) - now)],
    ...suspensionFacts(job, jobs, now),
    [trans.__('Exit code'), job.exit_code?.toString()],
    [trans.__('Cost'), job.cost?.toFixed(2)],
    [trans.__('Image'), environment.image],
    [trans.__('Environment'), environment.name],
    [trans.__('Requirements'), Array.isArray(requirements) ? requirements.join(', ') : requirements],
    [trans.__('Source'), source.snapshot ? trans.__('Snapshot') : repository],
    [trans.__('Mounts'), bind_mounts.map(writeMount).join(', ')]
  ];
  const assignments = Object.entries(parameters).map(([name, value]) => `${name}=${written(value, true)}`);
  const lineWith = (path: typeof file): string =>
    [Array.isArray(command) ? command.map(quoted) : (command ?? path), args.map(quoted), assignments]
      .flat()
      .join(' ');
  const line = lineWith(file && fromRoot(file));
  return (
    <>
      {line && (
        <code className="jp-deque-Job-command" title={lineWith(file)}>
          {line}
        </code>
      )}
      <FactList facts={facts} />
      {job.progress && job.state !== 'succeeded' && (
        <label className="jp-deque-Progress">
          <progress value={job.progress.done} max={job.progress.total} />
          {job.progress.text}
        </label>
      )}
    </>
  );
}
