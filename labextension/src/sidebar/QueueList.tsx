import React from 'react';

import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { trans } from '../translation';
import type { Queue } from '../types';
import { Section } from './Section';

export function QueueList({ model }: IViewProps): JSX.Element {
  const { queues } = useSnapshot(model);
  return (
    <Section name="queues" title={trans.__('Queues')}>
      <ul className="jp-deque-List" aria-label={trans.__('Queues')}>
        {queues.map(queue => (
          <li key={queue.name}>
            <details className="jp-deque-QueueRow">
              <summary className="jp-deque-Row" title={queue.title || undefined}>
                <span className="jp-deque-name">{queue.name}</span>
                <span className="jp-deque-figure">{countsOf(queue)}</span>
              </summary>
              {queue.title && <p className="jp-deque-RowNote">{queue.title}</p>}
              <p className="jp-deque-RowNote">{rulesOf(queue)}</p>
            </details>
          </li>
        ))}
      </ul>
    </Section>
  );
}

export function countsOf({ running, suspended, waiting }: Queue): string {
  return suspended
    ? trans.__('%1 running, %2 suspended, %3 waiting', running, suspended, waiting)
    : trans.__('%1 running, %2 waiting', running, waiting);
}

export function rulesOf(queue: Queue): string {
  const cap = queue.max_gpus_per_user;
  return [
    trans.__('Priority %1', queue.priority),
    queue.preemptible && trans.__('preemptible'),
    queue.policy === 'fair' ? trans.__('fair share') : trans.__('first come, first served'),
    queue.max_time && trans.__('up to %1', queue.max_time),
    queue.max_interactive_time && trans.__('interactive up to %1', queue.max_interactive_time),
    typeof cap === 'number' && trans._n('%1 GPU per user', '%1 GPUs per user', cap, cap)
  ]
    .filter(Boolean)
    .join(' · ');
}
