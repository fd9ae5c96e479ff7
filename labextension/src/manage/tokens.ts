import type { CommandRegistry } from '@lumino/commands';

import { addAction } from '../parts/commands';
import { confirmByName, showSecret } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import { FieldsForm } from '../parts/FieldsForm';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';

export function addTokenCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.newToken, trans.__('New token'), async () => {
    const { user, admin, public_url } = await model.api.status(true);
    const whose: IField[] = [
      { path: 'user', label: trans.__('User'), placeholder: user, empty: user },
      {
        path: 'admin',
        label: trans.__('Admin'),
        kind: 'check',
        hint: trans.__('It can change everything, and read everyone’s jobs.')
      }
    ];
    const form = new FieldsForm({
      fields: [
        ...(admin ? whose : []),
        {
          path: 'note',
          label: trans.__('Note'),
          empty: '',
          hint: trans.__('What it is for, such as “laptop”.')
        }
      ],
      send: changes => model.api.createToken({ user, ...changes })
    });
    const made = await form.ask(trans.__('New token'), trans.__('Create'));
    if (made) {
      const advice = trans.__('Put it in DEQUE_TOKEN, or give it to: deque login %1', public_url ?? 'URL');
      await showSecret(trans.__('Token for %1', made.user), advice, made.token);
    }
  });
  addAction(commands, CommandIDs.revokeToken, trans.__('Revoke token'), ({ name }) =>
    confirmByName({
      name,
      title: trans.__('Revoke the token %1?', name),
      effect: trans.__('Every client and agent that uses it is cut off at once.'),
      action: trans.__('Revoke'),
      destroy: () => model.api.delete('tokens', name)
    })
  );
}
