import type { JupyterFrontEnd } from '@jupyterlab/application';

import { messageOf } from '../api';
import { bareName, nameToChange } from '../names';
import { addAction } from '../parts/commands';
import { confirmByName, showWarnings } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import { FieldsForm } from '../parts/FieldsForm';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Template } from '../types';
import { addBuiltInCommands } from './builtIn';

const FIRST_TEXT = `description: One GPU for two hours
resources:
  gpus: 1
  cpus: 1
time_limit: 2h
`;

/** Asks for those of a template's name and its YAML that `draft` has. */
async function askAndSave<T extends { name?: string; text?: string }>(
  title: string,
  action: string,
  draft: T,
  save: (draft: T) => Promise<Template>
): Promise<void> {
  const hint = trans.__('Any fields of a job. With a command or a file, it is a saved job.');
  const fields: IField[] = [
    { path: 'name', label: trans.__('Name'), empty: '' },
    { path: 'text', label: trans.__('YAML'), kind: 'code', rows: 14, hint }
  ];
  const form = new FieldsForm({
    fields: fields.filter(({ path }) => path in draft),
    values: draft,
    send: changes => {
      const typed = { ...draft, ...changes };
      // The name becomes part of a URL, where these would mean another route.
      if (typed.name !== undefined && /^\.*$/.test(typed.name)) {
        throw new Error(trans.__('Give the template a name, such as finetune.'));
      }
      // The fields that a refusal names are the YAML's and not the form's, so it is shown whole.
      return save(typed).catch(error => Promise.reject(new Error(messageOf(error))));
    }
  });
  await showWarnings(await form.ask(title, action));
}

/** The commands that manage templates. All but the one that makes a new template take a `name`. */
export function addTemplateCommands({ commands }: JupyterFrontEnd, model: IDequeModel): void {
  const { api } = model;
  const listed = (name: unknown): Template | undefined =>
    model.snapshot.templates.find(template => template.name === name);
  /** One that only those see who may change the template. */
  const addChange = (command: string, label: string, act: (name: string) => Promise<void>): void => {
    const change = ({ name }: { name: string }): Promise<void> => {
      const template = listed(name);
      return act(template ? nameToChange(template, model.snapshot.status) : name);
    };
    addAction(commands, command, label, change, { isVisible: ({ name }) => Boolean(listed(name)?.editable) });
  };

  addAction(commands, CommandIDs.newTemplate, trans.__('New compute template…'), async () => {
    await model.connect();
    const draft = { name: '', text: FIRST_TEXT };
    await askAndSave(trans.__('New compute template'), trans.__('Save'), draft, ({ name, text }) =>
      api.set('templates', name, { text })
    );
  });

  addChange(CommandIDs.editTemplate, trans.__('Edit…'), async name => {
    const { text, revision } = await api.exportTemplate(name);
    await askAndSave(trans.__('Edit %1', name), trans.__('Save'), { text }, edited =>
      api.set('templates', name, edited, revision)
    );
  });

  addAction(commands, CommandIDs.cloneTemplate, trans.__('Clone…'), ({ name }) =>
    askAndSave(trans.__('Clone %1', name), trans.__('Clone'), { name: `${bareName(name)}-copy` }, copy =>
      api.cloneTemplate(name, copy.name)
    )
  );

  addAction(commands, CommandIDs.exportTemplate, trans.__('Export'), async ({ name }) => {
    const href = URL.createObjectURL(
      new Blob([(await api.exportTemplate(name)).text], { type: 'application/yaml' })
    );
    Object.assign(document.createElement('a'), { href, download: `${bareName(name)}.yaml` }).click();
    URL.revokeObjectURL(href);
  });

  addBuiltInCommands(commands, model);

  addChange(CommandIDs.deleteTemplate, trans.__('Delete…'), name =>
    confirmByName({
      name,
      title: trans.__('Delete the template %1?', name),
      effect:
        trans.__('Jobs that were submitted with it stay as they are.') +
        templatesNaming(model.snapshot.templates, 'templates', name),
      destroy: () => api.delete('templates', name)
    })
  );
}
