import React from 'react';

import { trans } from '../translation';

/** Leads to the team's log search, where an admin has given one. */
export function LogSearchLink({ url }: { url?: string | null }): JSX.Element | null {
  return url ? (
    <a className="jp-deque-Link" href={url} target="_blank" rel="noopener noreferrer">
      {trans.__('Search logs')}
    </a>
  ) : null;
}
