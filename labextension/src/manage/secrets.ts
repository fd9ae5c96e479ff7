import type { CommandRegistry } from '@lumino/commands';

import { ApiError } from '../api';
import { addAction } from '../parts/commands';
import { confirmByName, showWarnings } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import { FieldsForm } from '../parts/FieldsForm';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { mistakesInSecret } from './secretNames';

export function addSecretCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.setSecret, trans.__('Set secret'), async ({ name }) => {
    const forGroups = trans.__('For a group’s members, write @GROUP/NAME.');
    const naming: IField = {
      path: 'name',
      label: trans.__('Name'),
      placeholder: 'HF_TOKEN',
      hint: `${trans.__('The variable that a job gets.')} ${model.snapshot.status?.admin ? forGroups : ''}`
    };
    const form = new FieldsForm({
      fields: [
        ...(name ? [] : [naming]),
        {
          path: 'value',
          label: trans.__('Value'),
          kind: 'password',
          hint: trans.__('It is never shown again. Each job that starts from now on gets it.')
        }
      ],
      values: {},
      send: async ({ name: typed = name, value }) => {
        const { user } = await model.api.status(true);
        const taken = name ? [] : await model.api.list('secrets');
        const mistakes = mistakesInSecret({ name: typed, value }, taken, user);
        if (Object.keys(mistakes).length) {
          throw new ApiError('', 'invalid', mistakes);
        }
        return model.api.setSecret(typed as string, value);
      }
    });
    const title = name ? trans.__('New value for %1', name) : trans.__('New secret');
    await showWarnings(await form.ask(title, trans.__('Save')));
  });
  addAction(commands, CommandIDs.deleteSecret, trans.__('Delete secret'), ({ name }) =>
    confirmByName({
      name,
      title: trans.__('Delete the secret %1?', name),
      effect:
        trans.__('A waiting job that names it fails when its turn comes.') +
        templatesNaming(model.snapshot.templates, 'secrets', name),
      destroy: () => model.api.delete('secrets', name)
    })
  );
}
