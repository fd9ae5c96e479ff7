import { nameToChange } from '../names';
import { confirmByName } from '../parts/dialogs';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { accessFields, addAction, edit, firstAudience } from './editing';

export function addEnvironmentCommands(props: IViewProps): void {
  addAction(props, CommandIDs.editEnvironment, trans.__('Edit environment'), name =>
    edit(props.model, {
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
      defaults: firstAudience(props.model),
      request: (changes, { users }) => (name ? changes : { text: '', users, ...changes })
    })
  );
  addAction(props, CommandIDs.deleteEnvironment, trans.__('Delete environment'), async listed => {
    const { api, snapshot } = props.model;
    const name = nameToChange(await api.show('environments', listed), snapshot.status);
    await confirmByName({
      name,
      title: trans.__('Delete the environment %1?', name),
      effect: trans.__('Jobs that were submitted with it still get it.'),
      destroy: () => api.delete('environments', name)
    });
  });
}
