import React from 'react';

import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { trans } from '../translation';

export function QueueList({ model }: IViewProps): JSX.Element {
  const { queues } = useSnapshot(model);
  return (
    <ul className="jp-deque-List" aria-label={trans.__('Queues')}>
      {queues.map(queue => (
        <li key={queue.name} className="jp-deque-Row" title={queue.title}>
          <span className="jp-deque-name">{queue.name}</span>
          <span className="jp-deque-figure">
            {trans.__('%1 running, %2 waiting', queue.running, queue.waiting)}
          </span>
        </li>
      ))}
    </ul>
  );
}
