import type { CommandRegistry } from '@lumino/commands';

import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { accessFields, edit } from './editing';

function fields(): IField[] {
  const limit = { part: trans.__('Limits'), placeholder: trans.__('No limit'), half: true };
  return [
    { path: 'title', label: trans.__('Title'), empty: '' },
    {
      path: 'priority',
      label: trans.__('Priority'),
      empty: 0,
      hint: trans.__('Higher goes first.'),
      half: true
    },
    {
      path: 'policy',
      label: trans.__('Policy'),
      choices: [
        ['fifo', trans.__('First come, first served')],
        ['fair', trans.__('Fair share')]
      ],
      half: true
    },
    {
      path: 'preemptible',
      label: trans.__('Preemptible'),
      kind: 'check',
      hint: trans.__('Its jobs may be stopped for those of a higher priority.')
    },
    ...accessFields(),
    { ...limit, path: 'max_time', label: trans.__('Longest batch job') },
    { ...limit, path: 'max_interactive_time', label: trans.__('Longest interactive job') },
    { ...limit, path: 'idle_timeout', label: trans.__('Idle timeout'), placeholder: '' },
    { ...limit, path: 'max_gpus_per_user', label: trans.__('GPUs per user') }
  ];
}

export function addQueueCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.editQueue, trans.__('Edit queue'), ({ name }) =>
    edit(model, {
      kind: 'queues',
      name,
      title: name ? trans.__('Edit queue %1', name) : trans.__('New queue'),
      fields: fields(),
      defaults: { priority: 0, policy: 'fifo' }
    })
  );
  addAction(commands, CommandIDs.deleteQueue, trans.__('Delete queue'), ({ name }) => {
    const others = model.snapshot.queues.map(queue => queue.name).filter(other => other !== name);
    const choices: [string, string][] = [
      ['', trans.__('Choose a queue')],
      ...others.map((other): [string, string] => [other, other])
    ];
    return confirmByName({
      name,
      title: trans.__('Delete the queue %1?', name),
      effect:
        trans.__('If it has jobs, another queue must take them over.') +
        templatesNaming(model.snapshot.templates, 'queue', name),
      fields: [{ path: 'move_to', label: trans.__('Move its jobs to'), choices }],
      destroy: ({ move_to }) => model.api.delete('queues', name, { move_to })
    });
  });
}
