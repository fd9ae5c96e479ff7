import { valueAt } from './parts/fields';
import { sizeOf } from './run/hardware';
import { trans } from './translation';
import type { Template } from './types';

/** A template sets only some of a spec's fields. */
interface IPartialSpec {
  description?: string;
  command?: string | string[] | null;
  file?: string | null;
  templates?: string[];
  resources?: { gpus?: number };
}

export const gpusOf = (template: Template): number => (template.spec as IPartialSpec).resources?.gpus ?? 0;

/** The template that decides its GPUs: itself, or the first that a saved job names. */
export function computeOf(template: Template, all: readonly Template[]): Template {
  const { resources, templates = [] } = template.spec as IPartialSpec;
  return (resources?.gpus === undefined && all.find(({ name }) => name === templates[0])) || template;
}

export const describeTemplate = (template: Template): string =>
  (template.spec as IPartialSpec).description ?? '';

/** A sentence to append before `name` is deleted, if templates have it at that path of their specs. */
export function templatesNaming(templates: readonly Template[], path: string, name: string): string {
  const isIt = (item: unknown): boolean => typeof item === 'string' && item.replace(/@\d+$/, '') === name;
  const names = templates.filter(({ spec }) => [valueAt(spec, path)].flat().some(isIt)).map(one => one.name);
  return names.length
    ? ` ${trans.__('These templates name it, and will need a change: %1.', names.join(', '))}`
    : '';
}

export function isSavedJob(template: Template): boolean {
  const { command, file } = template.spec as IPartialSpec;
  return Boolean(command ?? file);
}

/** Its description, or else its size. */
export const summaryOf = (template: Template): string =>
  describeTemplate(template) || (isSavedJob(template) ? '' : sizeOf(template, []));

/** How many more jobs of a template's size could start now. */
export const roomFor = (jobs: number): string =>
  jobs ? trans._n('fits %1 job', 'fits %1 jobs', jobs) : trans.__('no room');

/** One that Deque or an admin’s folder supplies, for its notebook. */
export const isStarter = (template: Template): boolean => template.has_notebook && !template.owner;

const namesPlace = ({ spec }: Template): boolean => {
  const { pool, provider } = (spec.placement ?? {}) as { pool?: string; provider?: string };
  return Boolean(pool || provider);
};

/**
 * The smallest template with a GPU, or else the first. Saved jobs and starters are meant for other work, and one that
 * names a pool or a provider may cost money, which is for the user to choose. One with a warning may not run at all.
 */
export function suggestTemplate(templates: readonly Template[]): Template | undefined {
  const free = templates.filter(template => !namesPlace(template) && !template.warnings.length);
  const plain = free.filter(template => !isSavedJob(template) && !template.has_notebook);
  return plain.filter(gpusOf).sort((a, b) => gpusOf(a) - gpusOf(b))[0] ?? plain[0] ?? free[0];
}
