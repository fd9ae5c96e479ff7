import { stopIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { prospects } from '../format';
import { ActionButton } from '../parts/ActionButton';
import type { IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { stateOf, tally } from '../sweep/states';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { isManageable, Job, SweepSummary } from '../types';

interface ISweepRowProps extends Pick<IViewProps, 'commands'> {
  sweep: SweepSummary;
  /** The job whose place in the list the row takes. */
  first: Job;
}

export function SweepRow({ sweep, first, commands }: ISweepRowProps): JSX.Element {
  const { id, name } = sweep;
  const size = Object.values(sweep.states).reduce((sum, count) => sum + count, 0);
  const Icon = stopIcon.react;
  return (
    <li className="jp-deque-JobRow">
      <button
        type="button"
        className="jp-deque-Row"
        title={name}
        aria-label={`${trans.__('Sweep s%1', id)}, ${name}, ${tally(sweep)}`}
        onClick={() => void commands.execute(CommandIDs.openSweep, { id })}
      >
        <StateIcon state={stateOf(sweep)} />
        <span className="jp-deque-id">s{id}</span>
        <span className="jp-deque-name">{name}</span>
        <span className="jp-deque-figure">{trans._n('%1 job', '%1 jobs', size, size)}</span>
      </button>
      {!sweep.ended && isManageable(first) && (
        <ActionButton
          className="jp-deque-RowAction"
          label={trans.__('Cancel sweep s%1', id)}
          action={() => commands.execute(CommandIDs.cancelSweep, { id })}
        >
          <Icon tag="span" />
        </ActionButton>
      )}
      <p className="jp-deque-RowNote">{[tally(sweep), prospects(first)].filter(Boolean).join(' · ')}</p>
      {first.state === 'pending' && <p className="jp-deque-RowNote">{first.reason}</p>}
    </li>
  );
}
