import { size } from '../format';
import { pairsOf } from '../parts/fields';
import { trans } from '../translation';
import type { Gpu, Node, Pool } from '../types';

export const gpuWords = (): Record<Gpu['state'], string> => ({
  free: trans.__('Free'),
  busy: trans.__('In use'),
  lent: trans.__('Lent'),
  reserved: trans.__('Reserved'),
  outside: trans.__('Used outside'),
  drained: trans.__('Drained'),
  offline: trans.__('Offline'),
  lost: trans.__('Lost')
});

export const statusWord = (status: Node['status'] | Node['state']): string =>
  ({
    healthy: trans.__('Healthy'),
    degraded: trans.__('Degraded'),
    unreachable: trans.__('Unreachable'),
    unknown: trans.__('Not checked'),
    online: trans.__('Online'),
    offline: trans.__('Offline'),
    drained: trans.__('Drained')
  })[status];

/** The one thing to say of a node where there is space for one. */
export const conditionOf = ({ state, status }: Node): Node['status'] | Node['state'] =>
  state === 'online' && status === 'degraded' ? status : state;

export function hardwareOf({ gpus, cpus, memory_bytes }: Node): string {
  const models = new Set(
    gpus.map(gpu => gpu.model ?? (gpu.pretend ? trans.__('pretend GPU') : trans.__('GPU')))
  );
  return [
    gpus.length && `${gpus.length} × ${[...models].join(', ')}`,
    trans._n('%1 CPU', '%1 CPUs', cpus),
    size(memory_bytes)
  ]
    .filter(Boolean)
    .join(' · ');
}

export const placeOf = ({ provider, region }: Node | Pool): string =>
  [provider, region].filter(Boolean).join(', ');

export const growthOf = ({ min_nodes, max_nodes }: Pool): string =>
  max_nodes ? trans.__('Elastic, %1 to %2 nodes', min_nodes, max_nodes) : '';

/** What a filter looks through. */
export const wordsOf = (node: Node): string[] => [
  node.name,
  node.pool,
  placeOf(node),
  statusWord(conditionOf(node)),
  ...node.gpus.map(gpu => gpu.model ?? ''),
  ...pairsOf(node.labels)
];
