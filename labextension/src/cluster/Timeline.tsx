import React, { useCallback, useState } from 'react';

import { briefMoment, milliseconds, stateWord } from '../format';
import { useNow, useSnapshot } from '../parts/hooks';
import type { IPageProps } from '../parts/props';
import { useAnswer } from '../parts/useAnswer';
import { useFirst } from '../parts/useFirst';
import { withJobs } from '../reading';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { Gpu, isActive, Job, totalGpus } from '../types';

const MINUTE_MS = 60_000;
const STEPS_MS = [1, 5, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080].map(
  minutes => minutes * MINUTE_MS
);
const MAX_TICKS = 5;

interface ISpan {
  job: Job;
  start: number;
  end: number;
}

const isWaiting = (job: Job): boolean => job.state === 'pending' || Boolean(job.suspended?.is_waiting);

/** A waiting job without an estimate has none, and a suspended one has only its loan. */
function spansOf(job: Job, now: number): ISpan[] {
  if (job.suspended && !job.suspended.is_waiting) {
    const { since, lends_until } = job.suspended;
    return lends_until ? [{ job, start: Date.parse(since), end: Date.parse(lends_until) }] : [];
  }
  const since = isWaiting(job) ? job.estimated_start : (job.attempts.at(-1)?.started_at ?? now);
  if (!since) {
    return [];
  }
  const start = new Date(since).getTime();
  const end = job.deadline ? Date.parse(job.deadline) : start + milliseconds(job.spec.time_limit);
  return [{ job, start, end: Math.max(end, now) }];
}

/** How its bar is drawn, and what it says. */
function barOf({ job, start, end }: ISpan): [state: Gpu['state'], words: string] {
  if (isWaiting(job)) {
    const when = briefMoment(start);
    return ['reserved', job.suspended ? trans.__('Goes on by %1', when) : trans.__('Starts by %1', when)];
  }
  return job.suspended
    ? ['lent', trans.__('Lent, until %1', briefMoment(end))]
    : ['busy', trans.__('%1, until %2', stateWord(job.state), briefMoment(end))];
}

/** Round times of the local clock. */
function ticksOf(from: number, to: number): number[] {
  const least = (to - from) / MAX_TICKS;
  const step = STEPS_MS.find(step => step >= least) ?? least;
  const offset = new Date(from).getTimezoneOffset() * MINUTE_MS;
  const first = Math.ceil((from - offset) / step) * step + offset;
  return Array.from({ length: Math.ceil((to - first) / step) }, (_, index) => first + index * step);
}

export function Timeline({ model, commands, live }: IPageProps): JSX.Element {
  const { jobs, status } = useSnapshot(model);
  const now = useNow(live, 10_000);
  // The model has only the newest of a long queue, and the oldest start first.
  const unlisted = (status?.jobs.pending ?? 0) > jobs.filter(job => job.state === 'pending').length;
  const ask = useCallback(() => model.api.jobs({ state: 'pending' }), [model]);
  const { answer: waiting = [] } = useAnswer(live && unlisted ? ask : null, now);
  const active = withJobs(unlisted ? waiting : [], jobs).filter(isActive);
  const spans = active
    .flatMap(job => spansOf(job, now))
    .sort((a, b) => a.start - b.start || a.job.id - b.job.id);
  const [horizon, setHorizon] = useState(Infinity);
  const [shown, more] = useFirst(spans.filter(span => span.start < now + horizon));
  if (!active.length) {
    return <p className="jp-deque-Hint">{trans.__('Nothing runs or waits.')}</p>;
  }
  const ahead = Math.min(horizon, Math.max(5 * MINUTE_MS, ...shown.map(span => span.end - now)));
  const [from, to] = [now - ahead / 8, now + ahead * 1.02];
  const share = (time: number): number => Math.min(1, Math.max(0, (time - from) / (to - from)));
  const at = (time: number): string => `${100 * share(time)}%`;
  const asleep = active.filter(job => job.suspended && !isWaiting(job) && !job.suspended.lends_until).length;
  const unplanned = active.length - spans.length - asleep;
  // Each label needs space beside "Now", and within the edge.
  const ticks = ticksOf(from, to).filter(tick => share(tick) - share(now) > 0.12 && share(tick) < 0.93);
  return (
    <>
      <p className="jp-deque-Hint">
        {trans.__(
          'Each job is drawn to its time limit. Most end sooner, and those behind them then start sooner.'
        )}{' '}
        <select
          aria-label={trans.__('How far ahead')}
          value={horizon}
          onChange={event => setHorizon(Number(event.target.value))}
        >
          <option value={Infinity}>{trans.__('To the last end')}</option>
          <option value={1440 * MINUTE_MS}>{trans.__('Next day')}</option>
          <option value={60 * MINUTE_MS}>{trans.__('Next hour')}</option>
        </select>
      </p>
      <div className="jp-deque-Timeline" style={{ '--jp-deque-now': at(now) } as React.CSSProperties}>
        <div className="jp-deque-Axis" aria-hidden>
          <strong style={{ left: at(now) }}>{trans.__('Now')}</strong>
          {ticks.map(tick => (
            <span key={tick} style={{ left: at(tick) }}>
              {briefMoment(tick)}
            </span>
          ))}
        </div>
        {shown.map(({ job, start, end }) => {
          const gpus = totalGpus(job);
          const [bar, words] = barOf({ job, start, end });
          const who = [
            job.user,
            gpus && trans._n('%1 GPU', '%1 GPUs', gpus),
            job.state !== 'pending' &&
              job.attempts
                .at(-1)
                ?.tasks.map(task => task.node)
                .join(', ')
          ];
          return (
            <button
              key={job.id}
              type="button"
              onClick={() => void commands.execute(CommandIDs.openJob, { id: job.id })}
            >
              <span>
                <span className="jp-deque-name">
                  <span className="jp-deque-id">{job.id}</span> {job.name}
                </span>
                <small>{who.filter(Boolean).join(' · ')}</small>
              </span>
              <span className="jp-deque-Track">
                <i
                  className="jp-deque-Gpu"
                  data-state={bar}
                  style={{ left: at(start), width: `${100 * (share(end) - share(start))}%` }}
                />
                <small
                  style={
                    share(start) > 0.5 ? { right: at(from + to - end) } : { left: at(Math.max(start, now)) }
                  }
                >
                  {words}
                </small>
              </span>
            </button>
          );
        })}
      </div>
      {more}
      {asleep > 0 && (
        <p className="jp-deque-Hint">
          {trans._n('%1 suspended job holds no GPU.', '%1 suspended jobs hold no GPU.', asleep)}
        </p>
      )}
      {unplanned > 0 && (
        <p className="jp-deque-Hint">
          {trans._n('%1 waiting job has no estimate.', '%1 waiting jobs have no estimate.', unplanned)}
        </p>
      )}
    </>
  );
}
