import type { IField } from '../parts/fields';
import { trans } from '../translation';
import type { Queue } from '../types';
import { Draft, kindOfDraft } from './draft';

export type RunField = IField & { path: keyof Draft };

const when = (condition: unknown, ...fields: RunField[]): RunField[] => (condition ? fields : []);

/** What to run. `files` are suggested. */
export function sourceFields({ from, file }: Draft, files: string[]): RunField[] {
  const stem =
    from === 'command' || kindOfDraft({ from, file } as Draft) === 'job-file'
      ? ''
      : /([^/]*)\.\w+$/.exec(file)?.[1];
  return [
    {
      path: 'from',
      label: trans.__('Source'),
      half: true,
      choices: [
        ['', trans.__('A file and its folder')],
        ['git', trans.__('A Git repository')],
        ['command', trans.__('A shell line')]
      ]
    },
    { path: 'name', label: trans.__('Name'), placeholder: stem, half: true },
    ...when(
      from === 'git',
      { path: 'source.git', label: trans.__('Repository'), placeholder: 'https://…', half: true },
      { path: 'source.ref', label: trans.__('Branch, tag or commit'), placeholder: 'HEAD', half: true }
    ),
    from === 'command'
      ? { path: 'command', label: trans.__('Command'), placeholder: 'python train.py' }
      : {
          path: 'file',
          label: trans.__('Main file'),
          placeholder: from
            ? trans.__('From the repository’s top')
            : trans.__('A notebook, script or job file'),
          suggestions: from ? [] : files
        }
  ];
}

export const argumentsField = (): RunField => ({
  path: 'args',
  label: trans.__('Arguments'),
  placeholder: trans.__('As you would type them in a shell')
});

export const parametersField = (): RunField => ({
  path: 'parameters',
  label: trans.__('Parameters'),
  kind: 'lines',
  hint: trans.__('One NAME=VALUE a line.')
});

export const timeFields = (queues: readonly Queue[]): RunField[] => [
  {
    path: 'queue',
    label: trans.__('Queue'),
    half: true,
    choices: [
      ['', trans.__('As the template or the file says')],
      ...queues.map(({ name, title }): [string, string] => [name, [name, title].filter(Boolean).join(' · ')])
    ]
  },
  {
    path: 'time_limit',
    label: trans.__('Time limit'),
    placeholder: trans.__('Such as 30m, 2h or 1d'),
    half: true
  }
];

/** Those under More. `kernels` are display names by name. */
export function foldedFields(
  draft: Draft,
  environments: string[],
  kernels: Record<string, string>,
  isRerun: boolean
): RunField[] {
  return [
    {
      path: 'environment.name',
      label: trans.__('Environment'),
      hint: trans.__('One of Deque’s, or a conda environment.'),
      suggestions: environments,
      half: true
    },
    {
      path: 'environment.image',
      label: trans.__('Image'),
      hint: trans.__('Runs it in a container, such as python:3.12.'),
      half: true
    },
    {
      path: 'environment.requirements',
      label: trans.__('Requirements file'),
      hint: trans.__('Its path, as “Copy Path” gives it.'),
      half: true
    },
    {
      path: 'tracking',
      label: trans.__('Tracking'),
      half: true,
      choices: [
        ['', trans.__('None')],
        ['tensorboard', 'TensorBoard'],
        ['mlflow', 'MLflow']
      ]
    },
    ...when(kindOfDraft(draft) === 'script' && Object.keys(kernels).length > 1, {
      path: 'kernel',
      label: trans.__('Python of the kernel'),
      choices: Object.entries(kernels)
    }),
    {
      path: 'bind_mounts',
      label: trans.__('Mounts'),
      kind: 'lines',
      hint: trans.__('One HOST:CONTAINER[:ro] a line.'),
      half: true
    },
    {
      path: 'environment.variables',
      label: trans.__('Variables'),
      kind: 'lines',
      hint: isRerun
        ? trans.__('One NAME=VALUE a line. A hidden value is kept.')
        : trans.__('One NAME=VALUE a line.'),
      half: true
    },
    ...when(draft.from !== 'git', {
      path: 'source.snapshot',
      label: trans.__('Snapshot: run a copy of the folder as it is now'),
      kind: 'check'
    }),
    { path: 'distributed', label: trans.__('Distributed: run on several nodes'), kind: 'check' },
    ...when(
      draft.distributed,
      {
        path: 'distributed.framework',
        label: trans.__('Framework'),
        half: true,
        choices: [
          ['pytorch', 'PyTorch'],
          ['tensorflow', 'TensorFlow'],
          ['mpi', 'Open MPI'],
          ['ray', 'Ray'],
          ['modin', 'Modin'],
          ['spark', 'Spark'],
          ['', trans.__('None: run it on each node')]
        ]
      },
      {
        path: 'distributed.nodes',
        flag: 'nodes',
        label: trans.__('Nodes'),
        hint: trans.__('Each gets the compute above.'),
        half: true
      }
    ),
    {
      path: 'retries',
      label: trans.__('Retries'),
      hint: trans.__('More attempts after a failure.'),
      half: true
    },
    {
      path: 'after',
      label: trans.__('After'),
      hint: trans.__('What must succeed first, such as 7, s12.'),
      half: true
    },
    ...when(isRerun, {
      path: 'after_any',
      label: trans.__('After any'),
      hint: trans.__('What must end first, however it does.'),
      half: true
    }),
    {
      path: 'notify',
      label: trans.__('Notify on'),
      hint: trans.__('start, failure, end, preemption, limit or all.'),
      half: true
    },
    {
      path: 'notify_to',
      label: trans.__('Notify to'),
      hint: trans.__('E-mail addresses or webhook URLs.'),
      half: true
    },
    {
      path: 'sweep',
      label: trans.__('Sweep'),
      kind: 'lines',
      hint: trans.__('One NAME=V1,V2 a line: a job for each.'),
      half: true
    },
    {
      path: 'max_running',
      label: trans.__('Max running'),
      hint: trans.__('Of the sweep’s jobs at once.'),
      half: true
    }
  ];
}
