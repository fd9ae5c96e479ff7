import React, { useCallback, useEffect, useState } from 'react';

import { isNotFound, messageOf } from '../api';
import { gpusIdle, metricValue, stateWord, reasonOf } from '../format';
import { goOnElsewhere, waitsForItsTurn } from '../interactive/loans';
import { hasParked } from '../interactive/parked';
import { FactList } from '../parts/FactList';
import { useLive, useSnapshot } from '../parts/hooks';
import { LogSearchLink } from '../parts/LogSearchLink';
import { ConnectionNotice, Notice, PendingTab } from '../parts/notices';
import type { ITabViewProps, IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { useAnswer } from '../parts/useAnswer';
import { Views } from '../parts/Views';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isActive, isManageable, isReadable, Job } from '../types';
import { Attempts } from './Attempts';
import { Charts } from './Charts';
import { Facts } from './Facts';
import { JobActions } from './JobActions';
import { LogPane } from './LogPane';
import { Outputs, useOutputs } from './Outputs';
import { Record } from './Record';
import { Settings } from './Settings';

export function JobView({ model, commands, id, shown, onName }: ITabViewProps): JSX.Element {
  const live = useLive(model, shown);
  const { job, problem } = useJob(model, id, live);
  const name = job?.name;
  useEffect(() => (name === undefined ? undefined : onName(name)), [name, onName]);

  if (!job) {
    return <PendingTab model={model} problem={problem} />;
  }
  return <JobDetails {...{ model, commands, job, live }} />;
}

function JobDetails({ model, commands, job, live }: IViewProps & { job: Job; live: boolean }): JSX.Element {
  const { gpus, jobs, status } = useSnapshot(model);
  const { api } = model;
  const { id } = job;
  const files = useOutputs(api, job, live);
  const manageable = isManageable(job, status);
  const metrics = Object.entries(job.metrics);
  const { kind } = job.spec;
  const collectable =
    manageable && (kind === 'cell' || (kind === 'kernel' && !isActive(job) && hasParked(job, files)));
  return (
    <section className="jp-deque-Job" aria-label={trans.__('Job %1', id)}>
      <ConnectionNotice model={model} />
      <header>
        <h2 title={job.name}>{job.name}</h2>
        <span className="jp-deque-State" role="status">
          <StateIcon state={job.state} />
          {job.stopped_early ? trans.__('Stopped early') : stateWord(job.state)}
        </span>
        <LogSearchLink url={job.logs_url} />
        <JobActions {...{ model, commands, job, files, live }} />
      </header>
      {job.reason && <p className="jp-deque-Job-reason">{reasonOf(job)}</p>}
      {kind === 'kernel' && manageable && waitsForItsTurn(job) && (
        <p className="jp-deque-Job-reason">{goOnElsewhere()}</p>
      )}
      {kind === 'editor' && manageable && job.state === 'running' && !job.is_ready && (
        <p className="jp-deque-Job-reason">{trans.__('VS Code is starting.')}</p>
      )}
      {collectable && (
        <p className="jp-deque-Job-reason">
          {trans.__('To take its variables into a notebook, run:')} <code>%deque collect {id}</code>
        </p>
      )}
      {job.warnings.map(warning => (
        <Notice key={warning}>{warning}</Notice>
      ))}
      {job.gpus_idle_since && (
        <Notice>
          {gpusIdle(job, Date.now())}{' '}
          {trans.__('If the job is stuck, cancel it. If it needs no GPU, rerun it without one.')}
        </Notice>
      )}
      <Facts {...{ job, jobs, gpus, live }} />
      <Attempts job={job} live={live} />
      {metrics.length > 0 && <h3>{trans.__('Metrics')}</h3>}
      {metrics.length > 0 && <FactList facts={metrics.map(([name, value]) => [name, metricValue(value)])} />}
      {isReadable(job) ? (
        <>
          <Outputs model={model} commands={commands} job={job} files={files} />
          <Views
            label={trans.__('Details')}
            views={[
              [trans.__('Log'), <LogPane {...{ api, job, live }} />],
              [trans.__('Charts'), <Charts {...{ api, job, live }} />],
              [trans.__('Record'), <Record {...{ api, job, live }} />],
              [trans.__('Settings'), <Settings job={job} />]
            ]}
          />
        </>
      ) : (
        <p className="jp-deque-Hint">
          {trans.__(
            'Only %1 and admins can see the log and outputs of this job, unless it is shared.',
            job.user
          )}
        </p>
      )}
    </section>
  );
}

/** The job from the model's list. An old one, which the list leaves out, is read alone. */
export function useJob(model: IDequeModel, id: number, live: boolean): { job?: Job; problem?: string } {
  const { jobs } = useSnapshot(model);
  const listed = jobs.find(job => job.id === id);
  const [known, setKnown] = useState<{ job?: Job; problem?: string }>({});
  const read = useCallback(
    () =>
      model.api.job(id).then(
        job => setKnown({ job }),
        error =>
          setKnown(({ job }) => ({ job: isNotFound(error) ? undefined : job, problem: messageOf(error) }))
      ),
    [model, id]
  );
  useAnswer(live && !listed ? read : null, jobs);
  useEffect(() => listed && setKnown({ job: listed }), [listed]);
  return listed ? { job: listed } : known;
}
