import { ApiError } from '../src/api';
import { IField, textOf, valueOf } from '../src/parts/fields';
import { placeProblems, unlessEdited } from '../src/parts/problems';
import { table } from './table';

const FIELDS: IField[] = [
  { path: 'time_limit', label: 'Time limit' },
  { path: 'bind_mounts', label: 'Mounts' },
  { path: 'remove_command', label: 'Remove command' }
];

function placed(said: string | Record<string, string>): Record<string, string> {
  const error =
    typeof said === 'string' ? new ApiError(said, 'invalid') : new ApiError('All.', 'invalid', said);
  const { beside, rest } = placeProblems(error, FIELDS);
  return Object.fromEntries([
    ...[...beside].map(([{ label }, text]) => [label, text] as const),
    ['rest', rest]
  ]);
}

table('where a refusal is shown', placed, {
  'beside its field': [{ time_limit: 'this is wrong.' }, { 'Time limit': 'This is wrong.', rest: '' }],
  'as a sentence': [{ bind_mounts: 'each is wrong.' }, { Mounts: 'Each is wrong.', rest: '' }],
  'with a name as it is': [{ bind_mounts: 'lr is wrong.' }, { Mounts: 'lr is wrong.', rest: '' }],
  'an item’s, without its number': [
    { 'bind_mounts.0': 'No.', 'bind_mounts.1.claim': 'bad.' },
    { Mounts: 'No.\nclaim: bad.', rest: '' }
  ],
  'below, if the form lacks the field': [{ colour: 'bad.' }, { rest: 'colour: bad.' }],
  'beside the first field that its text names': [
    'It needs “Shapes”, “Remove command” and “Mounts”.',
    { 'Remove command': 'It needs “Shapes”, “Remove command” and “Mounts”.', rest: '' }
  ]
});

const REFUSAL = new ApiError('All.', 'invalid', { after: 'a', 'after_any.0': 'b' });

table('a refusal after edits', (edited: string[]) => unlessEdited(REFUSAL, edited)?.fields, {
  'of another field': [['name'], REFUSAL.fields],
  'of one of its fields': [['after'], { 'after_any.0': 'b' }],
  'of both': [['after', 'after_any'], undefined]
});

table(
  'what a settings form sends',
  ([field, text]: [Partial<IField>, string]) => valueOf({ path: '', label: '', ...field }, text),
  {
    'empty text is null': [[{}, ' '], null],
    'or the field’s own empty value': [[{ empty: 0 }, ''], 0],
    'a password keeps its spaces': [[{ kind: 'password' }, ' a '], ' a '],
    list: [
      [{ kind: 'list' }, 'a, b,'],
      ['a', 'b']
    ],
    pairs: [[{ kind: 'pairs' }, 'disk = ssd\nrule=a=b'], { disk: 'ssd', rule: 'a=b' }],
    'an unticked box': [[{ kind: 'check' }, ''], false]
  }
);

table(
  'what a settings form shows',
  (b: unknown) => textOf({ path: 'a.b', label: '', kind: 'list' }, { a: { b } }),
  {
    zero: [0, '0'],
    null: [null, ''],
    list: [['x', 'y'], 'x, y'],
    map: [{ KEY: '***' }, 'KEY=***']
  }
);

table(
  'a line without "="',
  (loneKeys: boolean) =>
    Promise.resolve()
      .then(() => valueOf({ path: 'pairs', label: '', kind: 'pairs', loneKeys }, 'a=\nb'))
      .catch(({ fields }: ApiError) => Object.keys(fields)),
  { 'is refused at its field': [false, ['pairs']], 'but for a taint': [true, { a: '', b: '' }] }
);
