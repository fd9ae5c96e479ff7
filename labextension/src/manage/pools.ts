import type { CommandRegistry } from '@lumino/commands';

import { writeMount } from '../mounts';
import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import { IField, pairsOf } from '../parts/fields';
import { templatesNaming } from '../templates';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Pool, Status } from '../types';
import type { Action } from './Actions';
import { cloudFields } from './cloud';
import { edit } from './editing';
import { kubernetesFields } from './kubernetes';
import { slurmFields } from './slurm';

/** As the CLI takes it, where a map such as `labels` is written `label.KEY=VALUE`. */
const writeShape = (shape: Record<string, string | number | Record<string, string> | null>): string =>
  Object.entries(shape)
    .flatMap(([name, value]) => {
      if (value === null || (name === 'nodes' && value === 1)) {
        return [];
      }
      return typeof value === 'object'
        ? pairsOf(value).map(pair => `${name.replace(/s$/, '')}.${pair}`)
        : `${name}=${value}`;
    })
    .join(',');

const inPart = (part: string, fields: IField[]): IField[] => fields.map(field => ({ ...field, part }));

const fields = (): IField[] => [
  { path: 'provider', label: trans.__('Provider'), half: true },
  { path: 'region', label: trans.__('Region'), half: true },
  ...inPart(trans.__('For each job'), [
    {
      path: 'cpus_per_gpu',
      label: trans.__('CPUs per GPU'),
      hint: trans.__('For jobs that ask for none.'),
      half: true
    },
    {
      path: 'memory_per_gpu',
      label: trans.__('Memory per GPU'),
      hint: trans.__('Such as 32GiB.'),
      half: true
    },
    {
      path: 'bind_mounts',
      label: trans.__('Mounts'),
      kind: 'lines',
      empty: [],
      writeLine: writeMount,
      hint: trans.__('One HOST:CONTAINER or HOST:CONTAINER:ro a line.')
    },
    {
      path: 'variables',
      label: trans.__('Variables'),
      kind: 'pairs',
      empty: {},
      hint: trans.__('One NAME=VALUE a line. One shown as *** keeps its value.')
    }
  ]),
  ...inPart(trans.__('Growing and shrinking'), [
    { path: 'min_nodes', label: trans.__('Fewest nodes'), empty: 0, placeholder: '0', half: true },
    { path: 'max_nodes', label: trans.__('Most nodes'), empty: 0, placeholder: '0', half: true },
    {
      path: 'shapes',
      label: trans.__('Shapes'),
      kind: 'lines',
      empty: [],
      writeLine: writeShape,
      hint: trans.__('One kind of node a line, such as gpus=4,cpus=32,memory=200GiB.')
    },
    {
      path: 'add_command',
      label: trans.__('Add command'),
      hint: trans.__('Gets a machine, and has it run deque agent.')
    },
    {
      path: 'remove_command',
      label: trans.__('Remove command'),
      hint: trans.__('Gives back the machine $DEQUE_NODE.')
    },
    { path: 'idle_period', label: trans.__('Idle period'), empty: '10m', placeholder: '10m', half: true },
    { path: 'join_timeout', label: trans.__('Join timeout'), empty: '15m', placeholder: '15m', half: true }
  ])
];

/** A cluster's own autoscaler does what these do. */
const FOR_MACHINES = ['min_nodes', 'add_command', 'remove_command', 'idle_period'];

const editCluster = (model: IDequeModel, name: string): Promise<void> =>
  edit(model, {
    kind: 'pools',
    name,
    title: name ? trans.__('Edit pool %1', name) : trans.__('New Kubernetes pool'),
    fields: [
      ...kubernetesFields(!name, writeShape),
      ...fields().filter(field => !FOR_MACHINES.includes(field.path))
    ],
    patience: trans.__('Checking the connection and the rights…'),
    request: changes => ({ kubernetes: {}, ...changes })
  });

function editSlurm(model: IDequeModel, name: string): Promise<void> {
  const all = fields().filter(field => !field.path.endsWith('_command'));
  const needed = all.filter(field => ['shapes', 'max_nodes'].includes(field.path));
  return edit(model, {
    kind: 'pools',
    name,
    title: name ? trans.__('Edit pool %1', name) : trans.__('New Slurm pool'),
    fields: [
      ...needed.map(field => ({ ...field, part: undefined, half: false })),
      ...slurmFields(),
      ...all.filter(field => !needed.includes(field))
    ],
    patience: trans.__('Checking the cluster, and installing Deque there…'),
    request: changes => ({ slurm: {}, ...changes })
  });
}

function editCloud(model: IDequeModel, name: string): Promise<void> {
  const all = fields().filter(field => !/^(provider|region|shapes|.*_command)$/.test(field.path));
  const cap = all.filter(field => field.path === 'max_nodes');
  const own = cloudFields(!name);
  return edit(model, {
    kind: 'pools',
    name,
    title: name ? trans.__('Edit pool %1', name) : trans.__('New cloud pool'),
    fields: [
      ...own.filter(field => !field.part),
      ...cap.map(field => ({ ...field, part: undefined, placeholder: undefined, half: false })),
      ...own.filter(field => field.part),
      ...all.filter(field => !cap.includes(field))
    ],
    defaults: { cloud: { provider: 'aws' } },
    patience: trans.__('Asking the provider about these machines…'),
    request: (changes, old) => ({
      ...changes,
      cloud: { provider: old.cloud?.provider, ...(changes.cloud as object | undefined) }
    })
  });
}

/** Not even an admin changes another's own pool. */
export function poolActions({ owner }: Pool, status: Status | null): Action[] {
  const isOwn = owner === status?.user;
  const editing: Action[] = isOwn || !owner ? [[CommandIDs.editPool, trans.__('Edit')]] : [];
  return isOwn || status?.admin ? [...editing, [CommandIDs.deletePool, trans.__('Delete')]] : [];
}

function effectOfDeleting({ cloud, kubernetes, slurm }: Pool): string {
  if (cloud) {
    return trans.__('Its machines are ended, and its settings are lost. It must run no jobs.');
  }
  if (slurm) {
    return trans.__('Its pilots are cancelled, and its settings are lost. It must run no jobs.');
  }
  return kubernetes
    ? trans.__('Its credentials and settings are forgotten. The cluster itself stays as it is.')
    : trans.__('Its settings and its log of checks are lost. It must have no nodes.');
}

export function addPoolCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.editPool, trans.__('Edit pool'), async ({ name }) => {
    const pool = name ? await model.api.show('pools', name) : null;
    if (pool?.cloud) {
      return editCloud(model, name);
    }
    if (pool?.slurm) {
      return editSlurm(model, name);
    }
    return pool?.kubernetes
      ? editCluster(model, name)
      : edit(model, {
          kind: 'pools',
          name,
          title: name ? trans.__('Edit pool %1', name) : trans.__('New pool'),
          fields: fields()
        });
  });
  addAction(commands, CommandIDs.newCloudPool, trans.__('New cloud pool'), () => editCloud(model, ''));
  addAction(commands, CommandIDs.newSlurmPool, trans.__('New Slurm pool'), () => editSlurm(model, ''));
  addAction(commands, CommandIDs.newKubernetesPool, trans.__('New Kubernetes pool'), () =>
    editCluster(model, '')
  );
  addAction(commands, CommandIDs.checkPool, trans.__('Check pool'), ({ name }) =>
    model.api.operate('pools', name, 'check')
  );
  addAction(commands, CommandIDs.deletePool, trans.__('Delete pool'), async ({ name }) =>
    confirmByName({
      name,
      title: trans.__('Delete the pool %1?', name),
      effect:
        effectOfDeleting(await model.api.show('pools', name)) +
        templatesNaming(model.snapshot.templates, 'placement.pool', name),
      fields: [
        {
          path: 'force',
          kind: 'check',
          label: trans.__('Force'),
          hint: trans.__('Its jobs and their results are lost.')
        }
      ],
      destroy: ({ force }) => model.api.delete('pools', name, { confirm: name, force: force ? '1' : '' })
    })
  );
}
