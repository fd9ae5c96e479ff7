import React from 'react';

import { ActionButton } from '../parts/ActionButton';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';

/** A command, and the word on its button. */
export type Action = [string, string];

interface IActionsProps extends Pick<IViewProps, 'commands'> {
  actions: Action[];
  /** What they act on. Without it, they make something new. */
  name?: string;
  className?: string;
}

/** Each such pair shares a button, so that the focus stays when Drain becomes Resume. */
const UNDOES: Record<string, string> = {
  [CommandIDs.resumeNode]: CommandIDs.drainNode,
  [CommandIDs.resumeSchedule]: CommandIDs.pauseSchedule
};

export function Actions({ commands, actions, name, className }: IActionsProps): JSX.Element {
  return (
    <span className="jp-deque-Links">
      {actions.map(([command, label]) => (
        <ActionButton
          key={UNDOES[command] ?? command}
          className={className}
          label={name && `${label} ${name}`}
          action={() => commands.execute(command, { name })}
        >
          {label}
        </ActionButton>
      ))}
    </span>
  );
}
