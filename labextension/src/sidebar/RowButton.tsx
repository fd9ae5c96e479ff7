import React from 'react';

import { StateIcon } from '../parts/StateIcon';
import type { State } from '../types';

interface IRowButtonProps {
  id?: number | string;
  name: string;
  state: State;
  /** The tooltip. */
  title: string;
  /** For screen readers. */
  label: string;
  onClick: () => void;
  /** What stands at the row's end. */
  children: React.ReactNode;
}

/** The first line of a job's, sweep's, flow's or service's row. */
export function RowButton({
  id,
  name,
  state,
  title,
  label,
  onClick,
  children
}: IRowButtonProps): JSX.Element {
  return (
    <button type="button" className="jp-deque-Row" title={title} aria-label={label} onClick={onClick}>
      <StateIcon state={state} />
      {id && <span className="jp-deque-id">{id}</span>}
      <span className="jp-deque-name">{name}</span>
      <span className="jp-deque-figure">{children}</span>
    </button>
  );
}
