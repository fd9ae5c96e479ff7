import React, { useEffect, useState } from 'react';

import { ApiError } from '../api';
import { stateWord } from '../format';
import { ActionButton } from '../parts/ActionButton';
import { ConnectionNotice, Notice } from '../parts/ConnectionNotice';
import { usePageVisible, useSnapshot } from '../parts/hooks';
import type { ITabViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isActive, isManageable, Job } from '../types';
import { Attempts } from './Attempts';
import { Facts } from './Facts';
import { Log } from './Log';
import { Metrics } from './Metrics';
import { Outputs } from './Outputs';

export function JobView({ model, commands, id, shown, onName }: ITabViewProps): JSX.Element {
  const { connection, gpus, queues } = useSnapshot(model);
  const live = usePageVisible() && shown && connection === 'connected';
  const { job, problem } = useJob(model, id, live);
  const name = job?.name;
  useEffect(() => (name === undefined ? undefined : onName(name)), [name, onName]);

  if (!job) {
    return problem ? <Notice>{problem}</Notice> : <ConnectionNotice model={model} />;
  }
  const manageable = isManageable(job);
  const waiting = manageable && job.state === 'pending';
  const movable = waiting && queues.some(queue => queue.name !== job.queue);
  const extendable = manageable && isActive(job) && job.state !== 'stopping';
  const { kind } = job.spec;
  const collectable =
    manageable && (kind === 'cell' || (kind === 'kernel' && job.started_at && !isActive(job)));
  const button = (command: string, label: string): JSX.Element => (
    <ActionButton action={() => commands.execute(command, { id })}>{label}</ActionButton>
  );
  return (
    <section className="jp-deque-Job" aria-label={trans.__('Job %1', id)}>
      <ConnectionNotice model={model} />
      <header>
        <h2 title={job.name}>{job.name}</h2>
        <span className="jp-deque-State" role="status">
          <StateIcon state={job.state} />
          {stateWord(job.state)}
        </span>
        {job.sweep && (
          <ActionButton action={() => commands.execute(CommandIDs.openSweep, { id: job.sweep })}>
            {trans.__('Show sweep')}
          </ActionButton>
        )}
        {model.api.labUrl(job) && button(CommandIDs.openLab, trans.__('Open JupyterLab'))}
        {waiting &&
          (job.held
            ? button(CommandIDs.releaseJob, trans.__('Release'))
            : button(CommandIDs.holdJob, trans.__('Hold')))}
        {movable && button(CommandIDs.moveJob, trans.__('Move to queue'))}
        {extendable && button(CommandIDs.extendJob, trans.__('Extend'))}
        {manageable && isActive(job) && button(CommandIDs.cancelJob, trans.__('Cancel'))}
        {manageable && kind === 'batch' && button(CommandIDs.rerunJob, trans.__('Rerun'))}
      </header>
      {job.reason && <p className="jp-deque-Job-reason">{job.reason}</p>}
      {collectable && (
        <p className="jp-deque-Job-reason">
          {trans.__('To take its variables into a notebook, run:')} <code>%deque collect {id}</code>
        </p>
      )}
      {job.warnings.map(warning => (
        <Notice key={warning}>{warning}</Notice>
      ))}
      <Facts job={job} gpus={gpus} live={live} />
      <Attempts job={job} />
      <Metrics job={job} />
      {manageable ? (
        <>
          <Outputs model={model} commands={commands} job={job} live={live} />
          <Log api={model.api} job={job} live={live} />
        </>
      ) : (
        <p className="jp-deque-Hint">
          {trans.__('Only %1 and admins can see the log and outputs of this job.', job.user)}
        </p>
      )}
    </section>
  );
}

/** The job from the model's list. An old one, which the list leaves out, is read alone. */
function useJob(model: IDequeModel, id: number, live: boolean): { job?: Job; problem?: string } {
  const { jobs } = useSnapshot(model);
  const listed = jobs.find(job => job.id === id);
  const [known, setKnown] = useState<{ job?: Job; problem?: string }>({});
  useEffect(() => {
    let current = true;
    if (listed) {
      setKnown({ job: listed });
    } else if (live) {
      model.api.job(id).then(
        job => current && setKnown({ job }),
        // The connection notice tells of any other failure.
        error =>
          current &&
          error instanceof ApiError &&
          error.code === 'not_found' &&
          setKnown({ problem: error.message })
      );
    }
    return () => {
      current = false;
    };
  }, [model, id, live, jobs, listed]);
  return listed ? { job: listed } : known;
}
