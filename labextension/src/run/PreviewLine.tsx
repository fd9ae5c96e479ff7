import React, { useCallback } from 'react';

import { prospects } from '../format';
import { useSnapshot } from '../parts/hooks';
import { useAnswer } from '../parts/useAnswer';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { RunRequest, Preview } from '../types';

/** Says when the job would start. */
export function PreviewLine({ model, request }: { model: IDequeModel; request: RunRequest }): JSX.Element {
  const { connection, queues } = useSnapshot(model);
  // As text, so that an equal request is not asked about again.
  const question = JSON.stringify(request);
  const ask = useCallback(() => model.api.preview(JSON.parse(question) as RunRequest), [model, question]);
  // The queues are read again at each event but progress, which is when the answer may change.
  const { answer, problem } = useAnswer(connection === 'connected' ? ask : null, queues);
  // A refusal's lines start with the API's names of fields, which the form doesn't show.
  const line =
    problem?.replace(/^[a-z_][\w.]*: /gm, '') ??
    (answer ? sentences(answer) : trans.__('Finding out when it would start…'));
  return (
    <p className="jp-deque-Preview" role="status" data-now={!problem && answer?.starts_now}>
      {line}
    </p>
  );
}

function sentences(preview: Preview & { steps?: number }): string {
  const { jobs, preempts, reason, starts_now } = preview;
  return [
    preview.steps && trans._n('A flow of %1 step.', 'A flow of %1 steps. The first:', preview.steps),
    jobs > 1 && trans.__('A sweep of %1 jobs. The first:', jobs),
    reason,
    preempts.length > 0 &&
      trans._n('It would preempt %1 job.', 'It would preempt %1 jobs.', preempts.length, preempts.length),
    !starts_now && prospects(preview)
  ]
    .filter(Boolean)
    .join(' ');
}
