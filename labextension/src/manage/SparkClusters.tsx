import type { CommandRegistry } from '@lumino/commands';
import React from 'react';

import { Status } from '../cluster/Status';
import { moment } from '../format';
import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import type { IField } from '../parts/fields';
import type { IPageProps } from '../parts/props';
import { useList } from '../parts/useAnswer';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { edit } from './editing';
import { Listing } from './Listing';

const fields = (): IField[] => [
  { path: 'master', label: trans.__('Master'), hint: trans.__('Such as spark://host:7077.') },
  {
    path: 'rest_url',
    label: trans.__('REST server'),
    hint: trans.__('Such as http://host:6066. Cluster mode needs it.')
  },
  {
    path: 'ui_url',
    label: trans.__('Web page'),
    hint: trans.__('Such as http://host:8080. It tells of the workers.')
  }
];

export function addSparkCommands(commands: CommandRegistry, model: IDequeModel): void {
  addAction(commands, CommandIDs.editSparkCluster, trans.__('Edit Spark cluster'), ({ name }) =>
    edit(model, {
      kind: 'spark-clusters',
      name,
      title: name ? trans.__('Edit Spark cluster %1', name) : trans.__('New Spark cluster'),
      fields: fields(),
      patience: trans.__('Checking the cluster…')
    })
  );
  addAction(commands, CommandIDs.checkSparkCluster, trans.__('Check Spark cluster'), ({ name }) =>
    model.api.operate('spark-clusters', name, 'check')
  );
  addAction(commands, CommandIDs.deleteSparkCluster, trans.__('Delete Spark cluster'), ({ name }) =>
    confirmByName({
      name,
      title: trans.__('Delete the Spark cluster %1?', name),
      effect: trans.__('New jobs can no longer name it. The cluster itself stays as it is.'),
      destroy: () => model.api.delete('spark-clusters', name)
    })
  );
}

export function SparkClusters({ model, commands, live }: IPageProps): JSX.Element {
  return (
    <Listing
      commands={commands}
      {...useList(model, 'spark-clusters', live)}
      label={trans.__('Spark clusters')}
      intro={trans.__('Standalone clusters that jobs and templates can submit to.')}
      empty={trans.__('There are none. A Spark job then starts a cluster of its own.')}
      nameOf={cluster => cluster.name}
      columns={[
        [trans.__('Name'), cluster => cluster.name],
        [trans.__('Status'), cluster => <Status status={cluster.status} />],
        [
          trans.__('Master'),
          ({ master, trouble }) => (trouble ? `${master}: ${trouble}` : master),
          'sentence'
        ],
        [trans.__('Checked'), ({ checked_at }) => (checked_at ? moment(checked_at) : ''), 'extra']
      ]}
      additions={[[CommandIDs.editSparkCluster, trans.__('New Spark cluster')]]}
      actionsOf={() => [
        [CommandIDs.checkSparkCluster, trans.__('Check')],
        [CommandIDs.editSparkCluster, trans.__('Edit')],
        [CommandIDs.deleteSparkCluster, trans.__('Delete')]
      ]}
    />
  );
}
