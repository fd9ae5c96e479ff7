import type { CommandRegistry } from '@lumino/commands';

import { mistake } from '../api';
import { nameToChange } from '../names';
import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import type { IField, Values } from '../parts/fields';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { accessFields, edit, firstAudience } from './editing';

const contentFields = (): IField[] => [
  {
    path: 'source',
    label: trans.__('Folder or URL'),
    placeholder: trans.__('Such as data/images or s3://bucket/images'),
    hint: trans.__('It is read now, with your own rights. A path starts from Jupyter’s root folder.')
  },
  {
    path: 'in_place',
    label: trans.__('Leave it in place'),
    kind: 'check',
    hint: trans.__('For data too large to copy. Its jobs run only on nodes that see it.')
  }
];

const aboutFields = (): IField[] => [
  { path: 'description', label: trans.__('Description'), empty: '' },
  ...accessFields()
];

/** What the server extension takes. Left unticked, a new one is copied if it is small enough. */
function withSource(values: Values): Values {
  if (!values.source) {
    throw mistake('source', trans.__('Give a folder, a file or a URL.'));
  }
  return values;
}

export function addDatasetCommands(commands: CommandRegistry, model: IDequeModel): void {
  const patience = trans.__('Reading its files. Much data takes a while.');
  addAction(commands, CommandIDs.editDataset, trans.__('Edit data set'), ({ name }) =>
    edit(model, {
      kind: 'datasets',
      name,
      title: name ? trans.__('Edit data set %1', name) : trans.__('New data set'),
      fields: name ? aboutFields() : [...contentFields(), ...aboutFields()],
      defaults: firstAudience(model),
      patience: name ? undefined : patience,
      request: (changes, { users }) => (name ? changes : withSource({ users, ...changes }))
    })
  );
  addAction(commands, CommandIDs.newDatasetVersion, trans.__('New version of a data set'), ({ name }) =>
    edit(model, {
      kind: 'datasets',
      name,
      title: trans.__('New version of %1', name),
      fields: contentFields(),
      patience,
      valuesOf: ({ version }) => version,
      request: (changes, { version }) =>
        withSource({ source: version?.source, in_place: version?.in_place, ...changes })
    })
  );
  addAction(commands, CommandIDs.deleteDataset, trans.__('Delete data set'), async ({ name: listed }) => {
    const { api, snapshot } = model;
    const name = nameToChange(await api.show('datasets', listed), snapshot.status);
    await confirmByName({
      name,
      title: trans.__('Delete the data set %1?', name),
      effect:
        trans.__(
          'All its versions go, but not the folder or URL that it was set from. Jobs that wait or run still get theirs.'
        ) + templatesNaming(snapshot.templates, 'inputs', listed),
      destroy: () => api.delete('datasets', name)
    });
  });
}
