import React from 'react';

import { STATE_ICONS } from '../icons';
import type { State } from '../types';

export function StateIcon({ state }: { state: State }): JSX.Element {
  const Icon = STATE_ICONS[state].react;
  return (
    <span className="jp-deque-StateIcon" data-state={state} aria-hidden>
      <Icon tag="span" />
    </span>
  );
}
