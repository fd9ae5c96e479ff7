import React from 'react';

import { nodeActions } from '../manage/nodes';
import { FactList } from '../parts/FactList';
import { pairsOf } from '../parts/fields';
import { useSnapshot } from '../parts/hooks';
import { PageLink } from '../parts/PageLink';
import type { IPageProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { GpuCells } from './GpuCells';
import { EntryPage, historyOf } from './EntryPage';
import { hardwareOf, placeOf, statusWord } from './words';

export function NodePage(props: IPageProps): JSX.Element {
  const { model, commands, name } = props;
  const { gpus, jobs } = useSnapshot(model);
  const linkTo = (id: number): JSX.Element => (
    <button
      key={id}
      type="button"
      className="jp-deque-Link"
      aria-label={trans.__('Job %1', id)}
      onClick={() => void commands.execute(CommandIDs.openJob, { id })}
    >
      {jobs.find(job => job.id === id)?.suspended ? trans.__('%1 (suspended)', id) : id}
    </button>
  );
  return (
    <EntryPage {...props} kind="nodes" actionsOf={nodeActions}>
      {node => (
        <>
          <FactList
            facts={[
              [trans.__('State'), statusWord(node.state)],
              [trans.__('Pool'), <PageLink commands={commands} page="pool" name={node.pool} />],
              [trans.__('Hardware'), hardwareOf(node)],
              [trans.__('Enforced'), node.enforcement.summary],
              [trans.__('Place'), placeOf(node)],
              [trans.__('Labels'), pairsOf(node.labels).join(', ')],
              [trans.__('Taints'), pairsOf(node.taints).join(', ')],
              [
                trans.__('Overridden'),
                Object.entries(node.settings)
                  .flatMap(([field, value]) => (value === null ? [] : field))
                  .join(', ')
              ],
              ...historyOf(node),
              [
                trans.__('Jobs'),
                node.jobs.length && <span className="jp-deque-Links">{node.jobs.map(linkTo)}</span>
              ]
            ]}
          />
          <GpuCells gpus={gpus.filter(gpu => gpu.node === name)} commands={commands} />
        </>
      )}
    </EntryPage>
  );
}
