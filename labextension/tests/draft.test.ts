import assert from 'node:assert/strict';
import { test } from 'node:test';

import { controlsOf, IOffered } from '../src/run/controls';
import { Draft, draftOf, EMPTY_DRAFT, entriesOf, kindOf, requestFor } from '../src/run/draft';
import { recall, remember } from '../src/run/memory';
import { written } from '../src/run/values';
import { draftWith, emptyStorage, jobWith } from './builders';
import { table } from './table';

table('the kind of a file', kindOf, {
  notebook: ['a/B.IPYNB', 'notebook'],
  script: ['a.sh', 'script'],
  'job file': ['a.yml', 'job-file'],
  other: ['a.py.txt', undefined]
});

table('the request of a form', (typed: Partial<Draft>) => requestFor(entriesOf(draftWith(typed))), {
  'what is empty is left out': [{ name: '  ', parameters: '\n' }, {}],
  'text is trimmed': [
    { file: ' a.py ', time_limit: '1h ' },
    { file: 'a.py', time_limit: '1h' }
  ],
  'a number goes as typed': [
    { retries: '0', max_running: 'many' },
    { retries: '0', max_running: 'many' }
  ],
  'a list has commas': [
    { templates: 'a,b', after: '7, s12,' },
    { templates: ['a', 'b'], after: ['7', 's12'] }
  ],
  'spaces around the first = go': [
    { 'environment.variables': 'A = b = c\n\n D=e' },
    { environment: { variables: ['A=b = c', 'D=e'] } }
  ],
  'a mount is a line': [{ bind_mounts: '/a:/b\n/c:/d:ro' }, { bind_mounts: ['/a:/b', '/c:/d:ro'] }],
  'a command hides the file and its arguments': [
    { from: 'command', command: 'true', file: 'a.py', args: 'x' },
    { command: 'true' }
  ],
  'a script has arguments and a kernel': [
    { file: 'a.py', args: 'x y', kernel: 'k', command: 'true' },
    { file: 'a.py', args: 'x y', kernel: 'k' }
  ],
  'a notebook has neither': [{ file: 'a.ipynb', args: 'x', kernel: 'k' }, { file: 'a.ipynb' }],
  'a repository hides the snapshot': [
    { from: 'git', 'source.git': 'url', 'source.ref': 'v1', 'source.snapshot': 'true' },
    { source: { git: 'url', ref: 'v1' } }
  ],
  'a folder hides the repository': [
    { 'source.git': 'url', 'source.snapshot': 'true' },
    { source: { snapshot: true } }
  ],
  'a switch that is off hides its fields': [{ 'distributed.nodes': 'many' }, {}],
  'one that is on sends them': [
    { distributed: 'true' },
    { distributed: { framework: 'pytorch', nodes: '2' } }
  ]
});

function filledIn(fields: Record<string, unknown>): Partial<Draft> {
  const blank = { ...EMPTY_DRAFT, name: 'job', queue: 'default' };
  const texts = Object.entries(draftOf(jobWith(fields)));
  return Object.fromEntries(texts.filter(([path, text]) => text !== blank[path as keyof Draft]));
}

table('the form of a rerun', filledIn, {
  'defaults show as empty': [{}, {}],
  'words are quoted': [{ command: ['echo', 'a b'] }, { from: 'command', command: "echo 'a b'" }],
  'so are arguments': [
    { file: 'a.py', args: ['x', '$y'] },
    { file: 'a.py', args: "x '$y'" }
  ],
  'a repository': [{ 'source.git': 'url' }, { from: 'git', 'source.git': 'url' }],
  'a ticked box': [{ 'source.snapshot': true }, { 'source.snapshot': 'true' }],
  'numbers and lists': [
    { retries: 2, after: [1, 's2'] },
    { retries: '2', after: '1, s2' }
  ],
  'masked variables': [
    { 'environment.variables': { A: '***', B: '***' } },
    { 'environment.variables': 'A=***\nB=***' }
  ],
  'a notebook’s text that looks like a number is quoted': [
    { file: 'a.ipynb', parameters: { tag: '007' } },
    { file: 'a.ipynb', parameters: 'tag="007"' }
  ],
  'a script’s is not': [
    { file: 'a.py', parameters: { tag: '007' } },
    { file: 'a.py', parameters: 'tag=007' }
  ],
  'mounts and claims': [
    {
      bind_mounts: [
        { host_path: '/data', container_path: '/in', read_only: true },
        { host_path: null, claim: 'team', sub_path: 'runs', container_path: '/out' }
      ]
    },
    { bind_mounts: '/data:/in:ro\nclaim:team/runs:/out' }
  ],
  'requirements that are lines are not shown': [{ 'environment.requirements': ['six'] }, {}],
  'several nodes turn the switch on': [
    { 'distributed.nodes': 3 },
    { distributed: 'true', 'distributed.framework': '', 'distributed.nodes': '3' }
  ],
  'a sweep’s job is rerun alone': [{ sweep: { a: [1, 2] }, max_running: 2, kernel: 'k' }, {}]
});

table('a notebook’s parameter, as it would be typed', (value: unknown) => written(value, true), {
  false: [false, 'False'],
  null: [null, 'None'],
  word: ['adam', 'adam'],
  'empty text': ['', '""'],
  'text that reads as true': ['true', '"true"'],
  'two lines': ['a\nb', '"a\\nb"'],
  tuple: [{ $literal: '(5, 6)' }, '(5, 6)'],
  list: [[64, 32], '[64,32]']
});

const OFFERED: IOffered = { isRerun: false, files: [], kernels: {}, environments: [], queues: [] };

/** The controls that are shown beyond those of an empty form. */
function added([typed, offered]: [Partial<Draft>, Partial<IOffered>?]): string[] {
  const usual = controlsOf(EMPTY_DRAFT, OFFERED).map(({ label }) => label);
  const labels = controlsOf(draftWith(typed), { ...OFFERED, ...offered }).map(({ label }) => label);
  return labels.filter(label => !usual.includes(label));
}

table('controls that come and go', added, {
  script: [[{ file: 'a.py' }], ['Arguments']],
  'a script, with kernels to choose from': [
    [{ file: 'a.py' }, { kernels: { a: 'A', b: 'B' } }],
    ['Arguments', 'Python of the kernel']
  ],
  'a script that has parameters': [[{ file: 'a.py', parameters: 'a=1' }], ['Arguments', 'Parameters']],
  notebook: [[{ file: 'a.ipynb' }], ['Parameters', 'Resume cells']],
  repository: [[{ from: 'git' }], ['Repository', 'Branch, tag or commit']],
  command: [[{ from: 'command', file: 'a.py' }], ['Command']],
  distributed: [[{ distributed: 'true' }], ['Framework', 'Nodes']],
  spark: [
    [{ distributed: 'true', 'distributed.framework': 'spark' }],
    ['Framework', 'Nodes', 'Fewest executors', 'Most executors', 'Spark cluster', 'Driver runs']
  ],
  jar: [[{ file: 'a.jar' }], ['Arguments', 'Main class']],
  rerun: [[{}, { isRerun: true }], ['After any']]
});

test('an empty form shows the essentials, and folds the rest away', () => {
  const shown = controlsOf(EMPTY_DRAFT, OFFERED).filter(({ folded }) => !folded);
  assert.deepEqual(
    shown.map(({ label }) => label),
    ['Source', 'Name', 'Main file', 'Compute', 'Queue', 'Time limit']
  );
});

test('a rerun says that a hidden value is kept', () => {
  const hinted = controlsOf(EMPTY_DRAFT, { ...OFFERED, isRerun: true }).find(
    ({ label }) => label === 'Variables'
  );
  assert.equal(hinted?.hint, 'One NAME=VALUE a line. A hidden value is kept.');
});

test('what may be a secret is recalled while the page is open, and never stored', () => {
  const stored = emptyStorage();
  const draft = draftWith({
    file: 'kept.py',
    retries: '2',
    after: '7',
    notify_to: 'https://example.org/secret',
    'environment.variables': 'KEY=secret',
    'source.git': 'https://ada:secret@example.org/code'
  });
  remember(draft);
  assert.deepEqual(recall('kept.py'), draft);
  assert.deepEqual(
    [...stored.values()].map(text => JSON.parse(text) as Draft),
    [draftWith({ file: 'kept.py', retries: '2', 'source.git': 'https://example.org/code' })]
  );
});

test('a stored form gets the fields that it lacks, and one that can’t be read is passed over', () => {
  const stored = emptyStorage();
  remember(draftWith({ file: 'a' }));
  const [key] = stored.keys();
  stored.set(`${key}.py`, '{"name": "old"}').set(`${key}.sh`, '{');
  assert.deepEqual([recall('a.py'), recall('a.sh')], [draftWith({ name: 'old' }), undefined]);
});
