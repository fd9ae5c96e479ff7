import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';

import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isInteractive, Job } from '../types';
import { ILimit, limitsOf, mayExtend } from './limits';
import { warningOf } from './warningWords';

/** Warns before the user's interactive work is suspended or stopped, and takes that back when it no longer holds. */
export function warnOfLimits({ commands }: JupyterFrontEnd, model: IDequeModel): void {
  const warn = (job: Job, limit: ILimit): string => {
    const actions: Notification.IAction[] = [];
    const offer = (label: string, command: string): void => {
      actions.push({ label, callback: () => void commands.execute(command, { id: job.id }) });
    };
    if (limit.kind === 'time' && mayExtend(job, model.snapshot.queues)) {
      offer(trans.__('Extend'), CommandIDs.extendJob);
    }
    if (limit.kind === 'cull') {
      offer(trans.__('Resume'), CommandIDs.resumeJob);
    }
    return Notification.warning(warningOf(job, limit), { actions, autoClose: false });
  };

  const shown = new Map<string, string>();
  let timer: number | undefined;
  const review = (): void => {
    const { connection, status, jobs } = model.snapshot;
    const now = Date.now();
    const limits = jobs
      .filter(job => job.user === status?.user && isInteractive(job))
      .flatMap(job =>
        limitsOf(job).map(limit => ({ job, limit, key: `${job.id} ${limit.kind} ${limit.at}` }))
      );
    for (const [key, notification] of shown) {
      if (!limits.some(limit => limit.key === key)) {
        Notification.dismiss(notification);
        shown.delete(key);
      }
    }
    // A hidden or cut-off page has old deadlines. It is reviewed when it has caught up.
    const live = connection === 'connected' && !document.hidden;
    for (const { job, limit, key } of live ? limits : []) {
      if (limit.warnAt <= now && now < limit.at && !shown.has(key)) {
        shown.set(key, warn(job, limit));
      }
    }
    clearTimeout(timer);
    timer = limits.length ? window.setTimeout(review, 1000) : undefined;
  };
  model.changed.connect(review);
  review();
}
