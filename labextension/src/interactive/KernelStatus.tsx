import React, { useCallback } from 'react';

import { useNow, usePageVisible, useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs, IDequeModel } from '../tokens';
import { isActive, Job } from '../types';
import { limitsOf } from './limits';
import { hasParked } from './parked';
import { statusText, statusTooltip } from './statusWords';

interface IKernelStatusProps extends IViewProps {
  kernelId: string;
  template: string;
}

export function KernelStatus({ model, commands, kernelId, template }: IKernelStatusProps): JSX.Element {
  const { jobs } = useSnapshot(model);
  // The newest comes first, and a kernel has had one job for each time that it was parked.
  const job = jobs.find(job => job.spec.kernel_id === kernelId);
  const limits = job ? limitsOf(job) : [];
  const now = useNow(usePageVisible() && limits.length > 0);
  const facts = { job, jobs, now, isParked: useIsParked(model, job) };
  return (
    <button
      type="button"
      className="jp-deque-KernelStatus"
      title={statusTooltip(facts)}
      data-urgent={limits.some(limit => limit.warnAt <= now)}
      onClick={() => void commands.execute(job ? CommandIDs.openJob : CommandIDs.showPanel, { id: job?.id })}
    >
      {job && <StateIcon state={job.state} />}
      {template}: {statusText(facts)}
    </button>
  );
}

function useIsParked(model: IDequeModel, job: Job | undefined): boolean {
  const ended = job && !isActive(job) ? job.id : 0;
  const ask = useCallback(async () => ({ id: ended, files: await model.api.outputs(ended) }), [model, ended]);
  const { answer } = useAnswer(ended ? ask : null, useSnapshot(model).connection);
  return Boolean(job && answer?.id === ended && hasParked(job, answer.files));
}
