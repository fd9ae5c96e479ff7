import assert from 'node:assert/strict';
import { test } from 'node:test';

import { axisOf, differingRows, overlays, varyingParameters } from '../src/compare/tables';
import type { Curves, Diff } from '../src/types';
import { jobWith } from './builders';

const diff = (...rows: [string, string, unknown, unknown][]): Diff =>
  ({ differences: rows.map(([section, name, first, second]) => ({ section, name, first, second })) }) as Diff;

const curves = (...names: [string, string | null][]): Curves => ({
  calls: 1,
  curves: names.map(([name, x_name]) => ({ name, x_name, count: 1, x: [1], y: [2] }))
});

test('a job that a diff does not name has the value of the first', () => {
  const rows = differingRows([
    diff(['parameters', 'lr', 1, 2], ['packages', 'six', '1', null]),
    diff(['parameters', 'depth', null, 4])
  ]);
  assert.deepEqual(
    rows.map(({ name, values }) => [name, ...values]),
    [
      ['lr', 1, 2, 1],
      ['depth', null, null, 4],
      ['six', '1', null, '1']
    ]
  );
});

test('curves are laid over each other only where they count the same steps', () => {
  const answers = [curves(['a', 'step'], ['b', 'step']), curves(['b', 'step']), curves(['b', null])];
  assert.deepEqual(
    overlays(answers, 'b').map(({ name, lines }) => [name, ...lines.map(line => line.job)]),
    [
      ['b', 0, 1],
      ['b', 2],
      ['a', 0]
    ]
  );
});

test('a parameter varies if one job lacks it', () => {
  const jobs = [
    { a: 1, b: [1], c: 1 },
    { a: 2, b: [1] }
  ].map(parameters => jobWith({ parameters }));
  assert.deepEqual(varyingParameters(jobs), ['a', 'c']);
});

test('an axis fits its values', () => {
  const values = [
    [2, 4],
    ['1e-4', 0.1],
    [0, 1000],
    ['adam', 1],
    [true, false],
    [1, undefined]
  ];
  assert.deepEqual(
    values.map(some => axisOf('x', some).type),
    ['value', 'log', 'value', 'category', 'category', 'category']
  );
});
