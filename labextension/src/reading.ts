import type { Api } from './api';
import type { ISnapshot } from './tokens';
import { isActive, Job } from './types';

/** However long the queue is, no more than this is read for each change. */
const NEWEST_JOBS = 100;
const KEPT_JOBS = 50;
export const NEXT_JOBS = 10;

/** `heard` are the jobs that were read one by one, latest last. A long list leaves them out, and they must not vanish. */
export async function readEverything(api: Api, heard: Map<number, Job>): Promise<ISnapshot> {
  const [status, newest, templates, queues, gpus, services] = await Promise.all([
    api.status(),
    api.jobs({ limit: NEWEST_JOBS }),
    api.list('templates'),
    api.list('queues'),
    api.gpus(),
    api.list('services')
  ]);
  const isCut = newest.length === NEWEST_JOBS;
  const [holding, next, sweeps] = await Promise.all([
    isCut ? api.jobs({ state: 'starting,running,suspended,stopping' }) : [],
    isCut ? api.line(NEXT_JOBS) : [],
    isCut || newest.some(job => job.sweep) ? api.sweeps() : []
  ]);
  const kept = isCut ? [...heard.values()].filter(job => job.state === 'pending' || !isActive(job)) : [];
  const jobs = withJobs(kept, [...newest, ...holding, ...next]);
  return { connection: 'connected', problem: '', status, jobs, sweeps, services, templates, queues, gpus };
}

export function remember(heard: Map<number, Job>, jobs: Job[]): void {
  for (const job of jobs) {
    heard.delete(job.id);
    heard.set(job.id, job);
  }
  [...heard.keys()].slice(0, -KEPT_JOBS).forEach(id => heard.delete(id));
}

/** Newest first. Where both have a job, `newer` wins. */
export const withJobs = (jobs: readonly Job[], newer: readonly Job[]): Job[] =>
  [...new Map([...jobs, ...newer].map(job => [job.id, job])).values()].sort((a, b) => b.id - a.id);
