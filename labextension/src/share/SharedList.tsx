import React, { useCallback } from 'react';

import { openById } from '../parts/commands';
import { useSnapshot } from '../parts/hooks';
import { Pending } from '../parts/notices';
import type { IViewProps } from '../parts/props';
import { useAnswer } from '../parts/useAnswer';
import { useFirst } from '../parts/useFirst';
import { trans } from '../translation';

/** What the user has shared, and what is shared with them. */
export function SharedList(props: IViewProps & { search: string; live: boolean }): JSX.Element {
  const { model, commands, search, live } = props;
  const { status } = useSnapshot(model);
  const ask = useCallback(() => model.api.shares(), [model]);
  const { answer, problem } = useAnswer(live ? ask : null, status);
  const part = search.trim().toLowerCase();
  const [shares, more] = useFirst(
    (answer ?? []).filter(({ id, name }) => id === part || name.toLowerCase().includes(part))
  );
  if (!answer) {
    return <Pending problem={problem} />;
  }
  if (!answer.length) {
    return <p className="jp-deque-Hint">{trans.__('Nothing is shared, by you or with you.')}</p>;
  }
  return (
    <>
      <ul className="jp-deque-List" aria-label={trans.__('Shared jobs')}>
        {shares.map(({ id, name, user, readers }) => (
          <li key={id} className="jp-deque-JobRow">
            <button
              type="button"
              className="jp-deque-Row"
              title={name}
              onClick={() => openById(commands, id)}
            >
              <span className="jp-deque-id">{id}</span> <span className="jp-deque-name">{name}</span>
            </button>
            <p className="jp-deque-RowNote">
              {user === status?.user ? trans.__('With %1', readers.join(', ')) : trans.__('From %1', user)}
            </p>
          </li>
        ))}
      </ul>
      {more}
    </>
  );
}
