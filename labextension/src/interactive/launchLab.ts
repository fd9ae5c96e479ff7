import type { JupyterFrontEnd } from '@jupyterlab/application';
import { InputDialog, Notification } from '@jupyterlab/apputils';
import { UUID } from '@lumino/coreutils';

import { addAction } from '../parts/commands';
import { isSavedJob, suggestTemplate } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isActive } from '../types';

/** The commands that run a whole JupyterLab as a job, and open it. Without a template's `name`, it asks for one. */
export function addLabCommands({ commands }: JupyterFrontEnd, model: IDequeModel): void {
  const { api } = model;
  const title = trans.__('Launch JupyterLab');

  async function choose(): Promise<string | null> {
    await model.connect();
    const templates = (await api.list('templates')).filter(template => !isSavedJob(template));
    const items = templates.map(({ name }) => name);
    const current = suggestTemplate(templates)?.name;
    const label = trans.__('Compute template');
    return (await InputDialog.getItem({ title, label, items, current, okLabel: trans.__('Launch') })).value;
  }

  /** A browser opens a tab only on a click, so the user is asked for one. */
  function offerWhenReady(id: number): void {
    let offer: string | undefined;
    const review = (): void => {
      const job = model.snapshot.jobs.find(job => job.id === id);
      if (job && !isActive(job)) {
        model.changed.disconnect(review);
        if (offer) {
          Notification.dismiss(offer);
        }
      } else if (job?.url) {
        offer ??= Notification.success(trans.__('The JupyterLab of job %1 is ready.', id), {
          autoClose: false,
          actions: [
            { label: trans.__('Open'), callback: () => void commands.execute(CommandIDs.openLab, { id }) }
          ]
        });
      }
    };
    model.changed.connect(review);
  }

  async function launch(given: { name: string }): Promise<void> {
    const name = given.name || (await choose());
    if (name) {
      const variables = [`JUPYTER_BASE_URL=${api.labPath('{id}')}`];
      const { id } = await api.submit(
        { kind: 'notebook', name: 'JupyterLab', templates: [name], environment: { variables } },
        UUID.uuid4()
      );
      offerWhenReady(id);
      await commands.execute(CommandIDs.openJob, { id });
    }
  }

  addAction(commands, CommandIDs.launchLab, title, launch, {
    label: ({ name }) => (name ? title : trans.__('Launch JupyterLab…')),
    isVisible: ({ name }) =>
      !model.snapshot.templates.some(template => template.name === name && isSavedJob(template))
  });

  commands.addCommand(CommandIDs.openLab, {
    label: trans.__('Open JupyterLab'),
    execute: ({ id }) => {
      const job = model.snapshot.jobs.find(job => job.id === id);
      const url = job && api.labUrl(job);
      if (url) {
        window.open(url, '_blank', 'noopener');
      }
    }
  });
}
