import React, { useEffect, useState } from 'react';

import { messageOf } from '../api';
import { ActionButton } from '../parts/ActionButton';
import { Notice } from '../parts/notices';
import { trans } from '../translation';

export interface IFrameSource {
  label: string;
  /** Gives the page's address once it can be loaded, or null if it is on another server. */
  prepare: () => Promise<string | null>;
  /** Its address for a browser tab of its own. */
  url: string;
}

/** Another program's page. */
export function Frame({ label, prepare, url, shown }: IFrameSource & { shown: boolean }): JSX.Element {
  const [tries, setTries] = useState(0);
  const [known, setKnown] = useState<{ address?: string | null; problem?: string }>({});
  // A restored tab starts nothing until it is looked at.
  if (shown && !tries) {
    setTries(1);
  }
  useEffect(() => {
    let current = true;
    if (tries) {
      setKnown({});
      prepare().then(
        address => current && setKnown({ address }),
        error => current && setKnown({ problem: messageOf(error) })
      );
    }
    return () => {
      current = false;
    };
  }, [prepare, tries]);
  return (
    <section className="jp-deque-Frame" aria-label={label}>
      <div className="jp-deque-Links">
        <ActionButton className="jp-deque-Link" action={() => setTries(tries + 1)}>
          {trans.__('Reload')}
        </ActionButton>
        <a className="jp-deque-Link" href={known.address ?? url} target="_blank" rel="noopener noreferrer">
          {trans.__('Open in a browser tab')}
        </a>
      </div>
      {known.address ? (
        <iframe title={label} src={known.address} />
      ) : known.problem ? (
        <Notice>{known.problem}</Notice>
      ) : (
        <p className="jp-deque-Hint" role="status">
          {known.address === null
            ? trans.__('These runs are on your team’s server. Open it in a browser tab.')
            : trans.__('Starting…')}
        </p>
      )}
    </section>
  );
}
