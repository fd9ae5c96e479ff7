import assert from 'node:assert/strict';
import { test } from 'node:test';

import { commandLine } from '../src/run/commandLine';
import { Draft, Entries, entriesOf } from '../src/run/draft';
import { FIELDS } from '../src/run/fields';
import { quoted, wordsOf } from '../src/run/words';
import { draftWith } from './builders';
import { table } from './table';

table('the command of a new job', (typed: Partial<Draft>) => commandLine(entriesOf(draftWith(typed))), {
  'nothing yet': [{}, 'deque submit'],
  'it has no service’s fields': [{ file: 'a.py', 'service.replicas': '2' }, 'deque submit a.py'],
  'a script runs in its folder': [
    { file: 'my code/a.py', args: `one 'b c' "d\\"e" $HOME *`, kernel: 'python3' },
    `cd 'my code' && deque submit a.py one 'b c' 'd"e' '$HOME' '*'`
  ],
  'requirements are found from there': [
    { file: 'src/a.py', 'environment.requirements': 'needs.txt' },
    'cd src && deque submit --requirements ../needs.txt a.py'
  ],
  'an absolute path needs no cd': [{ file: '/src/a.py' }, 'deque submit /src/a.py'],
  'nor does a repository': [
    { from: 'git', 'source.git': 'url', 'source.ref': 'v1', file: 'src/a.py' },
    'deque submit --git url@v1 src/a.py'
  ],
  'a shell line': [{ from: 'command', command: "echo 'a'" }, `deque submit -- 'echo '\\''a'\\'''`],
  'lists have commas': [{ templates: 'a,b', after: '7, s8' }, 'deque submit -t a,b --after 7,s8'],
  'other flags are repeated': [
    { parameters: 'a=1\nb=[2, 3]', notify_to: 'a@example.org, b@example.org' },
    "deque submit -p a=1 -p 'b=[2, 3]' --notify-to a@example.org --notify-to b@example.org"
  ],
  'a switch has no value, and 0 is one': [
    { 'source.snapshot': 'true', retries: '0' },
    'deque submit --snapshot --retries 0'
  ]
});

table('the command of a rerun', (changes: Entries) => commandLine(changes, 7), {
  'no change': [{}, 'deque rerun 7'],
  'a default that a flag can say': [
    { queue: 'default', retries: 0 },
    'deque rerun 7 --queue default --retries 0'
  ],
  'emptied fields': [
    { tracking: null, 'source.snapshot': false, after: [] },
    "deque rerun 7 --set tracking=null --set source.snapshot=false --set 'after=[]'"
  ],
  'what runs has no flag': [
    { file: 'src/b.py', args: "x 'y z'", kernel: 'k' },
    `deque rerun 7 --set 'file="src/b.py"' --set 'args=["x","y z"]' --set 'kernel="k"'`
  ],
  'dropped names': [{ without: ['A', '/data'] }, 'deque rerun 7 --without A --without /data']
});

test('the command leaves out no field that is not what runs', () => {
  const flagless = FIELDS.filter(field => !field.option && field.kind !== 'switch').map(({ path }) => path);
  assert.deepEqual(flagless, ['source.ref', 'command', 'file', 'service.function', 'args']);
});

table('the words of a line', wordsOf, {
  spaces: ['  a  b ', ['a', 'b']],
  quotes: [`'a b'"c d"e ''`, ['a bc de', '']],
  escapes: [String.raw`a\ b "c\"d\n"`, ['a b', String.raw`c"d\n`]]
});

test('a quoted word is read back as it was', () => {
  const words = ['', "it's", 'a "b"', '$HOME', 'a\nb', '\\', 'é'];
  assert.deepEqual(wordsOf(words.map(quoted).join(' ')), words);
});
