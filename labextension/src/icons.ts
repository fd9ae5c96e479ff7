import { LabIcon } from '@jupyterlab/ui-components';

import type { State } from './types';

const icon = (name: string, shapes: string): LabIcon =>
  new LabIcon({
    name: `jupyter-deque:${name}`,
    svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">${shapes}</svg>`
  });

/** Drawn in the colour of the text around it, which the style sheet sets for each state. */
const stateIcon = (name: string, path: string): LabIcon =>
  icon(
    name,
    `<g fill="none" stroke="currentColor" stroke-width="2" stroke-linecap="round" stroke-linejoin="round">
      <circle cx="12" cy="12" r="9"/><path d="${path}"/></g>`
  );

export const dequeIcon = icon(
  'deque',
  '<path class="jp-icon3" fill="#616161" d="M2 5h3v14H2zM7.5 5h3v14h-3zM13 5l10 7-10 7z"/>'
);

const waiting = stateIcon('waiting', 'M12 7v5l3 2');
const running = stateIcon('running', 'M10.5 9v6l4.5-3z');
const stopped = stateIcon('stopped', 'M8 12h8');

export const STATE_ICONS: Record<State, LabIcon> = {
  pending: waiting,
  starting: running,
  running,
  suspended: stateIcon('suspended', 'M10 9v6M14 9v6'),
  stopping: stopped,
  succeeded: stateIcon('succeeded', 'M8 12.5l3 3 5-6'),
  failed: stateIcon('failed', 'M9 9l6 6M15 9l-6 6'),
  cancelled: stopped,
  timed_out: stateIcon('timed-out', 'M12 7.5v5M12 16v.1'),
  culled: stopped
};
