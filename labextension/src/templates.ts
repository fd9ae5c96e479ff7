import type { Template } from './types';

/** A template sets only some of a spec's fields. */
interface IPartialSpec {
  description?: string;
  resources?: { gpus?: number };
}

export const gpusOf = (template: Template): number => (template.spec as IPartialSpec).resources?.gpus ?? 0;

export const describeTemplate = (template: Template): string =>
  (template.spec as IPartialSpec).description ?? '';

/** The smallest template with a GPU, or else the first. */
export function suggestTemplate(templates: readonly Template[]): Template | undefined {
  return templates.filter(gpusOf).sort((a, b) => gpusOf(a) - gpusOf(b))[0] ?? templates[0];
}
