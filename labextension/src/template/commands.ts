import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, showDialog, showErrorMessage } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { messageOf } from '../api';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Template } from '../types';
import { TemplateForm } from './TemplateForm';

const FIRST_TEXT = `description: One GPU for two hours
resources:
  gpus: 1
  cpus: 1
time_limit: 2h
`;

/** The commands that manage templates. All but the one that makes a new template take a `name`. */
export function addTemplateCommands({ commands }: JupyterFrontEnd, model: IDequeModel): void {
  const { api } = model;
  const add = (
    command: string,
    label: string,
    act: (name: string) => Promise<void>,
    { changesIt } = { changesIt: false }
  ): void => {
    commands.addCommand(command, {
      label,
      isVisible: ({ name }) =>
        !changesIt || model.snapshot.templates.some(template => template.name === name && template.editable),
      execute: ({ name }) => act(name as string).catch(error => showErrorMessage(label, messageOf(error)))
    });
  };

  add(CommandIDs.newTemplate, trans.__('New compute template…'), async () => {
    await model.connect();
    const form = new TemplateForm(model, { name: '', text: FIRST_TEXT }, ({ name, text }) =>
      api.setTemplate(name, text)
    );
    await showWarnings(await form.ask(trans.__('New compute template'), trans.__('Save')));
  });

  add(
    CommandIDs.editTemplate,
    trans.__('Edit…'),
    async name => {
      const draft = { text: await api.exportTemplate(name) };
      const form = new TemplateForm(model, draft, ({ text }) => api.setTemplate(name, text));
      await showWarnings(await form.ask(trans.__('Edit %1', name), trans.__('Save')));
    },
    { changesIt: true }
  );

  add(CommandIDs.cloneTemplate, trans.__('Clone…'), async name => {
    const form = new TemplateForm(model, { name: `${name}-copy` }, copy =>
      api.cloneTemplate(name, copy.name)
    );
    await form.ask(trans.__('Clone %1', name), trans.__('Clone'));
  });

  add(CommandIDs.exportTemplate, trans.__('Export'), async name => {
    const href = URL.createObjectURL(
      new Blob([await api.exportTemplate(name)], { type: 'application/yaml' })
    );
    Object.assign(document.createElement('a'), { href, download: `${name}.yaml` }).click();
    URL.revokeObjectURL(href);
  });

  add(
    CommandIDs.deleteTemplate,
    trans.__('Delete…'),
    async name => {
      const { button } = await showDialog({
        title: trans.__('Delete the template %1?', name),
        body: trans.__('Jobs that were submitted with it stay as they are.'),
        buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: trans.__('Delete') })],
        defaultButton: 0
      });
      if (button.accept) {
        await api.deleteTemplate(name);
      }
    },
    { changesIt: true }
  );
}

/** In a dialog, since a notification cuts long text short. */
async function showWarnings(template: Template | null): Promise<void> {
  if (template?.warnings.length) {
    const body = new Widget();
    for (const textContent of template.warnings) {
      body.node.append(
        Object.assign(document.createElement('p'), { textContent, className: 'jp-deque-Notice' })
      );
    }
    const title = trans.__('%1 was saved, with warnings', template.name);
    await showDialog({ title, body, buttons: [Dialog.okButton()] });
  }
}
