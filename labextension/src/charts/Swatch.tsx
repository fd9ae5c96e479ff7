import React from 'react';

import { TONES } from './theme';

/** A series' line, in a legend. */
export function Swatch({ tone }: { tone: number }): JSX.Element {
  const borderTop = `3px ${tone < TONES.length ? 'solid' : 'dashed'} var(${TONES[tone % TONES.length]})`;
  return <i className="jp-deque-Swatch" style={{ borderTop }} />;
}
