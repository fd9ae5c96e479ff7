import { changesBetween } from '../src/run/changes';
import { Draft, draftOf, entriesOf } from '../src/run/draft';
import { withPresentPredecessors } from '../src/run/predecessors';
import type { IDequeModel } from '../src/tokens';
import type { Job } from '../src/types';
import { jobWith } from './builders';
import { table } from './table';

const SIZES = ['gpus', 'cpus', 'memory', 'gpu_model', 'gpu_memory'].map(name => `resources.${name}`);
const VARIABLES = { 'environment.variables': { A: '***', B: '***' } };
const KEPT = { name: 'job', queue: 'default', templates: ['cpu'], without: SIZES };

function changes([fields, edits]: [Record<string, unknown>, Partial<Draft>]): object {
  const before = draftOf(jobWith(fields));
  return changesBetween(entriesOf(before), entriesOf({ ...before, ...edits }));
}

table('what a rerun sends', changes, {
  'nothing, if nothing was edited': [
    [{ file: 'a.py', retries: 2, templates: ['a', 'b'], ...VARIABLES }, {}],
    {}
  ],
  'an edited field': [[{ time_limit: '1h', retries: 2 }, { time_limit: '2h' }], { time_limit: '2h' }],
  'the default of an emptied one': [
    [
      { time_limit: '1h', retries: 2, after: [1] },
      { time_limit: '', retries: '', after: '' }
    ],
    { time_limit: null, retries: 0, after: [] }
  ],
  'the defaults under a switch that was turned off': [
    [{ 'distributed.framework': 'mpi', 'distributed.nodes': 3 }, { distributed: '' }],
    { 'distributed.framework': null, 'distributed.nodes': 1 }
  ],
  'only the new lines, and the names of those that went': [
    [VARIABLES, { 'environment.variables': 'A=***\nC=3' }],
    { 'environment.variables': ['C=3'], without: ['B'] }
  ],
  'a dropped mount by its place in the container': [
    [{ bind_mounts: [{ host_path: null, claim: 'team', container_path: '/out' }] }, { bind_mounts: '' }],
    { without: ['/out'] }
  ],
  'a snapshot again, so that it is taken anew': [
    [{ 'source.snapshot': true }, {}],
    { 'source.snapshot': true }
  ],
  'a repository again, so that it is fetched anew': [
    [{ 'source.git': 'url', 'source.ref': 'v1' }, {}],
    { 'source.git': 'url', 'source.ref': 'v1' }
  ],
  'the arguments with a new file': [
    [{ file: 'a.py', args: ['x'] }, { file: 'b.py' }],
    { file: 'b.py', args: 'x' }
  ],
  'a command in place of a file': [
    [
      { file: 'a.py', args: ['x'] },
      { from: 'command', command: 'true' }
    ],
    { command: 'true', file: null, args: [] }
  ],
  'nothing, with no compute ticked': [[{ templates: ['gpu'] }, { templates: '' }], {}],
  'with other compute, all but its predecessors, and not its sizes': [
    [{ templates: ['gpu'], time_limit: '20m', after: [1], ...VARIABLES }, { templates: 'cpu' }],
    { ...KEPT, time_limit: '20m', 'environment.variables': ['A=***', 'B=***'] }
  ],
  'nor a parameter that is now swept': [
    [{ parameters: { a: 1, b: 2 } }, { templates: 'cpu', sweep: 'a=1,2' }],
    { ...KEPT, parameters: ['b=2'], sweep: ['a=1,2'] }
  ],
  'and no parameters if all are': [
    [{ parameters: { a: 1 } }, { templates: 'cpu', sweep: 'a=1,2' }],
    { ...KEPT, sweep: ['a=1,2'] }
  ]
});

async function predecessors(jobs: Partial<Job>[]): Promise<unknown> {
  const job = (id: number): Promise<unknown> => {
    const found = jobs.find(other => other.id === id);
    return found ? Promise.resolve(found) : Promise.reject(new Error('There is no such job.'));
  };
  return (await withPresentPredecessors({ job } as IDequeModel['api'], jobWith({ after: [1] }))).spec.after;
}

table('what a rerun waits for', predecessors, {
  'one that succeeded, even if it was rerun': [[{ id: 1, state: 'succeeded', rerun_as: 2 }, { id: 2 }], [1]],
  'the last rerun of one that failed': [
    [
      { id: 1, state: 'failed', rerun_as: 2 },
      { id: 2, state: 'cancelled', rerun_as: 3 },
      { id: 3, state: 'pending' }
    ],
    [3]
  ],
  'a deleted one, for the controller to judge': [[], [1]]
});
