import { milliseconds } from '../format';
import type { Job, Queue } from '../types';

const WARN_AHEAD_MS = 5 * 60_000;

export interface ILimit {
  kind: 'time' | 'idle' | 'cull';
  at: number;
  warnAt: number;
}

/** When a job will be suspended or stopped. A busy one has no idle limit. */
export function limitsOf({ state, deadline, idle_deadline, suspended, spec }: Job): ILimit[] {
  const limit = (kind: ILimit['kind'], time: string | null, span: string | null): ILimit[] => {
    const at = Date.parse(time ?? '');
    return time ? [{ kind, at, warnAt: at - Math.min(WARN_AHEAD_MS, milliseconds(span) / 2) }] : [];
  };
  if (suspended) {
    return limit('cull', suspended.culled_at, spec.cull_after);
  }
  return state === 'running'
    ? [...limit('time', deadline, spec.time_limit), ...limit('idle', idle_deadline, spec.idle_timeout)]
    : [];
}

/** Whether its queue allows interactive work a longer time limit than it has. */
export function mayExtend(job: Job, queues: readonly Queue[]): boolean {
  const most = queues.find(queue => queue.name === job.queue)?.max_interactive_time;
  return !most || milliseconds(most) > milliseconds(job.spec.time_limit);
}
