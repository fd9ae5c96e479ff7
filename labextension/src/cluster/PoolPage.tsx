import React from 'react';

import { poolActions } from '../manage/pools';
import { writeMount } from '../mounts';
import { FactList } from '../parts/FactList';
import { useSnapshot } from '../parts/hooks';
import { Pending } from '../parts/notices';
import type { IPageProps } from '../parts/props';
import { useList } from '../parts/useAnswer';
import { trans } from '../translation';
import { EntryPage, historyOf } from './EntryPage';
import { groupBy, NodeRows } from './NodeRows';
import { growthOf, placeOf } from './words';

export function PoolPage(props: IPageProps): JSX.Element {
  const { model, commands, name, live } = props;
  const { gpus, status } = useSnapshot(model);
  const { answer: nodes, problem } = useList(model, 'nodes', live);
  if (!nodes) {
    return <Pending problem={problem} />;
  }
  return (
    <EntryPage {...props} kind="pools" actionsOf={pool => poolActions(pool, status)}>
      {pool => (
        <>
          <FactList
            facts={[
              [trans.__('Nodes'), String(pool.nodes.length)],
              [trans.__('Context'), pool.kubernetes?.context],
              [trans.__('Namespace'), pool.kubernetes?.namespace],
              [trans.__('Image'), pool.kubernetes?.image],
              [trans.__('Only for'), pool.owner],
              [trans.__('Login node'), pool.slurm?.ssh],
              [trans.__('Pilot time'), pool.slurm?.pilot_time],
              [trans.__('Options for sbatch'), pool.slurm?.options.join(' ')],
              [trans.__('Instance types'), pool.cloud?.instance_types.join(', ')],
              [trans.__('Bucket'), pool.cloud?.bucket],
              [trans.__('Node-hours'), pool.node_hours?.toFixed(2)],
              [trans.__('Most node-hours'), pool.cloud?.max_node_hours],
              [trans.__('Cost'), pool.cost?.toFixed(2)],
              ...Object.entries(pool.machines),
              [trans.__('Growth'), growthOf(pool)],
              [trans.__('Place'), placeOf(pool)],
              [trans.__('CPUs per GPU'), pool.cpus_per_gpu],
              [trans.__('Memory per GPU'), pool.memory_per_gpu],
              [trans.__('Mounts'), pool.bind_mounts.map(writeMount).join(', ')],
              [trans.__('Variables'), Object.keys(pool.variables).join(', ')],
              ...historyOf(pool)
            ]}
          />
          <NodeRows
            nodes={nodes.filter(node => node.pool === name)}
            gpusByNode={groupBy(gpus, gpu => gpu.node)}
            commands={commands}
          />
        </>
      )}
    </EntryPage>
  );
}
