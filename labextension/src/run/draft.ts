import type { IRunRequest } from '../types';

export type FileKind = 'notebook' | 'script' | 'job-file';

/** What is typed, by the path of the spec's field. */
export const EMPTY_DRAFT = {
  name: '',
  templates: '',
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
  'source.snapshot': false,
  retries: '',
  after: '',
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

/** An empty field is left out, so that the template or the job file decides it. */
export function requestFor(file: string, draft: Draft): IRunRequest {
  const text = (typed: string): string | undefined => typed.trim() || undefined;
  const lines = (typed: string): string[] | undefined =>
    text(typed)
      ?.split(/\s*\n\s*/)
      .map(line => line.trim());
  // What is no number goes as it was typed, for the controller to say what is wrong with it.
  const count = (typed: string): number | string | undefined =>
    /^\s*\d+\s*$/.test(typed) ? Number(typed) : text(typed);
  const environment = {
    name: text(draft['environment.name']),
    image: text(draft['environment.image']),
    requirements: text(draft['environment.requirements']),
    variables: lines(draft['environment.variables'])?.map(line => line.replace(/\s*=\s*/, '='))
  };
  return {
    file,
    name: text(draft.name),
    templates: draft.templates ? [draft.templates] : undefined,
    queue: text(draft.queue),
    time_limit: text(draft.time_limit),
    kernel: kindOf(file) === 'script' ? text(draft.kernel) : undefined,
    args: text(draft.args),
    parameters: lines(draft.parameters),
    environment: Object.values(environment).some(Boolean) ? environment : undefined,
    bind_mounts: lines(draft.bind_mounts),
    source: draft['source.snapshot'] ? { snapshot: true } : undefined,
    retries: count(draft.retries),
    after: text(draft.after),
    notify: text(draft.notify),
    notify_to: text(draft.notify_to),
    sweep: lines(draft.sweep),
    max_running: count(draft.max_running)
  };
}
