import type { IDequeModel } from '../tokens';
import type { Job } from '../types';

/** Each takes a request, and a job may wait for a whole sweep. The controller follows the rest. */
const MAX_FOLLOWED = 20;

/** The job with what its rerun will wait for: a predecessor that did not succeed gives way to its own rerun. */
export async function withPresentPredecessors(api: IDequeModel['api'], job: Job): Promise<Job> {
  async function present(id: number | string, index: number): Promise<number | string> {
    let found = index < MAX_FOLLOWED ? await api.job(Number(id)).catch(() => null) : null;
    while (found) {
      id = found.id;
      const next: number | null = found.state === 'succeeded' ? null : found.rerun_as;
      found = next ? await api.job(next).catch(() => null) : null;
    }
    return id;
  }
  const after = await Promise.all(job.spec.after.map(present));
  const after_any = await Promise.all(job.spec.after_any.map(present));
  return { ...job, spec: { ...job.spec, after, after_any } };
}
