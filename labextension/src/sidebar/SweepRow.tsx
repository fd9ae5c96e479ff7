import { stopIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { prospects, reasonOf } from '../format';
import { ActionButton } from '../parts/ActionButton';
import { StateIcon } from '../parts/StateIcon';
import { stateOf, tally } from '../sweep/states';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { isManageable, Job, SweepSummary } from '../types';
import type { IRowProps } from './JobRow';

interface ISweepRowProps extends IRowProps {
  id: number;
  /** Unset until its counts are known. */
  sweep?: SweepSummary;
  /** The job whose place in the list the row takes. */
  first: Job;
}

export function SweepRow({ id, sweep, first, owner, tick, commands }: ISweepRowProps): JSX.Element {
  const { name } = sweep ?? first;
  const counts = sweep ? tally(sweep) : '';
  const size = Object.values(sweep?.states ?? {}).reduce((sum, count) => sum + count, 0);
  const Icon = stopIcon.react;
  return (
    <li className="jp-deque-JobRow">
      {tick}
      <button
        type="button"
        className="jp-deque-Row"
        title={name}
        aria-label={`${trans.__('Sweep s%1', id)}, ${name}, ${counts}`}
        onClick={() => void commands.execute(CommandIDs.openSweep, { id })}
      >
        <StateIcon state={sweep ? stateOf(sweep) : first.state} />
        <span className="jp-deque-id">s{id}</span>
        <span className="jp-deque-name">{name}</span>
        <span className="jp-deque-figure">
          {size ? trans._n('%1 job', '%1 jobs', size, size) : trans.__('Sweep')}
        </span>
      </button>
      {sweep?.ended === false && isManageable(first) && (
        <ActionButton
          className="jp-deque-RowAction"
          label={trans.__('Cancel sweep s%1', id)}
          action={() => commands.execute(CommandIDs.cancelSweep, { id })}
        >
          <Icon tag="span" />
        </ActionButton>
      )}
      <p className="jp-deque-RowNote">{[owner, counts, prospects(first)].filter(Boolean).join(' · ')}</p>
      {first.state === 'pending' && <p className="jp-deque-RowNote">{reasonOf(first)}</p>}
    </li>
  );
}
