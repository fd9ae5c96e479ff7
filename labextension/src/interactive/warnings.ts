import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';

import { moment } from '../format';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isInteractive, Job } from '../types';
import { ILimit, limitsOf, mayExtend } from './limits';

/** A notification is cut at 140 characters. */
const MAX_NAME_CHARS = 24;

/** Warns before the user's interactive work is stopped, and takes the warning back when it no longer holds. */
export function warnOfLimits({ commands }: JupyterFrontEnd, model: IDequeModel): void {
  const warn = (job: Job, { kind, at }: ILimit): string => {
    const { id, spec } = job;
    const who = `${trans.__('Job %1', id)} (${job.name.slice(0, MAX_NAME_CHARS)})`;
    const when = moment(new Date(at).toISOString());
    const isKernel = spec.kind === 'kernel';
    const sentences =
      kind === 'time'
        ? [trans.__('%1 reaches its time limit at %2.', who, when)]
        : [
            trans.__('%1 is idle, and is culled at %2.', who, when),
            spec.kind === 'shell' ? trans.__('Type in it to keep it.') : trans.__('Run a cell to keep it.')
          ];
    if (isKernel) {
      sentences.push(trans.__('Its variables will be saved.'));
    }
    const extend = {
      label: trans.__('Extend'),
      callback: () => void commands.execute(CommandIDs.extendJob, { id })
    };
    const actions = kind === 'time' && mayExtend(job, model.snapshot.queues) ? [extend] : [];
    return Notification.warning(sentences.join(' '), { actions, autoClose: false });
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
