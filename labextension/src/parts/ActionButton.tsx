import React, { useLayoutEffect, useRef, useState } from 'react';

interface IActionButtonProps {
  action: () => unknown;
  children: React.ReactNode;
  className?: string;
  label?: string;
}

const tabOf = (button: Element): HTMLElement | null => button.closest('.jp-deque-Tab');

/** Ignores presses while its action runs, so that a double click makes one job. */
export function ActionButton({ action, children, className, label }: IActionButtonProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const ref = useRef<HTMLButtonElement>(null);
  // Its action may remove it, before or after a dialog gives the focus back. The focus then stays in its tab.
  useLayoutEffect(() => {
    const button = ref.current!;
    return () => (document.activeElement === button ? tabOf(button)?.focus() : undefined);
  }, []);
  const press = (event: React.MouseEvent): void => {
    if (!busy && event.detail < 2) {
      setBusy(true);
      const tab = tabOf(event.currentTarget);
      void Promise.resolve(action()).finally(() => {
        setBusy(false);
        if (!ref.current && document.activeElement === document.body) {
          tab?.focus();
        }
      });
    }
  };
  return (
    <button
      ref={ref}
      type="button"
      className={className ?? 'jp-deque-Button'}
      aria-label={label}
      aria-busy={busy}
      aria-disabled={busy}
      title={label}
      onClick={press}
    >
      {children}
    </button>
  );
}
