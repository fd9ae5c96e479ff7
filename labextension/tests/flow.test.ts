import { IStepDraft, mistakesIn, yamlOf } from '../src/flow/draft';
import { BOX, layOut } from '../src/flow/layout';
import { table } from './table';

const drafts = (...steps: Partial<IStepDraft>[]): IStepDraft[] =>
  steps.map((step, key) => ({ key, name: '', file: 'a.py', args: '', template: '', after: [], ...step }));

table(
  'the columns and the rows of a graph',
  (links: Record<string, string[]>) => {
    const steps = Object.entries(links).map(([name, after]) => ({ name, after, after_any: [] }));
    const { boxes, height } = layOut(steps);
    const cells = [...boxes.values()].map(({ x, y }) => `${x / (BOX.width + 48)},${y / (BOX.height + 16)}`);
    return `${cells.join(' ')} in ${(height + 16) / (BOX.height + 16)}`;
  },
  {
    'a chain': [{ a: [], b: ['a'], c: ['b'] }, '0,0 1,0 2,0 in 1'],
    'a diamond': [{ a: [], b: ['a'], c: ['a'], d: ['b', 'c'] }, '0,0 1,0 1,1 2,0 in 2'],
    'an edge that skips a column has a row there': [{ a: [], b: ['a'], c: ['a', 'b'] }, '0,0 1,0 2,0 in 2']
  }
);

table('the mistakes in a draft', (steps: IStepDraft[]) => Object.keys(mistakesIn(steps)), {
  none: [drafts({}, { file: 'sub/my notes.ipynb' }), []],
  'a job file': [drafts({ file: 'a.yaml' }), ['0.file']],
  'an open quote': [drafts({ args: '--tag "a' }), ['0.args']],
  'an escaped quote': [drafts({ args: String.raw`it\'s` }), []],
  'no file': [drafts({ file: '' }), ['0.file']],
  'one file thrice': [drafts({}, {}, {}), []],
  'one name twice': [drafts({}, { name: 'a' }), ['1.name']],
  'a name that is no folder’s': [drafts({ name: '../x' }), ['0.name']]
});

table('the file of a draft', yamlOf, {
  'text stays text, and a removed step is left out': [
    drafts({ name: 'null' }, { file: 'b: #c.py', args: '-n {n}', template: 'gpu-1', after: [0, 9] }),
    'steps:\n  "null":\n    file: a.py\n  b-c:\n    file: "b: #c.py"\n    args: ["-n", "{n}"]\n' +
      '    templates: [gpu-1]\n    after: ["null"]\n'
  ]
});
