import { useCallback, useState } from 'react';

import { useNow } from '../parts/hooks';
import { IAnswer, useAnswer } from '../parts/useAnswer';
import { isActive, Job } from '../types';

/** No event tells of each new point. */
const READ_EVERY_MS = 3000;

/**
 * An answer for each job, in their order. Those of ended jobs are kept, unless `keeps` is false.
 * While the answers are still those of other jobs, there is none.
 */
export function useEach<T>(
  jobs: Job[],
  read: (id: number) => Promise<T>,
  live: boolean,
  keeps = true
): IAnswer<T[]> {
  const [known] = useState(() => new WeakMap<typeof read, Map<number, T>>());
  const ids = jobs.map(job => job.id).join();
  const ended = jobs.flatMap(job => (keeps && !isActive(job) ? job.id : [])).join();
  const ask = useCallback(async () => {
    const kept = known.get(read) ?? new Map<number, T>();
    known.set(read, kept);
    const readOne = async (id: string): Promise<T> => {
      const answer = kept.get(Number(id)) ?? (await read(Number(id)));
      if (ended.split(',').includes(id)) {
        kept.set(Number(id), answer);
      }
      return answer;
    };
    return { ids, answers: await Promise.all(ids.split(',').filter(Boolean).map(readOne)) };
  }, [known, read, ids, ended]);
  const tick = useNow(live && (!keeps || jobs.some(isActive)), READ_EVERY_MS);
  const { answer, problem } = useAnswer(live ? ask : null, tick);
  return { answer: answer?.ids === ids ? answer.answers : undefined, problem };
}
