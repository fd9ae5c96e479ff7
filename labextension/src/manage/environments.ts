import type { CommandRegistry } from '@lumino/commands';

import { nameToChange } from '../names';
import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { accessFields, edit, firstAudience } from './editing';

export function addEnvironmentCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.editEnvironment, trans.__('Edit environment'), ({ name }) =>
    edit(model, {
      kind: 'environments',
      name,
      title: name ? trans.__('Edit environment %1', name) : trans.__('New environment'),
      fields: [
        {
          path: 'text',
          label: trans.__('Definition'),
          kind: 'code',
          hint: trans.__('A conda YAML, or pip requirements. A node builds it when a job first needs it.')
        },
        ...accessFields()
      ],
      defaults: firstAudience(model),
      request: (changes, { users }) => (name ? changes : { text: '', users, ...changes })
    })
  );
  addAction(
    commands,
    CommandIDs.deleteEnvironment,
    trans.__('Delete environment'),
    async ({ name: listed }) => {
      const { api, snapshot } = model;
      const name = nameToChange(await api.show('environments', listed), snapshot.status);
      await confirmByName({
        name,
        title: trans.__('Delete the environment %1?', name),
        effect:
          trans.__('Jobs that were submitted with it still get it.') +
          templatesNaming(snapshot.templates, 'environment.name', listed),
        destroy: () => api.delete('environments', name)
      });
    }
  );
}
