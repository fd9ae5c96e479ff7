import { PathExt } from '@jupyterlab/coreutils';

import type { IRunRequest } from '../types';
import { quoted, wordsOf } from './words';

/** What does the same in a terminal that is in Jupyter's root folder. With `again`, the request is a rerun's changes. */
export function commandLine(request: IRunRequest, again?: number): string {
  const file = request.file ?? '';
  const { source, environment, parameters } = request;
  const folder = source?.git || again || file.startsWith('/') ? '' : PathExt.dirname(file);
  const within = (path?: string): string | undefined =>
    path && folder && !/^[/~]/.test(path) ? PathExt.relative(`/${folder}`, `/${path}`) : path;
  const args = typeof request.args === 'string' ? wordsOf(request.args) : [];
  const { command } = request;
  const target = command ? ['--', command] : file ? [within(file)!, ...args] : [];
  // A rerun has no flag for what it runs, nor for emptying a field.
  const settings = again ? settingsOf({ ...request, args: request.args && args }) : [];
  const options: [string, string | number | string[] | undefined][] = [
    ['--name', request.name],
    ['-t', request.templates?.join()],
    ['--provider', request.placement?.provider],
    ['--region', request.placement?.region],
    ['--queue', request.queue],
    ['--time', request.time_limit],
    ['--git', source?.git && [source.git, source.ref].filter(Boolean).join('@')],
    ['--environment', environment?.name],
    ['--image', environment?.image],
    ['--requirements', within(environment?.requirements)],
    ['-e', environment?.variables],
    ['--mount', request.bind_mounts],
    ['--without', request.without],
    ['--set', settings],
    ['--framework', request.distributed?.framework],
    ['--nodes', request.distributed?.nodes],
    ['--tracking', request.tracking],
    ['--retries', request.retries],
    ['--after', request.after],
    ['--after-any', request.after_any],
    ['--notify', request.notify],
    ['--notify-to', typeof request.notify_to === 'string' ? request.notify_to.split(/\s*,\s*/) : []],
    ['-p', parameters],
    ['--sweep', request.sweep],
    ['--max-running', request.max_running]
  ];
  return [
    folder && `cd ${quoted(folder)} &&`,
    again ? `deque rerun ${again}` : 'deque submit',
    source?.snapshot && '--snapshot',
    ...options.flatMap(([flag, given]) =>
      [given].flat().flatMap(value => (value || value === 0 ? [flag, quoted(String(value))] : []))
    ),
    ...(again ? [] : target.map(quoted))
  ]
    .filter(Boolean)
    .join(' ');
}

const WITHOUT_FLAG = ['file', 'command', 'args', 'kernel'];

function settingsOf(part: object, prefix = ''): string[] {
  return Object.entries(part).flatMap(([key, value]: [string, unknown]) => {
    const field = prefix + key;
    if (value && typeof value === 'object' && !Array.isArray(value)) {
      return settingsOf(value, `${field}.`);
    }
    const isEmptied = value === null || value === false || (Array.isArray(value) && !value.length);
    const isNeeded = isEmptied || (value !== undefined && WITHOUT_FLAG.includes(field));
    return isNeeded ? [`${field}=${JSON.stringify(value)}`] : [];
  });
}
