import { duration, moment } from '../format';
import { whose } from '../interactive/loans';
import { trans } from '../translation';
import type { Job } from '../types';

export type Fact = [label: string, value: string | null | undefined];

/** Who has lent what, and what happens next. */
export function suspensionFacts(job: Job, jobs: readonly Job[], now: number): Fact[] {
  if (!job.suspended) {
    return [[trans.__('Borrowed from'), whose(job.borrows_from, jobs)]];
  }
  const { since, borrowers, way_back_s, lends_until, culled_at } = job.suspended;
  return [
    [trans.__('Suspended since'), moment(since)],
    [way_back_s === null ? trans.__('In use by') : trans.__('Lent to'), whose(borrowers, jobs)],
    [trans.__('Back within'), way_back_s === null ? null : duration(way_back_s * 1000)],
    [trans.__('Loan ends'), lends_until && moment(lends_until)],
    [trans.__('Culled in'), culled_at && duration(Date.parse(culled_at) - now)]
  ];
}
