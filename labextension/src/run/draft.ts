import { writeMount } from '../mounts';
import type { IRunRequest, Job } from '../types';
import { written } from './values';
import { quoted } from './words';

export type FileKind = 'notebook' | 'script' | 'job-file';

/** What is typed, by the path of the spec's field. A ticked box is any text but the empty one. */
export const EMPTY_DRAFT = {
  /** Empty for a file in the workspace, or else `git` or `command`. */
  from: '',
  'source.git': '',
  'source.ref': '',
  'source.snapshot': '',
  file: '',
  command: '',
  name: '',
  /** With commas between. */
  templates: '',
  'placement.provider': '',
  'placement.region': '',
  queue: '',
  time_limit: '',
  kernel: '',
  args: '',
  parameters: '',
  'environment.name': '',
  'environment.image': '',
  'environment.requirements': '',
  'environment.variables': '',
  bind_mounts: '',
  distributed: '',
  'distributed.framework': 'pytorch',
  'distributed.nodes': '2',
  tracking: '',
  retries: '',
  after: '',
  after_any: '',
  notify: '',
  notify_to: '',
  sweep: '',
  max_running: ''
};
export type Draft = typeof EMPTY_DRAFT;

/** Undefined for a file that can't be run. */
export function kindOf(path: string): FileKind | undefined {
  if (/\.ipynb$/i.test(path)) {
    return 'notebook';
  }
  if (/\.ya?ml$/i.test(path)) {
    return 'job-file';
  }
  return /\.(py|sh)$/i.test(path) ? 'script' : undefined;
}

export const kindOfDraft = (draft: Draft): FileKind | undefined =>
  draft.from === 'command' ? undefined : kindOf(draft.file.trim());

const text = (typed: string): string | undefined => typed.trim() || undefined;
const lines = (typed: string): string[] | undefined => text(typed)?.split(/\s*\n\s*/);
const assignments = (typed: string): string[] | undefined =>
  lines(typed)?.map(line => line.replace(/\s*=\s*/, '='));
/** What is no number goes as it was typed, for the controller to say what is wrong with it. */
const count = (typed: string): number | string | undefined =>
  /^\s*\d+\s*$/.test(typed) ? Number(typed) : text(typed);
const ifAny = <T extends object>(part: T): T | undefined =>
  Object.values(part).some(Boolean) ? part : undefined;

/** An empty or hidden field is left out, so that the template or the job file decides it. */
export function requestFor(draft: Draft): IRunRequest {
  const kind = kindOfDraft(draft);
  return {
    ...(draft.from === 'command' ? { command: text(draft.command) } : { file: text(draft.file) }),
    source: ifAny(
      draft.from === 'git'
        ? { git: text(draft['source.git']), ref: text(draft['source.ref']) }
        : { snapshot: Boolean(draft['source.snapshot']) }
    ),
    name: text(draft.name),
    templates: text(draft.templates)?.split(','),
    placement: ifAny({
      provider: text(draft['placement.provider']),
      region: text(draft['placement.region'])
    }),
    queue: text(draft.queue),
    time_limit: text(draft.time_limit),
    kernel: kind === 'script' ? text(draft.kernel) : undefined,
    args: kind === 'script' ? text(draft.args) : undefined,
    parameters: assignments(draft.parameters),
    environment: ifAny({
      name: text(draft['environment.name']),
      image: text(draft['environment.image']),
      requirements: text(draft['environment.requirements']),
      variables: assignments(draft['environment.variables'])
    }),
    bind_mounts: lines(draft.bind_mounts),
    distributed: draft.distributed
      ? { framework: text(draft['distributed.framework']), nodes: count(draft['distributed.nodes']) }
      : undefined,
    tracking: text(draft.tracking),
    retries: count(draft.retries),
    after: text(draft.after),
    after_any: text(draft.after_any),
    notify: text(draft.notify),
    notify_to: text(draft.notify_to),
    sweep: assignments(draft.sweep),
    max_running: count(draft.max_running)
  };
}

/** The form of a job that is to run again. */
export function draftOf({ name, queue, spec }: Job): Draft {
  const { command, environment, distributed, source } = spec;
  const pairs = (map: object, isLiteral = false): string =>
    Object.entries(map)
      .map(([key, value]) => `${key}=${written(value, isLiteral)}`)
      .join('\n');
  const isDistributed = Boolean(distributed.framework) || distributed.nodes > 1;
  return {
    ...EMPTY_DRAFT,
    from: command ? 'command' : source.git ? 'git' : '',
    'source.git': source.git ?? '',
    'source.ref': source.ref ?? '',
    'source.snapshot': source.snapshot ? 'true' : '',
    file: spec.file ?? '',
    command: Array.isArray(command) ? command.map(quoted).join(' ') : (command ?? ''),
    name,
    templates: spec.templates.join(),
    'placement.provider': spec.placement.provider ?? '',
    'placement.region': spec.placement.region ?? '',
    queue,
    time_limit: spec.time_limit ?? '',
    args: spec.args.map(quoted).join(' '),
    parameters: pairs(spec.parameters, kindOf(spec.file ?? '') === 'notebook'),
    'environment.name': environment.name ?? '',
    'environment.image': environment.image ?? '',
    'environment.requirements': typeof environment.requirements === 'string' ? environment.requirements : '',
    'environment.variables': pairs(environment.variables),
    bind_mounts: spec.bind_mounts.map(writeMount).join('\n'),
    ...(isDistributed && {
      distributed: 'true',
      'distributed.framework': distributed.framework ?? '',
      'distributed.nodes': String(distributed.nodes)
    }),
    tracking: spec.tracking ?? '',
    retries: spec.retries ? String(spec.retries) : '',
    after: spec.after.join(', '),
    after_any: spec.after_any.join(', '),
    notify: spec.notify.join(', '),
    notify_to: spec.notify_to.join(', ')
  };
}
