import { useCallback } from 'react';

import { useSnapshot } from '../parts/hooks';
import { useAnswer } from '../parts/useAnswer';
import { NEXT_JOBS, withJobs } from '../reading';
import type { IDequeModel } from '../tokens';
import { isActive, Job, SweepSummary } from '../types';

const PAGE_JOBS = 50;

export interface IJobFilter {
  search: string;
  /** States, with commas between. Empty: any. */
  state: string;
  mine: boolean;
}

export interface IJobPage {
  /** One job stands for each sweep. */
  rows: Job[];
  /** Those of the rows, among others. Where one comes twice, the first is newer. */
  sweeps: SweepSummary[];
  /** The `before` of the next page, if there may be one. */
  next?: number;
  loading: boolean;
  problem?: string;
}

/** Jobs with no place, such as held ones, come last. */
const byPlace = (a: Job, b: Job): number =>
  (a.place ?? Number.MAX_VALUE) - (b.place ?? Number.MAX_VALUE) || a.id - b.id;

/** A page of the jobs that match. The first begins with all that run and those that are next, however old. */
export function useJobPage(
  model: IDequeModel,
  filter: IJobFilter,
  before: number | undefined,
  shown: boolean
): IJobPage {
  const { connection, jobs, status, sweeps } = useSnapshot(model);
  const [search, state, user] = [filter.search.trim(), filter.state, filter.mine ? status?.user : undefined];
  const question = [search, state, user, before].join('\n');
  const ask = useCallback(async () => {
    const jobs = await model.api.jobs({
      all: true,
      fold: true,
      limit: PAGE_JOBS,
      search,
      state,
      user,
      before
    });
    const ids = jobs.flatMap(job => job.sweep ?? []);
    return { question, jobs, sweeps: ids.length ? await model.api.sweeps(ids) : [] };
  }, [model, question, search, state, user, before]);
  const { answer, problem } = useAnswer(shown && connection === 'connected' ? ask : null, status);
  const page = answer?.question === question ? answer.jobs : [];
  const next = page[PAGE_JOBS - 1]?.id;
  // Of a long queue the model has only some, which would look like all.
  const hasAllWaiting = jobs.filter(job => job.state === 'pending').length >= (status?.jobs.pending ?? 0);
  const leads = (job: Job): boolean =>
    job.id > (next ?? 0) ||
    (job.state === 'pending' ? hasAllWaiting || (job.place ?? Infinity) <= NEXT_JOBS : isActive(job));
  // The model hears of a change before the page is read again.
  const live = jobs.filter(job => (!before && leads(job)) || page.some(({ id }) => id === job.id));
  const matching = withJobs(page, live).filter(
    job =>
      (!user || job.user === user) &&
      (!state || state.split(',').includes(job.state)) &&
      (job.name.toLowerCase().includes(search.toLowerCase()) || String(job.id) === search)
  );
  const ordered = [
    ...matching.filter(job => isActive(job) && job.state !== 'pending'),
    ...matching.filter(job => job.state === 'pending').sort(byPlace),
    ...matching.filter(job => !isActive(job))
  ];
  const folded = new Set<number>();
  return {
    rows: ordered.filter(({ sweep }) => !sweep || (!folded.has(sweep) && folded.add(sweep))),
    sweeps: [...sweeps, ...(answer?.sweeps ?? [])],
    next,
    loading: answer?.question !== question,
    problem
  };
}
