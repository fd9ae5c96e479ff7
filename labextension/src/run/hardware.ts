import { size } from '../format';
import { trans } from '../translation';
import type { Node, Pool, Template } from '../types';

interface IAsked {
  resources?: { gpus?: number; cpus?: number; memory?: string; gpu_memory?: string; gpu_model?: string };
  placement?: { pool?: string; provider?: string; region?: string; instance_type?: string };
}

const INSTANCE_TYPE = 'node.kubernetes.io/instance-type';

/** A first sieve, for what to list. The controller's preview has the last word. */
export function fits(template: Template, node: Node): boolean {
  const { resources: { gpus = 0, cpus = 1, gpu_model } = {}, placement = {} } = template.spec as IAsked;
  const cards = node.gpus.filter(
    gpu => !gpu_model || gpu.model?.toLowerCase().includes(gpu_model.toLowerCase())
  );
  const isThere = (['pool', 'provider', 'region'] as const).every(
    key => !placement[key] || placement[key] === node[key]
  );
  const mayRent = !node.rented || Boolean(placement.pool || placement.provider);
  return isThere && mayRent && cards.length >= gpus && node.cpus >= cpus;
}

/** The cloud pool whose machines it rents. */
export const rentedFrom = (template: Template, pools: Pool[]): Pool | undefined =>
  pools.find(pool => pool.cloud && pool.name === (template.spec as IAsked).placement?.pool);

/** Such as `g6.xlarge · 1 L4 · 4 CPUs · aws, us-east-1 · 0.8 an hour`, for the smallest type that fits. */
export function rentOf(template: Template, { cloud, provider, region, shapes }: Pool): string {
  const { resources: { gpus = 0, cpus = 1 } = {}, placement: { instance_type } = {} } =
    template.spec as IAsked;
  const shape = shapes.find(
    one =>
      one.gpus >= gpus && one.cpus >= cpus && [undefined, one.labels[INSTANCE_TYPE]].includes(instance_type)
  );
  const type = shape?.labels[INSTANCE_TYPE] ?? '';
  const price = cloud?.prices[type];
  return [
    type,
    gpus && `${gpus} ${shape?.gpu_model ?? trans._n('GPU', 'GPUs', gpus)}`,
    trans._n('%1 CPU', '%1 CPUs', cpus),
    `${provider}, ${region}`,
    price !== undefined && trans.__('%1 an hour', price)
  ]
    .filter(Boolean)
    .join(' · ');
}

/** Such as `2 GPUs of 80 GiB · 8 CPUs · 64GiB RAM · on gpu1`. What it doesn't ask for is read from the nodes. */
export function sizeOf(template: Template, hosts: Node[]): string {
  const { gpus = 0, cpus = 1, memory, gpu_memory } = (template.spec as IAsked).resources ?? {};
  const cards = hosts.flatMap(node => node.gpus);
  const sizes = cards.flatMap(gpu => gpu.memory_bytes ?? []).sort((a, b) => a - b);
  const each = gpu_memory
    ? trans.__('%1 or more', gpu_memory)
    : [...new Set([sizes[0], sizes.at(-1)].flatMap(bytes => (bytes ? size(bytes) : [])))].join(' to ');
  const count =
    cards.length && cards.every(gpu => gpu.pretend)
      ? trans._n('%1 pretend GPU', '%1 pretend GPUs', gpus)
      : trans._n('%1 GPU', '%1 GPUs', gpus);
  const most = Math.max(0, ...hosts.map(node => node.memory_bytes));
  return [
    gpus && (each ? trans.__('%1 of %2', count, each) : count),
    trans._n('%1 CPU', '%1 CPUs', cpus),
    memory ? trans.__('%1 RAM', memory) : most && trans.__('shares %1 RAM', size(most)),
    hosts.length > 1 ? trans.__('on %1 nodes', hosts.length) : hosts[0] && trans.__('on %1', hosts[0].name)
  ]
    .filter(Boolean)
    .join(' · ');
}
