import type { JupyterFrontEnd } from '@jupyterlab/application';
import { showErrorMessage } from '@jupyterlab/apputils';

import { messageOf } from '../api';
import { bareName, nameToChange } from '../names';
import { confirmByName, showWarnings } from '../parts/dialogs';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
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
      execute: ({ name }) => {
        const { templates, status } = model.snapshot;
        const changed = changesIt && templates.find(template => template.name === name);
        return act(changed ? nameToChange(changed, status) : (name as string)).catch(error =>
          showErrorMessage(label, messageOf(error))
        );
      }
    });
  };

  add(CommandIDs.newTemplate, trans.__('New compute template…'), async () => {
    await model.connect();
    const form = new TemplateForm({ name: '', text: FIRST_TEXT }, ({ name, text }) =>
      api.set('templates', name, { text })
    );
    await showWarnings(await form.ask(trans.__('New compute template'), trans.__('Save')));
  });

  add(
    CommandIDs.editTemplate,
    trans.__('Edit…'),
    async name => {
      const { text, revision } = await api.exportTemplate(name);
      const form = new TemplateForm({ text }, edited => api.set('templates', name, edited, revision));
      await showWarnings(await form.ask(trans.__('Edit %1', name), trans.__('Save')));
    },
    { changesIt: true }
  );

  add(CommandIDs.cloneTemplate, trans.__('Clone…'), async name => {
    const form = new TemplateForm({ name: `${bareName(name)}-copy` }, copy =>
      api.cloneTemplate(name, copy.name)
    );
    await showWarnings(await form.ask(trans.__('Clone %1', name), trans.__('Clone')));
  });

  add(CommandIDs.exportTemplate, trans.__('Export'), async name => {
    const href = URL.createObjectURL(
      new Blob([(await api.exportTemplate(name)).text], { type: 'application/yaml' })
    );
    Object.assign(document.createElement('a'), { href, download: `${bareName(name)}.yaml` }).click();
    URL.revokeObjectURL(href);
  });

  add(
    CommandIDs.deleteTemplate,
    trans.__('Delete…'),
    name =>
      confirmByName({
        name,
        title: trans.__('Delete the template %1?', name),
        effect: trans.__('Jobs that were submitted with it stay as they are.'),
        destroy: () => api.delete('templates', name)
      }),
    { changesIt: true }
  );
}
