import React, { useState } from 'react';

import { messageOf } from '../api';
import { ActionButton } from '../parts/ActionButton';
import { CopyLine } from '../parts/CopyLine';
import { trans } from '../translation';

interface IReuseProps {
  line: string;
  /** Unset where the form holds only changes to another job. */
  save?: (name: string) => Promise<{ warnings: string[] }>;
}

/** The equivalent command, and saving the form as a template. */
export function Reuse({ line, save }: IReuseProps): JSX.Element {
  const [name, setName] = useState('');
  const [outcome, setOutcome] = useState<{ news?: string; problem?: string }>({});
  const store = (): Promise<void> | undefined =>
    save?.(name.trim()).then(
      ({ warnings }) =>
        setOutcome({
          news: [trans.__('Saved. It is in the panel, with a Run button.'), ...warnings].join(' ')
        }),
      error => setOutcome({ problem: messageOf(error) })
    );
  return (
    <details onToggle={({ currentTarget: part }) => part.open && part.scrollIntoView({ block: 'nearest' })}>
      <summary>
        {save ? trans.__('Copy as a command, or save as a template') : trans.__('Copy as a command')}
      </summary>
      <CopyLine line={line} />
      {save && (
        <div className="jp-deque-Field">
          <div className="jp-deque-Beside">
            <input
              aria-label={trans.__('Save as')}
              placeholder={trans.__('The template’s name')}
              aria-invalid={Boolean(outcome.problem)}
              spellCheck={false}
              data-owns-enter
              onChange={event => setName(event.target.value)}
              onKeyDown={event => event.key === 'Enter' && void store()}
            />
            <ActionButton action={store}>{trans.__('Save as template')}</ActionButton>
          </div>
          {outcome.problem ? (
            <p role="alert">{outcome.problem}</p>
          ) : (
            <small aria-live="polite">{outcome.news}</small>
          )}
        </div>
      )}
    </details>
  );
}
