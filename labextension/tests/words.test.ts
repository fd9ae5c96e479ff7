import { duration, metricValue, milliseconds, runTime, size } from '../src/format';
import { limitsOf } from '../src/interactive/limits';
import { nameToChange } from '../src/names';
import { fits, rentOf, sizeOf } from '../src/run/hardware';
import { afterClick } from '../src/run/picking';
import { suggestTemplate, summaryOf, templatesNaming } from '../src/templates';
import type { Attempt, Job, Node, Pool, Status, Template } from '../src/types';
import { jobWith } from './builders';
import { table } from './table';

table('a duration', duration, {
  negative: [-5000, '0s'],
  'two units at most': [3_725_000, '1h 2m'],
  'no unit of zero': [86_460_000, '1d']
});

table('a duration of the API', milliseconds, {
  none: [null, 0],
  'two units': ['1h30m', 5_400_000],
  fraction: ['0.5s', 500]
});

const at = (seconds?: number): string | null => (seconds ? new Date(seconds * 1000).toISOString() : null);
const attempt = (from?: number, to?: number): Attempt =>
  ({ started_at: at(from), ended_at: at(to) }) as Attempt;

table(
  'the run time at second 100',
  (facts: Partial<Job>) => runTime(jobWith({}, { suspended_s: 0, ...facts }), 100_000),
  {
    'never started': [{ attempts: [attempt()] }, ''],
    running: [{ attempts: [attempt(70)] }, '30s'],
    'preempted, and waiting again': [{ attempts: [attempt(10, 50)] }, '40s'],
    'preempted, and just started again': [{ attempts: [attempt(10, 50), attempt(100)] }, '40s'],
    'less what it was suspended for': [
      { attempts: [attempt(10)], suspended: { since: at(60) } as Job['suspended'], suspended_s: 20 },
      '30s'
    ]
  }
);

table('a click on a template', (given: Parameters<typeof afterClick>) => afterClick(...given), {
  'replaces the ticked one': [[['gpu-1'], 'mine', false], ['mine']],
  'or follows it as a fallback': [
    [['gpu-1'], 'mine', true],
    ['gpu-1', 'mine']
  ],
  'unticks a ticked one': [[['gpu-1', 'mine'], 'gpu-1', true], ['mine']]
});

table('a size', size, { nothing: [0, '0 B'], fraction: [1536, '1.5 KiB'], huge: [2 ** 50, '1024 TiB'] });

table('a metric', (value: number | null | undefined) => metricValue(value), {
  rounded: [1 / 3, '0.333333'],
  whole: [123456789, '123456789'],
  'not a number': [null, 'not finite'],
  missing: [undefined, '']
});

function warnedAhead(time_limit: string): number[] {
  const job = jobWith({ time_limit }, { state: 'running', deadline: '2030-01-01T00:00:00Z' });
  return limitsOf(job).map(({ at, warnAt }) => (at - warnAt) / 1000);
}

table('seconds of warning before a limit', warnedAhead, {
  long: ['2h', [300]],
  'half of a short one': ['24s', [12]]
});

table(
  'the name by which Ada changes a template',
  (entry: { name: string; owner: string; by_admin?: boolean }) =>
    nameToChange({ revision: '1', ...entry }, { user: 'ada' } as Status),
  {
    'her own': [{ name: 'a', owner: 'ada' }, 'a'],
    'an admin’s': [{ name: 'a', owner: 'eve', by_admin: true }, 'a'],
    'a colleague’s': [{ name: 'a', owner: 'bob' }, 'bob/a'],
    'one that is listed in full': [{ name: 'bob/a', owner: 'bob' }, 'bob/a']
  }
);

const CARD = { model: 'NVIDIA A100', memory_bytes: 24 * 2 ** 30 };
const NODE = { name: 'gpu1', provider: 'campus', cpus: 4, memory_bytes: 2 ** 33, gpus: [CARD, CARD] } as Node;

table('whether a template fits a node', (spec: Template['spec']) => fits({ spec } as Template, NODE), {
  'all of it': [{ resources: { gpus: 2, cpus: 4, gpu_model: 'a100' } }, true],
  'too many GPUs': [{ resources: { gpus: 3 } }, false],
  'too many CPUs': [{ resources: { cpus: 5 } }, false],
  'another model': [{ resources: { gpus: 1, gpu_model: 'h100' } }, false],
  'another provider': [{ placement: { provider: 'aws' } }, false]
});

table(
  'a template’s size',
  (resources: object) => sizeOf({ spec: { resources } } as unknown as Template, [NODE]),
  {
    'read from the node': [{ gpus: 1 }, '1 GPU of 24 GiB · 1 CPU · shares 8 GiB RAM · on gpu1'],
    'as it says': [
      { gpus: 2, cpus: 2, memory: '4GiB', gpu_memory: '16GB' },
      '2 GPUs of 16GB or more · 2 CPUs · 4GiB RAM · on gpu1'
    ]
  }
);

const shape = (type: string, gpus: number): object => ({
  gpus,
  cpus: 4 * gpus,
  gpu_model: 'L4',
  labels: { 'node.kubernetes.io/instance-type': type }
});
const CLOUD = {
  provider: 'aws',
  region: 'us-east-1',
  cloud: { prices: { one: 0.8 } },
  shapes: [shape('one', 1), shape('four', 4)]
} as unknown as Pool;

table('what a template rents', (spec: object) => rentOf({ spec } as Template, CLOUD), {
  'the smallest that fits': [{ resources: { gpus: 1 } }, 'one · 1 L4 · 1 CPU · aws, us-east-1 · 0.8 an hour'],
  'the type that it names': [{ placement: { instance_type: 'four' } }, 'four · 1 CPU · aws, us-east-1']
});

table('a template in brief', (spec: object) => summaryOf({ spec } as Template), {
  'its description': [{ description: 'Mine', resources: { gpus: 2 } }, 'Mine'],
  'or else its size': [{ resources: { gpus: 2 } }, '2 GPUs · 1 CPU'],
  'which a saved job may take from another': [{ command: 'true', templates: ['gpu-1'] }, '']
});

function suggested(specs: Record<string, Template['spec']>): string | undefined {
  const templates = Object.entries(specs).map(([name, spec]) => ({
    name,
    spec,
    warnings: spec.queue === 'gone' ? ['No such queue.'] : []
  }));
  return suggestTemplate(templates as Template[])?.name;
}

table('the suggested template', suggested, {
  'the smallest with a GPU': [
    { cpu: {}, two: { resources: { gpus: 2 } }, one: { resources: { gpus: 1 } } },
    'one'
  ],
  'none that may cost money': [
    { rented: { resources: { gpus: 1 }, placement: { pool: 'a' } }, cpu: {} },
    'cpu'
  ],
  'none with a warning': [{ astray: { queue: 'gone', resources: { gpus: 1 } }, cpu: {} }, 'cpu'],
  'no saved job': [{ saved: { command: 'true', resources: { gpus: 1 } }, cpu: {} }, 'cpu']
});

const NAMERS = [
  { name: 'a', spec: { queue: 'fast', inputs: ['images@2'] } },
  { name: 'b', spec: { environment: { name: 'fast' }, inputs: ['images'] } }
] as unknown as Template[];

table(
  'the templates that a deletion breaks',
  ([path, name]: [string, string]) => templatesNaming(NAMERS, path, name).split(': ')[1],
  {
    'of a queue': [['queue', 'fast'], 'a.'],
    'of an environment': [['environment.name', 'fast'], 'b.'],
    'of a data set, in any version': [['inputs', 'images'], 'a, b.'],
    none: [['secrets', 'HF'], undefined]
  }
);
