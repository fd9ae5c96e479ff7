import React from 'react';

import { duration, moment, stateWord } from '../format';
import { trans } from '../translation';
import type { Attempt, Job } from '../types';

export function Attempts({ job }: { job: Job }): JSX.Element | null {
  // The facts above say all there is of a lone attempt, unless it is on loan or the job waits for another.
  if (job.attempts.length < 2 && !job.attempts.some(attempt => attempt.on_loan || job.state === 'pending')) {
    return null;
  }
  const headings = [
    trans.__('Attempt'),
    trans.__('Outcome'),
    trans.__('Node'),
    trans.__('Started'),
    trans.__('Run time'),
    trans.__('Reason')
  ];
  return (
    <div className="jp-deque-Attempts">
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
            const { number, started_at, ended_at } = attempt;
            const outcome = outcomeWord(attempt.outcome ?? job.state);
            return (
              <tr key={number}>
                <td>{number}</td>
                <td>{attempt.on_loan ? trans.__('%1, on loan', outcome) : outcome}</td>
                <td>{attempt.tasks.map(task => task.node).join(', ')}</td>
                <td>{started_at && moment(started_at)}</td>
                <td>{started_at && ended_at && duration(Date.parse(ended_at) - Date.parse(started_at))}</td>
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
  return outcome === 'lost' ? trans.__('Lost') : stateWord(outcome);
}
