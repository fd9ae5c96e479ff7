import React from 'react';

import { ViewerButtons } from '../frames/ViewerButtons';
import { ActionButton } from '../parts/ActionButton';
import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { serviceOfSet } from '../service/words';
import { ShareButton } from '../share/ShareButton';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { hasEditor, isActive, isInteractive, isManageable, isReadable, Job, OutputFile } from '../types';

/** The buttons that the job's state and the user's rights allow. */
export function JobActions({
  model,
  commands,
  job,
  files,
  live
}: IViewProps & { job: Job; files: OutputFile[]; live: boolean }): JSX.Element {
  const { queues, services, status } = useSnapshot(model);
  const manageable = isManageable(job, status);
  const waiting = manageable && job.state === 'pending';
  const repeatable = manageable && job.spec.kind === 'batch';
  const sleeper = manageable && isInteractive(job);
  const enterable =
    job.state === 'running' && job.user === status?.user && commands.hasCommand('terminal:create-new');
  const isReplica = job.spec.kind === 'service';
  const service = serviceOfSet(services, job.sweep);
  const button = (command: string, label: string, args: object = { id: job.id }): JSX.Element => (
    <ActionButton action={() => commands.execute(command, { ...args })}>{label}</ActionButton>
  );
  return (
    <div className="jp-deque-Links">
      {job.flow && button(CommandIDs.openFlow, trans.__('Show flow'), { id: job.flow })}
      {service &&
        button(CommandIDs.openService, trans.__('Show service'), { name: `${service.user}/${service.name}` })}
      {job.driver && button(CommandIDs.openJob, trans.__('Show driver'), { id: job.driver })}
      {job.executors && button(CommandIDs.openSweep, trans.__('Show executors'), { id: job.executors })}
      {job.sweep &&
        !isReplica &&
        !job.driver &&
        button(CommandIDs.openSweep, trans.__('Show sweep'), { id: job.sweep })}
      <ViewerButtons
        {...{ model, commands }}
        jobs={[job]}
        ids={String(job.id)}
        also={files.some(file => file.path.includes('tfevents')) && 'tensorboard'}
      />
      {job.dashboard && isReadable(job) && button(CommandIDs.openDashboard, job.dashboard)}
      {hasEditor(job, status) && button(CommandIDs.openEditor, trans.__('Open VS Code'))}
      {model.api.labUrl(job) && button(CommandIDs.openLab, trans.__('Open JupyterLab'))}
      {enterable && button(CommandIDs.openTerminal, trans.__('Open terminal'))}
      {waiting &&
        (job.held
          ? (!job.held_by || status?.admin) && button(CommandIDs.releaseJob, trans.__('Release'))
          : button(CommandIDs.holdJob, trans.__('Hold')))}
      {waiting &&
        queues.some(queue => queue.name !== job.queue) &&
        button(CommandIDs.moveJob, trans.__('Move to queue'))}
      {sleeper &&
        job.state === 'running' &&
        job.can_suspend &&
        button(CommandIDs.suspendJob, trans.__('Suspend'))}
      {sleeper && job.suspended?.is_waiting === false && button(CommandIDs.resumeJob, trans.__('Resume'))}
      {manageable &&
        isActive(job) &&
        job.state !== 'stopping' &&
        button(CommandIDs.extendJob, trans.__('Extend'))}
      {manageable &&
        job.state === 'running' &&
        job.spec.kind === 'batch' &&
        button(CommandIDs.requeueJob, trans.__('Requeue'))}
      {manageable && isActive(job) && button(CommandIDs.cancelJob, trans.__('Cancel'))}
      {repeatable && button(CommandIDs.rerunJob, trans.__('Rerun'))}
      {repeatable && !job.spec.source.live && button(CommandIDs.rerunJobExactly, trans.__('Rerun exactly'))}
      {repeatable && button(CommandIDs.editJob, trans.__('Edit and rerun'))}
      {isReadable(job) && job.spec.kind === 'batch' && button(CommandIDs.compareJobs, trans.__('Compare'))}
      {manageable && <ShareButton id={String(job.id)} {...{ model, commands, live }} />}
      {manageable && !isActive(job) && button(CommandIDs.deleteJob, trans.__('Delete'))}
    </div>
  );
}
