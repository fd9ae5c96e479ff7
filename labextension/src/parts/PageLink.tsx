import React from 'react';

import { CommandIDs } from '../tokens';
import type { IViewProps } from './props';

type Props = Pick<IViewProps, 'commands'> & { page: 'node' | 'pool' | 'schedule'; name: string };

export function PageLink({ commands, page, name }: Props): JSX.Element {
  return (
    <button
      type="button"
      className="jp-deque-Link"
      title={name}
      onClick={() => void commands.execute(CommandIDs.openPage, { page, name })}
    >
      {name}
    </button>
  );
}
