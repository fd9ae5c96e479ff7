import { ApiError, ISubmission, mistake, refusalOf } from '../src/api';
import { mistakesInSecret } from '../src/manage/secretNames';
import { valueAt, Values } from '../src/parts/fields';
import { withHiddenMistakes } from '../src/run/mistakes';
import type { Secret } from '../src/types';
import { table } from './table';

/** In the order in which they are checked. */
const PATHS = ['name', 'queue', 'sweep', 'cron', 'timezone', 'time_limit', 'inputs.0', 'file', 'args'];

/** Like the controller, it stops at the first mistake. */
function preview({ query, request }: ISubmission): Promise<void> {
  const given: Values = { ...request, ...query };
  const path = given.metric && !given.sweep ? 'metric' : PATHS.find(path => valueAt(given, path) === 'bad');
  return path ? Promise.reject(mistake(path, 'No.')) : Promise.resolve();
}

table(
  'the mistakes that a form shows together',
  async ([request, query]: [Values, Record<string, string>?]) => {
    const asked = { route: 'schedules', request, query } as ISubmission;
    const first = (await preview(asked).catch(refusalOf)) as ApiError;
    return Object.keys((await withHiddenMistakes(first, asked, preview)).fields);
  },
  {
    one: [[{ file: 'bad' }], ['file']],
    'of a schedule and of its job': [
      [
        { time_limit: 'bad', file: 'bad' },
        { name: 'bad', cron: 'bad', timezone: 'bad' }
      ],
      ['name', 'cron', 'timezone', 'time_limit', 'file']
    ],
    'behind an item of a list': [[{ inputs: ['bad'], args: 'bad' }], ['inputs.0', 'args']],
    'not what only leaving one out has caused': [
      [{ sweep: 'bad', metric: 'loss', file: 'bad' }],
      ['sweep', 'file']
    ],
    'not a limit that another queue would set': [[{ queue: 'bad', time_limit: 'bad' }], ['queue']]
  }
);

const SECRETS = [
  { name: 'MINE', owner: 'ada' },
  { name: 'HIS', owner: 'bob' },
  { name: 'OURS', owner: '@lab' }
] as Secret[];

table(
  'the mistakes in a new secret',
  (typed: Values) => Object.keys(mistakesInSecret(typed, SECRETS, 'ada')),
  {
    'nothing typed': [{}, ['name', 'value']],
    'a name that one has': [{ name: 'MINE', value: 'x' }, ['name']],
    'a name that the group has': [{ name: '@lab/OURS', value: 'x' }, ['name']],
    'one’s own beside the group’s': [{ name: 'OURS', value: 'x' }, []],
    'one’s own beside a colleague’s': [{ name: 'HIS', value: 'x' }, []]
  }
);
