import { isActive, Job, Status } from './types';

interface ISeen {
  newest: number;
  active: number[];
}

/** Finds the jobs that have ended by comparing lists, which also works across a hidden or closed page. */
export class Endings {
  private _seen: ISeen | null = null;

  /** The jobs that have ended since the last list that this page, or else this browser, saw. */
  among(jobs: readonly Job[], status: Status): Job[] {
    // Not in JupyterLab's workspace: saving that would count as activity.
    const key = `jupyter-deque:seen:${status.user}@${status.host}:${status.home}`;
    const before = this._seen ?? recall(key);
    this._seen = {
      newest: jobs.reduce((most, job) => Math.max(most, job.id), this._seen?.newest ?? 0),
      active: jobs.filter(isActive).map(job => job.id)
    };
    try {
      localStorage.setItem(key, JSON.stringify(this._seen));
    } catch {
      // With no space to store it, only the next page load's notifications are lost.
    }
    const active = new Set(before?.active);
    return before ? jobs.filter(job => !isActive(job) && (active.has(job.id) || job.id > before.newest)) : [];
  }
}

function recall(key: string): ISeen | null {
  try {
    return JSON.parse(localStorage.getItem(key) ?? 'null') as ISeen | null;
  } catch {
    return null;
  }
}
