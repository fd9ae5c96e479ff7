import React, { useState } from 'react';

import { Status } from '../cluster/Status';
import { conditionOf, growthOf, hardwareOf, placeOf, wordsOf } from '../cluster/words';
import { moment } from '../format';
import { useSnapshot } from '../parts/hooks';
import { PageLink } from '../parts/PageLink';
import type { IPageProps } from '../parts/props';
import { matches, Search } from '../parts/Search';
import { useList } from '../parts/useAnswer';
import { Views } from '../parts/Views';
import { Schedules } from '../schedule/Schedules';
import { countsOf, rulesOf } from '../sidebar/QueueList';
import { deletedBuiltIns } from '../template/builtIn';
import { summaryOf } from '../templates';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { mayManage, Pool, Token } from '../types';
import type { Action } from './Actions';
import { DatasetList } from './DatasetList';
import { accessOf } from './editing';
import { Listing } from './Listing';
import { nodeActions } from './nodes';
import { poolActions } from './pools';
import { referenceOf } from './secretNames';
import { SparkClusters } from './SparkClusters';

const nameOf = ({ name }: { name: string }): string => name;
const only = (allowed: unknown, ...actions: Action[]): Action[] => (allowed ? actions : []);

export function ManagePage(props: IPageProps): JSX.Element {
  const { status } = useSnapshot(props.model);
  const pools: [string, JSX.Element] = [trans.__('Pools'), <Pools {...props} />];
  const nodes: [string, JSX.Element] = [trans.__('Nodes'), <Nodes {...props} />];
  const spark: [string, JSX.Element] = [trans.__('Spark'), <SparkClusters {...props} />];
  return (
    <Views
      label={trans.__('Manage')}
      views={[
        [trans.__('Templates'), <Templates {...props} />],
        [trans.__('Environments'), <Environments {...props} />],
        [trans.__('Secrets'), <Secrets {...props} />],
        [trans.__('Data sets'), <DatasetList {...props} />],
        [trans.__('Schedules'), <Schedules {...props} />],
        [trans.__('Queues'), <Queues {...props} />],
        ...(status?.may_add_slurm_pool ? [pools] : []),
        ...(status?.admin ? [nodes, spark] : []),
        [trans.__('Tokens'), <Tokens {...props} />]
      ]}
    />
  );
}

function Templates({ model, commands }: IPageProps): JSX.Element {
  const snapshot = useSnapshot(model);
  const resettable = snapshot.status?.resettable_templates ?? [];
  return (
    <Listing
      commands={commands}
      answer={snapshot.templates}
      label={trans.__('Templates')}
      intro={trans.__('What a job gets. Each is also a kernel.')}
      empty={trans.__('There are no templates. Some appear when a node joins.')}
      nameOf={nameOf}
      columns={[
        [trans.__('Name'), nameOf],
        [
          trans.__('Description'),
          template => (
            <>
              {summaryOf(template)}
              {template.warnings.map(warning => (
                <div key={warning} className="jp-deque-Flaw">
                  {warning}
                </div>
              ))}
            </>
          ),
          'sentence'
        ],
        [trans.__('For'), accessOf, 'extra'],
        [trans.__('Owner'), template => template.owner ?? trans.__('Built in'), 'extra']
      ]}
      additions={[
        [CommandIDs.editTemplateFields, trans.__('New template')],
        [CommandIDs.newTemplate, trans.__('New from YAML')],
        ...only(deletedBuiltIns(snapshot).length, [
          CommandIDs.restoreTemplate,
          trans.__('Restore a built-in one')
        ])
      ]}
      actionsOf={({ editable, name, owner }) => [
        ...only(
          editable,
          [CommandIDs.editTemplateFields, trans.__('Edit')],
          [CommandIDs.editTemplate, trans.__('YAML')]
        ),
        [CommandIDs.cloneTemplate, trans.__('Clone')],
        [CommandIDs.exportTemplate, trans.__('Export')],
        ...only(!owner && resettable.includes(name), [CommandIDs.resetTemplate, trans.__('Reset')]),
        ...only(editable, [CommandIDs.deleteTemplate, trans.__('Delete')])
      ]}
    />
  );
}

function Environments({ model, commands, live }: IPageProps): JSX.Element {
  const { status } = useSnapshot(model);
  return (
    <Listing
      commands={commands}
      {...useList(model, 'environments', live)}
      label={trans.__('Environments')}
      intro={trans.__('Packages that a job can ask for by name.')}
      empty={trans.__('There are no environments yet.')}
      nameOf={nameOf}
      columns={[
        [trans.__('Name'), nameOf],
        [trans.__('Kind'), ({ kind }) => (kind === 'conda' ? 'conda' : 'pip'), 'sentence'],
        [trans.__('For'), accessOf, 'extra'],
        [trans.__('Owner'), environment => environment.owner, 'extra']
      ]}
      additions={[[CommandIDs.editEnvironment, trans.__('New environment')]]}
      actionsOf={({ owner }) =>
        only(
          mayManage(owner, status),
          [CommandIDs.editEnvironment, trans.__('Edit')],
          [CommandIDs.deleteEnvironment, trans.__('Delete')]
        )
      }
    />
  );
}

function Secrets({ model, commands, live }: IPageProps): JSX.Element {
  const { status } = useSnapshot(model);
  return (
    <Listing
      commands={commands}
      {...useList(model, 'secrets', live)}
      label={trans.__('Secrets')}
      intro={trans.__('Tokens and passwords that a job can ask for by name.')}
      empty={trans.__('There are no secrets yet.')}
      nameOf={referenceOf}
      columns={[
        [trans.__('Name'), nameOf],
        [trans.__('Owner'), secret => secret.owner, 'sentence'],
        [trans.__('Set'), secret => moment(secret.set_at), 'extra'],
        [trans.__('By'), secret => secret.set_by, 'extra']
      ]}
      additions={[[CommandIDs.setSecret, trans.__('New secret')]]}
      actionsOf={({ owner }) =>
        only(
          mayManage(owner, status),
          [CommandIDs.setSecret, trans.__('New value')],
          [CommandIDs.deleteSecret, trans.__('Delete')]
        )
      }
    />
  );
}

function Queues({ model, commands }: IPageProps): JSX.Element {
  const { queues, status } = useSnapshot(model);
  return (
    <Listing
      commands={commands}
      answer={queues}
      label={trans.__('Queues')}
      intro={trans.__('Where jobs wait, and under what rules.')}
      empty={trans.__('No queue is open to you. Ask an admin.')}
      nameOf={nameOf}
      columns={[
        [trans.__('Name'), nameOf],
        [trans.__('Rules'), rulesOf, 'sentence'],
        [trans.__('For'), accessOf, 'extra'],
        [trans.__('Jobs'), countsOf, 'extra']
      ]}
      additions={only(status?.admin, [CommandIDs.editQueue, trans.__('New queue')])}
      actionsOf={() =>
        only(
          status?.admin,
          [CommandIDs.editQueue, trans.__('Edit')],
          [CommandIDs.deleteQueue, trans.__('Delete')]
        )
      }
    />
  );
}

const kindOf = ({ cloud, kubernetes, slurm }: Pool): string =>
  cloud ? cloud.provider.toUpperCase() : slurm ? 'Slurm' : kubernetes ? 'Kubernetes' : trans.__('Machines');

function Pools({ model, commands, live }: IPageProps): JSX.Element {
  const { status } = useSnapshot(model);
  return (
    <Listing
      commands={commands}
      {...useList(model, 'pools', live)}
      label={trans.__('Pools')}
      intro={trans.__('Groups of nodes, and what they add to each job.')}
      empty={trans.__('There are no pools. One appears when a node joins.')}
      nameOf={nameOf}
      columns={[
        [trans.__('Name'), pool => <PageLink commands={commands} page="pool" name={pool.name} />],
        [trans.__('Status'), pool => <Status status={pool.status} />],
        [trans.__('Kind'), kindOf, 'extra'],
        [trans.__('Nodes'), pool => pool.nodes.length, 'extra'],
        [trans.__('Growth'), pool => growthOf(pool) || trans.__('Fixed'), 'sentence'],
        [trans.__('Place'), placeOf, 'extra']
      ]}
      additions={[
        ...only(
          status?.admin,
          [CommandIDs.editPool, trans.__('New pool')],
          [CommandIDs.newCloudPool, trans.__('New cloud pool')],
          [CommandIDs.newKubernetesPool, trans.__('New Kubernetes pool')]
        ),
        [CommandIDs.newSlurmPool, trans.__('New Slurm pool')]
      ]}
      actionsOf={pool => poolActions(pool, status)}
    />
  );
}

function Nodes({ model, commands, live }: IPageProps): JSX.Element {
  const { answer, problem } = useList(model, 'nodes', live);
  const [query, setQuery] = useState('');
  return (
    <Listing
      commands={commands}
      answer={answer?.filter(node => matches(query, wordsOf(node)))}
      problem={problem}
      label={trans.__('Nodes')}
      intro={<Search onChange={setQuery} />}
      empty={query ? trans.__('No node matches.') : trans.__('There are no nodes yet.')}
      nameOf={nameOf}
      columns={[
        [trans.__('Name'), node => <PageLink commands={commands} page="node" name={node.name} />],
        [trans.__('State'), node => <Status status={conditionOf(node)} />],
        [trans.__('Pool'), node => node.pool, 'extra'],
        [trans.__('Hardware'), hardwareOf, 'sentence'],
        [trans.__('Jobs'), node => node.jobs.length, 'extra']
      ]}
      additions={[
        [CommandIDs.addNode, trans.__('Add over SSH')],
        [CommandIDs.inviteNode, trans.__('Join line')]
      ]}
      actionsOf={nodeActions}
    />
  );
}

function holderOf({ user, admin, node }: Token): string {
  if (user) {
    return admin ? trans.__('%1, as admin', user) : user;
  }
  return node ? trans.__('The agent of %1', node) : trans.__('Any agent');
}

function Tokens({ model, commands, live }: IPageProps): JSX.Element {
  const mayCreate = useSnapshot(model).status?.may_create_token;
  return (
    <Listing
      commands={commands}
      {...useList(model, 'tokens', live)}
      label={trans.__('Tokens')}
      intro={trans.__('For clients and agents on other machines.')}
      empty={trans.__('There are no tokens.')}
      nameOf={token => token.id}
      columns={[
        [trans.__('Id'), token => <code>{token.id}</code>],
        [trans.__('For'), holderOf],
        [trans.__('Note'), token => token.note, 'sentence'],
        [trans.__('Created by'), token => token.created_by, 'extra'],
        [trans.__('Created'), token => moment(token.created_at), 'extra']
      ]}
      additions={only(mayCreate, [CommandIDs.newToken, trans.__('New token')])}
      actionsOf={() => [[CommandIDs.revokeToken, trans.__('Revoke')]]}
    />
  );
}
