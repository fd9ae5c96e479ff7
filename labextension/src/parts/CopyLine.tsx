import { Clipboard } from '@jupyterlab/apputils';
import React, { useState } from 'react';

import { trans } from '../translation';
import { ActionButton } from './ActionButton';

/** A line of text, with a button that copies it. `label` tells that button from others. */
export function CopyLine({ line, label }: { line: string; label?: string }): JSX.Element {
  const [copied, setCopied] = useState('');
  return (
    <div className="jp-deque-Beside">
      <code className="jp-deque-Secret">{line}</code>
      <ActionButton
        label={label}
        action={() => {
          // The older way, which needs no HTTPS, takes the focus, and a dialog takes it back too soon.
          void (navigator.clipboard?.writeText(line) ?? Clipboard.copyToSystem(line));
          setCopied(line);
        }}
      >
        {copied === line ? trans.__('Copied') : trans.__('Copy')}
      </ActionButton>
    </div>
  );
}
