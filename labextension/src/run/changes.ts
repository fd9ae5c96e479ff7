import { placeOfMount } from '../mounts';
import type { IRunRequest } from '../types';

type Part = Record<string, unknown>;

/** What undoes a field, where null doesn't. */
const EMPTY: Part = {
  after: [],
  after_any: [],
  notify_to: [],
  args: [],
  notify: [],
  retries: 0,
  nodes: 1,
  snapshot: false,
  queue: 'default'
};
const GROUPS = ['source', 'placement', 'environment', 'distributed'];

/** What a compute template decides, and a job's own options would otherwise outrank. */
const SIZES = ['gpus', 'cpus', 'memory', 'gpu_model', 'gpu_memory'].map(name => `resources.${name}`);

/** With no template ticked, a rerun has what the job had. */
export const keepsCompute = (before: IRunRequest, after: IRunRequest): boolean =>
  !after.templates || after.templates.join() === before.templates?.join();

/**
 * Only what was edited, so that a rerun keeps what the form doesn't show, such as the values of variables.
 * With other compute it is all that the form shows, since the old templates may have given any of that.
 */
export function changesBetween(before: IRunRequest, after: IRunRequest): Part {
  const kept = namesIn(after);
  const without = namesIn(before).filter(name => !kept.includes(name));
  const changes = differences(freshIn(before, before), freshIn(after, before));
  delete changes.templates;
  if (!keepsCompute(before, after)) {
    without.push(...SIZES);
    // Left out, these are looked at anew, and follow a predecessor that has been rerun.
    include(changes, {
      ...after,
      parameters: unlessSweptOver(before, after),
      after: undefined,
      after_any: undefined
    });
  }
  // Named again, the source is copied or fetched again.
  include(changes, { source: after.source });
  if (without.length) {
    changes.without = without;
  }
  // A new file replaces the old one's arguments too.
  return changes.file && after.args ? { ...changes, args: after.args } : changes;
}

/** The parameters, less those that were left alone and that a sweep now replaces. */
function unlessSweptOver(before: IRunRequest, { parameters, sweep }: IRunRequest): string[] | undefined {
  const swept = sweep?.map(line => line.split('=')[0]);
  return parameters?.filter(
    line => !before.parameters?.includes(line) || !swept?.includes(line.split('=')[0])
  );
}

function include(changes: Part, fields: Part): void {
  for (const [key, value] of Object.entries(JSON.parse(JSON.stringify(fields)) as Part)) {
    changes[key] = GROUPS.includes(key) ? { ...(changes[key] as Part), ...(value as Part) } : value;
  }
}

/** Those of its parameters and variables, and its mounts' paths in the container. */
function namesIn({ parameters = [], environment, bind_mounts = [] }: IRunRequest): string[] {
  const lines = [...parameters, ...(environment?.variables ?? [])];
  return [...lines.flatMap(line => line.split('=', 1)), ...bind_mounts.map(placeOfMount)];
}

/** Less the lines that were left alone: a variable's hides its value, and a mount's may be an admin's. */
function freshIn(request: IRunRequest, before: IRunRequest): Part {
  const fresh = (lines: string[] = [], old: string[] = []): string[] =>
    lines.filter(line => !old.includes(line));
  const variables = fresh(request.environment?.variables, before.environment?.variables);
  return {
    ...request,
    parameters: fresh(request.parameters, before.parameters),
    bind_mounts: fresh(request.bind_mounts, before.bind_mounts),
    environment: { ...request.environment, variables }
  };
}

function differences(before: Part, after: Part): Part {
  const changes: Part = {};
  for (const key of Object.keys({ ...before, ...after })) {
    if (JSON.stringify(before[key]) !== JSON.stringify(after[key])) {
      changes[key] = GROUPS.includes(key)
        ? differences({ ...(before[key] as Part) }, { ...(after[key] as Part) })
        : (after[key] ?? EMPTY[key] ?? null);
    }
  }
  return changes;
}
