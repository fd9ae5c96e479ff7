import React from 'react';

import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import { ActionButton } from './ActionButton';
import { useSnapshot } from './hooks';

/** Says why nothing is live, and what to do. Draws nothing while connected. */
export function ConnectionNotice({ model }: { model: IDequeModel }): JSX.Element | null {
  const { connection, problem } = useSnapshot(model);
  switch (connection) {
    case 'connected':
      return null;
    case 'loading':
      return (
        <p className="jp-deque-Hint" role="status">
          {trans.__('Connecting…')}
        </p>
      );
    case 'extension-off':
      return (
        <Notice title={trans.__('The server extension is off')}>
          <p>{trans.__('Run this where Jupyter is installed, then restart Jupyter:')}</p>
          <code>jupyter server extension enable jupyter_deque</code>
        </Notice>
      );
    case 'stopped':
      return (
        <Notice title={trans.__('The controller is not running')}>
          <p>{problem || trans.__('Running jobs carry on. Waiting jobs start when it is back.')}</p>
          <ActionButton action={() => model.connect()}>
            {problem ? trans.__('Try again') : trans.__('Start it')}
          </ActionButton>
        </Notice>
      );
    case 'refused':
      return (
        <Notice title={trans.__('The controller refuses this server')}>
          <p>{problem}</p>
          <ActionButton action={() => model.connect()}>{trans.__('Try again')}</ActionButton>
        </Notice>
      );
    case 'disconnected':
      return (
        <Notice title={trans.__('No connection to Jupyter')}>
          <p>{trans.__('Your jobs carry on. This view catches up when the connection is back.')}</p>
          <ActionButton action={() => model.connect()}>{trans.__('Try again')}</ActionButton>
        </Notice>
      );
  }
}

export function Notice({ title, children }: { title?: string; children: React.ReactNode }): JSX.Element {
  return (
    <div className="jp-deque-Notice" role="status">
      {title && <strong>{title}</strong>}
      {children}
    </div>
  );
}

/** Stands in for an answer that has not come. */
export function Pending({ problem }: { problem?: string }): JSX.Element {
  return problem ? (
    <Notice>{problem}</Notice>
  ) : (
    <p className="jp-deque-Hint" role="status">
      {trans.__('Loading…')}
    </p>
  );
}
