import React from 'react';

import { duration, prospects, stateWord } from '../format';
import { useNow, usePageVisible, useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { isActive, Job } from '../types';
import { limitsOf } from './limits';

interface IKernelStatusProps extends IViewProps {
  kernelId: string;
  template: string;
}

export function KernelStatus({ model, commands, kernelId, template }: IKernelStatusProps): JSX.Element {
  // The newest comes first, and a kernel has had one job for each time that it was parked.
  const job = useSnapshot(model).jobs.find(job => job.spec.kernel_id === kernelId);
  const now = useNow(usePageVisible() && job?.state === 'running');
  const [text, tooltip] = describe(job, now);
  return (
    <button
      type="button"
      className="jp-deque-KernelStatus"
      title={tooltip}
      data-urgent={Boolean(job && limitsOf(job).some(limit => limit.warnAt <= now))}
      onClick={() => void commands.execute(job ? CommandIDs.openJob : CommandIDs.showPanel, { id: job?.id })}
    >
      {job && <StateIcon state={job.state} />}
      {template}: {text}
    </button>
  );
}

function describe(job: Job | undefined, now: number): [text: string, tooltip: string] {
  const again = trans.__('Run a cell to queue again.');
  if (!job) {
    return [trans.__('No job'), again];
  }
  const story = [`${trans.__('Job %1', job.id)}: ${stateWord(job.state)}`, job.reason, prospects(job)];
  const countdowns = limitsOf(job).map(({ kind, at }) =>
    kind === 'time'
      ? trans.__('%1 left', duration(at - now))
      : trans.__('culled in %1 if idle', duration(at - now))
  );
  const isParked = !isActive(job) && job.started_at && job.state !== 'failed';
  return [
    isParked ? trans.__('Parked') : countdowns.join(' · ') || stateWord(job.state),
    [...story, !isActive(job) && again].filter(Boolean).join('\n')
  ];
}
