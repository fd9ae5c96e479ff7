import React from 'react';

import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import type { Job } from '../types';

export function JobLink({ commands, job }: Pick<IViewProps, 'commands'> & { job: Job }): JSX.Element {
  return (
    <button
      type="button"
      className="jp-deque-Link"
      title={job.name}
      onClick={() => void commands.execute(CommandIDs.openJob, { id: job.id })}
    >
      {job.id} {job.name}
    </button>
  );
}
