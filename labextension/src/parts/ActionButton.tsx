import React, { useState } from 'react';

interface IActionButtonProps {
  action: () => unknown;
  children: React.ReactNode;
  className?: string;
  label?: string;
}

/** Ignores presses while its action runs, so that a double click makes one job. */
export function ActionButton({ action, children, className, label }: IActionButtonProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const press = (event: React.MouseEvent): void => {
    if (!busy && event.detail < 2) {
      setBusy(true);
      void Promise.resolve(action()).finally(() => setBusy(false));
    }
  };
  return (
    <button
      type="button"
      className={className ?? 'jp-deque-Button'}
      aria-label={label}
      aria-busy={busy}
      title={label}
      onClick={press}
    >
      {children}
    </button>
  );
}
