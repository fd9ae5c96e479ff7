import type { IRunRequest } from '../types';

export type FileKind = 'notebook' | 'script' | 'job-file';

/** What is typed, by the path of the spec's field. */
export const EMPTY_DRAFT = {
  name: '',
  templates: '',
  time_limit: '',
  kernel: '',
  args: '',
  parameters: '',
  'environment.name': '',
  'environment.image': '',
  'environment.requirements': '',
  'environment.variables': '',
  bind_mounts: '',
  'source.snapshot': false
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
    time_limit: text(draft.time_limit),
    kernel: kindOf(file) === 'script' ? text(draft.kernel) : undefined,
    args: text(draft.args),
    parameters: lines(draft.parameters),
    environment: Object.values(environment).some(Boolean) ? environment : undefined,
    bind_mounts: lines(draft.bind_mounts),
    source: draft['source.snapshot'] ? { snapshot: true } : undefined
  };
}
