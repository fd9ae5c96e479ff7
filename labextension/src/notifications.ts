import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';

import { stateWord } from './format';
import { CommandIDs, IDequeModel } from './tokens';
import { trans } from './translation';
import type { Job } from './types';

const SHOWN_MS = 8000;
const MAX_NAME_CHARS = 60;

/** Tells the user when one of their own jobs ends. */
export function notifyOfEndedJobs({ commands, restored }: JupyterFrontEnd, model: IDequeModel): void {
  let shownUntil: number[] = [];
  const notify = (job: Job): void => {
    if (job.user !== model.snapshot.status?.user) {
      return;
    }
    const { id, state, spec } = job;
    const actions = [
      { label: trans.__('Show job'), callback: () => void commands.execute(CommandIDs.openJob, { id }) }
    ];
    if (job.started_at && spec.file?.toLowerCase().endsWith('.ipynb')) {
      const path = PathExt.basename(spec.file);
      actions.push({
        label: trans.__('Open notebook'),
        callback: () => void commands.execute(CommandIDs.openOutput, { id, path })
      });
    }
    // When many end together, the rest go straight to the notification centre.
    shownUntil = shownUntil.filter(time => time > Date.now());
    const toast = shownUntil.length < 3 && shownUntil.push(Date.now() + SHOWN_MS) > 0;
    Notification.emit(
      `${trans.__('Job %1', id)} (${job.name.slice(0, MAX_NAME_CHARS)}): ${stateWord(state)}`,
      state === 'succeeded' ? 'success' : state === 'cancelled' ? 'info' : 'error',
      { actions, autoClose: toast ? SHOWN_MS : 0 }
    );
  };
  // What ended while the page was closed is known before JupyterLab can show a notification.
  model.jobEnded.connect((_, job) => void restored.then(() => notify(job)));
}
