import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, showDialog, showErrorMessage, WidgetTracker } from '@jupyterlab/apputils';
import { PageConfig } from '@jupyterlab/coreutils';
import type { IDocumentManager } from '@jupyterlab/docmanager';
import type { Terminal } from '@jupyterlab/services';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { messageOf } from '../api';
import { saveEdits } from '../documents';
import { confirmByName } from '../parts/dialogs';
import { showTab } from '../parts/Tab';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { ChangeForm } from './ChangeForm';
import { JobTab } from './JobTab';

/** The commands that act on a job. Each takes its `id`. */
export function addJobCommands(
  { commands, shell }: JupyterFrontEnd,
  model: IDequeModel,
  documents: IDocumentManager,
  tabs: WidgetTracker<JobTab>
): void {
  const add = (
    command: string,
    label: string,
    act: (id: number, args: ReadonlyPartialJSONObject) => Promise<unknown>
  ): void => {
    commands.addCommand(command, {
      label,
      execute: args => act(Number(args.id), args).catch(error => showErrorMessage(label, messageOf(error)))
    });
  };

  add(CommandIDs.openJob, trans.__('Open job'), async id => {
    const make = (): JobTab => new JobTab(id, { model, commands });
    await showTab(shell, tabs, 'Deque job', tab => tab.jobId === id, make);
    void model.connect();
  });

  add(CommandIDs.cancelJob, trans.__('Cancel job'), async id => {
    const job = model.snapshot.jobs.find(job => job.id === id);
    if (job?.state === 'pending' || (await confirmCancel(id))) {
      await model.api.cancel(id);
    }
  });

  add(CommandIDs.deleteJob, trans.__('Delete job'), id =>
    confirmByName({
      name: String(id),
      title: trans.__('Delete job %1', id),
      effect: trans.__('Its log and outputs go with it.'),
      destroy: async () => {
        await model.api.deleteJob(id);
        tabs.find(tab => tab.jobId === id)?.dispose();
      }
    })
  );

  add(CommandIDs.holdJob, trans.__('Hold job'), id => model.api.hold(id));

  add(CommandIDs.releaseJob, trans.__('Release job'), id => model.api.release(id));

  add(CommandIDs.moveJob, trans.__('Move job to queue'), id => {
    const { jobs, queues } = model.snapshot;
    const current = jobs.find(job => job.id === id)?.queue;
    return new ChangeForm({
      label: trans.__('Queue'),
      hint: trans.__('The job waits under the rules of that queue.'),
      choices: queues.map(queue => queue.name).filter(name => name !== current),
      send: queue => model.api.move(id, queue)
    }).ask(trans.__('Move job %1', id), trans.__('Move'));
  });

  add(CommandIDs.extendJob, trans.__('Extend job'), id =>
    new ChangeForm({
      label: trans.__('Time to add'),
      hint: trans.__('Such as 30m or 2h, within the limit of its queue.'),
      send: duration => model.api.extend(id, duration)
    }).ask(trans.__('Extend job %1', id), trans.__('Extend'))
  );

  add(CommandIDs.rerunJob, trans.__('Rerun job'), async id => {
    const { file, environment, source } = (await model.api.job(id)).spec;
    if (!source.git) {
      await saveEdits(documents, file, environment.requirements);
    }
    await commands.execute(CommandIDs.openJob, { id: (await model.api.rerun(id)).id });
  });

  add(CommandIDs.openTerminal, trans.__('Open terminal'), async id => {
    const tab = (await commands.execute('terminal:create-new')) as {
      content: { session: Terminal.ITerminalConnection };
    };
    tab.content.session.send({
      type: 'stdin',
      content: [`${PageConfig.getOption('dequeCommand')} exec ${id}\r`]
    });
  });

  add(CommandIDs.copyOutput, trans.__('Copy output'), async (id, args) => {
    await commands.execute('filebrowser:go-to-path', {
      path: await model.api.copyOutput(id, args.path as string)
    });
  });

  add(CommandIDs.openOutput, trans.__('Open output'), async (id, args) => {
    const path = await model.api.copyOutput(id, args.path as string);
    const widget = documents.findWidget(path, null);
    const context = widget && documents.contextForWidget(widget);
    if (context && !context.model.dirty) {
      await context.revert(); // the copy may be newer than what its tab shows
    }
    // It is opened to be read, so it needs no kernel.
    await commands.execute('docmanager:open', { path, kernelPreference: { shouldStart: false } });
  });
}

async function confirmCancel(id: number): Promise<boolean> {
  const { button } = await showDialog({
    title: trans.__('Cancel job %1?', id),
    body: trans.__('It is stopped now. Its log and outputs are kept.'),
    buttons: [
      Dialog.cancelButton({ label: trans.__('Keep running') }),
      Dialog.warnButton({ label: trans.__('Cancel job') })
    ]
  });
  return button.accept;
}
