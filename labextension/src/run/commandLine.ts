import { PathExt } from '@jupyterlab/coreutils';

import type { Entries } from './draft';
import { FIELDS, IJobField } from './fields';
import { quoted, wordsOf } from './words';

/**
 * What does the same in a terminal that is in Jupyter's root folder.
 * With `again`, the entries are a rerun's changes. With `service`, they are those of a service of that name.
 */
export function commandLine(entries: Entries, again?: number, service?: string): string {
  const text = (path: keyof Entries): string => (typeof entries[path] === 'string' ? entries[path] : '');
  const file = text('file');
  const git = text('source.git');
  const folder = git || again || file.startsWith('/') ? '' : PathExt.dirname(file);
  const within = (path: string): string =>
    folder && !/^[/~]/.test(path) ? PathExt.relative(`/${folder}`, `/${path}`) : path;
  const args = wordsOf(text('args'));
  const typed = { ...entries };
  if (git && text('source.ref')) {
    typed['source.git'] = `${git}@${text('source.ref')}`;
    delete typed['source.ref'];
  }
  if (text('environment.requirements')) {
    typed['environment.requirements'] = within(text('environment.requirements'));
  }
  if (Array.isArray(entries.inputs)) {
    typed.inputs = (entries.inputs as string[]).map(one => (/@(latest|\d+)$/.test(one) ? one : within(one)));
  }
  if (text('args')) {
    typed.args = args;
  }

  const words = again
    ? ['deque', 'rerun', String(again)]
    : service === undefined
      ? ['deque', 'submit']
      : ['deque', 'service', 'up', service || 'NAME'];
  for (const field of FIELDS.filter(({ path }) => path in typed)) {
    const value = typed[field.path];
    const isEmptied = value === null || value === false || (Array.isArray(value) && !value.length);
    // The form's kernel only lends a script its Python, which is not what --kernel means.
    if (field.option && field.path !== 'kernel' && !isEmptied) {
      words.push(...optionWords(field, field.option, value));
    } else if (again) {
      words.push('--set', `${field.path}=${JSON.stringify(value)}`);
    }
  }
  if (again) {
    words.push(...((entries.without ?? []) as string[]).flatMap(name => ['--without', name]));
  } else if (text('command')) {
    words.push('--', text('command'));
  } else if (file) {
    words.push([within(file), text('service.function')].filter(Boolean).join(':'), ...args);
  }
  const line = words.map(quoted).join(' ');
  return folder ? `cd ${quoted(folder)} && ${line}` : line;
}

function optionWords({ commas }: IJobField, flag: string, value: unknown): string[] {
  if (value === true) {
    return [flag];
  }
  const items = [value].flat().map(String);
  return commas ? [flag, items.join()] : items.flatMap(item => [flag, item]);
}
