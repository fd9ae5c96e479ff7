import { useCallback } from 'react';

import { ApiError, ISubmission, refusalOf } from '../api';
import { useSnapshot } from '../parts/hooks';
import { useAnswer } from '../parts/useAnswer';
import type { IDequeModel } from '../tokens';
import type { Preview } from '../types';
import type { Draft } from './draft';
import { withHiddenMistakes } from './mistakes';

export interface IForecast {
  preview?: Preview & { steps?: number };
  /** What Run would be refused with. */
  refusal?: ApiError;
}

/** What would become of it now. Empty until that is known, and without a submission or a connection. */
export function usePreview(model: IDequeModel, submission: ISubmission | undefined): IForecast {
  const { connection, queues } = useSnapshot(model);
  // As text, so that an equal request is not asked about again.
  const question = submission && connection === 'connected' ? JSON.stringify(submission) : '';
  const ask = useCallback(async (): Promise<IForecast> => {
    const asked = JSON.parse(question) as ISubmission;
    try {
      return { preview: await model.api.preview(asked) };
    } catch (error) {
      return { refusal: await withHiddenMistakes(refusalOf(error), asked, rest => model.api.preview(rest)) };
    }
  }, [model, question]);
  // The queues are read again at each event but progress, which is when the answer may change.
  const { answer } = useAnswer(question ? ask : null, queues);
  return (question && answer) || {};
}

const placeOf = (draft: Draft): string =>
  draft.from === 'git' && draft['source.git'].trim()
    ? JSON.stringify([draft['source.git'], draft['source.ref'], draft.file].map(text => text.trim()))
    : '';

/**
 * What is wrong with the repository, its ref or its file, which a preview doesn't look at.
 * `settled` is the draft as it was when a field was last left, since half an address may be somebody else's host.
 */
export function useRepositoryCheck(model: IDequeModel, draft: Draft, settled: Draft): ApiError | null {
  const isConnected = useSnapshot(model).connection === 'connected';
  const place = isConnected ? placeOf(settled) : '';
  const ask = useCallback(async () => {
    const [git, ref, file] = JSON.parse(place) as [string, string, string];
    return {
      place,
      refusal: await model.api.checkRepository({ git, ref, file }).then(() => null, refusalOf)
    };
  }, [model, place]);
  const { answer } = useAnswer(place ? ask : null, null);
  return answer?.place === placeOf(draft) ? answer.refusal : null;
}
