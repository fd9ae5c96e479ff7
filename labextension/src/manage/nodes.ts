import type { CommandRegistry } from '@lumino/commands';

import { size } from '../format';
import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import { IField, pairsOf } from '../parts/fields';
import { FieldsForm } from '../parts/FieldsForm';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Node } from '../types';
import type { Action } from './Actions';

/** Each shows faintly what holds now. */
function fields(node: Node): IField[] {
  const hardware = { part: trans.__('Hardware'), half: true };
  const pairs = { kind: 'pairs', hint: trans.__('One KEY=VALUE a line.'), half: true } as const;
  const [gpu] = node.gpus;
  return [
    { path: 'pool', label: trans.__('Pool'), placeholder: node.pool },
    { path: 'provider', label: trans.__('Provider'), placeholder: node.provider ?? '', half: true },
    { path: 'region', label: trans.__('Region'), placeholder: node.region ?? '', half: true },
    { ...pairs, path: 'labels', label: trans.__('Labels'), placeholder: pairsOf(node.labels).join('\n') },
    {
      ...pairs,
      path: 'taints',
      loneKeys: true,
      label: trans.__('Taints'),
      placeholder: pairsOf(node.taints).join('\n')
    },
    { ...hardware, path: 'cpus', label: trans.__('CPUs'), placeholder: String(node.cpus) },
    { ...hardware, path: 'memory', label: trans.__('Memory'), placeholder: size(node.memory_bytes) },
    { ...hardware, path: 'gpu_model', label: trans.__('GPU model'), placeholder: gpu?.model ?? '' },
    {
      ...hardware,
      path: 'gpu_memory',
      label: trans.__('GPU memory'),
      placeholder: gpu?.memory_bytes ? size(gpu.memory_bytes) : ''
    },
    {
      ...hardware,
      half: false,
      path: 'gpu_ids',
      label: trans.__('GPUs to offer'),
      kind: 'list',
      placeholder: node.gpus.map(gpu => gpu.index).join(', ')
    },
    {
      ...hardware,
      half: false,
      path: 'fence',
      label: trans.__('GPU fence'),
      choices: [
        ['', trans.__('On, where it works')],
        ['off', trans.__('Off: jobs can open each other’s GPUs')]
      ]
    }
  ];
}

const hasRealGpus = (node: Node): boolean => !node.takes_pods && node.gpus.some(gpu => !gpu.pretend);

export const nodeActions = (node: Node): Action[] => [
  [CommandIDs.editNode, trans.__('Edit')],
  node.drained ? [CommandIDs.resumeNode, trans.__('Resume')] : [CommandIDs.drainNode, trans.__('Drain')],
  ...(hasRealGpus(node) ? [[CommandIDs.testGpus, trans.__('Test GPUs')] as Action] : []),
  ...(node.kind === 'agent' ? [[CommandIDs.removeNode, trans.__('Remove')] as Action] : [])
];

export function addNodeCommands(commands: CommandRegistry, model: IDequeModel): void {
  const { api } = model;
  addAction(commands, CommandIDs.editNode, trans.__('Edit node'), async ({ name }) => {
    const node = await api.show('nodes', name);
    const form = new FieldsForm({
      intro: trans.__(
        'What you give here overrides what the node says of itself. An empty field is left to the node.'
      ),
      fields: fields(node),
      values: node.settings,
      send: changes => api.set('nodes', name, changes, node.revision)
    });
    await form.ask(trans.__('Edit node %1', name), trans.__('Save'));
  });
  addAction(commands, CommandIDs.drainNode, trans.__('Drain node'), ({ name }) =>
    api.operate('nodes', name, 'drain')
  );
  addAction(commands, CommandIDs.resumeNode, trans.__('Resume node'), ({ name }) =>
    api.operate('nodes', name, 'resume')
  );
  addAction(commands, CommandIDs.checkNode, trans.__('Check node'), ({ name }) =>
    api.operate('nodes', name, 'check')
  );
  addAction(commands, CommandIDs.testGpus, trans.__('Test GPUs'), ({ name }) =>
    api.operate('nodes', name, 'check?gpu=1')
  );
  addAction(commands, CommandIDs.removeNode, trans.__('Remove node'), async ({ name }) => {
    const { jobs } = await api.show('nodes', name);
    const hint = jobs.length
      ? trans._n('Its %1 job is lost.', 'Its %1 jobs are lost.', jobs.length)
      : trans.__('Files that have not come back from it are lost.');
    await confirmByName({
      name,
      title: trans.__('Remove the node %1?', name),
      effect: trans.__('Its agent ends its tasks and exits. To let its jobs finish, drain it first.'),
      action: trans.__('Remove'),
      fields: [{ path: 'force', kind: 'check', label: trans.__('Force'), hint }],
      destroy: ({ force }) => api.delete('nodes', name, force ? { force: '1' } : {})
    });
  });
}
