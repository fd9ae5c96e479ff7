import React from 'react';

import { duration, moment, stateWord } from '../format';
import { useNow } from '../parts/hooks';
import { trans } from '../translation';
import { Attempt, isActive, Job } from '../types';

export function Attempts({ job, live }: { job: Job; live: boolean }): JSX.Element | null {
  const now = useNow(live && isActive(job), 5000);
  // The facts above say all there is of a lone attempt on one node, unless it is on loan or the job waits for another.
  if (
    job.attempts.length < 2 &&
    !job.attempts.some(({ on_loan, tasks }) => on_loan || tasks.length > 1 || job.state === 'pending')
  ) {
    return null;
  }
  const from = Date.parse(job.submitted_at);
  const to = job.ended_at
    ? Date.parse(job.ended_at)
    : Math.max(now, ...job.attempts.map(({ placed_at }) => Date.parse(placed_at)));
  const share = (time: string | null): number =>
    time ? (100 * (Date.parse(time) - from)) / (to - from || 1) : 100;
  const headings = [
    trans.__('Attempt'),
    trans.__('Outcome'),
    trans.__('Since submission'),
    trans.__('Node'),
    trans.__('Started'),
    trans.__('Run time'),
    trans.__('Reason')
  ];
  return (
    <div className="jp-deque-Attempts" role="group" aria-label={trans.__('Attempts')} tabIndex={0}>
      <table className="jp-deque-Table" aria-label={trans.__('Attempts')}>
        <thead>
          <tr>
            {headings.map(heading => (
              <th key={heading}>{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {[...job.attempts].reverse().map(attempt => {
            const { number, placed_at, started_at, ended_at, tasks } = attempt;
            const outcome = attempt.outcome ?? job.state;
            return (
              <tr key={number}>
                <td>{number}</td>
                <td>
                  {attempt.on_loan ? trans.__('%1, on loan', outcomeWord(outcome)) : outcomeWord(outcome)}
                </td>
                <td>
                  <span className="jp-deque-Span">
                    <i
                      data-outcome={outcome}
                      style={{ left: `${share(placed_at)}%`, right: `${100 - share(ended_at)}%` }}
                    />
                  </span>
                </td>
                <td>
                  {tasks.map(({ rank, node }) => (
                    <div key={rank}>{tasks.length > 1 ? trans.__('Rank %1: %2', rank, node) : node}</div>
                  ))}
                </td>
                <td>{started_at && moment(started_at)}</td>
                <td>
                  {started_at && duration((ended_at ? Date.parse(ended_at) : now) - Date.parse(started_at))}
                </td>
                <td className="jp-deque-sentence">{attempt.reason}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}

function outcomeWord(outcome: NonNullable<Attempt['outcome']> | Job['state']): string {
  if (outcome === 'preempted') {
    return trans.__('Preempted');
  }
  if (outcome === 'requeued') {
    return trans.__('Requeued');
  }
  return outcome === 'lost' ? trans.__('Lost') : stateWord(outcome);
}
