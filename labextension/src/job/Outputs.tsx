import { copyIcon, downloadIcon, fileIcon, notebookIcon } from '@jupyterlab/ui-components';
import React, { useCallback } from 'react';

import type { Api } from '../api';
import { size } from '../format';
import { ActionButton } from '../parts/ActionButton';
import { useNow } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { isReadable, Job, OutputFile } from '../types';

/** No event tells of a new file, so a running job's folder is listed this often. */
const LIST_EVERY_MS = 5000;
const MAX_ROWS = 100;

export function useOutputs(api: Api, job: Job, live: boolean): OutputFile[] {
  const ask = useCallback(() => api.outputs(job.id), [api, job.id]);
  const tick = useNow(live && job.state === 'running', LIST_EVERY_MS);
  // After a failure the last listing stays, and the log's view tells of it.
  return useAnswer(live && isReadable(job) ? ask : null, `${tick} ${job.state}`).answer ?? [];
}

export function Outputs({
  model,
  commands,
  job,
  files
}: IViewProps & { job: Job; files: OutputFile[] }): JSX.Element | null {
  const { id } = job;
  if (!files.length) {
    return null;
  }
  return (
    <>
      <h3 title={job.output ?? undefined}>{trans.__('Outputs')}</h3>
      <ul className="jp-deque-List jp-deque-Outputs" aria-label={trans.__('Outputs')}>
        {files.slice(0, MAX_ROWS).map(({ path, size_bytes }) => {
          const Icon = (path.endsWith('.ipynb') ? notebookIcon : fileIcon).react;
          return (
            <li key={path}>
              <ActionButton
                className="jp-deque-Row"
                label={trans.__('Open %1', path)}
                action={() => commands.execute(CommandIDs.openOutput, { id, path })}
              >
                <Icon tag="span" />
                <span className="jp-deque-name">{path}</span>
                <span className="jp-deque-figure">{size(size_bytes)}</span>
              </ActionButton>
              <ActionButton
                className="jp-deque-IconButton"
                label={trans.__('Copy %1 into the workspace', path)}
                action={() => commands.execute(CommandIDs.copyOutput, { id, path })}
              >
                <copyIcon.react tag="span" />
              </ActionButton>
              <a
                href={model.api.outputUrl(id, path)}
                download
                aria-label={trans.__('Download %1', path)}
                title={trans.__('Download')}
              >
                <downloadIcon.react tag="span" />
              </a>
            </li>
          );
        })}
        {files.length > MAX_ROWS && (
          <li className="jp-deque-Hint">
            {trans.__('%1 more. Copy them all with: deque fetch %2 FOLDER', files.length - MAX_ROWS, id)}
          </li>
        )}
      </ul>
    </>
  );
}
