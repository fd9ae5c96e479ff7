import React from 'react';

import { ActionButton } from '../parts/ActionButton';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { isReadable, Job, Viewer } from '../types';
import { VIEWER_NAMES } from './commands';

interface IViewerButtonsProps extends IViewProps {
  jobs: readonly Job[];
  /** What names them, such as `7,s12`. */
  ids: string;
  /** Offered though no job asked for it. */
  also?: Viewer | false;
}

/** A button for each viewer that these jobs write for. */
export function ViewerButtons({ model, commands, jobs, ids, also }: IViewerButtonsProps): JSX.Element {
  const open = (tool: Viewer): unknown =>
    // The team's server refuses to be shown in a frame, and a browser opens a tab only during a click.
    tool === 'mlflow' && jobs.some(job => job.tracking_url)
      ? window.open(model.api.viewerUrl(tool, ids), '_blank', 'noopener,noreferrer')
      : commands.execute(CommandIDs.openFrame, { tool, ids });
  return (
    <>
      {(Object.keys(VIEWER_NAMES) as Viewer[])
        .filter(tool => jobs.some(job => isReadable(job) && [job.spec.tracking, also].includes(tool)))
        .map(tool => (
          <ActionButton key={tool} action={() => open(tool)}>
            {VIEWER_NAMES[tool]}
          </ActionButton>
        ))}
    </>
  );
}
